//! A released agent, started on what this one wrote, and then this one again.

use super::*;

for_each_release!(the_released_agent_takes_over_and_hands_back);

fn the_released_agent_takes_over_and_hands_back(release: &Release) {
    require!(release.is_in_history(), Release::NEEDS);
    let released = release.binary();
    let (node, repo) = (Cluster::start().node(), ChartRepo::start());
    let cluster = &node.cluster;
    let chart = Chart::simple("simple", "1.0.0");
    repo.add(&chart);
    let inline = |key| chart.helm_chart("inline", json!({"set": {"key": key}}));
    let fetched = json!({"apiVersion": "helm.cattle.io/v1", "kind": "HelmChart", "metadata": {"name": "fetched"},
        "spec": {"repo": repo.url(), "chart": "simple", "version": "1.x", "values": {"key": "1"}}});
    let (first, second) = (config_map("first", "1"), config_map("second", "1"));
    let rest = config_map("borrowed", "1") + &annotated("pinned", "prune", "false");
    cluster.create(config_map("borrowed", "theirs"));
    node.write("app.yaml", config_map("edited", "1") + &first + &second + &rest + &namespace("left"));
    node.write("big.yaml", long_file(SHARDED));
    node.write("inline.yaml", inline("1"));
    node.write("fetched.yaml", fetched.to_string());
    node.write("removed.yaml", config_map("removed", "1"));
    node.start(&[]);
    node.settle();
    node.remove("removed.yaml");
    node.write("app.yaml", config_map("edited", "1") + &first + &second + &rest);
    node.settle();
    let status = |code| states(&node.cli(&["status", "-o", "json"]).exits(code).json());
    let (before, uid) = (status(0), cluster.uid(&cm("edited")));
    assert!(before.contains(&"removed=NoFile".into()) && !cluster.list(SHARDS).is_empty(), "{before:?}");
    node.stop();

    node.set_binary(released);
    assert_eq!(status(1), before);
    assert_changes_nothing(&node, || {
        node.start(&[]);
        node.settle();
        assert_eq!(status(0), before);
        node.stop();
    });

    // Dropped while it is down, so that only the newer agent's records say whose these are.
    node.write("app.yaml", config_map("edited", "2") + &second);
    node.write("big.yaml", long_file(SHARDED - 1));
    node.write("inline.yaml", inline("2"));
    node.start(&[]);
    node.settle();
    node.cli(&["prune", "removed", "--yes"]).success();
    for name in ["first", "removed", &long_name(SHARDED - 1)] {
        cluster.wait_gone(&cm(name));
    }
    for name in ["edited", "inline"] {
        assert_eq!(cluster.field(&cm(name), "/data/key"), "2", "{name}");
    }
    node.stop();

    node.set_binary(agent_binary());
    assert_changes_nothing(&node, || drop(node.once(&[]).success()));
    assert_eq!(cluster.list(RELEASE_RECORDS).len(), 3);
    node.write("app.yaml", config_map("edited", "3"));
    node.write("big.yaml", long_file(SHARDED - 2));
    node.write("inline.yaml", "# nothing\n");
    node.once(&[]).success();
    for name in ["second", "inline", &long_name(SHARDED - 2)] {
        assert!(!cluster.exists(&cm(name)), "{name}");
    }
    for name in ["borrowed", "pinned", "fetched", &long_name(0)] {
        assert!(cluster.exists(&cm(name)), "{name}");
    }
    assert_eq!(cluster.field("Namespace left", "/status/phase"), "Active");
    assert_eq!((cluster.uid(&cm("edited")), cluster.field(&cm("edited"), "/data/key")), (uid, json!("3")));
}

#[test]
fn layers_patches_rollbacks_and_suspensions_outlast_a_downgrade() {
    require!(RELEASE_199F3BE.is_in_history(), Release::NEEDS);
    let (released, node) = (RELEASE_199F3BE.binary(), Cluster::start().node());
    let _repo = layered::deploy(&node);
    for binary in [released, agent_binary()] {
        node.set_binary(binary);
        layered::assert_changes_only_new_annotations(&node, || {
            node.start(&[]);
            layered::settle(&node);
            layered::assert_in_force(&node);
            node.stop();
        });
    }
}
