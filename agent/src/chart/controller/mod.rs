//! The wiring: `triggers` queue a chart, and its `turn` hands each step of a pass what that needs.

mod charts;
mod triggers;
mod turn;

use std::sync::Arc;

use parking_lot::Mutex;

pub use self::charts::Charts;
use super::follow::Follows;
use super::pass::inquiry::Searches;
use crate::context::Context;
use crate::helm::package::Supply;
use crate::helm::program::Helm;
use crate::helm::release::Releases;
use crate::runtime::Requeue;
use crate::subject::ChartName;

impl Charts {
    pub fn start(context: &Context, helm: Helm) -> Arc<Self> {
        let charts = Arc::new(Self {
            context: context.clone(),
            releases: Releases {
                cluster: context.cluster.clone(),
                helm,
                supply: Arc::new(Supply::of_node(&context.settings)),
            },
            known: Mutex::default(),
            follows: Follows::new(context.cluster.clone(), context.queue.clone(), context.objects.clone()),
            searches: Searches::new(context.queue.clone()),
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
        turn::take_turn(self.clone(), chart, retry_now)
    }
}
