//! The current status of every addon and chart. Commands, metrics and `depends-on` all read it here.

mod metrics;
mod report;
mod reports;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

pub use metrics::{Metrics, Readings};
pub use report::{HealthState, Kind, ObjectHealth, Report, State};
pub use reports::Blocked;
use reports::Reports;

use crate::machine::Clock;
use crate::ownership::TrialKind;
use crate::runtime::{Priority, Queue, Topic};
use crate::subject::{ChartName, Dependency, Subject};

#[derive(Clone)]
pub struct Board {
    inner: Arc<Mutex<Reports>>,
    changed: watch::Sender<()>,
    queue: Queue,
    clock: Clock,
}

impl Board {
    pub fn new(queue: Queue, clock: Clock) -> Self {
        Self { inner: Arc::default(), changed: watch::Sender::new(()), queue, clock }
    }

    pub fn publish(&self, mut report: Report) {
        let subject = report.subject();
        let mut inner = self.inner.lock();
        let before = inner.reports.get(&subject);
        let unchanged_since =
            before.filter(|before| before.state == report.state).and_then(|before| before.since);
        report.since = report.since.or(unchanged_since).or_else(|| Some(self.clock.now()));
        if before.is_some_and(|before| **before == report) {
            return;
        }
        let is_new_step =
            before.is_none_or(|before| (before.state, &before.reason) != (report.state, &report.reason));
        if is_new_step && matches!(report.state, State::Pending | State::Ready) {
            inner.steps.insert(subject.clone(), Instant::now());
        }
        if report.is_set_aside() {
            self.wake(&inner, inner.dependents_of_folders(&report));
        }
        inner.insert(report);
        if inner.current(&subject).is_some_and(|current| current.satisfies_dependents()) {
            self.wake(&inner, &inner.dependents(&subject));
        }
        self.queue.notify(Topic::Status(subject));
        self.changed.send_replace(());
    }

    pub fn remove(&self, subject: &Subject) {
        let mut inner = self.inner.lock();
        inner.applied_charts.remove(subject);
        inner.annotations.remove(subject);
        inner.dependencies.remove(subject);
        inner.steps.remove(subject);
        self.queue.notify(Topic::Status(subject.clone()));
        if let Some(report) = inner.remove(subject) {
            self.wake(&inner, inner.dependents_of_folders(&report));
            self.changed.send_replace(());
        }
    }

    /// Says that everything of this kind that was there at start has a report.
    pub fn set_listed(&self, kind: Kind) {
        let mut inner = self.inner.lock();
        match kind {
            Kind::Addon => inner.addons_listed = true,
            Kind::HelmChart => inner.charts_listed = true,
        }
        self.changed.send_replace(());
    }

    /// Says that a file wrote this generation of a HelmChart.
    pub fn expect_chart(&self, chart: ChartName, generation: i64) {
        self.inner.lock().applied_charts.insert(chart.subject(), generation);
    }

    /// Says that a file wrote annotations of this checksum to a HelmChart.
    pub fn expect_annotations(&self, chart: &ChartName, checksum: String) {
        let (mut inner, subject) = (self.inner.lock(), chart.subject());
        if inner.reports.get(&subject).is_none_or(|report| report.annotations.as_ref() != Some(&checksum)) {
            self.queue.add(chart, Priority::Fresh);
        }
        inner.annotations.insert(subject, (checksum, Instant::now()));
    }

    /// Says what a read that began at `time` has found there. Others write to a HelmChart too.
    pub fn note_annotations(&self, chart: &ChartName, checksum: String, time: Instant) {
        let (mut inner, subject) = (self.inner.lock(), chart.subject());
        if let Some(known) = inner.annotations.get_mut(&subject).filter(|it| it.1 <= time && it.0 != checksum)
        {
            *known = (checksum, time);
            self.wake(&inner, &inner.dependents(&subject));
            self.queue.notify(Topic::Status(subject));
            self.changed.send_replace(());
        }
    }

    /// Says that no file has this HelmChart any more.
    pub fn unexpect_chart(&self, chart: &ChartName) {
        if self.inner.lock().applied_charts.remove(&chart.subject()).is_some() {
            self.queue.notify(Topic::Status(chart.subject()));
        }
    }

