//! A site that uses all that 199f3be began to store: layers, patches, the history, rollbacks, the chart cache, a
//! bundle, encrypted files, chart inventories and the terms of suspensions.

use super::*;
use crate::common::{self, map, revisions, service, wait, wait_trouble, with, yaml};
use crate::layers::{patch, replacing};

/// A file's text has to be the same in every run, so the repository has a name, and is reached as a proxy.
const REPO: &str = "http://charts.test";
pub const CRD: &str = "CustomResourceDefinition widgets.example.test";

pub const STATES: [&str; 23] = [
    "bundled=Ready",
    "bundled=Ready",
    "cached=Ready",
    "cached=Ready",
    "coredns=Ready",
    "dns=Ready",
    "frozen=Ready",
    "frozen=Suspended",
    "gateway=Ready",
    "gateway=Ready",
    "holder=Failed",
    "inventory=Ready",
    "inventory=Ready",
    "legacy=Ready",
    "patches=Ready",
    "refused=Failed",
    "rejected=Failed",
    "rejected=Ready",
    "rolled=Failed",
    "sealed-patch=Ready",
    "sealed=Ready",
    "shadowed=Ready",
    "timed=Suspended",
];

/// Gives the node its settings, and an empty repository.
pub fn configure(node: &Node) -> ChartRepo {
    let repo = ChartRepo::start();
    // The store names a vendor layer by its path. This one is the same in every node's folder.
    node.set_env("MANIFESTD_VENDOR_DIR", "/proc/self/cwd/vendor");
    node.set_env("MANIFESTD_BESIDE_DIR", "/proc/self/cwd/server");
    node.set_env("MANIFESTD_AGE_KEY_FILE", node.dir.join("age-key"));
    node.set_env("HTTP_PROXY", repo.url());
    node.set_env("NO_PROXY", "127.0.0.1");
    repo
}

/// A HelmChart for the chart of the same name in the repository.
pub fn from_repo(name: &str, version: &str) -> String {
    helm_chart(name, json!({"repo": REPO, "chart": name, "version": version}))
}

fn helm_chart(name: &str, spec: Value) -> String {
    yaml(&[common::object("helm.cattle.io/v1", "HelmChart", name, json!({"spec": spec}))])
}

/// Has the node's agent make the site, and stops it.
pub fn deploy(node: &Node) -> ChartRepo {
    let repo = configure(node);
    write_layers(node);
    write_encrypted_files(node);
    make_bundle(node, &repo);
    node.start(&[]);
    node.settle();
    fill_cache_and_history(node, &repo);
    hold_what_a_chart_drops(node);
    suspend(node);
    roll_back(node);
    settle(node);
    assert_in_force(node);
    node.stop();
    repo.withdraw_all();
    repo
}

fn write_layers(node: &Node) {
    let gateway = json!({"chart": "https://%{KUBERNETES_API}%/static/gateway.tgz"});
    node.dir.write("vendor/manifests/gateway.yaml", helm_chart("gateway", gateway));
    node.dir.write("vendor/static/gateway.tgz", Chart::simple("gateway", "1.0.0").archive());
    node.dir.write("vendor/manifests/dns.yaml", config_map("dns", "cache 30"));
    node.dir.write("vendor/manifests/legacy.yaml", config_map("legacy", "1"));
    node.dir.write("vendor/manifests/shadowed.yaml", config_map("shadowed", "the vendor's"));
    node.dir.write("server/manifests/coredns.yaml", config_map("coredns", "cache 30"));
    node.dir.write("server/manifests/coredns.yaml.skip", "");
    node.write("shadowed.yaml", config_map("shadowed", "the operator's"));
    let patches =
        [replacing("dns", "30", "300"), replacing("coredns", "30", "60"), chart_patch("gateway", "patched")];
    node.write("patches.yaml", yaml(&patches));
}

fn chart_patch(chart: &str, key: &str) -> Value {
    let target = json!({"kind": "ConfigMap", "name": chart});
    patch(
        chart,
        json!({"chart": format!("default/{chart}"), "target": target, "merge": {"data": {"key": key}}}),
    )
}

