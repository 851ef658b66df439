//! What goes first, what waits, and what Ready waits for.

use super::*;

#[test]
fn kube_prometheus_converges_in_one_run() {
    let manifests = shared_path!("reference/kube-prometheus/manifests");
    let cluster = Cluster::start();
    let node = node_of(&cluster);
    node.copy_in(&manifests, ".");
    let output = node.once(&[]).success();
    assert!(!output.text().contains("WARN"), "{}", output.text());
    let found = cluster.kubectl(&["get", "-R", "-f", manifests.to_str().unwrap(), "-o", "name"]).success();
    assert_eq!(found.stdout.lines().count(), 131);
    let writes = node.writes_during(|| drop(node.once(&[]).success()));
    assert!(writes.is_empty(), "{writes:?}");
}

#[test]
fn foundations_go_first_and_webhooks_last_across_files() {
    let node = node();
    let mut placed = widget("ordered.test", "placed");
    placed["metadata"]["namespace"] = "ordered".into();
    // Its server does not exist, so it refuses whatever comes after it.
    let hook = json!({"name": "dead.ordered.test", "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "clientConfig": {"service": {"namespace": "ordered", "name": "none"}},
        "rules": [{"apiGroups": ["ordered.test"], "apiVersions": ["*"], "operations": ["CREATE"], "resources": ["*"]}]});
    let webhook = object(
        "admissionregistration.k8s.io/v1",
        "ValidatingWebhookConfiguration",
        "ordered",
        json!({"webhooks": [hook]}),
    );
    node.write("order-1.yaml", document(webhook));
    node.write("order-2.yaml", document(placed));
    node.write("order-3.yaml", document(widget("ordered.test", "above")) + &document(crd("ordered.test")));
    node.write("order-4.yaml", document(namespace("ordered")));
    node.once(&[]).success();
    let requests = node.requests();
    let writes: Vec<_> = requests
        .iter()
        .filter(|it| {
            it.is_write() && it.name.contains("ordered") || it.is_write() && it.resource == "widgets"
        })
        .collect();
    assert!(writes.iter().all(|write| write.status < 300), "{writes:?}");
    assert_eq!(writes.last().unwrap().resource, "validatingwebhookconfigurations");
}

#[test]
fn what_lacks_a_kind_or_a_namespace_is_reported_and_applied_when_that_appears() {
    let node = running(&[]);
    let homeless = object("v1", "ConfigMap", "homeless", json!({"metadata": {"namespace": "late"}}));
    node.write(
        "late.yaml",
        document(widget("late.test", "w")) + &document(homeless) + &config_map("punctual", "1"),
    );
    node.cluster.wait_not_ready(&addon("late"), "serves no kind Widget in late.test/v1");
    assert!(node.cluster.exists(&cm("punctual")));
    node.cluster.apply(crd("late.test"));
    node.cluster.wait_not_ready(&addon("late"), "the namespace late does not exist");
    node.cluster.create_namespace("late");
    node.cluster.wait_ready(&addon("late"));
    assert!(
        node.cluster.exists(&widget_path("late.test", "w")) && node.cluster.exists("ConfigMap late/homeless")
    );
}

#[test]
fn depends_on_waits_for_health_and_a_cycle_is_reported() {
    let node = running(&[]);
    let cluster = &node.cluster;
    let after = |name, on| document(annotated(data(name, json!({})), "depends-on", on));
    let mut database = annotated(widget("health.test", "db"), "wait", "true");
    database["spec"]["size"] = 2.into();
    cluster.apply(crd("health.test"));
    cluster.wait_for("/apis/health.test/v1");
    let mut starting = database.clone();
    starting["status"] =
        json!({"conditions": [{"type": "Ready", "status": "False", "message": "warming up"}]});
    cluster.create_as("db-operator", starting);
    node.write("dep-app.yaml", after("dep-app", "addon/dep-db"));
    cluster.wait_not_ready(&addon("dep-app"), "addon/dep-db, which does not exist");
    node.write("dep-db.yaml", document(database));
    cluster.wait_not_ready(&addon("dep-db"), "warming up");
    assert!(!cluster.exists(&cm("dep-app")));
    cluster.patch(
        &widget_path("health.test", "db"),
        json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}}),
    );
    cluster.wait_ready(&addon("dep-app"));

    node.write("cycle-a.yaml", after("cycle-a", "addon/cycle-b"));
    node.write("cycle-b.yaml", after("cycle-b", "addon/cycle-a"));
    cluster.wait_not_ready(&addon("cycle-a"), "addon/cycle-a -> addon/cycle-b -> addon/cycle-a");
    apply(&node, "cycle-b", config_map("cycle-b", "1"));
    cluster.wait_ready(&addon("cycle-a"));
}

#[test]
fn wait_judges_a_deployment_by_its_pods() {
    let node = running(&[]);
    let mut app = annotated(deployment("awaited"), "wait", "true");
    node.write("awaited.yaml", document(app.clone()));
    node.cluster.wait_not_ready(&addon("awaited"), "0 of 1 pods are available");
    app["spec"]["replicas"] = 0.into();
    apply(&node, "awaited", document(app));
}

#[test]
fn a_crd_whose_names_are_taken_does_not_hold_up_its_file() {
    let node = running(&[]);
    apply(&node, "names-first", document(crd("taken.test")));
    let mut rival = crd("taken.test");
    rival["metadata"]["name"] = "gadgets.taken.test".into();
    rival["spec"]["names"] = json!({"kind": "Gadget", "plural": "gadgets", "singular": "widget"});
    apply(&node, "names-second", document(rival) + &config_map("names-second", "1"));
    let rival = node.cluster.object("CustomResourceDefinition gadgets.taken.test");
    assert_eq!(condition(&rival, "NamesAccepted")["status"], "False");
    let looks = |request: &&Audited| request.verb == "get" && request.name == "gadgets.taken.test";
    assert!(node.requests().iter().filter(looks).count() < 10);
}
