//! Wires the parts together.

use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::addon::Addons;
use crate::board::{Board, Report, State};
use crate::cluster::crds::Crds;
use crate::cluster::{Cluster, Events, Surface};
use crate::context::{Context, Failure};
use crate::control::{self, Control};
use crate::drift::Watches;
use crate::helm::Charts;
use crate::lease::{Holder, Peers};
use crate::metrics::Metrics;
use crate::settings::{HelmExecutor, Settings};
use crate::store::{StateDir, Store};

/// How long a stop waits for helm to end. Shorter than a Lease lasts.
const STOP_WORK: Duration = Duration::from_secs(10);
/// How long a stop waits for the API server to take the last events and release the Leases.
const STOP_REQUESTS: Duration = Duration::from_secs(2);

/// Why an agent could not start. The text names the cause and the way out.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct StartError(String);

impl StartError {
    fn from_cause(cause: impl std::error::Error) -> Self {
        Self(cause.to_string())
    }
}

/// A running agent. Dropping it stops it; [`Agent::stop`] also hands its work to other nodes at once.
pub struct Agent {
    control: Control,
    leases: Vec<Holder>,
    /// Ends the connection, the Leases and the events, which outlive the work that uses them.
    disconnect: CancellationToken,
    /// Keeps a second agent off the state directory.
    _state_dir: StateDir,
}

impl Agent {
    /// Starts the agent on the current tokio runtime. Does not wait for the API server.
    ///
    /// # Errors
    /// If another agent has the state directory, it cannot be made, or the metrics address is taken.
    pub async fn start(settings: Settings) -> Result<Self, StartError> {
        let monitors = control::listen_for_monitors(&settings).await;
        // Opening the store reads the disk.
        let starting = tokio::task::spawn_blocking(|| Self::start_blocking(settings, monitors));
        starting.await.map_err(StartError::from_cause)?
    }

