//! Failures: what is retried, and that nothing is destroyed on the way.

use manifestd_integration::*;

use super::bench::*;

on_both_helms!(
    a_rejected_upgrade_keeps_the_release_and_its_data,
    a_hook_that_times_out_is_retried_in_place,
    a_first_install_that_failed_is_reinstalled_and_then_corrected,
    rollback_restores_the_last_revision_and_keeps_new_claims,
    every_release_state_has_a_next_step,
    a_stored_manifest_with_a_removed_kind_upgrades_and_uninstalls,
    a_manual_scale_does_not_fail_the_upgrade,
);

on_helm!(once, HELM_4:
    abort_waits_for_an_edit_or_an_order,
    a_first_install_that_took_over_objects_is_not_reinstalled,
    reinstall_on_request_waits_for_deletions,
    conflicts_are_reported_when_forcing_is_off,
    history_is_capped,
    a_retry_waits_for_a_hook_job_that_still_runs,
    the_apply_method_is_kept_unless_a_field_changes_it,
);

fn with_service(version: &str) -> Chart {
    simple(version).template("service.yaml", service())
}

fn a_rejected_upgrade_keeps_the_release_and_its_data(b: &Bench) {
    let chart =
        with_service("1.0.0").template("claim.yaml", claim("")).template("crd.yaml", crd(&b.name, &[]));
    b.deploy(&chart, json!({"failurePolicy": "reinstall"}));
    let uids =
        || [b.own("ConfigMap", ""), b.own("PersistentVolumeClaim", ""), b.crd()].map(|object| b.uid(&object));
    let before = uids();

    let broken = chart.clone().template("extra.yaml", object("v1", "ConfigMap", "-extra", ""));
    b.want(&broken.template("hook.yaml", refused_hook()), json!({"failurePolicy": "reinstall"}));
    assert!(b.not_ready("UpgradeFailed").contains("must be between 1 and 65535"));
    let history = || {
        assert_eq!(
            b.ready_condition(&b.chart)["reason"],
            "UpgradeFailed",
            "the error stays while it retries"
        );
        b.history()
    };
    eventually("a retry", history, |history| history.contains(&"3:failed".into()));
    assert_eq!(b.history()[0], "1:deployed");
    assert!(b.exists(&b.own("ConfigMap", "-extra")));

    b.deploy(&chart, json!({"set": {"port": 81}}));
    assert_eq!(uids(), before);
    assert_eq!(condition(&b.object(&b.chart), "Failed")["status"], "False");
    assert!(!b.exists(&b.own("ConfigMap", "-extra")), "what only the failed revisions made is gone");
}

fn a_hook_that_times_out_is_retried_in_place(b: &Bench) {
    let chart = simple("1.0.0").template("claim.yaml", claim("")).template("hook.yaml", hook("post-install"));
    let uids = || ["ConfigMap", "PersistentVolumeClaim"].map(|kind| b.uid(&b.own(kind, "")));
    b.want(&chart, json!({"timeout": "1s"}));
    b.not_ready("spec.timeout");
    let before = uids();
    b.wait_revision("2:failed");

    b.want(&chart, json!({"timeout": "2m"}));
    wait_until("the hook to be run to its end", || {
        let path = format!("/api/v1/namespaces/{0}/pods/{0}-hook/status", b.name);
        let _ = b.try_request(
            "PATCH",
            &path,
            "application/merge-patch+json",
            br#"{"status":{"phase":"Succeeded"}}"#,
        );
        b.ready_condition(&b.chart)["status"] == "True"
    });
    assert_eq!(uids(), before);
}

fn a_first_install_that_failed_is_reinstalled_and_then_corrected(b: &Bench) {
    let installing = object("v1", "ConfigMap", "-phase", "data: {install: '{{ .Release.IsInstall }}'}");
    let chart = with_service("1.0.0").template("phase.yaml", installing);
    b.want(&chart, json!({"set": {"port": 99999}}));
    let first = b.wait_for(&b.own("ConfigMap", ""))["metadata"]["uid"].clone();
    b.not_ready("InstallFailed");
    b.wait_object(&b.own("ConfigMap", ""), "be made anew", |map| map["metadata"]["uid"] != first);
    b.deploy(&chart, json!({}));
    assert_eq!(b.field(&b.own("ConfigMap", "-phase"), "/data/install"), "true");
}

