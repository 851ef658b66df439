//! Reads back the fields of a spec that did not fit the CRD in force, and are carried in annotations.

use std::borrow::Cow;

use serde_json::{Map, Value, json};

use super::values;
use crate::cluster::fields;

/// Lists the keys of `spec.set` whose values are JSON text.
pub const AS_JSON: &str = "manifestd.io/set-json";
/// The fields of `spec` that cannot be stored there, as JSON.
pub const CARRIED: &str = "manifestd.io/spec";

pub fn carried(object: &Value) -> Map<String, Value> {
    fields::annotation(object, CARRIED).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

pub fn json_keys(object: &Value) -> Vec<String> {
    fields::annotation(object, AS_JSON).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

/// `object` as it was written, before it was fitted to the CRD.
pub fn whole(object: &Value) -> Cow<'_, Value> {
    let (mut whole, carried) = (Cow::Borrowed(object), carried(object));
    if !carried.is_empty() {
        values::merge(whole.to_mut(), json!({"spec": carried}));
    }
    for key in json_keys(object) {
        if let Some(Ok(decoded)) = object["spec"]["set"][&key].as_str().map(serde_json::from_str) {
            whole.to_mut()["spec"]["set"][&key] = decoded;
        }
    }
    whole
}

/// The fields of `object` that only the agent reads as they were written.
pub fn hidden_fields(object: &Value) -> Vec<String> {
    let in_set = json_keys(object).into_iter().map(|key| format!("spec.set.{key}"));
    carried(object).keys().map(|field| format!("spec.{field}")).chain(in_set).collect()
}
