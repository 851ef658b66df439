//! Nodes that are renamed, dead, or there twice.

use super::*;

fn lease(node: &str) -> String {
    format!("Lease kube-system/manifestd-node-{node}")
}

fn nodes_of(cluster: &Cluster, addon: &str) -> Vec<String> {
    ledger_of(cluster, addon)["nodes"].as_object().into_iter().flat_map(|it| it.keys().cloned()).collect()
}

#[track_caller]
fn wait_nodes(cluster: &Cluster, addon: &str, nodes: &[&str]) {
    eventually(
        &format!("the nodes of {addon} to be {nodes:?}"),
        || nodes_of(cluster, addon),
        |now| now == nodes,
    );
}

#[test]
fn a_renamed_or_long_dead_node_leaves_nothing_behind_but_its_objects() {
    let cluster = &Cluster::start();
    let nodes = [(); 4].map(|()| plain_node(cluster));
    let empty = |node: &Node| format!("{}-empty", node.name);
    for node in &nodes {
        write(node, "common", &[map("common", "1")]);
        write(node, &node.name, &[map(&node.name, "1")]);
        write(node, &empty(node), &[]);
        node.start(PRUNE_REMOVED);
    }
    nodes.iter().for_each(Node::settle);
    wait_nodes(cluster, "common", &nodes.each_ref().map(|node| &*node.name));
    let lasting = Lasting::new(cluster, nodes.iter().map(|node| &*node.name).chain(["common"]).map(cm));
    let [renamed, long_dead, struck_off, just_down] = &nodes;

    [just_down, long_dead, struck_off].into_iter().for_each(Node::kill);
    cluster.patch(&lease(&long_dead.name), json!({"spec": {"renewTime": "2020-01-01T00:00:00.000000Z"}}));
    cluster.delete(&lease(&struck_off.name));
    renamed.restart(&[PRUNE_REMOVED, &["--node-name", "survivor"]].concat());

    wait_nodes(cluster, "common", &[&just_down.name, "survivor"]);
    wait_nodes(cluster, &renamed.name, &["survivor"]);
    cluster.wait_gone(&lease(&renamed.name));
    for dead in [long_dead, struck_off] {
        cluster.wait_gone(&lease(&dead.name));
        cluster.wait_gone(&addon(&empty(dead)));
        wait_nodes(cluster, &dead.name, &["survivor"]);
        wait_trouble(renamed, &dead.name, &["NoFile"]);
    }
    lasting.check_for(A_WHILE);
    assert!(cluster.exists(&lease(&just_down.name)));
    for name in [&just_down.name, &empty(just_down)] {
        assert!(nodes_of(cluster, name).contains(&just_down.name), "{name} has lost its node");
    }

    renamed.cli(&["prune", &long_dead.name, "--yes"]).success();
    cluster.wait_gone(&cm(&long_dead.name));
}

#[test]
fn a_second_agent_under_one_name_stands_back() {
    let cluster = &Cluster::start();
    let (first, second) = (&cluster.node(), &cluster.node());
    write(first, "both", &[map("both", "first")]);
    write(first, "only-first", &[map("only-first", "1")]);
    first.start(PRUNE_REMOVED);
    first.settle();
    let lasting = Lasting::new(cluster, [cm("both"), cm("only-first")]);

    write(second, "both", &[map("both", "second")]);
    write(second, "only-second", &[chart("only-second", &[map("only-second", "1")])]);
    second.start(&[PRUNE_REMOVED, &["--node-name", &first.name]].concat());
    second.wait_log("--node-name");
    eventually("the status to say why", || second.cli(&["status"]), |it| it.text().contains("--node-name"))
        .exits(1);

    put(first, "both", &[map("both", "edited")]);
    lasting.check_for(A_WHILE);
    // Nor does its end take the Lease from the first.
    second.stop();
    assert_eq!(cluster.field(&lease(&first.name), "/spec/holderIdentity"), first.name);
    assert_eq!(cluster.field(&cm("both"), "/data/key"), "edited");
    let writes: Vec<_> = second.requests().into_iter().filter(Audited::is_write).collect();
    assert!(writes.is_empty(), "{writes:?}");
}
