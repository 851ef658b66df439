//! `manifestd wait --healthy`: Ready, and with workloads that are healthy now.
//!
//! An operating system may roll back on the answer. So unlike `wait`, it outwaits whatever can still pass.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use futures::FutureExt;
use tokio::sync::Notify;
use tokio::sync::mpsc::Sender;
use tokio::time::{Instant, sleep, timeout};

use super::wait::{LOOK_AGAIN, end_deploy, select};
use super::{Control, Overview, Reply};
use crate::chart::Charts;
use crate::chart::live_secrets::live_redactor;
use crate::cluster::{MANAGER, discovery};
use crate::context::Context;
use crate::manifest::{Object, ObjectId, kinds};
use crate::objects::drift::DriftTracker;
use crate::objects::health::{Boot, Health, Trust, Workload, examine, is_workload};
use crate::ownership::Owner;
use crate::redact::Redactor;
use crate::runtime::{Failure, Note, RetryClass, StatusReason};
use crate::site::source::LayerKind;
use crate::status::{Report, State};
use crate::subject::ChartName;

/// The failures that nothing but the operator ends.
const FINAL: [StatusReason; 4] = [
    StatusReason::ParseManifestFailed,
    StatusReason::InvalidSpec,
    StatusReason::DependencyCycle,
    StatusReason::RolledBack,
];

pub async fn wait_healthy(
    control: &Control,
    names: &[String],
    vendor: bool,
    progress: &Sender<Reply>,
) -> Result<Overview, String> {
    end_deploy(control).await;
    let context = &control.context;
    let board = &control.context.board;
    let mut changes = board.changes();
    let mut health_gate = HealthGate::new(context);
    let mut shown = None;
    loop {
        let started = Instant::now();
        let pass_ended = context.queue.next_change();
        let is_connected = context.cluster.link().outage.is_none();
        let look = || match vendor {
            true => Some(Ok(of_vendor(control.status()))),
            false => select(control, control.status(), names),
        };
        let selected = look().transpose()?;
        let is_sure = is_connected && selected.as_ref().is_some_and(|status| status.is_complete);
        let mut status = selected.unwrap_or_else(|| control.status());
        let is_done = |status: &Overview| status.is_ready() && !status.items.iter().any(|report| report.busy);
        let is_lost = status.items.iter().all(|report| board.has_settled(report))
            && status
                .items
                .iter()
                .any(|report| report.state == State::Failed && FINAL.contains(&report.reason));
        if is_sure {
            health_gate.round(&status.items, is_done(&status)).await;
            health_gate.learn_secrets(&control.charts, &status.items).await;
            status.items.iter_mut().for_each(|report| health_gate.annotate(Arc::make_mut(report)));
            // The round took time, in which a file may have changed.
            if is_lost || (is_done(&status) && look().is_some_and(|now| now.is_ok_and(|now| is_done(&now)))) {
                return Ok(status);
            }
        }
        status.items.retain(|report| report.state.is_finding() || report.busy);
        status.time = Default::default();
        if shown.as_ref() != Some(&status) && progress.try_send(Reply::Progress(status.clone())).is_ok() {
            shown = Some(status);
        }
        // At a boot, looking must not crowd out the work.
        sleep((started.elapsed() * 4).min(LOOK_AGAIN * 4)).await;
        tokio::select! {
            _ = timeout(LOOK_AGAIN, changes.changed()) => {}
            () = pass_ended => {}
            () = health_gate.news.notified() => health_gate.due = Some(Instant::now()),
        }
    }
}

/// The addons of the vendor layers, and those that shadow one, with their charts.
fn of_vendor(mut status: Overview) -> Overview {
    let is_vendors = |report: &Report| report.layer == Some(LayerKind::Vendor) || report.shadows.is_some();
    let charts: Vec<_> =
        status.items.iter().filter(|it| is_vendors(it)).flat_map(|it| it.charts.clone()).collect();
    status.items.retain(|report| is_vendors(report) || charts.contains(&report.subject().to_string()));
    status
}

/// An object whose health counts.
#[derive(Clone, PartialEq)]
struct Admitted {
    api_version: Arc<str>,
    may_be_gone: bool,
}

/// Keeps the health of the selected objects.
struct HealthGate<'a> {
    context: &'a Context,
    tracker: DriftTracker,
    news: Arc<Notify>,
    boot: Boot,
    admitted: BTreeMap<ObjectId, Admitted>,
    unhealthy: BTreeMap<ObjectId, String>,
    /// When the sick need another look.
    due: Option<Instant>,
    /// For each chart that has had sick objects, with the revision that it was read at.
    redactors: HashMap<ChartName, (Option<u64>, Redactor)>,
}

impl<'a> HealthGate<'a> {
    fn new(context: &'a Context) -> Self {
        let news = Arc::new(Notify::new());
        let waker = news.clone();
        let tracker = DriftTracker::waking(&context.objects, MANAGER, Box::new(move || waker.notify_one()));
        let (boot, admitted, unhealthy, due, redactors) = Default::default();
        Self { context, tracker, news, boot, admitted, unhealthy, due, redactors }
    }

