//! What the agent remembers between runs. It is a cache: any failure here costs a re-check and nothing more.

mod database;
mod formats;
mod state_dir;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tracing::{info, warn};

use database::{Changes, Database, Fault};
pub use state_dir::StateDir;

/// Writes that arrive within this time share one flush.
const BATCH: Duration = Duration::from_millis(200);
const RETRY: Duration = Duration::from_secs(2);
/// How much may wait in memory while the disk refuses writes.
const BACKLOG_BYTES: usize = 16 << 20;

/// The numbers are part of the format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Table {
    Addons = 1,
    /// The last good bytes of each of the operator's files.
    Contents = 2,
    /// The last good revision of each file that is patched, or from a lower layer.
    Recipes = 3,
    Layers = 4,
}

impl Table {
    fn key(self, key: &[u8]) -> Vec<u8> {
        [&[self as u8], key].concat()
    }
}

/// Tables of values that outlast the process, if they are flushed in time.
pub trait Storage: Send + Sync {
    /// Blocks. A value that fails its checksum counts as absent.
    fn get(&self, table: Table, key: &[u8]) -> Option<Vec<u8>>;
    /// Blocks. In the order of the keys.
    fn entries(&self, table: Table) -> Vec<(Vec<u8>, Vec<u8>)>;
    /// Reads see it at once. It is flushed shortly after, all or nothing with the changes around it.
    fn put(&self, table: Table, key: Vec<u8>, value: Vec<u8>);
    fn remove(&self, table: Table, key: Vec<u8>);
    /// Whether changes are waiting for the directory to become usable.
    fn is_degraded(&self) -> bool;
    /// Blocks until everything is flushed, or has failed to. Later changes are not stored.
    fn close(&self);
}

/// The storage in the state directory.
#[derive(Clone)]
pub struct Store(Arc<Handle>);

struct Handle {
    shared: Arc<Shared>,
    writer: Mutex<Option<JoinHandle<()>>>,
}

struct Shared {
    root: PathBuf,
    /// `None` while the directory is unusable. Locked before `queue` when both are needed.
    database: Mutex<Option<Database>>,
    queue: Mutex<Queue>,
    wake: Condvar,
}

#[derive(Default)]
struct Queue {
    /// A change stays here until it is on disk, so that reads see it all along.
    changes: Changes,
    degraded: bool,
    closing: bool,
}

impl Store {
    /// Blocks. Where the directory is unusable, the store works from memory until that passes.
    pub fn open(directory: &StateDir) -> Self {
        let shared = Arc::new(Shared {
            root: directory.path().into(),
            database: Mutex::default(),
            queue: Mutex::default(),
            wake: Condvar::new(),
        });
        match formats::open(&shared.root, formats::MIGRATIONS) {
            Ok(database) => *shared.database.lock() = Some(database),
            Err(fault) => shared.degrade(&fault),
        }
        let writer = std::thread::Builder::new().name("store".into()).spawn({
            let shared = shared.clone();
            move || shared.write_until_closed()
        });
        let writer = writer.inspect_err(|error| shared.degrade(&Fault::new(error))).ok();
        Self(Arc::new(Handle { shared, writer: Mutex::new(writer) }))
    }

    fn enqueue(&self, key: Vec<u8>, value: Option<Arc<Vec<u8>>>) {
        self.0.shared.queue.lock().changes.insert(key, value);
        self.0.shared.wake.notify_one();
    }
}

impl Storage for Store {
    fn get(&self, table: Table, key: &[u8]) -> Option<Vec<u8>> {
        let key = table.key(key);
        let queued = self.0.shared.queue.lock().changes.get(&key).cloned();
        match queued {
            Some(value) => value.map(Arc::unwrap_or_clone),
            None => self.0.shared.database.lock().as_ref()?.get(&key),
        }
    }

    fn entries(&self, table: Table) -> Vec<(Vec<u8>, Vec<u8>)> {
        let prefix = table.key(&[]);
        let database = self.0.shared.database.lock();
        let mut entries: BTreeMap<_, _> =
            database.iter().flat_map(|database| database.scan(&prefix)).collect();
        let queue = self.0.shared.queue.lock();
        for (key, value) in queue.changes.iter().filter(|(key, _)| key.starts_with(&prefix)) {
            match value {
                Some(value) => entries.insert(key.clone(), value.to_vec()),
                None => entries.remove(key),
            };
        }
        entries.into_iter().map(|(mut key, value)| (key.split_off(prefix.len()), value)).collect()
    }

    fn put(&self, table: Table, key: Vec<u8>, value: Vec<u8>) {
        self.enqueue(table.key(&key), Some(Arc::new(value)));
    }

    fn remove(&self, table: Table, key: Vec<u8>) {
        self.enqueue(table.key(&key), None);
    }

    fn is_degraded(&self) -> bool {
        self.0.shared.queue.lock().degraded
    }

    fn close(&self) {
        self.0.close();
    }
}

impl Handle {
    fn close(&self) {
        self.shared.queue.lock().closing = true;
        self.shared.wake.notify_one();
        if let Some(writer) = self.writer.lock().take() {
            writer.join().ok();
        }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.close();
    }
}

impl Shared {
    fn write_until_closed(&self) {
        let mut closing = false;
        while !closing {
            let mut queue = self.queue.lock();
            self.wake.wait_while(&mut queue, |queue| {
                queue.changes.is_empty() && !queue.degraded && !queue.closing
            });
            let pause = if queue.degraded { RETRY } else { BATCH };
            self.wake.wait_while_for(&mut queue, |queue| !queue.closing, pause);
            closing = queue.closing;
            let (changes, degraded) = (queue.changes.clone(), queue.degraded);
            drop(queue);
            match self.write(&changes) {
                Ok(()) if degraded => info!("the state directory {} is usable again", self.root.display()),
                Ok(()) => {}
                Err(fault) => self.degrade(&fault),
            }
        }
        self.database.lock().take();
    }

    fn write(&self, changes: &Changes) -> Result<(), Fault> {
        let mut slot = self.database.lock();
        // After an error sled stays broken until it is reopened, so a failure leaves the slot empty.
        let mut database = match slot.take() {
            Some(database) => database,
            None => formats::reopen(&self.root, formats::MIGRATIONS)?,
        };
        database.commit(changes)?;
        *slot = Some(database);
        let mut queue = self.queue.lock();
        queue.degraded = false;
        let identity = |value: &Option<Arc<Vec<u8>>>| value.as_ref().map(Arc::as_ptr);
        queue
            .changes
            .retain(|key, value| changes.get(key).is_none_or(|written| identity(written) != identity(value)));
        Ok(())
    }

    fn degrade(&self, fault: &Fault) {
        let mut queue = self.queue.lock();
        if !std::mem::replace(&mut queue.degraded, true) {
            warn!(
                "cannot use the state directory {}: {fault}. Applying goes on, but a restart will re-check \
                 everything; free some space or make the directory writable",
                self.root.display()
            );
        }
        // What does not fit becomes a removal, lest an older value on disk outlive it.
        let mut room = BACKLOG_BYTES;
        for change in queue.changes.values_mut() {
            match room.checked_sub(change.as_ref().map_or(0, |value| value.len())) {
                Some(left) => room = left,
                None => *change = None,
            }
        }
    }
}
