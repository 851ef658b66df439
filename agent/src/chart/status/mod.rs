//! A HelmChart's status: what `kubectl` shows, and what the other nodes report from.

pub mod attempt;
pub mod reporter;
pub mod upgraded;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::cluster::conditions::{Condition, Conditions, whole_seconds};
use crate::cluster::{ApiError, Cluster, fields};
use crate::helm::helmchart::{WRITER, path_of};
use crate::helm::lapsed::Lapsed;
use crate::helm::release::History;
use crate::helm::spec::Driver;
use crate::manifest::Directives;
use crate::objects::marks;
use crate::runtime::{Failure, Note, RetryClass, StatusReason};
use crate::schemas::Crds;
use crate::status::{Report, State};
use crate::subject::ChartName;

const MOST_PATCHES: usize = 100;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ChartStatus {
    pub observed_generation: Option<i64>,
    /// The checksum of the directives and patches that this is about. An older agent writes none.
    pub observed_annotations: Option<String>,
    conditions: Conditions,
    pub job_name: Option<String>,
    pub revision: Option<u64>,
    pub chart_version: Option<String>,
    pub release_namespace: Option<String>,
    pub release_driver: Option<Driver>,
    pub former_namespaces: Vec<String>,
    pub value_layers: Vec<String>,
    pub node: Option<String>,
    permanent: bool,
    pub next_retry: Option<Timestamp>,
    problems: Vec<Note>,
    pub notes: Vec<Note>,
    /// What the last operation kept or skipped.
    pub left_alone: Vec<Note>,
    /// What each patch did in the deployed revision.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub patches: Vec<Note>,
    /// From the last change of the chart's version.
    pub lapsed_values: Option<Lapsed>,
}

impl ChartStatus {
    pub fn of(chart: &Value) -> Self {
        let annotated =
            fields::annotation(chart, marks::STATUS).and_then(|text| serde_json::from_str(text).ok());
        annotated.or_else(|| Self::deserialize(&chart["status"]).ok()).unwrap_or_default()
    }

    fn set(&mut self, name: &str, holds: bool, reason: StatusReason, message: &str) {
        self.conditions.set(Condition::new(name, Some(holds), reason, message), self.observed_generation);
    }

    pub fn set_not_ready(&mut self, reason: StatusReason, message: &str) {
        self.set("Ready", false, reason, message);
        (self.permanent, self.next_retry) = (false, None);
        self.problems.clear();
    }

    pub fn set_ready(&mut self, message: &str) {
        self.set("Ready", true, StatusReason::Deployed, message);
        self.set_deployed();
        (self.permanent, self.next_retry) = (false, None);
        self.problems.clear();
    }

    /// Only this ends a failure.
    pub fn set_deployed(&mut self) {
        self.set("Failed", false, StatusReason::Deployed, "");
    }

    /// Whether it was written for `chart` as that is now.
    pub fn is_about(&self, chart: &Value) -> bool {
        self.observed_generation == fields::generation(chart)
            && self
                .observed_annotations
                .as_ref()
                .is_none_or(|it| *it == Directives::checksum(&chart["metadata"]))
    }

    pub fn is_uninstalling(&self) -> bool {
        [StatusReason::Uninstalling, StatusReason::UninstallFailed, StatusReason::UninstallHeld]
            .contains(self.summary().0)
    }

    pub fn note_history(&mut self, history: &History) {
        self.revision = history.number();
        self.chart_version = history.latest.as_ref().map(|latest| latest.body.chart_version());
    }

    pub fn set_suspended(&mut self, message: &str) {
        self.set_not_ready(StatusReason::Suspended, message);
    }

    pub fn set_failure(&mut self, failure: &Failure) {
        self.set_not_ready(failure.reason.clone(), &failure.message);
        if failure.retry_class != RetryClass::Waiting {
            self.set("Failed", true, failure.reason.clone(), &failure.message);
        }
        self.permanent = failure.is_permanent();
        self.problems = failure.problems.iter().take(Note::MOST).cloned().collect();
    }

    /// `left` is the drift that is not being repaired.
    pub fn set_drift(&mut self, left: &[Note]) {
        match left.first() {
            Some(first) => self.set("Drifted", true, StatusReason::DriftNotRepaired, &first.to_string()),
            None => self.conditions.remove("Drifted"),
        }
        self.notes.extend_from_slice(left);
    }

