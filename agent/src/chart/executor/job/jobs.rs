//! The Jobs of one chart in the cluster: finding, starting and removing them.

use std::time::Duration;

use jiff::SignedDuration;
use serde_json::Value;

use super::cause::{FailedRun, pods};
use crate::cluster::{Cluster, Filter, MANAGER, Resource, fields};
use crate::digest::Digest;
use crate::helm::spec::Driver;
use crate::objects::health::may_belong_to;
use crate::runtime::{Failure, Result, StatusReason};
use crate::subject::ChartName;

pub(super) const CHART_LABEL: &str = "helmcharts.helm.cattle.io/chart";
pub(super) const FINGERPRINT: &str = "manifestd.io/job-inputs";
pub(super) const FOUND_REVISION: &str = "manifestd.io/found-revision";
/// On everything that is made for a Job: `NAMESPACE/NAME` of its chart.
pub(super) const MADE_FOR: &str = "manifestd.io/chart";
/// A pod that is this late in ending is on a node that has stopped.
const LATE: SignedDuration = SignedDuration::from_secs(30);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verb {
    Install,
    Delete,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Phase {
    /// Before its first run or between two, and why.
    NotRunning(String),
    Running,
    Complete,
    Failed,
}

pub struct Job {
    pub uid: String,
    pub fingerprint: String,
    /// The latest revision when it was created.
    pub found_revision: u64,
    pub phase: Phase,
    pub failed_run: Option<FailedRun>,
    pub age: Duration,
}

impl Job {
    pub fn is_finished(&self) -> bool {
        matches!(self.phase, Phase::Complete | Phase::Failed)
    }
}

/// The Jobs of one chart. They and their helpers have helm-controller's names.
#[derive(Clone, Copy)]
pub struct Jobs<'a> {
    pub cluster: &'a Cluster,
    pub namespace: &'a str,
    pub chart: &'a str,
}

pub(super) fn jobs() -> Resource {
    Resource::namespaced("batch/v1", "Job", "jobs")
}

impl<'a> Jobs<'a> {
    pub fn of(cluster: &'a Cluster, name: &'a ChartName) -> Self {
        Self { cluster, namespace: &name.namespace, chart: &name.name }
    }

    pub fn name(&self, verb: Verb) -> String {
        let mut name =
            format!("helm-{}-{}", if verb == Verb::Install { "install" } else { "delete" }, self.chart);
        // It becomes the value of a label.
        if name.len() > 63 {
            name = format!("{}-{}", crate::text::slug(&name, 54), Digest::of(&name).suffix());
        }
        name
    }

