//! The handle that every request works on, and the status of the agent as a whole.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::protocol::Overview;
use super::site_status::{deploy_status, site_status};
use crate::addon::Addons;
use crate::chart::Charts;
use crate::context::Context;
use crate::runtime::Note;
use crate::status::{Kind, Report};

#[derive(Clone)]
pub struct Control {
    pub context: Context,
    pub addons: Addons,
    pub charts: Arc<Charts>,
}

impl Control {
    /// Whether the work loop turns. An unreachable API server does not count against it.
    pub async fn is_healthy(&self) -> bool {
        // Every request has a deadline, so a pass that takes longer than this is stuck.
        let is_stuck = self.context.queue.longest_file_pass() > std::time::Duration::from_secs(60 * 60);
        !self.context.vitals.have_failed() && !is_stuck && self.context.source.ping().await
    }

    pub fn status(&self) -> Overview {
        let Context { settings, board, peers, queue, .. } = &self.context;
        let is_complete = board.is_listed();
        // Before and after, as a pass that ends may have just woken another.
        let before = queue.busy();
        let mut items = board.reports();
        let after = queue.busy();
        for report in items.iter_mut().filter(|report| !report.busy) {
            let owner = report.owner();
            if before.contains(&owner) || after.contains(&owner) {
                Arc::make_mut(report).busy = true;
            }
        }
        if is_complete {
            note_idle_configs(&mut items);
        }
        Overview {
            running: true,
            manifests_dir: settings.manifests_dir.to_string_lossy().into(),
            notes: if is_complete { self.addons.idle_disables() } else { Vec::new() },
            node: settings.node_name.clone(),
            time: self.context.clock().now(),
            helm_leader: peers.helm_leader(),
            obstacles: self.obstacles(),
            site: site_status(&self.addons, board, &items),
            deploy: deploy_status(&self.addons),
            items,
            is_complete,
        }
    }

    /// What keeps the agent as a whole from its work.
    pub(super) fn obstacles(&self) -> Vec<String> {
        let starting =
            || (!self.context.board.is_listed()).then(|| "still listing the addons and charts".into());
        let outage =
            self.context.cluster.link().outage.map(|outage| format!("waiting for the API server: {outage}"));
        let duplicate = || {
            self.context
                .presence
                .is_duplicate()
                .then(|| crate::nodes::duplicate_message(&self.context.settings.node_name))
        };
        outage
            .or_else(duplicate)
            .or_else(starting)
            .into_iter()
            .chain(self.addons.directory_failures())
            .collect()
    }
}

/// A config is matched by namespace and name, and one that misses its chart fails nothing.
fn note_idle_configs(reports: &mut [Arc<Report>]) {
    let charts =
        reports.iter().filter(|report| report.kind == Kind::HelmChart).map(|it| it.subject().to_string());
    let charts: std::collections::BTreeSet<_> =
        charts.chain(reports.iter().flat_map(|it| it.charts.clone())).collect();
    for report in reports {
        for wanted in report.configured.clone().iter().filter(|wanted| !charts.contains(*wanted)) {
            let namesake = charts.iter().find(|chart| chart.rsplit('/').next() == wanted.rsplit('/').next());
            let hint =
                namesake.map(|chart| format!("; for {chart}, give it that namespace")).unwrap_or_default();
            let message =
                format!("it has no effect, as there is no HelmChart of this namespace and name{hint}");
            Arc::make_mut(report)
                .notes
                .push(Note::new(wanted.replacen("helmchart/", "HelmChartConfig ", 1), message));
        }
    }
}

/// The status of the files as they are now, for a command that needs the cluster.
pub(super) async fn current(control: &Control) -> Result<Overview, String> {
    control.context.source.catch_up().await;
    let board = &control.context.board;
    let mut changes = control.context.board.changes();
    // A daemon that has just started is worth a short wait.
    let listed = async {
        while !board.is_listed() {
            changes.changed().await.ok();
        }
    };
    timeout(Duration::from_secs(10), listed).await.ok();
    let status = control.status();
    match status.obstacles.first() {
        Some(obstacle) if !board.is_listed() || control.context.cluster.link().outage.is_some() => {
            Err(format!("the daemon is {obstacle}"))
        }
        _ => Ok(status),
    }
}