    /// `None` when no Job is used.
    pub fn set_job(&mut self, name: Option<String>) {
        match &name {
            Some(name) => {
                self.set("JobCreated", true, StatusReason::JobCreated, &format!("the Job {name} runs helm"))
            }
            None => self.conditions.remove("JobCreated"),
        }
        self.job_name = name;
    }

    /// The reason and message of the Ready condition.
    pub fn summary(&self) -> (&StatusReason, &str) {
        static PENDING: StatusReason = StatusReason::Pending;
        self.conditions
            .get("Ready")
            .map_or((&PENDING, "no node has run helm for it yet"), |c| (&c.reason, &c.message))
    }

    pub fn state(&self) -> State {
        let failure = self.conditions.get("Failed").filter(|failed| failed.holds());
        match self.conditions.get("Ready") {
            Some(ready) if ready.holds() => State::Ready,
            Some(ready) if ready.reason == StatusReason::Suspended => State::Suspended,
            Some(ready) if failure.is_some_and(|failure| failure.reason == ready.reason) => State::Failed,
            _ => State::Pending,
        }
    }

    pub fn report(&self, key: &ChartName) -> Report {
        let (state, (reason, message)) = (self.state(), self.summary());
        let failure = self.conditions.get("Failed").filter(|failed| failed.holds());
        let earlier = failure
            .filter(|_| state != State::Failed)
            .map(|failure| Note::new("the last failure", &failure.message));
        let lapsed = self.lapsed_values.iter().flat_map(Lapsed::notes);
        let since = if state == State::Failed { failure } else { self.conditions.get("Ready") };
        Report {
            state,
            reason: reason.clone(),
            message: message.into(),
            since: since.and_then(|condition| condition.last_transition_time),
            permanent: self.permanent,
            next_retry: self.next_retry,
            node: self.node.clone(),
            problems: self.problems.clone(),
            notes: self.notes.iter().chain(&self.left_alone).cloned().chain(lapsed).chain(earlier).collect(),
            patches: self.patches.clone(),
            annotations: self.observed_annotations.clone(),
            generation: self.observed_generation,
            revision: self.revision,
            value_layers: self.value_layers.clone(),
            ..Report::of_chart(key)
        }
    }

    /// Writes this to `chart` if it says anything new.
    pub async fn write(
        &mut self,
        cluster: &Cluster,
        crds: &Crds,
        key: &ChartName,
        chart: &mut Value,
    ) -> Result<(), ApiError> {
        let schemas = crds.installed().await;
        self.conditions.stamp(cluster.clock().now());
        self.notes.truncate(Note::MOST);
        self.left_alone.truncate(Note::MOST);
        self.patches.truncate(MOST_PATCHES);
        self.next_retry = self.next_retry.map(whole_seconds);
        let stored = Self::deserialize(&chart["status"]).unwrap_or_default();
        let said = |status: &Self| {
            let words = status
                .conditions
                .0
                .iter()
                .map(|c| (c.r#type.clone(), c.status.clone(), c.reason.clone(), c.message.clone()));
            (words.collect::<Vec<_>>(), status.job_name.clone())
        };
        let is_stored = match schemas.own_helm_chart {
            true => stored == *self,
            false => {
                !schemas.has_chart_status || stored.conditions.0.is_empty() || said(&stored) == said(self)
            }
        };
        if is_stored && Self::of(chart) == *self {
            return Ok(());
        }
        let path = path_of(key);
        let mut status = serde_json::to_value(&self).unwrap_or_default();
        drop_nulls(&mut status);
        let patch = json!([
            {"op": "test", "path": "/metadata/uid", "value": fields::uid(chart)},
            {"op": "add", "path": "/status", "value": status},
        ]);
        // Without a subresource, writing the status would raise the generation that it is about.
        let mut written = match schemas.has_chart_status {
            true => cluster.patch(&format!("{path}/status"), WRITER, &patch).await?,
            false => json!({"metadata": chart["metadata"]}),
        };
        let annotation = written["status"].get("observedGeneration").is_none().then(|| status.to_string());
        if annotation.as_deref() != fields::annotation(&written, marks::STATUS) {
            let patch =
                json!({"metadata": {"uid": fields::uid(chart), "annotations": {marks::STATUS: annotation}}});
            written = cluster.patch(&path, WRITER, &patch).await?;
        }
        // The spec stays the one that this pass began with.
        chart["status"] = written["status"].take();
        chart["metadata"]["annotations"][marks::STATUS] = annotation.into();
        Ok(())
    }
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(map) => {
            map.retain(|_, value| !value.is_null());
            map.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
