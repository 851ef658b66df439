//! Wires the parts together.

mod embedded;
pub(crate) mod observer;
pub(crate) mod queries;

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::net::TcpListener;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::addon::Addons;
use crate::chart::{Charts, prepare_for_apply};
use crate::cluster::{Cluster, Connector, Events, Kubeconfig, follow_api_changes, keep_connected};
use crate::context::Context;
use crate::control::{self, Control};
use crate::helm::process::HelmProcess;
use crate::helm::program::Helm;
use crate::host::Host;
use crate::nodes::{Holder, Peers};
use crate::objects::drift::Watches;
use crate::objects::{Objects, ReadDirectories};
use crate::ownership::Owner;
use crate::runtime::{self, Priority, Queue, Topic, Turn, Vitals};
use crate::schemas::Crds;
use crate::settings::{HelmExecutor, Settings};
use crate::site::desired::Reading;
use crate::site::kustomize::KustomizeProcess;
use crate::site::revisions::OlderAgent;
use crate::site::source::{Layer, Source};
use crate::status::{Board, Kind, Metrics, Report, State};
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
    connector: Arc<dyn Connector>,
    leases: Vec<Holder>,
    /// Ends the connection, the Leases and the events, which outlive the work that uses them.
    disconnect: CancellationToken,
    /// Keeps a second agent off the state directory, where that is a real one.
    state_dir: Option<StateDir>,
}

impl Agent {
    /// Starts the agent on the current tokio runtime. Does not wait for the API server.
    ///
    /// # Errors
    /// If another agent has the state directory, it or a vendor file in it cannot be made, or the metrics address
    /// is taken.
    pub async fn start(settings: Settings) -> Result<Self, StartError> {
        let monitors = control::listen_for_monitors(&settings).await;
        // Opening the store reads the disk.
        let starting = tokio::task::spawn_blocking(|| Self::start_blocking(settings, monitors));
        starting.await.map_err(StartError::from_cause)?
    }

    fn start_blocking(
        settings: Settings,
        monitors: Result<Option<TcpListener>, String>,
    ) -> Result<Self, StartError> {
        let agent = Self::assemble_here(settings, Cluster::new(Default::default()))?;
        // A second daemon should hear of the first, not of its port.
        agent.control.listen(monitors.map_err(StartError)?);
        agent.connect();
        Ok(agent)
    }

    /// Starts on `host` in place of this machine, with no socket: commands come through [`Agent::command`].
    #[doc(hidden)]
    pub fn start_on(settings: Settings, host: Host) -> Result<Self, StartError> {
        let cluster = Cluster::new(host.machine.clock.clone());
        let agent = Self::assemble(settings, host, None, cluster)?;
        agent.connect();
        Ok(agent)
    }

    /// Answers one request of the control protocol with its last reply.
    #[doc(hidden)]
    pub async fn command(&self, request: &serde_json::Value) -> serde_json::Value {
        let (unheard, _) = tokio::sync::mpsc::channel(1);
        serde_json::json!(control::reply(&self.control, request.to_string().into(), &unheard).await)
    }

    /// On the real machine.
    fn assemble_here(mut settings: Settings, cluster: Cluster) -> Result<Self, StartError> {
        let own = [&mut settings.manifests_dir, &mut settings.state_dir, &mut settings.static_dir];
        for dir in own.into_iter().chain(&mut settings.vendor_dirs).chain(&mut settings.beside_dir) {
            *dir = std::path::absolute(&dir).map_err(StartError::from_cause)?.components().collect();
        }
        let state_dir = StateDir::lock(&settings.state_dir).map_err(StartError::from_cause)?;
        embedded::stage_vendor_files(&mut settings).map_err(StartError)?;
        let host = Host {
            machine: settings.machine.clone(),
            connector: Arc::new(Kubeconfig(Arc::new(settings.clone()))),
            helm: Arc::new(HelmProcess::new(&settings, settings.state_dir.join("helm"))),
            kustomize: Arc::new(KustomizeProcess::of_daemon(&settings)),
            store: Arc::new(Store::open(&state_dir)),
        };
        let older_agent = OlderAgent::within(&settings.state_dir);
        let mut agent = Self::assemble(settings, host, Some(older_agent), cluster)?;
        agent.state_dir = Some(state_dir);
        Ok(agent)
    }

