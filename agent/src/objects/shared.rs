//! What all owners share: the index of claims, the watches, and whether a deploy is under way.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use futures::future::BoxFuture;
use parking_lot::{Mutex, MutexGuard};

use super::marks;
use super::tracking::tracker::DriftTracker;
use super::tracking::watches::Watches;
use crate::cluster::{Cluster, MANAGER};
use crate::ownership::{Claims, Index, Owner};
use crate::runtime::{Priority, Queue, Quiet, Topic};
use crate::subject::ChartName;

/// A chart's static archive. No watch reports a change to it.
pub struct WatchedArchive {
    pub path: PathBuf,
    /// Its checksum, as the last pass found it. `None` if it was missing.
    pub read: Option<String>,
    pub read_again: Box<dyn Fn() -> Option<String> + Send>,
}

/// Returns once the index knows of every change to this node's manifests.
pub type ReadDirectories = Arc<dyn Fn() -> BoxFuture<'static, ()> + Send + Sync>;

/// What all owners share.
#[derive(Clone)]
pub struct Objects {
    pub(super) index: Arc<Mutex<Index>>,
    archives: Arc<Mutex<BTreeMap<ChartName, WatchedArchive>>>,
    /// The checksum of the static archive that each release was last found deployed with.
    deployed_archives: Arc<Mutex<BTreeMap<ChartName, String>>>,
    watches: Watches,
    queue: Queue,
    pub(super) quiet: Quiet,
    read_directories: ReadDirectories,
}

impl Objects {
    pub fn new(watches: Watches, queue: Queue, quiet: Quiet, read_directories: ReadDirectories) -> Self {
        Self {
            index: Arc::default(),
            archives: Arc::default(),
            deployed_archives: Arc::default(),
            watches,
            queue,
            quiet,
            read_directories,
        }
    }

    /// For a Job, which has no directory and knows of no other owner.
    pub fn alone(cluster: &Cluster) -> Self {
        let objects = Self::new(
            Watches::new(cluster.clone(), Default::default()),
            Queue::default(),
            Quiet::without_directories(),
            no_directories(),
        );
        *objects.index() = Index::complete();
        objects
    }

    /// A copy for a preview. Claims on it wake nobody, and no deploy is under way.
    pub fn detached(&self) -> Self {
        let index = Arc::new(Mutex::new(self.index().settled()));
        Self {
            index,
            archives: Arc::default(),
            deployed_archives: Arc::default(),
            queue: Queue::default(),
            quiet: Quiet::without_directories(),
            read_directories: no_directories(),
            ..self.clone()
        }
    }

    /// Whether no deploy is going on, or one has for too long.
    pub fn is_quiet(&self) -> bool {
        self.quiet.pending_drop(self.quiet.began()).is_none()
    }

    /// An archive that has changed is part of a deploy, as a file is.
    pub fn watch_archive(&self, chart: &ChartName, archive: WatchedArchive) {
        let (path, read) = (archive.path.clone(), archive.read.clone());
        let last = self.archives.lock().insert(chart.clone(), archive);
        if last.is_some_and(|last| last.path == path && last.read != read) {
            self.quiet.disturb();
            self.note_changed_archive(chart);
        }
    }

    /// What the chart wants is unknown until a pass that begins now has ended.
    fn note_changed_archive(&self, chart: &ChartName) {
        self.update_index(|index| index.note_change(chart));
        self.queue.add(chart, Priority::Fresh);
    }

    pub fn forget_archive(&self, chart: &ChartName) {
        self.archives.lock().remove(chart);
        self.deployed_archives.lock().remove(chart);
    }

    pub fn set_deployed_archive(&self, chart: &ChartName, checksum: Option<&str>) {
        match checksum {
            Some(checksum) => self.deployed_archives.lock().insert(chart.clone(), checksum.into()),
            None => self.deployed_archives.lock().remove(chart),
        };
    }

    pub fn deployed_archive(&self, chart: &ChartName) -> Option<String> {
        self.deployed_archives.lock().get(chart).cloned()
    }

    /// Goes before a deletion. Returns once the index knows of all that has changed on this node's disk.
    pub async fn catch_up(&self) {
        (self.read_directories)().await;
        self.catch_up_with_archives();
    }

    /// Also goes before a deploy is declared over.
    pub fn catch_up_with_archives(&self) {
        if self.look_at_archives() {
            self.quiet.disturb();
        }
    }

    /// Gives a pass to each chart whose static archive is no longer the one that was read. Says whether there was one.
    pub fn look_at_archives(&self) -> bool {
        let changed: Vec<_> =
            self.archives.lock().extract_if(.., |_, it| (it.read_again)() != it.read).collect();
        for (chart, _) in &changed {
            self.note_changed_archive(chart);
        }
        !changed.is_empty()
    }

    /// No other lock may be taken while this is held.
    pub fn index(&self) -> MutexGuard<'_, Index> {
        self.index.lock()
    }

    /// Records what `owner` wants and holds, and wakes the others that this concerns.
    pub fn claim(&self, owner: &Owner, claims: Claims) {
        self.update_index(|index| index.set(owner, claims));
    }

    /// Changes the index, and wakes the owners that this concerns.
    pub fn update_index(&self, change: impl FnOnce(&mut Index)) {
        let news = {
            let mut index = self.index();
            change(&mut index);
            index.take_news()
        };
        for owner in news.concerned {
            self.queue.add(owner, Priority::Background);
        }
        if news.is_any {
            self.queue.notify(Topic::Claims);
        }
    }
}

fn no_directories() -> ReadDirectories {
    Arc::new(|| Box::pin(async {}))
}

impl DriftTracker {
    /// `owner` gets a pass when an object needs a look.
    pub fn new(objects: &Objects, owner: Owner) -> Self {
        let manager = if owner.is_chart() { marks::HELM } else { MANAGER };
        let queue = objects.queue.clone();
        Self::waking(objects, manager, Box::new(move || queue.add(owner.clone(), Priority::Fresh)))
    }

    /// `wake` is called when an object needs a look.
    pub fn waking(objects: &Objects, manager: &'static str, wake: Box<dyn Fn() + Send + Sync>) -> Self {
        Self::watching(objects.watches.clone(), manager, wake)
    }
}
