//! Follows the how-tos of the manual, from their own text.

use std::path::Path;

use super::*;

pub fn distribution() -> PathBuf {
    project_root().join("manifests/examples/distribution")
}

/// Writes each block that begins with a path, and runs each command, below `heading`. Calls `started` once the
/// configuration is written.
fn follow(node: &Node, page: &str, heading: &str, mut started: impl FnMut()) -> Vec<Output> {
    let text = std::fs::read_to_string(project_root().join("docs/guides").join(page)).unwrap();
    let section = text.split_once(heading).unwrap().1.split("\n## ").next().unwrap();
    let here = |text: &str| {
        let text = text.replace("/var/lib/manifestd/manifests", node.manifests_dir.to_str().unwrap());
        let text = text.replace("/var/lib/rancher/k3s/server", node.dir.join("server").to_str().unwrap());
        text.replace("/etc/manifestd", node.dir.to_str().unwrap())
    };
    let mut outputs = Vec::new();
    for block in section.split("```").skip(1).step_by(2) {
        let (language, body) = block.split_once('\n').unwrap();
        let indent = body.len() - body.trim_start().len();
        let lines: Vec<_> = body.trim_end().lines().map(|line| here(&line[indent..])).collect();
        if let Some(path) = lines[0].strip_prefix("# ").filter(|_| language == "yaml") {
            std::fs::write(path, lines.join("\n")).unwrap();
            if path.ends_with("config.yaml") {
                node.set_env("MANIFESTD_CONFIG", path);
                started();
            }
            continue;
        }
        for line in &lines {
            match &line.split(' ').collect::<Vec<_>>()[..] {
                ["touch", path] => std::fs::write(path, "").unwrap(),
                ["manifestd", rest @ ..] => {
                    outputs.push(run(node.command(rest).current_dir(distribution())).success())
                }
                _ => panic!("cannot follow: {line}"),
            }
        }
    }
    outputs
}

#[test]
fn patching_coredns_on_k3s() {
    let cluster = Cluster::start();
    let (node, coredns) = (cluster.node(), "ConfigMap kube-system/coredns");
    let rest =
        json!({"metadata": {"namespace": "kube-system"}, "data": {"Corefile": ".:53 {\n    cache 30\n}\n"}});
    let shipped = object("v1", "ConfigMap", "coredns", rest);
    node.dir.write("server/manifests/coredns.yaml", yaml(&[shipped]));
    let start = || node.start(&["--beside-dir", node.dir.join("server").to_str().unwrap()]);
    follow(&node, "customizing.md", "## Patch CoreDNS", start).pop().unwrap().says("Patch coredns-cache");
    assert_eq!(cluster.field(coredns, "/data/Corefile"), ".:53 {\n    cache 300\n}\n");
}

#[test]
fn shipping_a_distribution_and_tuning_its_chart() {
    let cluster = Cluster::start();
    let node = cluster.node();
    let mut outputs = follow(&node, "distribution.md", "# Shipping", || {});
    assert_eq!(outputs.pop().unwrap().stdout, "pause\n");
    assert!(outputs.iter().all(|output| output.stdout.contains("0 errors, 0 warnings")));

    // No pod runs here.
    let impatient = json!({"metadata": {"annotations": {"manifestd.io/wait": null}}});
    let unawaited =
        |kind: &str| patch(&kind.to_lowercase(), json!({"target": {"kind": kind}, "merge": impatient}));
    write(&node, "no-pods", &["Deployment", "HelmChart"].map(unawaited));
    let vendor = Vendor::of(&node);
    vendor.switch_to(&distribution().join("release-1"));
    node.start(&[]);
    node.settle();
    let (settings, gateway) = ("ConfigMap kube-system/gateway", "Deployment kube-system/gateway");
    follow(&node, "customizing.md", "## Tune a packaged chart", || {});
    assert_eq!(cluster.field(settings, "/data/redirect"), "true");
    assert_eq!(cluster.field(gateway, "/spec/template/spec/priorityClassName"), "system-cluster-critical");
    follow(&node, "customizing.md", "## Give every chart", || {})
        .pop()
        .unwrap()
        .says("HelmChart kube-system/gateway");
    assert_eq!(cluster.field(settings, "/data/domain"), "edge.internal");

    let tuning = std::fs::read_to_string(node.path("gateway-tuning.yaml")).unwrap();
    node.write("gateway-tuning.yaml", tuning.replace("kind: Deployment", "kind: DaemonSet"));
    wait_trouble(
        &node,
        "gateway-tuning",
        &["PatchLapses", "Patch gateway-priority (gateway-tuning.yaml:13)"],
    );
    node.write("gateway-tuning.yaml", &tuning);
    node.settle();

    vendor.switch_to(&distribution().join("release-2"));
    wait_trouble(&node, "gateway", &["redirect"]);
    assert_eq!(cluster.field(settings, "/data/redirect"), "true");
    node.write("gateway-tuning.yaml", tuning.replace("redirect: true", "http: {redirect: true}"));
    node.settle();
    assert_eq!(cluster.field(settings, "/data/redirect"), "true");

    // What the release has dropped goes once its workloads run.
    assert!(cluster.exists("ConfigMap kube-system/legacy"));
    for mut live in cluster.list("Deployment kube-system") {
        let pods = live["spec"]["replicas"].clone();
        live["status"] = json!({"observedGeneration": live["metadata"]["generation"], "replicas": pods,
            "updatedReplicas": pods, "readyReplicas": pods, "availableReplicas": pods});
        let name = text(&live["metadata"]["name"]);
        let path = format!("/apis/apps/v1/namespaces/kube-system/deployments/{name}/status");
        cluster.request("PUT", &path, &live).success();
    }
    cluster.wait_gone("ConfigMap kube-system/legacy");
}

#[test]
fn the_example_archives_match_their_sources() {
    let home = Scratch::new("helm");
    let render = |chart: &Path| {
        let mut helm = std::process::Command::new(tools::helm());
        run(helm.env_clear().env("HOME", &*home).args(["template", "--include-crds"]).arg(chart))
            .success()
            .stdout
    };
    for n in [1, 2] {
        let [source, archive] =
            [format!("charts/gateway-{n}"), format!("release-{n}/static/gateway-{n}.0.0.tgz")];
        assert_eq!(render(&distribution().join(source)), render(&distribution().join(archive)));
    }
}
