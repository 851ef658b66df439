//! What one addon carries from pass to pass. None of it is needed to decide: losing it costs a re-check.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::fault::Trouble;
use super::inventory::{Entry, Inventory};
use crate::cluster::ObjectId;
use crate::digest::Digest;
use crate::drift::{Guard, Seen};
use crate::source::RelPath;
use crate::store::{Store, Table};

/// The value of an addon in the store, under its path.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Remembered {
    pub name: String,
    /// How each object was last found in order, by the checksum of its manifest.
    pub seen: BTreeMap<Digest, Seen>,
}

impl Remembered {
    pub fn load_all(store: &Store) -> HashMap<RelPath, Self> {
        let decode = |(key, value): (Vec<u8>, Vec<u8>)| {
            Some((str::from_utf8(&key).ok()?.into(), serde_json::from_slice(&value).ok()?))
        };
        store.entries(Table::Addons).into_iter().filter_map(decode).collect()
    }
}

/// A dropped object that stays for now.
pub struct Remaining {
    pub message: String,
    pub is_terminating: bool,
    /// It stays for a reason outside the object, so each pass judges it again.
    pub is_held: bool,
}

pub struct Memory {
    pub guard: Guard,
    /// From an earlier run. Each is handed to the guard once.
    pub seen_before: BTreeMap<Digest, Seen>,
    stored: Digest,
    pub troubles: HashMap<ObjectId, Trouble>,
    /// Results of writes that the Addon does not have yet.
    pub unsaved: HashMap<ObjectId, Entry>,
    pub remaining: HashMap<ObjectId, Remaining>,
    /// Since when each object has let another file go first.
    pub deferring: HashMap<ObjectId, Instant>,
    /// Since when no live node has wanted the addon.
    pub removing_since: Option<Instant>,
    /// Of the connection that all this was learned on.
    pub epoch: u64,
    /// The last outcome that was logged.
    pub said: Digest,
}

impl Memory {
    pub fn new(guard: Guard, remembered: Remembered) -> Self {
        Self {
            guard,
            stored: Digest::of_json(&remembered),
            seen_before: remembered.seen,
            troubles: HashMap::new(),
            unsaved: HashMap::new(),
            remaining: HashMap::new(),
            deferring: HashMap::new(),
            removing_since: None,
            epoch: 0,
            said: Digest::default(),
        }
    }

    /// For when this node stops driving the addon.
    pub fn let_go(&mut self) {
        self.guard.retain(|_| false);
        self.seen_before.clear();
        self.troubles.clear();
        self.unsaved.clear();
        self.remaining.clear();
        self.deferring.clear();
    }

    pub fn store(&mut self, store: &Store, path: &RelPath, name: &str, objects: &Inventory) {
        let in_order = objects.0.iter().filter(|(id, entry)| {
            !entry.dropped && !entry.pending && !self.guard.is_drifting(id) && !self.troubles.contains_key(id)
        });
        let seen = in_order.filter_map(|(id, entry)| Some((entry.digest?, self.guard.seen(id)?))).collect();
        let value = serde_json::to_vec(&Remembered { name: name.into(), seen }).unwrap_or_default();
        if std::mem::replace(&mut self.stored, Digest::of(&value)) != self.stored {
            store.put(Table::Addons, path.as_str().into(), value);
        }
    }
}
