//! Watches the health of the workloads of some addons and charts, for as long as someone asks.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::evidence;
use crate::chart::live_secrets::live_redactor;
use crate::chart::{Charts, foreign};
use crate::cluster::{MANAGER, discovery};
use crate::context::Context;
use crate::manifest::ObjectId;
use crate::objects::drift::DriftTracker;
use crate::objects::health::{Boot, Health, Judged, Trust, Workload, examine, judged_objects};
use crate::ownership::Owner;
use crate::redact::Redactor;
use crate::runtime::{Failure, Note, RetryClass, StatusReason};
use crate::status::{HealthState, ObjectHealth, Report, State};
use crate::subject::ChartName;

/// No watch reports a change to the release of another controller.
const FOREIGN_RECHECK: Duration = Duration::from_secs(3);

/// The objects of a release that another controller runs, or why it has none.
type Foreign = Result<BTreeMap<ObjectId, Judged>, &'static str>;

/// Keeps the health of the selected objects.
pub(super) struct HealthGate<'a> {
    context: &'a Context,
    tracker: DriftTracker,
    news: Arc<Notify>,
    boot: Boot,
    admitted: BTreeMap<ObjectId, Judged>,
    /// Of the objects that are idle or not healthy. Their words can quote secrets.
    verdicts: BTreeMap<ObjectId, Health>,
    /// When those need another look.
    due: Option<Instant>,
    /// For each chart that has had unhealthy objects, with the revision that it was read at.
    redactors: HashMap<ChartName, (Option<u64>, Redactor)>,
    /// With the time at which each was read.
    foreign: HashMap<Owner, (Instant, Foreign)>,
}

impl<'a> HealthGate<'a> {
    pub(super) fn new(context: &'a Context) -> Self {
        let news = Arc::new(Notify::new());
        let waker = news.clone();
        let tracker = DriftTracker::waking(&context.objects, MANAGER, Box::new(move || waker.notify_one()));
        let (boot, admitted, verdicts, due, redactors, foreign) = Default::default();
        Self { context, tracker, news, boot, admitted, verdicts, due, redactors, foreign }
    }

    /// Returns when an object that is idle or not healthy has changed. The next round then looks at those.
    pub(super) async fn await_news(&mut self) {
        self.news.notified().await;
        self.due = Some(Instant::now());
    }

    /// Whether the controller of some object has given up.
    pub(super) fn has_failed(&self) -> bool {
        self.verdicts.values().any(|health| matches!(health, Health::Failed(_)))
    }

    fn is_unhealthy(&self, id: &ObjectId) -> bool {
        self.verdicts.get(id).is_some_and(|health| health.trouble().is_some())
    }

    fn are_all_healthy(&self) -> bool {
        self.verdicts.values().all(|health| health.trouble().is_none())
    }

    fn objects_of(&self, report: &Report) -> BTreeMap<ObjectId, Judged> {
        if !evidence::counts(report) {
            let release = self.foreign.get(&report.owner()).and_then(|(_, objects)| objects.clone().ok());
            return release.unwrap_or_default();
        }
        let claims = self.context.objects.index().claims(&report.owner()).cloned();
        claims.as_ref().map(judged_objects).unwrap_or_default()
    }

    /// Makes the charts count that the addons of `reports` declare and another controller runs.
    pub(super) async fn read_foreign_releases(&mut self, charts: &Charts, reports: &[Arc<Report>]) {
        let mut earlier = std::mem::take(&mut self.foreign);
        for report in reports.iter().filter(|report| report.state == State::Unmanaged) {
            let (owner, subject) = (report.owner(), report.subject().to_string());
            let is_declared =
                reports.iter().any(|addon| evidence::counts(addon) && addon.charts.contains(&subject));
            let Some(name) = owner.chart().filter(|_| is_declared) else { continue };
            let release = match earlier.remove(&owner).filter(|(read, _)| read.elapsed() < FOREIGN_RECHECK) {
                Some(recent) => recent,
                None => {
                    let objects = match foreign::deployed_objects(charts, name).await {
                        Ok(Some(claims)) => Ok(judged_objects(&claims)),
                        Ok(None) => Err("its release is not deployed"),
                        Err(_) => Err("its release cannot be read"),
                    };
                    (Instant::now(), objects)
                }
            };
            self.foreign.insert(owner, release);
        }
    }

    /// Looks at what is new, and at the unhealthy when there is news. If that leaves none and nothing else is awaited,
    /// it looks at all: they have to be healthy at the same time.
    pub(super) async fn round(&mut self, reports: &[Arc<Report>], is_all_else_done: bool) {
        let admitted: BTreeMap<_, _> = reports.iter().flat_map(|report| self.objects_of(report)).collect();
        let is_due = self.news.notified().now_or_never().is_some()
            || self.due.is_some_and(|due| due <= Instant::now());
        let is_new = |id: &ObjectId| self.admitted.get(id) != admitted.get(id);
        let is_due = is_due || admitted.keys().any(is_new);
        let some: Vec<_> = admitted
            .keys()
            .filter(|id| is_due && (is_new(id) || self.verdicts.contains_key(id)))
            .cloned()
            .collect();
        self.tracker.retain(|id| admitted.contains_key(id));
        self.verdicts.retain(|id, _| admitted.contains_key(id));
        self.admitted = admitted;
        if is_due {
            self.due = None;
        }
        self.look_at(&some).await;
        if is_all_else_done && self.are_all_healthy() && some.len() < self.admitted.len() {
            self.look_at(&Vec::from_iter(self.admitted.keys().cloned())).await;
        }
    }

