//! What the agent takes from its machine.

use std::collections::HashSet;
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use manifestd_integration::{Chart, ChartRepo, Node, Scratch, agent_binary, config_map, json, programs, run};

use super::Bench;
use super::measure::{cpu_seconds, peak_mib, resident_mib};
use super::workload::*;

/// What "does not grow" allows for: the allocator's and the store's own ups and downs.
const NOISE_MIB: f64 = 2.0;

fn resting_mib(bench: &Bench, node: &Node) -> f64 {
    sleep(Duration::from_secs(bench.scaled(15) as u64));
    resident_mib(node.pid())
}

pub fn memory(bench: &mut Bench) {
    for (files, limit) in [(bench.scaled(100), 20.0), (bench.scaled(1000), 64.0)] {
        let node = settled_node(&bench.cluster(), files);
        bench.judge(
            &format!("after applying {} objects", files * PER_FILE),
            resting_mib(bench, &node),
            "MiB",
            limit,
        );
        node.restart(&[]);
        node.settle();
        bench.judge("after a restart", resting_mib(bench, &node), "MiB", limit);
    }
}

pub fn peak(bench: &mut Bench) {
    let (node, repository) = (settled_node(&bench.cluster(), 1), ChartRepo::start());
    for version in ["1.0.0", "2.0.0"] {
        for name in (0..8).map(|number| format!("large-{number}")) {
            let spec = json!({"chart": repository.add(&large_chart(&name, version, bench.scaled(100)))});
            let metadata = json!({"name": name, "namespace": "default"});
            let chart = json!({"apiVersion": "helm.cattle.io/v1", "kind": "HelmChart", "metadata": metadata, "spec": spec});
            node.write(format!("{name}.yaml"), chart.to_string());
        }
        node.cli(&["wait", "--timeout=1h"]).success();
    }
    bench.show("the agent's peak, without helm", peak_mib(node.pid()), "MiB");
    bench.judge("at rest afterwards", resting_mib(bench, &node), "MiB", 50.0);
}

/// Renders about 10 KB for each of `apps`, and has as many commented values.
fn large_chart(name: &str, version: &str, apps: usize) -> Chart {
    let value = |index| {
        format!(
            "# What setting {index} is for, and what its default means.\nsetting{index}: {{size: {index}}}\n"
        )
    };
    let mut chart =
        Chart::new(name, version).file("values.yaml", (0..apps * 20).map(value).collect::<String>());
    for number in 0..apps {
        let app = format!("{name}-{number}");
        let deployment = large_deployment(number).replace(&format!("app-{number}"), &app);
        let settings = config_map(&app, &format!("version {version} of {app}. ").repeat(180));
        chart = chart.template(
            &format!("{number}.yaml"),
            deployment.replace("/app:", &format!("/app:{version}-")) + &settings,
        );
    }
    chart
}

pub fn rest(bench: &mut Bench) {
    let (files, seconds) = (bench.scaled(100), bench.scaled(120));
    let node = settled_node(&bench.cluster(), files);
    node.write("chart.yaml", Chart::simple("app", "1.0.0").helm_chart("app", json!({})));
    node.settle();
    sleep(Duration::from_secs(5));
    let before = cpu_seconds(node.pid());
    let requests = node.requests_during(|| sleep(Duration::from_secs(seconds as u64)));
    let share = (cpu_seconds(node.pid()) - before) / seconds as f64 * 100.0;
    bench.judge(
        &format!("of a core, {} objects and a chart, {seconds} s", files * PER_FILE),
        share,
        "%",
        0.1,
    );
    bench.judge(
        "other than to Leases",
        requests.iter().filter(|it| it.is_write()).count() as f64,
        "writes",
        0.0,
    );
    bench.show("requests of any kind", requests.len() as f64 * 60.0 / seconds as f64, "a minute");
}

pub fn size(bench: &mut Bench) {
    let dir = Scratch::new("size");
    run(programs::unrestricted("strip").arg(agent_binary()).arg("-o").arg(dir.join("stripped"))).success();
    let bytes = dir.join("stripped").metadata().expect("strip wrote it").len();
    bench.judge("size", bytes as f64 / 1e6, "MB", 17.0);
}

pub fn unmanaged(bench: &mut Bench) {
    let (node, others) = (settled_node(&bench.cluster(), bench.scaled(100)), bench.scaled(20_000));
    let before = resting_mib(bench, &node);
    bench.show("alone", before, "MiB");
    bare_apply_all(&node.cluster, others, |index| format!("other-{index}"));
    let growth = resting_mib(bench, &node) - before;
    bench.judge(&format!("growth with {others} other ConfigMaps"), growth, "MiB", NOISE_MIB);
    node.restart(&[]);
    node.settle();
    bench.judge("the same, after a restart", resting_mib(bench, &node) - before, "MiB", NOISE_MIB);
}

pub fn edits(bench: &mut Bench) {
    const FILES: usize = 50;
    let node = settled_node(&bench.cluster(), FILES);
    let (watch, mut serial) = (node.cluster.watch(CONFIG_MAPS), 0);
    let mut footprint_after = |rounds: usize| {
        for _ in 0..rounds {
            serial += 1;
            let value = format!("edit {serial}");
            (0..FILES)
                .map(|file| bulk_file(file, &value))
                .for_each(|(name, content)| node.write(name, content));
            // Every edit is applied: none is overtaken by the next.
            let mut done = HashSet::new();
            watch.until(|object| {
                object["data"]["key"] == value
                    && done.insert(name_of(object).to_owned())
                    && done.len() == FILES
            });
        }
        node.settle();
        [resting_mib(bench, &node), disk_mib(&node)]
    };
    let (warm_up, rounds) = (bench.scaled(1000 / FILES), bench.scaled(10_000 / FILES));
    let (before, after) = (footprint_after(warm_up), footprint_after(rounds));
    for (index, what) in ["memory", "store"].into_iter().enumerate() {
        bench.show(&format!("{what} after {} edits", warm_up * FILES), before[index], "MiB");
        bench.judge(
            &format!("growth over {} more", rounds * FILES),
            after[index] - before[index],
            "MiB",
            NOISE_MIB,
        );
    }
}

fn disk_mib(node: &Node) -> f64 {
    let usage = run(Command::new("du").arg("-sk").arg(&node.state_dir)).success().stdout;
    usage.split_whitespace().next().and_then(|kib| kib.parse::<f64>().ok()).expect("du prints a number")
        / 1024.0
}
