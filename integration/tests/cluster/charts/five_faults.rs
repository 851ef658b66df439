//! Five faults that users of helm-controller reported. More of the second and fourth is in `daemon` and `in_job`.

use manifestd_integration::*;

use super::bench::*;

on_both_helms!(
    fault_1_set_takes_any_type_and_a_bad_chart_fails_alone,
    fault_2_an_edit_makes_exactly_one_upgrade,
    fault_3_objects_that_become_hooks_survive_and_can_move_back,
    fault_3_an_object_becomes_a_hook_that_does_not_replace_it,
    fault_4_capabilities_come_from_the_live_cluster,
    fault_5_reinstall_works_over_crds_left_behind_or_terminating,
    fault_5_the_crds_folder_is_upgraded_and_never_deleted,
    fault_5_an_object_of_another_release_needs_take_ownership,
);

fn fault_1_set_takes_any_type_and_a_bad_chart_fails_alone(b: &Bench) {
    let bad = b.neighbour();
    bad.want(&simple("1.0.0"), json!({"timeout": "soon"}));
    let set = json!({"on": true, "ratio": 0.5, "gone": null, "list": [1, "a"], "map": {"a": {"b": false}}, "n": "3"});
    b.deploy(&simple("1.0.0").file("values.yaml", "gone: here"), json!({"set": set}));
    assert_eq!(
        b.values(),
        json!({"on": true, "ratio": 0.5, "list": [1, "a"], "map": {"a": {"b": false}}, "n": "3"})
    );
    bad.not_ready("spec.timeout");
}

fn fault_2_an_edit_makes_exactly_one_upgrade(b: &Bench) {
    let repo = ChartRepo::start();
    for version in ["1.0.0", "2.0.0"] {
        repo.add(&simple(version));
        b.declare(json!({"repo": repo.url(), "chart": "app", "version": version}));
        b.ready();
        b.wait_data("version", version);
    }
    b.annotate("wait", "false");
    holds_for(A_WHILE, "two revisions", || b.history(), |history| history == &["1:superseded", "2:deployed"]);
}

fn rbac(annotations: &str) -> String {
    let binding = "roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ .Release.Name }} }\n\
                   subjects: [{kind: ServiceAccount, name: {{ .Release.Name }}, namespace: {{ .Release.Namespace }} }]";
    let (v1, annotations) = ("rbac.authorization.k8s.io/v1", format!("  annotations: {{{annotations}}}\n"));
    object("v1", "ServiceAccount", "", &annotations)
        + &object(v1, "ClusterRole", "", &annotations)
        + &object(v1, "ClusterRoleBinding", "", &(annotations.clone() + binding))
}

fn rbac_objects(b: &Bench) -> [String; 3] {
    [b.own("ServiceAccount", ""), format!("ClusterRole {}", b.name), format!("ClusterRoleBinding {}", b.name)]
}

fn fault_3_objects_that_become_hooks_survive_and_can_move_back(b: &Bench) {
    let uids = || rbac_objects(b).map(|object| b.uid(&object));
    b.deploy(&simple("1.0.0").template("rbac.yaml", rbac("")), json!({}));

    let moved = simple("2.0.0").template("rbac.yaml", rbac("helm.sh/hook: pre-upgrade"));
    b.want(&moved.template("hook.yaml", hook("post-upgrade")), json!({}));
    b.await_hook();
    let while_hook_runs = uids();
    b.end_hook("Succeeded");
    b.ready();
    assert_eq!(uids(), while_hook_runs);

    b.deploy(&simple("3.0.0").template("rbac.yaml", rbac("")), json!({}));
    assert_eq!(uids(), while_hook_runs);
    b.uninstall();
    rbac_objects(b).iter().for_each(|object| b.wait_gone(object));
}

