//! A table for each kind, and the share of Argo CD's fixtures that the general rules get right.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};

use super::conventions::promises_status;
use super::judge::{Expected, Surroundings, judge};
use super::verdict::Health;
use crate::manifest::WaitFor;
use crate::ownership::{JobOutcome, JobRun};

/// An object of generation 2. `rest` is merged into it.
fn object(api_version: &str, kind: &str, status: Value, rest: Value) -> Value {
    let mut object =
        json!({"apiVersion": api_version, "kind": kind, "metadata": {"generation": 2}, "status": status});
    json_patch::merge(&mut object, &rest);
    object
}

/// `expected` is how the verdict begins, as `Debug` prints it without quotes.
#[track_caller]
fn assert_is(health: &Health, expected: &str, case: &Value) {
    let printed = format!("{health:?}").replace('"', "");
    assert!(printed.starts_with(expected), "{case}: {printed}");
}

/// Each row has a status, the rest of the object, and the verdict.
#[track_caller]
fn check(api_version: &str, kind: &str, table: Vec<(Value, Value, &str)>) {
    for (status, rest, expected) in table {
        let live = object(api_version, kind, status, rest);
        assert_is(&judge(Some(&live), &Expected::default(), Surroundings::default()), expected, &live);
    }
}

fn spec(spec: Value) -> Value {
    json!({"spec": spec})
}

fn two() -> Value {
    spec(json!({"replicas": 2}))
}

fn pods(all: i64, updated: i64, available: i64) -> Value {
    json!({"observedGeneration": 2, "replicas": all, "updatedReplicas": updated,
        "availableReplicas": available, "readyReplicas": available})
}

/// From `Type=Status@GENERATION`, separated by spaces. The generation is optional.
fn conditions(text: &str) -> Value {
    let condition = |text: &str| {
        let (stated, generation) = text.split_once('@').unwrap_or((text, ""));
        let (name, status) = stated.split_once('=').unwrap();
        json!({"type": name, "status": status, "observedGeneration": generation.parse::<i64>().ok()})
    };
    json!({"conditions": text.split(' ').map(condition).collect::<Vec<_>>()})
}

/// Metadata which says that the spec and the status were last written in these seconds.
fn written(spec: u32, status: u32) -> Value {
    let entry = |part: &str, second| json!({"time": at(second), "fieldsV1": {part: {}}});
    json!({"metadata": {"managedFields": [entry("f:spec", spec), entry("f:status", status)]}})
}

fn at(second: u32) -> String {
    format!("2026-01-01T00:00:{second:02}Z")
}

fn terminating() -> Value {
    json!({"metadata": {"deletionTimestamp": at(0)}})
}

#[test]
fn deployments() {
    let stalled = |reason: &str| {
        let mut status = pods(1, 0, 1);
        status["conditions"] =
            json!([{"type": "Progressing", "status": "False", "reason": reason, "lastUpdateTime": at(10)}]);
        status
    };
    let paused = || spec(json!({"replicas": 2, "paused": true}));
    check(
        "apps/v1",
        "Deployment",
        vec![
            (json!({}), two(), "Progressing(its controller has not seen"),
            (pods(2, 1, 2), two(), "Progressing(1 of 2 pods are updated"),
            (pods(2, 2, 1), two(), "Progressing(1 of 2 pods are available"),
            (pods(3, 2, 2), two(), "Progressing(old pods"),
            (pods(2, 2, 2), two(), "Healthy"),
            (pods(2, 2, 2), terminating(), "Progressing(it is being deleted"),
            (pods(0, 0, 0), spec(json!({"replicas": 0})), "Idle(it is scaled to zero"),
            (stalled("ProgressDeadlineExceeded"), written(5, 10), "Failed(ProgressDeadlineExceeded"),
            (stalled("ProgressDeadlineExceeded"), written(15, 16), "Progressing(0 of 1 pods are updated"),
            (
                stalled("ReplicaSetCreateError"),
                written(5, 10),
                "Progressing(Progressing is False: ReplicaSet",
            ),
            (pods(2, 0, 2), paused(), "Idle(it is paused"),
            (pods(0, 0, 0), paused(), "Idle(it is paused"),
            (pods(2, 0, 1), paused(), "Progressing(1 of 2 pods are available, and it is paused"),
        ],
    );
}

#[test]
fn replica_sets() {
    let table = vec![
        (json!({}), two(), "Progressing(its controller"),
        (pods(2, 0, 1), two(), "Progressing(1 of 2"),
        (pods(2, 0, 2), two(), "Healthy"),
    ];
    check("apps/v1", "ReplicaSet", table);
}

