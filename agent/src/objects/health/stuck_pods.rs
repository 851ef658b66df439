//! Replaces the broken pod that a StatefulSet keeps after a rollback or a fix.
//!
//! Its controller waits for each pod to be ready before it updates any. So a pod that can never be ready stays for good.

use serde_json::Value;

use super::status::{self, text};
use super::{builtin, pods};
use crate::cluster::{ApiError, Event, Filter, Resource, fields};
use crate::manifest::kinds;
use crate::objects::tracking::watches::Following;
use crate::objects::{ApplyTarget, Writer};
use crate::runtime::{Note, Requeue, RetryClass, concurrently};

#[derive(Default)]
pub struct StuckPods {
    /// For each pod that was deleted.
    pub events: Vec<Event>,
    /// For each that holds up a rollout, and is left to the operator.
    pub notes: Vec<Note>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Fate {
    Stays,
    /// It is outdated and not ready. But it has worked, so it may be recovering data.
    IsInTheWay,
    Goes,
}

/// Follows each StatefulSet among `targets` from a change, or the agent's start, until it has rolled out.
pub async fn replace_stuck_pods(
    writer: &Writer<'_>,
    targets: &[ApplyTarget<'_>],
    requeue: &mut Requeue,
) -> StuckPods {
    let is_open = |target: &&ApplyTarget<'_>| {
        target.id.is(kinds::STATEFUL_SET)
            && !target.object.directives.create_only
            && !matches!(writer.tracker.following(&target.id), Following::Done(_))
    };
    let sets: Vec<_> = targets.iter().filter(is_open).collect();
    let looks = concurrently(&sets, |set| Box::pin(look(writer, set))).await;
    let mut all = StuckPods::default();
    for (set, looked) in sets.iter().zip(looks) {
        match looked {
            Ok(StuckPods { events, notes }) => {
                all.events.extend(events);
                all.notes.extend(notes);
            }
            Err(error) if error.code() == Some(403) => all
                .notes
                .push(Note::new(&set.id, format!("a pod that holds up its rollout would stay: {error}"))),
            Err(_) => requeue.after(RetryClass::Retry.delay(3)),
        }
    }
    all
}

async fn look(writer: &Writer<'_>, target: &ApplyTarget<'_>) -> Result<StuckPods, ApiError> {
    let (Writer { cluster, tracker, .. }, id) = (writer, &target.id);
    let mut found = StuckPods::default();
    tracker.watch(&target.resource, id, None);
    tracker.set_following(id, Following::Active);
    let Some(set) = cluster.get(&target.path()).await? else { return Ok(found) };
    // Until then, the status names the revisions that were wanted before.
    if status::observed_generation(&set) < fields::generation(&set) || fields::is_terminating(&set) {
        return Ok(found);
    }
    if has_rolled_out(&set) {
        tracker.set_following(id, Following::Done(fields::generation(&set)));
        return Ok(found);
    }
    let Some(labels) = pods::selector(&set["spec"]["selector"]) else { return Ok(found) };
    let resource = Resource::namespaced("v1", "Pod", "pods");
    let namespace = id.namespace.as_deref();
    let filter = Filter { labels: Some(labels), ..Filter::default() };
    for pod in cluster.list(&resource.collection(namespace), &filter).await? {
        let name = fields::name(&pod);
        match fate(&set, &pod) {
            Fate::Goes if (writer.may_write)() => {
                // The version keeps a pod that has just become ready.
                let version = Some(fields::version(&pod));
                cluster.delete(&resource.path(namespace, name), fields::uid(&pod), version).await?;
                let message =
                    format!("deleted the pod {name} of {id}: it was never ready, and its revision is no longer wanted");
                tracing::info!(object = %id, "{message}");
                found.events.push(Event::normal("DeletedStuckPod", message));
            }
            Fate::IsInTheWay => found.notes.push(Note::new(
                id,
                format!(
                    "its pod {name} is of an earlier revision and not ready, which holds up the rollout; it is kept, \
                     as it has been ready before; if it does not recover, run `kubectl -n {} delete pod {name}`",
                    namespace.unwrap_or_default()
                ),
            )),
            Fate::Goes | Fate::Stays => {}
        }
    }
    Ok(found)
}

fn is_updated_by_hand(set: &Value) -> bool {
    set["spec"]["updateStrategy"]["type"] == "OnDelete"
}

fn has_rolled_out(set: &Value) -> bool {
    let number = |key: &str| set["status"][key].as_i64().unwrap_or(0);
    let all = number("replicas").max(set["spec"]["replicas"].as_i64().unwrap_or(1));
    let is_partitioned_and_ready =
        number("updatedReplicas") >= builtin::pods_to_update(set) && number("readyReplicas") >= all;
    is_updated_by_hand(set) || number("updatedReplicas") >= all || is_partitioned_and_ready
}

fn fate(set: &Value, pod: &Value) -> Fate {
    let owners = fields::items(&pod["metadata"]["ownerReferences"]);
    let is_its_own = owners.iter().any(|it| it["controller"] == true && it["uid"] == fields::uid(set));
    let revision = text(&pod["metadata"]["labels"]["controller-revision-hash"]);
    let wanted = wanted_revision(set, pod);
    let is_outdated = !revision.is_empty() && !wanted.is_empty() && revision != wanted;
    if !is_its_own || !is_outdated || is_updated_by_hand(set) || !pods::is_active(pod) || pods::is_ready(pod)
    {
        Fate::Stays
    } else if was_never_ready(pod) {
        Fate::Goes
    } else {
        Fate::IsInTheWay
    }
}

/// The revision that the controller would make `pod` anew at.
fn wanted_revision<'a>(set: &'a Value, pod: &Value) -> &'a str {
    let spec = &set["spec"];
    let first = spec["ordinals"]["start"].as_i64().unwrap_or(0);
    let partition = spec["updateStrategy"]["rollingUpdate"]["partition"].as_i64().unwrap_or(0);
    let ordinal = fields::name(pod).rsplit('-').next().and_then(|it| it.parse::<i64>().ok());
    let is_held_back = partition > 0 && ordinal.is_some_and(|it| it < first.saturating_add(partition));
    text(&set["status"][if is_held_back { "currentRevision" } else { "updateRevision" }])
}