    async fn look_at(&mut self, ids: &[ObjectId]) {
        let cluster = &self.context.cluster;
        let mut workloads = Vec::new();
        if ids.is_empty() {
            return;
        }
        let boot = self.boot.refresh(cluster, &self.context.settings).await;
        for id in ids {
            let Judged { api_version, expected } = self.admitted[id].clone();
            let why = match (&boot, discovery::resolve_any_version(cluster, &api_version, &id.kind).await) {
                (Ok(()), Ok(Some(resource))) => {
                    workloads.push(Workload { resource, id: id.clone(), expected });
                    continue;
                }
                (Err(error), _) => error.to_string(),
                (_, Ok(None)) => "its kind is not served".into(),
                (_, Err(error)) => format!("cannot be read: {error}"),
            };
            self.verdicts.insert(id.clone(), Health::Progressing(why));
        }
        let (verdicts, pause) =
            examine(cluster, &self.tracker, &workloads, Trust::SinceBoot(&self.boot)).await;
        let retry = (workloads.len() < ids.len()).then(|| RetryClass::Outage.delay(4));
        self.due = pause.into_iter().chain(retry).min().map(|pause| Instant::now() + pause);
        for (Workload { id, .. }, health) in workloads.into_iter().zip(verdicts) {
            match health {
                Health::Healthy => self.verdicts.remove(&id),
                health => self.verdicts.insert(id, health),
            };
        }
    }

    /// Reads what is secret about the charts that have unhealthy objects, once for each revision.
    pub(super) async fn learn_secrets(&mut self, charts: &Charts, reports: &[Arc<Report>]) {
        if self.are_all_healthy() {
            return;
        }
        for report in reports {
            let Owner::Chart(name) = report.owner() else { continue };
            let is_known =
                self.redactors.get(&name).is_some_and(|(revision, _)| *revision == report.revision);
            if !is_known && self.objects_of(report).keys().any(|id| self.is_unhealthy(id)) {
                self.redactors.remove(&name);
                if let Some(redactor) = live_redactor(charts, &name).await {
                    self.redactors.insert(ChartName::clone(&name), (report.revision, redactor));
                }
            }
        }
    }

    /// Why the object `id` of `owner` is not healthy, without secrets.
    fn why_unhealthy(&self, owner: &Owner, id: &ObjectId) -> Option<String> {
        let why = self.verdicts.get(id)?.trouble()?;
        let masked = match owner {
            Owner::Chart(name) => self.redactors.get(name).map(|(_, redactor)| redactor.redact(why)),
            Owner::File(_) => {
                let index = self.context.objects.index();
                let declared = index.declarers(id).find(|(declarer, _)| *declarer == owner);
                let object = declared.map(|(_, object)| object.clone());
                drop(index);
                object.map(|object| Redactor::for_declared(&object).redact(why))
            }
        };
        Some(masked.unwrap_or_else(|| "it is not healthy; `kubectl describe` says why".into()))
    }

    /// Makes a report that has unhealthy objects name them, and not be Ready.
    pub(super) fn annotate(&self, report: &mut Report) {
        let own = if self.are_all_healthy() { BTreeMap::new() } else { self.objects_of(report) };
        let owner = report.owner();
        let mut unhealthy: Vec<_> =
            own.keys().filter_map(|id| Some(Note::new(id, self.why_unhealthy(&owner, id)?))).collect();
        if let Some((_, Err(why))) = self.foreign.get(&owner) {
            unhealthy.push(Note::new("HelmChart", format!("{why}; {}", report.message)));
        }
        if !unhealthy.is_empty() && !report.state.is_finding() {
            let Failure { reason, message, .. } =
                Failure::of_objects(RetryClass::Waiting, StatusReason::NotHealthy, unhealthy.clone());
            (report.state, report.reason, report.message, report.since) =
                (State::Pending, reason, message, None);
        }
        unhealthy.retain(|note| report.problems.iter().all(|known| known.object != note.object));
        report.problems.extend(unhealthy);
    }

    /// What the last round has found of each object of `report`.
    pub(super) fn list(&self, report: &Report) -> Vec<ObjectHealth> {
        let owner = report.owner();
        let row = |id: ObjectId| {
            let (health, message) = match self.verdicts.get(&id) {
                None | Some(Health::Healthy) => (HealthState::Healthy, None),
                Some(Health::Idle(note)) => (HealthState::Idle, Some(note.clone())),
                Some(Health::Progressing(_)) => (HealthState::Progressing, self.why_unhealthy(&owner, &id)),
                Some(Health::Failed(_)) => (HealthState::Failed, self.why_unhealthy(&owner, &id)),
            };
            ObjectHealth { object: id.to_string(), health, message: message.unwrap_or_default() }
        };
        self.objects_of(report).into_keys().filter(|id| self.admitted.contains_key(id)).map(row).collect()
    }
}
