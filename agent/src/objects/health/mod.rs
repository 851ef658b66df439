//! Whether a live object works, and if not, why. For `manifestd.io/wait` and `manifestd wait --healthy`.

mod boot;
mod judge;
mod pods;

use std::time::Duration;

use serde_json::Value;

pub use self::boot::Boot;
pub use self::judge::{Health, judge};
use super::tracking::tracker::DriftTracker;
use super::{ApplyTarget, Writer};
use crate::cluster::{ApiError, Cluster, Filter, Resource, fields};
use crate::manifest::{ObjectId, kinds};
use crate::redact::Redactor;
use crate::runtime::{Requeue, concurrently};
use crate::text::brief;

/// The pause where no watch tells when to look again.
const UNWATCHED: Duration = Duration::from_secs(2);

/// An object to judge.
pub struct Workload {
    pub resource: Resource,
    pub id: ObjectId,
    /// The cluster removes it once it has run.
    pub may_be_gone: bool,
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

/// The health of each of `targets`. The owner gets another pass when one that is not healthy changes, or its pods do.
/// `rolls_back` says that the answer decides on a rollback.
pub async fn assess(
    writer: &Writer<'_>,
    targets: &[ApplyTarget<'_>],
    rolls_back: bool,
    requeue: &mut Requeue,
) -> Vec<Health> {
    let workload = |target: &ApplyTarget<'_>| Workload {
        resource: target.resource.clone(),
        id: target.id.clone(),
        may_be_gone: target.cleans_up_after_itself(),
    };
    let workloads: Vec<_> = targets.iter().map(workload).collect();
    let trust = if rolls_back { Trust::OnceSteady } else { Trust::Status };
    let (mut verdicts, look_again) = examine(writer.cluster, writer.tracker, &workloads, trust).await;
    if let Some(pause) = look_again {
        requeue.after(pause);
    }
    // Controllers and the kubelet quote what they were given.
    for (target, verdict) in targets.iter().zip(&mut verdicts) {
        if let Health::Progressing(why) | Health::Failed(why) = verdict {
            *why = Redactor::for_declared(target.object).redact(why);
        }
    }
    verdicts
}

/// The health of each of `workloads`, and when to look again even if `tracker` hears nothing.
/// Its reasons can quote secrets.
pub async fn examine(
    cluster: &Cluster,
    tracker: &DriftTracker,
    workloads: &[Workload],
    trust: Trust<'_>,
) -> (Vec<Health>, Option<Duration>) {
    for Workload { resource, id, .. } in workloads {
        tracker.watch(resource, id, None);
        tracker.set_eager(id, true);
    }
    let looks = concurrently(workloads, |workload| {
        Box::pin(async move {
            let mut look = Look { cluster, related: Vec::new(), again: None };
            let health = look.at(workload, trust).await.unwrap_or_else(|error| {
                look.again = Some(UNWATCHED);
                Health::Progressing(format!("cannot be read: {error}"))
            });
            let is_unhealthy = health != Health::Healthy;
            tracker.set_eager(&workload.id, is_unhealthy);
            tracker.follow_related(&workload.id, if is_unhealthy { look.related } else { Vec::new() });
            (health, look.again.or((is_unhealthy && !workload.resource.watchable).then_some(UNWATCHED)))
        })
    });
    let (verdicts, pauses): (_, Vec<_>) = looks.await.into_iter().unzip();
    (verdicts, pauses.into_iter().flatten().min())
}

/// One look at one object.
struct Look<'a> {
    cluster: &'a Cluster,
    /// The other objects that were read.
    related: Vec<(Resource, Filter)>,
    again: Option<Duration>,
}

impl Look<'_> {
    async fn at(&mut self, workload: &Workload, trust: Trust<'_>) -> Result<Health, ApiError> {
        let Workload { resource, id, may_be_gone } = workload;
        let live = match self.cluster.get(&resource.path_of(id)).await? {
            Some(live) => live,
            None if *may_be_gone => return Ok(Health::Healthy),
            None => return Ok(Health::Progressing("it does not exist".into())),
        };
        // Someone will start it later, so it says nothing of the boot.
        let is_parked = matches!(trust, Trust::SinceBoot(_)) && live["spec"]["suspend"] == true;
        let (why, kind): (_, fn(String) -> Health) = match judge(&live) {
            health if !is_workload(id) => return Ok(health),
            _ if is_parked => return Ok(Health::Healthy),
            Health::Healthy if matches!(trust, Trust::Status) || id.is(kinds::JOB) => {
                return Ok(Health::Healthy);
            }
            Health::Healthy => {
                return Ok(self.doubt(id, &live, trust).await?.map_or(Health::Healthy, Health::Progressing));
            }
            Health::Progressing(why) => (why, Health::Progressing),
            Health::Failed(why) => (why, Health::Failed),
        };
        // The verdict stands without its cause, as for an agent that may not read pods.
        Ok(kind(match self.cause(id, &live).await {
            Ok(Some(cause)) => format!("{}: {}", why.trim_end_matches('.'), brief(&cause, 350)),
            _ => why,
        }))
    }

    /// What speaks against a workload whose status is healthy.
    async fn doubt(
        &mut self,
        id: &ObjectId,
        live: &Value,
        trust: Trust<'_>,
    ) -> Result<Option<String>, ApiError> {
        let all = self.pods(id, live).await?;
        let now = self.cluster.clock().now();
        let running: Vec<_> = all.iter().filter(|pod| pods::is_active(pod)).collect();
        if let Trust::SinceBoot(boot) = trust {
            let ready = running.iter().filter(|pod| pods::is_ready(pod)).count();
            let wanted = pods::wanted(live);
            if ready < wanted && (boot.is_a_node() || !all.is_empty()) {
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

    /// Why a workload is not healthy, in the words of its pods or its controller.
    async fn cause(&mut self, id: &ObjectId, live: &Value) -> Result<Option<String>, ApiError> {
        if let Some(failure) = pods::condition(live, "ReplicaFailure", "True") {
            return Ok(Some(format!("its pods cannot be created: {}", pods::words(failure))));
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
        Ok(last.map(pods::words))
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