fn a_first_install_that_took_over_objects_is_not_reinstalled(b: &Bench) {
    let uid = b.create(b.named("v1", "ConfigMap", "", json!({})))["metadata"]["uid"].clone();
    b.want(&with_service("1.0.0"), json!({"set": {"port": 99999}}));
    assert!(b.not_ready("OwnershipConflict").contains(&b.own("ConfigMap", "")));
    b.want(&with_service("1.0.0"), json!({"set": {"port": 99999}, "takeOwnership": true}));
    b.wait_revision("2:failed");
    assert_eq!(b.uid(&b.own("ConfigMap", "")), uid);
}

fn abort_waits_for_an_edit_or_an_order(b: &Bench) {
    // The published CRD puts this into every config.
    b.configure(json!({"failurePolicy": "reinstall"}));
    b.want(&with_service("1.0.0"), json!({"failurePolicy": "abort", "set": {"port": 99999}}));
    b.not_ready("failurePolicy is abort");
    holds_for(A_WHILE, "one revision", || b.history(), |history| history == &["1:failed"]);
    b.node.cli(&["reconcile", &format!("helmchart/{0}/{0}", b.name)]).success();
    b.wait_revision("2:failed");
    b.deploy(&with_service("1.0.0"), json!({"failurePolicy": "abort"}));
    assert_eq!(b.history(), ["1:failed", "2:failed", "3:deployed"]);
}

fn rollback_restores_the_last_revision_and_keeps_new_claims(b: &Bench) {
    b.deploy(&simple("1.0.0"), json!({}));
    b.annotate("on-failure", "rollback");
    b.want(
        &simple("2.0.0").template("claim.yaml", claim("")).template("hook.yaml", hook("post-upgrade")),
        json!({}),
    );
    b.wait_data("version", "2.0.0");
    b.end_hook("Failed");
    b.wait_revision("3:deployed");
    b.not_ready("rolled back");
    assert!(b.object(&b.own("PersistentVolumeClaim", ""))["metadata"]["deletionTimestamp"].is_null());
}

fn reinstall_on_request_waits_for_deletions(b: &Bench) {
    let chart = with_service("1.0.0").template("claim.yaml", claim(""));
    b.deploy(&chart, json!({}));
    let (map, claim) = (b.own("ConfigMap", ""), b.own("PersistentVolumeClaim", ""));
    let before = (b.uid(&map), b.uid(&claim));
    b.patch(&map, finalizers(&["tests.test/hold"]));
    b.annotate("on-failure", "reinstall");
    b.want(&chart.clone().template("hook.yaml", refused_hook()), json!({}));
    assert!(b.not_ready("AwaitingDeletion").contains("tests.test/hold"));
    b.want(&chart, json!({}));
    b.not_ready("AwaitingDeletion");
    b.patch(&map, finalizers(&[]));
    b.ready();
    assert!(b.uid(&map) != before.0 && b.uid(&claim) == before.1);
    assert_eq!(b.history(), ["1:deployed"]);
}

fn every_release_state_has_a_next_step(b: &Bench) {
    let states = [
        "pending-install",
        "pending-upgrade",
        "pending-rollback",
        "uninstalling",
        "uninstalled",
        "unknown",
        "superseded",
    ];
    let benches = states.map(|state| {
        let b = b.neighbour();
        b.deploy(&simple("1.0.0"), json!({}));
        let uid = b.uid(&b.own("ConfigMap", ""));
        let revision = if matches!(state, "pending-upgrade" | "pending-rollback") { 2 } else { 1 };
        b.seed(1, revision, state, |_| {});
        (b, uid, revision + 1)
    });
    for (b, uid, next) in &benches {
        b.wait_revision(&format!("{next}:deployed"));
        b.ready();
        assert_eq!(&b.uid(&b.own("ConfigMap", "")), uid);
    }
}

