//! Changes to immutable fields.

use super::*;

#[test]
fn a_changed_job_is_replaced_and_an_unchanged_one_is_not_rerun() {
    let node = running(&[]);
    let uid = || node.cluster.uid("Job default/migrate");
    apply(&node, "migrate", document(job("migrate", "app:1")));
    let first = uid();
    apply(&node, "migrate", document(job("migrate", "app:1")) + &config_map("migrate", "1"));
    node.stop();
    std::fs::remove_dir_all(&node.state_dir).unwrap();
    node.once(&[]).success();
    assert_eq!(uid(), first);
    node.start(&[]);
    apply(&node, "migrate", document(job("migrate", "app:2")));
    assert_ne!(uid(), first);
    node.cluster.wait_event(&addon("migrate"), "Replaced");
    assert!(!node.log().contains("field is immutable"), "{}", node.log());
}

#[test]
fn kinds_without_state_are_replaced() {
    let node = running(&[]);
    let version = |n: u8| {
        let mut app = deployment("swapped");
        app["spec"]["selector"]["matchLabels"]["app"] = format!("v{n}").into();
        app["spec"]["template"]["metadata"]["labels"]["app"] = format!("v{n}").into();
        let mut front = service("swapped");
        front["spec"] = json!({"type": "NodePort", "clusterIP": format!("10.43.0.10{n}"), "ports": [{"port": 80, "nodePort": 30017}]});
        let role = json!({"roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": format!("v{n}")}});
        [
            app,
            front,
            object(
                "v1",
                "ConfigMap",
                "swapped",
                json!({"immutable": true, "data": {"key": format!("v{n}")}}),
            ),
            object("v1", "Secret", "swapped", json!({"type": format!("test/v{n}")})),
            object("rbac.authorization.k8s.io/v1", "RoleBinding", "swapped", role),
            object(
                "storage.k8s.io/v1",
                "StorageClass",
                "swapped",
                json!({"provisioner": format!("test/v{n}")}),
            ),
            object("scheduling.k8s.io/v1", "PriorityClass", "swapped", json!({"value": n})),
        ]
    };
    apply(&node, "swapped", version(1).map(document).concat());
    apply(&node, "swapped", version(2).map(document).concat());
    assert_eq!(node.log().matches("replaced ").count(), 7, "{}", node.log());
    assert_eq!(node.cluster.field("Service default/swapped", "/spec/clusterIP"), "10.43.0.102");
}

#[test]
fn an_invalid_replacement_leaves_the_old_object() {
    let node = running(&[]);
    apply(&node, "botched", document(job("botched", "app:1")));
    let uid = node.cluster.uid("Job default/botched");
    let mut botched = job("botched", "app:2");
    botched["spec"]["template"]["spec"]["restartPolicy"] = "Always".into();
    node.write("botched.yaml", document(botched));
    node.cluster.wait_not_ready(&addon("botched"), "restartPolicy");
    assert_eq!(node.cluster.uid("Job default/botched"), uid);
}

#[test]
fn what_may_hold_state_needs_the_annotation_and_a_protected_kind_never_goes() {
    let node = running(&[]);
    let cluster = &node.cluster;
    let version = |n: u8, replace: bool| {
        let mut set = deployment("stateful");
        (set["kind"], set["spec"]["serviceName"]) = ("StatefulSet".into(), format!("v{n}").into());
        let mut volume = claim("stateful");
        volume["spec"]["storageClassName"] = format!("v{n}").into();
        let secret = object("v1", "Secret", "stateful", json!({"type": format!("test/v{n}")}));
        [set, volume, secret]
            .map(|object| document(if replace { annotated(object, "replace", "true") } else { object }))
            .concat()
    };
    let uids = || {
        ["StatefulSet", "PersistentVolumeClaim", "Secret"]
            .map(|kind| cluster.uid(&format!("{kind} default/stateful")))
    };
    apply(&node, "stateful", version(1, false));
    cluster.patch("Secret default/stateful", json!({"data": {"theirs": "MQ=="}}));
    let before = uids();
    node.write("stateful.yaml", version(2, false));
    let refused =
        cluster.wait_object(&addon("stateful"), "fail", |addon| addon["status"]["state"] == "Failed");
    assert_eq!(refused["status"]["problems"].as_array().unwrap().len(), 3, "{refused}");
    assert_eq!(uids(), before);
    node.write("stateful.yaml", version(2, true));
    cluster.wait_object(&addon("stateful"), "have one problem", |addon| {
        addon["status"]["problems"].as_array().unwrap().len() == 1
    });
    cluster.wait_not_ready(&addon("stateful"), "never replaced");
    let after = uids();
    assert_eq!([0, 1, 2].map(|index| after[index] == before[index]), [false, true, false]);
}

#[test]
fn dropping_cluster_ip_none_is_reported() {
    let node = running(&[]);
    let mut headless = service("headless");
    headless["spec"]["clusterIP"] = "None".into();
    apply(&node, "headless", document(headless));
    node.write("headless.yaml", document(service("headless")));
    node.cluster.wait_not_ready(&addon("headless"), "stays headless");
    apply(&node, "headless", document(annotated(service("headless"), "replace", "true")));
    assert_ne!(node.cluster.field("Service default/headless", "/spec/clusterIP"), "None");
}

#[test]
fn a_replaced_object_stays_borrowed_and_a_live_mark_forbids_replacing() {
    let node = running(&[]);
    let cluster = &node.cluster;
    let secret =
        |name, version: u8| object("v1", "Secret", name, json!({"type": format!("test/v{version}")}));
    cluster.create_as("an-operator", secret("on-loan", 1));
    apply(
        &node,
        "marked",
        document(annotated(secret("on-loan", 2), "replace", "true")) + &document(secret("marked", 1)),
    );
    apply(&node, "marked", document(secret("marked", 1)));
    assert_eq!(cluster.field("Secret default/on-loan", "/type"), "test/v2");
    cluster.patch(
        "Secret default/marked",
        json!({"metadata": {"annotations": {"manifestd.io/prune": "false"}}}),
    );
    node.write("marked.yaml", document(secret("marked", 2)));
    cluster.wait_not_ready(&addon("marked"), "never to be deleted");
}
