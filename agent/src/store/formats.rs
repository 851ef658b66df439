//! Finds the store of this version's format, `store-N`, making it from an older one or anew when needed.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tracing::{info, warn};

use super::database::{Changes, Database, Fault};
use super::state_dir::create_private;

/// A key, whose first byte is its table, and a value.
pub type KeyValue = (Vec<u8>, Vec<u8>);
/// Rewrites one entry for the next format, or drops it.
pub type Migration = fn(KeyValue) -> Result<Option<KeyValue>, String>;

/// Migration `i` leads from format `i + 1` to `i + 2`, so the length of this list sets the current format.
pub const MIGRATIONS: &[Migration] = &[];

/// Enough for a new store: two of sled's segments.
const ROOM_BYTES: usize = 1 << 20;
const ENTRIES_PER_COMMIT: usize = 64;

pub fn open(root: &Path, migrations: &[Migration]) -> Result<Database, Fault> {
    let current = migrations.len() + 1;
    let path = directory(root, current);
    let present = formats_in(root);
    if let Some(newer) = present.iter().filter(|&&format| format > current).max() {
        let newer = directory(root, *newer);
        info!(
            "{} is from a newer manifestd and is left untouched; using {}",
            newer.display(),
            path.display()
        );
    }
    if !present.contains(&current)
        && let Some(&older) = present.iter().filter(|&&format| format < current).max()
    {
        let source = directory(root, older);
        match migrate(&source, &path, migrations.get(older - 1..).unwrap_or_default()) {
            Ok(()) => {
                info!("migrated the store from format {older} to {current}; {} is kept", source.display())
            }
            Err(fault) => {
                blame_store(root, &fault)?;
                warn!("cannot migrate {}: {fault}. It is kept, and the state is rebuilt", source.display());
            }
        }
    }
    Database::open(&path).or_else(|fault| {
        blame_store(root, &fault)?;
        let aside = path.with_extension("damaged");
        discard(&aside);
        fs::rename(&path, &aside)?;
        warn!(
            "the store is damaged: {fault}. It is set aside as {}, and the state is rebuilt",
            aside.display()
        );
        Database::open(&path)
    })
}

/// After a failure. Leaves the store alone until the directory takes writes again.
pub fn reopen(root: &Path, migrations: &[Migration]) -> Result<Database, Fault> {
    check_room(root)?;
    open(root, migrations)
}

/// Succeeds if `fault` is the store's own. A full or read-only disk is no reason to give one up.
fn blame_store(root: &Path, fault: &Fault) -> Result<(), Fault> {
    match fault {
        Fault::Busy => Err(Fault::Busy),
        Fault::Other(_) => Ok(check_room(root)?),
    }
}

fn check_room(root: &Path) -> io::Result<()> {
    create_private(root)?;
    tempfile::tempfile_in(root)?.write_all(&vec![1; ROOM_BYTES])
}

fn directory(root: &Path, format: usize) -> PathBuf {
    root.join(format!("store-{format}"))
}

fn formats_in(root: &Path) -> Vec<usize> {
    let names = fs::read_dir(root).into_iter().flatten().flatten().map(|entry| entry.file_name());
    names
        .filter_map(|name| name.to_str()?.strip_prefix("store-")?.parse().ok())
        .filter(|&format| format > 0)
        .collect()
}

/// Works in a scratch directory and ends with one rename, so a kill leaves either no result or all of it.
fn migrate(source: &Path, target: &Path, steps: &[Migration]) -> Result<(), Fault> {
    let scratch = target.with_extension("migrating");
    discard(&scratch);
    let outcome = convert(source, &scratch, steps).and_then(|converted| {
        fs::rename(converted, target)?;
        Ok(File::open(target.join(".."))?.sync_all()?)
    });
    discard(&scratch);
    outcome
}

fn convert(source: &Path, scratch: &Path, steps: &[Migration]) -> Result<PathBuf, Fault> {
    // Opening writes, so even reading needs a copy.
    let (copy, converted) = (scratch.join("old"), scratch.join("new"));
    copy_tree(source, &copy)?;
    let (old, mut new) = (Database::open(&copy)?, Database::open(&converted)?);
    let mut changes = Changes::new();
    for entry in old.scan(&[]) {
        let migrated = steps.iter().try_fold(Some(entry), |entry, step| entry.map_or(Ok(None), step));
        changes.extend(migrated.map_err(Fault::new)?.map(|(key, value)| (key, Some(Arc::new(value)))));
        if changes.len() >= ENTRIES_PER_COMMIT {
            new.commit(&std::mem::take(&mut changes))?;
        }
    }
    new.commit(&changes)?;
    Ok(converted)
}

pub(super) fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    create_private(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let target = to.join(entry.file_name());
        if entry.file_type()?.is_dir() {
            copy_tree(&entry.path(), &target)?;
        } else {
            fs::copy(entry.path(), target)?;
        }
    }
    Ok(())
}

fn discard(path: &Path) {
    fs::remove_dir_all(path).or_else(|_| fs::remove_file(path)).ok();
}
