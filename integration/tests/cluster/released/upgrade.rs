//! This agent, started on what a released one left behind.

use super::*;
use crate::common::{map, revisions, wait, wait_note};

for_each_release!(
    an_upgrade_writes_no_object_and_makes_no_revision,
    what_the_release_made_is_pruned_or_kept_as_it_recorded,
    the_old_store_has_the_last_good_content_of_a_broken_file,
);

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

fn an_upgrade_writes_no_object_and_makes_no_revision(release: &Release) {
    let node = fixture::load(release, "settled");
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
fn what_the_release_made_is_pruned_or_kept_as_it_recorded(release: &Release) {
    let node = fixture::load(release, "settled");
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

fn the_old_store_has_the_last_good_content_of_a_broken_file(release: &Release) {
    let node = fixture::load(release, "settled");
    node.write("apps/app.yaml", "a: [\n");
    node.cluster.delete(&cm("plain"));
    node.start(&[]);
    node.cluster.wait_field(&cm("plain"), "/data/key", "1");
}

#[test]
fn an_intent_gets_its_addons_and_goes() {
    let node = fixture::load(&RELEASE_895B1F1, "backlog");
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

#[test]
fn layers_patches_rollbacks_and_suspensions_stay_in_force() {
    let node = fixture::load(&RELEASE_199F3BE, "layered");
    let repo = layered::configure(&node);
    assert_eq!(states(&node.cli(&["status", "-o", "json"]).exits(1).json()), layered::STATES);
    layered::assert_changes_only_new_annotations(&node, || {
        node.start(&[]);
        layered::settle(&node);
        // This compares every object, whatever the store remembers of it.
        for name in ["dns", "coredns", "shadowed", "sealed", "gateway", "cached", "bundled", "inventory"] {
            node.cli(&["reconcile", name]).success();
        }
        layered::settle(&node);
        layered::assert_in_force(&node);
        node.stop();
    });
    assert_eq!(repo.requests().len(), 0);
}

#[test]
fn the_old_recipes_history_cache_bundle_and_inventories_are_used() {
    let node = fixture::load(&RELEASE_199F3BE, "layered");
    let (cluster, repo) = (&node.cluster, layered::configure(&node));

    // Only the store has the patched content of this file now, and what the shadowed file was like.
    node.dir.write("vendor/manifests/dns.yaml", "a: [\n");
    cluster.delete(&cm("dns"));
    node.dir.write("vendor/manifests/shadowed.yaml", config_map("shadowed", "changed"));
    node.start(&[]);
    cluster.wait_field(&cm("dns"), "/data/key", "cache 300");
    wait_note(&node, "shadowed", &["has changed"]);
    node.dir.write("vendor/manifests/dns.yaml", config_map("dns", "cache 30 new"));
    cluster.wait_field(&cm("dns"), "/data/key", "cache 300 new");

    // The repository is empty, so these archives come from the cache and from the bundle.
    let history = node.cli(&["history", "cached", "-o", "json"]).success().json();
    assert_eq!(history["items"].as_array().unwrap().len(), 2, "{history}");
    node.cli(&["rollback", "cached", "--timeout", "120s"]).success();
    assert_eq!(cluster.field(&cm("cached"), "/data/version"), "1.0.0");
    node.write("spare.yaml", layered::from_repo("spare", "^1"));
    cluster.wait_field(&cm("spare"), "/data/version", "1.0.0");
    assert_eq!(repo.requests().len(), 0);

    for name in ["rolled", "timed", "frozen"] {
        node.cli(&["resume", name]).success();
        cluster.wait_field(&cm(name), "/data/key", "2");
    }

    // Undoing the edit that was rolled back takes no revision.
    node.write("rejected.yaml", layered::guarded_chart(&[map("rejected", "1")]));
    wait(&node, "rejected");
    assert_eq!(revisions(cluster, "rejected").len(), 3);

    // No release record names `leftover` any more, and no file `legacy`.
    node.write("holder.yaml", "# nothing\n");
    std::fs::remove_file(node.dir.join("vendor/manifests/legacy.yaml")).unwrap();
    cluster.wait_gone(&cm("leftover"));
    cluster.wait_gone(&cm("legacy"));
    assert!(cluster.exists(layered::CRD));
}

#[test]
fn a_suspension_of_everything_lasts_until_it_is_resumed() {
    let node = fixture::load(&RELEASE_199F3BE, "paused");
    assert_changes_nothing(&node, || {
        node.start(&[]);
        node.settle();
        node.cli(&["status", "app"]).says("Suspended").says("slow deploy");
    });
    node.cli(&["resume", "--all"]).success();
    node.cluster.wait_field(&cm("app"), "/data/key", "2");
}

#[test]
fn a_patched_workload_keeps_its_order_until_it_is_edited_or_that_breaks_a_variable() {
    use crate::common::{object, put, write};
    require!(RELEASE_199F3BE.is_in_history(), Release::NEEDS);
    let node = Cluster::start().node();
    let adding = |name: &str, value: &str| {
        let pod = |name: &str, value: &str| {
            let container = json!({"name": "c", "image": "i:1", "env": [{"name": name, "value": value}]});
            json!({"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [container]}})
        };
        let spec = json!({"selector": {"matchLabels": {"a": "b"}}, "template": pod("OLD", "1")});
        let merge = json!({"spec": {"template": pod("NEW", value)}});
        let patch = json!({"target": {"kind": "Deployment", "name": name}, "merge": merge});
        [
            object("apps/v1", "Deployment", name, json!({"spec": spec})),
            object("manifestd.io/v1", "Patch", name, json!({"spec": patch})),
        ]
    };
    let first = |name: &str| {
        node.cluster
            .field(&format!("Deployment default/{name}"), "/spec/template/spec/containers/0/env/0/name")
    };
    write(&node, "plain", &adding("plain", "2"));
    write(&node, "broken", &adding("broken", "$(OLD)"));
    node.set_binary(RELEASE_199F3BE.binary());
    node.start(&[]);
    node.settle();
    node.stop();
    assert_eq!([first("plain"), first("broken")], ["NEW", "NEW"]);

    node.set_binary(agent_binary());
    let upgrade = changes_during(&node, || {
        node.start(&[]);
        node.settle();
        node.restart(&[]);
        node.settle();
    });
    assert_eq!(upgrade.iter().map(|write| &*write.name).collect::<Vec<_>>(), ["broken"]);
    assert_eq!([first("plain"), first("broken")], ["NEW", "OLD"]);
    put(&node, "plain", &adding("plain", "3"));
    assert_eq!(first("plain"), "OLD");
}
