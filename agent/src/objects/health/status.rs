//! Reads an object's status, and tells which of it is about the latest change. Pure.

use jiff::Timestamp;
use serde_json::Value;

use crate::cluster::fields::{self, Managed};

pub const UNSEEN: &str = "its controller has not seen the latest change";

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The condition of this type and status.
pub fn condition<'a>(object: &'a Value, name: &str, status: &str) -> Option<&'a Value> {
    fields::items(&object["status"]["conditions"])
        .iter()
        .find(|it| it["type"] == name && it["status"] == status)
}

/// The reason and message of a condition, an event or a state.
pub fn words(said: &Value) -> String {
    let parts = [text(&said["reason"]), text(&said["message"]).trim()];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ")
}

/// `Ready is False: REASON: MESSAGE`.
pub fn describe(condition: &Value) -> String {
    let stated = format!("{} is {}", text(&condition["type"]), text(&condition["status"]));
    match words(condition) {
        words if words.is_empty() => stated,
        words => format!("{stated}: {words}"),
    }
}

/// The generation that the status as a whole is about. Some controllers write it as a string.
pub fn observed_generation(object: &Value) -> Option<i64> {
    let observed = &object["status"]["observedGeneration"];
    observed.as_i64().or_else(|| observed.as_str()?.parse().ok())
}

/// Whether the status as a whole names an earlier generation.
pub fn is_behind(object: &Value) -> bool {
    observed_generation(object).is_some_and(|observed| Some(observed) < fields::generation(object))
}

/// The generation that a condition is about. Generations begin at 1, so 0 is a field that was left unset.
pub fn named_generation(condition: &Value) -> Option<i64> {
    condition["observedGeneration"].as_i64().filter(|generation| *generation > 0)
}

/// Whether a `condition` of `object` names an earlier generation.
pub fn is_stale(condition: &Value, object: &Value) -> bool {
    named_generation(condition).is_some_and(|named| Some(named) < fields::generation(object))
}

/// When a manager of `part`, which is `f:spec` or `f:status`, last changed the object. By the API server's clock.
pub fn last_write(object: &Value, part: &str) -> Option<Timestamp> {
    let holders = Managed::all(object).filter(|entry| entry.fields().get(part).is_some());
    holders.filter_map(|entry| entry.time().parse().ok()).max()
}

/// Whether no controller has written anything yet. A CRD's defaults can leave empty fields.
pub fn is_blank(status: &Value) -> bool {
    match status {
        Value::Null => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => map.values().all(is_blank),
        Value::String(text) => text.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}
