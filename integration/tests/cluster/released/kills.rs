//! This agent, killed while it takes over a released one's store.

use std::fs;
use std::process::Command;

use super::*;

#[test]
fn a_killed_migration_from_895b1f1_loses_nothing() {
    require!(can_trace(), "this test needs ptrace");
    let node = fixture::load(&RELEASE_895B1F1, "settled");
    node.write("apps/app.yaml", "a: [\n");
    kill_at_each_step(&node, "plain", "1", &[]);
}

#[test]
fn a_killed_migration_from_199f3be_loses_nothing() {
    require!(can_trace(), "this test needs ptrace");
    let node = fixture::load(&RELEASE_199F3BE, "layered");
    let _repo = layered::configure(&node);
    node.dir.write("vendor/manifests/dns.yaml", "a: [\n");
    kill_at_each_step(&node, "dns", "cache 300", &["cached", "rolled", "refused"]);
}

/// The file of the ConfigMap `map` is broken, so only the old store says that its key is `value`.
fn kill_at_each_step(node: &Node, map: &str, value: &str, addons_with_history: &[&str]) {
    let released = node.dir.join("released-state");
    fs::rename(&node.state_dir, &released).unwrap();
    let restore = || {
        fs::remove_dir_all(&node.state_dir).ok();
        run(Command::new("cp").arg("-a").arg(&released).arg(&node.state_dir)).success();
    };
    let start = || {
        node.cluster.delete(&cm(map));
        node.start(&[]);
        node.cluster.wait_field(&cm(map), "/data/key", value);
    };
    let outcome = || {
        let history = |addon: &&str| node.cli(&["history", addon, "-o", "json"]).json();
        let histories: Vec<_> = addons_with_history.iter().map(history).collect();
        (states(&node.cli(&["status", "-o", "json"]).json()), histories)
    };
    let is_at_rest = || {
        let status = node.cli(&["status", "-o", "json"]).json();
        let is_done = |item: &Value| item["busy"] != true && item["state"] != "Pending";
        status["items"].as_array().unwrap().iter().all(is_done)
    };

    restore();
    start();
    wait_until("the agent to be at rest", is_at_rest);
    let expected = outcome();
    assert!(expected.1.iter().all(|history| history["items"][0].is_object()), "{expected:?}");
    node.stop();

    let stride = std::env::var("MANIFESTD_KILL_EVERY").map_or(20, |it| it.parse().unwrap());
    let socket = node.state_dir.join("control.sock");
    for step in (1..).step_by(stride) {
        restore();
        if !kill_after_changes(node.command(&["run"]), &node.state_dir, step, &socket) {
            println!("the migration has fewer than {step} steps");
            return assert!(step > 21, "the migration was hardly begun");
        }
        let writes = changes_during(node, || {
            start();
            eventually(&format!("the same site after step {step}"), outcome, |now| *now == expected);
            node.stop();
        });
        assert_eq!(writes.iter().map(|write| &*write.name).collect::<Vec<_>>(), [map], "after step {step}");
        assert!(!node.state_dir.join("store-2.migrating").exists(), "after step {step}");
        let mut diff = Command::new("diff");
        run(diff.arg("-r").args([&released, &node.state_dir].map(|it| it.join("store-1")))).success();
    }
}
