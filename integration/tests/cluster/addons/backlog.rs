//! A backlog of new files, and the intent that the released agent leaves behind when it is killed in one.

use super::*;
use crate::released::fixture::{self, INTENTS};

const FILES: usize = 60;

fn write_files(node: &Node, prefix: &str) {
    for name in (0..FILES).map(|index| format!("{prefix}-{index}")) {
        node.write(format!("{name}.yaml"), config_map(&name, "1"));
    }
}

/// A stopped node that has made objects, and none of their Addons.
fn killed_in_a_backlog() -> Node {
    let node = fixture::load(&RELEASE_895B1F1, "backlog");
    let cluster = &node.cluster;
    node.set_env("MANIFESTD_HELM_EXECUTOR", "none");
    assert!(cluster.list("ConfigMap default").len() >= FILES / 2);
    assert!(cluster.list("Addon kube-system").is_empty() && !cluster.list(INTENTS).is_empty());
    node
}

#[test]
fn a_backlog_leaves_an_addon_for_each_file_and_no_intent() {
    let node = node_of(&Cluster::start());
    write_files(&node, "file");
    let writes = node.writes_during(|| drop(node.once(&[]).success()));
    let addons = node.cluster.list("Addon kube-system");
    assert_eq!((addons.len(), node.cluster.list(INTENTS).len()), (FILES, 0));
    assert!(addons.iter().all(|addon| condition(addon, "Ready")["status"] == "True"));
    let count = |resource: &str| {
        writes.iter().filter(|write| write.resource == resource && write.status < 300).count()
    };
    assert_eq!((count("configmaps"), count("addons")), (FILES, 2 * FILES));
    let writes = node.writes_during(|| drop(node.once(&[]).success()));
    assert!(writes.is_empty(), "{writes:?}");
}

#[test]
fn the_outcomes_of_new_files_go_behind_their_objects() {
    let node = lone_node();
    ["a", "b", "c", "d"].into_iter().for_each(|prefix| write_files(&node, prefix));
    let writes = node.writes_during(|| drop(node.once(&[]).success()));
    let is_outcome = |write: &Audited| write.resource == "addons" && write.status == 200;
    // Half of the outcomes come only after most objects. A few go early, as a watch can wake their file.
    let (middle, _) =
        writes.iter().enumerate().filter(|(_, write)| is_outcome(write)).nth(2 * FILES).unwrap();
    let objects = writes[..middle].iter().filter(|write| write.resource == "configmaps").count();
    assert!(objects >= 3 * FILES, "{objects}");
}

#[test]
fn a_kill_ahead_of_all_outcomes_leaves_nothing_untracked() {
    let node = lone_node();
    let (cluster, proxy) = (&node.cluster, node.cluster.proxy());
    // An Addon is made by an apply, and changed by a merge patch.
    proxy.inject_when(Fault::Status(500), |request| {
        request.method == "PATCH" && request.path.contains("/addons/") && !request.path.contains("force=true")
    });
    node.connect_through(&proxy);
    write_files(&node, "file");
    node.start(&[]);
    wait_until("all objects", || cluster.list("ConfigMap default").len() == FILES);
    node.kill();

    proxy.heal();
    std::fs::remove_dir_all(&node.state_dir).unwrap();
    (0..FILES).for_each(|index| node.write(format!("file-{index}.yaml"), "# nothing\n"));
    node.once(&[]).success();
    assert!(cluster.list("ConfigMap default").is_empty());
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
fn each_addon_goes_before_its_objects_beside_another_node() {
    let first = node_of(&Cluster::start());
    first.start(&[]);
    first.cluster.wait_for("Lease kube-system/manifestd-node-node-1");
    let second = node_of(&first.cluster);
    write_files(&second, "beside");
    let writes = second.writes_during(|| drop(second.once(&[]).success()));
    for name in (0..FILES).map(|index| format!("beside-{index}")) {
        let first = writes.iter().find(|write| write.name == name).unwrap();
        assert_eq!(first.resource, "addons", "{name}");
    }
    assert!(first.cluster.list(INTENTS).is_empty());
}

#[test]
fn an_intent_goes_though_its_deletion_fails_at_first() {
    let node = killed_in_a_backlog();
    let (cluster, proxy) = (&node.cluster, node.cluster.proxy());
    proxy.inject_when(Fault::Status(500), |request| request.method == "DELETE");
    node.connect_through(&proxy);
    node.start(&[]);
    node.settle();
    wait_until("a deletion to fail", || proxy.hits() > 0);
    assert!(!cluster.list(INTENTS).is_empty());
    proxy.heal();
    wait_until("the intents to go", || cluster.list(INTENTS).is_empty());
}
