//! The health of the built-in kinds that have rules of their own. Pure.

use serde_json::Value;

use super::status::{self, UNSEEN, condition, describe, words};
use super::verdict::{Health, idle, waiting};
use crate::cluster::fields;

/// The scheduler sets it on a claim once a pod needs the volume.
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

fn number(workload: &Value, key: &str) -> i64 {
    workload["status"][key].as_i64().unwrap_or(0)
}

fn replicas(workload: &Value) -> i64 {
    workload["spec"]["replicas"].as_i64().unwrap_or(1)
}

/// Says so if the count at `key` of the status is short of `wanted`.
fn short_of(workload: &Value, wanted: i64, key: &str, state: &str) -> Option<Health> {
    let actual = number(workload, key);
    if actual < wanted { Some(waiting(format!("{actual} of {wanted} pods are {state}"))) } else { None }
}

fn unseen(workload: &Value) -> Option<Health> {
    let observed = status::observed_generation(workload).unwrap_or(0);
    if Some(observed) < fields::generation(workload) { Some(waiting(UNSEEN)) } else { None }
}

/// For a workload that has all the pods that it should.
fn rolled_out(workload: &Value) -> Health {
    if number(workload, "replicas") > replicas(workload) {
        waiting("old pods are still terminating")
    } else if replicas(workload) == 0 {
        idle("it is scaled to zero")
    } else {
        Health::Healthy
    }
}

/// How many ready pods a workload should have. A paused Deployment makes no new ones.
pub fn wanted_pods(workload: &Value) -> i64 {
    match status::text(&workload["kind"]) {
        "DaemonSet" => number(workload, "desiredNumberScheduled"),
        "Pod" => 0,
        _ if workload["spec"]["paused"] == true => replicas(workload).min(number(workload, "replicas")),
        _ => replicas(workload),
    }
}

pub fn deployment(live: &Value) -> Health {
    if let Some(unseen) = unseen(live) {
        return unseen;
    }
    if live["spec"]["paused"] == true {
        return short_of(live, wanted_pods(live), "availableReplicas", "available, and it is paused")
            .unwrap_or_else(|| idle("it is paused, so a change to its pods is not rolled out"));
    }
    let stall = condition(live, "Progressing", "False");
    // The controller retries every other cause, such as a refusal to create the ReplicaSet.
    if let Some(stall) = stall.filter(|it| it["reason"] != "ProgressDeadlineExceeded") {
        return waiting(describe(stall));
    }
    // The condition names no generation, and can outlast the change that mends it.
    let is_of_latest_change = |it: &&Value| {
        fields::time(&it["lastUpdateTime"]).is_none_or(|time| Some(time) > status::last_write(live, "f:spec"))
    };
    if let Some(stall) = stall.filter(is_of_latest_change) {
        return Health::Failed(words(stall));
    }
    short_of(live, replicas(live), "updatedReplicas", "updated")
        .or_else(|| short_of(live, replicas(live), "availableReplicas", "available"))
        .unwrap_or_else(|| rolled_out(live))
}

pub fn replica_set(live: &Value) -> Health {
    unseen(live)
        .or_else(|| short_of(live, replicas(live), "availableReplicas", "available"))
        .unwrap_or_else(|| rolled_out(live))
}

pub fn daemon_set(live: &Value) -> Health {
    let wanted = wanted_pods(live);
    let to_update = if live["spec"]["updateStrategy"]["type"] == "OnDelete" { 0 } else { wanted };
    unseen(live)
        .or_else(|| short_of(live, to_update, "updatedNumberScheduled", "updated"))
        .or_else(|| short_of(live, wanted, "numberAvailable", "available"))
        .unwrap_or_else(|| if wanted == 0 { idle("no node is to run it") } else { Health::Healthy })
}

/// How many of a StatefulSet's pods its controller updates by itself.
pub fn pods_to_update(set: &Value) -> i64 {
    let strategy = &set["spec"]["updateStrategy"];
    let held_back = strategy["rollingUpdate"]["partition"].as_i64().unwrap_or(0);
    if strategy["type"] == "OnDelete" { 0 } else { replicas(set).saturating_sub(held_back).max(0) }
}

pub fn stateful_set(live: &Value) -> Health {
    unseen(live)
        .or_else(|| short_of(live, replicas(live), "readyReplicas", "ready"))
        .or_else(|| short_of(live, pods_to_update(live), "updatedReplicas", "updated"))
        .unwrap_or_else(|| rolled_out(live))
}

/// `None` for a Job that has not ended.
pub fn ended_job(live: &Value) -> Option<Health> {
    match condition(live, "Failed", "True") {
        Some(failed) if words(failed).is_empty() => Some(Health::Failed("it has failed".into())),
        Some(failed) => Some(Health::Failed(words(failed))),
        None => condition(live, "Complete", "True").map(|_| Health::Healthy),
    }
}

pub fn unfinished_job(live: &Value) -> Health {
    if live["spec"]["suspend"] == true { idle("it is suspended") } else { waiting("it has not completed") }
}

pub fn pod(live: &Value) -> Health {
    match status::text(&live["status"]["phase"]) {
        "Succeeded" => Health::Healthy,
        "Failed" => Health::Failed("the pod failed".into()),
        _ if condition(live, "Ready", "True").is_some() => Health::Healthy,
        _ => waiting("it is not ready"),
    }
}

/// The StorageClass of a claim that is not bound, and that neither a pod nor a volume is named for.
pub fn class_of_unused_claim(claim: &Value) -> Option<&str> {
    let is_unused = claim["status"]["phase"] == "Pending"
        && status::text(&claim["spec"]["volumeName"]).is_empty()
        && fields::annotation(claim, SELECTED_NODE).is_none();
    if !is_unused {
        return None;
    }
    let class = fields::annotation(claim, "volume.beta.kubernetes.io/storage-class");
    class.or(claim["spec"]["storageClassName"].as_str()).filter(|name| !name.is_empty())
}

pub fn claim(live: &Value, binds_late: bool) -> Health {
    match status::text(&live["status"]["phase"]) {
        "Bound" => Health::Healthy,
        "Lost" => Health::Failed("its volume is gone".into()),
        _ if binds_late && class_of_unused_claim(live).is_some() => {
            idle("it waits for its first consumer, and is bound once a pod uses it")
        }
        _ => waiting("it is not bound"),
    }
}

pub fn crd(live: &Value) -> Health {
    if let Some(refused) = condition(live, "NamesAccepted", "False") {
        Health::Failed(describe(refused))
    } else if condition(live, "Established", "True").is_some() {
        Health::Healthy
    } else {
        waiting("it is not established")
    }
}

pub fn api_service(live: &Value) -> Health {
    match fields::items(&live["status"]["conditions"]).iter().find(|it| it["type"] == "Available") {
        Some(available) if available["status"] == "True" => Health::Healthy,
        Some(unavailable) => waiting(describe(unavailable)),
        None => waiting("it is not available yet"),
    }
}
