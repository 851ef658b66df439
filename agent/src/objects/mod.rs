//! Everything that is done to a live object, for files and charts alike. Knows neither controller.
//!
//! The crate `ownership` says who wants what, and whether something may be deleted. The verbs are `apply`, `prune`,
//! `drift` and `health`. Each works on behalf of a [`Writer`], and returns what it changed.

pub mod adopt;
pub mod apply;
mod change;
pub mod crd;
pub mod drift;
pub mod health;
mod live;
pub mod marks;
mod overlay;
pub mod prune;
mod quirks;
mod replace;
mod send;
mod stage;
pub mod unique;
mod writer;
mod yielding;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;

pub use change::{Effect, ObjectChange};
pub use crd::await_established;
pub use live::prune_mark;
pub use marks::Signature;
pub use quirks::without_dumps;
pub use replace::IMMUTABLE;
pub use stage::Stage;
pub use writer::{ApplyTarget, Writer};
pub use yielding::{Pin, yield_to_others};

use self::drift::{DriftTracker, Watches};
use crate::cluster::{Cluster, fields};
use crate::manifest::{DriftMode, Object, ObjectId};
use crate::ownership::{Claims, Index, Owner};
use crate::runtime::{Priority, Queue, Topic};
use crate::site::source::Source;
use crate::subject::ChartName;

/// Says whether a chart's static archive is no longer the one that was read. No watch reports that.
type HasChanged = Box<dyn Fn() -> bool + Send>;

/// What all owners share.
#[derive(Clone)]
pub struct Objects {
    index: Arc<Mutex<Index>>,
    archives: Arc<Mutex<BTreeMap<ChartName, HasChanged>>>,
    watches: Watches,
    queue: Queue,
    source: Source,
}

impl Objects {
    pub fn new(watches: Watches, queue: Queue, source: Source) -> Self {
        Self { index: Arc::default(), archives: Arc::default(), watches, queue, source }
    }

    /// For a Job, which has no directory and knows of no other owner.
    pub fn alone(cluster: &Cluster) -> Self {
        let objects = Self::new(
            Watches::new(cluster.clone(), Default::default()),
            Queue::default(),
            Source::new(Vec::new(), Default::default()).0,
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
            queue: Queue::default(),
            source: Source::new(Vec::new(), Default::default()).0,
            ..self.clone()
        }
    }

    /// A writer with nothing special about it.
    pub fn writer<'a>(
        &'a self,
        cluster: &'a Cluster,
        owner: &'a Owner,
        signature: &'a Signature,
        tracker: &'a DriftTracker,
    ) -> Writer<'a> {
        let drift = DriftMode::Correct;
        Writer {
            objects: self,
            cluster,
            owner,
            signature,
            tracker,
            drift,
            ignore: &[],
            siblings: &[],
            allows_data_loss: false,

            may_write: &|| true,
            finish: &|_, _| {},
        }
    }

    /// Whether no deploy is going on, or one has for too long.
    pub fn is_quiet(&self) -> bool {
        self.source.quiet.pending(self.source.quiet.began()).is_none()
    }

    pub fn watch_archive(&self, chart: &ChartName, has_changed: HasChanged) {
        self.archives.lock().insert(chart.clone(), has_changed);
    }

    pub fn forget_archive(&self, chart: &ChartName) {
        self.archives.lock().remove(chart);
    }

    /// Goes before a deletion. Returns once the index knows of all that has changed on this node's disk.
    pub async fn catch_up(&self) {
        self.source.catch_up().await;
        let changed: Vec<_> = self.archives.lock().extract_if(.., |_, has_changed| has_changed()).collect();
        for (chart, _) in changed {
            self.update_index(|index| index.note_change(&chart));
            self.queue.add(&chart, Priority::Fresh);
        }
    }

    /// The file that has yet to bring `live`, an input of a chart, to what it declares.
    pub fn lagging_file(&self, id: &ObjectId, live: Option<&Value>, drift: DriftMode) -> Option<Owner> {
        let index = self.index();
        let lags = |(owner, object): &(&Owner, &Object)| {
            let Some(claims) = index.claims(owner).filter(|claims| claims.applies_here) else { return false };
            let directives = &object.directives;
            let is_repaired = directives.drift.unwrap_or(drift) == DriftMode::Correct;
            let is_due = match claims.tracked.0.get(id) {
                Some(entry) if entry.digest == Some(object.digest) => is_repaired,
                entry => claims.is_unsettled || (live.is_some() && entry.is_some_and(|entry| entry.pending)),
            };
            let is_applied =
                |live| fields::annotation(live, marks::CHECKSUM) == Some(&object.digest.to_string());
            is_due
                && !directives.create_only
                && live.is_none_or(|live| !is_applied(live) || drift::is_edited(live, id, object))
        };
        index.declarers(id).find(lags).map(|(owner, _)| owner.clone())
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

/// What the second owner of an object is told.
pub fn clash(first: &Owner, field: Option<&str>) -> String {
    match field {
        Some(field) => format!(
            "clash: {first} declares it too, with another {field}, and keeps it; make the two agree, or remove it from one"
        ),
        None => format!("clash: {first} declares it too, and keeps it; remove it from one of the two"),
    }
}

/// What the first is told.
pub fn contested(second: &Owner) -> String {
    format!("{second} wants it too, and is kept from it")
}
