//! The one function that says whether an object is healthy: for `wait`, trials, the gate and `status --health`. Pure.

use std::sync::Arc;

use serde_json::Value;

use super::status::{self, UNSEEN, describe, text};
use super::verdict::{Health, idle, waiting};
use super::{builtin, conventions};
use crate::cluster::fields;
use crate::manifest::{JsonPath, Object, WaitFor, group_of};
use crate::objects::target::cleans_up_after_itself;
use crate::ownership::{Entry, JobOutcome, JobRun};
use crate::text::brief;

/// What its owner knows about an object.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Expected {
    pub wait_for: Option<Arc<WaitFor>>,
    /// It is a Job that the cluster removes once it has ended.
    pub may_be_gone: bool,
    /// How that Job ended. `None` if it went before the agent kept such records.
    pub run: Option<JobRun>,
}

impl Expected {
    pub fn of(declared: Option<&Object>, entry: &Entry) -> Self {
        let run = entry.job_run();
        Self {
            wait_for: declared.and_then(|object| object.directives.wait_for.clone()),
            may_be_gone: declared.map_or(run.is_some(), cleans_up_after_itself),
            run,
        }
    }
}

/// What other objects in the cluster say about it.
#[derive(Debug, Clone, Copy, Default)]
pub struct Surroundings {
    /// Its CRD shows that a controller reports on it.
    pub is_status_promised: bool,
    /// Its StorageClass binds a claim only once a pod uses it.
    pub binds_late: bool,
}

/// `live` is `None` if the object does not exist.
pub fn judge(live: Option<&Value>, expected: &Expected, surroundings: Surroundings) -> Health {
    let Some(live) = live else { return judge_absence(expected) };
    let kind = (group_of(text(&live["apiVersion"])), text(&live["kind"]));
    let unmet = expected.wait_for.as_ref().and_then(|wait_for| why_unmet(wait_for, live));
    let is_met = expected.wait_for.is_some() && unmet.is_none();
    // How a Job ended stands, also while its TTL deletes it.
    match if kind == ("batch", "Job") { builtin::ended_job(live) } else { None } {
        Some(_) if is_met => return Health::Healthy,
        Some(Health::Healthy) => return unmet.map_or(Health::Healthy, Health::Failed),
        Some(failed) => return failed,
        None => {}
    }
    if fields::is_terminating(live) {
        return waiting("it is being deleted");
    }
    if expected.wait_for.is_some() {
        return unmet.map_or(Health::Healthy, Health::Progressing);
    }
    match kind {
        ("apps", "Deployment") => builtin::deployment(live),
        ("apps", "ReplicaSet") => builtin::replica_set(live),
        ("apps", "DaemonSet") => builtin::daemon_set(live),
        ("apps", "StatefulSet") => builtin::stateful_set(live),
        ("batch", "Job") => builtin::unfinished_job(live),
        ("", "Pod") => builtin::pod(live),
        ("", "PersistentVolumeClaim") => builtin::claim(live, surroundings.binds_late),
        ("apiextensions.k8s.io", "CustomResourceDefinition") => builtin::crd(live),
        ("apiregistration.k8s.io", "APIService") => builtin::api_service(live),
        _ => conventions::judge(live, surroundings.is_status_promised),
    }
}

fn judge_absence(expected: &Expected) -> Health {
    const AGAIN: &str = "change the Job to run it again";
    if !expected.may_be_gone {
        return waiting("it does not exist");
    }
    let Some(run) = &expected.run else {
        return idle("its TTL has removed it, with no record of how it ended");
    };
    match run.outcome {
        JobOutcome::Complete => Health::Healthy,
        JobOutcome::Failed if run.reason.is_empty() => {
            Health::Failed(format!("it did not complete, and is gone; {AGAIN}"))
        }
        JobOutcome::Failed => {
            Health::Failed(format!("it failed with {}, and its TTL has removed it; {AGAIN}", run.reason))
        }
        JobOutcome::Started => waiting(format!("it is gone, and was not seen to end; {AGAIN}")),
    }
}

/// Why `live` does not show what `manifestd.io/wait-for` asks. `None` if it does.
fn why_unmet(wait_for: &WaitFor, live: &Value) -> Option<String> {
    match wait_for {
        WaitFor::Create => None,
        WaitFor::Condition { name, status: wanted } => {
            let mut conditions = fields::items(&live["status"]["conditions"]).iter();
            let Some(found) = conditions.find(|it| text(&it["type"]).eq_ignore_ascii_case(name)) else {
                return Some(format!("it has no condition {name} yet"));
            };
            let is_behind = match status::named_generation(found) {
                Some(_) => status::is_stale(found, live),
                None => status::is_behind(live),
            };
            if is_behind {
                Some(UNSEEN.into())
            } else if JsonPath::text_of(&found["status"]).is_some_and(|it| it.eq_ignore_ascii_case(wanted)) {
                None
            } else {
                Some(describe(found))
            }
        }
        WaitFor::Field { path, .. } if path.is_in_status() && status::is_behind(live) => Some(UNSEEN.into()),
        WaitFor::Field { path, value } => {
            let picked =
                path.select(&without_stale_conditions(live)).into_iter().cloned().collect::<Vec<_>>();
            if picked.is_empty() {
                return Some(format!("it has no {path} yet"));
            }
            let wanted = value.as_ref()?;
            let other = picked.iter().map(JsonPath::text_of).find(|text| text.as_ref() != Some(wanted))?;
            // Any other part of an object can be secret.
            Some(match other {
                Some(text) if path.is_in_status() => {
                    format!("{path} is {}, and not {wanted}", brief(&text, 100))
                }
                _ => format!("{path} is not {wanted}"),
            })
        }
    }
}

fn without_stale_conditions(live: &Value) -> Value {
    let mut current = live.clone();
    if let Some(Value::Array(conditions)) = current.pointer_mut("/status/conditions") {
        conditions.retain(|condition| !status::is_stale(condition, live));
    }
    current
}
