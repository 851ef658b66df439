//! Charts without their repositories: the cache, pins, mirrors, bundles and `render`.

mod bundle;
mod cache;
mod markers;
mod mirrors;
mod registries;
mod render;
mod secrets;
mod site;
mod sops;

use std::process::Command;
use std::sync::Arc;

use sha2::{Digest, Sha256};

pub use self::secrets::assert_no_plain_text;
use crate::common::*;

/// An agent whose `--registries` is the file `registries.yaml` in its static directory.
static AGENT: Shared<Node> = Shared::new(|| {
    let node = node_with(&Cluster::start(), tools::HELM_4);
    node.set_env("MANIFESTD_REGISTRIES", node.static_dir.join("registries.yaml"));
    node.start(&[]);
    node
});

fn agent() -> Arc<Node> {
    AGENT.get()
}

/// The HelmChart `default/NAME`.
fn remote(name: &str, spec: Value) -> Value {
    object(
        "helm.cattle.io/v1",
        "HelmChart",
        name,
        json!({"metadata": {"namespace": "default"}, "spec": spec}),
    )
}

/// Sets the value that `Chart::simple` shows at `data.key`.
fn keyed(chart: &Value, key: &str) -> Value {
    with(chart.clone(), json!({"spec": {"set": {"key": key}}}))
}

/// Deploys `chart` with this key, and asserts which version of `Chart::simple` that gave.
#[track_caller]
fn deploy(node: &Node, chart: &Value, key: &str, version: &str) {
    let name = text(&chart["metadata"]["name"]);
    write(node, name, &[keyed(chart, key)]);
    let wanted = |map: &Value| map["data"]["key"] == key && map["data"]["version"] == version;
    node.cluster.wait_object(&cm(name), &format!("have {key} and {version}"), wanted);
    wait(node, name);
}

/// A command that needs no cluster, run in `dir`.
fn command(dir: &Scratch, args: &[&str]) -> Command {
    let mut command = Command::new(agent_binary());
    command.env_clear().current_dir(&**dir).args(args);
    command.env("MANIFESTD_CONFIG", dir.write(".config", "")).env("MANIFESTD_HELM_BINARY", tools::helm());
    command.env("MANIFESTD_STATIC_DIR", "static").env("MANIFESTD_AGE_KEY_FILE", "key");
    command
}

fn manifestd(dir: &Scratch, args: &[&str]) -> Output {
    run(&mut command(dir, args))
}

/// Of output with an object on each line.
fn objects_in(output: &Output) -> Vec<Value> {
    output.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn secret(name: &str, data: Value) -> Value {
    object("v1", "Secret", name, json!({"stringData": data}))
}

fn sha256(chart: &Chart) -> String {
    Sha256::digest(chart.archive()).iter().map(|byte| format!("{byte:02x}")).collect()
}
