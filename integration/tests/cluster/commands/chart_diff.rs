//! `diff` and `prune` show all that a release would do.

use super::{RUNNING, own_node};
use crate::common::*;

fn crd(group: &str, fields: usize) -> Value {
    let properties: Value =
        (0..fields).map(|number| (format!("f{number}"), json!({"type": "string"}))).collect();
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": properties}});
    let spec = json!({"group": group, "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}]});
    let name = format!("widgets.{group}");
    object("apiextensions.k8s.io/v1", "CustomResourceDefinition", &name, json!({"spec": spec}))
}

/// As `ACTION: MESSAGE`.
fn said(node: &Node, name: &str, draft: &[Value]) -> impl Fn(&str) -> String + use<> {
    let changes = diff(node, name, draft);
    move |object| {
        let change = changes.get(object).unwrap_or(&Value::Null);
        format!("{}: {}", text(&change["action"]), text(&change["message"]))
    }
}

#[test]
fn hooks_crds_and_the_uninstall_show_and_a_bump_stays_short() {
    let node = &own_node();
    let hook = |name, event| annotated(map(name, "1"), "helm.sh/hook", event);
    let release = |version: &str, fields, more: &[Value]| {
        let labelled =
            with(map("x-labelled", "1"), json!({"metadata": {"labels": {"helm.sh/chart": version}}}));
        let own = [
            labelled,
            object("bundled.test/v1", "Widget", "x", json!({})),
            hook("x-migrate", "pre-upgrade"),
            hook("x-farewell", "pre-delete"),
        ];
        archive(&[&own, more].concat()).file("crds/a.yaml", yaml(&[crd("bundled.test", fields)]))
    };
    let [bundled, moving] =
        ["bundled", "moving"].map(|it| format!("CustomResourceDefinition widgets.{it}.test"));
    let first = [helm_chart("extras", &release("one", 1, &[crd("moving.test", 1)]))];
    let foreseen = said(node, "extras", &first);
    assert_eq!([foreseen(&bundled), foreseen("Widget default/x")], ["create: from crds/", "create: "]);
    assert_eq!(foreseen(&cm("x-migrate")), ": ");
    assert!(node.cluster.field(&bundled, "").is_null());
    put(node, "extras", &first);

    let second = release("two", 200, &[]).file("crds/b.yaml", yaml(&[crd("moving.test", 1)]));
    let second = [helm_chart("extras", &second)];
    let foreseen = said(node, "extras", &second);
    assert_eq!(
        [foreseen(&bundled), foreseen(&cm("x-migrate"))],
        ["change: from crds/", "run: pre-upgrade hook"]
    );
    assert!(!foreseen(&moving).starts_with("prune") && foreseen(&cm("x-farewell")) == ": ");
    let draft = node.dir.write("drafts/extras.yaml", yaml(&second));
    let print = |flags: &[&str]| node.cli(&[&["diff", draft.to_str().unwrap()], flags].concat());
    let usual = print(&[]).exits(1).says("only its version labels").says("398 lines added");
    assert!(usual.stdout.lines().count() < 60, "{}", usual.stdout);
    print(&["--full"]).says("f199:").says("helm.sh/chart: two");
    assert!(!print(&["--summary", "--fail-on", "failures"]).success().says(&bundled).stdout.contains("\n  "));

    let foreseen = said(node, "extras", &[]);
    assert_eq!(
        [foreseen(&cm("x-labelled")), foreseen(&cm("x-farewell"))],
        ["prune: ", "run: pre-delete hook"]
    );
    assert!(foreseen(&moving).starts_with("keep") && foreseen(&bundled) == ": ");
}

#[test]
fn every_input_counts_and_so_does_drift_while_suspended() {
    let node = &*RUNNING.get();
    let spec = json!({"spec": {"valuesSecrets": [{"name": "inputs", "keys": ["v"]}]}});
    let chart = [with(helm_chart("inputs", &Chart::simple("inputs", "1.0.0")), spec)];
    let secret = |values| object("v1", "Secret", "inputs", json!({"stringData": {"v": values}}));
    let config = |values| {
        object("helm.cattle.io/v1", "HelmChartConfig", "inputs", json!({"spec": {"valuesContent": values}}))
    };
    write(node, "tuning", &[secret("key: hunter2"), config("tokens: {b: hunter2, c: hunter2}")]);
    wait(node, "tuning");
    put(node, "inputs", &chart);

    for draft in
        [&[secret("key: hunter3"), config("tokens: {b: hunter2, c: hunter2}")][..], &[secret("key: hunter2")]]
    {
        let changes = diff(node, "tuning", draft);
        assert_eq!(changes[&cm("inputs")]["action"], "change");
        assert!(!json!(changes).to_string().contains("hunter"), "{changes:?}");
    }
    let changes = diff(node, "tuning", &[secret("key: hunter2"), config("tokens: {b: hunter2, c: hunter3}")]);
    let shown = &changes["HelmChartConfig default/inputs"]["after"]["spec"]["valuesContent"];
    assert_eq!(shown, "tokens:\n  b: '[redacted]'\n  c: '[redacted] (after)'\n");

    node.cli(&["suspend", "helmchart/default/inputs"]).success();
    assert!(diff(node, "inputs", &chart).is_empty());
    node.cluster.patch(&cm("inputs"), json!({"data": {"version": "edited"}}));
    let foreseen = said(node, "inputs", &chart)(&cm("inputs"));
    assert!(
        foreseen.starts_with("change: once the chart is resumed, drift is repaired: data.version"),
        "{foreseen}"
    );
    assert_eq!(node.cluster.field(&cm("inputs"), "/data/version"), "edited");
    node.cli(&["resume", "helmchart/default/inputs"]).success();
}

#[test]
fn prune_names_the_workloads_the_delete_hook_and_what_stays() {
    let node = &own_node();
    let cluster = &node.cluster;
    let labels = json!({"app": "manager"});
    let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
    let request = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let spec = json!({"serviceName": "manager", "selector": {"matchLabels": labels}, "template": pod,
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": request}]});
    let hook = |name, event| annotated(map(name, "1"), "helm.sh/hook", event);
    let rendered = [
        object("apps/v1", "StatefulSet", "manager", json!({"spec": spec})),
        hook("setup", "pre-install"),
        hook("wipe", "pre-delete"),
    ];
    let place = json!({"spec": {"targetNamespace": "storage", "createNamespace": true}});
    put(node, "storage", &[with(chart("storage", &rendered), place)]);
    let claim = json!({"metadata": {"namespace": "storage"}, "spec": request});
    cluster.apply(object("v1", "PersistentVolumeClaim", "data-manager-0", claim));
    let (workload, wipe) = ("StatefulSet storage/manager", "ConfigMap storage/wipe");
    let staying =
        ["Namespace storage", "ConfigMap storage/setup", "PersistentVolumeClaim storage/data-manager-0"];

    node.remove("storage.yaml");
    let mut asked = node
        .cli(&["prune", "addon/storage"])
        .exits(2)
        .says(&format!("run     {wipe}: pre-delete hook"))
        .says(&format!("delete  {workload}"));
    for object in staying {
        asked = asked.says(&format!("keep    {object}"));
    }
    assert!(cluster.exists(workload) && !cluster.exists(wipe));

    let done = node.cli(&["prune", "addon/storage", "--yes", "-o", "json"]).success().json();
    assert_eq!(done["deleted"], json!([workload, "HelmChart default/storage"]));
    assert_eq!(done["hooks"][0]["object"], wipe);
    assert!(!cluster.exists(workload) && cluster.exists(wipe));
    assert!(staying.iter().all(|object| cluster.exists(object)));
}
