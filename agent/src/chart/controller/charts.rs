//! The running chart controller, and what it keeps of each chart.

use std::collections::HashMap;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::chart::follow::Follows;
use crate::chart::pass::inquiry::Searches;
use crate::chart::pass::k3s::takeover;
use crate::chart::pass::state::ChartState;
use crate::chart::pass::uninstall::{self, Ending};
use crate::chart::status::reporter::Outlets;
use crate::context::Context;
use crate::helm::helmchart::name_of;
use crate::helm::release::Releases;
use crate::runtime::{Priority, Result};
use crate::subject::ChartName;

/// What is kept of a chart that exists. The chart itself is read afresh by each pass.
pub(super) struct Known {
    pub(super) first_seen: Instant,
    /// Its UID and generation, and the checksum of its directives.
    pub(super) version: Option<(String, Option<i64>, String)>,
    pub(super) held_by_helm_controller: bool,
    /// The operator asked for another try.
    pub(super) retry_now: bool,
    /// The operator wants this node's static archive to win.
    pub(super) take: bool,
    /// Cancelled when the chart is deleted.
    pub(super) deleted: CancellationToken,
    /// Out while a pass runs.
    pub(super) chart_state: Option<ChartState>,
}

/// The running chart controller.
pub struct Charts {
    pub(crate) context: Context,
    pub(super) releases: Releases,
    pub(super) known: Mutex<HashMap<ChartName, Known>>,
    pub(super) follows: Follows,
    pub(super) searches: Searches,
    /// When a chart was last rewritten that had kept helm-controller from listing any.
    pub(super) rewritten: Mutex<Option<Instant>>,
}

impl Charts {
    /// Tries again now, whatever the backoff or the failure policy.
    pub fn reconcile(&self, chart: &ChartName) {
        self.known.lock().entry(chart.clone()).and_modify(|known| known.retry_now = true);
        self.context.queue.add(chart, Priority::Fresh);
    }

    /// Makes this node's copy of its static archive win.
    pub fn take(&self, chart: &ChartName) {
        self.known.lock().entry(chart.clone()).and_modify(|known| known.take = true);
        self.reconcile(chart);
    }

    /// Has every chart read its inputs again. For one who just wrote a config or a Secret, and cannot wait for
    /// the watches.
    pub fn recheck_all(&self) {
        self.known.lock().keys().for_each(|chart| self.context.queue.add(chart, Priority::Fresh));
    }

    /// For a look at a release from outside its chart's pass.
    pub fn releases(&self) -> Releases {
        self.releases.until(&self.context.shutdown)
    }

    /// What taking over `chart` would do to its release, if anything.
    pub async fn foresee_takeover(&self, chart: &Value, config: Option<&Value>) -> Result<Option<String>> {
        takeover::foresee(&self.releases(), &self.context.settings, chart, config).await
    }

    /// What deleting the live `chart` would come to.
    pub async fn foresee_uninstall(&self, chart: &Value) -> Result<Ending> {
        let namesakes = self.namesakes(&name_of(chart));
        uninstall::foresee(&self.releases(), &self.context.objects, &namesakes, chart).await
    }

    pub(super) fn outlets(&self) -> Outlets<'_> {
        let Context { settings, cluster, crds, events, board, peers, metrics, .. } = &self.context;
        Outlets { node_name: &settings.node_name, cluster, crds, events, board, peers, metrics }
    }

    /// For a chart that is gone.
    pub(super) fn clear_up(&self, chart: &ChartName) {
        self.context.board.remove(&chart.subject());
        self.context.objects.forget_archive(chart);
        self.context.objects.update_index(|index| index.remove_chart(chart));
    }

    /// Charts of the same name in other namespaces, which could mean the same release.
    pub(super) fn namesakes(&self, chart: &ChartName) -> Vec<ChartName> {
        self.known
            .lock()
            .keys()
            .filter(|other| other.name == chart.name && *other != chart)
            .cloned()
            .collect()
    }
}
