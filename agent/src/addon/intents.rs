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
use crate::cluster::{ApiError, Filter, Resource, SYSTEM_NAMESPACE, fields};
use crate::queue::{Backoff, Priority};
use crate::source::RelPath;

const LABEL: &str = "manifestd.io/intent";
/// Beside more objects than this, a write of their Addon does not count.
const MOST_OBJECTS: usize = 100;
/// With one more ledger, well within what a ConfigMap may hold.
const MOST_BYTES: usize = 128 << 10;
const GATHER: Duration = Duration::from_millis(10);
const RETRY: Backoff = Backoff { first: Duration::from_millis(100), limit: Duration::from_secs(5) };

/// How far an Addon that does not exist yet is on record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    Queued,
    /// Its objects may be written.
    Covered,
    /// In an intent from before this connection, which proves nothing about who is in charge now.
    Recovered,
}

/// One ConfigMap. Each Addon that it stands in for holds a reference.
struct Intent {
    name: String,
    uid: String,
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
                let intent = self.write_intent(&batch).await.map(Arc::new);
                let is_alone = intent.is_ok() && self.context.peers.is_alone().await.unwrap_or(false);
                let intent = intent.inspect_err(|error| debug!("cannot write an intent: {error}")).ok();
                self.resume(batch, intent.as_ref().filter(|_| is_alone));
                self.let_go_of(intent).await;
            }
        }
    }

    async fn write_intent(&self, batch: &[Queued]) -> Result<Intent, ApiError> {
        let data: Map<_, _> =
            batch.iter().map(|queued| (queued.record.name.clone(), queued.ledger.as_str().into())).collect();
        let metadata = json!({"generateName": "manifestd-intent-", "labels": {LABEL: "true"}});
        let body = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
        Ok(Intent::of(&self.context.cluster.create(&collection(), &body).await?))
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
        let owed = self.intents.inner.lock().owed.remove(addon);
        self.let_go_of(owed.and_then(|(_, intent)| intent)).await;
    }

    /// The last reference deletes the ConfigMap. If that fails, the next connection finds it and tries again.
    async fn let_go_of(&self, intent: Option<Arc<Intent>>) {
        if let Some(Intent { name, uid }) = intent.and_then(Arc::into_inner) {
            let path = Resource::config_maps().path(Some(SYSTEM_NAMESPACE), &name);
            self.context.cluster.delete(&path, &uid, None).await.ok();
        }
    }

    /// Takes what the cluster's intents say for Addons that are yet to be written. Goes before any pass.
    pub async fn recover_intents(&self) {
        self.context.presence.await_term().await;
        let mut found = self.list_intents().await;
        found.sort_by_key(|object| std::cmp::Reverse(fields::created(object)));
        self.intents.inner.lock().owed.clear();
        for object in found {
            let intent = Arc::new(Intent::of(&object));
            for (name, ledger) in object["data"].as_object().into_iter().flatten() {
                let Some(origin) = ledger.as_str().and_then(Origin::decode) else { continue };
                let (mut world, mut intents) = (self.world.lock(), self.intents.inner.lock());
                if !world.records.contains_key(name) {
                    intents.owed.insert(name.clone(), (Standing::Recovered, Some(intent.clone())));
                    self.note_record(&mut world, name, Some(Arc::new(Record::unstored(name, origin))), None);
                }
            }
            self.let_go_of(Some(intent)).await;
        }
    }

    async fn list_intents(&self) -> Vec<Value> {
        let (filter, mut failures) = (Filter { labels: Some(LABEL.into()), ..Filter::default() }, 0);
        loop {
            match self.context.cluster.list(&collection(), &filter).await {
                Ok(found) => return found,
                Err(error) if failures == 3 => {
                    warn!("cannot list the ConfigMaps of kube-system; retrying: {error}")
                }
                Err(_) => {}
            }
            sleep(RETRY.delay(failures)).await;
            failures = failures.saturating_add(1);
        }
    }
}

impl Intent {
    fn of(object: &Value) -> Self {
        Self { name: fields::name(object).into(), uid: fields::uid(object).into() }
    }
}

fn collection() -> String {
    Resource::config_maps().collection(Some(SYSTEM_NAMESPACE))
}
