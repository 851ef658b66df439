//! What the status of a pod says. Pure.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::status::{condition, text, words};
use crate::cluster::fields;

/// How long a container without a readiness probe has to stay up.
const STEADY: SignedDuration = SignedDuration::from_secs(5);
/// One that has crashed has to outlast its last run twice over, up to this.
const STEADY_AFTER_CRASH: SignedDuration = SignedDuration::from_secs(60);

/// A workload's `spec.selector`, as a query. `None` if it would select every pod.
pub fn selector(selector: &Value) -> Option<String> {
    let labels = selector["matchLabels"].as_object().into_iter().flatten();
    let expressions = fields::items(&selector["matchExpressions"]).iter().map(|expression| {
        let key = text(&expression["key"]);
        let values = fields::items(&expression["values"]).iter().map(text).collect::<Vec<_>>().join(",");
        match text(&expression["operator"]) {
            "In" => format!("{key} in ({values})"),
            "NotIn" => format!("{key} notin ({values})"),
            "DoesNotExist" => format!("!{key}"),
            _ => key.into(),
        }
    });
    let terms: Vec<_> =
        labels.map(|(key, value)| format!("{key}={}", text(value))).chain(expressions).collect();
    (!terms.is_empty()).then(|| terms.join(","))
}

/// False for the pod of another workload whose labels overlap, such as a chart's hook.
pub fn may_belong_to(pod: &Value, workload: &Value) -> bool {
    let controller =
        fields::items(&pod["metadata"]["ownerReferences"]).iter().find(|it| it["controller"] == true);
    controller.is_none_or(|owner| match text(&workload["kind"]) {
        "Deployment" => {
            let deployment = text(&owner["name"]).rsplit_once('-').map(|(name, _hash)| name);
            owner["kind"] == "ReplicaSet" && deployment == Some(fields::name(workload))
        }
        _ => owner["uid"] == fields::uid(workload),
    })
}

pub fn is_active(pod: &Value) -> bool {
    !fields::is_terminating(pod) && !matches!(text(&pod["status"]["phase"]), "Succeeded" | "Failed")
}

pub fn is_ready(pod: &Value) -> bool {
    condition(pod, "Ready", "True").is_some()
}

pub fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    ["initContainerStatuses", "containerStatuses"]
        .into_iter()
        .flat_map(|key| fields::items(&pod["status"][key]))
}

/// Without its message, which is the program's own output and may hold a secret.
fn ending(terminated: &Value) -> Option<String> {
    let code = terminated["exitCode"].as_i64()?;
    Some(format!("ended with exit code {code} ({})", terminated["reason"].as_str().unwrap_or("Error")))
}

/// What has gone wrong with a pod.
pub fn trouble(pod: &Value) -> Option<String> {
    let of_container = |container: &Value| {
        let state = &container["state"];
        let last = &container["lastState"]["terminated"];
        let has_failed = state["terminated"]["exitCode"].as_i64().is_some_and(|code| code != 0);
        let is_restarted = container["restartCount"].as_i64() > Some(0) && is_active(pod);
        let crash_loop =
            |end| ending(end).map_or("CrashLoopBackOff".into(), |end| format!("CrashLoopBackOff: it {end}"));
        let what = match text(&state["waiting"]["reason"]) {
            // Its message has the pause, which changes with each crash.
            "CrashLoopBackOff" => crash_loop(last),
            "" if has_failed && is_restarted => crash_loop(&state["terminated"]),
            "" if has_failed => ending(&state["terminated"])?,
            "" | "ContainerCreating" | "PodInitializing" => return None,
            // The kubelet takes turns between the two, and a message should not.
            "ErrImagePull" => format!("ImagePullBackOff, after {}", words(&state["waiting"])),
            _ => words(&state["waiting"]),
        };
        Some(format!("container {}: {what}", text(&container["name"])))
    };
    condition(pod, "PodScheduled", "False")
        .map(words)
        .or_else(|| pod["status"]["reason"].is_string().then(|| words(&pod["status"])))
        .or_else(|| containers(pod).find_map(of_container))
}

/// How far a pod has come that shows no trouble.
pub fn progress(pod: &Value) -> Option<String> {
    if pod["spec"]["nodeName"].is_null() {
        return Some("it has no node yet".into());
    }
    let container = containers(pod).find(|container| container["ready"] != true)?;
    let state = container["state"]["waiting"]["reason"].as_str().unwrap_or("it runs, and is not ready");
    let last = ending(&container["lastState"]["terminated"]).map(|end| format!("; its last run {end}"));
    Some(format!("container {}: {state}{}", text(&container["name"]), last.unwrap_or_default()))
}

