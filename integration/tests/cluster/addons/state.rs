//! Restarts, kills, and lost state.

use super::*;

fn many(prefix: &str, count: usize) -> String {
    (0..count).map(|index| config_map(&format!("{prefix}-{index}"), "1")).collect()
}

#[test]
fn a_restart_writes_nothing_with_or_without_the_store() {
    let node = node();
    let mut app = deployment("restart");
    app["spec"]["template"]["spec"]["containers"][0]["resources"] =
        json!({"limits": {"cpu": 0.5, "memory": "1024Mi"}});
    node.write("restart.yaml", document(app) + &document(service("restart")) + &many("restart", 5));
    node.write("restart-broken.yaml", "a: [\n");
    node.once(&[]).exits(1);
    let requests = node.requests_during(|| drop(node.once(&[]).exits(1)));
    let needless = |request: &&Audited| request.is_write() || request.name.starts_with("restart");
    assert_eq!(requests.iter().filter(needless).count(), 0, "{requests:#?}");
    std::fs::remove_dir_all(&node.state_dir).unwrap();
    let writes = node.writes_during(|| drop(node.once(&[]).exits(1)));
    assert!(writes.is_empty(), "{writes:?}");
    // The inventory is in the cluster, so pruning does not need the store either.
    std::fs::remove_dir_all(&node.state_dir).unwrap();
    node.write("restart.yaml", many("restart", 1));
    node.once(&[]).exits(1);
    assert!(!node.cluster.exists("Service default/restart") && !node.cluster.exists(&cm("restart-4")));
}

#[test]
fn one_changed_object_is_one_write() {
    let node = running(&[]);
    apply(&node, "one-of", many("one-of", 20) + &config_map("one-of", "1"));
    let writes =
        node.writes_during(|| drop(apply(&node, "one-of", many("one-of", 20) + &config_map("one-of", "2"))));
    assert_eq!(writes.iter().filter(|write| write.resource == "configmaps").count(), 1, "{writes:?}");
}

#[test]
fn a_deleted_addon_comes_back_and_its_objects_stay() {
    let node = running(&[]);
    let cluster = &node.cluster;
    let first = apply(&node, "phoenix", many("phoenix", 2));
    let uid = cluster.uid(&cm("phoenix-1"));
    cluster.delete(&addon("phoenix"));
    assert_ne!(cluster.wait_ready(&addon("phoenix"))["metadata"]["uid"], first["metadata"]["uid"]);
    node.stop();
    cluster.delete(&addon("phoenix"));
    node.start(&[]);
    cluster.wait_ready(&addon("phoenix"));
    assert_eq!(cluster.uid(&cm("phoenix-1")), uid);
    apply(&node, "phoenix", many("phoenix", 1));
    assert!(!cluster.exists(&cm("phoenix-1")));
}

#[test]
fn a_kill_between_a_write_and_its_answer_leaves_nothing_untracked() {
    let node = node();
    let proxy = node.cluster.proxy();
    proxy.inject_when(Fault::LoseAnswer, |request| request.path.contains("/configmaps/unanswered"));
    node.connect_through(&proxy);
    node.write("unanswered.yaml", config_map("unanswered", "1"));
    node.start(&[]);
    node.cluster.wait_for(&cm("unanswered"));
    node.kill();
    assert!(proxy.hits() > 0);
    node.connect();
    std::fs::remove_dir_all(&node.state_dir).unwrap();
    node.write("unanswered.yaml", "# dropped\n");
    node.once(&[]).success();
    assert!(!node.cluster.exists(&cm("unanswered")));
}

#[test]
fn an_inventory_too_large_for_an_annotation_is_kept_in_shards() {
    let cluster = Cluster::start();
    let node = node_of(&cluster);
    let prefix = "n".repeat(240);
    let count = |selector: &str| {
        cluster
            .names(selector)
            .iter()
            .filter(|name| name.starts_with(&prefix) || name.starts_with("manifestd-inventory"))
            .count()
    };
    node.write("big.yaml", many(&prefix, 450));
    node.once(&[]).success();
    assert_eq!((count("ConfigMap default"), count("ConfigMap kube-system")), (450, 1));
    let writes = node.writes_during(|| drop(node.once(&[]).success()));
    assert!(writes.is_empty(), "{writes:?}");
    std::fs::remove_dir_all(&node.state_dir).unwrap();
    node.write("big.yaml", many(&prefix, 3));
    node.once(&[]).success();
    assert_eq!((count("ConfigMap default"), count("ConfigMap kube-system")), (3, 0));
}

#[test]
fn a_store_that_is_behind_rolls_nothing_back() {
    let node = node();
    let earlier = node.dir.join("earlier-state");
    let write_both = |value: &str| {
        node.write("rewound.yaml", config_map("rewound", value));
        let spec =
            format!("{{target: {{kind: ConfigMap, name: retuned}}, merge: {{data: {{key: '{value}'}}}}}}");
        let patch =
            format!("{{apiVersion: manifestd.io/v1, kind: Patch, metadata: {{name: p}}, spec: {spec}}}");
        node.write("retuning.yaml", format!("---\n{patch}"));
        node.once(&[]).success();
    };
    node.write("retuned.yaml", config_map("retuned", "0"));
    write_both("1");
    std::fs::rename(&node.state_dir, &earlier).unwrap();
    write_both("2");
    node.write("rewound.yaml", "{{{");
    node.write("retuning.yaml", "{{{");
    node.once(&["--state-dir", earlier.to_str().unwrap()]).exits(1);
    assert_eq!(node.cluster.field(&cm("rewound"), "/data/key"), "2");
    assert_eq!(node.cluster.field(&cm("retuned"), "/data/key"), "2");
}

#[test]
fn an_unanswered_write_stays_tracked_when_the_files_own_name_becomes_free() {
    let node = node();
    node.write("a/contested.yaml", config_map("contested", "1"));
    node.once(&[]).success();
    let proxy = node.cluster.proxy();
    proxy.inject_when(Fault::LoseAnswer, |request| request.path.contains("/configmaps/contested-too"));
    node.connect_through(&proxy);
    node.write("contested.yaml", config_map("contested-too", "1"));
    node.start(&[]);
    node.cluster.wait_for(&cm("contested-too"));
    node.kill();

    node.connect();
    node.remove("a/contested.yaml");
    node.cluster.delete(&addon("contested"));
    std::fs::remove_dir_all(&node.state_dir).unwrap();
    node.write("contested.yaml", "# dropped\n");
    node.start(&[]);
    node.cluster.wait_gone(&cm("contested-too"));
}
