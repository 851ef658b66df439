//! Everything that is done to a live object, for files and charts alike. Knows neither controller.
//!
//! `index` says who wants what, and `verdict` whether something may be deleted. The verbs are `apply`, `prune`,
//! `drift` and `health`. Each works on behalf of a [`Writer`], and returns what it changed.

pub mod adopt;
mod agreement;
pub mod apply;
mod change;
pub mod crd;
pub mod drift;
pub mod health;
mod index;
mod inventory;
pub mod marks;
mod overlay;
mod progress;
pub mod prune;
mod quirks;
mod replace;
mod send;
mod stage;
pub mod unique;
mod verdict;
mod writer;
mod yielding;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;
use tokio::time::Instant;

pub use change::{Effect, ObjectChange};
pub use crd::await_established;
pub use index::{Claims, Hold, Index, OtherClaims, Scope, WriteAccess};
pub use inventory::{Entry, Inventory, Unknown, is_false};
pub use marks::Signature;
pub use progress::Work;
pub use quirks::{normalize, without_dumps};
pub use replace::IMMUTABLE;
pub use stage::Stage;
pub use verdict::{PruneGate, PrunePolicy, Verdict, prune_mark};
pub use writer::{ApplyTarget, Writer};
pub use yielding::{Pin, yield_to_others};

use self::drift::{DriftTracker, Watches};
use crate::cluster::{Cluster, fields};
use crate::manifest::{DriftMode, Object, ObjectId};
use crate::owner::Owner;
use crate::runtime::{Priority, Queue, Topic};
use crate::site::source::Source;
use crate::subject::ChartName;

/// What all owners share.
#[derive(Clone)]
pub struct Objects {
    index: Arc<Mutex<Index>>,
    /// When the deploy began that changed an owner, until what that drops is on record with the charts that it waits
    /// for. An outage, a trial or a slow helm can put that off until after the next deploy has begun.
    unrecorded: Arc<Mutex<HashMap<Owner, Instant>>>,
    watches: Watches,
    queue: Queue,
    source: Source,
}

impl Objects {
    pub fn new(watches: Watches, queue: Queue, source: Source) -> Self {
        Self { index: Arc::default(), unrecorded: Arc::default(), watches, queue, source }
    }

    /// For a Job, which has no directory and knows of no other owner.
    pub fn alone(cluster: &Cluster) -> Self {
        let objects = Self::new(
            Watches::new(cluster.clone(), Default::default()),
            Queue::default(),
            Source::new(Vec::new(), Default::default()).0,
        );
        objects.index().charts.unread = Some(Default::default());
        objects
    }

    /// A copy for a preview. Claims on it wake nobody, and no deploy is under way.
    pub fn detached(&self) -> Self {
        let index = Arc::new(Mutex::new(self.index().settled()));
        Self {
            index,
            unrecorded: Arc::default(),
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
            as_of: None,
            may_write: &|| true,
            finish: &|_, _| {},
        }
    }

    /// Whether no deploy is going on, or one has for too long.
    pub fn is_quiet(&self) -> bool {
        self.source.quiet.pending(self.source.quiet.began()).is_none()
    }

    /// The undeployed charts of the deploy that changed `owner`, which may want what it drops.
    pub fn charts_under_way(&self, owner: &Owner) -> BTreeSet<ChartName> {
        let began = self.unrecorded.lock().get(owner).copied();
        let began = began.unwrap_or_else(|| self.source.quiet.began());
        self.index().charts_under_way(owner, began)
    }

    /// Counts a change of `owner` into the deploy that is going on, unless an earlier one is still unrecorded.
    pub fn join_deploy(&self, owner: Owner) {
        let began = self.source.quiet.began();
        self.unrecorded.lock().entry(owner).or_insert(began);
        self.index().charts.note_deploy(began);
    }

    /// Says that all which `owner` has dropped is on record.
    pub fn leave_deploy(&self, owner: &Owner) {
        self.unrecorded.lock().remove(owner);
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
        if claims.is_unsettled {
            self.join_deploy(owner.clone());
            claims.unapplied_charts.iter().for_each(|chart| self.join_deploy(chart.into()));
        } else if !owner.is_chart() && (claims.applies_here || claims.tracked.0.is_empty()) {
            // A file that is suspended, say, has yet to drop anything.
            self.leave_deploy(owner);
        }
        let Some(concerned) = self.index().set(owner, claims) else { return };
        concerned.into_iter().for_each(|other| self.queue.add(other, Priority::Background));
        self.queue.notify(Topic::Claims);
    }

    /// Changes what else the index knows. `change` says whether that was news.
    pub fn update_index(&self, change: impl FnOnce(&mut Index) -> bool) {
        if change(&mut self.index()) {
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
