//! How the node that runs Helm speaks for one chart: its status, events and log.

use indexmap::IndexMap;
use serde_json::Value;
use tracing::{debug, info, warn};

use super::ChartStatus;
use super::attempt::AttemptLog;
use crate::cluster::{Cluster, Event, Events, Regarding, fields};
use crate::helm::helmchart::{WRITER, path_of};
use crate::helm::spec::API_VERSION;
use crate::manifest::Directives;
use crate::nodes::Peers;
use crate::objects::ObjectChange;
use crate::runtime::{Failure, Note, Result, RetryClass, StatusReason};
use crate::schemas::Crds;
use crate::status::{Board, Metrics, Report, State};
use crate::subject::ChartName;
use crate::suspension::Suspension;
use crate::text::some_of;

/// Where statuses, events and figures go.
#[derive(Clone, Copy)]
pub struct Outlets<'a> {
    pub node_name: &'a str,
    pub cluster: &'a Cluster,
    pub crds: &'a Crds,
    pub events: &'a Events,
    pub board: &'a Board,
    pub peers: &'a Peers,
    pub metrics: &'a Metrics,
}

pub struct Reporter<'a> {
    pub outlets: Outlets<'a>,
    pub name: &'a ChartName,
    pub chart: Value,
    pub status: ChartStatus,
    pub attempt: AttemptLog<'a>,
    /// As the pass found it.
    pub before: ChartStatus,
    /// Its namespace is being deleted, and takes no events.
    pub namespace_is_terminating: bool,
}

impl<'a> Reporter<'a> {
    pub fn new(outlets: Outlets<'a>, name: &'a ChartName, chart: Value, attempt: AttemptLog<'a>) -> Self {
        let before = ChartStatus::of(&chart);
        let mut status = before.clone();
        status.observed_generation = fields::generation(&chart);
        status.node = Some(outlets.node_name.into());
        status.observed_annotations = Some(Directives::checksum(&chart["metadata"]));
        status.notes.clear();
        Self { outlets, name, chart, status, attempt, before, namespace_is_terminating: false }
    }

    /// Whether the chart has failed, and was not edited since.
    pub fn is_retrying(&self) -> bool {
        self.before.state() == State::Failed && self.before.is_about(&self.chart)
    }

    /// Says what is about to happen. A failure that is only being retried stays in the status.
    pub async fn announce(&mut self, reason: StatusReason, message: &str) -> Result<()> {
        info!("{message}");
        if !fields::is_terminating(&self.chart) {
            self.attempt.begin().await?;
        }
        if !self.is_retrying() {
            self.status.set_not_ready(reason, message);
        }
        self.outlets.metrics.helm_operations.inc();
        self.write().await
    }

    /// Goes first, so that whatever is created for the Job is cleaned up later.
    pub async fn announce_job(&mut self, job: &str) -> Result<()> {
        self.status.set_job(Some(job.into()));
        self.announce(StatusReason::JobRunning, &format!("starting the Job {job}")).await?;
        self.emit(Event::normal("ApplyJob", format!("creating the Job {job}")));
        Ok(())
    }

    pub fn fail(&mut self, failure: &Failure) {
        match failure.retry_class {
            _ if self.status.summary() == (&failure.reason, &failure.message) => {}
            RetryClass::Waiting => info!("{failure}"),
            _ => {
                warn!(object = failure.problems.first().map(|problem| problem.object.as_str()), "{failure}");
                self.emit(Event::warning(&failure.reason, &failure.message));
            }
        }
        self.status.set_failure(failure);
    }

    pub async fn write(&mut self) -> Result<()> {
        self.status.write(self.outlets.cluster, self.outlets.crds, self.name, &mut self.chart).await?;
        let suspended_until = Suspension::of(&self.chart).and_then(|terms| terms.until);
        self.outlets.board.publish(Report { suspended_until, ..self.status.report(self.name) });
        Ok(())
    }

    pub async fn patch(&self, patch: &Value) -> Result<()> {
        match self.outlets.cluster.patch(&path_of(self.name), WRITER, patch).await {
            // That brings on another pass.
            Err(error) if error.is_conflict() => {
                Err(Failure::new(RetryClass::Outage, StatusReason::Pending, "the HelmChart just changed"))
            }
            Err(error) if error.is_not_found() && fields::is_terminating(&self.chart) => Ok(()),
            patched => Ok(patched.map(drop)?),
        }
    }

    pub fn emit(&self, event: Event) {
        let (ChartName { namespace, name }, uid) = (self.name.clone(), fields::uid(&self.chart).into());
        if !self.namespace_is_terminating {
            self.outlets.events.emit(
                Regarding { api_version: API_VERSION.into(), kind: "HelmChart".into(), namespace, name, uid },
                event,
            );
        }
    }

    /// Logs what was kept or left out. Many objects of one kind share a line.
    pub fn tell(&self, notes: &[Note]) {
        const MOST_APART: usize = 2;
        let mut by_kind = IndexMap::<_, Vec<_>>::new();
        for note in notes {
            by_kind.entry(note.object.split(' ').next()).or_default().push(note);
        }
        for alike in by_kind.into_values() {
            if alike.len() <= MOST_APART {
                for note in alike {
                    warn!(object = note.object, "{note}");
                    self.emit(Event::warning("LeftAlone", note.to_string()));
                }
                continue;
            }
            alike.iter().for_each(|note| debug!(object = note.object, "{note}"));
            let others = some_of(alike[1..].iter().map(|note| &note.object), Note::MOST);
            let message = format!("{}; {} more are left alone too: {others}", alike[0], alike.len() - 1);
            warn!("{message}");
            self.emit(Event::warning("LeftAlone", message));
        }
    }

    /// Puts `notes` in the status, and logs those that it did not have.
    pub fn note(&mut self, notes: Vec<Note>) {
        for note in notes.iter().filter(|note| !self.before.notes.contains(note)) {
            info!(object = note.object, "{note}");
        }
        self.status.notes.extend(notes);
    }

    pub fn tell_changes(&self, changes: &[ObjectChange]) {
        changes.iter().for_each(|change| change.tell_object(self.outlets.events, self.name));
        changes
            .iter()
            .filter_map(|change| change.tell(self.outlets.metrics))
            .for_each(|event| self.emit(event));
    }
}