    fn start_blocking(
        mut settings: Settings,
        monitors: Result<Option<TcpListener>, String>,
    ) -> Result<Self, StartError> {
        for dir in [&mut settings.manifests_dir, &mut settings.state_dir, &mut settings.static_dir] {
            *dir = std::path::absolute(&dir).map_err(StartError::from_cause)?.components().collect();
        }
        let state_dir = StateDir::lock(&settings.state_dir).map_err(StartError::from_cause)?;
        // A second daemon should hear of the first, not of its port.
        let monitors = monitors.map_err(StartError)?;
        // Fails only if the embedding program has chosen a provider, which then serves.
        #[expect(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but builds without cmake and is small"
        )]
        rustls::crypto::ring::default_provider().install_default().ok();
        let cluster = Cluster::default();
        let peers = Peers::new(cluster.clone(), &settings.node_name);
        let node_lease = Holder::of_node(&cluster, &peers, &settings.node_name);
        let helm_lease = Holder::of_helm(&cluster, &peers, &settings.node_name);
        let shutdown = CancellationToken::new();
        let context = Context {
            events: Events::new(cluster.clone(), &settings.node_name),
            watches: Watches::new(cluster.clone(), shutdown.clone()),
            settings: Arc::new(settings),
            store: Store::open(&state_dir),
            cluster,
            crds: Crds::default(),
            surface: Surface::default(),
            board: Board::default(),
            metrics: Metrics::default(),
            peers,
            presence: node_lease.leadership.clone(),
            leadership: helm_lease.leadership.clone(),
            tasks: TaskTracker::new(),
            shutdown,
            failure: Failure::default(),
        };
        let mut leases = vec![node_lease];
        leases.extend((context.settings.helm_executor != HelmExecutor::None).then_some(helm_lease));
        let addons = Addons::start(&context).map_err(StartError::from_cause)?;
        let charts = Charts::start(context.clone());
        let control = Control { context, addons, charts };
        control.start(monitors);
        let agent = Self { control, leases, disconnect: CancellationToken::new(), _state_dir: state_dir };
        agent.connect();
        Ok(agent)
    }

    fn connect(&self) {
        let Context { settings, cluster, crds, surface, events, peers, failure, .. } = &self.control.context;
        let until = || self.disconnect.clone();
        tokio::spawn(failure.guard(
            "connection",
            until(),
            cluster.clone().keep_connected(settings.kubeconfig.clone()),
        ));
        tokio::spawn(failure.guard("events", until(), events.clone().keep_sending()));
        tokio::spawn(failure.guard("Lease watch", until(), peers.clone().keep_watching()));
        for lease in &self.leases {
            tokio::spawn(failure.guard("Lease", until(), lease.clone().keep_holding()));
        }
        self.control
            .context
            .spawn_vital("CRD installer", crds.clone().keep_installed(cluster.clone(), settings.adopt));
        self.control
            .context
            .spawn_vital("discovery", surface.clone().keep_watching(cluster.clone(), crds.clone()));
    }

    /// Reads every file again, and retries whatever failed.
    pub fn rescan(&self) {
        self.control.addons.rescan();
        self.control.charts.recheck_all();
    }

    /// Whether the work loop turns. An unreachable API server does not count against it.
    pub async fn is_healthy(&self) -> bool {
        self.control.is_healthy().await
    }

    /// One line on how things stand.
    pub fn summary(&self) -> String {
        if let Some(outage) = self.control.context.cluster.link().outage {
            return format!("waiting for the API server: {outage}");
        }
        let tally = self.control.context.board.tally();
        let count =
            |wanted| tally.iter().filter(|((_, state), _)| *state == wanted).map(|(_, n)| n).sum::<usize>();
        format!(
            "{} ready, {} pending, {} failed",
            count(State::Ready),
            count(State::Pending),
            count(State::Failed)
        )
    }

    /// Waits until everything is Ready or has failed for good, for at most `limit`.
    ///
    /// # Errors
    /// One line for each addon and chart that is not Ready.
    pub async fn converge(&self, limit: Duration) -> Result<(), Vec<String>> {
        let board = &self.control.context.board;
        let settled = async {
            self.control.addons.catch_up().await;
            board.settled().await;
            // A config or a Secret that was just applied may not have reached its chart yet.
            self.control.charts.recheck_all();
            board.settled().await;
        };
        timeout(limit, settled).await.ok();
        let line = |report: &Report| format!("{}: {}", report.subject(), report.message);
        let mut reasons: Vec<_> =
            board.reports().iter().filter(|report| report.state.is_finding()).map(line).collect();
        if !board.is_listed() {
            reasons.insert(0, self.summary());
        }
        reasons.extend(self.control.addons.directory_failure());
        if reasons.is_empty() { Ok(()) } else { Err(reasons) }
    }

    /// Resolves if a part of the agent dies, with its name. The program should then exit and be restarted.
    pub async fn failed(&self) -> &'static str {
        self.control.context.failure.happened().await
    }

    /// Ends the work in progress, helm included, and releases this node's Leases.
    pub async fn stop(self) {
        let context = &self.control.context;
        context.shutdown.cancel();
        context.tasks.close();
        let work_ended = timeout(STOP_WORK, context.tasks.wait()).await.is_ok();
        // Only now, so that it holds the outcome of the passes that were under way.
        self.control.save_status().await;
        let is_connected = context.cluster.link().outage.is_none();
        if is_connected {
            timeout(STOP_REQUESTS, context.events.flushed()).await.ok();
        }
        self.disconnect.cancel();
        if is_connected && work_ended {
            timeout(STOP_REQUESTS, futures::future::join_all(self.leases.iter().map(Holder::release)))
                .await
                .ok();
        }
        let store = context.store.clone();
        tokio::task::spawn_blocking(move || store.close()).await.ok();
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        self.control.context.shutdown.cancel();
        self.disconnect.cancel();
    }
}
