//! Finds out how a Job ended that its TTL removes, so that its owner can record that.

use serde_json::Value;

use super::status::{condition, text};
use crate::cluster::fields::{self, Managed};
use crate::cluster::{ApiError, Filter, Resource};
use crate::objects::tracking::watches::Following;
use crate::objects::{ApplyTarget, Writer};
use crate::ownership::{JobOutcome, JobRun};
use crate::runtime::{Requeue, RetryClass, concurrently};
use crate::text::brief;

/// The reasons of the events with which the Job controller gives up.
const FAILURES: [&str; 5] = [
    "BackoffLimitExceeded",
    "DeadlineExceeded",
    "PodFailurePolicy",
    "MaxFailedIndexesExceeded",
    "FailedIndexes",
];

/// Brings `entry.job` of such Jobs among `targets` up to date. The owner gets a pass when one ends.
pub async fn follow_jobs(writer: &Writer<'_>, targets: &mut [ApplyTarget<'_>], requeue: &mut Requeue) {
    let is_open = |target: &ApplyTarget<'_>| {
        target.cleans_up_after_itself() && !target.entry.job_run().is_some_and(|run| run.has_ended())
    };
    let open: Vec<_> = (0..targets.len()).filter(|at| is_open(&targets[*at])).collect();
    let runs = concurrently(&open, |at| Box::pin(look(writer, &targets[*at]))).await;
    for (at, run) in open.into_iter().zip(runs) {
        let target = &mut targets[at];
        match run {
            Ok(Some(run)) => {
                if run.has_ended() {
                    writer.tracker.set_following(&target.id, Following::Done(None));
                }
                target.entry.job = Some(Box::new(run));
            }
            Ok(None) => {}
            Err(_) => requeue.after(RetryClass::Retry.delay(4)),
        }
    }
}

/// `None` if nothing new is known.
async fn look(writer: &Writer<'_>, target: &ApplyTarget<'_>) -> Result<Option<JobRun>, ApiError> {
    let ApplyTarget { resource, id, entry, .. } = target;
    writer.tracker.watch(resource, id, None);
    writer.tracker.set_following(id, Following::Active);
    if let Some(live) = writer.cluster.get(&target.path()).await? {
        return Ok(Some(of_live(&live)));
    }
    // With a short TTL it can end and go between two looks.
    let uid = entry.job_run().and_then(|run| run.uid).or_else(|| entry.uid.clone());
    let is_it = |deleted: &Value| uid.as_deref().is_none_or(|uid| uid == fields::uid(deleted));
    let watched = writer.tracker.as_deleted(id).filter(is_it).and_then(|deleted| of_deleted(&deleted));
    if watched.as_ref().is_some_and(|run| run.outcome == JobOutcome::Complete) {
        return Ok(watched);
    }
    let fields = Some(format!("involvedObject.kind=Job,involvedObject.name={}", id.name));
    let collection = Resource::namespaced("v1", "Event", "events").collection(id.namespace.as_deref());
    let events = match writer.cluster.list(&collection, &Filter { fields, ..Filter::default() }).await {
        Err(error) if error.code() == Some(403) => Vec::new(),
        listed => listed?,
    };
    Ok(of_events(&events, uid.as_deref()).or(watched))
}

fn run(uid: &str, outcome: JobOutcome, reason: &Value) -> JobRun {
    JobRun { uid: Some(uid.into()), outcome, reason: brief(text(reason), 64) }
}

fn of_live(job: &Value) -> JobRun {
    let uid = fields::uid(job);
    match condition(job, "Failed", "True") {
        Some(failed) => run(uid, JobOutcome::Failed, &failed["reason"]),
        None if condition(job, "Complete", "True").is_some() => run(uid, JobOutcome::Complete, &Value::Null),
        None => JobRun::started(Some(uid.into())),
    }
}

/// The watch shows only metadata, which tells the fields that were set. Only success sets `completionTime`.
fn of_deleted(job: &Value) -> Option<JobRun> {
    let has = |field| Managed::all(job).any(|entry| entry.fields()["f:status"].get(field).is_some());
    if has("f:completionTime") {
        Some(run(fields::uid(job), JobOutcome::Complete, &Value::Null))
    } else if has("f:conditions") {
        Some(run(fields::uid(job), JobOutcome::Failed, &Value::Null))
    } else {
        None
    }
}

/// `events` are those of every Job of its name. Without a `uid`, the last of those Jobs is meant.
fn of_events(events: &[Value], uid: Option<&str>) -> Option<JobRun> {
    let newest = events.iter().max_by_key(|event| fields::created(event))?;
    let uid = uid.unwrap_or(text(&newest["involvedObject"]["uid"]));
    events.iter().filter(|event| event["involvedObject"]["uid"] == uid).find_map(|event| {
        match text(&event["reason"]) {
            "Completed" => Some(run(uid, JobOutcome::Complete, &Value::Null)),
            reason if FAILURES.contains(&reason) => Some(run(uid, JobOutcome::Failed, &event["reason"])),
            _ => None,
        }
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::JobOutcome::*;
    use super::*;

    #[test]
    fn the_metadata_of_a_deleted_job_tells_how_it_ended() {
        for (status, expected) in [
            (json!({"f:conditions": {}, "f:completionTime": {}}), Some(Complete)),
            (json!({"f:conditions": {}, "f:failed": {}}), Some(Failed)),
            (json!({"f:active": {}}), None),
        ] {
            let job = json!({"metadata": {"managedFields": [{"fieldsV1": {"f:status": status}}]}});
            assert_eq!(of_deleted(&job).map(|run| run.outcome), expected, "{job}");
        }
    }

    #[test]
    fn only_the_events_of_this_run_count() {
        let event = |uid: &str, minute: u32, reason: &str| {
            json!({"metadata": {"creationTimestamp": format!("2026-01-01T00:{minute:02}:00Z")},
                "involvedObject": {"uid": uid}, "reason": reason})
        };
        let events = [
            event("a", 1, "Completed"),
            event("b", 2, "FailedCreate"),
            event("b", 3, "DeadlineExceeded"),
            event("c", 4, "SuccessfulCreate"),
        ];
        let outcome = |events, uid| of_events(events, uid).map(|run| run.outcome);
        assert_eq!(outcome(&events, Some("a")), Some(Complete));
        assert_eq!(outcome(&events, Some("b")), Some(Failed));
        assert_eq!(outcome(&events, Some("d")), None);
        assert_eq!(outcome(&events, None), None);
        assert_eq!(outcome(&events[..3], None), Some(Failed));
    }
}
