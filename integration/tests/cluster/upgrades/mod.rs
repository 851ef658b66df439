//! Preflight, history and rollback, and an upgrade of the example distribution from end to end.

mod distribution;
mod keeping;
mod preflight;
mod rollback;
mod servers;

use manifestd_integration::*;

use crate::common::*;
use crate::layers::{Vendor, patch, replacing, rest, value};

/// The kind `Widget`, with these fields in its spec.
pub fn widgets(fields: &[&str]) -> Value {
    let properties: serde_json::Map<_, _> =
        fields.iter().map(|it| (it.to_string(), json!({"type": "string"}))).collect();
    let schema =
        json!({"type": "object", "properties": {"spec": {"type": "object", "properties": properties}}});
    let spec = json!({"group": "upgrades.test", "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}]});
    object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        "widgets.upgrades.test",
        json!({"spec": spec}),
    )
}

fn widget(spec: Value) -> Value {
    object("upgrades.test/v1", "Widget", "one", json!({"metadata": {"namespace": "default"}, "spec": spec}))
}
