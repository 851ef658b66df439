//! The reports, and who waits for whom by `manifestd.io/depends-on`.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use tokio::time::Instant;

use super::{Report, State};
use crate::manifest::RelPath;
use crate::ownership::TrialKind;
use crate::runtime::StatusReason;
use crate::subject::{Dependency, Subject};

/// Why a subject cannot start.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Blocked {
    #[error("waiting for {0}, which is not Ready")]
    NotReady(Subject),
    #[error("waiting for {0}, which does not exist; add it, or correct manifestd.io/depends-on")]
    Unknown(Dependency),
    #[error("dependency cycle: {}; remove one manifestd.io/depends-on", .0.iter().map(Subject::to_string).collect::<Vec<_>>().join(" -> "))]
    Cycle(Vec<Subject>),
}

#[derive(Default)]
pub(super) struct Reports {
    pub reports: BTreeMap<Subject, Arc<Report>>,
    /// The generation of each HelmChart as a file last applied it. A report on an older one is stale.
    pub applied_charts: BTreeMap<Subject, i64>,
    /// The same for the checksum of its annotations, with the time at which that was known to be in the cluster.
    pub annotations: BTreeMap<Subject, (String, Instant)>,
    pub dependencies: BTreeMap<Subject, BTreeSet<Dependency>>,
    /// The addon at each path.
    files: BTreeMap<RelPath, Subject>,
    /// When each subject last became Ready, or began some work.
    pub steps: BTreeMap<Subject, tokio::time::Instant>,
    /// What each trial waits for, with the health of the workloads.
    pub awaited: Vec<(TrialKind, Vec<Arc<Report>>)>,
    pub addons_listed: bool,
    pub charts_listed: bool,
}

impl Reports {
    pub fn insert(&mut self, report: Report) {
        let subject = report.subject();
        self.remove(&subject);
        self.files.extend(report.file.as_deref().map(|file| (file.into(), subject.clone())));
        self.reports.insert(subject, report.into());
    }

    pub fn remove(&mut self, subject: &Subject) -> Option<Arc<Report>> {
        let report = self.reports.remove(subject)?;
        if let Some(path) = report.file.as_deref().map(RelPath::from)
            && self.files.get(&path) == Some(subject)
        {
            self.files.remove(&path);
        }
        Some(report)
    }

    pub fn subjects(&self) -> impl Iterator<Item = &Subject> {
        self.reports
            .keys()
            .chain(self.applied_charts.keys().filter(|chart| !self.reports.contains_key(chart)))
    }

    /// The report on `subject`, or a pending one if the chart controller has not caught up with a file.
    pub fn current(&self, subject: &Subject) -> Option<Arc<Report>> {
        let report = self.reports.get(subject);
        let (Subject::Chart(chart), Some(&applied)) = (subject, self.applied_charts.get(subject)) else {
            return report.cloned();
        };
        let is_fresh = |report: &&Arc<Report>| {
            let annotations = report.annotations.as_ref().zip(self.annotations.get(subject));
            report.state == State::Unmanaged
                || (report.generation >= Some(applied)
                    && annotations.is_none_or(|(own, (live, _))| own == live))
        };
        Some(report.filter(is_fresh).cloned().unwrap_or_else(|| {
            Arc::new(Report {
                reason: StatusReason::Pending,
                message: "the HelmChart was just applied".into(),
                ..Report::of_chart(chart)
            })
        }))
    }

    pub fn is_settled(&self, report: &Report) -> bool {
        !report.busy
            && (!report.state.is_finding() || report.permanent || self.waits_in_vain(&report.subject()))
    }

    /// The addon at `path`, or those in that folder that are in use, but for `asker` and the file that declares it.
    fn addons_at(&self, path: &RelPath, asker: &Subject) -> Vec<Subject> {
        if let Some(addon) = self.files.get(path) {
            return vec![addon.clone()];
        }
        let (first, name) = (RelPath::from(&*format!("{path}/")), asker.to_string());
        let within = self.files.range(first..).take_while(|(file, _)| file.is_within(path));
        let counts = |addon: &&Subject| {
            *addon != asker
                && self.reports.get(addon).is_some_and(|it| !it.is_set_aside() && !it.charts.contains(&name))
        };
        within.map(|(_, addon)| addon).filter(counts).cloned().collect()
    }

