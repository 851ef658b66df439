//! One pass over one chart: whose it is, what comes of the work, and when to look again.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::{debug, info, warn};

use super::claim::{self, Claim, Scene};
use super::follow::Topic;
use super::memo::{Memo, Setback};
use super::status::{Status, blank_report};
use super::{Charts, Key, WRITER, charts};
use crate::board::{Note, Report, State};
use crate::cluster::{Cluster, Event, Regarding, fields};
use crate::context::Context;
use crate::helm::chart::Source;
use crate::helm::failure::{Failure, Outlook, Result};
use crate::helm::inputs::{Declared, MISSING_REFERENCE};
use crate::helm::release::{MISSING_KIND, MISSING_NAMESPACE, Release};
use crate::helm::spec::{API_VERSION, Driver};
use crate::manifest::Directives;
use crate::queue::Backoff;
use crate::settings::{HelmExecutor, Settings};

const AFTER_FAILURE: Backoff = Backoff { first: Duration::from_secs(1), limit: Duration::from_secs(300) };
const IN_OUTAGE: Backoff = Backoff { first: Duration::from_millis(250), limit: Duration::from_secs(5) };
/// For what no watch reports: pods, health and finalizers.
const POLL: Backoff = Backoff { first: Duration::from_millis(125), limit: Duration::from_secs(4) };
/// A watch reports the end of these.
const WATCHED: [&str; 2] = [MISSING_REFERENCE, UNMET_DEPENDENCY];
pub const UNMET_DEPENDENCY: &str = "DependencyNotReady";
/// Carries `manifestd reconcile` from another node to the one that runs Helm.
const RETRY_REQUEST: &str = "manifestd.io/retry-requested";

/// The work of the node that holds the Lease, on a chart that is the agent's.
pub struct Pass<'a> {
    pub charts: &'a Charts,
    pub context: &'a Context,
    pub key: &'a Key,
    pub chart: Value,
    pub memo: &'a mut Memo,
    pub status: Status,
    /// As the pass found it.
    pub before: Status,
    pub topics: Vec<Topic>,
    /// When to look again even if all is well.
    pub again: Option<Duration>,
    stop: CancellationToken,
}

impl<'a> Pass<'a> {
    /// `term` is `None` on a node that does not run Helm. Returns when to run again.
    pub async fn run(
        charts: &'a Charts,
        key: &'a Key,
        memo: &'a mut Memo,
        term: Option<CancellationToken>,
    ) -> Option<Duration> {
        match Self::try_run(charts, key, &mut *memo, term).await {
            Ok(again) => {
                memo.outages = 0;
                again
            }
            Err(failure) => {
                // What the status says stays true; only this node's report shows that it may be stale.
                debug!("the pass was cut short: {failure}");
                let last = charts.0.context.board.get(&key.subject()).unwrap_or_else(|| blank_report(key));
                let (reason, message) = (failure.reason.into(), failure.message);
                let stale = last.state != State::Failed && memo.outages > 0;
                let report = if stale {
                    Report { state: State::Pending, since: None, reason, message, ..last }
                } else {
                    last
                };
                charts.publish(key, Report { busy: true, ..report });
                memo.outages = memo.outages.saturating_add(1);
                Some(IN_OUTAGE.delay(memo.outages - 1))
            }
        }
    }

