//! Drift of plain manifests.

use super::*;

fn edit(cluster: &Cluster, name: &str, value: &str) {
    cluster.patch_as("kubectl-edit", &cm(name), json!({"data": {"key": value}}));
}

#[test]
fn edits_and_deletions_are_repaired_and_reported_and_other_fields_stay() {
    let node = running(&[]);
    let cluster = &node.cluster;
    apply(&node, "drift", config_map("drift", "1") + &document(service("drift")));
    cluster.patch_as("kubectl-edit", &cm("drift"), json!({"data": {"key": "2", "by-hand": "x"}}));
    cluster.wait_field(&cm("drift"), "/data", json!({"key": "1", "by-hand": "x"}));
    cluster.wait_event(&addon("drift"), "data.key changed by kubectl-edit");
    node.wait_log("data.key changed by kubectl-edit");
    cluster.patch(&cm("drift"), json!({"data": {"key": null}}));
    cluster.wait_field(&cm("drift"), "/data/key", "1");
    cluster.patch("Service default/drift", json!({"spec": {"selector": {"extra": "x"}}}));
    cluster.wait_field("Service default/drift", "/spec/selector", json!({"app": "drift"}));
    cluster.delete("Service default/drift");
    cluster.wait_for("Service default/drift");
    // What a repair created is tracked like the original.
    apply(&node, "drift", config_map("drift", "1"));
    assert!(!cluster.exists("Service default/drift"));
}

#[test]
fn drift_from_while_it_was_down_is_repaired_from_the_last_good_content() {
    let node = running(&[]);
    let cluster = &node.cluster;
    apply(&node, "last-good", config_map("last-good", "1") + &config_map("last-good-2", "1"));
    node.write("last-good.yaml", config_map("last-good", "2") + "{{{\n");
    cluster.wait_not_ready(&addon("last-good"), "ParseManifestFailed");
    edit(cluster, "last-good", "x");
    cluster.wait_field(&cm("last-good"), "/data/key", "1");
    node.stop();
    edit(cluster, "last-good", "y");
    cluster.delete(&cm("last-good-2"));
    node.once(&[]).exits(1);
    assert_eq!(cluster.field(&cm("last-good"), "/data/key"), "1");
    assert!(cluster.exists(&cm("last-good-2")));
}

#[test]
fn status_churn_causes_no_requests() {
    let node = running(&[]);
    apply(&node, "churn", document(service("churn")));
    drain(&node);
    let requests = node.requests_during(|| {
        for round in 0..10 {
            let condition = json!({"type": "Busy", "status": "True", "reason": "R", "message": round.to_string(), "lastTransitionTime": "2020-01-01T00:00:00Z"});
            node.cluster.patch("/api/v1/namespaces/default/services/churn/status", json!({"status": {"conditions": [condition]}}));
        }
        drain(&node);
    });
    assert!(requests.iter().all(|request| request.name != "churn"), "{requests:?}");
}

#[test]
fn modes_and_annotations_choose_what_is_repaired() {
    let node = running(&["--drift", "warn"]);
    let cluster = &node.cluster;
    let with = |name, key, value| annotated(data(name, json!({"key": "1", "free": "1"})), key, value);
    let corrected = |object| annotated(object, "drift", "correct");
    let objects = [
        data("mode-warn", json!({"key": "1"})),
        with("mode-off", "drift", "off"),
        corrected(with("mode-once", "create-only", "true")),
        corrected(with("mode-ignore", "drift-ignore", "/data/free")),
    ];
    apply(&node, "modes", objects.map(document).concat());
    cluster.patch(&cm("mode-ignore"), json!({"data": {"free": "2"}}));
    ["mode-warn", "mode-off", "mode-once", "mode-ignore"].iter().for_each(|name| edit(cluster, name, "2"));
    cluster.wait_field(&cm("mode-ignore"), "/data", json!({"key": "1", "free": "2"}));
    cluster.wait_event(&addon("modes"), "DriftDetected");
    let drifted = |addon: &Value| condition(addon, "Drifted")["message"].to_string();
    cluster.wait_object(&addon("modes"), "report the drift", |addon| {
        drifted(addon).contains("mode-warn: data.key changed by kubectl-edit")
    });
    node.restart(&["--drift", "warn"]);
    drain(&node);
    for name in ["mode-warn", "mode-off", "mode-once"] {
        assert_eq!(cluster.field(&cm(name), "/data/key"), "2", "{name}");
    }
    edit(cluster, "mode-warn", "1");
    cluster.wait_object(&addon("modes"), "report no drift", |addon| condition(addon, "Drifted").is_null());
    edit(cluster, "mode-warn", "3");
    cluster.wait_object(&addon("modes"), "report it again", |addon| drifted(addon).contains("mode-warn"));
}

