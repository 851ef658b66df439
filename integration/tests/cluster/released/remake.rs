//! Makes the fixtures by running the released agents. See docs/internals/testing.md.

use super::*;

fn released_node(release: &Release) -> Node {
    let node = Cluster::start().node();
    node.set_binary(release.binary());
    node.write(".keep", "");
    node
}

#[test]
#[ignore = "rewrites a fixture"]
fn settled_by_895b1f1() {
    settled(&RELEASE_895B1F1);
}

#[test]
#[ignore = "rewrites a fixture"]
fn settled_by_199f3be() {
    settled(&RELEASE_199F3BE);
}

fn settled(release: &Release) {
    let node = released_node(release);
    node.cluster.create(config_map("borrowed", "theirs"));
    let app = config_map("plain", "1")
        + &config_map("borrowed", "1")
        + &annotated("pinned", "prune", "false")
        + &annotated("healthy", "wait", "true")
        + "---
{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: example}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: 'web:1', resources: {limits: {cpu: 0.5}}}]}
";
    let chart = Chart::simple("simple", "1.0.0");
    let inline = |key| chart.helm_chart("inline", json!({"set": {"key": key, "count": 3}}));
    node.write("apps/app.yaml", app.clone() + &namespace("left"));
    node.write("big.yaml", long_file(SHARDED));
    node.write("inline.yaml", inline("1"));
    node.write_static("charts/simple.tgz", chart.archive());
    node.write(
        "static.yaml",
        "apiVersion: helm.cattle.io/v1
kind: HelmChartConfig
metadata: {name: static}
spec: {valuesContent: 'key: config'}
---
apiVersion: helm.cattle.io/v1
kind: HelmChart
metadata: {name: static}
spec: {chart: 'https://%{KUBERNETES_API}%/static/charts/simple.tgz', valuesContent: '{key: chart, ratio: 0.5}'}
",
    );
    for name in ["removed", "skipped", "suspended"] {
        node.write(format!("{name}.yaml"), config_map(name, "1"));
    }
    node.start(&[]);
    node.settle();

    node.cli(&["suspend", "suspended"]).success();
    node.write("suspended.yaml", config_map("suspended", "2"));
    node.write("skipped.yaml.skip", "");
    node.remove("removed.yaml");
    node.write("apps/app.yaml", app);
    node.write("inline.yaml", inline("2"));
    node.settle();
    node.stop();
    fixture::save(&node, release, "settled");
}

/// Killed with objects made, an intent for them, and none of their Addons.
#[test]
#[ignore = "rewrites a fixture"]
fn backlog_by_895b1f1() {
    const FILES: usize = 60;
    let node = released_node(&RELEASE_895B1F1);
    let proxy = node.cluster.proxy();
    proxy.inject_when(Fault::Status(500), |request| {
        request.method == "PATCH" && request.path.contains("/addons/")
    });
    node.connect_through(&proxy);
    for name in (0..FILES).map(|index| format!("file-{index}")) {
        node.write(format!("{name}.yaml"), config_map(&name, "1"));
    }
    node.start(&["--helm-executor=none"]);
    let refusals = || node.cli(&["status"]).stdout.matches("cannot update the Addon").count();
    eventually("each file to have got as far as it can", refusals, |refusals| *refusals == FILES);
    node.kill();
    // It names the proxy's port, and no test reads it.
    std::fs::remove_file(node.state_dir.join("status.json")).ok();
    fixture::save(&node, &RELEASE_895B1F1, "backlog");
}

#[test]
#[ignore = "rewrites a fixture"]
fn layered_by_199f3be() {
    let node = released_node(&RELEASE_199F3BE);
    layered::deploy(&node);
    // `--for` takes at most a year, and the fixture has to last longer.
    let until = json!({"manifestd.io/suspend-until": "2200-01-01T00:00:00Z"});
    node.cluster.patch("Addon kube-system/timed", json!({"metadata": {"annotations": until}}));
    fixture::save(&node, &RELEASE_199F3BE, "layered");
    fixture::pack(&node.state_dir, ["store-1"], &project_root().join("agent/tests/stores/199f3be.tar.gz"));
}

#[test]
#[ignore = "rewrites a fixture"]
fn paused_by_199f3be() {
    let node = released_node(&RELEASE_199F3BE);
    node.write("app.yaml", config_map("app", "1"));
    node.start(&[]);
    node.settle();
    node.cli(&["suspend", "--all", "--reason", "slow deploy"]).success();
    node.write("app.yaml", config_map("app", "2"));
    node.settle();
    node.stop();
    fixture::save(&node, &RELEASE_199F3BE, "paused");
}
