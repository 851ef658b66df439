//! How the outside talks to a running agent: the control socket, the last known status, and HTTP for monitors.

mod commands;
mod gate;
mod http;
mod last_known;
mod names;
mod protocol;
mod socket;
mod suspend;
mod upgrades;
mod wait;

use std::io;
use std::sync::Arc;

use tokio::net::TcpListener;

pub use commands::reply;
pub use last_known::{load as last_known_status, save_status};
pub use protocol::{Orders, Overview, Reply, Request};
pub use socket::connect;
pub use upgrades::preflight;
pub use wait::wait;

use crate::addon::Addons;
use crate::chart::Charts;
use crate::context::Context;
use crate::runtime::Note;
use crate::settings::Settings;
use crate::status::{Kind, Report};

#[derive(Clone)]
pub struct Control {
    pub context: Context,
    pub addons: Addons,
    pub charts: Arc<Charts>,
}

/// Comes before any work, so that a port that is taken stops the start.
pub async fn listen_for_monitors(settings: &Settings) -> Result<Option<TcpListener>, String> {
    let Some(address) = settings.metrics_addr else { return Ok(None) };
    let refusal =
        |error: io::Error| format!("cannot listen on {address}: {error}; pass another --metrics-addr");
    TcpListener::bind(address).await.map(Some).map_err(refusal)
}

impl Control {
    pub fn start_timers(&self) {
        self.context.spawn_vital("suspension timer", suspend::end_when_due(self.clone()));
        self.context.tasks.spawn(last_known::keep_status_saved(self.clone()));
    }

    /// The socket accepts connections when this returns, if the state directory allows it.
    pub fn listen(&self, monitors: Option<TcpListener>) {
        let context = &self.context;
        context.spawn_vital("control socket", socket::serve(self.clone()));
        if let Some(listener) = monitors {
            context.spawn_vital("metrics server", http::serve(self.clone(), listener));
        }
    }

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
        let (before, mut items, after) = (queue.busy(), board.reports(), queue.busy());
        for report in items.iter_mut().filter(|report| !report.busy) {
            let owner = report.owner();
            (before.contains(&owner) || after.contains(&owner)).then(|| Arc::make_mut(report).busy = true);
        }
        is_complete.then(|| note_idle_configs(&mut items));
        Overview {
            running: true,
            manifests_dir: settings.manifests_dir.to_string_lossy().into(),
            notes: if is_complete { self.addons.idle_disables() } else { Vec::new() },
            node: settings.node_name.clone(),
            time: self.context.clock().now(),
            helm_leader: peers.helm_leader(),
            obstacles: self.obstacles(),
            items,
            is_complete,
        }
    }

    pub fn metrics(&self) -> String {
        self.context.metrics.encode(&http::readings(self))
    }

    /// What keeps the agent as a whole from its work.
    fn obstacles(&self) -> Vec<String> {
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