#[test]
fn it_does_not_fight_autoscalers_injectors_or_aggregation() {
    let node = running(&[]);
    let cluster = &node.cluster;
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "scaled"});
    let scaler = object(
        "autoscaling/v1",
        "HorizontalPodAutoscaler",
        "scaled",
        json!({"spec": {"maxReplicas": 9, "scaleTargetRef": target}}),
    );
    let hook = json!({"name": "a.injected.test", "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "clientConfig": {"caBundle": "Cg==", "service": {"namespace": "default", "name": "none"}}});
    let webhook = object(
        "admissionregistration.k8s.io/v1",
        "MutatingWebhookConfiguration",
        "injected",
        json!({"webhooks": [hook]}),
    );
    let selector = json!({"clusterRoleSelectors": [{"matchLabels": {"rbac.authorization.k8s.io/aggregate-to-view": "true"}}]});
    let role = object(
        "rbac.authorization.k8s.io/v1",
        "ClusterRole",
        "aggregated",
        json!({"aggregationRule": selector, "rules": []}),
    );
    let content = |label: &str| {
        let objects =
            [deployment("scaled"), deployment("unscaled"), scaler.clone(), webhook.clone(), role.clone()];
        let labelled = objects.map(|mut object| {
            object["metadata"]["labels"]["edit"] = label.into();
            document(object)
        });
        labelled.concat()
    };
    apply(&node, "peace", content("1"));
    let rules = cluster
        .wait_object("ClusterRole aggregated", "be aggregated", |role| role["rules"][0].is_object())["rules"]
        .clone();
    let mut injected = cluster.object("MutatingWebhookConfiguration injected");
    injected["webhooks"][0]["clientConfig"]["caBundle"] = "Y2E=".into();
    cluster.patch_as(
        "cainjector",
        "MutatingWebhookConfiguration injected",
        json!({"webhooks": injected["webhooks"]}),
    );
    for name in ["scaled", "unscaled"] {
        cluster.patch(
            &format!("/apis/apps/v1/namespaces/default/deployments/{name}/scale"),
            json!({"spec": {"replicas": 3}}),
        );
    }
    cluster.wait_field("Deployment default/unscaled", "/spec/replicas", 1);
    drain(&node);
    apply(&node, "peace", content("2"));
    assert_eq!(cluster.field("Deployment default/scaled", "/spec/replicas"), 3);
    assert_eq!(
        cluster.field("MutatingWebhookConfiguration injected", "/webhooks/0/clientConfig/caBundle"),
        "Y2E="
    );
    assert_eq!(cluster.field("ClusterRole aggregated", "/rules"), rules);
    assert_eq!(node.log().matches("repaired ").count(), 1, "{}", node.log());
}

#[test]
fn a_job_that_its_ttl_removed_is_not_rerun() {
    let node = running(&[]);
    let cluster = &node.cluster;
    let mut once = job("expiring", "app:1");
    // No node runs pods here, so it finishes by missing its deadline.
    (once["spec"]["ttlSecondsAfterFinished"], once["spec"]["activeDeadlineSeconds"]) = (0.into(), 1.into());
    apply(&node, "expiring", document(once));
    cluster.wait_gone("Job default/expiring");
    drain(&node);
    node.stop();
    std::fs::remove_dir_all(&node.state_dir).unwrap();
    node.rename("expiring.yaml", "expired.yaml");
    node.once(&[]).success();
    assert_eq!(node.requests().iter().filter(|it| it.resource == "jobs" && it.status == 201).count(), 1);
}

#[test]
fn a_writer_that_keeps_undoing_repairs_leads_to_backoff_and_is_named() {
    let node = running(&[]);
    let cluster = &node.cluster;
    apply(&node, "fight", config_map("fight", "ours"));
    wait_until("the agent to name its opponent", || {
        cluster.patch_as("stubborn-operator", &cm("fight"), json!({"data": {"key": "theirs"}}));
        condition(&cluster.object(&addon("fight")), "Drifted")["message"]
            .to_string()
            .contains("stubborn-operator")
    });
    cluster.wait_field(&cm("fight"), "/data/key", "ours");
}

#[test]
fn a_repair_that_the_server_refuses_is_reported_and_stops_no_other() {
    let node = running(&[]);
    let cluster = &node.cluster;
    let mut app = deployment("over-limit");
    app["spec"]["template"]["spec"]["containers"][0]["resources"] = json!({"limits": {"cpu": "1"}});
    apply(&node, "over-limit", document(app) + &config_map("over-limit", "1"));
    cluster
        .kubectl(&["set", "resources", "deployment/over-limit", "--limits=cpu=4", "--requests=cpu=2"])
        .success();
    cluster.wait_not_ready(&addon("over-limit"), "Deployment default/over-limit");
    edit(cluster, "over-limit", "2");
    cluster.wait_field(&cm("over-limit"), "/data/key", "1");
    cluster.kubectl(&["set", "resources", "deployment/over-limit", "--requests=cpu=1"]).success();
    cluster.wait_ready(&addon("over-limit"));
}