    pub fn get(&self, subject: &Subject) -> Option<Report> {
        self.inner.lock().current(subject).map(Arc::unwrap_or_clone)
    }

    /// Addons, then charts, each by name.
    pub fn reports(&self) -> Vec<Arc<Report>> {
        let inner = self.inner.lock();
        inner.subjects().filter_map(|subject| inner.current(subject)).collect()
    }

    /// Whether the reports are complete.
    pub fn is_listed(&self) -> bool {
        let inner = self.inner.lock();
        inner.addons_listed && inner.charts_listed
    }

    /// Whether time can no longer change this report.
    pub fn has_settled(&self, report: &Report) -> bool {
        self.inner.lock().is_settled(report)
    }

    /// Whether something else has become Ready since the last attempt at `chart` began. If so, a new one begins now.
    pub fn renew_attempt(&self, chart: &Subject) -> bool {
        let (mut inner, name) = (self.inner.lock(), chart.to_string());
        let began = inner.steps.insert(chart.clone(), Instant::now());
        let is_input = |report: &Report| report.charts.contains(&name) || report.configured.contains(&name);
        let mut ready =
            inner.reports.iter().filter(|(_, report)| report.state == State::Ready && !is_input(report));
        ready.any(|(other, _)| inner.steps.get(other) > began.as_ref())
    }

    /// The first moment at which a suspension ends by itself, with the subjects that it is for.
    pub fn next_resumption(&self) -> Option<(Timestamp, Vec<Subject>)> {
        let inner = self.inner.lock();
        let first = inner.reports.values().filter_map(|report| report.suspended_until).min()?;
        let due = inner.reports.iter().filter(|(_, report)| report.suspended_until == Some(first));
        Some((first, due.map(|(subject, _)| subject.clone()).collect()))
    }

    /// How many reports are in each state.
    pub fn tally(&self) -> BTreeMap<(Kind, State), usize> {
        let inner = self.inner.lock();
        let mut tally = BTreeMap::new();
        for report in inner.subjects().filter_map(|subject| inner.current(subject)) {
            *tally.entry((report.kind, report.state)).or_default() += 1;
        }
        tally
    }

    pub fn set_awaited(&self, by_trials: Vec<(TrialKind, Vec<Arc<Report>>)>) {
        self.inner.lock().awaited = by_trials;
    }

    /// What a trial of this kind waited for at the judge's last look. This node's deploy comes before earlier ones.
    pub fn awaited_by(&self, kind: TrialKind) -> Vec<Arc<Report>> {
        let inner = self.inner.lock();
        let of_kind = inner.awaited.iter().find(|(of, reports)| *of == kind && !reports.is_empty());
        of_kind.map(|(_, reports)| reports.clone()).unwrap_or_default()
    }

    /// Says that the status has changed in something other than a report.
    pub fn announce(&self) {
        self.changed.send_replace(());
    }

    /// Fires after any change.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    /// Records what `subject` depends on, and says what keeps it waiting.
    pub fn check_dependencies(&self, subject: &Subject, on: &BTreeSet<Dependency>) -> Result<(), Blocked> {
        let mut inner = self.inner.lock();
        let before = if on.is_empty() {
            inner.dependencies.remove(subject)
        } else {
            inner.dependencies.insert(subject.clone(), on.clone())
        };
        if before.unwrap_or_default() != *on {
            // A cycle may have formed or broken.
            self.wake(&inner, inner.dependencies.keys().filter(|other| *other != subject));
        }
        inner.blocked(subject).map_or(Ok(()), Err)
    }

    /// Whether `subject` cannot start before `other` is Ready.
    pub fn depends_on(&self, subject: &Subject, other: &Subject) -> bool {
        self.inner.lock().depends_on(subject, other)
    }

    fn wake<'a>(&self, reports: &Reports, subjects: impl IntoIterator<Item = &'a Subject>) {
        subjects
            .into_iter()
            .filter_map(|it| reports.reports.get(it))
            .for_each(|it| self.queue.add(it.owner(), Priority::Background));
    }
}
