//! Reads an object and what else [`judge`] needs, and asks its pods and events for the cause of any trouble.

use std::time::Duration;

use serde_json::Value;
use tokio::sync::OnceCell;

use super::boot::Boot;
use super::judge::{Expected, Surroundings, judge};
use super::verdict::Health;
use super::{builtin, conventions, pods, status};
use crate::cluster::{ApiError, Cluster, Filter, Resource, fields};
use crate::manifest::{ObjectId, kinds};
use crate::text::brief;

/// The pause where no watch tells when to look again.
pub const UNWATCHED: Duration = Duration::from_secs(2);

/// An object to judge.
pub struct Workload {
    pub resource: Resource,
    pub id: ObjectId,
    pub expected: Expected,
}

/// How far the status of a healthy workload is believed.
#[derive(Clone, Copy)]
pub enum Trust<'a> {
    Status,
    /// Its containers must have stayed up for a moment: one that crashes is ready until it does.
    OnceSteady,
    /// Also, its pods must bear the status out, with news from after this boot.
    SinceBoot(&'a Boot),
}

/// The kinds that run pods.
pub fn is_workload(id: &ObjectId) -> bool {
    matches!(
        (&*id.group, &*id.kind),
        ("apps", "Deployment" | "DaemonSet" | "StatefulSet" | "ReplicaSet") | ("batch", "Job") | ("", "Pod")
    )
}

/// One look at one object.
pub struct Look<'a> {
    pub cluster: &'a Cluster,
    /// What the CRD of its kind says. The objects of one kind share it, so that it is read once.
    pub is_status_promised: &'a OnceCell<bool>,
    /// The other objects that were read.
    pub related: Vec<(Resource, Filter)>,
    pub again: Option<Duration>,
}

