//! Watches HelmCharts and what they depend on, and gives each chart that is touched a pass of its own.

mod claim;
mod finalize;
mod follow;
mod in_job;
mod memo;
mod pass;
mod reconcile;
mod repair;
mod status;

use std::collections::{HashMap, HashSet};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::broadcast::error::RecvError;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use self::follow::{Follows, Topic};
use self::memo::Memo;
use self::pass::Pass;
use super::process::Helm;
use super::spec::API_VERSION;
use super::{inputs, values};
use crate::board::{Kind, Report};
use crate::cluster::{Change, Filter, Resource, fields};
use crate::context::Context;
use crate::queue::{Queue, Turn};
use crate::settings::{HelmExecutor, Settings};
use crate::subject::Subject;

/// The field manager of the claim, the finalizer and the status. An apply of the chart's file leaves them be.
const WRITER: &str = "manifestd-helm";
/// How long a pass has to stop helm in good order, once the Lease is lost.
const WIND_DOWN: Duration = Duration::from_millis(800);

pub fn charts() -> Resource {
    Resource::namespaced(API_VERSION, "HelmChart", "helmcharts")
}

pub fn configs() -> Resource {
    Resource::namespaced(API_VERSION, "HelmChartConfig", "helmchartconfigs")
}

/// Readies a HelmChart from the agent's files. It arrives claimed, so that a helm-controller beside the
/// agent never starts on it, and its `set` fits the CRD that is in force.
pub fn prepare_for_apply(chart: &mut Value, settings: &Settings, own_crd: bool) {
    if own_crd {
        return;
    }
    values::fit_published_schema(chart);
    let is_spoken_for =
        [claim::MANAGED_BY, claim::UNMANAGED].iter().any(|key| fields::annotation(chart, key).is_some());
    if settings.helm_executor != HelmExecutor::None && !is_spoken_for {
        values::merge(chart, json!({"metadata": {"annotations": {claim::MANAGED_BY: claim::US}}}));
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Key {
    namespace: String,
    name: String,
}

impl Key {
    fn of(object: &Value) -> Self {
        Self { namespace: inputs::namespace(object).into(), name: fields::name(object).into() }
    }

    fn subject(&self) -> Subject {
        Subject::Chart { namespace: self.namespace.clone(), name: self.name.clone() }
    }
}

/// What is kept of a chart that exists. The chart itself is read afresh by each pass.
struct Known {
    first_seen: Instant,
    held_by_helm_controller: bool,
    /// Something happened that no pass has seen yet.
    touched: bool,
    /// The operator asked for another try.
    retry_now: bool,
    /// Cancelled when the chart is deleted.
    deleted: CancellationToken,
    /// Out while a pass runs.
    memo: Option<Memo>,
}

struct Shared {
    context: Context,
    helm: Helm,
    queue: Queue<Key>,
    known: Mutex<HashMap<Key, Known>>,
    follows: Follows,
}

/// The running chart controller.
#[derive(Clone)]
pub struct Charts(Arc<Shared>);

impl Charts {
    pub fn start(context: Context) -> Self {
        let helm = Helm::new(context.settings.helm_binary.clone(), context.settings.state_dir.join("helm"));
        let (queue, known, follows) = Default::default();
        let charts = Self(Arc::new(Shared { context: context.clone(), helm, queue, known, follows }));
        context.spawn_vital("the watch of HelmCharts", charts.clone().watch_charts());
        context.spawn_vital("the watch of HelmChartConfigs", charts.clone().watch_configs());
        context.spawn_vital("the chart triggers", charts.clone().watch_agent());
        context.spawn_vital("the chart queue", charts.clone().work());
        charts
    }

    /// Tries again now, whatever the backoff or the failure policy.
    pub fn reconcile(&self, subject: &Subject) {
        if let Subject::Chart { namespace, name } = subject {
            let key = Key { namespace: namespace.clone(), name: name.clone() };
            self.0.known.lock().entry(key.clone()).and_modify(|known| known.retry_now = true);
            self.touch(&key);
        }
    }

    /// Has every chart read its inputs again, and be busy until it has. For one who just wrote a config
    /// or a Secret and cannot wait for the watches.
    pub fn recheck_all(&self) {
        self.touch_where(|_| true);
    }

    pub fn queue_depth(&self) -> usize {
        self.0.queue.depth()
    }

    pub(super) fn parts(&self) -> (&Context, &Helm) {
        (&self.0.context, &self.0.helm)
    }

    fn touch(&self, key: &Key) {
        let board = &self.0.context.board;
        if let Some(known) = self.0.known.lock().get_mut(key) {
            known.touched = true;
            let report = board.get(&key.subject()).unwrap_or_else(|| status::Status::default().report(key));
            board.publish(Report { busy: true, ..report });
            self.0.queue.add(key.clone());
        }
    }

    fn touch_where(&self, concerned: impl Fn(&Known) -> bool) {
        let keys: Vec<_> =
            self.0.known.lock().iter().filter(|(_, k)| concerned(k)).map(|(key, _)| key.clone()).collect();
        keys.iter().for_each(|key| self.touch(key));
    }

    fn publish(&self, key: &Key, report: Report) {
        if let Some(known) = self.0.known.lock().get(key) {
            self.0.context.board.publish(Report { busy: report.busy || known.touched, ..report });
        }
    }

    /// For what the controller itself holds on to.
    fn waker(&self) -> follow::Wake {
        let shared = Arc::downgrade(&self.0);
        Arc::new(move |key| shared.upgrade().into_iter().for_each(|shared| Self(shared).touch(key)))
    }

    fn follow(&self, key: &Key, topics: &[Topic]) {
        self.0.follows.set(&self.0.context.cluster, key, topics, &self.waker());
    }

    async fn watch_charts(self) {
        let context = &self.0.context;
        context.crds.installed().await;
        let mut changes = context.cluster.watch(charts(), Filter::metadata());
        // Passes wait for the end of a listing, as claims depend on all charts.
        let mut listed: Option<HashSet<Key>> = None;
        while let Some(change) = changes.next().await {
            match change {
                Change::Listing => listed = Some(HashSet::new()),
                Change::Present(chart) => {
                    let (key, news) = (Key::of(&chart), self.remember(&chart));
                    match &mut listed {
                        Some(listed) => drop(listed.insert(key)),
                        None if news => self.recheck_all(),
                        None => self.touch(&key),
                    }
                }
                Change::Deleted(chart) => self.forget(&Key::of(&chart)),
                Change::Listed => {
                    let present = listed.take().unwrap_or_default();
                    let gone: Vec<_> =
                        self.0.known.lock().keys().filter(|key| !present.contains(key)).cloned().collect();
                    gone.iter().for_each(|key| self.forget(key));
                    self.recheck_all();
                    context.board.set_listed(Kind::HelmChart);
                }
                Change::Broken => {}
            }
        }
    }

    /// Says whether helm-controller let go of the chart, which may free others.
    fn remember(&self, chart: &Value) -> bool {
        let held = fields::annotation(chart, claim::MANAGED_BY) == Some(claim::HELM_CONTROLLER);
        let mut known = self.0.known.lock();
        let known = known.entry(Key::of(chart)).or_insert_with(|| Known {
            first_seen: Instant::now(),
            held_by_helm_controller: held,
            touched: false,
            retry_now: false,
            deleted: CancellationToken::new(),
            memo: None,
        });
        if fields::is_terminating(chart) {
            known.deleted.cancel();
        } else if known.deleted.is_cancelled() {
            known.deleted = CancellationToken::new();
        }
        std::mem::replace(&mut known.held_by_helm_controller, held) && !held && !self.0.context.settings.adopt
    }

    fn forget(&self, key: &Key) {
        let forgotten = self.0.known.lock().remove(key);
        self.0.context.board.remove(&key.subject());
        // The pass finds nothing, and stops the chart's watches.
        self.0.queue.add(key.clone());
        if forgotten.is_some_and(|known| known.held_by_helm_controller) {
            self.recheck_all();
        }
        self.namesakes(key).iter().for_each(|other| self.touch(other));
    }

    /// Charts of the same name in other namespaces, which could mean the same release.
    fn namesakes(&self, key: &Key) -> Vec<Key> {
        self.0.known.lock().keys().filter(|other| other.name == key.name && *other != key).cloned().collect()
    }

    async fn watch_configs(self) {
        self.0.context.crds.installed().await;
        let mut changes = self.0.context.cluster.watch(configs(), Filter::metadata());
        while let Some(change) = changes.next().await {
            match change {
                Change::Present(config) | Change::Deleted(config) => self.touch(&Key::of(&config)),
                Change::Listed => self.recheck_all(),
                Change::Listing | Change::Broken => {}
            }
        }
    }

    /// Turns changes of leadership, dependencies and the API surface into passes.
    async fn watch_agent(self) {
        let context = &self.0.context;
        let terms = async {
            loop {
                let term = context.leadership.await_term().await;
                self.recheck_all();
                term.cancelled().await;
                self.recheck_all();
            }
        };
        let leaders = async {
            let (mut changes, mut leader) = (context.peers.changes(), None);
            while changes.changed().await.is_ok() {
                if std::mem::replace(&mut leader, context.peers.helm_leader()) != leader {
                    self.recheck_all();
                }
            }
        };
        let dependencies = async {
            let mut wakeups = context.board.wakeups();
            loop {
                match wakeups.recv().await {
                    Ok(Subject::Chart { namespace, name }) => self.touch(&Key { namespace, name }),
                    Ok(Subject::Addon(_)) => {}
                    Err(RecvError::Lagged(_)) => self.recheck_all(),
                    Err(RecvError::Closed) => break,
                }
            }
        };
        let surface = async {
            let mut changes = context.surface.changes();
            while !matches!(changes.recv().await, Err(RecvError::Closed)) {
                let mut known = self.0.known.lock();
                let woken = known
                    .iter_mut()
                    .filter_map(|(key, k)| k.memo.as_mut()?.surface_changed().then(|| key.clone()));
                let woken: Vec<_> = woken.collect();
                drop(known);
                woken.iter().for_each(|key| self.touch(key));
            }
        };
        tokio::join!(terms, leaders, dependencies, surface);
    }

    /// Each pass is a task, so a slow chart holds up no other.
    async fn work(self) {
        loop {
            let turn = self.0.queue.next().await;
            let span = tracing::info_span!("chart", chart = %format_args!("{}/{}", turn.key.namespace, turn.key.name));
            self.0.context.tasks.spawn(self.clone().take(turn).instrument(span));
        }
    }

    async fn take(self, turn: Turn<Key>) {
        let (key, context) = (&turn.key, &self.0.context);
        let taken = self.0.known.lock().get_mut(key).map(|known| {
            known.touched = false;
            let mut memo = known.memo.take().unwrap_or_default();
            memo.retry_now |= std::mem::take(&mut known.retry_now);
            memo
        });
        let Some(mut memo) = taken else { return self.follow(key, &[]) };
        let (term, stop) = (context.leadership.term(), CancellationToken::new());
        let stopped = async {
            let lost = term.clone().unwrap_or_default();
            lost.run_until_cancelled(context.shutdown.cancelled()).await;
            stop.cancel();
            sleep(WIND_DOWN).await;
        };
        let pass = Pass::run(&self, key, &mut memo, term.is_some().then(|| stop.clone()));
        let again = tokio::select! {
            again = AssertUnwindSafe(pass).catch_unwind() => again.unwrap_or_else(|_| {
                tracing::error!("a fault in the agent ended the work on this chart; retrying in a minute");
                Some(Duration::from_secs(60))
            }),
            () = stopped => None,
        };
        // A memo that is not needed any more is dropped outside the lock, which its watches take.
        if let Some(known) = self.0.known.lock().get_mut(key) {
            known.memo = Some(memo);
        }
        if let Some(delay) = again {
            self.0.queue.add_after(key.clone(), delay);
        }
    }
}
