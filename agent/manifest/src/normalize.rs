//! The form in which an object is sent and compared.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Map, Value};

use crate::{ObjectId, kinds};

/// Makes `body` mean to server-side apply what it means to its author.
pub fn normalize(body: &mut Value, id: &ObjectId) {
    let Some(top) = body.as_object_mut() else { return };
    if let Some(Value::Object(metadata)) = top.get_mut("metadata") {
        match &id.namespace {
            Some(namespace) => metadata.insert("namespace".into(), (**namespace).into()),
            None => metadata.remove("namespace"),
        };
    }
    if id.is(kinds::SECRET) {
        fold_string_data(top);
    }
    // An applied `rules: []` wipes what the aggregation controller put there.
    if id.is(kinds::CLUSTER_ROLE) && top.get("aggregationRule").is_some_and(Value::is_object) {
        top.remove("rules");
    }
}

/// A key dropped from `stringData` would stay in the Secret. One of the wrong type is left for the server to refuse.
fn fold_string_data(secret: &mut Map<String, Value>) {
    let is_text = |value: &Value| value.is_string() || value.is_null();
    let foldable =
        secret.get("stringData").and_then(Value::as_object).is_some_and(|map| map.values().all(is_text))
            && secret.get("data").is_none_or(|data| data.is_object() || data.is_null());
    if let Some(Value::Object(plain)) = foldable.then(|| secret.remove("stringData")).flatten() {
        let data = secret.entry("data").or_insert(Value::Null);
        for (key, value) in plain {
            data[key] = STANDARD.encode(value.as_str().unwrap_or_default()).into();
        }
    }
}
