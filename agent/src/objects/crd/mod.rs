//! What a change to a CRD takes: its resources must not lose data, and must not be left in a version that is gone.

mod established;
mod loss;
mod migration;
mod width;

use serde_json::Value;

pub use self::established::await_established;
pub use self::loss::guard;
pub use self::migration::{lacks_stored_version, migrate};
pub use self::width::narrows;
use crate::cluster::{Resource, fields};

fn versions(crd: &Value) -> &[Value] {
    fields::items(&crd["spec"]["versions"])
}

fn served<'a>(crd: &'a Value, name: &Value) -> Option<&'a Value> {
    versions(crd).iter().find(|version| version["name"] == *name && version["served"] == true)
}

fn storage(crd: &Value) -> &Value {
    versions(crd).iter().find(|version| version["storage"] == true).unwrap_or(&Value::Null)
}

/// The stored version if that is served, else any that is.
fn readable(crd: &Value) -> Option<&Value> {
    served(crd, &storage(crd)["name"])
        .or_else(|| versions(crd).iter().find(|version| version["served"] == true))
}

/// The kind that a live CRD defines, at one of its `versions`.
fn resource(crd: &Value, version: &Value) -> Resource {
    let spec = &crd["spec"];
    let [group, version, kind, plural] =
        [&spec["group"], &version["name"], &spec["names"]["kind"], &spec["names"]["plural"]]
            .map(|it| it.as_str().unwrap_or_default());
    let make = if spec["scope"] == "Namespaced" { Resource::namespaced } else { Resource::global };
    make(&format!("{group}/{version}"), kind, plural)
}
