//! This agent, started on what the released one left behind.

use super::*;

const STATES: [&str; 9] = [
    "app=Ready",
    "big=Ready",
    "inline=Ready",
    "inline=Ready",
    "removed=NoFile",
    "skipped=Skipped",
    "static=Ready",
    "static=Ready",
    "suspended=Suspended",
];

#[test]
fn an_upgrade_writes_no_object_and_makes_no_revision() {
    let node = fixture::load("settled");
    let cluster = &node.cluster;
    assert_eq!((cluster.list(SHARDS).len(), cluster.list(RELEASE_RECORDS).len()), (1, 3));

    let last_known = node.cli(&["status", "-o", "json"]).exits(1).json();
    assert_eq!(states(&last_known), STATES);
    assert_eq!((&last_known["running"], &last_known["node"]), (&json!(false), &json!("node-1")));
    node.cli(&["status", "apps/app.yaml"]).exits(1).says("last known state").says("Namespace left");

    assert_changes_nothing(&node, || {
        node.start(&[]);
        node.settle();
        assert_eq!(states(&node.cli(&["status", "-o", "json"]).success().json()), STATES);
        // This compares every object, whatever the store remembers of it.
        for name in ["app", "inline", "static"] {
            node.cli(&["reconcile", name]).success();
        }
        node.settle();
        node.stop();
    });
    assert_eq!(cluster.wait_ready("HelmChart default/inline")["status"]["revision"], 2);
    cluster.wait_ready("Addon kube-system/app");
}

/// They are dropped while the agent is down, so that only the old records say whose they are.
#[test]
fn what_the_release_made_is_pruned_or_kept_as_it_recorded() {
    let node = fixture::load("settled");
    let cluster = &node.cluster;
    node.write("apps/app.yaml", "# nothing\n");
    node.write("big.yaml", long_file(SHARDED - 1));
    node.write("inline.yaml", "# nothing\n");
    node.start(&[]);
    node.settle();
    let pruned = ["plain", "healthy", "inline", &long_name(SHARDED - 1)].map(cm);
    pruned.iter().for_each(|object| cluster.wait_gone(object));
    for object in ["Secret default/login", "Deployment default/web", "HelmChart default/inline"] {
        cluster.wait_gone(object);
    }
    for name in ["borrowed", "pinned", "static", "removed", "skipped", "suspended", &long_name(0)] {
        assert!(cluster.exists(&cm(name)), "{name}");
    }
    assert_eq!(cluster.field("Namespace left", "/status/phase"), "Active");
    node.cli(&["prune", "removed", "--yes"]).success();
    assert!(!cluster.exists(&cm("removed")));
}

#[test]
fn the_old_store_has_the_last_good_content_of_a_broken_file() {
    let node = fixture::load("settled");
    node.write("apps/app.yaml", "a: [\n");
    node.cluster.delete(&cm("plain"));
    node.start(&[]);
    node.cluster.wait_field(&cm("plain"), "/data/key", "1");
}

#[test]
fn an_intent_gets_its_addons_and_goes() {
    let node = fixture::load("backlog");
    let cluster = &node.cluster;
    let uids = || cluster.list("ConfigMap default").into_iter().map(|it| it["metadata"]["uid"].clone());
    let before: Vec<_> = uids().collect();
    assert!(!cluster.list(fixture::INTENTS).is_empty());
    node.start(&[]);
    node.settle();
    for index in 0..60 {
        cluster.wait_ready(&format!("Addon kube-system/file-{index}"));
    }
    wait_until("the intent to go", || cluster.list(fixture::INTENTS).is_empty());
    let after: Vec<_> = uids().collect();
    assert!(!before.is_empty() && before.iter().all(|uid| after.contains(uid)));
}
