//! The store in memory. Like the real one it flushes in batches, and a kill loses what was not flushed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use manifestd::host::{Checksum, Packed, Storage, Table};
use parking_lot::Mutex;
use tokio::time::sleep;

use super::ModelDisk;
use crate::faults::Life;

const BATCH: Duration = Duration::from_millis(200);
const RETRY: Duration = Duration::from_secs(2);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Value(Table, Vec<u8>),
    Content(Checksum),
}

/// What has been flushed. It outlasts the agent.
#[derive(Clone, Default)]
pub struct ModelStore(Arc<Mutex<BTreeMap<Key, Vec<u8>>>>);

impl ModelStore {
    pub fn erase(&self) {
        self.0.lock().clear();
    }
}

/// The store as one run of the agent uses it.
#[derive(Clone)]
pub struct StoreAccess {
    flushed: ModelStore,
    /// `None` removes.
    unflushed: Arc<Mutex<BTreeMap<Key, Option<Vec<u8>>>>>,
    disk: ModelDisk,
    life: Life,
}

impl StoreAccess {
    pub fn new(flushed: ModelStore, disk: ModelDisk, life: Life) -> Self {
        Self { flushed, unflushed: Arc::default(), disk, life }
    }

    fn change(&self, key: Key, value: Option<Vec<u8>>) {
        let mut unflushed = self.unflushed.lock();
        if unflushed.is_empty() {
            tokio::spawn(self.clone().flush_soon());
        }
        unflushed.insert(key, value);
    }

    async fn flush_soon(self) {
        sleep(BATCH).await;
        if self.disk.is_full() {
            self.disk.refuse_write(&self.life);
        }
        while self.disk.is_full() {
            sleep(RETRY).await;
        }
        self.flush();
    }

    fn read(&self, key: &Key) -> Option<Vec<u8>> {
        let unflushed = self.unflushed.lock().get(key).cloned();
        unflushed.unwrap_or_else(|| self.flushed.0.lock().get(key).cloned())
    }
}

impl Storage for StoreAccess {
    fn get(&self, table: Table, key: &[u8]) -> Option<Vec<u8>> {
        self.read(&Key::Value(table, key.to_vec()))
    }

    fn entries(&self, table: Table) -> Vec<(Vec<u8>, Vec<u8>)> {
        let mut all: BTreeMap<_, _> =
            self.flushed.0.lock().iter().map(|(key, value)| (key.clone(), Some(value.clone()))).collect();
        all.extend(self.unflushed.lock().clone());
        let of_table = |(key, value): (Key, Option<Vec<u8>>)| match key {
            Key::Value(its, key) if its == table => Some((key, value?)),
            _ => None,
        };
        all.into_iter().filter_map(of_table).collect()
    }

    fn put(&self, table: Table, key: Vec<u8>, value: Vec<u8>) {
        self.change(Key::Value(table, key), Some(value));
    }

    fn remove(&self, table: Table, key: Vec<u8>) {
        self.change(Key::Value(table, key), None);
    }

    fn contents(&self) -> Vec<(Checksum, u64)> {
        let describe = |(key, value): (&Key, &Vec<u8>)| match key {
            Key::Content(checksum) => Some((*checksum, value.len() as u64)),
            Key::Value(..) => None,
        };
        self.flushed.0.lock().iter().filter_map(describe).collect()
    }

    fn content(&self, checksum: Checksum) -> Option<Vec<u8>> {
        self.read(&Key::Content(checksum))
    }

    fn put_content(&self, checksum: Checksum, content: Packed) {
        self.change(Key::Content(checksum), content.unpack().map(Vec::from));
    }

    fn remove_content(&self, checksum: Checksum) {
        self.change(Key::Content(checksum), None);
    }

    fn flush(&self) -> bool {
        if self.life.has_ended() || self.disk.is_full() {
            return false;
        }
        let mut flushed = self.flushed.0.lock();
        for (key, value) in std::mem::take(&mut *self.unflushed.lock()) {
            match value {
                Some(value) => flushed.insert(key, value),
                None => flushed.remove(&key),
            };
        }
        self.life.step();
        true
    }

    fn is_degraded(&self) -> bool {
        self.disk.is_full() && !self.unflushed.lock().is_empty()
    }

    fn close(&self) {
        self.flush();
    }
}
