//! Three daemons on one cluster.

use super::*;

/// Three running nodes with the same `NAME.yaml`. The first one applies it.
fn three(name: &str) -> [Node; 3] {
    [node(), node(), node()].map(|node| {
        node.write(format!("{name}.yaml"), config_map(name, "v1"));
        node.start(&[]);
        node.cluster
            .wait_object(&addon(name), "know the node", |addon| copies(addon)[&node.name].is_object());
        node.cluster.wait_ready(&addon(name));
        node
    })
}

fn copies(addon: &Value) -> Value {
    let state = addon["metadata"]["annotations"]["manifestd.io/state"].as_str().unwrap();
    serde_json::from_str::<Value>(state).unwrap()["nodes"].take()
}

/// How many writes to the ConfigMap the server accepted.
fn writes(nodes: &[Node], name: &str) -> usize {
    let requests = nodes.iter().flat_map(Node::requests);
    requests
        .filter(|it| it.is_write() && it.resource == "configmaps" && it.name == name && it.status < 300)
        .count()
}

#[test]
fn a_rolling_upgrade_applies_once_and_no_restart_rolls_it_back() {
    let nodes = three("rolling");
    let [a, b, c] = &nodes;
    let cluster = &a.cluster;
    assert_eq!(writes(&nodes, "rolling"), 1);
    b.stop();
    b.write("rolling.yaml", config_map("rolling", "v2"));
    b.start(&[]);
    wait_applied(cluster, "rolling", config_map("rolling", "v2"));
    wait_message(cluster, "rolling", "differs, and is superseded");
    a.wait_log("is superseded by that on");
    b.stop();
    a.kill();
    std::fs::remove_dir_all(&a.state_dir).unwrap();
    a.start(&[]);
    drain(a);
    assert_eq!(cluster.field(&cm("rolling"), "/data/key"), "v2");
    for node in [a, c] {
        node.write("rolling.yaml", config_map("rolling", "v2"));
    }
    cluster.wait_object(&addon("rolling"), "have no dissent", |addon| addon["status"]["notes"] == json!([]));
    assert_eq!(writes(&nodes, "rolling"), 2);
}

#[test]
fn a_new_node_wins_only_when_told_to_or_when_nobody_holds_the_winner() {
    let (old, new, newer) = (running(&[]), node(), node());
    let cluster = &old.cluster;
    apply(&old, "joining", config_map("joining", "old"));
    new.write("joining.yaml", config_map("joining", "new"));
    new.once(&[]).success().says("superseded");
    assert_eq!(cluster.field(&cm("joining"), "/data/key"), "old");
    new.start(&[]);
    new.settle();
    new.cli(&["reconcile", "--take", "joining"]).success();
    cluster.wait_field(&cm("joining"), "/data/key", "new");
    newer.write("joining.yaml", config_map("joining", "newer"));
    newer.start(&[]);
    newer.wait_log("superseded");
    new.kill();
    cluster.wait_field(&cm("joining"), "/data/key", "newer");
}

#[test]
fn a_removal_or_a_disable_needs_every_live_node() {
    let [a, b, c] = three("quorum");
    let cluster = &a.cluster;
    let uid = cluster.uid(&cm("quorum"));
    a.restart(&["--disable", "quorum"]);
    b.stop();
    b.remove("quorum.yaml");
    b.start(&["--on-file-removal", "prune"]);
    let stranger = running(&["--disable", "quorum", "--on-file-removal", "prune"]);
    wait_message(cluster, "quorum", "disabled");
    drain(&stranger);
    // A restart of the last node that wants it is no reason either.
    c.restart(&[]);
    drain(&a);
    c.settle();
    assert_eq!(cluster.field(&addon("quorum"), "/status/node"), c.name);
    assert_eq!(cluster.uid(&cm("quorum")), uid);
    c.restart(&["--disable", "quorum"]);
    cluster.wait_gone(&cm("quorum"));
    cluster.wait_gone(&addon("quorum"));
    drain(&b);
    let recreated = |it: &Audited| it.resource == "addons" && it.name == "quorum" && it.status == 201;
    assert!(!b.requests().iter().any(recreated) && !cluster.exists(&addon("quorum")));
}

