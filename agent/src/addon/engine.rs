//! The state that all passes share, and the one way in for each kind of news.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;
use tracing::warn;

use super::claims::Claims;
use super::intents::Intents;
use super::memory::{Memory, Remembered};
use super::order::Order;
use super::record::{Origin, Record};
use super::telling::file_fault;
use super::world::{Orders, Place, World};
use crate::board::{Kind, Report, State};
use crate::context::Context;
use crate::queue::{Priority, Queue};
use crate::source::{Condition, RelPath, Source, Update};
use crate::store::Table;
use crate::subject::Subject;

/// How many files of a backlog are worked on at once.
pub const BULK_PASSES: usize = 12;
/// With more files than this waiting, routine events give way.
pub const BACKLOG: usize = 32;
/// Files that arrive this close together, while there is a backlog, join it.
const BURST: Duration = Duration::from_millis(10);
/// Gathers the news for addons that wait on others.
const NEIGHBOUR_DELAY: Duration = Duration::from_millis(50);

const EARLY_DOUBTS: usize = 32;

pub struct Engine {
    pub context: Context,
    pub queue: Queue<RelPath>,
    pub order: Order,
    pub intents: Intents,
    pub world: Mutex<World>,
    pub memories: Mutex<HashMap<RelPath, Memory>>,
    /// From the store, for addons that have had no pass yet.
    pub remembered: Mutex<HashMap<RelPath, Remembered>>,
    /// The paths whose prune or claim waits on some other file.
    pub waiting: Mutex<HashSet<RelPath>>,
    /// The epoch of the connection in which the Addons were last listed.
    pub listed: watch::Sender<u64>,
    pub source: OnceLock<Source>,
    last_update: Mutex<Instant>,
}

impl Engine {
    pub fn new(context: Context, remembered: HashMap<RelPath, Remembered>) -> Self {
        Self {
            world: Mutex::new(World::new(context.settings.manifests_dir.clone())),
            context,
            queue: Queue::default(),
            order: Order::default(),
            intents: Intents::default(),
            memories: Mutex::default(),
            remembered: Mutex::new(remembered),
            waiting: Mutex::default(),
            listed: watch::Sender::new(0),
            source: OnceLock::new(),
            last_update: Mutex::new(Instant::now()),
        }
    }

    pub fn source(&self) -> &Source {
        self.source.wait()
    }

