//! The chart controller. Each chart that something touches gets a pass of its own.

mod claim;
mod finalize;
mod follow;
mod in_job;
mod memo;
mod pass;
mod reconcile;
mod repair;
mod status;
mod target;
mod triggers;
mod worker;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use self::follow::{Follows, Topic};
use self::memo::Memo;
use super::process::Helm;
use super::spec::API_VERSION;
use super::{inputs, values};
use crate::board::Report;
use crate::cluster::{Resource, fields};
use crate::context::Context;
use crate::queue::Queue;
use crate::settings::{HelmExecutor, Settings};
use crate::subject::Subject;

/// The field manager of the claim, the finalizer and the status. An apply of the chart's file leaves them be.
const WRITER: &str = "manifestd-helm";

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

    /// Charts of the same name in other namespaces, which could mean the same release.
    fn namesakes(&self, key: &Key) -> Vec<Key> {
        self.0.known.lock().keys().filter(|other| other.name == key.name && *other != key).cloned().collect()
    }
}