fn write_encrypted_files(node: &Node) {
    let key = AgeKey::generate();
    node.dir.write_private("age-key", &key.private);
    let secret = common::object("v1", "Secret", "sealed", json!({"stringData": {"password": "example"}}));
    for (file, object) in
        [("sealed.yaml", secret), ("sealed-patch.yaml", chart_patch("bundled", "decrypted"))]
    {
        node.write(file, key.encrypt(&serde_yaml::to_string(&object).unwrap(), AgeKey::DATA));
    }
}

/// No node has used the chart `spare`, so it is in no cache.
fn make_bundle(node: &Node, repo: &ChartRepo) {
    for name in ["bundled", "spare"] {
        repo.add(&Chart::simple(name, "1.0.0"));
        node.dir.write(format!("drafts/{name}.yaml"), from_repo(name, "^1"));
    }
    node.cli(&["bundle", "drafts", "--into", "static"]).success();
    repo.withdraw_all();
    node.write("bundled.yaml", from_repo("bundled", "^1"));
}

fn fill_cache_and_history(node: &Node, repo: &ChartRepo) {
    for (count, version) in [(1, "1.0.0"), (2, "2.0.0")] {
        repo.add(&Chart::simple("cached", version));
        node.write("cached.yaml", from_repo("cached", version));
        wait_in_history(node, "cached", count);
    }
}

fn wait_in_history(node: &Node, name: &str, count: usize) {
    wait(node, name);
    let history = || node.cli(&["history", name, "-o", "json"]).json();
    eventually("the history", history, |history| history["items"].as_array().unwrap().len() == count);
}

fn hold_what_a_chart_drops(node: &Node) {
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    let spec = json!({"group": "example.test", "scope": "Cluster", "names": {"kind": "Widget", "plural": "widgets"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}]});
    let crd = common::object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        "widgets.example.test",
        json!({"spec": spec}),
    );
    let chart = Chart::simple("inventory", "1.0.0").file("crds/widgets.yaml", yaml(&[crd]));
    let wider = chart.clone().template("leftover.yaml", config_map("leftover", "1"));
    node.write("inventory.yaml", wider.helm_chart("inventory", json!({})));
    wait(node, "inventory");
    node.write("holder.yaml", "name: leftover\nbroken: [\n");
    wait_trouble(node, "holder", &["Failed"]);
    node.write("inventory.yaml", chart.helm_chart("inventory", json!({})));
    wait(node, "inventory");
}

fn suspend(node: &Node) {
    let frozen = |key| Chart::simple("frozen", "1.0.0").helm_chart("frozen", json!({"set": {"key": key}}));
    node.write("frozen.yaml", frozen("1"));
    node.write("timed.yaml", config_map("timed", "1"));
    node.cli(&["wait", "frozen", "timed"]).success();
    node.cli(&["suspend", "helmchart/default/frozen"]).success();
    node.cli(&["suspend", "timed", "--for", "1day", "--reason", "disk full"]).success();
    node.write("frozen.yaml", frozen("2"));
    node.write("timed.yaml", config_map("timed", "2"));
    node.cli(&["wait", "frozen", "timed"]).success();
}

/// A file by command, a file by itself, and a release by itself.
fn roll_back(node: &Node) {
    for (count, value) in [(1, "1"), (2, "2")] {
        node.write("rolled.yaml", config_map("rolled", value));
        wait_in_history(node, "rolled", count);
    }
    node.cli(&["rollback", "rolled"]).success();

    node.write("refused.yaml", yaml(&[guarded(map("refused", "1"))]));
    wait_in_history(node, "refused", 1);
    node.write("refused.yaml", yaml(&[with(guarded(map("refused", "2")), json!({"unknown": "field"}))]));
    wait_trouble(node, "refused", &["RolledBack"]);

    // As a hook it fails a revision. A dry run would foresee the refusal of any other object.
    let invalid = service("rejected", json!({"ports": [{"port": 99999}]}));
    let invalid = common::annotated(invalid, "helm.sh/hook", "post-upgrade");
    node.write("rejected.yaml", guarded_chart(&[map("rejected", "1")]));
    wait(node, "rejected");
    node.write("rejected.yaml", guarded_chart(&[map("rejected", "2"), invalid]));
    wait_trouble(node, "rejected", &["RolledBack"]);
}