#[test]
fn stateful_sets() {
    let strategy = |strategy: Value| spec(json!({"replicas": 2, "updateStrategy": strategy}));
    let partition = || strategy(json!({"rollingUpdate": {"partition": 1}}));
    let table = vec![
        (json!({}), two(), "Progressing(its controller"),
        (pods(2, 1, 2), two(), "Progressing(1 of 2 pods are updated"),
        (pods(2, 2, 1), two(), "Progressing(1 of 2 pods are ready"),
        (pods(2, 2, 2), two(), "Healthy"),
        (pods(2, 0, 2), partition(), "Progressing(0 of 1 pods are updated"),
        (pods(2, 1, 2), partition(), "Healthy"),
        (pods(2, 0, 2), strategy(json!({"type": "OnDelete"})), "Healthy"),
    ];
    check("apps/v1", "StatefulSet", table);
}

#[test]
fn daemon_sets() {
    let daemons = |all: i64, updated: i64, available: i64| {
        json!({"observedGeneration": 2, "desiredNumberScheduled": all, "updatedNumberScheduled": updated,
            "numberAvailable": available})
    };
    let table = vec![
        (json!({}), json!({}), "Progressing(its controller"),
        (daemons(3, 3, 2), json!({}), "Progressing(2 of 3 pods are available"),
        (daemons(3, 1, 3), json!({}), "Progressing(1 of 3 pods are updated"),
        (daemons(3, 1, 3), spec(json!({"updateStrategy": {"type": "OnDelete"}})), "Healthy"),
        (daemons(3, 3, 3), json!({}), "Healthy"),
        (daemons(0, 0, 0), json!({}), "Idle(no node"),
    ];
    check("apps/v1", "DaemonSet", table);
}

#[test]
fn jobs() {
    let suspended = || spec(json!({"suspend": true}));
    let table = vec![
        (json!({"active": 1}), json!({}), "Progressing(it has not completed"),
        (conditions("Complete=True"), json!({}), "Healthy"),
        (conditions("Complete=True"), terminating(), "Healthy"),
        (conditions("Failed=True"), json!({}), "Failed"),
        (conditions("Failed=True"), terminating(), "Failed"),
        (conditions("Failed=True"), suspended(), "Failed"),
        (conditions("Suspended=True"), suspended(), "Idle(it is suspended"),
    ];
    check("batch/v1", "Job", table);
}

#[test]
fn what_is_gone() {
    let run = |outcome, reason: &str| Some(JobRun { uid: None, outcome, reason: reason.into() });
    for (may_be_gone, run, expected) in [
        (false, None, "Progressing(it does not exist"),
        (true, None, "Idle(its TTL has removed it, with no record"),
        (true, run(JobOutcome::Started, ""), "Progressing(it is gone, and was not seen to end"),
        (true, run(JobOutcome::Complete, ""), "Healthy"),
        (true, run(JobOutcome::Failed, "DeadlineExceeded"), "Failed(it failed with DeadlineExceeded"),
        (true, run(JobOutcome::Failed, ""), "Failed(it did not complete"),
    ] {
        let known = Expected { may_be_gone, run, wait_for: None };
        assert_is(&judge(None, &known, Surroundings::default()), expected, &json!(known.run));
    }
}

#[test]
fn single_pods() {
    let table = vec![
        (json!({"phase": "Pending"}), json!({}), "Progressing"),
        (conditions("Ready=True"), json!({}), "Healthy"),
        (json!({"phase": "Succeeded"}), json!({}), "Healthy"),
        (json!({"phase": "Failed"}), json!({}), "Failed"),
    ];
    check("v1", "Pod", table);
}

#[test]
fn claims() {
    let used = json!({"metadata": {"annotations": {"volume.kubernetes.io/selected-node": "a"}}});
    for (phase, rest, binds_late, expected) in [
        ("Bound", json!({}), true, "Healthy"),
        ("Lost", json!({}), true, "Failed"),
        ("Pending", json!({}), false, "Progressing(it is not bound"),
        ("Pending", json!({}), true, "Idle(it waits for its first consumer"),
        ("Pending", used, true, "Progressing(it is not bound"),
        ("Pending", spec(json!({"volumeName": "v"})), true, "Progressing(it is not bound"),
    ] {
        let mut live = object("v1", "PersistentVolumeClaim", json!({"phase": phase}), rest);
        live["spec"]["storageClassName"] = "class".into();
        let surroundings = Surroundings { binds_late, ..Surroundings::default() };
        assert_is(&judge(Some(&live), &Expected::default(), surroundings), expected, &live);
    }
}

#[test]
fn crds_and_api_services() {
    let table = vec![
        (json!({}), json!({}), "Progressing"),
        (conditions("Established=True"), json!({}), "Healthy"),
        (conditions("NamesAccepted=False"), json!({}), "Failed"),
    ];
    check("apiextensions.k8s.io/v1", "CustomResourceDefinition", table);
    let table = vec![
        (json!({}), json!({}), "Progressing"),
        (conditions("Available=False"), json!({}), "Progressing(Available is False"),
        (conditions("Available=True"), json!({}), "Healthy"),
    ];
    check("apiregistration.k8s.io/v1", "APIService", table);
}