    /// It reads its directories, and does nothing else until it is connected.
    fn assemble(
        mut settings: Settings,
        host: Host,
        older_agent: Option<OlderAgent>,
        cluster: Cluster,
    ) -> Result<Self, StartError> {
        let Host { machine, connector, helm, kustomize, store } = host;
        settings.machine = machine;
        // A clone of the settings must not share these with another agent.
        settings.archive_covers = Default::default();
        let former_name =
            control::last_known_status(&settings.machine.disk, &settings.state_dir).map(|status| status.node);
        let peers = Peers::new(cluster.clone(), &settings.node_name, former_name.as_deref());
        let (shutdown, queue, (source, unstarted)) = (
            CancellationToken::new(),
            Queue::default(),
            Source::new(Layer::all(&settings), settings.prune_delay),
        );
        let node_lease = Holder::of_node(&cluster, &peers, &settings, &source.quiet);
        let helm_lease = Holder::of_helm(&node_lease);
        let scanners = source.clone();
        let read_directories: ReadDirectories = Arc::new(move || {
            let scanners = scanners.clone();
            Box::pin(async move {
                scanners.catch_up().await;
            })
        });
        let context = Context {
            events: Events::new(cluster.clone(), &settings.node_name),
            objects: Objects::new(
                Watches::new(cluster.clone(), shutdown.clone()),
                queue.clone(),
                source.quiet.clone(),
                read_directories,
            ),
            board: Board::new(queue.clone(), cluster.clock().clone()),
            queue,
            source,
            settings: Arc::new(settings),
            store,
            cluster,
            crds: Crds::default(),
            global_suspend: Default::default(),
            metrics: Metrics::default(),
            peers,
            presence: node_lease.leadership.clone(),
            leadership: helm_lease.leadership.clone(),
            tasks: TaskTracker::new(),
            shutdown,
            vitals: Vitals::default(),
        };
        let mut leases = vec![node_lease];
        leases.extend((context.settings.helm_executor != HelmExecutor::None).then_some(helm_lease));
        let reading = Reading::of(&context.settings, kustomize);
        let addons = Addons::start(&context, unstarted, reading, older_agent, prepare_for_apply)
            .map_err(StartError::from_cause)?;
        let charts = Charts::start(&context, Helm::new(helm));
        let control = Control { context, addons, charts };
        Ok(Self { control, connector, leases, disconnect: CancellationToken::new(), state_dir: None })
    }

    fn connect(&self) {
        let context @ Context { settings, cluster, crds, events, peers, queue, vitals, .. } =
            &self.control.context;
        self.control.start_timers();
        let until = || self.disconnect.clone();
        tokio::spawn(vitals.guard(
            "connection",
            until(),
            keep_connected(cluster.clone(), self.connector.clone()),
        ));
        tokio::spawn(vitals.guard("events", until(), events.clone().keep_sending()));
        tokio::spawn(vitals.guard("Lease watch", until(), peers.clone().keep_watching()));
        for lease in &self.leases {
            tokio::spawn(vitals.guard("Lease", until(), lease.clone().keep_holding()));
        }
        context.spawn_vital("CRD installer", crds.clone().keep_installed(cluster.clone(), settings.adopt));
        let Control { addons, charts, .. } = self.control.clone();
        let look_again = move || {
            addons.touch_all();
            charts.recheck_all();
        };
        context.spawn_vital(
            "suspension watch",
            context.global_suspend.clone().keep_watching(cluster.clone(), look_again),
        );
        let (crds, listeners) = (crds.clone(), queue.clone());
        let tell = move |topic: Topic| {
            if let Topic::Group(group) = &topic {
                crds.changed(group);
            }
            listeners.notify(topic);
        };
        context.spawn_vital("discovery", follow_api_changes(cluster.clone(), tell));
        for priority in [Priority::Fresh, Priority::Background] {
            let Control { addons, charts, .. } = self.control.clone();
            let pass = move |Turn { owner, retry_now }| match owner {
                Owner::File(path) => addons.pass(path, retry_now).boxed(),
                Owner::Chart(chart) => charts.pass(chart, retry_now).boxed(),
            };
            context.spawn_vital(
                "work loop",
                runtime::work(
                    queue.clone(),
                    priority,
                    (context.tasks.clone(), context.shutdown.clone()),
                    pass,
                ),
            );
        }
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
        if self.control.context.presence.is_duplicate() {
            return crate::nodes::duplicate_message(&self.control.context.settings.node_name);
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

    /// Declares the deploy complete, and waits until everything is Ready or has failed for good, for at most `limit`.
    ///
    /// # Errors
    /// One line for each addon and chart that is not Ready.
    pub async fn converge(&self, limit: Duration) -> Result<(), Vec<String>> {
        let board = &self.control.context.board;
        let settled = async {
            let (unheard, _) = tokio::sync::mpsc::channel(1);
            control::wait(&self.control, &[], &unheard).await.ok();
            // A config or a Secret that was just applied may not have reached its chart yet.
            if board.reports().iter().any(|report| report.kind == Kind::HelmChart) {
                self.control.charts.recheck_all();
                control::wait(&self.control, &[], &unheard).await.ok();
            }
        };
        timeout(limit, settled).await.ok();
        let line = |report: &Arc<Report>| format!("{}: {}", report.subject(), report.message);
        let mut reasons: Vec<_> =
            board.reports().iter().filter(|report| report.state.is_finding()).map(line).collect();
        if !board.is_listed() || self.control.context.presence.is_duplicate() {
            reasons.insert(0, self.summary());
        }
        reasons.extend(self.control.addons.directory_failures());
        if reasons.is_empty() { Ok(()) } else { Err(reasons) }
    }

    /// Resolves if a part of the agent dies, with its name. The program should then exit and be restarted.
    pub async fn failed(&self) -> &'static str {
        self.control.context.vitals.failed().await
    }

    /// Ends the work in progress, helm included, and releases this node's Leases.
    pub async fn stop(self) {
        let context = &self.control.context;
        context.shutdown.cancel();
        context.tasks.close();
        let work_ended = timeout(STOP_WORK, context.tasks.wait()).await.is_ok();
        // Only now, so that it holds the outcome of the passes that were under way.
        control::save_status(&self.control).await;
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
        context.threads().blocking(move || store.close()).await.ok();
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        self.control.context.shutdown.cancel();
        self.control.context.source.stop();
        self.disconnect.cancel();
    }
}