/// The kubelet sets Ready to false in the status that also gets the start time. A later transition was from true.
fn was_never_ready(pod: &Value) -> bool {
    let ready = fields::items(&pod["status"]["conditions"]).iter().find(|it| it["type"] == "Ready");
    match ready.and_then(|ready| fields::time(&ready["lastTransitionTime"])) {
        Some(changed) => Some(changed) <= fields::time(&pod["status"]["startTime"]).or(fields::created(pod)),
        None => pods::containers(pod)
            .all(|it| it["state"]["waiting"].is_object() && it["restartCount"].as_i64() <= Some(0)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Fate::*;
    use super::*;

    const START: &str = "2026-01-01T00:00:00Z";
    const LATER: &str = "2026-01-01T00:00:01Z";

    #[test]
    fn only_an_outdated_pod_that_was_never_ready_goes() {
        let ready = |status: &str, since: &str| json!({"startTime": START, "conditions": [{"type": "Ready", "status": status, "lastTransitionTime": since}]});
        let broken = || ready("False", START);
        let partition = |at: i64| json!({"rollingUpdate": {"partition": at}});
        let ran = json!({"containerStatuses": [{"state": {"running": {}}}]});
        for (case, strategy, owner, revision, status, expected) in [
            ("broken", json!({}), "set", "bad", broken(), Goes),
            ("broken from the first revision on", json!({}), "set", "current", broken(), Goes),
            ("not scheduled", json!({}), "set", "bad", json!({"phase": "Pending"}), Goes),
            ("still wanted", json!({}), "set", "update", broken(), Stays),
            ("ready", json!({}), "set", "bad", ready("True", START), Stays),
            ("was ready", json!({}), "set", "bad", ready("False", LATER), IsInTheWay),
            ("runs, with no time to go by", json!({}), "set", "bad", ran, IsInTheWay),
            ("another set's", json!({}), "other", "bad", broken(), Stays),
            ("without a revision", json!({}), "set", "", broken(), Stays),
            ("updated by hand", json!({"type": "OnDelete"}), "set", "bad", broken(), Stays),
            ("held back", partition(2), "set", "current", broken(), Stays),
            ("held back, and of neither revision", partition(2), "set", "bad", broken(), Goes),
            ("not held back", partition(1), "set", "current", broken(), Goes),
        ] {
            let set = json!({"metadata": {"uid": "set"}, "spec": {"updateStrategy": strategy},
                "status": {"currentRevision": "current", "updateRevision": "update"}});
            let pod = json!({"status": status, "metadata": {"name": "db-1",
                "labels": {"controller-revision-hash": revision}, "ownerReferences": [{"controller": true, "uid": owner}]}});
            assert_eq!(fate(&set, &pod), expected, "{case}");
        }
    }
}
