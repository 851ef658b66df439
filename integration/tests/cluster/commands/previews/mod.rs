//! What `diff` and `preflight` say of a change with several parts is what then happens.

mod lookups;
mod releases;
mod trees;

use std::path::PathBuf;

use crate::common::*;
use crate::layers::Vendor;

/// A new manifests directory: the node's own files, with `NAME.yaml` for each of `files` in place or added.
fn tree(node: &Node, files: &[(&str, &[Value])]) -> PathBuf {
    let name = format!("tree-{:x}", fastrand::u64(..));
    node.dir.write(format!("{name}/.keep"), "");
    for entry in std::fs::read_dir(&node.manifests_dir).unwrap() {
        let entry = entry.unwrap();
        std::fs::copy(entry.path(), node.dir.join(&name).join(entry.file_name())).unwrap();
    }
    for (file, objects) in files {
        node.dir.write(format!("{name}/{file}.yaml"), yaml(objects));
    }
    node.dir.join(name)
}

fn preflight(node: &Node, tree: &std::path::Path, flags: &[&str]) -> Output {
    node.cli(&[&["preflight", "--tree", tree.to_str().unwrap()], flags].concat())
}

fn diff_tree(node: &Node, tree: &std::path::Path, flags: &[&str]) -> Output {
    node.cli(
        &[&["diff", "--summary", "--fail-on", "failures", "--tree", tree.to_str().unwrap()], flags].concat(),
    )
}

/// Both commands pass it, and then it becomes Ready.
#[track_caller]
fn passes(node: &Node, files: &[(&str, &[Value])]) -> Output {
    let tree = tree(node, files);
    preflight(node, &tree, &[]).success();
    let diff = diff_tree(node, &tree, &[]).success();
    node.copy_in(&tree, ".");
    let is_ready = |output: &Output| output.code == Some(0);
    wait_until("the change to be Ready", || is_ready(&node.cli(&["wait", "--timeout", "60s"])));
    diff
}

/// The kind `Gadget` of `group`, with these fields in its spec.
fn gadgets(group: &str, fields: &[&str]) -> Value {
    let properties: Value = fields.iter().map(|it| (it.to_string(), json!({"type": "string"}))).collect();
    let schema =
        json!({"type": "object", "properties": {"spec": {"type": "object", "properties": properties}}});
    let spec = json!({"group": group, "scope": "Namespaced", "names": {"kind": "Gadget", "plural": "gadgets"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}]});
    object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        &format!("gadgets.{group}"),
        json!({"spec": spec}),
    )
}

fn gadget(group: &str, name: &str, spec: Value) -> Value {
    object(&format!("{group}/v1"), "Gadget", name, json!({"spec": spec}))
}
