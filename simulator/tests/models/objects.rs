//! The objects that the scenarios use.

use serde_json::{Value, json};

pub fn object(api_version: &str, kind: &str, name: &str, mut content: Value) -> Value {
    json_patch::merge(
        &mut content,
        &json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}),
    );
    content
}

pub fn with(object: &Value, patch: Value) -> Value {
    let mut object = object.clone();
    json_patch::merge(&mut object, &patch);
    object
}

pub fn metadata(metadata: Value) -> Value {
    json!({"metadata": metadata})
}

pub fn config_map(name: &str, data: Value) -> Value {
    object("v1", "ConfigMap", name, json!({"data": data}))
}

pub fn namespace(name: &str) -> Value {
    object("v1", "Namespace", name, json!({}))
}

pub fn service(name: &str, port: u32) -> Value {
    object("v1", "Service", name, json!({"spec": {"ports": [{"port": port}]}}))
}

pub fn deployment(name: &str, image: &str) -> Value {
    let template = json!({"metadata": {"labels": {"app": name}},
        "spec": {"containers": [{"name": "c", "image": image}]}});
    let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": template});
    object("apps/v1", "Deployment", name, json!({"spec": spec}))
}

pub fn job(name: &str, image: &str) -> Value {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "c", "image": image}]});
    object("batch/v1", "Job", name, json!({"spec": {"backoffLimit": 0, "template": {"spec": pod}}}))
}

/// Defines `Widget` in `group`, with the status as a subresource.
pub fn crd(group: &str) -> Value {
    let open = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let spec = json!({"type": "object", "properties": {
        "size": {"type": "integer"},
        "mode": {"type": "string", "enum": ["fast", "slow"], "default": "slow"},
        "whole": with(&open, json!({"x-kubernetes-map-type": "atomic"})),
    }});
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec, "status": open}}});
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": schema,
        "subresources": {"status": {}}});
    let names = json!({"kind": "Widget", "plural": "widgets"});
    let spec = json!({"group": group, "scope": "Namespaced", "names": names, "versions": [version]});
    object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        &format!("widgets.{group}"),
        json!({"spec": spec}),
    )
}

pub fn widget(group: &str, name: &str, spec: Value) -> Value {
    object(&format!("{group}/v1"), "Widget", name, json!({"spec": spec}))
}

/// For `ownerReferences`.
pub fn reference(owner: &Value) -> Value {
    json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner["metadata"]["name"],
        "uid": owner["metadata"]["uid"]})
}
