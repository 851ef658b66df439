//! What the agent remembers between runs: tables of small values, and the contents that those refer to.
//!
//! Nothing here is needed to apply the directory. A failure costs a re-check, and the way back to earlier contents.

mod content_files;
mod database;
pub mod format_1;
mod formats;
mod packed;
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

use self::content_files::ContentFiles;
use self::database::{Changes, Database, Fault};
pub use self::packed::Packed;
pub use self::state_dir::StateDir;
use crate::digest::Checksum;

/// Writes that arrive within this time share one flush.
const BATCH: Duration = Duration::from_millis(200);
const RETRY: Duration = Duration::from_secs(2);
/// How much may wait in memory while the disk refuses writes.
const BACKLOG_BYTES: usize = 16 << 20;

/// The numbers are part of the format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Table {
    Addons = 1,
    /// The list of each revision of the site, by its ID.
    Revisions = 2,
    /// The checksums of each file's last good content, by its path.
    LastGood = 3,
    /// Single records about the whole site, by name.
    Site = 4,
    /// The checksums of each content that was Ready, by addon and number.
    History = 5,
    Trial = 6,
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
    /// Blocks. The checksum and size of each content that has been flushed.
    fn contents(&self) -> Vec<(Checksum, u64)>;
    /// Blocks. A content that fails its checksum counts as absent.
    fn content(&self, checksum: Checksum) -> Option<Vec<u8>>;
    /// It reaches the disk before any later value does. A damaged copy is replaced.
    fn put_content(&self, checksum: Checksum, content: Packed);
    /// It leaves the disk after all earlier values have reached it.
    fn remove_content(&self, checksum: Checksum);
    /// Blocks until all changes so far are on the disk. False if it does not take them.
    fn flush(&self) -> bool;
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
    content_files: ContentFiles,
    /// Held for a whole write, and locked first.
    writing: Mutex<()>,
    /// `None` while the directory is unusable. Locked before `queue` when both are needed.
    database: Mutex<Option<Database>>,
    queue: Mutex<Queue>,
    wake: Condvar,
}

#[derive(Default)]
struct Queue {
    /// A change stays here until it is on disk, so that reads see it all along.
    changes: Changes,
    /// `None` removes. These share their memory with the site's, so they do not count as backlog.
    contents: BTreeMap<Checksum, Option<Packed>>,
    degraded: bool,
    closing: bool,
}

impl Store {
    /// Blocks. Where the directory is unusable, the store works from memory until that passes.
    pub fn open(directory: &StateDir) -> Self {
        let shared = Arc::new(Shared {
            root: directory.path().into(),
            content_files: ContentFiles::of_store(&formats::current(directory.path())),
            writing: Mutex::default(),
            database: Mutex::default(),
            queue: Mutex::default(),
            wake: Condvar::new(),
        });
        match formats::open(&shared.root) {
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

    fn enqueue_content(&self, checksum: Checksum, content: Option<Packed>) {
        self.0.shared.queue.lock().contents.insert(checksum, content);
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

    fn contents(&self) -> Vec<(Checksum, u64)> {
        self.0.shared.content_files.list()
    }

    fn content(&self, checksum: Checksum) -> Option<Vec<u8>> {
        let queued = self.0.shared.queue.lock().contents.get(&checksum).cloned();
        if let Some(queued) = queued
            && let Some(bytes) = queued?.unpack()
        {
            return Some(bytes.into());
        }
        self.0.shared.content_files.read(checksum)
    }

    fn put_content(&self, checksum: Checksum, content: Packed) {
        if !content.is_released() {
            self.enqueue_content(checksum, Some(content));
        }
    }

    fn remove_content(&self, checksum: Checksum) {
        self.enqueue_content(checksum, None);
    }

    fn flush(&self) -> bool {
        let is_open = !self.0.shared.queue.lock().closing;
        is_open && self.0.shared.flush()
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
                queue.changes.is_empty() && queue.contents.is_empty() && !queue.degraded && !queue.closing
            });
            let pause = if queue.degraded { RETRY } else { BATCH };
            self.wake.wait_while_for(&mut queue, |queue| !queue.closing, pause);
            closing = queue.closing;
            drop(queue);
            self.flush();
        }
        self.database.lock().take();
    }

    fn flush(&self) -> bool {
        let _writing = self.writing.lock();
        let was_degraded = self.queue.lock().degraded;
        let outcome = self.write();
        match &outcome {
            Ok(()) if was_degraded => info!("the state directory {} is usable again", self.root.display()),
            Ok(()) => {}
            Err(fault) => self.degrade(fault),
        }
        outcome.is_ok()
    }

    /// New contents, then the values, then the removal of contents. So no value on the disk lacks its content.
    fn write(&self) -> Result<(), Fault> {
        let queue = self.queue.lock();
        let changes = queue.changes.clone();
        let contents = queue.contents.clone();
        drop(queue);
        if self.database.lock().is_none() {
            let database = formats::reopen(&self.root)?;
            *self.database.lock() = Some(database);
        }
        let added = contents.iter().filter_map(|(checksum, content)| Some((*checksum, content.as_ref()?)));
        // The directory may have been replaced, so the database is opened anew too.
        self.content_files.write(added).inspect_err(|_| drop(self.database.lock().take()))?;
        self.commit(&changes)?;
        for (checksum, _) in contents.iter().filter(|(_, content)| content.is_none()) {
            self.content_files.remove(*checksum);
        }

        let mut queue = self.queue.lock();
        queue.degraded = false;
        let identity = |value: &Option<Arc<Vec<u8>>>| value.as_ref().map(Arc::as_ptr);
        queue
            .changes
            .retain(|key, value| changes.get(key).is_none_or(|written| identity(written) != identity(value)));
        queue.contents.retain(|checksum, queued| match (contents.get(checksum), queued) {
            (Some(Some(_)), Some(stored)) => {
                stored.release();
                false
            }
            (Some(None), None) => false,
            _ => true,
        });
        Ok(())
    }

    fn commit(&self, changes: &Changes) -> Result<(), Fault> {
        let mut slot = self.database.lock();
        // After an error sled stays broken until it is reopened, so a failure leaves the slot empty.
        let mut database = slot.take().ok_or(Fault::Busy)?;
        database.commit(changes)?;
        *slot = Some(database);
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
