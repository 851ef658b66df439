//! What an object's own status says of its health, by the kstatus conventions. Pure.

use serde_json::Value;

use crate::cluster::fields;
use crate::manifest::group_of;

pub fn judge(object: &Value) -> Health {
    let (spec, status) = (&object["spec"], &object["status"]);
    let waiting = |why: &str| Health::Progressing(why.into());
    let number = |key: &str| status[key].as_i64().unwrap_or(0);
    let condition = |name: &str, is: &str| {
        let found =
            fields::items(&status["conditions"]).iter().find(|c| c["type"] == name && c["status"] == is)?;
        let says = |key: &str| found[key].as_str().filter(|text| !text.is_empty());
        Some(says("message").or(says("reason")).map_or_else(|| format!("{name} is {is}"), String::from))
    };
    let counted = |wanted: i64, keys: &[(&str, &str)]| {
        let short = keys.iter().find(|(key, _)| number(key) < wanted);
        short.map(|(key, state)| Health::Progressing(format!("{} of {wanted} pods are {state}", number(key))))
    };
    let kind = (
        group_of(object["apiVersion"].as_str().unwrap_or_default()),
        object["kind"].as_str().unwrap_or_default(),
    );
    let is_workload = matches!(kind, ("apps", "Deployment" | "DaemonSet" | "StatefulSet" | "ReplicaSet"));
    let observed = status["observedGeneration"].as_i64().or(is_workload.then_some(0));
    if fields::is_terminating(object) {
        return waiting("it is being deleted");
    }
    if observed.is_some() && observed < fields::generation(object) {
        return waiting("its controller has not seen the latest change");
    }
    let replicas = spec["replicas"].as_i64().unwrap_or(1);
    let surplus = || (number("replicas") > replicas).then(|| waiting("old pods are still terminating"));
    let verdict = match kind {
        ("apps", "Deployment") => condition("Progressing", "False")
            .map(Health::Failed)
            .or_else(|| {
                counted(replicas, &[("updatedReplicas", "updated"), ("availableReplicas", "available")])
            })
            .or_else(surplus),
        ("apps", "ReplicaSet") => counted(replicas, &[("availableReplicas", "available")]),
        ("apps", "DaemonSet") if spec["updateStrategy"]["type"] == "OnDelete" => {
            counted(number("desiredNumberScheduled"), &[("numberAvailable", "available")])
        }
        ("apps", "DaemonSet") => counted(
            number("desiredNumberScheduled"),
            &[("updatedNumberScheduled", "updated"), ("numberAvailable", "available")],
        ),
        ("apps", "StatefulSet") => {
            let strategy = &spec["updateStrategy"];
            let held_back = strategy["rollingUpdate"]["partition"].as_i64().unwrap_or(0);
            let to_update =
                if strategy["type"] == "OnDelete" { 0 } else { replicas.saturating_sub(held_back) };
            counted(replicas, &[("readyReplicas", "ready")])
                .or_else(|| counted(to_update, &[("updatedReplicas", "updated")]))
                .or_else(surplus)
        }
        ("batch", "Job") => condition("Failed", "True")
            .map(Health::Failed)
            .or_else(|| condition("Complete", "True").is_none().then(|| waiting("it has not completed"))),
        ("apiextensions.k8s.io", "CustomResourceDefinition") => condition("NamesAccepted", "False")
            .map(Health::Failed)
            .or_else(|| condition("Established", "True").is_none().then(|| waiting("it is not established"))),
        ("apiregistration.k8s.io", "APIService") => condition("Available", "False").map(Health::Progressing),
        ("", "PersistentVolumeClaim") => (status["phase"] != "Bound").then(|| waiting("it is not bound")),
        ("", "Pod") if status["phase"] == "Succeeded" => None,
        ("", "Pod") if status["phase"] == "Failed" => Some(Health::Failed("the pod failed".into())),
        ("", "Pod") => condition("Ready", "True").is_none().then(|| waiting("it is not ready")),
        _ => condition("Stalled", "True").map(Health::Failed).or_else(|| {
            let unready = condition("Ready", "False").or_else(|| condition("Ready", "Unknown"));
            unready.or_else(|| condition("Reconciling", "True")).map(Health::Progressing)
        }),
    };
    verdict.unwrap_or(Health::Healthy)
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Health {
    Healthy,
    /// Not yet, and why.
    Progressing(String),
    /// Its controller gave up.
    Failed(String),
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn judges_by_kind() {
        let is = |name: &str, status: &str| json!({"observedGeneration": 2, "conditions": [{"type": name, "status": status}]});
        let pods = |updated: i64, available: i64, all: i64| {
            json!({"observedGeneration": 2, "replicas": all, "updatedReplicas": updated,
                "availableReplicas": available, "readyReplicas": available})
        };
        let daemons = |available: i64| json!({"observedGeneration": 2, "desiredNumberScheduled": 3, "updatedNumberScheduled": 3, "numberAvailable": available});
        for (api_version, kind, status, expected) in [
            ("apps/v1", "Deployment", json!({}), "Progressing"),
            ("apps/v1", "Deployment", pods(2, 1, 2), "Progressing"),
            ("apps/v1", "Deployment", pods(2, 2, 3), "Progressing"),
            ("apps/v1", "Deployment", pods(2, 2, 2), "Healthy"),
            ("apps/v1", "Deployment", is("Progressing", "False"), "Failed"),
            ("apps/v1", "StatefulSet", pods(1, 2, 2), "Progressing"),
            ("apps/v1", "StatefulSet", pods(2, 2, 2), "Healthy"),
            ("apps/v1", "DaemonSet", json!({}), "Progressing"),
            ("apps/v1", "DaemonSet", daemons(2), "Progressing"),
            ("apps/v1", "DaemonSet", daemons(3), "Healthy"),
            ("batch/v1", "Job", json!({"active": 1}), "Progressing"),
            ("batch/v1", "Job", is("Complete", "True"), "Healthy"),
            ("batch/v1", "Job", is("Failed", "True"), "Failed"),
            ("apiextensions.k8s.io/v1", "CustomResourceDefinition", json!({}), "Progressing"),
            ("apiextensions.k8s.io/v1", "CustomResourceDefinition", is("Established", "True"), "Healthy"),
            ("v1", "PersistentVolumeClaim", json!({"phase": "Pending"}), "Progressing"),
            ("v1", "PersistentVolumeClaim", json!({"phase": "Bound"}), "Healthy"),
            ("v1", "ConfigMap", Value::Null, "Healthy"),
            ("x.io/v1", "Widget", is("Ready", "False"), "Progressing"),
            ("x.io/v1", "Widget", is("Ready", "True"), "Healthy"),
            ("x.io/v1", "Widget", is("Stalled", "True"), "Failed"),
            ("x.io/v1", "Widget", json!({"observedGeneration": 1}), "Progressing"),
        ] {
            let object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"generation": 2},
                "spec": {"replicas": 2}, "status": status});
            let health = format!("{:?}", judge(&object));
            assert!(health.starts_with(expected), "{object}: {health}");
        }
    }
}
