//! The cluster changes under a running agent.

use super::*;

#[test]
fn it_follows_an_upgrade_that_removes_apis() {
    require!(tools::pinned(), "needs a conda client for Kubernetes 1.24 and 1.25");
    let cluster = Cluster::at_version(tools::KUBERNETES_1_24);
    let node = node_of(&cluster);
    let budget = |version| {
        document(object(
            version,
            "PodDisruptionBudget",
            "web",
            json!({"spec": {"minAvailable": 1, "selector": {"matchLabels": {"a": "b"}}}}),
        ))
    };
    let any = json!({"rule": "RunAsAny"});
    let spec = json!({"spec": {"seLinux": any, "runAsUser": any, "supplementalGroups": any, "fsGroup": any}});
    node.start(&[]);
    apply(&node, "budget", budget("policy/v1beta1"));
    apply(
        &node,
        "psp",
        document(object("policy/v1beta1", "PodSecurityPolicy", "web", spec)) + &config_map("psp", "1"),
    );
    apply(
        &node,
        "mix",
        document(widget("old.test", "w")) + &document(crd("old.test")) + &document(deployment("web")),
    );
    let path = "/apis/policy/v1/namespaces/default/poddisruptionbudgets/web";
    let uid = cluster.uid(path);

    cluster.swap_api_server(tools::KUBERNETES_1_25);
    cluster.wait_not_ready(&addon("budget"), "policy/v1");
    cluster.wait_not_ready(&addon("psp"), "1.25");
    drain(&node);
    apply(&node, "budget", budget("policy/v1"));
    assert_eq!(apply(&node, "psp", config_map("psp", "1"))["status"]["objects"], 1);
    assert_eq!(cluster.uid(path), uid);
    cluster.patch(path, json!({"spec": {"minAvailable": 2}}));
    cluster.wait_field(path, "/spec/minAvailable", 1);
    node.wait_log("repaired PodDisruptionBudget");
    let log = node.log();
    assert!(log.contains("v1.24.3 to v1.25.3") && log.matches("repaired ").count() == 1, "{log}");
}

#[test]
fn it_waits_for_the_server_and_outlives_new_credentials_a_restore_and_a_new_cluster() {
    let cluster = Cluster::stopped(Options::default());
    let node = node_of(&cluster);
    std::fs::remove_file(&node.kubeconfig).unwrap();
    node.write("app.yaml", config_map("app", "1"));
    node.start(&[]);
    node.wait_log("no kubeconfig at");
    node.connect();
    cluster.start_api_server();
    wait_applied(&cluster, "app", config_map("app", "1"));

    let snapshot = cluster.snapshot();
    cluster.rotate_tokens();
    node.connect();
    apply(&node, "app", config_map("app", "2"));
    apply(&node, "later", config_map("later", "1"));
    let converges = || {
        cluster.wait_field(&cm("app"), "/data/key", "2");
        cluster.wait_for(&cm("later"));
        cluster.wait_ready(&addon("later"));
    };
    cluster.restore(&snapshot);
    converges();
    cluster.replace();
    converges();
    node.stop();
    cluster.restore(&snapshot);
    node.once(&[]).success();
    converges();
}
