//! A HelmChart or its config without what is encrypted, so that its images can be listed with no key.

use serde_json::Value;

use crate::chart::preview::standalone::NEEDED_VALUE;
use crate::manifest::{self, Encrypted, Object, kinds};

/// `None` if it needs nothing that is encrypted. A Secret that is not among the `readable` objects counts as that.
pub fn without_encrypted(object: &Object, readable: &[Object]) -> Option<Object> {
    if !object.is(kinds::HELM_CHART) && !object.is(kinds::HELM_CHART_CONFIG) {
        return None;
    }
    let is_readable = |reference: &Value| {
        let is_it = |it: &Object| {
            it.is(kinds::SECRET)
                && reference["name"] == *it.name
                && it.namespace_or_default() == object.namespace_or_default()
        };
        readable.iter().any(is_it)
    };
    let whole = object.value();
    let mut value = whole.clone();
    let spec = value.get_mut("spec")?.as_object_mut()?;
    spec.retain(|key, field| match key.as_str() {
        "authSecret" | "dockerRegistrySecret" => is_readable(field),
        "valuesContent" | "repoCA" => *field != Encrypted::STAND_IN,
        _ => true,
    });
    if let Some(Value::Array(secrets)) = spec.get_mut("valuesSecrets") {
        secrets.retain(is_readable);
    }
    for (_, values) in spec.iter_mut().filter(|(key, _)| matches!(key.as_str(), "values" | "set")) {
        respell(values);
    }
    if value == whole {
        return None;
    }
    Some(Object { position: object.position, ..manifest::object_of(&value).ok()? })
}

/// The reader's stand-in would be a list in a template that does not quote it.
fn respell(value: &mut Value) {
    match value {
        Value::Object(map) => map.values_mut().for_each(respell),
        Value::Array(items) => items.iter_mut().for_each(respell),
        leaf if *leaf == Encrypted::STAND_IN => *leaf = NEEDED_VALUE.into(),
        _ => {}
    }
}

/// Whether `text` was made from something encrypted.
pub fn has_stand_in(text: &str) -> bool {
    text.contains(Encrypted::STAND_IN) || text.contains(NEEDED_VALUE)
}
