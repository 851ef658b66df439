//! The name of an addon whose file moves.

use super::*;

#[test]
fn a_file_keeps_its_addon_in_another_folder_but_not_under_another_name() {
    let cluster = &Cluster::start();
    let node = &plain_node(cluster);
    let dependant = |value| [annotated(map("dependant", value), "manifestd.io/depends-on", "addon/base")];
    delay_prunes(node);
    write(node, "base", &[map("base", "1")]);
    write(node, "dependant", &dependant("at first"));
    node.start(PRUNE_REMOVED);
    node.settle();
    let lasting = Lasting::new(cluster, [cm("base")]);
    let assert_at = |path: &'static str| {
        node.settle();
        lasting.check();
        eventually(
            "the Addons",
            || cluster.names("Addon kube-system"),
            |names| names == &["base", "dependant"],
        );
        assert_eq!(cluster.field(&addon("base"), "/spec/source"), node.path(path).to_str().unwrap());
        put(node, "dependant", &dependant(path));
    };

    node.rename("base.yaml", "moved/base.yaml");
    assert_at("moved/base.yaml");

    node.write("copied/base.yaml", yaml(&[map("base", "1")]));
    wait_until("the copy to be seen", || {
        node.cli(&["status", "-o", "json"]).stdout.contains("copied/base.yaml")
    });
    node.remove("moved");
    assert_at("copied/base.yaml");

    node.stop();
    node.rename("copied", "offline");
    node.start(PRUNE_REMOVED);
    assert_at("offline/base.yaml");

    node.rename("offline/base.yaml", "offline/renamed.yaml");
    wait(node, "renamed");
    cluster.wait_gone(&addon("base"));
    lasting.check();
}

#[test]
fn a_file_that_moves_on_one_server_after_the_other_leaves_no_report_behind() {
    let cluster = &Cluster::start();
    let nodes = [(); 2].map(|()| plain_node(cluster));
    for node in &nodes {
        write(node, "base", &[map("base", "1")]);
        node.start(PRUNE_REMOVED);
    }
    nodes.iter().for_each(Node::settle);
    let lasting = Lasting::new(cluster, [cm("base")]);

    nodes[0].rename("base.yaml", "moved/base.yaml");
    wait_until("the clash", || nodes[0].cli(&["status", "-o", "json"]).stdout.contains("clash"));
    nodes[1].rename("base.yaml", "moved/base.yaml");
    for node in &nodes {
        eventually("all to be Ready", || node.cli(&["status"]), |status| status.code == Some(0));
    }
    eventually("the Addons", || cluster.names("Addon kube-system"), |names| names == &["base"]);
    lasting.check();
}
