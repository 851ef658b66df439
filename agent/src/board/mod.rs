//! The current status of every addon and chart. Commands, metrics and `depends-on` all read it here.

mod dependencies;
mod report;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::{broadcast, watch};

pub use dependencies::Blocked;
pub use report::{Kind, Note, Report, State};

use crate::subject::Subject;

#[derive(Default)]
struct Inner {
    reports: BTreeMap<Subject, Report>,
    /// The generation of each HelmChart as a file last applied it. A report on an older one is stale.
    applied_charts: BTreeMap<Subject, i64>,
    dependencies: BTreeMap<Subject, BTreeSet<Subject>>,
    addons_listed: bool,
    charts_listed: bool,
}

#[derive(Clone)]
pub struct Board {
    inner: Arc<Mutex<Inner>>,
    changed: watch::Sender<()>,
    wakeups: broadcast::Sender<Subject>,
}

impl Default for Board {
    fn default() -> Self {
        Self { inner: Arc::default(), changed: watch::Sender::new(()), wakeups: broadcast::Sender::new(256) }
    }
}

impl Board {
    pub fn publish(&self, mut report: Report) {
        let subject = report.subject();
        let mut inner = self.inner.lock();
        let before = inner.reports.get(&subject);
        let unchanged_since =
            before.filter(|before| before.state == report.state).and_then(|before| before.since);
        report.since = report.since.or(unchanged_since).or_else(|| Some(Timestamp::now()));
        if before == Some(&report) {
            return;
        }
        let is_ready = report.satisfies_dependents();
        inner.reports.insert(subject.clone(), report);
        if is_ready {
            self.wake(inner.dependents(&subject));
        }
        self.changed.send_replace(());
    }

    pub fn remove(&self, subject: &Subject) {
        let mut inner = self.inner.lock();
        inner.applied_charts.remove(subject);
        inner.dependencies.remove(subject);
        if inner.reports.remove(subject).is_some() {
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
    pub fn expect_chart(&self, chart: Subject, generation: i64) {
        self.inner.lock().applied_charts.insert(chart, generation);
    }

    /// Says that no file has this HelmChart any more.
    pub fn unexpect_chart(&self, chart: &Subject) {
        self.inner.lock().applied_charts.remove(chart);
    }

    pub fn get(&self, subject: &Subject) -> Option<Report> {
        self.inner.lock().current(subject).map(Cow::into_owned)
    }

    /// Addons, then charts, each by name.
    pub fn reports(&self) -> Vec<Report> {
        let inner = self.inner.lock();
        inner.subjects().filter_map(|subject| inner.current(subject)).map(Cow::into_owned).collect()
    }

    /// Whether the reports are complete.
    pub fn is_listed(&self) -> bool {
        let inner = self.inner.lock();
        inner.addons_listed && inner.charts_listed
    }

    /// Whether the reports are complete and nothing is left that time could change.
    pub fn is_settled(&self) -> bool {
        let listed = self.is_listed();
        let inner = self.inner.lock();
        listed
            && inner
                .subjects()
                .filter_map(|subject| inner.current(subject))
                .all(|report| inner.is_settled(&report))
    }

    pub async fn settled(&self) {
        let mut changes = self.changes();
        while !self.is_settled() {
            changes.changed().await.ok();
            // Looking at every report after each change would take quadratic time.
            let reports = self.inner.lock().reports.len();
            if reports > 100 {
                tokio::time::sleep(std::time::Duration::from_millis(10)).await;
            }
        }
    }

    /// Whether time can no longer change this report.
    pub fn has_settled(&self, report: &Report) -> bool {
        self.inner.lock().is_settled(report)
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

    /// Fires after any change.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    /// Records what `subject` depends on, and says what keeps it waiting.
    pub fn check_dependencies(&self, subject: &Subject, on: &BTreeSet<Subject>) -> Result<(), Blocked> {
        let mut inner = self.inner.lock();
        let before = if on.is_empty() {
            inner.dependencies.remove(subject)
        } else {
            inner.dependencies.insert(subject.clone(), on.clone())
        };
        if before.unwrap_or_default() != *on {
            // A cycle may have formed or broken.
            self.wake(inner.dependencies.keys().filter(|other| *other != subject).cloned().collect());
        }
        inner.blocked(subject).map_or(Ok(()), Err)
    }

    /// Subjects whose dependencies changed. A receiver that lags should retry all that waits.
    pub fn wakeups(&self) -> broadcast::Receiver<Subject> {
        self.wakeups.subscribe()
    }

    fn wake(&self, subjects: Vec<Subject>) {
        for subject in subjects {
            self.wakeups.send(subject).ok();
        }
    }
}

impl Inner {
    fn subjects(&self) -> impl Iterator<Item = &Subject> {
        self.reports
            .keys()
            .chain(self.applied_charts.keys().filter(|chart| !self.reports.contains_key(chart)))
    }

    /// The report on `subject`, or a pending one if the chart controller has not caught up with a file.
    fn current(&self, subject: &Subject) -> Option<Cow<'_, Report>> {
        let report = self.reports.get(subject);
        let (Subject::Chart { namespace, name }, Some(&applied)) =
            (subject, self.applied_charts.get(subject))
        else {
            return report.map(Cow::Borrowed);
        };
        let is_fresh =
            |report: &&Report| report.state == State::Unmanaged || report.generation >= Some(applied);
        Some(report.filter(is_fresh).map(Cow::Borrowed).unwrap_or_else(|| {
            Cow::Owned(Report {
                kind: Kind::HelmChart,
                namespace: namespace.clone(),
                name: name.clone(),
                reason: "Pending".into(),
                message: "the HelmChart was just applied".into(),
                ..Report::default()
            })
        }))
    }

    fn is_settled(&self, report: &Report) -> bool {
        !report.busy
            && (!report.state.is_finding() || report.permanent || self.waits_in_vain(&report.subject()))
    }
}
