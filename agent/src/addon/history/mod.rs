//! The last contents of each file that became Ready, as plain files in the state directory.
//!
//! A file is `ADDON-NUMBER-CHECKSUM.json`, where `ADDON` is a digest of the name, which stays when a file moves. Its
//! name is all the index there is, and it appears by one rename, so a kill at any point leaves a whole history.

pub mod earlier;

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::digest::{Checksum, Digest};
use crate::machine::{Disk, Durability, Machine, PARTIAL_PREFIX};
use crate::manifest::RelPath;
use crate::site::desired::{FileRevision, Original, Reading, Recipe};

const KEPT: usize = 10;
/// For all addons together.
const MOST_BYTES: u64 = 128 << 20;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HistoryEntry {
    /// Counts up, and is never used again.
    pub number: u64,
    pub checksum: Checksum,
    pub time: Timestamp,
    size: u64,
}

/// A line of `manifestd history`.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Listed {
    pub number: u64,
    pub time: Timestamp,
    pub checksum: String,
    pub in_force: bool,
    /// What it declares, or why it cannot be read.
    pub summary: String,
}

pub struct History {
    machine: Machine,
    dir: PathBuf,
    /// By addon, the oldest first.
    entries: Mutex<BTreeMap<Digest, Vec<HistoryEntry>>>,
    /// Held while the directory changes.
    is_failing: Mutex<bool>,
}

impl History {
    /// Blocks. Removes what a kill or a power cut has left half written.
    pub fn open(machine: Machine, dir: PathBuf) -> Self {
        let mut entries = BTreeMap::<_, Vec<_>>::new();
        for file in machine.disk.list(&dir).unwrap_or_default() {
            match entry_of(&machine.disk, &file) {
                Some((addon, entry)) if entry.size > 0 => {
                    entries.entry(addon).or_insert_with(|| Vec::with_capacity(1)).push(entry)
                }
                None if !file
                    .file_name()
                    .unwrap_or_default()
                    .to_string_lossy()
                    .starts_with(PARTIAL_PREFIX) => {}
                _ => drop(machine.disk.remove(&file)),
            }
        }
        entries.values_mut().for_each(|of_addon| of_addon.sort_by_key(|entry| entry.number));
        Self { machine, dir, entries: entries.into(), is_failing: Mutex::default() }
    }

    /// The oldest first.
    pub fn of(&self, addon: &str) -> Vec<HistoryEntry> {
        self.entries.lock().get(&Digest::of(addon)).cloned().unwrap_or_default()
    }

    pub fn find(&self, addon: &str, checksum: &str) -> Option<HistoryEntry> {
        self.of(addon).into_iter().rfind(|entry| entry.is_of(checksum))
    }

    pub fn ends_with(&self, addon: &str, checksum: &str) -> bool {
        self.of(addon).last().is_some_and(|entry| entry.is_of(checksum))
    }

    /// Blocks. A full disk costs only the entry.
    pub fn add(&self, addon: &str, path: &RelPath, revision: &FileRevision) {
        let Some(checksum) = Checksum::from_hex(&revision.checksum) else { return };
        let key = Digest::of(addon);
        let bytes = serde_json::to_vec(&Recipe::of(path, revision)).unwrap_or_default();
        let mut is_failing = self.is_failing.lock();
        let number = self.of(addon).last().map_or(1, |last| last.number + 1);
        let entry =
            HistoryEntry { number, checksum, time: self.machine.clock.now(), size: bytes.len() as u64 };
        if let Err(error) = self.machine.disk.write(&self.path(key, &entry), &bytes, Durability::Unsynced) {
            if !std::mem::replace(&mut is_failing, true) {
                tracing::warn!(
                    "cannot add to the history in {}: {error}; free some space",
                    self.dir.display()
                );
            }
            return;
        }
        *is_failing = false;
        let surplus = insert(&mut self.entries.lock(), key, entry, MOST_BYTES);
        surplus.iter().for_each(|(key, entry)| drop(self.machine.disk.remove(&self.path(*key, entry))));
    }