#[test]
fn conditions_of_any_kind() {
    let mut table = vec![
        ("Ready=True", "Healthy"),
        ("Ready=True@2 Stalled=False Degraded=False", "Healthy"),
        ("Ready=True@0", "Healthy"),
        ("Ready=Unknown", "Progressing(Ready is Unknown"),
        ("Ready=True@1", "Progressing(its controller has not seen"),
        ("Accepted=True@2 Programmed=True@1", "Progressing(its controller has not seen"),
        ("Ready=True@2 Released=True@1", "Healthy"),
        ("Stalled=True@2", "Failed(Stalled is True"),
        ("Failed=True@2", "Failed(Failed is True"),
        ("Stalled=True@1", "Progressing(its controller has not seen"),
        ("Stalled=True@1 Ready=True@2", "Healthy"),
        ("Stalled=True", "Progressing(Stalled is True"),
        ("Ready=True Degraded=True", "Progressing(Degraded is True"),
        ("Ready=True Reconciling=True", "Progressing"),
        ("DatabaseReady=False", "Progressing(DatabaseReady is False"),
        ("SpecError=True", "Progressing(SpecError is True"),
        ("Ready=True DatabaseReady=False LastBackupFailed=True", "Healthy"),
        ("NoErrors=True UpdateAvailable=False Active=False", "Healthy"),
    ];
    let unmet = ["Ready", "Available", "Accepted", "Programmed", "Established", "Healthy"];
    let unmet = unmet.map(|name| format!("{name}=False"));
    table.extend(unmet.iter().map(|text| (text.as_str(), "Progressing")));
    let rows = table.into_iter().map(|(text, expected)| (conditions(text), json!({}), expected));
    check("example.com/v1", "Widget", rows.collect());
}

#[test]
fn other_signs_of_any_kind() {
    let none = || json!({});
    let parents = |first, second| json!({"parents": [conditions(first), conditions(second)]});
    check(
        "example.com/v1",
        "Widget",
        vec![
            (Value::Null, none(), "Healthy"),
            (json!({"observedGeneration": 1}), none(), "Progressing(its controller has not seen"),
            (json!({"observedGeneration": "1"}), none(), "Progressing(its controller has not seen"),
            (json!({"observedGeneration": "7bcd"}), none(), "Healthy"),
            (conditions("Stalled=True"), written(1, 2), "Failed"),
            (conditions("Stalled=True"), written(2, 1), "Progressing"),
            (conditions("Stalled=True"), json!({"metadata": {"generation": 1}}), "Failed"),
            (
                json!({"phase": "Failed", "observedGeneration": 2, "message": "why"}),
                none(),
                "Failed(its phase is Failed: why",
            ),
            (json!({"state": "CONFIG_ERROR"}), none(), "Progressing(its state is CONFIG_ERROR"),
            (json!({"status": "InProgress"}), none(), "Progressing"),
            (json!({"phase": "WaitingForDisk"}), none(), "Progressing"),
            (json!({"phase": "Running", "state": "NoError", "health": "Registered"}), none(), "Healthy"),
            (json!({"status": "up since the node that failed was replaced"}), none(), "Healthy"),
            (json!({"ready": false}), none(), "Progressing(it is not ready"),
            (json!({"replicas": 2, "readyReplicas": 1}), none(), "Progressing(1 of 2"),
            (
                parents("Accepted=True", "Accepted=False"),
                none(),
                "Progressing(in its parents, Accepted is False",
            ),
            (parents("Accepted=True@2", "Accepted=False@1"), none(), "Healthy"),
            (
                parents("Accepted=True@1", "Accepted=True@1"),
                none(),
                "Progressing(its controller has not seen",
            ),
            (conditions("Ready=False@1"), spec(json!({"suspend": true})), "Idle(it is suspended"),
            (conditions("Available=False"), spec(json!({"replicas": 0})), "Idle(it is scaled to zero"),
            (json!("text"), spec(json!([1])), "Healthy"),
        ],
    );
}

