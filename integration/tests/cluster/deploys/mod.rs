//! Trials, `manifestd deploy`, and going back as a site.

mod command;
mod going_back;
mod kubelet;
mod trials;

use manifestd_integration::*;

use crate::common::*;
use crate::layers::{Vendor, replacing, rest, value};

/// A folder to deploy, with `NAME.yaml` for each name.
fn site(node: &Node, files: &[(&str, &[Value])]) -> String {
    let folder = format!("site-{:x}", fastrand::u64(..));
    for (name, objects) in files {
        node.dir.write(format!("{folder}/{name}.yaml"), yaml(objects));
    }
    node.dir.join(folder).display().to_string()
}

#[track_caller]
fn deploy(node: &Node, files: &[(&str, &[Value])], flags: &[&str]) -> Output {
    node.cli(&[&["deploy", &site(node, files)], flags].concat())
}

/// Returns once the daemon has the revision, and the command has copied all of it.
fn deploy_in_background(node: &Node, folder: &str, flags: &[&str]) -> Process {
    let log = node.dir.join(format!("deploy-{:x}.log", fastrand::u64(..)));
    let command = Process::spawn(node.command(&[&["deploy", folder], flags].concat()), &log);
    let is_copied = || {
        let diff = run(std::process::Command::new("diff").args(["-r", folder]).arg(&node.manifests_dir));
        diff.code == Some(0)
    };
    eventually("the command to copy the site", || (is_copied(), command.log()), |(is_copied, _)| *is_copied);
    command
}

fn site_status(node: &Node) -> Value {
    let status: Value = serde_json::from_str(&node.cli(&["status", "-o", "json"]).stdout).unwrap_or_default();
    status["site"].clone()
}

#[track_caller]
fn wait_site(node: &Node, state: &str, words: &str) -> Value {
    let fits = |site: &Value| site["state"] == state && text(&site["message"]).contains(words);
    eventually(&format!("the site to be {state} with {words:?}"), || site_status(node), fits)
}

fn deployment(name: &str, image: &str) -> Value {
    let pod = json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "main", "image": image}]}});
    object(
        "apps/v1",
        "Deployment",
        name,
        json!({"spec": {"selector": {"matchLabels": {"app": name}}, "template": pod}}),
    )
}

/// Plays the controller of a Deployment that has come to have `image`.
#[track_caller]
fn make_healthy(cluster: &Cluster, name: &str, image: &str) {
    let object = format!("Deployment default/{name}");
    cluster.wait_field(&object, "/spec/template/spec/containers/0/image", image);
    let mut live = cluster.object(&object);
    live["status"] = json!({"observedGeneration": live["metadata"]["generation"], "replicas": 1, "updatedReplicas": 1,
        "readyReplicas": 1, "availableReplicas": 1});
    live["metadata"]["resourceVersion"].take();
    cluster
        .request("PUT", &format!("/apis/apps/v1/namespaces/default/deployments/{name}/status"), &live)
        .success();
}
