//! Whether the files of one change are Ready and healthy now.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::control::health_watch::HealthGate;
use crate::control::outlook::{is_refused, is_under_way};
use crate::control::{Control, Overview};
use crate::manifest::{ObjectId, RelPath};
use crate::runtime::{Priority, StatusReason};
use crate::settings::HelmExecutor;
use crate::site::source::LayerKind;
use crate::status::{Kind, Report, State};
use crate::subject::Subject;

/// What a change has to show.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Proof {
    /// The site has gone back, and the earlier content need not prove itself again.
    Ready,
    Healthy,
    /// Also, every file of the vendor's is Ready. One that is broken has changed no ledger.
    WholeRelease,
}

#[derive(Default)]
pub struct Findings {
    /// The addons and charts that the change still waits for, with the reasons. It has passed if there are none.
    pub awaited: Vec<Arc<Report>>,
    /// Waiting longer cannot help.
    pub is_lost: bool,
}

/// Follows one change from look to look.
pub struct Hearing<'a> {
    control: &'a Control,
    health: HealthGate<'a>,
    /// No workload had failed at some look. One that had from the start may be what the change is about to mend.
    was_sound: bool,
}

impl<'a> Hearing<'a> {
    pub fn new(control: &'a Control) -> Self {
        Self { control, health: HealthGate::new(&control.context), was_sound: false }
    }

    pub async fn look(&mut self, status: &Overview, paths: &BTreeSet<RelPath>, proof: Proof) -> Findings {
        let mut reports = self.witnesses(status, paths);
        if proof != Proof::Ready {
            let are_all_ready = reports.iter().all(|report| is_done(report));
            self.health.round(&reports, are_all_ready).await;
            self.health.learn_secrets(&self.control.charts, &reports).await;
            if are_all_ready {
                // The round took time, in which a file may have changed.
                reports = self.witnesses(&self.control.status(), paths);
            }
            reports.iter_mut().for_each(|report| self.health.annotate(Arc::make_mut(report)));
        }
        let mut awaited: Vec<_> = reports.into_iter().filter(|report| !is_done(report)).collect();
        match proof {
            // The earlier content may have failed before, and what fails prunes nothing.
            Proof::Ready => awaited.retain(|report| !has_failed_for_good(report)),
            Proof::Healthy => {}
            Proof::WholeRelease => {
                let vendors = status.items.iter().filter(|it| it.layer == Some(LayerKind::Vendor));
                let in_force = vendors.filter(|it| lags(it) || it.state == State::Ready);
                let paths = in_force.filter_map(|it| Some(it.file.as_deref()?.into())).collect();
                for report in self.witnesses(status, &paths) {
                    if lags(&report) && awaited.iter().all(|it| it.subject() != report.subject()) {
                        awaited.push(report);
                    }
                }
            }
        }
        // The cause comes before what only waits for it.
        awaited.sort_by_key(|it| (it.state != State::Failed, it.reason == StatusReason::DependencyNotReady));
        self.was_sound |= !self.health.has_failed();
        let is_at_rest = !status.items.iter().any(|report| is_under_way(report));
        let has_failed = awaited.iter().any(|report| has_failed_for_good(report))
            || (self.was_sound && self.health.has_failed());
        let is_lost = is_at_rest && has_failed && !self.retry_refused(&awaited);
        Findings { awaited, is_lost }
    }

    /// The reports that a change of `paths` concerns, as they count for a trial.
    fn witnesses(&self, status: &Overview, paths: &BTreeSet<RelPath>) -> Vec<Arc<Report>> {
        let mut reports = concerned(self.control, status, paths);
        let context = &self.control.context;
        let lacks_helm =
            context.settings.helm_executor == HelmExecutor::None && context.peers.awaits_helm_node();
        let index = context.objects.index();
        for report in &mut reports {
            if lacks_helm && report.state == State::Unmanaged {
                let report = Arc::make_mut(report);
                report.state = State::Pending;
                report.reason = StatusReason::Pending;
                report.message = "no server that runs Helm is up".into();
            }
            // Pruning is what waits for the trial.
            let has_only_pruning_left =
                matches!(report.reason, StatusReason::Pruning | StatusReason::PruneFailed);
            if has_only_pruning_left && report.state.is_finding() {
                let report = Arc::make_mut(report);
                report.state = State::Ready;
                report.busy = false;
            }
            // The index learns of new values before the chart's report does. A node that runs no Helm has only the index
            // to go by.
            let release = index.claims(&report.owner()).filter(|_| report.kind == Kind::HelmChart);
            let Some(release) = release else { continue };
            if !matches!(report.state, State::Ready | State::Unmanaged) {
                continue;
            }
            let report = Arc::make_mut(report);
            report.state = State::Ready;
            if !release.wants.doubts().is_empty() {
                report.state = State::Pending;
                report.reason = StatusReason::Pending;
                report.message = "it is not deployed at its present inputs".into();
            }
        }
        reports
    }

