use super::*;

fn history(node: &Node, name: &str) -> Vec<u64> {
    let listed = node.cli(&["history", name, "-o", "json"]).success().json();
    listed["items"].as_array().unwrap().iter().map(|entry| entry["number"].as_u64().unwrap()).collect()
}

#[test]
fn a_file_goes_back_until_it_changes_or_is_resumed() {
    let cluster = Cluster::start();
    let node = cluster.running_node(&[]);
    put(&node, "app", &[map("app", "1")]);
    node.cli(&["rollback", "app"]).exits(1).says("no earlier content");
    (2..=12).for_each(|number| put(&node, "app", &[map("app", &number.to_string())]));
    write(&node, "app", &[map("app", "13"), map("extra", "1"), map("Refused!", "1")]);
    rest(&node);
    node.stop();
    node.start(&[]);
    rest(&node);
    assert_eq!(history(&node, "app"), Vec::from_iter(3..=12));
    node.cli(&["rollback", "app", "--to", "2"]).exits(1).says("has no content 2");
    let lasting = Lasting::new(&cluster, [cm("app")]);

    for (flags, expected) in [(&[][..], "12"), (&[], "11"), (&["--to", "5"], "5")] {
        node.cli(&[&["rollback", "app"], flags].concat()).success().says("is rolled back");
        assert_eq!(value(&cluster, "app"), expected);
    }
    assert!(!cluster.exists(&cm("extra")));
    node.cli(&["history", "app"]).says("changes ConfigMap app (in force)");
    let writes = node.writes_during(|| {
        node.restart(&[]);
        rest(&node);
    });
    assert!(writes.is_empty(), "{writes:?}");
    wait_trouble(&node, "app", &["Failed RolledBack", "content 5", "manifestd resume app"]);
    cluster.patch(&cm("app"), json!({"data": {"key": "drifted"}}));
    cluster.wait_field(&cm("app"), "/data/key", "5");

    node.cli(&["resume", "app"]).success();
    cluster.wait_field(&cm("app"), "/data/key", "13");
    node.cli(&["rollback", "app"]).success();
    put(&node, "app", &[map("app", "14")]);
    assert_eq!(value(&cluster, "app"), "14");
    lasting.check();

    node.remove("app.yaml");
    node.cli(&["prune", "app", "--yes"]).success();
    wait_until("its history to go", || {
        std::fs::read_dir(node.state_dir.join("history")).unwrap().count() == 0
    });
    put(&node, "app", &[map("app", "15")]);
    eventually("a history of its own", || history(&node, "app"), |numbers| *numbers == [1]);
}

#[test]
fn a_chart_goes_back_without_its_repository_and_no_data_is_lost() {
    let (cluster, repo) = (Cluster::start(), ChartRepo::start());
    let node = cluster.running_node(&[]);
    let app = |version: &str| {
        repo.add(&Chart::simple("app", version));
        let spec = json!({"repo": repo.url(), "chart": "app", "version": version, "set": {"key": version}});
        object("helm.cattle.io/v1", "HelmChart", "app", json!({"spec": spec}))
    };
    let bold =
        |it| annotated(annotated(it, "manifestd.io/prune", "true"), "manifestd.io/crd-data-loss", "allow");
    put(&node, "app", &[app("1.0.0"), bold(widgets(&["size"]))]);
    let space = bold(object("v1", "Namespace", "data", json!({})));
    put(&node, "app", &[app("2.0.0"), bold(widgets(&["size", "colour"])), space]);
    cluster.create(widget(json!({"colour": "red"})));
    let lasting = Lasting::new(&cluster, [cm("app"), "Namespace data".into()]);
    drop(repo);
    node.restart(&[]);
    rest(&node);

    node.cli(&["rollback", "app"]).success().says("would narrow it").says("Namespace data");
    wait_note(&node, "app", &["Namespace data", "deletes no protected kind"]);
    assert_eq!([value(&cluster, "app"), cluster.field(&cm("app"), "/data/version")], ["1.0.0"; 2]);
    assert_eq!(cluster.field("Widget default/one", "/spec/colour"), "red");
    lasting.check_for(A_WHILE);
}

#[test]
fn a_rollback_holds_on_every_server() {
    let cluster = Cluster::start();
    let nodes = [cluster.node(), cluster.node(), cluster.node()];
    let deploy = |nodes: &[Node], version: &str| {
        for node in nodes {
            write(node, "app", &[map("app", version)]);
            write(node, "dns", &[map("dns", "cache 30")]);
            write(node, "tuning", &[replacing("dns", "30", version)]);
        }
    };
    deploy(&nodes, "good");
    nodes.iter().for_each(|node| node.start(&[]));
    nodes.iter().for_each(Node::settle);
    deploy(&nodes[..2], "bad");
    nodes[..2].iter().for_each(Node::settle);
    ["app", "tuning"].into_iter().for_each(|name| drop(nodes[1].cli(&["rollback", name]).success()));
    let values = || [value(&cluster, "app"), value(&cluster, "dns")];
    assert_eq!(values(), ["good", "cache good"]);

    // The deploy reaches the last server only now, and the one that rolled back goes away.
    deploy(&nodes[2..], "bad");
    nodes[1].stop();
    nodes[0].restart(&[]);
    [&nodes[0], &nodes[2]].into_iter().for_each(rest);
    holds_for(A_WHILE, "that it stays rolled back", values, |now| *now == ["good", "cache good"]);
    cluster.patch(&cm("app"), json!({"data": {"key": "drifted"}}));
    cluster.wait_field(&cm("app"), "/data/key", "good");

    deploy(&nodes[..1], "fixed");
    nodes[0].settle();
    rest(&nodes[2]);
    holds_for(A_WHILE, "that the fix stays", values, |now| *now == ["fixed", "cache fixed"]);
}

#[test]
fn a_refused_change_is_rolled_back_once_and_prunes_nothing() {
    let cluster = Cluster::start();
    let node = cluster.running_node(&[]);
    let guarded = |text| annotated(map("app", text), "manifestd.io/on-failure", "rollback");
    let refused = service("web", json!({"type": "Unheard"}));
    write(&node, "app", &[guarded("first"), refused.clone()]);
    wait_trouble(&node, "app", &["ApplyManifestFailed"]);
    put(&node, "app", &[guarded("good"), map("old", "1")]);
    let lasting = Lasting::new(&cluster, [cm("app"), cm("old")]);

    write(&node, "app", &[guarded("bad"), refused]);
    wait_trouble(&node, "app", &["Failed RolledBack", "Service default/web", "Unheard"]);
    node.cli(&["wait"]).exits(1).says("cannot help");
    assert_eq!(value(&cluster, "app"), "good");
    cluster.wait_event("Addon kube-system/app", "Rolling back app.yaml");
    assert_at_rest(&cluster, &[cm("app"), "Addon kube-system/app".into()]);

    node.cli(&["resume", "app"]).success();
    wait_trouble(&node, "app", &["ApplyManifestFailed"]);
    holds_for(A_WHILE, "that it is not rolled back again", || value(&cluster, "app"), |now| now == "bad");
    lasting.check();
}
