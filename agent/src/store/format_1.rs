//! The store of format 1. It stays beside the current one, for the older agent that an OS rollback brings back.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::database::{Changes, Database, Fault};
use super::formats::{self, blame_store, copy_tree, discard};

/// The numbers are part of that format.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OldTable {
    Addons = 1,
    /// The last good bytes of each of the operator's files.
    Contents = 2,
    /// The same for each file that is patched or from a lower layer, with the bytes of its patches' files.
    Recipes = 3,
    Layers = 4,
}

pub struct OldEntry {
    pub table: OldTable,
    pub key: Vec<u8>,
    pub value: Vec<u8>,
}

#[derive(Debug, thiserror::Error)]
pub enum Unread {
    /// The disk is full or read-only, which may pass.
    #[error("{0}")]
    ForNow(Fault),
    #[error("{0}")]
    Damaged(Fault),
}

pub struct OldStore {
    root: PathBuf,
    path: PathBuf,
}

impl OldStore {
    pub fn within(state_dir: &Path) -> Self {
        Self { root: state_dir.into(), path: formats::directory(state_dir, 1) }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Differs after each batch that the older agent writes. `None` if there is no such store.
    pub fn version(&self) -> Option<String> {
        let file = self.path.join("commits");
        let modified = jiff::Timestamp::try_from(fs::metadata(&file).ok()?.modified().ok()?).ok()?;
        Some(format!("{} at {modified}", fs::read_to_string(file).ok()?.trim()))
    }

    /// Calls `visit` with each entry, by table and key. The store itself is not written to.
    pub fn read(&self, mut visit: impl FnMut(OldEntry)) -> Result<(), Unread> {
        let outcome = self.on_a_copy(|copy, _| {
            copy.scan(&[]).filter_map(decode).for_each(&mut visit);
            Ok(())
        });
        outcome.map_err(|fault| match blame_store(&self.root, &fault) {
            Ok(()) => Unread::Damaged(fault),
            Err(_) => Unread::ForNow(fault),
        })
    }

    /// Takes entries off the disk. sled's log keeps what is removed, so the store is written anew without them. It is
    /// only a cache, and goes as a whole if that fails.
    pub fn erase(&self, is_doomed: impl Fn(&OldEntry) -> bool) {
        for damaged in [&self.path, &formats::current(&self.root)] {
            discard(&damaged.with_extension("damaged"));
        }
        if !self.path.exists() {
            return;
        }
        let rewrite = |copy: &Database, scratch: &Path| {
            let rewritten = scratch.join("new");
            let mut kept = Changes::new();
            for (key, value) in copy.scan(&[]) {
                if !decode((key.clone(), value.clone())).is_some_and(|entry| is_doomed(&entry)) {
                    kept.insert(key, Some(Arc::new(value)));
                }
            }
            Database::open(&rewritten)?.commit(&kept)?;
            fs::rename(&self.path, scratch.join("replaced"))?;
            fs::rename(rewritten, &self.path)?;
            Ok(File::open(&self.root)?.sync_all()?)
        };
        if self.on_a_copy(rewrite).is_err() {
            discard(&self.path);
        }
    }

    /// Removes what a kill has left of a reading or an erasure.
    pub fn tidy(&self) {
        discard(&self.scratch());
    }

    fn scratch(&self) -> PathBuf {
        formats::current(&self.root).with_extension("migrating")
    }

    /// sled writes when it opens a store, so even reading needs a copy.
    fn on_a_copy(&self, work: impl FnOnce(&Database, &Path) -> Result<(), Fault>) -> Result<(), Fault> {
        let scratch = self.scratch();
        let copy = scratch.join("old");
        self.tidy();
        let outcome = copy_tree(&self.path, &copy)
            .map_err(Fault::from)
            .and_then(|()| Database::open(&copy))
            .and_then(|copy| work(&copy, &scratch));
        self.tidy();
        outcome
    }
}

fn decode((key, value): (Vec<u8>, Vec<u8>)) -> Option<OldEntry> {
    let (number, key) = key.split_first()?;
    let tables = [OldTable::Addons, OldTable::Contents, OldTable::Recipes, OldTable::Layers];
    let table = tables.into_iter().find(|table| *table as u8 == *number)?;
    Some(OldEntry { table, key: key.into(), value })
}