    async fn try_run(
        all: &Charts,
        key: &Key,
        memo: &mut Memo,
        term: Option<CancellationToken>,
    ) -> Result<Option<Duration>> {
        let context = &all.0.context;
        let path = charts().path(Some(&key.namespace), &key.name);
        let Some(chart) = context.cluster.get(&path).await? else { return Ok(None) };
        memo.see_chart(fields::uid(&chart), fields::annotation(&chart, RETRY_REQUEST), term.is_some());
        let needs = Directives::read(&chart["metadata"]).unwrap_or_default().depends_on;
        context.board.check_dependencies(&key.subject(), &needs).ok();

        let (claim, status) = (claim::claim(&chart, scene(all, key).await), Status::of(&chart));
        let generation = fields::generation(&chart);
        if claim != Claim::Ours || term.is_none() {
            memo.guarded = None;
        }
        let stand_by = |report| {
            all.follow(key, &[]);
            all.publish(key, report);
        };
        match (claim, term) {
            (Claim::NotOurs(message), term) => {
                stand_by(Report {
                    state: State::Unmanaged,
                    reason: "Unmanaged".into(),
                    message,
                    generation,
                    ..blank_report(key)
                });
                if let (Some(patch), Some(_)) = (claim::leaving(&chart), term) {
                    context.cluster.patch(&path, WRITER, &patch).await?;
                }
                Ok(None)
            }
            (Claim::After(delay), _) => {
                let message = "waiting to see whether another controller claims it".into();
                stand_by(Report { reason: "Unclaimed".into(), message, generation, ..blank_report(key) });
                Ok(Some(delay))
            }
            (Claim::Ours, None) => {
                // With nobody else at work, the status may predate the inputs.
                let is_tended =
                    context.peers.helm_leader().is_some_and(|node| node != context.settings.node_name);
                if is_tended && std::mem::take(&mut memo.retry_now) {
                    let patch =
                        json!({"metadata": {"annotations": {RETRY_REQUEST: Timestamp::now().to_string()}}});
                    context.cluster.patch(&path, WRITER, &patch).await?;
                }
                let is_current = status.observed_generation == generation && !fields::is_terminating(&chart);
                let mut report = Report { busy: !is_tended || !is_current, ..status.report(key) };
                report.notes.extend(lacking_archive(&chart, &context.settings));
                stand_by(report);
                Ok(None)
            }
            (Claim::Ours, Some(stop)) => {
                let (before, topics) = (status.clone(), Vec::new());
                Pass { charts: all, context, key, chart, memo, status, before, topics, again: None, stop }
                    .lead()
                    .await
            }
        }
    }

    async fn lead(mut self) -> Result<Option<Duration>> {
        self.status.observed_generation = fields::generation(&self.chart);
        self.status.node = Some(self.context.settings.node_name.clone());
        self.status.notes.clear();
        let outcome = if fields::is_terminating(&self.chart) {
            self.memo.guarded = None;
            match self.finalize().await {
                Ok(()) => return Ok(None),
                Err(failure) => Err(failure),
            }
        } else {
            self.reconcile().await
        };
        if self.is_stopped() {
            return Ok(None);
        }
        match outcome {
            Err(failure) if failure.outlook == Outlook::Outage => return Err(failure),
            Err(failure) => self.report_failure(&failure),
            Ok(()) => (self.memo.polls, self.memo.wants_surface) = (0, false),
        }
        if self.memo.guarded.is_none() {
            self.status.set_drift(&[]);
        }
        self.charts.follow(self.key, &self.topics);
        self.write_status().await?;
        self.charts.publish(self.key, self.status.report(self.key));
        Ok(self.again)
    }

    fn report_failure(&mut self, failure: &Failure) {
        if self.status.summary() != (failure.reason, &failure.message) {
            if failure.outlook == Outlook::Waiting {
                info!("{failure}");
            } else {
                warn!(object = failure.problems.first().map(|problem| problem.object.as_str()), "{failure}");
                self.emit(Event::warning(failure.reason, &failure.message));
            }
        }
        self.status.set_failure(failure);
        self.memo.wants_surface = [MISSING_KIND, MISSING_NAMESPACE].contains(&failure.reason);
        match &self.memo.setback {
            Some(setback) if setback.failure == *failure && failure.outlook != Outlook::Waiting => {
                self.status.next_retry = Some(setback.next_retry);
                self.look_again(setback.until.saturating_duration_since(Instant::now()));
            }
            _ if failure.outlook == Outlook::Invalid || WATCHED.contains(&failure.reason) => {}
            _ => self.poll(),
        }
    }

    /// Looks again soon, and less often the longer this goes on.
    pub fn poll(&mut self) {
        self.memo.polls = self.memo.polls.saturating_add(1);
        self.look_again(POLL.delay(self.memo.polls / 3));
    }

    pub fn look_again(&mut self, delay: Duration) {
        self.again = Some(self.again.map_or(delay, |sooner| sooner.min(delay)));
    }

    /// The last failure, until the next attempt is due.
    pub async fn respect_backoff(&mut self) -> Result<()> {
        let Some(setback) = self.memo.setback.as_ref().filter(|_| !self.memo.retry_now) else {
            return Ok(());
        };
        let failure = &setback.failure;
        for path in &failure.terminating {
            if self.cluster().get(path).await?.is_some_and(|live| fields::is_terminating(&live)) {
                return Err(failure.clone());
            }
        }
        let reconnected = failure.outlook == Outlook::Retry && self.cluster().link().epoch != setback.epoch;
        let is_due = failure.outlook == Outlook::Waiting || reconnected || Instant::now() >= setback.until;
        if is_due { Ok(()) } else { Err(failure.clone()) }
    }

