//! What a revision costs, in a site of many files of which one changes.

use std::thread::sleep;
use std::time::Duration;

use super::Bench;
use super::measure::{cpu_seconds, timed};
use super::workload::{CONFIG_MAPS, arrival, bulk_file, bulk_name, kubectl_apply, settled_node};

/// The tests' prune delay, after which the node commits, and some time for that.
const UNTIL_COMMITTED: Duration = Duration::from_millis(1500);

/// It counts all that the daemon does for the edit: reading, applying and committing it.
pub fn commit(bench: &mut Bench) {
    let cluster = bench.cluster();
    let node = settled_node(&cluster, bench.scaled(1000));
    let watch = cluster.watch(CONFIG_MAPS);
    let rounds = 15;
    sleep(UNTIL_COMMITTED * 3);
    let before = cpu_seconds(node.pid());
    for round in 0..rounds {
        let value = format!("v{round}");
        let (name, content) = bulk_file(0, &value);
        node.write(name, content);
        arrival(&watch, &bulk_name(0), &value);
        sleep(UNTIL_COMMITTED);
    }
    let spent = cpu_seconds(node.pid()) - before;
    let history = node.cli(&["history", "-o", "json"]).success().json();
    assert!(history["items"].as_array().is_some_and(|items| items.len() > rounds), "{history}");
    bench.judge("CPU for an edit and its commit", spent * 1000.0 / rounds as f64, "ms", 50.0);
}

pub fn deploy(bench: &mut Bench) {
    let files = bench.scaled(1000);
    let cluster = bench.cluster();
    let node = settled_node(&cluster, files);
    let write = |file, value: &str| {
        let (name, content) = bulk_file(file, value);
        node.dir.write(format!("site/{name}"), content);
    };
    (0..files).for_each(|file| write(file, "value"));
    let mut seconds = ["v1", "v2", "v3"].map(|value| {
        write(0, value);
        let seconds = timed(node.command(&["deploy", "site"])).seconds;
        assert_eq!(cluster.field(&format!("ConfigMap default/{}", bulk_name(0)), "/data/key"), value);
        seconds
    });
    seconds.sort_by(f64::total_cmp);

    let other = bench.cluster();
    let site = node.dir.join("site");
    timed(kubectl_apply(&other, &site));
    write(0, "v4");
    let kubectl = timed(kubectl_apply(&other, &site)).seconds;
    bench.show(&format!("kubectl, {files} files with one changed"), kubectl, "s");
    bench.show("deploy, until its trial has passed", seconds[1], "s");
    bench.judge("against kubectl", seconds[1] / kubectl, "x", 0.25);
}