    fn named_by(&self, subject: &Subject) -> Vec<Subject> {
        let resolve = |dependency: &Dependency| match dependency {
            Dependency::Subject(other) => vec![other.clone()],
            Dependency::Path(path) => self.addons_at(path, subject),
        };
        self.dependencies.get(subject).into_iter().flatten().flat_map(resolve).collect()
    }

    /// What `subject` names, and the charts of the addons among those: such an addon is done once they are.
    fn needs(&self, subject: &Subject) -> Vec<Subject> {
        let named = self.named_by(subject);
        let reports = named.iter().filter_map(|other| self.reports.get(other));
        let charts = reports.flat_map(|report| &report.charts).filter_map(|chart| chart.parse().ok());
        let is_ours =
            |chart: &Subject| self.reports.get(chart).is_none_or(|report| report.state != State::Unmanaged);
        named.iter().cloned().chain(charts.filter(|chart| chart != subject && is_ours(chart))).collect()
    }

    pub(super) fn dependents(&self, subject: &Subject) -> Vec<Subject> {
        self.dependencies.keys().filter(|other| self.needs(other).contains(subject)).cloned().collect()
    }

    /// Those that depend on a folder with the file of `report`.
    pub(super) fn dependents_of_folders(&self, report: &Report) -> impl Iterator<Item = &Subject> + use<'_> {
        let file = report.file.as_deref().map(RelPath::from);
        let has_it = move |dependency: &Dependency| matches!((dependency, &file), (Dependency::Path(folder), Some(file)) if file != folder && file.is_within(folder));
        self.dependencies.iter().filter(move |(_, on)| on.iter().any(&has_it)).map(|(subject, _)| subject)
    }

    /// Also by way of others.
    pub(super) fn depends_on(&self, subject: &Subject, other: &Subject) -> bool {
        let mut seen = BTreeSet::new();
        let mut next = self.needs(subject);
        while let Some(need) = next.pop() {
            if seen.insert(need.clone()) {
                next.extend(self.needs(&need));
            }
        }
        seen.contains(other)
    }

    pub(super) fn blocked(&self, subject: &Subject) -> Option<Blocked> {
        let is_dangling = |it: &&Dependency| matches!(it, Dependency::Path(path) if self.addons_at(path, subject).is_empty());
        let dangling = self.dependencies.get(subject)?.iter().find(is_dangling);
        let unmet = self.needs(subject).into_iter().find_map(|need| match self.current(&need) {
            Some(report) => (!report.satisfies_dependents()).then_some(Blocked::NotReady(need)),
            None => Some(Blocked::Unknown(Dependency::Subject(need))),
        });
        self.cycle_through(subject).map(Blocked::Cycle).or(dangling.cloned().map(Blocked::Unknown)).or(unmet)
    }

    /// Whether `subject` waits for something that has failed for good.
    pub(super) fn waits_in_vain(&self, subject: &Subject) -> bool {
        let mut seen = BTreeSet::new();
        let mut next = self.needs(subject);
        while let Some(need) = next.pop() {
            match self.current(&need) {
                Some(report) if report.state == State::Failed && report.permanent && !report.busy => {
                    return true;
                }
                Some(report) if report.state == State::Pending && seen.insert(need.clone()) => {
                    next.extend(self.needs(&need));
                }
                _ => {}
            }
        }
        false
    }

    fn cycle_through(&self, start: &Subject) -> Option<Vec<Subject>> {
        self.dependencies.get(start)?;
        let mut reached_from = BTreeMap::new();
        let mut frontier = VecDeque::from([start.clone()]);
        while let Some(here) = frontier.pop_front() {
            for next in self.needs(&here).into_iter().chain(self.waiting_file_of(&here, start)) {
                if next == *start {
                    let back = std::iter::successors(Some(&here), |step| reached_from.get(*step));
                    let mut cycle: Vec<_> = [start].into_iter().chain(back).cloned().collect();
                    cycle.reverse();
                    return Some(cycle);
                }
                if !reached_from.contains_key(&next) {
                    reached_from.insert(next.clone(), here.clone());
                    frontier.push_back(next);
                }
            }
        }
        None
    }

    /// A chart cannot exist before the addon that declares it is applied, unless that addon names it itself.
    fn waiting_file_of(&self, chart: &Subject, start: &Subject) -> Option<Subject> {
        if !matches!(chart, Subject::Chart(_)) || chart == start {
            return None;
        }
        let name = chart.to_string();
        let declares = |addon| self.reports.get(addon).is_some_and(|report| report.charts.contains(&name));
        self.dependencies
            .keys()
            .find(|addon| declares(*addon) && !self.named_by(addon).contains(chart))
            .cloned()
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Board, Kind, Report};
    use super::*;

    fn subject(text: &str) -> Subject {
        text.parse().unwrap()
    }

    fn depend(board: &Board, from: &str, on: &str) -> Result<(), Blocked> {
        board.check_dependencies(&subject(from), &[on.parse().unwrap()].into())
    }

    #[test]
    fn an_addon_is_done_when_its_charts_are() {
        let queue = crate::runtime::Queue::default();
        let board = Board::new(queue.clone(), Default::default());
        assert_eq!(
            depend(&board, "addon/app", "addon/db"),
            Err(Blocked::Unknown("addon/db".parse().unwrap()))
        );
        let charts = vec!["helmchart/ns/db".into()];
        board.publish(Report { name: "db".into(), state: State::Ready, charts, ..Report::default() });
        board.expect_chart(crate::subject::ChartName::new("ns", "db"), 2);
        board.publish(Report { name: "app".into(), file: Some("app.yaml".into()), ..Report::default() });
        let chart =
            Report { kind: Kind::HelmChart, namespace: "ns".into(), name: "db".into(), ..Report::default() };
        board.publish(Report { state: State::Ready, generation: Some(1), ..chart.clone() });
        assert_eq!(
            depend(&board, "addon/app", "addon/db"),
            Err(Blocked::NotReady(subject("helmchart/ns/db")))
        );
        assert!(queue.busy().is_empty());
        board.publish(Report { state: State::Ready, generation: Some(2), ..chart });
        assert_eq!(queue.busy(), [crate::ownership::Owner::File("app.yaml".into())].into());
        assert_eq!(depend(&board, "addon/app", "addon/db"), Ok(()));
    }

    #[test]
    fn a_path_stands_for_its_addon_and_a_folder_for_those_in_use() {
        let board = Board::new(Default::default(), Default::default());
        let publish = |name: &str, file: &str, state| {
            board.publish(Report { name: name.into(), file: Some(file.into()), state, ..Report::default() })
        };
        publish("db", "infra/db.sops.yaml", State::Ready);
        publish("infra-db", "infra/db.yaml", State::Pending);
        publish("app", "infra/app.yaml", State::Pending);
        publish("near", "infra-2/db.yaml", State::Pending);
        assert_eq!(depend(&board, "addon/app", "infra/db.sops.yaml"), Ok(()));
        for on in ["infra/db.yaml", "infra/"] {
            assert_eq!(depend(&board, "addon/app", on), Err(Blocked::NotReady(subject("addon/infra-db"))));
        }
        publish("infra-db", "infra/db.yaml", State::Disabled);
        assert_eq!(depend(&board, "addon/app", "infra/"), Ok(()));
        assert!(board.depends_on(&subject("addon/app"), &subject("addon/db")));
        board.remove(&subject("addon/db"));
        for on in ["infra/db.sops.yaml", "infra/", "inf/"] {
            assert_eq!(depend(&board, "addon/app", on), Err(Blocked::Unknown(on.parse().unwrap())));
        }
    }

    #[test]
    fn a_cycle_is_spelled_out() {
        let board = Board::new(Default::default(), Default::default());
        depend(&board, "addon/a", "helmchart/ns/b").unwrap_err();
        depend(&board, "helmchart/ns/b", "addon/c").unwrap_err();
        let cycle = depend(&board, "addon/c", "addon/a").unwrap_err().to_string();
        assert!(cycle.contains("addon/c -> addon/a -> helmchart/ns/b -> addon/c"), "{cycle}");
    }
}
