//! Workloads and custom resources.

use crate::common::*;

pub const POD: &str = "/spec/template/spec";
pub const CONTAINER: &str = "/spec/template/spec/containers/0";

/// A pod template with one container, which also has the fields of `container`.
pub fn pod(container: Value) -> Value {
    let container = with(json!({"name": "main", "image": "images.test/app:1"}), container);
    json!({"metadata": {"labels": {"app": "a"}}, "spec": {"containers": [container]}})
}

pub fn deployment(name: &str, container: Value, spec: Value) -> Value {
    let base = json!({"selector": {"matchLabels": {"app": "a"}}, "template": pod(container)});
    object("apps/v1", "Deployment", name, json!({"spec": with(base, spec)}))
}

pub fn job(name: &str, container: Value) -> Value {
    let template = with(pod(container), json!({"spec": {"restartPolicy": "Never"}}));
    object("batch/v1", "Job", name, json!({"spec": {"template": template}}))
}

pub fn secret(name: &str, rest: Value) -> Value {
    object("v1", "Secret", name, rest)
}

/// The schema of an object with these properties.
pub fn fields(properties: Value) -> Value {
    json!({"type": "object", "properties": properties})
}

/// Defines `Widget` in the group `NAME.test`, with this schema for its spec. The first version is stored.
pub fn crd(name: &str, versions: &[&str], spec: Value) -> Value {
    let schema = json!({"openAPIV3Schema": fields(json!({"spec": spec}))});
    let version =
        |it: &&str| json!({"name": it, "served": true, "storage": *it == versions[0], "schema": schema});
    let spec = json!({
        "group": format!("{name}.test"),
        "scope": "Namespaced",
        "names": {"kind": "Widget", "plural": "widgets"},
        "versions": versions.iter().map(version).collect::<Vec<_>>(),
    });
    let name = format!("widgets.{name}.test");
    object("apiextensions.k8s.io/v1", "CustomResourceDefinition", &name, json!({"spec": spec}))
}

pub fn crd_of(name: &str) -> String {
    format!("CustomResourceDefinition widgets.{name}.test")
}

/// The Widget `NAME-widget` of the group `NAME.test`.
pub fn widget(name: &str, spec: Value) -> Value {
    object(&format!("{name}.test/v1"), "Widget", &format!("{name}-widget"), json!({"spec": spec}))
}

pub fn widget_of(name: &str, version: &str) -> String {
    format!("/apis/{name}.test/{version}/namespaces/default/widgets/{name}-widget")
}

/// One operation of a JSON patch.
pub fn set(path: &str, value: impl Into<Value>) -> Value {
    json!({"op": "add", "path": path, "value": value.into()})
}

pub fn unset(path: &str) -> Value {
    json!({"op": "remove", "path": path})
}
