//! The objects that the benchmarks apply, and the contenders that apply them.

use std::collections::HashSet;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Instant;

use manifestd_integration::{Cluster, Node, Value, Watch, config_map, tools};

pub const PER_FILE: usize = 5;
pub const CONFIG_MAPS: &str = "ConfigMap default";
/// More than a two-core API server needs to be saturated.
const BARE_CONNECTIONS: usize = 16;

pub fn bulk_name(object: usize) -> String {
    format!("bulk-{object}")
}

/// The name and content of a file of [`PER_FILE`] ConfigMaps. The first holds `value`.
pub fn bulk_file(file: usize, value: &str) -> (String, String) {
    let object =
        |index| config_map(&bulk_name(file * PER_FILE + index), if index == 0 { value } else { "value" });
    (format!("file-{file}.yaml"), (0..PER_FILE).map(object).collect())
}

pub fn write_bulk(node: &Node, files: usize) {
    for (name, content) in (0..files).map(|file| bulk_file(file, "value")) {
        node.write(name, content);
    }
}

/// About 5 KB of block YAML.
pub fn large_deployment(number: usize) -> String {
    let variable =
        |index| format!("            - name: SETTING_{index}\n              value: \"{number}-{index}\"\n");
    let env: String = (0..80).map(variable).collect();
    format!(
        "---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app-{number}
spec:
  selector:
    matchLabels: {{app: app-{number}}}
  template:
    metadata:
      labels: {{app: app-{number}}}
    spec:
      containers:
        - name: app
          image: registry.test/app:{number}
          env:
{env}"
    )
}

/// When the last of the objects of `files` bulk files arrived.
pub fn all_present(watch: &Watch, files: usize) -> Instant {
    let mut missing: HashSet<_> = (0..files * PER_FILE).map(bulk_name).collect();
    watch.until(|object| missing.remove(name_of(object)) && missing.is_empty())
}

pub fn arrival(watch: &Watch, name: &str, value: &str) -> Instant {
    watch.until(|object| name_of(object) == name && object["data"]["key"] == value)
}

pub fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

/// A running agent that has applied `files` bulk files.
pub fn settled_node(cluster: &Cluster, files: usize) -> Node {
    let node = cluster.node();
    write_bulk(&node, files);
    node.start(&[]);
    node.wait_listening();
    node.cli(&["wait", "--timeout=1h"]).success();
    node
}

/// As the administrator, like the other contenders: a node's own requests are audited, which costs time.
pub fn run_once(node: &Node) -> Command {
    let kubeconfig = format!("--kubeconfig={}", node.cluster.kubeconfig().display());
    node.command(&["run", "--once", "--timeout=1h", &kubeconfig])
}

pub fn kubectl_apply(cluster: &Cluster, path: &Path) -> Command {
    let mut kubectl = cluster.command(&tools::kubectl());
    kubectl.args(["apply", "--server-side", "-f"]).arg(path);
    kubectl
}

/// One server-side apply, and nothing else.
pub fn bare_apply(cluster: &Cluster, name: &str) {
    bare_apply_value(cluster, name, "value");
}

pub fn bare_apply_value(cluster: &Cluster, name: &str, value: &str) {
    let path = format!("/api/v1/namespaces/default/configmaps/{name}?fieldManager=bare&force=true");
    let body = format!(
        r#"{{"apiVersion":"v1","kind":"ConfigMap","metadata":{{"name":"{name}"}},"data":{{"key":"{value}"}}}}"#
    );
    cluster
        .try_request("PATCH", &path, "application/apply-patch+yaml", body.as_bytes())
        .expect("an answer")
        .success();
}

/// The floor: `count` objects from a concurrent client that does nothing else.
pub fn bare_apply_all(cluster: &Cluster, count: usize, name: fn(usize) -> String) {
    concurrently(count, |index| bare_apply(cluster, &name(index)));
}

/// Calls `send` with each number below `count`, on all connections of the bare client.
pub fn concurrently(count: usize, send: impl Fn(usize) + Sync) {
    let next = AtomicUsize::new(0);
    thread::scope(|scope| {
        for _ in 0..BARE_CONNECTIONS {
            scope.spawn(|| {
                let mine = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
                mine.take_while(|index| *index < count).for_each(&send);
            });
        }
    });
}
