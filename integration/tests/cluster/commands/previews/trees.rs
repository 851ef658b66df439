//! `preflight --tree`, and charts and files that need each other.

use super::*;

fn started() -> Node {
    let node = node_with(&Cluster::start(), tools::HELM_4);
    node.start(&[]);
    node.settle();
    node
}

#[test]
fn what_one_part_of_a_change_needs_can_come_from_another() {
    let node = &started();
    let in_namespace = |object, namespace: &str| with(object, json!({"metadata": {"namespace": namespace}}));
    let seed = object("v1", "Secret", "seed", json!({"stringData": {"v": "key: seeded"}}));
    let operator = |fields: &[&str]| {
        let rendered = [gadgets("templated.test", fields), in_namespace(seed.clone(), "default")];
        let chart = archive(&rendered).file("crds/a.yaml", yaml(&[gadgets("bundled.test", fields)]));
        [with(
            helm_chart("z-operator", &chart),
            json!({"spec": {"targetNamespace": "ops", "createNamespace": true}}),
        )]
    };
    let resources =
        |name: &str, spec: Value| ["templated.test", "bundled.test"].map(|it| gadget(it, name, spec.clone()));
    let insists =
        r#"{{ if not (.Capabilities.APIVersions.Has "bundled.test/v1") }}{{ fail "no gadgets" }}{{ end }}"#;
    let user = |spec| {
        let chart =
            helm_chart("a-user", &archive(&resources("rendered", spec)).template("check.yaml", insists));
        let chart = annotated(chart, "manifestd.io/depends-on", "helmchart/default/z-operator");
        [with(chart, json!({"spec": {"valuesSecrets": [{"name": "seed", "keys": ["v"]}]}}))]
    };
    let small = json!({"size": "1"});
    let diff = passes(
        node,
        &[
            ("a-user", &user(small.clone())),
            ("b-file", &resources("declared", small)),
            ("c-tenant", &[in_namespace(map("tenant", "1"), "ops")]),
            ("z-operator", &operator(&["size"])),
        ],
    );
    diff.says("create Gadget default/rendered").says("its CRD does not exist yet");

    // Both CRDs gain a field, which is used at once.
    let red = json!({"size": "1", "colour": "red"});
    let uses_it = resources("declared", red.clone());
    let user = user(red);
    for (name, objects) in [("b-file", &uses_it[..]), ("a-user", &user)] {
        preflight(node, &tree(node, &[(name, objects)]), &[]).exits(1).says("colour");
    }
    let wider = tree(
        node,
        &[("a-user", &user), ("b-file", &uses_it), ("z-operator", &operator(&["size", "colour"]))],
    );
    preflight(node, &wider, &[]).success();
    diff_tree(node, &wider, &[]).success().says("its CRD changes too");

    // What nothing provides still fails.
    let lost = with(chart("lost", &[]), json!({"spec": {"targetNamespace": "nowhere"}}));
    for (objects, cause) in [
        (object("bundled.test/v2", "Gadget", "newer", json!({})), "serves no kind Gadget"),
        (chart("stray", &[gadget("absent.test", "a", json!({}))]), "serves no kind Gadget"),
        (lost, "the namespace nowhere does not exist"),
        (chart("refused", &[service("refused", json!({"ports": [{"port": 99999}]}))]), "99999"),
    ] {
        let tree = tree(node, &[("new", &[objects])]);
        preflight(node, &tree, &[]).exits(1).says(cause);
        diff_tree(node, &tree, &[]).exits(1).says(cause);
    }
}