impl Look<'_> {
    pub async fn at(&mut self, workload: &Workload, trust: Trust<'_>) -> Result<Health, ApiError> {
        let Workload { resource, id, expected } = workload;
        let Some(live) = self.cluster.get(&resource.path_of(id)).await? else {
            return Ok(judge(None, expected, Surroundings::default()));
        };
        let health = judge(Some(&live), expected, self.surroundings(workload, &live).await?);
        if health.trouble().is_some() {
            // The verdict stands without its cause, as for an agent that may not read pods.
            return Ok(match self.cause(id, &live).await {
                Ok(Some(cause)) => {
                    health.reworded(|why| format!("{}: {}", why.trim_end_matches('.'), brief(&cause, 350)))
                }
                _ => health,
            });
        }
        if !is_workload(id) || id.is(kinds::JOB) || matches!(trust, Trust::Status) {
            return Ok(health);
        }
        Ok(self.doubt(workload, &live, trust).await?.map_or(health, Health::Progressing))
    }

    /// Reads only what can change the verdict.
    async fn surroundings(&mut self, workload: &Workload, live: &Value) -> Result<Surroundings, ApiError> {
        let Workload { resource, id, expected } = workload;
        let mut surroundings = Surroundings::default();
        if expected.wait_for.is_some() {
            return Ok(surroundings);
        }
        let may_be_custom = id.group.contains('.') && fields::generation(live).is_some();
        if may_be_custom && status::is_blank(&live["status"]) {
            let cluster = self.cluster;
            let read = async || {
                let path = Resource::crds().path(None, &format!("{}.{}", resource.plural, resource.group));
                let version = resource.api_version.rsplit('/').next().unwrap_or_default();
                let crd = cluster.get(&path).await?;
                Ok::<_, ApiError>(crd.is_some_and(|crd| conventions::promises_status(&crd, version)))
            };
            surroundings.is_status_promised = *self.is_status_promised.get_or_try_init(read).await?;
        }
        if id.is(kinds::CLAIM)
            && let Some(name) = builtin::class_of_unused_claim(live)
        {
            let classes = Resource::global("storage.k8s.io/v1", "StorageClass", "storageclasses");
            let class = self.cluster.get(&classes.path(None, name)).await?;
            surroundings.binds_late =
                class.is_some_and(|it| it["volumeBindingMode"] == "WaitForFirstConsumer");
            self.related.push((classes, Filter::default()));
        }
        Ok(surroundings)
    }

    /// What speaks against a workload whose status is healthy.
    async fn doubt(
        &mut self,
        Workload { id, expected, .. }: &Workload,
        live: &Value,
        trust: Trust<'_>,
    ) -> Result<Option<String>, ApiError> {
        let all = self.pods(id, live).await?;
        let now = self.cluster.clock().now();
        let running: Vec<_> = all.iter().filter(|pod| pods::is_active(pod)).collect();
        if let Trust::SinceBoot(boot) = trust {
            let ready = running.iter().filter(|pod| pods::is_ready(pod)).count();
            let wanted = usize::try_from(builtin::wanted_pods(live)).unwrap_or(0);
            let needs_all = expected.wait_for.is_none() && (boot.is_a_node() || !all.is_empty());
            if ready < wanted && needs_all {
                let cause = self.cause(id, live).await?.map(|cause| format!(": {}", brief(&cause, 350)));
                return Ok(Some(format!("{ready} of {wanted} pods are ready{}", cause.unwrap_or_default())));
            } else if let Some(why) = running.iter().find_map(|pod| boot.doubt(pod, now)) {
                self.again = Some(UNWATCHED);
                return Ok(Some(why));
            }
        }
        let unproven = running.iter().filter_map(|pod| pods::unproven(pod, now)).max();
        self.again = unproven.as_ref().map(|(left, _)| *left);
        Ok(unproven.map(|(_, why)| why))
    }

    /// Why a workload or a claim is not healthy, in the words of its pods or its controller.
    async fn cause(&mut self, id: &ObjectId, live: &Value) -> Result<Option<String>, ApiError> {
        if id.is(kinds::CLAIM) {
            return self.last_warning(id, live).await;
        }
        if !is_workload(id) {
            return Ok(None);
        }
        if let Some(failure) = status::condition(live, "ReplicaFailure", "True") {
            return Ok(Some(format!("its pods cannot be created: {}", status::words(failure))));
        }
        let all = self.pods(id, live).await?;
        // Evicted pods stay around. Only those of a Job, or the pod itself, have ended for a reason that counts.
        let counts = |pod: &&Value| pods::is_active(pod) || &*id.group != "apps";
        let unhealthy = all
            .iter()
            .filter(counts)
            .filter(|pod| !pods::is_ready(pod) && pod["status"]["phase"] != "Succeeded");
        let Some(pod) = unhealthy.max_by_key(|pod| (pods::trouble(pod).is_some(), fields::created(pod)))
        else {
            // Other controllers than a Deployment's say only in events that they cannot create pods.
            return self.last_warning(id, live).await;
        };
        let trouble = match pods::trouble(pod) {
            Some(trouble) => Some(trouble),
            None => self.last_warning(id, pod).await?.or_else(|| pods::progress(pod)),
        };
        Ok(trouble.map(|trouble| format!("pod {}: {trouble}", fields::name(pod))))
    }

    async fn pods(&mut self, id: &ObjectId, live: &Value) -> Result<Vec<Value>, ApiError> {
        if &*id.kind == "Pod" {
            return Ok(vec![live.clone()]);
        }
        let Some(labels) = pods::selector(&live["spec"]["selector"]) else { return Ok(Vec::new()) };
        let filter = Filter { labels: Some(labels), ..Filter::default() };
        let mut all = self.list(id, Resource::namespaced("v1", "Pod", "pods"), filter).await?;
        all.retain(|pod| pods::may_belong_to(pod, live));
        Ok(all)
    }

    async fn last_warning(&mut self, id: &ObjectId, about: &Value) -> Result<Option<String>, ApiError> {
        let fields = Some(format!("type=Warning,involvedObject.uid={}", fields::uid(about)));
        let events = Resource::namespaced("v1", "Event", "events");
        let events = self.list(id, events, Filter { fields, ..Filter::default() }).await?;
        let last = events
            .iter()
            .max_by_key(|event| fields::time(&event["lastTimestamp"]).or(fields::created(event)));
        Ok(last.map(status::words))
    }

    /// In the namespace of `id`.
    async fn list(
        &mut self,
        id: &ObjectId,
        resource: Resource,
        filter: Filter,
    ) -> Result<Vec<Value>, ApiError> {
        let listed = self.cluster.list(&resource.collection(id.namespace.as_deref()), &filter).await?;
        self.related
            .push((resource, Filter { namespace: id.namespace.as_deref().map(Into::into), ..filter }));
        Ok(listed)
    }
}
