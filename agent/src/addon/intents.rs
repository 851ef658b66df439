//! Puts the objects of a backlog of new files on record with one write, in place of one for each Addon.
//!
//! An intent is a ConfigMap with the ledgers of Addons that do not exist yet, and goes once they all do. Unlike an
//! Addon it keeps no other node off a file, so only a node that is alone acts on one. That node writes the intent and
//! then looks for other Leases; every node writes its Lease and then looks for intents. One of two sees the other.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use tokio::sync::Notify;
use tokio::time::sleep;
use tracing::{debug, warn};

use super::engine::{BULK_PASSES, Engine};
use super::record::{Origin, Record};
use super::registry::{config_map_path, config_maps};
use crate::cluster::{ApiError, Cluster, Filter, fields};
use crate::queue::{Backoff, Priority};
use crate::source::RelPath;

const LABEL: &str = "manifestd.io/intent";
/// Beside more objects than this, a write of their Addon does not count.
const MOST_OBJECTS: usize = 100;
/// With one more ledger, well within what a ConfigMap may hold.
const MOST_BYTES: usize = 128 << 10;
const GATHER: Duration = Duration::from_millis(10);
/// Files that hold no ConfigMap must not wait long for one.
const DEADLINE: Duration = Duration::from_secs(5);
const RETRY: Backoff = Backoff { first: Duration::from_millis(100), limit: Duration::from_secs(2) };

/// How far an Addon that does not exist yet is on record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    Queued,
    /// Its objects may be written.
    Covered,
    /// In an intent from before this connection, which proves nothing about who is in charge now.
    Recovered,
}

/// One ConfigMap. Each Addon that it stands in for holds a reference, and the last to let go discards it.
struct Intent {
    name: String,
}

struct Queued {
    path: RelPath,
    record: Arc<Record>,
    ledger: String,
}

#[derive(Default)]
struct Inner {
    owed: HashMap<String, (Standing, Option<Arc<Intent>>)>,
    queue: VecDeque<Queued>,
    /// One could not be written, or another node turned up.
    is_given_up: bool,
}

/// Locked after the world, where both are needed.
#[derive(Default)]
pub struct Intents {
    inner: Mutex<Inner>,
    queued: Notify,
}

impl Intents {
    pub fn standing(&self, addon: &str) -> Option<Standing> {
        self.inner.lock().owed.get(addon).map(|(standing, _)| *standing)
    }

    fn next_batch(&self) -> Vec<Queued> {
        let (queue, mut bytes) = (&mut self.inner.lock().queue, 0);
        let fits = |next: &&Queued| {
            bytes += next.ledger.len();
            bytes - next.ledger.len() < MOST_BYTES
        };
        let count = queue.iter().take_while(fits).count();
        queue.drain(..count).collect()
    }
}

impl Engine {
    /// Queues the first `record` of a new file for the next intent. False if it has to be written as an Addon.
    pub fn intend(&self, record: Record) -> bool {
        let record = Arc::new(record);
        let Some(ledger) = record.ledger().filter(|ledger| ledger.objects.0.len() <= MOST_OBJECTS) else {
            return false;
        };
        let (mut world, mut intents) = (self.world.lock(), self.intents.inner.lock());
        let is_backlog = self.queue.depth() > BULK_PASSES || !intents.queue.is_empty();
        let is_alone = !intents.is_given_up && !self.context.peers.has_met_others();
        if !is_backlog || !is_alone || !self.is_ready() || world.records.contains_key(&record.name) {
            return false;
        }
        intents.owed.insert(record.name.clone(), (Standing::Queued, None));
        intents.queue.push_back(Queued {
            path: ledger.path.clone(),
            record: record.clone(),
            ledger: ledger.encode(),
        });
        self.intents.queued.notify_one();
        self.note_record(&mut world, &record.name, Some(record.clone()), Some(&ledger.path));
        true
    }

    /// Runs for the agent's life.
    pub async fn keep_writing_intents(self: Arc<Self>) {
        loop {
            self.intents.queued.notified().await;
            sleep(GATHER).await;
            while let batch = self.intents.next_batch()
                && !batch.is_empty()
            {
                if self.intents.inner.lock().is_given_up {
                    self.resume(batch, None);
                    continue;
                }
                let intent =
                    Arc::new(Intent { name: format!("manifestd-intent-{:016x}", fastrand::u64(..)) });
                let written = self.write_intent(&intent, &batch).await;
                let may_act = written.inspect_err(|error| debug!("cannot write an intent: {error}"));
                self.resume(batch, may_act.unwrap_or(false).then_some(&intent));
                self.discard(Arc::into_inner(intent)).await;
            }
        }
    }