#[test]
fn drift_repair_passes_from_a_stopped_a_killed_and_a_cut_off_node() {
    let nodes = three("failover");
    let cluster = &nodes[0].cluster;
    let driver =
        || nodes.iter().find(|node| cluster.field(&addon("failover"), "/status/node") == node.name).unwrap();
    let repairs = || {
        cluster.patch(&cm("failover"), json!({"data": {"key": "edited"}}));
        cluster.wait_field(&cm("failover"), "/data/key", "v1");
    };
    let stopped = driver();
    stopped.stop();
    repairs();
    cluster.wait_object(&addon("failover"), "name another node", |addon| {
        addon["status"]["node"] != stopped.name
    });
    let (cut_off, proxy) = (driver(), cluster.proxy());
    proxy.inject(Fault::Timeout);
    cut_off.connect_through(&proxy);
    cut_off.wait_log("lost the Lease");
    repairs();
    cluster
        .wait_object(&addon("failover"), "name the third", |addon| addon["status"]["node"] != cut_off.name);
    proxy.heal();
    driver().kill();
    repairs();
    // Having lost its Lease and got it back, it works as before.
    apply(cut_off, "failover", config_map("failover", "v2"));
    assert_eq!(writes(&nodes, "failover"), 5);
}

#[test]
fn once_under_a_new_name_waits_until_the_old_node_is_known_to_be_gone() {
    for version in ["v1", "v2"] {
        let node = node();
        node.write("renamed.yaml", config_map("renamed", version));
        node.once(&[]).success();
        assert_eq!(node.cluster.field(&cm("renamed"), "/data/key"), version);
    }
}

#[test]
fn a_stall_of_all_leases_takes_no_node_for_dead() {
    let [wanting, disabling] = [node(), node()];
    let cluster = &wanting.cluster;
    let proxies = [&wanting, &disabling].map(|node| {
        let proxy = cluster.proxy();
        node.connect_through(&proxy);
        node.write("stalled.yaml", config_map("stalled", "1"));
        proxy
    });
    wanting.start(&[]);
    let uid = cluster.wait_for(&cm("stalled"))["metadata"]["uid"].clone();
    disabling.start(&["--disable", "stalled"]);
    wait_message(cluster, "stalled", "disabled");
    for proxy in &proxies {
        proxy.inject_when(Fault::Status(500), |request| {
            request.is_write() && request.path.contains("/leases")
        });
    }
    let is_kept = |found: &Value| *found == uid;
    holds_for(
        std::time::Duration::from_secs(17),
        "the object to outlast a Lease",
        || cluster.field(&cm("stalled"), "/metadata/uid"),
        is_kept,
    );
    proxies[1].heal();
    drain(&disabling);
    assert!(is_kept(&cluster.field(&cm("stalled"), "/metadata/uid")));
}

#[test]
fn a_node_that_is_superseded_midway_stops_writing() {
    let [slow, quick] = [node(), running(&["--drift", "off"])];
    let (cluster, proxy) = (&slow.cluster, slow.cluster.proxy());
    proxy.inject_when(Fault::Hold, |request| request.path.contains("/configmaps/midway?"));
    slow.connect_through(&proxy);
    drain(&quick);
    slow.write("midway.yaml", config_map("midway", "old") + &document(service("midway")));
    slow.start(&[]);
    wait_until("the first write to be under way", || proxy.hits() > 0);
    apply(&quick, "midway", config_map("midway", "new"));
    proxy.heal();
    slow.wait_log("superseded");
    assert!(!cluster.exists("Service default/midway"));
    assert_eq!(cluster.field(&cm("midway"), "/data/key"), "new");
}
