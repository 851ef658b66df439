//! Keeps each HelmChart's release at its inputs.
//!
//! The `watches` queue a `pass` for each chart that something touched. `inputs` turns the chart into a `Wanted`
//! release, the `executor` brings the release there, and `status` says how it went. `k3s` serves helm-controller.

mod executor;
pub mod inputs;
pub mod k3s;
pub mod live_secrets;
mod pass;
pub mod preview;
mod status;
mod watches;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub use self::executor::job::job_entry;
use self::k3s::{claim, crd_compat};
use self::pass::ChartState;
pub use self::pass::prune::policy_of;
use self::watches::follow::Follows;
use self::watches::triggers;
use crate::cluster::{Resource, fields};
use crate::context::Context;
use crate::helm::package::Supply;
use crate::helm::program::Helm;
use crate::helm::release::Release;
use crate::helm::spec::Driver;
use crate::helm::values;
use crate::manifest::{ObjectId, kinds};
use crate::runtime::{Priority, Requeue, Result};
use crate::settings::HelmExecutor;
use crate::subject::ChartName;

/// Readies a HelmChart or a config from the agent's files. It fits the CRD that is in force, and a chart arrives
/// claimed, so that a helm-controller beside the agent never starts on it.
pub fn prepare_for_apply(id: &ObjectId, body: &mut Value, Context { crds, settings, .. }: &Context) {
    if !id.is(kinds::HELM_CHART) && !id.is(kinds::HELM_CHART_CONFIG) {
        return;
    }
    let limits = crds.limits();
    crd_compat::fit(body, &limits);
    let is_free = fields::annotation(body, claim::UNMANAGED).is_none()
        && fields::annotation(body, claim::MANAGED_BY)
            .is_none_or(|holder| holder == claim::HELM_CONTROLLER && settings.adopt);
    if id.is(kinds::HELM_CHART) && limits.is_shared && is_free && settings.helm_executor != HelmExecutor::None
    {
        values::merge(body, json!({"metadata": {"annotations": {claim::MANAGED_BY: claim::US}}}));
    }
}

/// What is kept of a chart that exists. The chart itself is read afresh by each pass.
struct Known {
    first_seen: Instant,
    /// Its UID and generation, and the checksum of its directives.
    version: Option<(String, Option<i64>, String)>,
    held_by_helm_controller: bool,
    /// The operator asked for another try.
    retry_now: bool,
    /// Cancelled when the chart is deleted.
    deleted: CancellationToken,
    /// Out while a pass runs.
    chart_state: Option<ChartState>,
}

/// The running chart controller.
pub struct Charts {
    context: Context,
    helm: Helm,
    supply: Arc<Supply>,
    known: Mutex<HashMap<ChartName, Known>>,
    follows: Follows,
    /// Lets one search for lapsed values run in the background at a time.
    searches: Arc<Semaphore>,
    /// When a chart was last rewritten that had kept helm-controller from listing any.
    rewritten: Mutex<Option<Instant>>,
}

impl Charts {
    pub fn start(context: &Context, helm: Helm) -> Arc<Self> {
        let charts = Arc::new(Self {
            context: context.clone(),
            helm,
            supply: Arc::new(Supply::of_node(&context.settings)),
            known: Mutex::default(),
            follows: Follows::default(),
            searches: Arc::new(Semaphore::new(1)),
            rewritten: Mutex::default(),
        });
        context.spawn_vital("HelmChart watch", triggers::follow_charts(charts.clone()));
        context.spawn_vital("HelmChartConfig watch", triggers::follow_configs(charts.clone()));
        context.spawn_vital("Helm Lease watch", triggers::follow_leader(charts.clone()));
        let all = charts.clone();
        context.spawn_vital("chart CRD watch", context.crds.clone().on_new_limits(move || all.recheck_all()));
        charts
    }

    pub fn pass(
        self: &Arc<Self>,
        chart: ChartName,
        retry_now: bool,
    ) -> impl Future<Output = Requeue> + use<> {
        pass::take_turn(self.clone(), chart, retry_now)
    }

    /// Tries again now, whatever the backoff or the failure policy.
    pub fn reconcile(&self, chart: &ChartName) {
        self.known.lock().entry(chart.clone()).and_modify(|known| known.retry_now = true);
        self.context.queue.add(chart, Priority::Fresh);
    }

    /// Has every chart read its inputs again. For one who just wrote a config or a Secret, and cannot wait for
    /// the watches.
    pub fn recheck_all(&self) {
        self.known.lock().keys().for_each(|chart| self.context.queue.add(chart, Priority::Fresh));
    }

    /// Its helm ends when `stop` is cancelled.
    pub fn release(&self, name: &str, namespace: &str, driver: Driver, stop: &CancellationToken) -> Release {
        let (cluster, helm) = (self.context.cluster.clone(), self.helm.until(stop.clone()));
        Release {
            cluster,
            helm,
            supply: self.supply.clone(),
            name: name.into(),
            namespace: namespace.into(),
            driver,
        }
    }

    /// The HelmChart or the config of `chart`, as it is now.
    async fn read(&self, resource: &Resource, chart: &ChartName) -> Result<Option<Value>> {
        Ok(self.context.cluster.get(&resource.path(Some(&chart.namespace), &chart.name)).await?)
    }

    /// For a chart that is gone.
    fn clear_up(&self, chart: &ChartName) {
        self.context.board.remove(&chart.subject());
        self.context.objects.forget_archive(chart);
        self.context.objects.update_index(|index| index.remove_chart(chart));
    }

    /// Charts of the same name in other namespaces, which could mean the same release.
    fn namesakes(&self, chart: &ChartName) -> Vec<ChartName> {
        self.known
            .lock()
            .keys()
            .filter(|other| other.name == chart.name && *other != chart)
            .cloned()
            .collect()
    }
}
