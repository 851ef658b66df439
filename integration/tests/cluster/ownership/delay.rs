//! Deleting and replacing wait until the directory is quiet.

use std::fs::{self, File};
use std::io::Write;
use std::thread::sleep;
use std::time::Duration;

use super::*;

#[test]
fn every_deletion_waits_until_wait_or_once_ends_the_delay() {
    let node = &alone();
    let cluster = &node.cluster;
    delay_prunes(node);
    node.start(PRUNE_REMOVED);
    let endings: [&dyn Fn(); 2] = [&|| node.settle(), &|| {
        node.stop();
        node.once(PRUNE_REMOVED).success();
    }];
    for end_the_delay in endings {
        let names = ["dropped", "removed", "upgraded", "uninstalled", "deleted"];
        write(node, "dropped", &[map("dropped", "1")]);
        write(node, "removed", &[map("removed", "1")]);
        write(node, "upgraded", &[chart("upgraded", &[map("upgraded", "1"), map("stays", "1")])]);
        write(node, "uninstalled", &[chart("uninstalled", &[map("uninstalled", "1")])]);
        node.settle();
        cluster.apply(chart("deleted", &[map("deleted", "1")]));
        cluster.wait_ready("HelmChart default/deleted");
        let doomed = Lasting::new(cluster, names.map(cm));

        write(node, "dropped", &[]);
        node.remove("removed.yaml");
        write(node, "upgraded", &[chart("upgraded", &[map("stays", "2")])]);
        write(node, "uninstalled", &[]);
        // Only deletions wait.
        cluster.wait_field(&cm("stays"), "/data/key", "2");
        cluster.delete("HelmChart default/deleted");
        let reason = |name| if name == "deleted" { "UninstallHeld" } else { "Pruning" };
        names.iter().for_each(|name| wait_reason(node, name, reason(*name)));
        doomed.check_for(A_WHILE);

        end_the_delay();
        assert_gone(cluster, names.map(cm));
    }
}

#[test]
fn a_refill_that_lasts_longer_than_the_delay_loses_nothing() {
    let node = &plain_node(&Cluster::start());
    let names: Vec<_> = (0..16).map(|number| format!("part-{number}")).collect();
    let path = |name| format!("parts/{name}.yaml");
    node.set_env("MANIFESTD_PRUNE_DELAY", "3s");
    names.iter().for_each(|name| node.write(path(name), config_map(name, "1")));
    node.start(PRUNE_REMOVED);
    node.settle();
    let (left_out, refilled) = names.split_first().unwrap();
    let lasting = Lasting::new(&node.cluster, refilled.iter().map(|name| cm(name)));

    node.remove("parts");
    for name in refilled {
        sleep(Duration::from_millis(350));
        node.write(path(name), config_map(name, "1"));
    }
    // Nothing prompts it: the delay runs out by itself.
    node.cluster.wait_gone(&cm(left_out));
    lasting.check();
}

#[test]
fn the_first_half_of_a_file_replaces_nothing_and_upgrades_nothing() {
    let node = &alone();
    let cluster = &node.cluster;
    // Each head is a valid file by itself.
    let frozen =
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: frozen}\nimmutable: true\ndata:\n  a: b\n";
    let app = yaml(&[helm_chart("app", &Chart::simple("app", "1.0.0"))]);
    let halves = |value| {
        [
            ("frozen.yaml", frozen, format!("  key: {value}\n")),
            ("app.yaml", &*app, format!("  set: {{key: {value}}}\n")),
        ]
    };
    let write_in_two_steps = |value| {
        halves(value).iter().for_each(|(file, head, _)| node.write_in_place(file, head));
        sleep(Duration::from_millis(300));
        for (file, _, tail) in halves(value) {
            File::options().append(true).open(node.path(file)).unwrap().write_all(tail.as_bytes()).unwrap();
        }
    };
    write_in_two_steps("one");
    node.start(&[]);
    node.settle();
    let lasting = Lasting::new(cluster, [cm("frozen")]);

    write_in_two_steps("one");
    node.settle();
    lasting.check();
    assert_eq!(revisions(cluster, "app"), ["deployed"]);

    write_in_two_steps("two");
    cluster.wait_field(&cm("frozen"), "/data/key", "two");
    cluster.wait_field(&cm("app"), "/data/key", "two");
    node.settle();
    assert_eq!(revisions(cluster, "app"), ["superseded", "deployed"]);
}

#[test]
fn a_folder_that_vanishes_during_a_scan_counts_as_removed() {
    let node = &plain_node(&Cluster::start());
    let names: Vec<_> = (0..8).map(|number| format!("brief-{number}")).collect();
    for name in &names {
        node.write(format!("{name}/{name}.yaml"), config_map(name, "1"));
        // Draws out both the scan and the removal, so that they overlap.
        (0..200).for_each(|empty| fs::create_dir(node.path(format!("{name}/{empty}"))).unwrap());
    }
    node.start(PRUNE_REMOVED);
    node.settle();
    for name in &names {
        node.signal(Signal::SIGHUP);
        node.remove(name);
    }
    for name in &names {
        node.cluster.wait_gone(&cm(name));
        node.cluster.wait_gone(&addon(name));
    }
}
