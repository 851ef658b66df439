//! Nothing that is wanted is deleted, whatever road it takes between files, charts and servers.
//!
//! A hold binds a whole cluster, and the prune delay a whole directory, so most tests have their own.

mod clashes;
mod delay;
mod holds;
mod keeping;
mod ledger;
mod moves;
mod names;
mod nodes;
mod preview;
mod removal;
mod webhook;

use crate::common::*;

const PRUNE_REMOVED: &[&str] = &["--on-file-removal", "prune"];
const LEDGER: &str = "manifestd.io/state";

/// A node on a new cluster, not started.
fn alone() -> Node {
    let node = Cluster::start().node();
    node.write(".keep", "");
    node
}

/// A node that leaves charts alone, not started.
fn plain_node(cluster: &Cluster) -> Node {
    let node = cluster.node();
    node.set_env("MANIFESTD_HELM_EXECUTOR", "none");
    node.write(".keep", "");
    node
}

fn addon(name: &str) -> String {
    format!("Addon kube-system/{name}")
}

/// Null if there is no such Addon.
fn ledger_of(cluster: &Cluster, name: &str) -> Value {
    let annotations = cluster.field(&addon(name), "/metadata/annotations");
    serde_json::from_str(text(&annotations[LEDGER])).unwrap_or_default()
}

#[track_caller]
fn wait_reason(node: &Node, name: &str, reason: &str) {
    let what = format!("{name} to have the reason {reason}");
    eventually(&what, || reports(node, name), |all| all.iter().any(|report| report["reason"] == reason));
}

#[track_caller]
fn assert_gone(cluster: &Cluster, objects: impl IntoIterator<Item = impl AsRef<str>>) {
    for object in objects {
        assert!(!cluster.exists(object.as_ref()), "{} is still there", object.as_ref());
    }
}
