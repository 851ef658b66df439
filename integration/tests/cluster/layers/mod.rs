//! Vendor layers, patches, and running beside a k3s server.

mod beside;
mod commands;
mod howtos;
mod merge;
mod order;
mod patches;
mod vendor;

use std::path::PathBuf;

use manifestd_integration::*;

pub use self::howtos::distribution;
use crate::common::*;

/// A node's `--vendor-dir`: a link to one release after another.
pub struct Vendor<'a> {
    node: &'a Node,
    pub link: PathBuf,
}

impl<'a> Vendor<'a> {
    pub fn of(node: &'a Node) -> Self {
        let link = node.dir.join("vendor");
        node.set_env("MANIFESTD_VENDOR_DIR", &link);
        Self { node, link }
    }

    /// A release with these files, each a path below the vendor directory.
    pub fn release(&self, files: &[(&str, &[u8])]) -> PathBuf {
        let name = format!("release-{:x}", fastrand::u64(..));
        files.iter().for_each(|(path, content)| drop(self.node.dir.write(format!("{name}/{path}"), content)));
        self.node.dir.join(name)
    }

    /// A release with `NAME.yaml` for each name.
    pub fn release_of(&self, files: &[(&str, &[Value])]) -> PathBuf {
        let files: Vec<_> =
            files.iter().map(|(name, all)| (format!("manifests/{name}.yaml"), yaml(all))).collect();
        self.release(&files.iter().map(|(path, text)| (&**path, text.as_bytes())).collect::<Vec<_>>())
    }

    pub fn switch_to(&self, release: &std::path::Path) {
        let staged = self.link.with_extension("new");
        std::os::unix::fs::symlink(release, &staged).unwrap();
        std::fs::rename(staged, &self.link).unwrap();
    }

    pub fn ship(&self, files: &[(&str, &[Value])]) {
        self.switch_to(&self.release_of(files));
    }
}

pub fn patch(name: &str, spec: Value) -> Value {
    object("manifestd.io/v1", "Patch", name, json!({"spec": spec}))
}

/// Edits the text of a [`map`].
pub fn replacing(target: &str, find: &str, replace: &str) -> Value {
    let text = json!([{"path": "/data/key", "find": find, "replace": replace}]);
    patch(target, json!({"target": {"kind": "ConfigMap", "name": target}, "text": text}))
}

pub fn value(cluster: &Cluster, name: &str) -> Value {
    cluster.field(&cm(name), "/data/key")
}

/// Returns once nothing is under way, whether or not all is Ready.
pub fn rest(node: &Node) {
    node.wait_listening();
    let output = node.cli(&["wait", "--timeout", "100s"]);
    assert!(!output.text().contains("timed out"), "{}", output.text());
}
