//! Takes over what an agent of store format 1 has stored: at the upgrade, and again after each OS rollback.
//!
//! Nothing of the older agent's is changed, each step can be repeated, and the record of what has been taken over is
//! written last. So after a kill at any point, the next start does the same again.

use std::collections::{BTreeSet, HashSet};

use serde::{Deserialize, Serialize};
use tracing::{info, warn};

use super::older_agent::{self, HistoryFile, OlderAgent, Whole};
use super::{Part, Record, Shelf};
use crate::digest::{Checksum, Digest};
use crate::manifest::RelPath;
use crate::store::format_1::{OldTable, Unread};
use crate::store::{Packed, Table};

#[derive(Default, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Migrated {
    /// The version of the older store.
    store: Option<String>,
    /// A digest of the name of each file in the older history.
    history: BTreeSet<Digest>,
}

/// Blocks.
pub fn migrate(shelf: &Shelf) {
    let Some(older_agent) = &shelf.older_agent else { return };
    older_agent.store.tidy();
    let before: Migrated = shelf.record(Record::Migrated).unwrap_or_default();
    let mut after = Migrated { store: older_agent.store.version(), history: BTreeSet::new() };
    let mut seen = HashSet::new();
    if after.store.is_some() && after.store != before.store {
        let path = older_agent.store.path().display();
        match take_store(shelf, older_agent, &mut seen) {
            Ok(()) => info!("took over the store {path}, which is kept for an older manifestd"),
            Err(Unread::Damaged(fault)) => warn!("cannot read {path}: {fault}. Its state is rebuilt"),
            Err(Unread::ForNow(fault)) => {
                warn!("cannot read {path}: {fault}. The next start tries again; free some space");
                after.store.clone_from(&before.store);
            }
        }
    }
    for file in older_agent.history() {
        let name = Digest::of_json(&(file.addon, file.entry.number, file.entry.checksum));
        if !before.history.contains(&name) {
            take_entry(shelf, older_agent, &file, &mut seen);
        }
        after.history.insert(name);
    }
    if after != before {
        shelf.set_record(Record::Migrated, &after);
        shelf.flush();
    }
}

/// Erases from the older agent's store and history, which then counts as no news of that agent. Blocks.
pub fn erase_from_older_stores(
    shelf: &Shelf,
    contents: &BTreeSet<Checksum>,
    is_doomed: impl Fn(&Part, &[u8]) -> bool,
) {
    let Some(older_agent) = &shelf.older_agent else { return };
    older_agent.erase(contents, is_doomed);
    if let Some(migrated) = shelf.record::<Migrated>(Record::Migrated) {
        shelf.set_record(Record::Migrated, &Migrated { store: older_agent.store.version(), ..migrated });
    }
}

/// The older agent ran last, so its word on each file replaces this agent's.
fn take_store(shelf: &Shelf, older_agent: &OlderAgent, seen: &mut HashSet<Checksum>) -> Result<(), Unread> {
    let mut paths = HashSet::new();
    older_agent.store.read(|entry| match entry.table {
        OldTable::Addons => shelf.store.put(Table::Addons, entry.key, entry.value),
        OldTable::Layers => {
            if let Ok(layers) = serde_json::from_slice::<serde_json::Value>(&entry.value) {
                shelf.set_record(Record::Layers, &layers);
            }
        }
        // A recipe comes after the plain content of its path, and replaces it.
        OldTable::Contents | OldTable::Recipes => {
            let Some(whole) = older_agent::last_good(&entry) else { return };
            let path = RelPath::from(&*String::from_utf8_lossy(&entry.key));
            let contents = unseen(&whole, seen);
            shelf.set_last_good(&path, Some(&whole.0), contents.iter().map(|(checksum, it)| (*checksum, it)));
            paths.insert(path);
        }
    })?;
    for (path, _) in shelf.all_last_good().filter(|(path, _)| !paths.contains(path)) {
        shelf.set_last_good(&path, None, []);
    }
    Ok(())
}

fn take_entry(shelf: &Shelf, older_agent: &OlderAgent, file: &HistoryFile, seen: &mut HashSet<Checksum>) {
    // It was taken before a kill, or this agent wrote it for a rollback.
    let is_known = shelf.history(file.addon).iter().any(|known| {
        known.checksum == file.entry.checksum
            && (known.number == file.entry.number || known.time == file.entry.time)
    });
    if !is_known && let Some(whole) = older_agent.read(file) {
        let contents = unseen(&whole, seen);
        let contents = contents.iter().map(|(checksum, bytes)| (*checksum, bytes));
        shelf.add_to_history(file.addon, file.entry.clone(), &whole.0, contents);
    }
}

/// Format 1 has a patch file once for each of its targets.
fn unseen((recipe, bytes): &Whole, seen: &mut HashSet<Checksum>) -> Vec<(Checksum, Packed)> {
    let contents = recipe.contents().zip(bytes).filter(|(checksum, _)| seen.insert(*checksum));
    contents.map(|(checksum, bytes)| (checksum, Packed::of(bytes))).collect()
}