    pub fn with_claims<T>(&self, path: &RelPath, ask: impl FnOnce(&Claims<'_>) -> T) -> T {
        ask(&Claims {
            world: &self.world.lock(),
            settings: &self.context.settings,
            peers: &self.context.peers,
            path,
        })
    }

    pub fn revision(&self, path: &RelPath) -> u64 {
        self.world.lock().places.get(path).map_or(0, |place| place.revision)
    }

    /// Asked before each write, since a pass over a large file can outlast this node's right to it.
    pub fn is_in_charge_of(&self, addon: &str) -> bool {
        let me = Some(&self.context.settings.node_name);
        let drives = |record: &Arc<Record>| {
            !record.suspended && record.ledger().is_some_and(|ledger| ledger.copies.driver.as_ref() == me)
        };
        self.context.presence.term().is_some() && self.world.lock().records.get(addon).is_some_and(drives)
    }

    /// News from the directory.
    pub fn deliver(&self, Update { mut files, directory }: Update) {
        let is_burst = std::mem::replace(&mut *self.last_update.lock(), Instant::now()).elapsed() < BURST;
        let is_bulk = files.len() > BULK_PASSES || (is_burst && self.queue.depth() > BULK_PASSES);
        let is_member = *self.listed.borrow() > 0;
        let mut world = self.world.lock();
        let before = std::mem::replace(&mut world.directory, directory.clone());
        let mut changed = Vec::new();
        if !Arc::ptr_eq(&before, &directory) && before != directory {
            let standing = |directory: &crate::source::Directory, path| {
                (directory.skipped_by(path).is_some(), directory.doubt(path, None), directory.device(path))
            };
            let concerned =
                world.places.keys().filter(|path| standing(&before, path) != standing(&directory, path));
            changed.extend(concerned.map(|path| (path.clone(), Priority::Bulk)));
        }
        files.sort_by_key(|(_, file)| file.as_ref().map(|file| file.since));
        for (path, file) in files {
            let mut priority = if is_bulk { Priority::Bulk } else { Priority::Normal };
            if let Some(manifest) = file
                .as_ref()
                .filter(|file| file.condition == Condition::Good)
                .and_then(|file| file.manifest.as_ref())
                && self.order.announce(&path, manifest)
            {
                priority = Priority::Urgent;
            }
            let is_new = world.places.get(&path).is_none_or(|place| place.file.is_none());
            world.set_file(&path, file);
            world.places.entry(path.clone()).and_modify(|place| {
                place.arrived_later = if is_new { is_member } else { place.arrived_later }
            });
            changed.push((path, priority));
        }
        if !directory.is_sound() {
            world.latch_doubts(&directory);
            if !is_member
                && world.early_doubts.len() < EARLY_DOUBTS
                && !world.early_doubts.contains(&directory)
            {
                world.early_doubts.push(directory.clone());
            }
        }
        let mut paths: Vec<_> = changed.iter().map(|(path, _)| path.clone()).collect();
        paths.sort();
        if is_member {
            self.name(&mut world, &paths);
        }
        for (path, priority) in changed {
            world.places.entry(path.clone()).and_modify(|place| place.changed = Some(Instant::now()));
            self.touch(&mut world, &path, priority);
            // Newest first, or a file that comes right after a thousand others would wait for them all.
            if is_member && priority == Priority::Bulk {
                self.queue.move_to_front(path);
            }
        }
        self.wake_waiting(None);
    }

    /// Logs what is wrong with a file, once for each content.
    pub fn log_findings(&self, path: &RelPath, place: &mut Place) {
        let Some(file) = place.file.as_ref().filter(|file| place.logged != Some(file.since)) else { return };
        place.logged = Some(file.since);
        let addon = place.name.as_deref().unwrap_or_default();
        if let Some((_, message)) = file_fault(path, &file.condition) {
            self.context.metrics.apply_failures.inc();
            warn!(addon, file = %path, "{message}");
        }
        let warnings = file
            .manifest
            .iter()
            .filter(|_| file.condition == Condition::Good)
            .flat_map(|manifest| &manifest.warnings);
        for warning in warnings.take(10) {
            warn!(addon, file = %path, "{path}: {warning}");
        }
    }

    pub fn name(&self, world: &mut World, paths: &[RelPath]) {
        let remembered = self.remembered.lock();
        world.assign_names(paths, |path| {
            remembered.get(path).map(|it| it.name.clone()).filter(|name| !name.is_empty())
        });
    }

    /// Queues a pass, and shows the addon as unsettled until that pass has ended.
    pub fn touch(&self, world: &mut World, path: &RelPath, priority: Priority) {
        let Some(place) = world.places.get_mut(path) else { return };
        place.revision += 1;
        if let Some(name) = place.name.clone() {
            let last = self.context.board.get(&Subject::Addon(name.clone())).unwrap_or_default();
            let report = Report { name, file: Some(path.to_string()), ..last };
            // An addon that is set aside affects no exit code, not even for a moment.
            self.context.board.publish(if self.stays_aside(world, path, &report) {
                Report { busy: true, ..report }
            } else {
                let (reason, message) = ("Applying".into(), "being checked".into());
                Report { state: State::Pending, reason, message, since: None, permanent: false, ..report }
            });
        }
        self.queue.add_as(path.clone(), priority);
    }

    /// Whether what set the addon aside in its `last` report still holds.
    fn stays_aside(&self, world: &World, path: &RelPath, last: &Report) -> bool {
        let file = world.places.get(path).and_then(|place| place.file.as_ref());
        match last.state {
            State::Suspended => world.record(path).is_some_and(|record| record.suspended),
            State::Skipped => world.directory.skipped_by(path).is_some(),
            State::NoFile => file.is_none_or(|file| file.condition == Condition::Empty),
            State::Disabled => true,
            State::Ready | State::Pending | State::Failed | State::Superseded | State::Unmanaged => false,
        }
    }

    pub fn command(&self, path: &RelPath, priority: Priority, order: impl FnOnce(&mut Orders)) {
        let mut world = self.world.lock();
        if let Some(place) = world.places.get_mut(path) {
            order(&mut place.orders);
        }
        self.touch(&mut world, path, priority);
    }

    /// Retries what failed in every addon that `is_concerned`.
    pub fn retry_where(&self, is_concerned: impl Fn(&Place) -> bool) {
        for (path, place) in self.world.lock().places.iter_mut().filter(|(_, place)| is_concerned(place)) {
            place.orders.retry = true;
            self.queue.add(path.clone());
        }
    }

    /// News of an Addon. `writer` is the path whose own pass wrote it, and needs no other.
    pub fn set_record(&self, name: &str, record: Option<Arc<Record>>, writer: Option<&RelPath>) {
        self.note_record(&mut self.world.lock(), name, record, writer);
    }

    /// Like `set_record`, for one who holds the lock.
    pub fn note_record(
        &self,
        world: &mut World,
        name: &str,
        record: Option<Arc<Record>>,
        writer: Option<&RelPath>,
    ) {
        let known = world.records.get(name).and_then(|known| known.stored.as_ref());
        let stored = record.as_ref().and_then(|record| record.stored.as_ref());
        // The watch can bring a later write before the answer to ours is handled.
        if writer.is_some()
            && known
                .zip(stored)
                .is_some_and(|(known, ours)| known.uid == ours.uid && !ours.is_at_least(&known.version))
        {
            return;
        }
        if record.is_some() {
            world.written.insert(name.into())
        } else {
            world.written.remove(name)
        };
        let concerned = world.set_record(name, record);
        for path in concerned.into_iter().filter(|path| Some(path) != writer) {
            // The echo of a pass's own write can come before the answer. That must not pull a backlog forward.
            let is_backlog = self.queue.depth() > BULK_PASSES && self.queue.is_busy(&path);
            self.queue.add_as(path, if is_backlog { Priority::Idle } else { Priority::Normal });
        }
        self.wake_waiting(writer);
    }

    /// Keeps what a deleted Addon said, so that it can come back whole if its file is still there.
    pub fn record_deleted(&self, name: &str) {
        let Some(known) = self.world.lock().records.get(name).cloned() else { return };
        if known.stored.is_some() {
            let remains = known.ledger().is_some().then(|| {
                let mut record = Record { stored: None, ..Record::clone(&known) };
                if let Origin::Ours(ledger) = &mut record.origin {
                    ledger.shards.clear();
                }
                Arc::new(record)
            });
            self.set_record(name, remains, None);
        }
    }

    fn wake_waiting(&self, except: Option<&RelPath>) {
        for path in self.waiting.lock().iter().filter(|path| Some(*path) != except) {
            self.queue.add_after(path.clone(), NEIGHBOUR_DELAY);
        }
    }

    /// The Addons are all known, for the first time or after a reconnect.
    pub fn all_listed(&self, epoch: u64, verify: bool) {
        let mut world = self.world.lock();
        let paths: Vec<_> = world.places.keys().cloned().collect();
        self.name(&mut world, &paths);
        for directory in std::mem::take(&mut world.early_doubts) {
            world.latch_doubts(&directory);
        }
        for path in &paths {
            if let Some(place) = world.places.get_mut(path) {
                place.orders.retry = true;
                place.orders.verify |= verify;
            }
            self.touch(&mut world, path, Priority::Bulk);
        }
        for (path, _) in self.remembered.lock().extract_if(|path, _| !world.places.contains_key(path)) {
            self.context.store.remove(Table::Addons, path.as_str().into());
        }
        self.listed.send_replace(epoch);
        self.context.board.set_listed(Kind::Addon);
    }
}