#[test]
fn only_what_a_tree_touches_is_checked_and_only_new_findings_count() {
    let node = &started();
    let refused = |name| service(name, json!({"ports": [{"port": 99999}]}));
    let after = |object, other| annotated(object, "manifestd.io/depends-on", other);
    let from_static = json!({"spec": {"chart": "https://%{KUBERNETES_API}%/static/app.tgz"}});
    node.write_static("app.tgz", archive(&[map("packed", "1")]).archive());
    put(node, "packed", &[object("helm.cattle.io/v1", "HelmChart", "packed", from_static)]);
    put(node, "certs", &[map("certs", "1")]);
    put(node, "shop", &[after(map("shop", "1"), "addon/certs")]);
    write(node, "sick", &[map("sick", "1"), refused("sick")]);
    node.write("broken.yaml", "a: [");
    crate::layers::rest(node);
    node.cli(&["preflight"]).exits(1).says("addon/sick").says("addon/broken");

    let writes = node.writes_during(|| {
        let edit = tree(node, &[("certs", &[map("certs", "2")])]);
        preflight(node, &edit, &[]).success().says("1 file and 0 charts").says("0 findings");
        let in_sick = tree(node, &[("sick", &[map("sick", "2"), refused("sick")])]);
        preflight(node, &in_sick, &[])
            .success()
            .says("note addon/sick, Service default/sick: as it is already");
        let worse = tree(node, &[("sick", &[refused("sick"), refused("worse")])]);
        preflight(node, &worse, &[])
            .exits(1)
            .says("RenderFailed addon/sick, Service default/worse")
            .says("1 finding");
        std::fs::write(edit.join("certs.yaml"), "b: [").unwrap();
        preflight(node, &edit, &[]).exits(1).says("RenderFailed addon/certs").says("1 finding");

        let renamed = tree(node, &[]);
        std::fs::rename(renamed.join("certs.yaml"), renamed.join("10-certs.yaml")).unwrap();
        preflight(node, &renamed, &[])
            .exits(1)
            .says("DependencyUnmet addon/shop")
            .says("addon/certs, which does not");
        diff_tree(node, &renamed, &[]).says("fail ConfigMap shop: waiting for addon/certs");
        let circle = tree(node, &[("certs", &[after(map("certs", "1"), "addon/shop")])]);
        preflight(node, &circle, &[]).exits(1).says("dependency cycle");

        let same = tree(node, &[]);
        let with_archive = |chart: Chart| {
            let archive = node.dir.write("next-static/app.tgz", chart.archive());
            preflight(node, &same, &["--static", archive.parent().unwrap().to_str().unwrap()])
        };
        with_archive(archive(&[map("packed", "1")])).success().says("0 files and 0 charts");
        with_archive(archive(&[])).success().says("prune helmchart/default/packed, ConfigMap default/packed");
        with_archive(archive(&[]).template("a.yaml", "{{ fail \"no\" }}"))
            .exits(1)
            .says("RenderFailed helmchart/");
    });
    let is_of_sick = |write: &Audited| format!("{write:?}").contains("sick");
    assert!(writes.iter().all(is_of_sick), "{writes:#?}");
}

#[test]
fn a_diff_asks_only_about_the_objects_that_may_change() {
    let node = started();
    let map = |name: &str, value: &str, drift: &str| {
        json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"key": value},
            "metadata": {"name": name, "annotations": {"manifestd.io/drift": drift}}})
    };
    let maps =
        |value| [map("same", "1", "correct"), map("edited", value, "correct"), map("left", "1", "warn")];
    node.write("maps.yaml", yaml(&maps("1")));
    node.settle();
    node.cluster.kubectl(&["patch", "configmap", "left", "-p", r#"{"data": {"key": "2"}}"#]).success();
    let next = tree(&node, &[("maps", &maps("2"))]);
    // While a pass is under way, nothing is known to be in order.
    wait_until("a diff that leaves the unchanged object alone", || {
        let requests = node.requests_during(|| {
            diff_tree(&node, &next, &[]).success().says("default/edited").says("default/left");
        });
        requests.iter().all(|request| request.name != "same")
    });
}

#[test]
fn an_uninstall_that_a_skipped_file_would_hold_is_a_finding() {
    let node = &started();
    node.write(
        "app.yaml",
        yaml(&[map("stays", "1"), chart("app", &[map("wanted", "1"), map("other", "1")])]),
    );
    node.settle();
    let next = tree(node, &[("app", &[map("stays", "1")]), ("later", &[map("wanted", "2")])]);
    preflight(node, &next, &[]).success();
    std::fs::write(next.join("later.yaml.skip"), "").unwrap();
    preflight(node, &next, &[]).exits(1).says("UninstallHeld");
    diff_tree(node, &next, &[]).exits(1).says("once the uninstall goes on");
}
