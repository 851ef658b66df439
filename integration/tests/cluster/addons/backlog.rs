//! A backlog of new files, whose objects an intent covers until their Addons are written.

use super::*;

const FILES: usize = 60;
const INTENTS: &str = "ConfigMap kube-system?labelSelector=manifestd.io/intent";

fn write_files(node: &Node, prefix: &str) {
    for name in (0..FILES).map(|index| format!("{prefix}-{index}")) {
        node.write(format!("{name}.yaml"), config_map(&name, "1"));
    }
}

/// A stopped node that has made objects, and none of their Addons.
fn killed_in_a_backlog() -> Node {
    let node = node_of(&Cluster::start());
    let (cluster, proxy) = (&node.cluster, node.cluster.proxy());
    proxy.inject_when(Fault::Status(500), |request| {
        request.method == "PATCH" && request.path.contains("/addons/")
    });
    node.connect_through(&proxy);
    write_files(&node, "file");
    node.start(&[]);
    let refusals = || node.cli(&["status"]).stdout.matches("cannot update the Addon").count();
    eventually("each file to have got as far as it can", refusals, |refusals| *refusals == FILES);
    node.kill();
    assert!(cluster.list("ConfigMap default").len() >= FILES / 2);
    node.connect();
    assert!(cluster.list("Addon kube-system").is_empty() && !cluster.list(INTENTS).is_empty());
    node
}

#[test]
fn a_backlog_takes_one_write_of_each_addon_and_leaves_no_intent() {
    let node = node_of(&Cluster::start());
    write_files(&node, "file");
    let writes = node.writes_during(|| drop(node.once(&[]).success()));
    let of_addons = writes.iter().filter(|write| write.resource == "addons").count();
    assert!(of_addons < FILES * 3 / 2, "{of_addons} writes");
    assert_eq!((node.cluster.list("Addon kube-system").len(), node.cluster.list(INTENTS).len()), (FILES, 0));
    let writes = node.writes_during(|| drop(node.once(&[]).success()));
    assert!(writes.is_empty(), "{writes:?}");
}

#[test]
fn a_kill_in_a_backlog_leaves_nothing_untracked() {
    let node = killed_in_a_backlog();
    let cluster = &node.cluster;
    let made = cluster.names("ConfigMap default");
    let [stays, emptied, removed @ ..] = &made[..] else { panic!("{made:?}") };
    let uid = cluster.uid(&cm(stays));
    std::fs::remove_dir_all(&node.state_dir).unwrap();
    node.write(format!("{emptied}.yaml"), "# nothing\n");
    removed.iter().for_each(|name| node.remove(format!("{name}.yaml")));

    node.once(&[]).success();
    assert!(cluster.list(INTENTS).is_empty() && !cluster.exists(&cm(emptied)));
    assert!(removed.iter().all(|name| cluster.exists(&cm(name)) && cluster.exists(&addon(name))));
    node.once(&["--on-file-removal=prune"]).success();
    assert!(!removed.iter().any(|name| cluster.exists(&cm(name))));
    assert_eq!(cluster.uid(&cm(stays)), uid);
}

#[test]
fn another_node_finishes_what_an_intent_began() {
    let first = killed_in_a_backlog();
    let (cluster, second) = (&first.cluster, node_of(&first.cluster));
    let made = cluster.names("ConfigMap default");
    second.start(&[]);
    wait_until("the intents to go", || cluster.list(INTENTS).is_empty());
    for name in &made {
        let ledger = cluster.field(&addon(name), "/metadata/annotations/manifestd.io~1state");
        let ledger: Value = ledger.as_str().unwrap().parse().unwrap();
        assert_eq!(ledger["objects"]["v1"]["ConfigMap"]["default"][name]["pending"], true);
    }
    assert_eq!(cluster.names("ConfigMap default"), made);
}

#[test]
fn each_addon_goes_first_beside_another_node_or_without_an_intent() {
    let cluster = Cluster::start();
    let assert_addons_go_first = |node: &Node, prefix: &str| {
        write_files(node, prefix);
        let writes = node.writes_during(|| drop(node.once(&[]).success()));
        for name in (0..FILES).map(|index| format!("{prefix}-{index}")) {
            let first = writes.iter().find(|write| write.name == name).unwrap();
            assert_eq!(first.resource, "addons", "{name}");
        }
        assert!(cluster.list(INTENTS).is_empty());
    };
    let (first, proxy) = (node_of(&cluster), cluster.proxy());
    proxy.inject_when(Fault::Status(403), |request| {
        request.method == "POST" && request.path.contains("/configmaps")
    });
    first.connect_through(&proxy);
    assert_addons_go_first(&first, "refused");
    assert!(proxy.hits() > 0);

    // Its watch of the Leases is silent, so only the look after writing the intent can show it the first node.
    let (second, proxy) = (node_of(&cluster), cluster.proxy());
    proxy.inject_when(Fault::Hold, |request| {
        let is_whole = !request.header("accept").contains("PartialObjectMetadata");
        request.method == "GET" && request.path.contains("/leases?") && is_whole
    });
    second.connect_through(&proxy);
    assert_addons_go_first(&second, "beside");
    assert!(
        second.requests().iter().any(|request| request.resource == "configmaps" && request.verb == "delete")
    );
}

#[test]
fn an_intent_goes_though_its_deletion_fails_at_first() {
    let node = node_of(&Cluster::start());
    let (cluster, proxy) = (&node.cluster, node.cluster.proxy());
    proxy.inject_when(Fault::Status(500), |request| request.method == "DELETE");
    node.connect_through(&proxy);
    write_files(&node, "file");
    node.start(&[]);
    node.settle();
    assert!(!cluster.list(INTENTS).is_empty());
    proxy.heal();
    wait_until("the intents to go", || cluster.list(INTENTS).is_empty());
}
