//! Reads the versions of a CRD.

use serde_json::Value;

use crate::cluster::{Resource, fields};

pub(super) fn versions(crd: &Value) -> &[Value] {
    fields::items(&crd["spec"]["versions"])
}

pub(super) fn served<'a>(crd: &'a Value, name: &Value) -> Option<&'a Value> {
    versions(crd).iter().find(|version| version["name"] == *name && version["served"] == true)
}

pub(super) fn storage(crd: &Value) -> &Value {
    versions(crd).iter().find(|version| version["storage"] == true).unwrap_or(&Value::Null)
}

/// The stored version if that is served, else any that is.
pub(super) fn readable(crd: &Value) -> Option<&Value> {
    served(crd, &storage(crd)["name"])
        .or_else(|| versions(crd).iter().find(|version| version["served"] == true))
}

/// The kind that a live CRD defines, at one of its `versions`.
pub(super) fn resource(crd: &Value, version: &Value) -> Resource {
    let spec = &crd["spec"];
    let [group, version, kind, plural] =
        [&spec["group"], &version["name"], &spec["names"]["kind"], &spec["names"]["plural"]]
            .map(|it| it.as_str().unwrap_or_default());
    let make = if spec["scope"] == "Namespaced" { Resource::namespaced } else { Resource::global };
    make(&format!("{group}/{version}"), kind, plural)
}