    /// Says whether this node is alone, now that the intent is there for others to find.
    async fn write_intent(&self, intent: &Intent, batch: &[Queued]) -> Result<bool, ApiError> {
        let data: Map<_, _> =
            batch.iter().map(|queued| (queued.record.name.clone(), queued.ledger.as_str().into())).collect();
        let metadata = json!({"name": intent.name, "labels": {LABEL: "true"}});
        let body = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
        self.context.cluster.urgent(DEADLINE).metadata_only().create(&config_maps(), &body).await?;
        self.context.peers.is_alone(DEADLINE).await
    }

    /// Without an `intent` to act on, each file starts over and writes its Addon first.
    fn resume(&self, batch: Vec<Queued>, intent: Option<&Arc<Intent>>) {
        let (mut world, mut intents) = (self.world.lock(), self.intents.inner.lock());
        intents.is_given_up |= intent.is_none();
        for Queued { path, record, .. } in batch.into_iter().rev() {
            let name = &record.name;
            if world.records.get(name).is_some_and(|known| Arc::ptr_eq(known, &record)) {
                if intent.is_some() {
                    intents.owed.insert(name.clone(), (Standing::Covered, intent.cloned()));
                } else {
                    intents.owed.remove(name);
                    self.note_record(&mut world, name, None, Some(&path));
                }
            }
            // Ahead of the files that have yet to be planned, so that the server has work.
            self.queue.add_as(path.clone(), Priority::Bulk);
            self.queue.move_to_front(path);
        }
    }

    /// Says that the Addon exists.
    pub async fn redeem(&self, addon: &str) {
        // Under the lock, so that this cannot seem the last reference when a recovery has dropped the others.
        let spent =
            self.intents.inner.lock().owed.remove(addon).and_then(|(_, intent)| Arc::into_inner(intent?));
        self.discard(spent).await;
    }

    /// Keeps trying in the background: an intent that lingers would bring back Addons that were deleted.
    async fn discard(&self, intent: Option<Intent>) {
        let (Some(intent), cluster) = (intent, self.context.cluster.clone()) else { return };
        if intent.delete(&cluster.urgent(DEADLINE)).await.is_ok() {
            return;
        }
        tokio::spawn(self.context.shutdown.clone().run_until_cancelled_owned(async move {
            let mut failures = 0;
            while intent.delete(&cluster).await.is_err() {
                sleep(RETRY.delay(failures)).await;
                failures = failures.saturating_add(1);
            }
        }));
    }

    /// Takes what the cluster's intents say for Addons that are yet to be written. Goes before any pass.
    pub async fn recover_intents(&self) {
        let mut found = self.list_intents().await;
        found.sort_by_key(|object| std::cmp::Reverse(fields::created(object)));
        self.intents.inner.lock().owed.clear();
        for object in found {
            let intent = Arc::new(Intent { name: fields::name(&object).into() });
            for (name, ledger) in object["data"].as_object().into_iter().flatten() {
                let Some(origin) = ledger.as_str().and_then(Origin::decode) else { continue };
                let (mut world, mut intents) = (self.world.lock(), self.intents.inner.lock());
                if !world.records.contains_key(name) {
                    intents.owed.insert(name.clone(), (Standing::Recovered, Some(intent.clone())));
                    self.note_record(&mut world, name, Some(Arc::new(Record::unstored(name, origin))), None);
                }
            }
            self.discard(Arc::into_inner(intent)).await;
        }
    }

    async fn list_intents(&self) -> Vec<Value> {
        let (filter, mut failures) = (Filter { labels: Some(LABEL.into()), ..Filter::default() }, 0);
        loop {
            self.context.presence.await_term().await;
            // The term may have begun on another cluster.
            let listing = async {
                self.context.peers.find_own_lease().await?;
                self.context.cluster.list(&config_maps(), &filter).await
            };
            match listing.await {
                Ok(found) => return found,
                Err(error) if failures == 6 => warn!("cannot look for unfinished work; retrying: {error}"),
                Err(_) => {}
            }
            sleep(RETRY.delay(failures)).await;
            failures = failures.saturating_add(1);
        }
    }
}

impl Intent {
    async fn delete(&self, cluster: &Cluster) -> Result<(), ApiError> {
        let path = config_map_path(&self.name);
        if let Some(live) = cluster.metadata_only().get(&path).await? {
            cluster.delete(&path, fields::uid(&live), None).await?;
        }
        Ok(())
    }
}
