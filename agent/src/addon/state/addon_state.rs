//! What one addon carries from pass to pass. None of it is needed to decide: losing it costs a re-check.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::digest::Digest;
use crate::machine::Clock;
use crate::manifest::{ObjectId, RelPath};
use crate::objects::Stage;
use crate::objects::drift::{DriftTracker, Seen};
use crate::objects::prune::Pruner;
use crate::ownership::{Entry, Inventory};
use crate::runtime::{Backoff, Failure};
use crate::store::{Storage, Table};

/// The value of an addon in the store, under its path.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StoredAddon {
    pub name: String,
    /// How each object was last found in order, by the checksum of its manifest.
    pub seen: BTreeMap<Digest, Seen>,
}

impl StoredAddon {
    pub fn load_all(store: &dyn Storage) -> HashMap<RelPath, Self> {
        let decode = |(key, value): (Vec<u8>, Vec<u8>)| {
            Some((str::from_utf8(&key).ok()?.into(), serde_json::from_slice(&value).ok()?))
        };
        store.entries(Table::Addons).into_iter().filter_map(decode).collect()
    }
}

/// When this process began to wait for a content that asks for a rollback. Losing it only allows more time.
pub struct TrialStart {
    pub content: String,
    /// Of the connection. The time for which the API server was away does not count.
    pub epoch: u64,
    pub time: Instant,
    /// The objects that had failed before the change, which may be their fix.
    pub failed_before: Vec<ObjectId>,
}

#[derive(Default)]
pub struct AddonState {
    /// From an earlier run. Each is handed to the guard once.
    pub seen_before: HashMap<Digest, Seen>,
    stored: Digest,
    pub backoffs: HashMap<ObjectId, Backoff>,
    /// Of the Addon itself.
    pub backoff: Option<Box<Backoff>>,
    /// Results of writes that the Addon does not have yet.
    pub unsaved: HashMap<ObjectId, Entry>,
    /// The checksum of the content that the last pass applied, if drift correction alone restores all its objects.
    pub self_restoring: Option<Digest>,
    pub pruner: Pruner,
    /// The first stage that the last pass left for other files to go first.
    pub untried_from: Option<Stage>,
    pub trial: Option<Box<TrialStart>>,
    /// Of the connection that all this was learned on.
    pub epoch: u64,
    said: Digest,
}

impl AddonState {
    pub fn new(stored_addon: StoredAddon) -> Self {
        Self {
            stored: Digest::of_json(&stored_addon),
            seen_before: stored_addon.seen.into_iter().collect(),
            ..Self::default()
        }
    }

    /// For when this node stops driving the addon.
    pub fn let_go(&mut self) {
        let Self { stored, epoch, said, .. } = *self;
        *self = Self { stored, epoch, said, ..Self::default() };
    }

    /// Whether this differs from what was last logged.
    pub fn is_news(&mut self, what: Digest) -> bool {
        std::mem::replace(&mut self.said, what) != what
    }

    /// Returns when to try again.
    pub fn set_back(&mut self, failure: Failure, clock: &Clock) -> Instant {
        let pace = failure.retry_class;
        let backoff = Backoff::after(self.backoff.as_deref(), failure, Digest::default(), pace, clock);
        self.backoff.insert(backoff.into()).due
    }

    pub fn store(
        &mut self,
        store: &dyn Storage,
        tracker: &DriftTracker,
        path: &RelPath,
        name: &str,
        objects: &Inventory,
    ) {
        self.seen_before.shrink_to_fit();
        let in_order = objects.0.iter().filter(|(id, entry)| {
            !entry.is_dropped()
                && !entry.pending
                && !tracker.is_drifting(id)
                && !self.backoffs.contains_key(id)
        });
        let seen = in_order.filter_map(|(id, entry)| Some((entry.digest?, tracker.seen(id)?))).collect();
        let value = serde_json::to_vec(&StoredAddon { name: name.into(), seen }).unwrap_or_default();
        if std::mem::replace(&mut self.stored, Digest::of(&value)) != self.stored {
            store.put(Table::Addons, path.as_str().into(), value);
        }
    }
}