    /// Blocks. `path` is where the addon's file is now.
    pub fn load(
        &self,
        addon: &str,
        entry: &HistoryEntry,
        path: &RelPath,
        reading: &Reading,
    ) -> Result<FileRevision, String> {
        let bytes = self
            .machine
            .disk
            .read(&self.path(Digest::of(addon), entry))
            .map_err(|error| error.to_string())?;
        let recipe: Recipe =
            serde_json::from_slice(&bytes).map_err(|_| "what was stored of it is damaged")?;
        recipe.moved_to(path).follow(|bytes, path, layer| {
            Original::read(bytes, path, layer, reading).map(Arc::new).map_err(|error| error.message)
        })
    }

    /// Blocks. What a removed file held must not stay behind on the disk.
    pub fn remove(&self, addon: &str) {
        let key = Digest::of(addon);
        let gone = self.entries.lock().remove(&key).unwrap_or_default();
        gone.iter().for_each(|entry| drop(self.machine.disk.remove(&self.path(key, entry))));
    }

    /// Blocks.
    pub fn keep_only<'a>(&self, addons: impl IntoIterator<Item = &'a String>) {
        let wanted: HashSet<_> = addons.into_iter().map(Digest::of).collect();
        for (key, gone) in self.entries.lock().extract_if(.., |key, _| !wanted.contains(key)) {
            gone.iter().for_each(|entry| drop(self.machine.disk.remove(&self.path(key, entry))));
        }
    }

    fn path(&self, addon: Digest, entry: &HistoryEntry) -> PathBuf {
        self.dir.join(format!("{addon}-{}-{}.json", entry.number, entry.checksum.hex()))
    }
}

impl HistoryEntry {
    pub fn is_of(&self, checksum: &str) -> bool {
        Checksum::from_hex(checksum) == Some(self.checksum)
    }
}

fn entry_of(disk: &Disk, file: &Path) -> Option<(Digest, HistoryEntry)> {
    let name = file.file_name()?;
    let metadata = disk.metadata(file).ok()?;
    let [addon, number, checksum] = name.to_str()?.strip_suffix(".json")?.split('-').collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let (number, checksum) = (number.parse::<u32>().ok()?.into(), Checksum::from_hex(checksum)?);
    let entry = HistoryEntry { number, checksum, time: metadata.modified, size: metadata.size };
    Some((serde_json::from_value(addon.into()).ok()?, entry))
}

/// Returns what has to go. Past `most_bytes`, the addon that takes the most room gives up its oldest.
fn insert(
    all: &mut BTreeMap<Digest, Vec<HistoryEntry>>,
    addon: Digest,
    new: HistoryEntry,
    most_bytes: u64,
) -> Vec<(Digest, HistoryEntry)> {
    let own = all.entry(addon).or_default();
    let mut surplus: Vec<_> =
        own.extract_if(.., |old| old.checksum == new.checksum).map(|it| (addon, it)).collect();
    own.reserve_exact(1);
    own.push(new);
    surplus.extend(own.drain(..own.len().saturating_sub(KEPT)).map(|old| (addon, old)));
    let size = |entries: &Vec<HistoryEntry>| entries.iter().map(|entry| entry.size).sum::<u64>();
    while all.values().map(size).sum::<u64>() > most_bytes {
        surplus.extend(
            all.iter_mut().max_by_key(|(_, entries)| size(entries)).map(|(key, it)| (*key, it.remove(0))),
        );
    }
    surplus
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_stays_within_its_bounds_and_a_large_file_spares_the_small() {
        let (mut all, mut random) = (BTreeMap::new(), fastrand::Rng::with_seed(13));
        for number in 0..2000 {
            let (addon, size) = if random.bool() { ("small", 10) } else { ("large", random.u64(500..3000)) };
            let checksum = Checksum::of([random.u8(..30)]);
            let before = all.values().map(Vec::len).sum::<usize>();
            let entry = HistoryEntry { number, checksum, time: Timestamp::UNIX_EPOCH, size };
            let surplus = insert(&mut all, Digest::of(addon), entry, 2500);
            assert_eq!(all.values().map(Vec::len).sum::<usize>() + surplus.len(), before + 1);
            assert!(all.values().flatten().map(|entry| entry.size).sum::<u64>() <= 2500);
            assert!(all.values().all(|own| own.len() <= KEPT && own.is_sorted_by_key(|entry| entry.number)));
        }
        let small: HashSet<_> = all[&Digest::of("small")].iter().map(|entry| entry.checksum).collect();
        assert_eq!(small.len(), KEPT);
    }
}
