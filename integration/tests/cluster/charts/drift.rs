//! Drift of a release's objects.

use manifestd_integration::*;

use super::bench::*;

on_both_helms!(a_repair_makes_no_revision_and_leaves_the_next_upgrade_alone);

on_helm!(once, HELM_4:
    modes_and_ignored_fields_are_honoured,
    hooks_and_finished_jobs_are_not_rerun,
    the_last_revision_is_guarded_while_new_inputs_are_unusable,
    an_upgrade_by_hand_is_undone_unless_drift_is_off,
);

fn a_repair_makes_no_revision_and_leaves_the_next_upgrade_alone(b: &Bench) {
    let map = b.own("ConfigMap", "");
    let chart = |data| Chart::new("app", "1.0.0").template("a.yaml", object("v1", "ConfigMap", "", data));
    b.deploy(&chart("data: {key: one, dropped: later}"), json!({"forceConflicts": false}));
    b.delete(&map);
    b.wait_data("key", "one");
    b.patch_as("editor", &map, json!({"data": {"key": "edited", "added": "stays"}}));
    b.wait_data("key", "one");
    let event = b.wait_event(&b.chart, "editor");
    assert!(event["message"].as_str().unwrap().contains("data.key"), "{event}");
    assert_eq!(b.history(), ["1:deployed"]);

    b.deploy(&chart("data: {key: two}"), json!({"forceConflicts": false}));
    assert_eq!(b.field(&map, "/data"), json!({"key": "two", "added": "stays"}));
}

fn modes_and_ignored_fields_are_honoured(b: &Bench) {
    let map = b.own("ConfigMap", "");
    b.deploy(&simple("1.0.0"), json!({}));
    b.direct("drift-ignore", "/data/key");
    b.patch(&map, json!({"data": {"key": "mine", "version": "edited"}}));
    b.wait_data("version", "1.0.0");
    assert_eq!(b.field(&map, "/data/key"), "mine");

    b.direct("drift", "warn");
    b.patch(&map, json!({"data": {"version": "edited"}}));
    b.wait_object(&b.chart, "report drift", |chart| condition(chart, "Drifted")["status"] == "True");
    assert_eq!(b.field(&map, "/data/version"), "edited");
    b.direct("drift", Value::Null);
    b.wait_data("version", "1.0.0");
    b.wait_object(&b.chart, "report none", |chart| condition(chart, "Drifted").is_null());
}

fn hooks_and_finished_jobs_are_not_rerun(b: &Bench) {
    let pod = "{spec: {restartPolicy: Never, containers: [{name: c, image: images.test/none}]} }";
    let job =
        object("batch/v1", "Job", "", &format!("spec: {{ttlSecondsAfterFinished: 0, template: {pod} }}"));
    let hook = object("v1", "ConfigMap", "-hook", "  annotations: {helm.sh/hook: post-install}");
    b.deploy(&simple("1.0.0").template("a.yaml", job + &hook), json!({}));
    let pods = eventually("the Job's pod", || b.names(&format!("Pod {}", b.name)), |pods| !pods.is_empty());
    b.patch(&format!("Pod {}/{}/status", b.name, pods[0]), json!({"status": {"phase": "Succeeded"}}));
    b.delete(&b.own("ConfigMap", "-hook"));
    b.wait_gone(&b.own("Job", ""));
    let either = || b.exists(&b.own("Job", "")) || b.exists(&b.own("ConfigMap", "-hook"));
    holds_for(A_WHILE, "both to stay gone", either, |exists| !exists);
}

fn the_last_revision_is_guarded_while_new_inputs_are_unusable(b: &Bench) {
    b.deploy(&simple("1.0.0"), json!({}));
    b.want(&simple("2.0.0"), json!({"valuesContent": "a: ["}));
    b.not_ready("InvalidValues");
    b.delete(&b.own("ConfigMap", ""));
    b.wait_data("version", "1.0.0");
}

fn an_upgrade_by_hand_is_undone_unless_drift_is_off(b: &Bench) {
    let archive = b.node.dir.write(format!("{}.tgz", b.name), simple("1.0.0").archive());
    let by_hand = || {
        b.helm(&["upgrade", "-n", &b.name, &b.name, archive.to_str().unwrap(), "--set=key=by-hand"]).success()
    };
    b.deploy(&simple("1.0.0"), json!({}));
    by_hand();
    b.wait_revision("3:deployed");
    b.wait_data("key", "default");
    b.direct("drift", "off");
    by_hand();
    holds_for(A_WHILE, "the revision to stay", || b.history().len(), |revisions| *revisions == 4);
}
