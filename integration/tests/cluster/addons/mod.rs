//! Plain manifests. Most tests share one cluster, each with a node, file names and object names of its own.

mod applying;
mod backlog;
mod drift;
mod edits;
mod files;
mod ordering;
mod pruning;
mod replacing;
mod secrets;
mod servers;
mod state;
mod takeover;
mod upgrades;

use manifestd_integration::*;
use sha2::{Digest, Sha256};

static CLUSTER: Shared<Cluster> = Shared::new(Cluster::with_controllers);

/// A node on the shared cluster, not started. It leaves charts alone.
fn node() -> Node {
    node_of(&CLUSTER.get())
}

/// For a test that leaves behind an unreadable file or an undeployed chart, which holds the prunes of its whole cluster.
fn lone_node() -> Node {
    node_of(&Cluster::start())
}

fn node_of(cluster: &Cluster) -> Node {
    let node = cluster.node();
    node.set_env("MANIFESTD_HELM_EXECUTOR", "none");
    // Keeps the directory from being wholly empty.
    node.write(".keep", "");
    node
}

fn running(flags: &[&str]) -> Node {
    let node = node();
    node.start(flags);
    node
}

fn addon(name: &str) -> String {
    format!("Addon kube-system/{name}")
}

fn cm(name: &str) -> String {
    format!("ConfigMap default/{name}")
}

fn sha256(content: impl AsRef<[u8]>) -> String {
    Sha256::digest(content).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Waits until the Addon `name` is Ready with `content`.
#[track_caller]
fn wait_applied(cluster: &Cluster, name: &str, content: impl AsRef<[u8]>) -> Value {
    let checksum = sha256(content);
    cluster.wait_object(&addon(name), "be Ready with the new content", |addon| {
        addon["spec"]["checksum"] == checksum && condition(addon, "Ready")["status"] == "True"
    })
}

/// Writes `NAME.yaml` and waits until it is applied, prunes included.
#[track_caller]
fn apply(node: &Node, name: &str, content: impl AsRef<[u8]>) -> Value {
    node.write(format!("{name}.yaml"), &content);
    wait_applied(&node.cluster, name, content)
}

/// Waits until the message of the Addon's Ready condition has `text`.
#[track_caller]
fn wait_message(cluster: &Cluster, name: &str, text: &str) -> Value {
    let says =
        |addon: &Value| condition(addon, "Ready")["message"].as_str().is_some_and(|it| it.contains(text));
    cluster.wait_object(&addon(name), &format!("say {text:?}"), says)
}

/// Returns once the node has done what it was going to do, a prune included: it has since made one.
fn drain(node: &Node) {
    let name = format!("{}-drain", node.name);
    apply(node, &name, config_map(&name, "x"));
    apply(node, &name, "# nothing\n");
}

fn document(object: Value) -> String {
    format!("---\n{object}\n")
}

/// An object in `default`, unless `rest` says otherwise.
fn object(api_version: &str, kind: &str, name: &str, mut rest: Value) -> Value {
    (rest["apiVersion"], rest["kind"], rest["metadata"]["name"]) =
        (api_version.into(), kind.into(), name.into());
    rest
}

fn annotated(mut object: Value, key: &str, value: &str) -> Value {
    object["metadata"]["annotations"][format!("manifestd.io/{key}")] = value.into();
    object
}

fn data(name: &str, data: Value) -> Value {
    object("v1", "ConfigMap", name, json!({"metadata": {"namespace": "default"}, "data": data}))
}

fn namespace(name: &str) -> Value {
    object("v1", "Namespace", name, json!({}))
}

fn claim(name: &str) -> Value {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    object("v1", "PersistentVolumeClaim", name, json!({"spec": spec}))
}

fn service(name: &str) -> Value {
    object("v1", "Service", name, json!({"spec": {"selector": {"app": name}, "ports": [{"port": 80}]}}))
}

fn deployment(name: &str) -> Value {
    let pod = json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "app", "image": "app:1"}]}});
    let spec = json!({"replicas": 1, "selector": {"matchLabels": {"app": name}}, "template": pod});
    object("apps/v1", "Deployment", name, json!({"metadata": {"namespace": "default"}, "spec": spec}))
}

fn job(name: &str, image: &str) -> Value {
    let pod = json!({"spec": {"restartPolicy": "Never", "containers": [{"name": "run", "image": image}]}});
    object("batch/v1", "Job", name, json!({"spec": {"template": pod}}))
}

/// The CRD of the namespaced kind `Widget` in `group`.
fn crd(group: &str) -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let spec = json!({"group": group, "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}]});
    object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        &format!("widgets.{group}"),
        json!({"spec": spec}),
    )
}

fn widget(group: &str, name: &str) -> Value {
    object(&format!("{group}/v1"), "Widget", name, json!({"spec": {"size": 1}}))
}

fn widget_path(group: &str, name: &str) -> String {
    format!("/apis/{group}/v1/namespaces/default/widgets/{name}")
}

/// Whether the object is there, and not being deleted.
fn is_alive(cluster: &Cluster, object: &str) -> bool {
    cluster.get(object).is_some_and(|found| found["metadata"]["deletionTimestamp"].is_null())
}