fn a_stored_manifest_with_a_removed_kind_upgrades_and_uninstalls(b: &Bench) {
    require!(!tools::kubernetes_version().starts_with("1.24."), "needs a server without policy/v1beta1");
    let chart = |version| {
        simple(version).template(
            "budget.yaml",
            object("policy/v1", "PodDisruptionBudget", "", "spec: {minAvailable: 1}"),
        )
    };
    let age = |body: &mut Value| {
        let policy = "---\napiVersion: policy/v1beta1\nkind: PodSecurityPolicy\nmetadata: {name: old}\n";
        body["manifest"] =
            (body["manifest"].as_str().unwrap().replace("policy/v1", "policy/v1beta1") + policy).into();
        body["hooks"] = json!([{"name": "old", "kind": "PodSecurityPolicy", "manifest": policy, "events": ["pre-delete"]}]);
    };
    let budget = b.own("PodDisruptionBudget", "");
    b.deploy(&chart("1.0.0"), json!({}));
    let uid = b.uid(&budget);
    b.seed(1, 1, "deployed", age);
    b.deploy(&chart("2.0.0"), json!({}));
    assert_eq!(b.uid(&budget), uid);
    b.seed(2, 2, "deployed", age);
    b.uninstall();
    assert!(!b.exists(&budget) && b.history().is_empty());
}

fn scaled_by_hand(b: &Bench, spec: &Value) -> Chart {
    let chart = simple("1.0.0").template("deployment.yaml", deployment());
    b.deploy(&chart, spec.clone());
    b.direct("drift", "off");
    b.patch_as("kubectl-scale", &b.own("Deployment", ""), json!({"spec": {"replicas": 0}}));
    chart
}

fn a_manual_scale_does_not_fail_the_upgrade(b: &Bench) {
    b.deploy(&scaled_by_hand(b, &json!({})), json!({"set": {"replicas": 2}}));
    assert_eq!(b.field(&b.own("Deployment", ""), "/spec/replicas"), 2);
    assert_eq!(b.history(), ["1:superseded", "2:deployed"]);
}

fn conflicts_are_reported_when_forcing_is_off(b: &Bench) {
    require!(!tools::helm_is_forced_to("3."), "needs Helm 4");
    let chart = scaled_by_hand(b, &json!({"forceConflicts": false}));
    let uid = b.uid(&b.own("Deployment", ""));
    b.annotate("on-failure", "reinstall");
    b.want(&chart, json!({"forceConflicts": false, "set": {"replicas": 2}}));
    assert!(b.not_ready("forceConflicts").contains("kubectl-scale"));
    b.wait_revision("3:failed");
    b.configure(json!({"forceConflicts": true}));
    b.ready();
    assert_eq!(b.uid(&b.own("Deployment", "")), uid);
}

fn history_is_capped(b: &Bench) {
    let spec = |port: u32| json!({"failurePolicy": "abort", "set": {"port": port}});
    b.want(&with_service("1.0.0"), spec(99999));
    b.not_ready("abort");
    (2..=12).for_each(|revision| b.seed(1, revision, "failed", |_| {}));
    b.deploy(&with_service("1.0.0"), spec(80));
    assert_eq!(b.history().len(), 10, "after an install");
    b.deploy(&with_service("1.0.0"), spec(81));
    assert_eq!(b.history().len(), 10, "after an upgrade");
}

fn a_retry_waits_for_a_hook_job_that_still_runs(b: &Bench) {
    let pod = "{spec: {restartPolicy: Never, containers: [{name: c, image: images.test/none}]} }";
    let job = object(
        "batch/v1",
        "Job",
        "",
        &format!("  annotations: {{helm.sh/hook: post-install}}\nspec: {{template: {pod} }}"),
    );
    b.want(&simple("1.0.0").template("job.yaml", job), json!({"timeout": "2s"}));
    let running =
        json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}})
            .to_string();
    wait_until("the retry to wait", || {
        for pod in b.names(&format!("Pod {}", b.name)) {
            let path = format!("/api/v1/namespaces/{}/pods/{pod}/status", b.name);
            let _ = b.try_request("PATCH", &path, "application/merge-patch+json", running.as_bytes());
        }
        b.field(&b.chart, "/status/problems").to_string().contains("still running")
    });
    let uid = b.uid(&b.own("Job", ""));
    holds_for(A_WHILE, "the same Job", || b.uid(&b.own("Job", "")), |now| *now == uid);
}

fn the_apply_method_is_kept_unless_a_field_changes_it(b: &Bench) {
    require!(!tools::helm_is_forced_to("3."), "needs Helm 4");
    let operation = || b.field(&b.own("ConfigMap", ""), "/metadata/managedFields/0/operation");
    b.deploy(&simple("1.0.0"), json!({"serverSide": "false"}));
    b.deploy(&simple("2.0.0"), json!({}));
    assert_eq!(operation(), "Update");
    b.configure(json!({"serverSide": "true"}));
    eventually("a server-side apply", operation, |operation| operation == "Apply");
}