fn fault_3_an_object_becomes_a_hook_that_does_not_replace_it(b: &Bench) {
    b.deploy(&simple("1.0.0").template("rbac.yaml", rbac("")), json!({}));
    let hooks = rbac("helm.sh/hook: pre-upgrade, helm.sh/hook-delete-policy: hook-failed");
    b.deploy(&simple("2.0.0").template("rbac.yaml", hooks), json!({}));
    assert!(rbac_objects(b).iter().all(|object| b.exists(object)));
    assert_eq!(b.history(), ["1:superseded", "2:deployed"]);
}

fn fault_4_capabilities_come_from_the_live_cluster(b: &Bench) {
    let data = "data:\n  version: {{ .Capabilities.KubeVersion.Version }}\n  \
                apis: '{{ .Capabilities.APIVersions.Has \"policy/v1beta1\" }} {{ .Capabilities.APIVersions.Has \"apps/v1/Deployment\" }}'";
    b.deploy(&Chart::new("app", "1.0.0").template("a.yaml", object("v1", "ConfigMap", "", data)), json!({}));
    b.wait_data("version", b.object("/version")["gitVersion"].as_str().unwrap());
    b.wait_data("apis", &format!("{} true", b.exists("/apis/policy/v1beta1")));
}

fn fault_5_reinstall_works_over_crds_left_behind_or_terminating(b: &Bench) {
    let chart = simple("1.0.0").template("crd.yaml", crd(&b.name, &["a", "b"]));
    let by_operator = b.create_as("operator", crd(&b.name, &["a"]))["metadata"]["uid"].clone();
    for _ in 0..2 {
        b.deploy(&chart, json!({}));
        b.uninstall();
        assert_eq!(b.uid(&b.crd()), by_operator);
    }

    b.create(b.named(&format!("{}.test/v1", b.name), "Widget", "", finalizers(&["tests.test/hold"])));
    b.delete(&b.crd());
    b.want(&chart, json!({}));
    assert!(b.not_ready("AwaitingDeletion").contains(&b.crd()));
    b.patch(&format!("/apis/{0}.test/v1/namespaces/{0}/widgets/{0}", b.name), finalizers(&[]));
    b.ready();
    let crd = b.object(&b.crd());
    assert!(crd["metadata"]["uid"] != by_operator && crd["metadata"]["deletionTimestamp"].is_null());
}

fn fault_5_the_crds_folder_is_upgraded_and_never_deleted(b: &Bench) {
    let chart = |version, fields: &[&str], widget| {
        let widget = object(&format!("{}.test/v1", b.name), "Widget", "", widget);
        simple(version).file("crds/widgets.yaml", crd(&b.name, fields)).template("widget.yaml", widget)
    };
    b.create_as("operator", crd(&b.name, &["other"]));
    let uid = b.uid(&b.crd());
    b.deploy(&chart("1.0.0", &["a"], "a: one"), json!({}));
    b.deploy(&chart("2.0.0", &["a", "b"], "b: two"), json!({}));
    assert_eq!(b.field(&format!("/apis/{0}.test/v1/namespaces/{0}/widgets/{0}", b.name), "/b"), "two");
    b.annotate("prune", "true");
    b.uninstall();
    assert_eq!(b.uid(&b.crd()), uid);
}

fn fault_5_an_object_of_another_release_needs_take_ownership(b: &Bench) {
    let (first, role) = (b.neighbour(), format!("ClusterRole {}", b.name));
    let template = format!(
        "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {{name: {}}}",
        b.name
    );
    let chart = simple("1.0.0").template("role.yaml", template);
    first.deploy(&chart, json!({}));
    let uid = b.uid(&role);

    b.want(&chart, json!({}));
    let message = b.not_ready("OwnershipConflict");
    assert!([&role, &first.name, "takeOwnership"].iter().all(|part| message.contains(part)), "{message}");
    b.deploy(&chart, json!({"takeOwnership": true}));
    first.want(&chart, json!({"set": {"key": "new"}}));
    first.not_ready("OwnershipConflict");
    first.uninstall();
    assert_eq!(b.uid(&role), uid);
    assert_eq!(b.field(&role, "/metadata/annotations/meta.helm.sh~1release-name"), b.name);
}