#[test]
fn a_kind_that_reports_is_awaited_until_it_has_a_status() {
    let status = |schema: Value| json!({"schema": {"openAPIV3Schema": {"properties": {"status": schema}}}});
    let own = json!({"properties": {"conditions": {"type": "array"}}});
    let column = |path: &str| json!({"additionalPrinterColumns": [{"name": "READY", "jsonPath": path}]});
    for (mut version, expected) in [
        (json!({}), false),
        (status(own.clone()), true),
        (status(json!({"properties": {"lastRun": {}}})), false),
        (status(json!({"properties": {"parents": {"items": own}}})), false),
        (status(json!({"required": ["parents"], "properties": {"parents": {"items": own}}})), true),
        (column(".status.ready"), true),
        (column(".spec.ready"), false),
    ] {
        version["name"] = "v1".into();
        let crd = json!({"spec": {"versions": [{"name": "v0"}, version]}});
        assert_eq!([promises_status(&crd, "v0"), promises_status(&crd, "v1")], [false, expected], "{crd}");
    }
    for (status, expected) in [
        (Value::Null, "Progressing(no controller has reported"),
        (json!({"conditions": []}), "Progressing(no controller has reported"),
        (json!({"url": "a"}), "Healthy"),
    ] {
        let live = object("example.com/v1", "Widget", status, json!({}));
        let surroundings = Surroundings { is_status_promised: true, ..Surroundings::default() };
        assert_is(&judge(Some(&live), &Expected::default(), surroundings), expected, &live);
    }
}

#[test]
fn wait_for_takes_the_place_of_the_rules() {
    let phase = "jsonpath={.status.phase}=Running";
    let filter = r#"jsonpath={.status.conditions[?(@.type=="Up")].status}=True"#;
    for (kind, wait_for, status, expected) in [
        ("Widget", "create", conditions("Ready=False"), "Healthy"),
        ("Widget", "condition=synced", conditions("Ready=False Synced=True@2"), "Healthy"),
        ("Widget", "condition=Synced", conditions("Ready=True"), "Progressing(it has no condition Synced"),
        ("Widget", "condition=Synced", conditions("Synced=False"), "Progressing(Synced is False"),
        ("Widget", "condition=Synced", conditions("Synced=True@1"), "Progressing(its controller has not"),
        ("Widget", "condition=Busy=false", conditions("Busy=False"), "Healthy"),
        ("Widget", phase, json!({"phase": "Running"}), "Healthy"),
        ("Widget", phase, json!({"phase": "Up"}), "Progressing(.status.phase is Up, and not Running"),
        ("Widget", phase, json!({}), "Progressing(it has no .status.phase"),
        ("Widget", phase, json!({"phase": "Running", "observedGeneration": 1}), "Progressing(its controller"),
        ("Widget", "jsonpath={.status.ip}", json!({"ip": "a"}), "Healthy"),
        ("Widget", "jsonpath={.kind}=Other", json!({}), "Progressing(.kind is not Other"),
        ("Widget", filter, conditions("Up=True@2"), "Healthy"),
        ("Widget", filter, conditions("Up=True@1"), "Progressing"),
        ("Job", "condition=Complete", conditions("Failed=True"), "Failed"),
        ("Job", "condition=Failed", conditions("Failed=True"), "Healthy"),
        ("Job", "condition=Failed", conditions("Complete=True"), "Failed(it has no condition Failed"),
    ] {
        let live = object("batch/v1", kind, status, json!({}));
        let known =
            Expected { wait_for: Some(Arc::new(WaitFor::parse(wait_for).unwrap())), ..Expected::default() };
        assert_is(&judge(Some(&live), &known, Surroundings::default()), expected, &json!([wait_for, live]));
    }
}

/// Argo CD's contributors have labelled these statuses. They are no part of this project.
#[test]
fn the_general_rules_agree_with_most_of_argo_cds_fixtures() {
    let mut above = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors();
    let read =
        |folder: &Path| std::fs::read_to_string(folder.join("shared/reference/health/argo-cd.jsonl")).ok();
    let Some(text) = above.find_map(read) else {
        // Not `eprintln!`, which the test runner hides for a test that passes.
        let skipped = b"SKIPPED Argo CD's fixtures: ../shared/reference/health is absent\n";
        return std::io::stderr().write_all(skipped).unwrap();
    };
    let (mut healthy, mut passed, mut unhealthy, mut caught) = (0, 0, 0, 0);
    for line in text.lines() {
        let fixture: Value = serde_json::from_str(line).unwrap();
        let live = json!({"apiVersion": "example.com/v1", "kind": "Widget",
            "metadata": {"generation": fixture["generation"]}, "status": fixture["status"]});
        let health = judge(Some(&live), &Expected::default(), Surroundings::default());
        if fixture["health"] == "Healthy" {
            healthy += 1;
            match health.trouble() {
                Some(why) => eprintln!("false alarm on {} {}: {why}", fixture["group"], fixture["kind"]),
                None => passed += 1,
            }
        } else {
            unhealthy += 1;
            caught += usize::from(health.trouble().is_some());
        }
    }
    eprintln!("passed {passed} of {healthy} healthy ones, and caught {caught} of {unhealthy} others");
    assert!(healthy > 0 && passed * 100 >= healthy * 97 && caught * 2 >= unhealthy);
}