/// For how much longer a ready pod has to stay up before that counts, and why.
pub fn unproven(pod: &Value, now: Timestamp) -> Option<(Duration, String)> {
    let of_container = |container: &Value| {
        let name = text(&container["name"]);
        let last = &container["lastState"]["terminated"];
        let is_probed = |spec: &Value| spec["name"] == name && spec["readinessProbe"].is_object();
        let ran =
            || Some(fields::time(&last["finishedAt"])?.duration_since(fields::time(&last["startedAt"])?));
        // `Unknown` is how a reboot ends a container.
        let crash = ending(last).filter(|_| last["exitCode"] != 0 && last["reason"] != "Unknown");
        let (needed, why) = match crash {
            Some(end) => (
                ran().unwrap_or_default().saturating_mul(2).clamp(STEADY, STEADY_AFTER_CRASH),
                format!("was just restarted, and may be in a CrashLoopBackOff: it {end}"),
            ),
            None if fields::items(&pod["spec"]["containers"]).iter().any(is_probed) => return None,
            None => (STEADY, "has only just started".into()),
        };
        // A start far in the future is by a clock that is wrong, and waiting would not end.
        let up = now.duration_since(fields::time(&container["state"]["running"]["startedAt"])?);
        let left = (up > -STEADY && up < needed).then(|| (needed - up).unsigned_abs())?;
        Some((left, format!("pod {}: container {name} {why}", fields::name(pod))))
    };
    fields::items(&pod["status"]["containerStatuses"]).iter().filter_map(of_container).max()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod(mut container: Value) -> Value {
        container["name"] = "web".into();
        json!({"metadata": {"name": "p"}, "status": {"containerStatuses": [container]}})
    }

    #[test]
    fn a_pod_gives_its_own_reason() {
        let waiting = |reason: &str| json!({"waiting": {"reason": reason, "message": "why"}});
        let ended = json!({"terminated": {"exitCode": 137, "reason": "OOMKilled", "message": "secret"}});
        let unscheduled = json!([{"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "full"}]);
        let crash_loop = "container web: CrashLoopBackOff: it ended with exit code 137 (OOMKilled)";
        for (pod, expected) in [
            (
                pod(json!({"state": waiting("ImagePullBackOff")})),
                Some("container web: ImagePullBackOff: why"),
            ),
            (pod(json!({"state": waiting("CrashLoopBackOff"), "lastState": ended})), Some(crash_loop)),
            (pod(json!({"state": ended, "restartCount": 2})), Some(crash_loop)),
            (pod(json!({"state": ended})), Some("container web: ended with exit code 137 (OOMKilled)")),
            (pod(json!({"state": waiting("ContainerCreating")})), None),
            (pod(json!({"state": {"terminated": {"exitCode": 0}}})), None),
            (json!({"status": {"conditions": unscheduled}}), Some("Unschedulable: full")),
            (json!({"status": {"reason": "Evicted", "message": "no disk"}}), Some("Evicted: no disk")),
        ] {
            assert_eq!(trouble(&pod).as_deref(), expected, "{pod}");
        }
    }

    #[test]
    fn a_container_has_to_stay_up() {
        let at = |second: i64| Timestamp::from_second(1000 + second).unwrap();
        let last = |reason: &str, ran: i64| json!({"exitCode": 1, "reason": reason, "startedAt": at(-ran), "finishedAt": at(0)});
        for (last, is_probed, up, left) in [
            (Value::Null, false, 1, Some(4)),
            (Value::Null, false, 5, None),
            (Value::Null, true, 1, None),
            (Value::Null, false, -900, None),
            (last("Unknown", 500), true, 1, None),
            (last("Error", 1), true, 1, Some(4)),
            (last("Error", 20), true, 10, Some(30)),
            (last("Error", 500), true, 10, Some(50)),
        ] {
            let mut pod =
                pod(json!({"state": {"running": {"startedAt": at(0)}}, "lastState": {"terminated": last}}));
            pod["spec"] =
                json!({"containers": [{"name": "web", "readinessProbe": is_probed.then(|| json!({}))}]});
            assert_eq!(unproven(&pod, at(up)).map(|(left, _)| left.as_secs()), left, "{up} {pod}");
        }
    }

    #[test]
    fn a_selector_becomes_a_query() {
        let expressions = json!([{"key": "b", "operator": "In", "values": ["1", "2"]}, {"key": "c", "operator": "DoesNotExist"}]);
        let both = json!({"matchLabels": {"a": "1"}, "matchExpressions": expressions});
        assert_eq!(selector(&both).unwrap(), "a=1,b in (1,2),!c");
        assert_eq!(selector(&json!({})), None);
    }
}