fn guarded(object: Value) -> Value {
    common::annotated(object, "manifestd.io/on-failure", "rollback")
}

/// The HelmChart `rejected`, with these objects.
pub fn guarded_chart(objects: &[Value]) -> String {
    yaml(&[guarded(common::chart("rejected", objects))])
}

/// Waits until the agent has looked at everything. A plain `wait` would end at the first failure.
#[track_caller]
pub fn settle(node: &Node) {
    node.wait_listening();
    for name in STATES.iter().filter_map(|state| state.strip_suffix("=Ready")) {
        let code = i32::from(name == "rejected");
        node.cli(&["wait", name, "--timeout", "120s"]).exits(code);
    }
    let status = || node.cli(&["status", "-o", "json"]).json();
    eventually("the states of the site", || states(&status()), |now| *now == STATES);
}

#[track_caller]
pub fn assert_in_force(node: &Node) {
    let cluster = &node.cluster;
    for (name, value) in [
        ("dns", "cache 300"),
        ("coredns", "cache 60"),
        ("gateway", "patched"),
        ("bundled", "decrypted"),
        ("shadowed", "the operator's"),
        ("legacy", "1"),
        ("leftover", "1"),
        ("timed", "1"),
        ("frozen", "1"),
        ("rolled", "1"),
        ("refused", "1"),
        ("rejected", "1"),
    ] {
        assert_eq!(cluster.field(&cm(name), "/data/key"), value, "{name}");
    }
    assert_eq!(revisions(cluster, "rejected"), ["superseded", "failed", "deployed"]);
    for name in ["rolled", "refused", "rejected"] {
        wait_trouble(node, name, &["Failed RolledBack"]);
    }
    let timed = &common::reports(node, "timed")[0];
    assert!(timed["suspendedUntil"].is_string() && timed.to_string().contains("disk full"), "{timed}");
}

/// The charts that are not deployed at their inputs.
const UNDEPLOYED: [&str; 2] = ["frozen", "rejected"];

/// As [`assert_changes_nothing`], but for the annotations that 199f3be does not set. The HelmChart with an encrypted
/// patch gets `manifestd.io/decrypted`, and the [`UNDEPLOYED`] record their attempt once the directory is quiet.
#[track_caller]
pub fn assert_changes_only_new_annotations(node: &Node, action: impl FnOnce()) {
    let charts = || {
        let mut all = Vec::new();
        for chart in node.cluster.list("HelmChart default") {
            let mut annotations = chart["metadata"]["annotations"].as_object().unwrap().clone();
            if chart["metadata"]["name"] == "bundled" {
                annotations.remove("manifestd.io/decrypted");
                annotations.remove("manifestd.io/checksum");
            }
            if UNDEPLOYED.iter().any(|name| chart["metadata"]["name"] == *name) {
                annotations.remove("manifestd.io/failed-attempt");
                annotations.remove("manifestd.io/awaits");
            }
            all.push(json!([chart["metadata"]["uid"], chart["spec"], annotations]));
        }
        all
    };
    let before = charts();
    let mut writes = changes_during(node, action);
    let is_to = |write: &Audited, chart: &str| write.resource == "helmcharts" && write.name == chart;
    let is_annotation =
        |write: &Audited| write.uri.ends_with("=manifestd-helm") && !write.uri.contains("/status");
    writes.retain(|write| !(UNDEPLOYED.iter().any(|name| is_to(write, name)) && is_annotation(write)));
    if let Some(mark) = writes.iter().position(|write| is_to(write, "bundled")) {
        writes.remove(mark);
        // Until that chart has been looked at again, the inventory of `leftover` may wait for it.
        writes.retain(|write| !(is_to(write, "inventory") && is_annotation(write)));
    }
    assert!(writes.is_empty(), "{writes:#?}");
    assert_eq!(charts(), before);
}
