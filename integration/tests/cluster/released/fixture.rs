//! A node's folders and its cluster's objects, as one archive in `integration/inputs/released/RELEASE`.
//!
//! Objects return through etcd, so that the UIDs and checksums in ledgers, shards and the store stay true. Only
//! the path and the device of the manifests directory differ between machines, and are filled in on loading.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use manifestd_integration::*;

/// Each collection that a fixture holds, with its prefix in etcd. CRDs come before their objects.
const COLLECTIONS: [(&str, &str); 10] = [
    ("CustomResourceDefinition", "apiextensions.k8s.io/customresourcedefinitions"),
    ("Namespace?fieldSelector=metadata.name=left", "namespaces"),
    ("ConfigMap default", "configmaps"),
    ("ConfigMap kube-system", "configmaps"),
    ("Secret default", "secrets"),
    ("Deployment default", "deployments"),
    ("Lease kube-system", "leases"),
    ("Addon kube-system", "k3s.cattle.io/addons"),
    ("HelmChart default", "helm.cattle.io/helmcharts"),
    ("HelmChartConfig default", "helm.cattle.io/helmchartconfigs"),
];
pub const INTENTS: &str = "ConfigMap kube-system?labelSelector=manifestd.io/intent";
const OBJECTS: &str = "objects.json";
/// What a fixture holds of the node's folder, as far as the node has it.
const FILES: [&str; 7] = [OBJECTS, "manifests", "static", "state", "vendor", "server", "age-key"];

fn archive(release: &Release, name: &str) -> PathBuf {
    project_root().join(format!("integration/inputs/released/{}/{name}.tar.gz", release.name()))
}

/// What is particular to this node in the text of the objects, and what stands for it in a fixture.
fn particulars(node: &Node) -> [(String, &'static str); 2] {
    let device = fs::metadata(&node.manifests_dir).unwrap().dev();
    [
        (node.manifests_dir.display().to_string(), "/var/lib/manifestd/manifests"),
        (format!(r#"\"device\":{device}"#), r#"\"device\":DEVICE"#),
    ]
}

/// The node must be stopped.
pub fn save(node: &Node, release: &Release, name: &str) {
    let mut entries = Vec::new();
    for (collection, prefix) in COLLECTIONS {
        for name in node.cluster.names(collection) {
            let (kind, namespace) = collection.split_once([' ', '?']).unwrap_or((collection, ""));
            if namespace == "kube-system" && kind != "Addon" && !name.starts_with("manifestd") {
                continue;
            }
            let path = if collection.contains(' ') { format!("{namespace}/{name}") } else { name };
            let name = format!("{kind} {path}");
            // The items of a list have no kind.
            let mut object = node.cluster.object(&name);
            object["metadata"].as_object_mut().unwrap().remove("resourceVersion");
            entries.push(json!({"name": name, "key": format!("{prefix}/{path}"), "object": object}));
        }
    }
    let text = format!("{:#}\n", json!(entries));
    node.dir.write(OBJECTS, particulars(node).iter().fold(text, |text, (here, any)| text.replace(here, any)));
    let files = FILES.into_iter().filter(|file| node.dir.join(file).exists());
    pack(&node.dir, files, &archive(release, name));
}

pub fn pack<'a>(folder: &Path, files: impl IntoIterator<Item = &'a str>, archive: &Path) {
    fs::create_dir_all(archive.parent().unwrap()).unwrap();
    let mut tar = Command::new("tar");
    tar.args(["--owner=0", "--group=0", "--numeric-owner", "--sort=name", "-czf"]).arg(archive);
    run(tar.args(files).current_dir(folder)).success();
}

/// The stopped node, in a cluster of its own.
pub fn load(release: &Release, name: &str) -> Node {
    let node = Cluster::start().node();
    let mut tar = Command::new("tar");
    run(tar.args(["--no-same-owner", "-xzf"]).arg(archive(release, name)).current_dir(&*node.dir)).success();
    let text = fs::read_to_string(node.dir.join(OBJECTS)).unwrap();
    let text = particulars(&node).iter().fold(text, |text, (here, any)| text.replace(any, here));
    let entries: Vec<Value> = serde_json::from_str(&text).unwrap();
    for entry in &entries {
        node.cluster.plant(entry["key"].as_str().unwrap(), &entry["object"]);
    }
    for entry in &entries {
        node.cluster.wait_for(entry["name"].as_str().unwrap());
    }
    node
}
