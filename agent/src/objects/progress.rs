//! How far each chart has come with its inputs.

use std::collections::{BTreeSet, HashMap, HashSet};

use tokio::time::Instant;

use crate::manifest::ObjectId;
use crate::subject::ChartName;

#[derive(Clone, Default)]
struct ChartProgress {
    /// When its inputs last changed.
    changed: Option<Instant>,
    /// When the latest deploy began that found it under way.
    overlapped: Option<Instant>,
    /// When the last finished pass began.
    passed: Option<Instant>,
    is_deployed: bool,
    work: Work,
    /// What its next revision drops, while another owner holds that revision up.
    offered: BTreeSet<ObjectId>,
}

/// What a HelmChart's status says. Unlike the time of a change, that outlasts a restart.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Work {
    /// The status has not been read yet.
    Unknown,
    /// The first attempt at its inputs has not ended.
    UnderWay,
    #[default]
    AtRest,
}

#[derive(Clone, Default)]
pub struct Progress {
    charts: HashMap<ChartName, ChartProgress>,
    /// When the latest deploy began.
    deploy: Option<Instant>,
    /// The charts whose release has not been read yet. `None` until the HelmCharts are listed.
    pub unread: Option<HashSet<ChartName>>,
}

impl Progress {
    /// The chart counts as undeployed until a later pass finds otherwise.
    pub fn note_change(&mut self, chart: &ChartName) {
        let progress = self.charts.entry(chart.clone()).or_default();
        progress.changed = Some(Instant::now());
        progress.offered.clear();
    }

    /// The charts that are under way belong to a new deploy too, however soon their attempt ends.
    pub fn note_deploy(&mut self, began: Instant) {
        if self.deploy.replace(began) != Some(began) {
            let under_way = self.charts.values_mut().filter(|it| it.work == Work::UnderWay);
            under_way.for_each(|it| it.overlapped = Some(began));
        }
    }

    /// Only `Unknown` enters a chart, so that a late pass does not bring back one that is forgotten.
    pub fn note_work(&mut self, chart: &ChartName, work: Work) {
        if work == Work::Unknown || self.charts.contains_key(chart) {
            self.charts.entry(chart.clone()).or_default().work = work;
        }
    }

    /// Says what a revision of `chart` that is held up would drop. True if that is news.
    pub fn offer(&mut self, chart: &ChartName, ids: BTreeSet<ObjectId>) -> bool {
        self.charts.get_mut(chart).is_some_and(|it| std::mem::replace(&mut it.offered, ids) != it.offered)
    }

    /// Says whether a pass that `began` then found the chart deployed. True if that is news.
    pub fn set_deployed(&mut self, chart: &ChartName, began: Instant, is_deployed: bool) -> bool {
        let progress = self.charts.entry(chart.clone()).or_default();
        let is_news = progress.passed < progress.changed || progress.is_deployed != is_deployed;
        (progress.passed, progress.is_deployed) = (Some(began), is_deployed);
        if is_deployed || progress.passed < progress.changed {
            progress.offered.clear();
        }
        self.unread.as_mut().is_some_and(|unread| unread.remove(chart)) || is_news
    }

    pub fn forget(&mut self, chart: &ChartName) -> bool {
        self.unread.as_mut().map(|unread| unread.remove(chart));
        self.charts.remove(chart).is_some()
    }

    pub(super) fn settle(&mut self) {
        self.charts.values_mut().for_each(|it| (it.changed, it.work) = (None, Work::AtRest));
    }

    /// Whether it is known which charts there are, and which of them are under way.
    pub fn is_known(&self) -> bool {
        self.unread.is_some() && self.charts.values().all(|it| it.work != Work::Unknown)
    }

    pub fn has_changed_since(&self, chart: &ChartName, since: Instant) -> bool {
        self.charts.get(chart).is_some_and(|it| it.changed > Some(since))
    }

    pub(super) fn has_unseen_change(&self, chart: &ChartName) -> bool {
        self.charts.get(chart).is_some_and(|it| it.passed < it.changed)
    }

    pub(super) fn is_deployed(&self, chart: &ChartName) -> bool {
        self.charts.get(chart).is_some_and(|it| it.is_deployed && it.passed >= it.changed)
    }

    pub(super) fn would_drop(&self, chart: &ChartName, id: &ObjectId) -> bool {
        self.charts.get(chart).is_some_and(|it| it.offered.contains(id))
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &ChartName> {
        self.charts.keys()
    }

    /// The charts that have changed since `began`, were being deployed then, or are now.
    pub(super) fn at_work_since(&self, began: Instant) -> impl Iterator<Item = &ChartName> {
        let belongs = move |it: &ChartProgress| {
            it.changed.max(it.overlapped) >= Some(began) || it.work == Work::UnderWay
        };
        self.charts.iter().filter(move |(_, it)| belongs(it)).map(|(chart, _)| chart)
    }
}