    /// The service account, its binding, the values and the chart content.
    pub(super) fn helpers(&self) -> [(Resource, String); 4] {
        let Self { namespace, chart, .. } = self;
        let bindings =
            Resource::global("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "clusterrolebindings");
        [
            (Resource::namespaced("v1", "ServiceAccount", "serviceaccounts"), format!("helm-{chart}")),
            (bindings, format!("helm-{namespace}-{chart}")),
            (Driver::Secret.resource(), format!("chart-values-{chart}")),
            (Resource::config_maps(), format!("chart-content-{chart}")),
        ]
    }

    pub(super) fn mark(&self) -> String {
        format!("{}/{}", self.namespace, self.chart)
    }

    /// Whether the agent or helm-controller made `live` for this chart.
    fn owns(&self, live: &Value) -> bool {
        let wrangler =
            |key| fields::annotation(live, &format!("objectset.rio.cattle.io/owner-{key}")).map(String::from);
        fields::annotation(live, MADE_FOR) == Some(&self.mark())
            || live["metadata"]["labels"][CHART_LABEL] == self.chart
            || (wrangler("name").as_deref() == Some(self.chart)
                && wrangler("namespace").as_deref() == Some(self.namespace)
                && wrangler("gvk").is_some_and(|kind| kind.ends_with("Kind=HelmChart")))
    }

    async fn pods(&self, verb: Verb) -> Result<Vec<Value>> {
        let labels = Some(format!("job-name={},{CHART_LABEL}={}", self.name(verb), self.chart));
        Ok(self
            .cluster
            .list(&pods().collection(Some(self.namespace)), &Filter { labels, ..Filter::default() })
            .await?)
    }

    pub async fn observe(&self, verb: Verb) -> Result<Option<Job>> {
        let job = self.cluster.get(&jobs().path(Some(self.namespace), &self.name(verb))).await?;
        let Some(job) = job.filter(|job| self.owns(job)) else { return Ok(None) };
        let mut pods = self.pods(verb).await?;
        // The pod of an earlier Job of this name can linger, and its failure is about other inputs.
        pods.retain(|pod| may_belong_to(pod, &job));
        let containers = || pods.iter().flat_map(|pod| fields::items(&pod["status"]["containerStatuses"]));
        let has = |kind: &str| {
            fields::items(&job["status"]["conditions"])
                .iter()
                .any(|c| c["type"] == kind && c["status"] == "True")
        };
        let phase = if has("Complete") {
            Phase::Complete
        } else if has("Failed") {
            Phase::Failed
        } else if containers().any(|container| container["state"]["running"].is_object()) {
            Phase::Running
        } else {
            let waiting = containers().find_map(|container| container["state"]["waiting"]["reason"].as_str());
            let mut conditions = pods.iter().flat_map(|pod| fields::items(&pod["status"]["conditions"]));
            let unscheduled =
                conditions.find(|c| c["type"] == "PodScheduled").and_then(|c| c["message"].as_str());
            let otherwise = if pods.is_empty() { "it has no pod yet" } else { "its pod is pending" };
            Phase::NotRunning(waiting.or(unscheduled).unwrap_or(otherwise).into())
        };
        let created = fields::created(&job).unwrap_or_default();
        Ok(Some(Job {
            uid: fields::uid(&job).into(),
            fingerprint: fields::annotation(&job, FINGERPRINT).unwrap_or_default().into(),
            found_revision: fields::annotation(&job, FOUND_REVISION)
                .and_then(|text| text.parse().ok())
                .unwrap_or(0),
            phase,
            failed_run: pods.iter().find_map(FailedRun::of),
            age: self.cluster.server_time().duration_since(created).unsigned_abs(),
        }))
    }

    /// Deletes the Job unless its container is running, and succeeds once no pod of it can run helm.
    pub async fn retire(&self, verb: Verb) -> Result<()> {
        let name = self.name(verb);
        let wait = |state| {
            Err(Failure::waiting(StatusReason::JobRunning, format!("the earlier Job {name} {state}")))
        };
        match self.observe(verb).await? {
            Some(job) if job.phase == Phase::Running => return wait("is running, and finishes first"),
            Some(job) => {
                drop(self.cluster.delete(&jobs().path(Some(self.namespace), &name), &job.uid, None).await?)
            }
            None => {}
        }
        let mut ending = false;
        for pod in self.pods(verb).await? {
            let path = pods().path(Some(self.namespace), fields::name(&pod));
            let held = self.cluster.delete(&path, fields::uid(&pod), None).await?;
            let could_run = pod["spec"]["nodeName"].is_string()
                && !matches!(pod["status"]["phase"].as_str(), Some("Succeeded" | "Failed"));
            let deadline = held.and_then(|held| fields::time(&held["metadata"]["deletionTimestamp"]));
            ending |= could_run
                && deadline
                    .is_some_and(|deadline| self.cluster.server_time().duration_since(deadline) < LATE);
        }
        if ending { wait("is being stopped") } else { Ok(()) }
    }

    /// Applies the helpers, then creates the Job, which comes last in `objects`.
    pub async fn start(&self, objects: &[Value]) -> Result<()> {
        for ((resource, name), object) in self.helpers().iter().zip(objects) {
            let path = resource.path(Some(self.namespace), name);
            match self.cluster.get(&path).await? {
                Some(live) if !self.owns(&live) => {
                    let message = format!(
                        "the Job needs the name of {}; rename one of the two",
                        resource.id_of_live(&live)
                    );
                    return Err(Failure::retry(StatusReason::JobFailed, message));
                }
                // Not an apply, which would leave the keys that helm-controller wrote.
                Some(live) if live["data"].is_object() => drop(self.cluster.replace(&path, object).await?),
                _ => drop(self.cluster.apply(&path, MANAGER, object).await?),
            }
        }
        if let Some(job) = objects.last() {
            self.cluster.create(&jobs().collection(Some(self.namespace)), job).await?;
        }
        Ok(())
    }

    /// Like `clean_up`, once no Job is running.
    pub async fn remove_all(&self) -> Result<()> {
        self.retire(Verb::Install).await?;
        self.retire(Verb::Delete).await?;
        self.clean_up().await
    }

    /// Deletes the Jobs and their helpers, among them a binding to cluster-admin.
    pub async fn clean_up(&self) -> Result<()> {
        let own_jobs = [Verb::Install, Verb::Delete].map(|verb| (jobs(), self.name(verb)));
        for (resource, name) in own_jobs.into_iter().chain(self.helpers()) {
            let path = resource.path(Some(self.namespace), &name);
            if let Some(live) = self.cluster.get(&path).await?.filter(|live| self.owns(live)) {
                self.cluster.delete(&path, fields::uid(&live), None).await?;
            }
        }
        Ok(())
    }
}
