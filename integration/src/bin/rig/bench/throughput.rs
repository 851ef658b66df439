//! How long much work takes, each contender on a new cluster.

use std::path::Path;
use std::time::Instant;

use manifestd_integration::{Chart, Node, Value, json, reference, tools};

use super::Bench;
use super::measure::{Timed, has_had_children, timed};
use super::workload::*;

/// A cold `run --once` over bulk files.
struct Cold {
    node: Node,
    run: Timed,
    /// Seconds until all objects existed.
    present: f64,
}

fn cold(bench: &Bench, files: usize) -> Cold {
    let node = bench.cluster().node();
    write_bulk(&node, files);
    let (watch, run) = (node.cluster.watch(CONFIG_MAPS), timed(run_once(&node)));
    assert_eq!(node.cluster.list("Addon kube-system").len(), files);
    Cold { present: (all_present(&watch, files) - run.started).as_secs_f64(), node, run }
}

fn floor(bench: &Bench, files: usize) -> f64 {
    let cluster = bench.cluster();
    let (watch, start) = (cluster.watch(CONFIG_MAPS), Instant::now());
    bare_apply_all(&cluster, files * PER_FILE, bulk_name);
    (all_present(&watch, files) - start).as_secs_f64()
}

pub fn bulk(bench: &mut Bench) {
    let files = bench.scaled(1000);
    let [kubectl, kubectl_again] = {
        let node = bench.cluster().node();
        write_bulk(&node, files);
        // Only so that the server does for kubectl all that it does for the others.
        let _watch = node.cluster.watch(CONFIG_MAPS);
        [(); 2].map(|()| timed(kubectl_apply(&node.cluster, &node.manifests_dir)).seconds)
    };
    bench.show(&format!("kubectl, {files} files"), kubectl, "s");
    let floor = floor(bench, files);
    bench.show("the floor: a bare concurrent client", floor, "s");

    let Cold { node, run, present } = cold(bench, files);
    bench.show("run --once, cold, Addons included", run.seconds, "s");
    bench.judge("against kubectl", run.seconds / kubectl, "x", 0.6);
    bench.show("all objects present", present, "s");
    bench.judge("against the floor", present / floor, "x", 1.4);

    let mut again = 0.0;
    let writes =
        node.writes_during(|| again = timed(node.command(&["run", "--once", "--timeout=1h"])).seconds);
    bench.show("kubectl again, nothing changed", kubectl_again, "s");
    bench.show("run --once again", again, "s");
    bench.judge("against kubectl", again / kubectl_again, "x", 0.07);
    bench.judge("other than to Leases", writes.len() as f64, "writes", 0.0);
}

pub fn diff(bench: &mut Bench) {
    let (cluster, files) = (bench.cluster(), bench.scaled(1000));
    let node = settled_node(&cluster, files);
    let tree = node.manifests_dir.to_string_lossy();
    let mut kubectl = cluster.command(&tools::kubectl());
    kubectl.args(["diff", "--server-side", "-f", &tree]).env("KUBECTL_EXTERNAL_DIFF", "/bin/true");
    let kubectl = timed(kubectl).seconds;
    let mut seconds = 0.0;
    let requests = node.requests_during(|| seconds = timed(node.command(&["diff", "--tree", &tree])).seconds);
    bench.show(&format!("kubectl diff, {files} files"), kubectl, "s");
    bench.show("diff --tree", seconds, "s");
    bench.show("the agent's requests meanwhile", requests.len() as f64, "requests");
    bench.judge("against kubectl", seconds / kubectl, "x", 0.10);
}

pub fn check(bench: &mut Bench) {
    let node = bench.cluster().node();
    let (mut bytes, mut numbers) = (0, 0..);
    for file in 0..bench.scaled(228) {
        let mut content = String::new();
        while content.len() < 256 << 10 {
            content.extend(numbers.next().map(large_deployment));
        }
        bytes += content.len();
        node.write(format!("file-{file}.yaml"), content);
    }
    let tree = node.manifests_dir.to_string_lossy();
    let mut kubectl = node.cluster.command(&tools::kubectl());
    kubectl.args(["label", "--local", "-f", &tree, "read=true", "-o", "name"]);
    let kubectl = timed(kubectl).seconds;
    let check = timed(node.command(&["check", &tree]));
    bench.show(&format!("kubectl label --local, {} MiB", bytes >> 20), kubectl, "s");
    bench.show("check", check.seconds, "s");
    bench.show("its peak memory", check.peak_mib, "MiB");
    bench.judge("against kubectl", check.seconds / kubectl, "x", 0.15);
}