    /// Records that an attempt failed, and backs off. `failure` holds no secret any more.
    pub fn set_back(&mut self, mut failure: Failure) -> Failure {
        let link = self.cluster().link();
        if failure.outlook == Outlook::Outage {
            failure.outlook = Outlook::Retry;
        }
        let delay = AFTER_FAILURE.delay(self.memo.failures);
        self.memo.failures = self.memo.failures.saturating_add(1);
        if failure.outlook != Outlook::Waiting {
            self.context.metrics.helm_failures.inc();
        }
        let (until, next_retry) = (Instant::now() + delay, Timestamp::now() + delay);
        self.memo.setback = Some(Setback { failure: failure.clone(), until, next_retry, epoch: link.epoch });
        failure
    }

    /// Says what is about to happen. A failure that is only being retried stays in the status.
    pub async fn announce(&mut self, reason: &str, message: &str) -> Result<()> {
        info!("{message}");
        let is_retry = self.before.state() == State::Failed
            && self.before.observed_generation == self.status.observed_generation;
        if !is_retry {
            self.status.set_not_ready(reason, message);
        }
        self.write_status().await?;
        self.charts.publish(self.key, Report { busy: true, ..self.status.report(self.key) });
        self.memo.retry_now = false;
        self.context.metrics.helm_operations.inc();
        Ok(())
    }

    async fn write_status(&mut self) -> Result<()> {
        Ok(self.status.write(self.context, self.key, &mut self.chart).await?)
    }

    pub async fn patch_chart(&self, patch: &Value) -> Result<()> {
        match self
            .cluster()
            .patch(&charts().path(Some(&self.key.namespace), &self.key.name), WRITER, patch)
            .await
        {
            // The chart changed, which brings on another pass.
            Err(error) if error.is_conflict() => {
                Err(Failure::new(Outlook::Outage, "Pending", "the HelmChart just changed"))
            }
            Err(error) if error.is_not_found() && fields::is_terminating(&self.chart) => Ok(()),
            patched => Ok(patched.map(drop)?),
        }
    }

    pub fn cluster(&self) -> &'a Cluster {
        &self.context.cluster
    }

    pub fn release(&self, namespace: &str, driver: Driver) -> Release {
        let (cluster, helm) = (self.cluster().clone(), self.charts.0.helm.until(self.stop.clone()));
        Release { cluster, helm, name: self.key.name.clone(), namespace: namespace.into(), driver }
    }

    pub fn regarding(&self) -> Regarding {
        let Key { namespace, name } = self.key.clone();
        Regarding {
            api_version: API_VERSION,
            kind: "HelmChart",
            namespace,
            name,
            uid: fields::uid(&self.chart).into(),
        }
    }

    pub fn emit(&self, event: Event) {
        self.context.events.emit(self.regarding(), event);
    }

    /// Stops helm if the chart is deleted meanwhile, or the deletion would wait for every hook.
    pub async fn unless_deleted<T>(&self, work: impl Future<Output = T>) -> T {
        let deleted =
            self.charts.0.known.lock().get(self.key).map(|known| known.deleted.clone()).unwrap_or_default();
        let mut work = std::pin::pin!(work);
        if let Some(done) = deleted.run_until_cancelled(&mut work).await {
            return done;
        }
        self.stop.cancel();
        work.await
    }

    pub fn is_stopped(&self) -> bool {
        self.stop.is_cancelled()
    }

    pub fn is_suspended(&self) -> bool {
        fields::annotation(&self.chart, crate::marks::SUSPEND) == Some("true")
    }
}

/// This node would need it if it took over.
fn lacking_archive(chart: &Value, settings: &Settings) -> Option<Note> {
    let Source::Static(path) = Source::of(&Declared::read(chart).ok()?.spec).ok()? else { return None };
    Source::read_static(&settings.static_dir, &path, &settings.node_name)
        .err()
        .map(|why| Note::new("spec.chart", why))
}

async fn scene(charts: &Charts, key: &Key) -> Scene {
    let context = &charts.0.context;
    let published_crd = !context.crds.installed().await.own_helm_chart;
    let known = charts.0.known.lock();
    Scene {
        executor_is_none: context.settings.helm_executor == HelmExecutor::None,
        adopt: context.settings.adopt,
        published_crd,
        helm_controller_seen: known.values().any(|known| known.held_by_helm_controller),
        age: known.get(key).map(|known| known.first_seen.elapsed()).unwrap_or_default(),
    }
}
