use super::*;

fn writes_of(node: &Node, action: impl FnOnce()) -> Vec<String> {
    let writes = node.writes_during(action).into_iter();
    writes
        .filter(|write| write.resource == "configmaps" && write.namespace == "default")
        .map(|it| it.name)
        .collect()
}

#[test]
fn only_the_patched_form_reaches_the_cluster() {
    let cluster = Cluster::start();
    let node = cluster.node();
    delay_prunes(&node);
    let vendor = Vendor::of(&node);
    vendor.ship(&[("dns", &[map("dns", "cache 30"), map("other", "ttl 5")])]);
    let both = |cache| [replacing("dns", "30", cache), replacing("other", "5", "50")];
    write(&node, "tuning", &both("300"));
    node.write(".keep", "");
    let first_start = || {
        node.start(&[]);
        node.settle();
    };
    assert_eq!(writes_of(&node, first_start).len(), 2);
    assert_eq!(value(&cluster, "dns"), "cache 300");
    let lasting = Lasting::new(&cluster, [cm("dns")]);
    node.cli(&["status", "dns"]).says("Patch dns (tuning.yaml): patches ConfigMap dns");
    node.cli(&["status", "tuning"]).says("2 patches applied").says("matches ConfigMap other in dns.yaml");

    cluster.patch(&cm("dns"), json!({"data": {"key": "cache 30"}}));
    cluster.wait_field(&cm("dns"), "/data/key", "cache 300");
    node.settle();

    assert_eq!(writes_of(&node, || put(&node, "tuning", &both("600"))).len(), 1);
    assert_eq!(value(&cluster, "dns"), "cache 600");
    let harmless = || {
        node.restart(&[]);
        node.settle();
        node.rename("tuning.yaml", "moved/tuning.yaml");
        node.settle();
        node.remove("moved/tuning.yaml");
        wait_trouble(&node, "dns", &["once the directory is quiet"]);
        put(&node, "back", &both("600"));
    };
    assert_eq!(writes_of(&node, harmless), [""; 0]);

    node.remove("back.yaml");
    node.settle();
    assert_eq!([value(&cluster, "dns"), value(&cluster, "other")], ["cache 30", "ttl 5"]);
    lasting.check();
}

#[test]
fn a_patch_never_lapses_in_silence() {
    let cluster = Cluster::start();
    let node = cluster.node();
    let vendor = Vendor::of(&node);
    let ship = |object| vendor.ship(&[("dns", &[object]), ("app", &[map("app", "1")])]);
    ship(map("dns", "cache 30"));
    write(&node, "tuning", &[replacing("dns", "cache 30", "cache 300")]);
    node.start(&[]);
    node.settle();
    let lasting = Lasting::new(&cluster, [cm("dns")]);

    for (unfit, cause) in
        [(map("dns", "cache 60"), "fails on ConfigMap dns"), (map("dns2", "cache 30"), "matches nothing")]
    {
        node.stop();
        ship(unfit);
        node.start(&[]);
        wait_trouble(&node, "tuning", &["Failed PatchLapses", "Patch dns (tuning.yaml:3)", cause]);
        wait_trouble(&node, "dns", &["Failed PatchLapses", "dns.yaml is held", cause]);
        node.cli(&["wait"]).exits(1);
        cluster.patch(&cm("dns"), json!({"data": {"key": "drifted"}}));
        cluster.wait_field(&cm("dns"), "/data/key", "cache 300");
    }
    assert!(!cluster.exists(&cm("dns2")));
    vendor.ship(&[("app", &[map("app", "1")])]);
    wait_note(&node, "dns", &["has lost its target"]);
    lasting.check_for(A_WHILE);

    node.write("tuning.yaml", "kind: Patch\n  broken: [");
    ship(map("dns", "cache 30 new"));
    node.restart(&[]);
    cluster.wait_field(&cm("dns"), "/data/key", "cache 300 new");

    let optional = with(replacing("dns", "absent", "x"), json!({"spec": {"optional": true}}));
    put(&node, "tuning", &[optional]);
    wait_note(&node, "tuning", &["is optional", "fails on"]);
    cluster.wait_field(&cm("dns"), "/data/key", "cache 30 new");
}

#[test]
fn a_suspended_patch_file_keeps_its_patches_on_every_server() {
    let cluster = Cluster::start();
    let nodes = [cluster.node(), cluster.node()];
    for node in &nodes {
        write(node, "dns", &[map("dns", "cache 30")]);
        write(node, "tuning", &[replacing("dns", "30", "300")]);
        node.start(&[]);
        node.settle();
    }
    nodes[0].cli(&["suspend", "tuning"]).success();
    wait_trouble(&nodes[1], "tuning", &["Suspended"]);
    nodes.iter().for_each(|node| write(node, "tuning", &[replacing("dns", "30", "600")]));
    nodes[0].restart(&[]);
    nodes.iter().for_each(rest);
    assert_eq!(value(&cluster, "dns"), "cache 300");

    nodes[1].stop();
    std::fs::remove_dir_all(&nodes[1].state_dir).unwrap();
    nodes[1].start(&[]);
    wait_trouble(&nodes[1], "dns", &["lacks its earlier content", "manifestd resume tuning"]);
    assert_eq!(value(&cluster, "dns"), "cache 300");

    nodes[1].cli(&["resume", "tuning"]).success();
    cluster.wait_field(&cm("dns"), "/data/key", "cache 600");
    nodes[1].settle();
}

#[test]
fn a_patch_is_ready_only_once_the_server_has_taken_its_result() {
    let cluster = Cluster::start();
    let node = cluster.node();
    node.start(&[]);
    for (via, name) in [(Via::File, "plain"), (Via::Chart, "charted")] {
        let tuning = format!("{name}-tuning");
        let adding = |key: &str| {
            let chart = (via == Via::Chart).then(|| format!("default/{name}"));
            let target = json!({"kind": "ConfigMap", "name": name});
            [patch("p", json!({"target": target, "chart": chart, "merge": {"data": {key: "v"}}}))]
        };
        put(&node, name, &via.wrap(name, &[map(name, "1")]));
        write(&node, &tuning, &adding("not a key"));
        wait_trouble(&node, &tuning, &["Failed PatchNotApplied", "Patch p", "a valid config key"]);
        let addon = format!("Addon kube-system/{tuning}");
        cluster.wait_field(&addon, "/status/state", "Failed");
        put(&node, &tuning, &adding("key-2"));
        assert_eq!(cluster.field(&cm(name), "/data/key-2"), "v");
    }

    // Two files that patch each other, of which one also waits for the other.
    let waiting = annotated(map("b", "1"), "manifestd.io/depends-on", "a.yaml");
    write(&node, "b", &[waiting, replacing("a", "1", "2")]);
    write(&node, "a", &[map("a", "1"), replacing("b", "1", "2")]);
    node.settle();
    assert_eq!([value(&cluster, "a"), value(&cluster, "b")], ["2", "2"]);
}