pub fn tenfold(bench: &mut Bench) {
    let [small, big] = [1, 10].map(|factor| {
        let files = bench.scaled(1000) * factor;
        let floor = floor(bench, files);
        let Cold { node, run, .. } = cold(bench, files);
        let again = timed(run_once(&node));
        bench.show(&format!("{files} files: the floor"), floor, "s");
        bench.show(&format!("{files} files: run --once, cold"), run.seconds, "s");
        bench.show(&format!("{files} files: run --once again"), again.seconds, "s");
        bench.show(&format!("{files} files: peak memory, cold"), run.peak_mib, "MiB");
        bench.show(&format!("{files} files: peak memory again"), again.peak_mib, "MiB");
        [floor, run.seconds, again.seconds, run.peak_mib.max(again.peak_mib)]
    });
    bench.show("growth of the floor", big[0] / small[0], "x");
    for (index, what) in (1..).zip(["the cold time", "the time again", "memory"]) {
        bench.judge(&format!("growth of {what}"), big[index] / small[index], "x", 10.0);
    }
}

pub fn charts(bench: &mut Bench) {
    let (chart, count) = (Chart::simple("app", "1.0.0"), bench.scaled(50));
    let by_helm = {
        let node = bench.cluster().node();
        let (archive, start) = (node.dir.write("app.tgz", chart.archive()), Instant::now());
        std::thread::scope(|scope| {
            for lane in 0..4 {
                let (cluster, archive) = (&node.cluster, archive.to_str().expect("a plain path"));
                let install = move |number| {
                    drop(cluster.helm(&["install", &format!("app{number}"), archive]).success())
                };
                scope.spawn(move || (lane..count).step_by(4).for_each(install));
            }
        });
        start.elapsed().as_secs_f64()
    };
    let node = bench.cluster().node();
    for name in (0..count).map(|number| format!("app{number}")) {
        node.write(format!("{name}.yaml"), chart.helm_chart(&name, json!({})));
    }
    let by_agent = timed(run_once(&node)).seconds;
    bench.show(&format!("helm install of {count}, four at a time"), by_helm, "s");
    bench.show("run --once", by_agent, "s");
    bench.judge("against helm", by_agent / by_helm, "x", 1.5);
    let requests = node.requests_during(|| {
        node.start(&[]);
        node.settle();
    });
    let ran_helm = has_had_children(node.pid()) || !node.children().is_empty();
    bench.show(
        "a restart: all its requests, for each chart",
        requests.len() as f64 / count as f64,
        "requests",
    );
    bench.judge("a restart: whether it ran helm", f64::from(u8::from(ran_helm)), "", 0.0);
}

pub fn prometheus(bench: &mut Bench) {
    let Some(manifests) = reference("reference/kube-prometheus/manifests") else {
        return println!(
            "  skipped: put a checkout of kube-prometheus at ../shared/reference/kube-prometheus"
        );
    };
    // The three steps of its README.
    let kubectl: f64 = {
        let cluster = bench.cluster();
        let mut wait = cluster.command(&tools::kubectl());
        wait.args(["wait", "--for=condition=Established", "--all", "CustomResourceDefinition"]);
        let steps =
            [kubectl_apply(&cluster, &manifests.join("setup")), wait, kubectl_apply(&cluster, &manifests)];
        steps.into_iter().map(|step| timed(step).seconds).sum()
    };
    let floor = prometheus_floor(bench, &manifests);
    let node = bench.cluster().node();
    node.copy_in(&manifests, ".");
    let agent = timed(run_once(&node)).seconds;
    bench.show("kubectl, in three steps", kubectl, "s");
    bench.show("the floor: a bare concurrent client", floor, "s");
    bench.show("run --once", agent, "s");
    bench.judge("against kubectl", agent / kubectl, "x", 0.5);
}

/// The objects are read beforehand. Each waits for its kind to be served.
fn prometheus_floor(bench: &Bench, manifests: &Path) -> f64 {
    let node = bench.cluster().node();
    let read =
        node.cli(&["check", "--show-secrets", "-o", "json", &manifests.to_string_lossy()]).success().stdout;
    let objects = read.lines().map(|line| line.parse::<Value>().expect("check prints JSON"));
    let is_setup =
        |object: &Value| object["kind"] == "Namespace" || object["kind"] == "CustomResourceDefinition";
    let (setup, rest): (Vec<_>, Vec<_>) = objects.partition(is_setup);
    let start = Instant::now();
    for stage in [setup, rest] {
        concurrently(stage.len(), |index| drop(node.cluster.apply(stage[index].clone())));
    }
    start.elapsed().as_secs_f64()
}