    /// A chart's templates can look at the cluster, so one that failed before the rest was there gets another try.
    fn retry_refused(&self, awaited: &[Arc<Report>]) -> bool {
        let context = &self.control.context;
        let mut has_retried = false;
        for report in awaited.iter().filter(|it| is_refused(it)) {
            if context.board.renew_attempt(&report.subject()) {
                context.queue.retry_now(report.owner(), Priority::Fresh);
                has_retried = true;
            }
        }
        has_retried
    }
}

fn is_done(report: &Report) -> bool {
    match report.state {
        State::Ready | State::NoFile | State::Skipped | State::Disabled | State::Unmanaged => !report.busy,
        State::Pending | State::Failed | State::Suspended | State::Superseded => false,
    }
}

/// Of a file that is superseded here, the winning copy has to be Ready.
fn lags(report: &Report) -> bool {
    report.state.is_finding() || (report.state == State::Superseded && !report.is_ready_elsewhere)
}

fn has_failed_for_good(report: &Report) -> bool {
    report.state == State::Failed && report.permanent && !report.busy
}

/// The reports on the files at `paths` and on those that they patch, and on the charts that any of those declare or
/// give values to.
pub fn concerned(control: &Control, status: &Overview, paths: &BTreeSet<RelPath>) -> Vec<Arc<Report>> {
    let mut files: BTreeSet<_> = paths.iter().map(RelPath::as_str).collect();
    let is_among = |report: &Report, files: &BTreeSet<&str>| {
        report.kind == Kind::Addon && report.file.as_deref().is_some_and(|file| files.contains(file))
    };
    let patching: Vec<_> = status.items.iter().filter(|it| is_among(it, &files)).collect();
    files.extend(patching.iter().flat_map(|it| &it.patched_files).map(String::as_str));
    let addons: Vec<_> = status.items.iter().filter(|it| is_among(it, &files)).collect();

    let mut charts = BTreeSet::new();
    let index = control.context.objects.index();
    for addon in addons.iter().filter(|it| !matches!(it.state, State::Skipped | State::Disabled)) {
        charts.extend(addon.charts.iter().chain(&addon.configured).cloned());
        let owner = addon.owner();
        let tracked = index.claims(&owner).into_iter().flat_map(|claims| &claims.tracked.0);
        let inputs = tracked.filter(|(_, entry)| !entry.is_dropped());
        charts.extend(inputs.flat_map(|(id, _)| index.charts_reading(id)).map(|it| it.subject().to_string()));
    }
    // A chart that is dropped waits for the trial, though its config may stay.
    charts.retain(|chart| {
        let Ok(Subject::Chart(chart)) = chart.parse() else { return true };
        let id = ObjectId::of_chart(&chart);
        index.declarers(&id).next().is_some() || !index.holders(&id).any(|(_, entry)| entry.is_dropped())
    });
    drop(index);
    let mut reports: Vec<_> = addons.into_iter().cloned().collect();
    for report in status.items.iter().filter(|it| it.kind == Kind::HelmChart) {
        if charts.remove(&report.subject().to_string()) {
            reports.push(report.clone());
        }
    }
    // Where Helm does not run, a new chart has no report until the watch has shown it.
    for subject in charts.iter().filter_map(|chart| chart.parse().ok()) {
        if let Subject::Chart(chart) = subject {
            reports.push(Arc::new(Report { state: State::Unmanaged, ..Report::of_chart(&chart) }));
        }
    }
    reports
}
