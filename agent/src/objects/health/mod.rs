//! Whether a live object works, and if not, why. For `manifestd.io/wait`, trials, the gate and `status --health`.
//!
//! [`judge`] decides, and is pure. `look` fetches what it needs, and [`examine`] has the watches tell when to look again.

mod boot;
mod builtin;
mod conventions;
mod jobs;
mod judge;
mod look;
mod pods;
mod status;
mod stuck_pods;
#[cfg(test)]
mod tests;
mod verdict;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OnceCell;

pub use self::boot::Boot;
pub use self::jobs::follow_jobs;
pub use self::judge::{Expected, judge};
use self::look::{Look, UNWATCHED};
pub use self::look::{Trust, Workload, is_workload};
pub use self::pods::may_belong_to;
pub use self::stuck_pods::replace_stuck_pods;
pub use self::verdict::Health;
use super::target::cleans_up_after_itself;
use super::tracking::tracker::DriftTracker;
use super::{ApplyTarget, Writer};
use crate::cluster::Cluster;
use crate::manifest::{Object, ObjectId, kinds};
use crate::ownership::Claims;
use crate::redact::Redactor;
use crate::runtime::{Requeue, concurrently};

/// An object whose health counts for its owner's.
#[derive(Debug, Clone, PartialEq)]
pub struct Judged {
    pub api_version: Arc<str>,
    pub expected: Expected,
}

/// The workloads that an owner has applied, and whatever else of it has `manifestd.io/wait`.
pub fn judged_objects(claims: &Claims) -> BTreeMap<ObjectId, Judged> {
    let mut declared = HashMap::new();
    for object in claims.declared().iter().filter(|it| it.directives.wait || it.is(kinds::JOB)) {
        declared.extend(ObjectId::in_either_scope(object).map(|id| (id, object)));
    }
    let mut judged = BTreeMap::new();
    for (id, entry) in claims.tracked.0.iter().filter(|(_, entry)| !entry.is_dropped() && !entry.pending) {
        let object = declared.get(id).copied();
        // A HelmChart's `wait` is about its release, which answers for itself.
        let is_awaited = |it: &Object| !it.is(kinds::HELM_CHART) || it.directives.wait_for.is_some();
        if is_workload(id) || object.is_some_and(is_awaited) {
            let expected = Expected::of(object, entry);
            judged.insert(id.clone(), Judged { api_version: entry.api_version.clone(), expected });
        }
    }
    judged
}

/// Whether its owner has to watch `object` for the sake of its health, even if drift is off.
pub fn needs_watch(object: &Object) -> bool {
    object.directives.wait || object.is(kinds::STATEFUL_SET) || cleans_up_after_itself(object)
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
        expected: Expected::of(Some(target.object), &target.entry),
    };
    let workloads: Vec<_> = targets.iter().map(workload).collect();
    let trust = if rolls_back { Trust::OnceSteady } else { Trust::Status };
    let (verdicts, look_again) = examine(writer.cluster, writer.tracker, &workloads, trust).await;
    if let Some(pause) = look_again {
        requeue.after(pause);
    }
    // Controllers and the kubelet quote what they were given.
    let masked = |(target, verdict): (&ApplyTarget<'_>, Health)| {
        verdict.reworded(|why| Redactor::for_declared(target.object).redact(why))
    };
    targets.iter().zip(verdicts).map(masked).collect()
}

/// The health of each of `workloads`, and when to look again even if `tracker` hears nothing.
/// Its reasons can quote secrets.
pub async fn examine(
    cluster: &Cluster,
    tracker: &DriftTracker,
    workloads: &[Workload],
    trust: Trust<'_>,
) -> (Vec<Health>, Option<Duration>) {
    let mut promises = HashMap::new();
    for Workload { resource, id, .. } in workloads {
        tracker.watch(resource, id, None);
        tracker.set_eager(id, true);
        promises.insert(resource, OnceCell::new());
    }
    let looks = concurrently(workloads, |workload| {
        let is_status_promised = &promises[&workload.resource];
        Box::pin(async move {
            let mut look = Look { cluster, is_status_promised, related: Vec::new(), again: None };
            let health = look.at(workload, trust).await.unwrap_or_else(|error| {
                look.again = Some(UNWATCHED);
                Health::Progressing(format!("cannot be read: {error}"))
            });
            let is_unhealthy = health.trouble().is_some();
            // The note on an idle object has to go when it begins to work.
            tracker.set_eager(&workload.id, health != Health::Healthy);
            tracker.follow_related(&workload.id, if is_unhealthy { look.related } else { Vec::new() });
            let is_polled = is_unhealthy && !workload.resource.watchable;
            (health, look.again.or(is_polled.then_some(UNWATCHED)))
        })
    });
    let (verdicts, pauses): (_, Vec<_>) = looks.await.into_iter().unzip();
    (verdicts, pauses.into_iter().flatten().min())
}
