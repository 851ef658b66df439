//! Patches of what a chart renders.

use super::*;

on_both_helms!(a_patch_holds_from_the_first_write_until_it_is_removed);
fn a_patch_holds_from_the_first_write_until_it_is_removed(node: &Node, name: &str) {
    let (cluster, key) = (&node.cluster, || node.cluster.field(&cm(name), "/data/key"));
    let chart_with = |fields| {
        helm_chart(name, &archive(&[map(name, "cache 30")]).file("crds/a.yaml", yaml(&[crd(name, fields)])))
    };
    let edit = json!({"target": {"kind": "ConfigMap"}, "text": [{"path": "/data/key", "find": "30", "replace": "300"}]});
    let label = json!({"target": {"kind": "CustomResourceDefinition"}, "merge": {"metadata": {"labels": {"site": "a"}}}});
    let spare = json!({"target": {"kind": "Service"}, "merge": {"spec": {}}, "optional": true});
    let (chart, watch) = (chart_with(&["a"]), cluster.watch("ConfigMap default"));
    put(node, name, &patched(&chart, &[edit.clone(), label.clone(), spare]));
    watch.until(|event| {
        let is_it = event.to_string().contains(&format!(r#""name":"{name}""#));
        assert!(!is_it || event.to_string().contains("cache 300"), "{event}");
        is_it
    });
    let effects = chart_report(node, name)["patches"].take();
    let said = |at: usize| format!("{}: {}", text(&effects[at]["object"]), text(&effects[at]["message"]));
    assert_eq!(said(0), format!("Patch p0 (patches.yaml:1): patches ConfigMap {name}"));
    assert!(said(1).contains(&crd_of(name)) && said(2).ends_with("matches nothing"), "{effects}");

    // Neither a patch that matches nothing nor one whose edit fails lets any of the upgrade through.
    let bad_edit = json!({"target": {"kind": "ConfigMap"}, "json": [{"op": "remove", "path": "/absent"}]});
    for (lapsing, cause) in [
        (set_key("absent", "x"), "renders no ConfigMap named absent"),
        (bad_edit, "/absent points to nothing"),
    ] {
        let report = put_failing(
            node,
            name,
            &patched(&chart_with(&["a", "b"]), &[edit.clone(), lapsing]),
            "PatchLapses",
        );
        assert_eq!(report["problems"][0]["object"], "Patch p1 (patches.yaml:1)");
        assert!(text(&report["problems"][0]["message"]).contains(cause), "{report}");
        assert!(!has_field(cluster, name, "b") && revisions(cluster, name) == ["deployed"]);
    }
    // The patches of the deployed revision are those that a repair restores.
    cluster.patch(&cm(name), json!({"data": {"key": "edited"}}));
    cluster.patch(&crd_of(name), json!({"metadata": {"labels": {"site": "edited"}}}));
    cluster.wait_field(&cm(name), "/data/key", "cache 300");
    cluster.wait_field(&crd_of(name), "/metadata/labels/site", "a");

    let draft = patched(&chart, &[set_key(name, "next"), label]);
    assert_eq!(diff(node, name, &draft)[&cm(name)]["after"]["data"]["key"], "next");
    put(node, name, &draft);
    assert_eq!(key(), "next");
    // Only the annotation changes, which makes no new generation.
    put(node, name, &[chart]);
    assert_eq!(
        (key(), cluster.field(&crd_of(name), "/metadata/labels/site")),
        (json!("cache 30"), Value::Null)
    );
    assert_eq!(chart_report(node, name)["patches"], json!([]));
}

on_both_helms!(a_patch_can_replace_an_api_version_that_is_not_served);
fn a_patch_can_replace_an_api_version_that_is_not_served(node: &Node, name: &str) {
    let budget = object("policy/v1alpha0", "PodDisruptionBudget", name, json!({"spec": {"minAvailable": 1}}));
    let seen = r#"{{ .Release.Revision }} {{ (lookup "v1" "Namespace" "" "default").kind }}"#;
    let config =
        format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\ndata:\n  key: |\n    {seen}\n");
    let chart = helm_chart(name, &Chart::new("app", "1.0.0").template("a.yaml", config + &yaml(&[budget])));
    let edit = json!({"target": {"kind": "PodDisruptionBudget"}, "json": [{"op": "replace", "path": "/apiVersion", "value": "policy/v1"}]});
    for revision in [1, 2] {
        let chart = with(chart.clone(), json!({"spec": {"set": {"revision": revision}}}));
        put(node, name, &patched(&chart, std::slice::from_ref(&edit)));
        assert!(node.cluster.exists(&format!("PodDisruptionBudget default/{name}")));
        assert_eq!(node.cluster.field(&cm(name), "/data/key"), format!("{revision} Namespace\n"));
    }
}

on_both_helms!(an_item_of_a_lone_list_can_be_patched);
fn an_item_of_a_lone_list_can_be_patched(node: &Node, name: &str) {
    let list = format!(
        "apiVersion: v1\nkind: List\nitems:\n\
         - {{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, data: &shared {{key: plain}} }}\n\
         - {{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}-b}}, data: *shared}}\n"
    );
    let chart = helm_chart(name, &Chart::new("app", "1.0.0").template("list.yaml", list));
    put(node, name, &patched(&chart, &[set_key(name, "patched")]));
    let keys = [name, &format!("{name}-b")].map(|map| node.cluster.field(&cm(map), "/data/key"));
    assert_eq!(keys, ["patched", "plain"]);
}

fn with_hook(name: &str) -> [Value; 1] {
    patched(
        &chart(name, &[annotated(map(name, "plain"), "helm.sh/hook", "pre-install")]),
        &[set_key(name, "patched")],
    )
}

#[test]
fn helm_4_patches_a_hook() {
    require!(!tools::helm_is_forced_to("3."), "needs Helm 4");
    with_agent(1, |node, name| {
        put(node, name, &with_hook(name));
        assert_eq!(node.cluster.field(&cm(name), "/data/key"), "patched");
    });
}

#[test]
fn helm_3_does_not_run_a_hook_that_it_cannot_patch() {
    with_agent(0, |node, name| {
        let report = put_failing(node, name, &with_hook(name), "PatchLapses");
        assert!(
            text(&report["message"]).contains("use Helm 4") && !node.cluster.exists(&cm(name)),
            "{report}"
        );
    });
}

#[test]
fn klipper_helm_gets_no_chart_that_has_patches() {
    with_agent(1, |node, name| {
        let in_job = with(
            chart(name, &[map(name, "plain")]),
            json!({"spec": {"jobImage": "images.test/klipper-helm:1"}}),
        );
        let report = put_failing(node, name, &patched(&in_job, &[set_key(name, "patched")]), "PatchLapses");
        assert!(text(&report["message"]).contains("klipper-helm cannot apply patches"), "{report}");
        assert!(!node.cluster.exists(&format!("Job default/helm-install-{name}")));
    });
}

#[test]
fn wait_follows_a_patch_document_to_the_release() {
    with_agent(1, |node, name| {
        let file = &format!("{name}-patch");
        put(node, name, &[chart(name, &[map(name, "plain")])]);
        for value in ["one", "two"] {
            let spec = with(set_key(name, value), json!({"chart": format!("default/{name}")}));
            write(node, file, &[object("manifestd.io/v1", "Patch", name, json!({"spec": spec}))]);
            wait(node, name);
            assert_eq!(node.cluster.field(&cm(name), "/data/key"), value);
        }
        write(node, file, &[]);
        wait(node, name);
        assert_eq!(node.cluster.field(&cm(name), "/data/key"), "plain");
    });
}