    /// The workloads of an addon or chart, and whatever else of it has `manifestd.io/wait`.
    fn objects_of(&self, report: &Report) -> BTreeMap<ObjectId, Admitted> {
        let is_ours =
            !matches!(report.state, State::NoFile | State::Skipped | State::Disabled | State::Unmanaged);
        let claims = self.context.objects.index().claims(&report.owner()).filter(|_| is_ours).cloned();
        let Some(claims) = claims else { return BTreeMap::new() };
        let declared = |wanted: fn(&Object) -> bool| -> Vec<_> {
            claims.declared().iter().filter(|it| wanted(it)).flat_map(ObjectId::in_either_scope).collect()
        };
        let awaited = declared(|object| object.directives.wait && !object.is(kinds::HELM_CHART));
        let fleeting =
            declared(|it| it.is(kinds::JOB) && it.value()["spec"]["ttlSecondsAfterFinished"].is_number());
        let present = claims.tracked.0.iter().filter(|(_, entry)| !entry.is_dropped() && !entry.pending);
        let admit = |id: &ObjectId, api_version: &Arc<str>| Admitted {
            api_version: api_version.clone(),
            may_be_gone: fleeting.contains(id),
        };
        present
            .filter(|(id, _)| is_workload(id) || awaited.contains(id))
            .map(|(id, entry)| (id.clone(), admit(id, &entry.api_version)))
            .collect()
    }

    /// Looks at what is new, and at the sick when there is news. If that leaves none sick and nothing else is awaited,
    /// it looks at all: they have to be healthy at the same time.
    async fn round(&mut self, reports: &[Arc<Report>], is_all_else_done: bool) {
        let admitted: BTreeMap<_, _> = reports.iter().flat_map(|report| self.objects_of(report)).collect();
        let is_due = self.news.notified().now_or_never().is_some()
            || self.due.is_some_and(|due| due <= Instant::now());
        let is_new = |id: &ObjectId| self.admitted.get(id) != admitted.get(id);
        let is_due = is_due || admitted.keys().any(is_new);
        let some: Vec<_> = admitted
            .keys()
            .filter(|id| is_due && (is_new(id) || self.unhealthy.contains_key(id)))
            .cloned()
            .collect();
        self.tracker.retain(|id| admitted.contains_key(id));
        self.unhealthy.retain(|id, _| admitted.contains_key(id));
        self.admitted = admitted;
        if is_due {
            self.due = None;
        }
        self.look_at(&some).await;
        if is_all_else_done && self.unhealthy.is_empty() && some.len() < self.admitted.len() {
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
            let Admitted { api_version, may_be_gone } = self.admitted[id].clone();
            let why = match (&boot, discovery::resolve_any_version(cluster, &api_version, &id.kind).await) {
                (Ok(()), Ok(Some(resource))) => {
                    workloads.push(Workload { resource, id: id.clone(), may_be_gone });
                    continue;
                }
                (Err(error), _) => error.to_string(),
                (_, Ok(None)) => "its kind is not served".into(),
                (_, Err(error)) => format!("cannot be read: {error}"),
            };
            self.unhealthy.insert(id.clone(), why);
        }
        let (verdicts, pause) =
            examine(cluster, &self.tracker, &workloads, Trust::SinceBoot(&self.boot)).await;
        let retry = (workloads.len() < ids.len()).then(|| RetryClass::Outage.delay(4));
        self.due = pause.into_iter().chain(retry).min().map(|pause| Instant::now() + pause);
        for (Workload { id, .. }, health) in workloads.into_iter().zip(verdicts) {
            match health {
                Health::Healthy => self.unhealthy.remove(&id),
                Health::Progressing(why) | Health::Failed(why) => self.unhealthy.insert(id, why),
            };
        }
    }

    /// Reads what is secret about the charts that have sick objects, once for each revision.
    async fn learn_secrets(&mut self, charts: &Charts, reports: &[Arc<Report>]) {
        if self.unhealthy.is_empty() {
            return;
        }
        for report in reports {
            let Owner::Chart(name) = report.owner() else { continue };
            let is_known =
                self.redactors.get(&name).is_some_and(|(revision, _)| *revision == report.revision);
            if !is_known && self.objects_of(report).keys().any(|id| self.unhealthy.contains_key(id)) {
                self.redactors.remove(&name);
                if let Some(redactor) = live_redactor(charts, &name).await {
                    self.redactors.insert(ChartName::clone(&name), (report.revision, redactor));
                }
            }
        }
    }

    /// Why the object `id` of `owner` is sick, without secrets.
    fn why_sick(&self, owner: &Owner, id: &ObjectId) -> Option<String> {
        let why = self.unhealthy.get(id)?;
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

    /// Makes a report that has sick objects name them, and not be Ready.
    fn annotate(&self, report: &mut Report) {
        let own = if self.unhealthy.is_empty() { BTreeMap::new() } else { self.objects_of(report) };
        let owner = report.owner();
        let mut unhealthy: Vec<_> =
            own.keys().filter_map(|id| Some(Note::new(id, self.why_sick(&owner, id)?))).collect();
        if !unhealthy.is_empty() && !report.state.is_finding() {
            let Failure { reason, message, .. } =
                Failure::of_objects(RetryClass::Waiting, StatusReason::NotHealthy, unhealthy.clone());
            (report.state, report.reason, report.message, report.since) =
                (State::Pending, reason, message, None);
        }
        unhealthy.retain(|note| report.problems.iter().all(|known| known.object != note.object));
        report.problems.extend(unhealthy);
    }
}
