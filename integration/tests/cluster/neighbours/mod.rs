//! Beside k3s, RKE2, helm-controller and klipper-helm, and in their place. The tests play those parts.

mod charts;
mod crds;
mod files;
mod klipper;
mod servers;
mod taking;

use crate::common::*;

const MANAGED_BY: &str = "helmcharts.cattle.io/managed-by";
const THEIR_FINALIZER: &str = "wrangler.cattle.io/on-helm-chart-remove";

/// How old the neighbour is that installs the CRDs.
#[derive(Clone, Copy, PartialEq)]
pub enum Era {
    /// No status subresource, and none of the newer fields.
    Old,
    Current,
}

/// Installs or overwrites the three CRDs, with the limits that the published ones have.
pub fn publish_crds(cluster: &Cluster, era: Era) {
    for file in ["addons", "helmcharts", "helmchartconfigs"] {
        let text = std::fs::read(project_root().join(format!("manifests/crds/{file}.yaml"))).unwrap();
        let mut crd: Value = serde_yaml::from_slice(&text).unwrap();
        let version = &mut crd["spec"]["versions"][0];
        let mut fields = json!({"status": null, "spec": {"properties": {}}});
        if file == "helmcharts" {
            let any_list = json!({"type": "array", "items": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
            let status = json!({"jobName": {"type": "string"}, "conditions": any_list});
            version["schema"]["openAPIV3Schema"]["properties"]["status"]["properties"] = status;
            let int_or_string = json!({"x-kubernetes-int-or-string": true, "nullable": null, "x-kubernetes-preserve-unknown-fields": null});
            fields = json!({"spec": {"properties": {"set": {"additionalProperties": int_or_string}}}});
        }
        if era == Era::Old && file != "addons" {
            let lacking = json!({
                "values": null, "driver": null, "serverSide": null, "forceConflicts": null,
                "failurePolicy": {"enum": ["abort", "reinstall"]},
            });
            let spec = &mut version["schema"]["openAPIV3Schema"]["properties"]["spec"];
            *spec = with(spec.take(), json!({"properties": lacking}));
            *version = with(version.take(), json!({"subresources": null}));
        }
        *version = with(version.take(), json!({"schema": {"openAPIV3Schema": {"properties": fields}}}));
        let name = format!("CustomResourceDefinition {}", text_of(&crd, "/metadata/name"));
        if cluster.exists(&name) {
            cluster.patch(&name, json!([{"op": "replace", "path": "/spec", "value": crd["spec"]}]));
        } else {
            cluster.create(crd);
        }
        cluster.wait_object(&name, "be established", |crd| condition(crd, "Established")["status"] == "True");
    }
}

fn cluster_of(era: Era) -> Cluster {
    let cluster = Cluster::start();
    publish_crds(&cluster, era);
    cluster
}

fn text_of<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).map(text).unwrap_or_default()
}

fn hc(name: &str) -> String {
    format!("HelmChart default/{name}")
}

fn declared(name: &str, spec: Value) -> Value {
    object(
        "helm.cattle.io/v1",
        "HelmChart",
        name,
        json!({"metadata": {"namespace": "default"}, "spec": spec}),
    )
}

/// A HelmChart that holds `Chart::simple`.
fn echo(name: &str, spec: Value) -> Value {
    with(helm_chart(name, &Chart::simple("app", "1.0.0")), json!({"spec": spec}))
}

/// The values that `Chart::simple` was rendered with.
fn echoed(cluster: &Cluster, name: &str) -> Value {
    serde_json::from_str(text(&cluster.field(&cm(name), "/data/values"))).unwrap_or_default()
}

/// Runs helm as helm-controller's Job does.
fn helm_upgrade(cluster: &Cluster, name: &str, chart: &Chart, flags: &[&str]) {
    let folder = Scratch::new("archive");
    let archive = folder.write(chart.file_name(), chart.archive());
    cluster.helm(&[&["upgrade", "--install", name, archive.to_str().unwrap()], flags].concat()).success();
}

/// `chart` with helm-controller's claim.
fn claimed(chart: Value) -> Value {
    with(
        annotated(chart, MANAGED_BY, "helm-controller"),
        json!({"metadata": {"finalizers": [THEIR_FINALIZER]}}),
    )
}
