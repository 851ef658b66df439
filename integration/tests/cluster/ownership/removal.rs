//! What has to go first when an operator is removed, and what has to stay with a volume.

use super::*;

const FINALIZER: &str = "test.example.com/cleanup";

fn crd(kind: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    let spec = json!({"group": "test.example.com", "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}]});
    let name = format!("{plural}.test.example.com");
    object("apiextensions.k8s.io/v1", "CustomResourceDefinition", &name, json!({"spec": spec}))
}

fn resource(kind: &str) -> Value {
    object("test.example.com/v1", kind, "data", json!({"metadata": {"namespace": "default"}}))
}

#[test]
fn an_operator_outlives_its_resources_and_its_dependents() {
    let node = &alone();
    let cluster = &node.cluster;
    let depending = |object, on| annotated(object, "manifestd.io/depends-on", on);
    // Each operator is a ConfigMap, and has a resource in a place of its own.
    write(node, "own", &[chart("own", &[crd("Own"), map("own", "1"), resource("Own")])]);
    let bundling = archive(&[map("bundled", "1")]).file("crds/crd.yaml", yaml(&[crd("Bundled")]));
    write(node, "bundled", &[helm_chart("bundled", &bundling)]);
    write(node, "plain", &[crd("Plain"), map("plain", "1")]);
    write(node, "user", &[resource("Plain")]);
    write(node, "base", &[chart("base", &[map("base", "1")])]);
    write(node, "dependent", &[depending(map("dependent", "1"), "addon/base")]);
    node.start(PRUNE_REMOVED);
    node.settle();
    cluster.apply(resource("Bundled"));
    let blockers = ["Own default/data", "Bundled default/data", "Plain default/data", &cm("dependent")];
    for blocker in blockers {
        cluster.patch(blocker, json!({"metadata": {"finalizers": [FINALIZER]}}));
    }
    let names = ["own", "bundled", "plain", "base"];
    let operators = Lasting::new(cluster, names.map(cm));

    cluster.kubectl(&["delete", "bundleds", "data", "--wait=false"]).success();
    node.stop();
    for file in names.iter().chain(&["user", "dependent"]) {
        node.remove(format!("{file}.yaml"));
    }
    node.start(PRUNE_REMOVED);
    for blocker in blockers {
        wait_until("the deletion to begin", || {
            cluster.field(blocker, "/metadata/deletionTimestamp").is_string()
        });
    }
    wait_note(node, "plain", &["not pruned", "Plain default/data"]);
    wait_note(node, "base", &["not pruned", "dependent.yaml"]);
    node.cli(&["prune", "addon/plain", "--yes", "--timeout", "1s"]).exits(1);
    operators.check_for(A_WHILE);

    for (blocker, operator) in blockers.into_iter().zip(names) {
        assert!(cluster.exists(&cm(operator)), "{operator} went before {blocker}");
        cluster.patch(blocker, json!({"metadata": {"finalizers": null}}));
        cluster.wait_gone(&cm(operator));
    }
}

#[test]
fn a_generated_password_stays_with_its_claim() {
    let node = &alone();
    let cluster = &node.cluster;
    let secret = |name: &str, value: &str| {
        format!(
            "apiVersion: v1\nkind: Secret\nmetadata: {{name: {name}}}\nstringData: {{password: {value}}}\n"
        )
    };
    let with_database = |name: &str| {
        let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}});
        let claim = object("v1", "PersistentVolumeClaim", name, json!({"spec": spec}));
        let archive = archive(&[claim, map(name, "1")])
            .template("generated.yaml", secret(name, "x{{ randAlphaNum 16 }}"))
            .template("fixed.yaml", secret(&format!("{name}-fixed"), "not-generated"));
        helm_chart(name, &archive)
    };
    write(node, "upgraded", &[with_database("upgraded")]);
    write(node, "uninstalled", &[with_database("uninstalled")]);
    write(node, "wiped", &[annotated(with_database("wiped"), "manifestd.io/prune", "true")]);
    node.start(&[]);
    node.settle();
    let password = || cluster.field("Secret default/uninstalled", "/data/password");
    let (kept, before) =
        (Lasting::new(cluster, ["Secret default/upgraded", "Secret default/uninstalled"]), password());

    assert_eq!(diff(node, "uninstalled", &[])["Secret default/uninstalled"]["action"], "keep");
    write(node, "upgraded", &[chart("upgraded", &[map("upgraded", "2")])]);
    write(node, "uninstalled", &[]);
    write(node, "wiped", &[]);
    node.settle();
    kept.check();
    wait_note(node, "upgraded", &["Secret default/upgraded", "generated password"]);
    assert_gone(
        cluster,
        ["upgraded-fixed", "uninstalled-fixed", "wiped"].map(|it| format!("Secret default/{it}")),
    );

    put(node, "uninstalled", &[with_database("uninstalled")]);
    assert_eq!(password(), before);
}

#[test]
fn a_job_does_not_get_to_see_what_the_rules_hold() {
    let node = &alone();
    node.start(&[]);
    put(node, "app", &[chart("app", &[map("mentioned", "1"), map("free", "1")])]);

    node.write("draft.yaml", config_map("mentioned", "1") + "oops: [\n");
    let in_job = json!({"spec": {"jobImage": "images.test/klipper-helm:1"}});
    write(node, "app", &[with(chart("app", &[map("new", "1")]), in_job)]);
    // No pod starts here, so the release stays as the Job would find it.
    node.cluster.wait_for("Job default/helm-install-app");
    let manifest = node.cluster.helm(&["get", "manifest", "app"]).stdout;
    assert!(manifest.contains("free") && !manifest.contains("mentioned"), "{manifest}");

    // Those objects only look dropped.
    let hidden = Lasting::new(&node.cluster, [cm("mentioned")]);
    node.cli(&["prune", "helmchart/default/app", "--yes", "--timeout", "2s"]);
    let order =
        || node.cluster.field("HelmChart default/app", "/metadata/annotations/manifestd.io~1prune-requested");
    eventually("the order to be spent", order, Value::is_null);
    hidden.check();
}
