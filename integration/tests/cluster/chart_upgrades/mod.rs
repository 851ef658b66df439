//! What guards an upgrade: health, values that lapse, patches of what a chart renders, and going back.

/// Runs `fn TEST(&Node, name)` as `TEST::helm3` and `TEST::helm4`, each with the agent that these tests share.
macro_rules! on_both_helms {
    ($test:ident) => {
        mod $test {
            #[test]
            fn helm3() {
                crate::chart_upgrades::with_agent(0, super::$test);
            }

            #[test]
            fn helm4() {
                crate::chart_upgrades::with_agent(1, super::$test);
            }
        }
    };
}

mod custom_health;
mod health;
mod in_job;
mod lapsed;
mod patches;
mod refusals;
mod rollback;
mod untouched;
mod workloads;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::common::*;

static AGENTS: Shared<[OnceLock<Node>; 2]> = Shared::new(Default::default);

/// `test` gets a name of its own, for its file, chart and objects.
fn with_agent(helm: usize, test: fn(&Node, &str)) {
    static NEXT: AtomicUsize = AtomicUsize::new(100);
    let agents = AGENTS.get();
    let node = agents[helm].get_or_init(|| {
        let node = node_with(&Cluster::start(), [tools::HELM_3, tools::HELM_4][helm]);
        node.start(&["--log-level=debug"]);
        node
    });
    test(node, &format!("app{}", NEXT.fetch_add(1, Ordering::Relaxed)));
}

fn pod_spec(image: &str) -> Value {
    json!({"containers": [{"name": "web", "image": image}]})
}

fn workload(kind: &str, name: &str, image: &str) -> Value {
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": pod_spec(image)});
    object(
        "apps/v1",
        kind,
        name,
        json!({"spec": {"selector": {"matchLabels": {"app": name}}, "template": template}}),
    )
}

fn job(name: &str, image: &str, spec: Value) -> Value {
    let template = json!({"spec": with(pod_spec(image), json!({"restartPolicy": "Never"}))});
    object(
        "batch/v1",
        "Job",
        name,
        json!({"spec": with(spec, json!({"backoffLimit": 0, "template": template}))}),
    )
}

fn claim(name: &str, class: &str) -> Value {
    let spec = json!({"storageClassName": class, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    object("v1", "PersistentVolumeClaim", name, json!({"spec": spec}))
}

fn awaited(via: Via, name: &str, objects: &[Value]) -> Vec<Value> {
    via.wrap(name, objects).into_iter().map(|object| annotated(object, "manifestd.io/wait", "true")).collect()
}

fn gate(node: &Node, timeout: &str, rest: &[&str]) -> Output {
    node.cli(&[&["wait", "--healthy", "--timeout", timeout], rest].concat())
}

/// These clusters have no controllers and no kubelet, so a test speaks for them.
fn set_status(cluster: &Cluster, path: &str, status: Value) {
    let mut live = cluster.request("GET", path, &Value::Null).success();
    live["status"] = status;
    live["metadata"]["resourceVersion"].take();
    cluster.request("PUT", &format!("{path}/status"), &live).success();
}

/// Says of the Deployment as it is now that its one pod is available, or not.
fn set_available(cluster: &Cluster, name: &str, is_available: bool) {
    let generation = cluster.wait_for(&format!("Deployment default/{name}"))["metadata"]["generation"].take();
    let pods = u8::from(is_available);
    let status = json!({"observedGeneration": generation, "replicas": 1, "updatedReplicas": 1,
        "readyReplicas": pods, "availableReplicas": pods});
    set_status(cluster, &format!("/apis/apps/v1/namespaces/default/deployments/{name}"), status);
}

/// Gives the workload `name` a pod on `node`, with this state of its container.
fn set_pod(cluster: &Cluster, name: &str, node: &str, state: Value) {
    cluster.apply(object("v1", "ServiceAccount", "default", json!({"metadata": {"namespace": "default"}})));
    if !cluster.exists(&format!("Pod default/{name}-pod")) {
        let metadata = json!({"namespace": "default", "labels": {"app": name}});
        let spec = with(pod_spec("web"), json!({"nodeName": node}));
        cluster.create(object(
            "v1",
            "Pod",
            &format!("{name}-pod"),
            json!({"metadata": metadata, "spec": spec}),
        ));
    }
    let is_ready = state["running"].is_object();
    let container = json!({"name": "web", "image": "web", "imageID": "", "restartCount": 0, "ready": is_ready, "state": state});
    let ready = json!({"type": "Ready", "status": if is_ready { "True" } else { "False" }});
    let status = json!({"phase": "Running", "qosClass": "BestEffort", "conditions": [ready], "containerStatuses": [container]});
    set_status(cluster, &format!("/api/v1/namespaces/default/pods/{name}-pod"), status);
}

fn waiting(reason: &str) -> Value {
    json!({"waiting": {"reason": reason}})
}

fn crd(name: &str, fields: &[&str]) -> Value {
    let fields: Value = fields.iter().map(|field| (*field, json!({"type": "string"}))).collect();
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": fields}});
    let spec = json!({
        "group": format!("{name}.test"), "scope": "Cluster", "names": {"kind": "Widget", "plural": "widgets"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
    });
    object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        &format!("widgets.{name}.test"),
        json!({"spec": spec}),
    )
}

fn crd_of(name: &str) -> String {
    format!("CustomResourceDefinition widgets.{name}.test")
}

fn has_field(cluster: &Cluster, name: &str, field: &str) -> bool {
    cluster
        .field(&crd_of(name), &format!("/spec/versions/0/schema/openAPIV3Schema/properties/{field}"))
        .is_object()
}

/// `chart` as it reaches the cluster with these specs of Patches, which are named `p0`, `p1` and so on.
fn patched(chart: &Value, specs: &[Value]) -> [Value; 1] {
    let patch =
        |(at, spec)| json!({"file": "patches.yaml", "line": 1, "name": format!("p{at}"), "spec": spec});
    let patches: Value = specs.iter().enumerate().map(patch).collect();
    [annotated(chart.clone(), "manifestd.io/patches", &patches.to_string())]
}

fn set_key(map: &str, value: &str) -> Value {
    json!({"target": {"kind": "ConfigMap", "name": map}, "merge": {"data": {"key": value}}})
}

fn rolling_back(chart: Value, timeout: &str) -> [Value; 1] {
    let directives = json!({"manifestd.io/on-failure": "rollback", "manifestd.io/wait": "true", "manifestd.io/timeout": timeout});
    [with(chart, json!({"metadata": {"annotations": directives}}))]
}

fn chart_report(node: &Node, name: &str) -> Value {
    reports(node, name).into_iter().find(|report| report["kind"] == "HelmChart").unwrap_or_default()
}

/// Waits for a failure that `wait` gives up on, and returns the chart's report.
#[track_caller]
fn put_failing(node: &Node, name: &str, objects: &[Value], reason: &str) -> Value {
    write(node, name, objects);
    node.cli(&["wait", "--timeout", "3m", &format!("addon/{name}")])
        .exits(1)
        .says("waiting longer cannot help");
    let report = chart_report(node, name);
    assert_eq!([&report["state"], &report["reason"]], ["Failed", reason], "{report}");
    report
}
