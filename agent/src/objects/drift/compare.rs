//! Comparisons of JSON trees.

use serde_json::Value;

use crate::cluster::fields::{Managed, below, remove};
use crate::manifest::{Object, ObjectId, normalize};
use crate::objects::adopt::is_ours;
use crate::objects::yielding::is_placeholder;

/// Whether `live` has everything that `wanted` sets, spelled the same.
pub(super) fn contains(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (Value::Object(_), Value::Object(wanted)) => {
            wanted.iter().all(|(key, wanted)| contains(&live[key], wanted))
        }
        (Value::Array(live), Value::Array(wanted)) => {
            live.len() == wanted.len() && live.iter().zip(wanted).all(|(live, wanted)| contains(live, wanted))
        }
        (Value::Null, Value::Object(wanted)) => wanted.is_empty(),
        (Value::Null, Value::Array(wanted)) => wanted.is_empty(),
        _ => live == wanted,
    }
}

/// Whether someone has changed what `object`, a Secret, HelmChart or config, declares. Needs no request.
pub fn is_edited(live: &Value, id: &ObjectId, object: &Object) -> bool {
    let mut body = object.value();
    normalize(&mut body, id);
    object.directives.drift_ignore.iter().for_each(|pointer| _ = remove(&mut body, pointer));
    let mut differing = Vec::new();
    for part in ["data", "spec"].into_iter().filter(|part| body.get(part).is_some()) {
        collect(&live[part], &body[part], &below("", part), &mut differing);
    }
    differing.iter().any(|pointer| {
        let wanted = body.pointer(pointer).filter(|wanted| !wanted.is_null() && !is_placeholder(wanted));
        let found = live.pointer(pointer).unwrap_or(&Value::Null);
        // What a webhook or the published CRD has made of our own write is still ours.
        wanted.is_some_and(|wanted| !contains(found, wanted))
            && !Managed::all(live).any(|entry| is_ours(entry) && entry.holds(live, pointer))
    })
}

/// Whether the field set `held` has every member of `set`.
pub(super) fn covers(held: &Value, set: &Value) -> bool {
    let members = set.as_object().into_iter().flatten().filter(|(key, _)| *key != ".");
    members.into_iter().all(|(key, member)| held.get(key).is_some_and(|held| covers(held, member)))
}

/// JSON pointers to where two objects differ.
pub(super) fn differences(a: &Value, b: &Value) -> Vec<String> {
    let mut found = Vec::new();
    collect(a, b, "", &mut found);
    found
}

fn collect(a: &Value, b: &Value, pointer: &str, found: &mut Vec<String>) {
    match (a, b) {
        _ if a == b || pointer == "/metadata/managedFields" => {}
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => {
            for (index, (a, b)) in a.iter().zip(b).enumerate() {
                collect(a, b, &format!("{pointer}/{index}"), found);
            }
        }
        (Value::Object(_) | Value::Null, Value::Object(map)) if !map.is_empty() => {
            let only_in_a = a.as_object().into_iter().flatten().filter(|(key, _)| !map.contains_key(*key));
            for (key, _) in map.iter().chain(only_in_a) {
                collect(&a[key], &b[key], &below(pointer, key), found);
            }
        }
        _ => found.push(pointer.into()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn points_at_each_difference() {
        for (live, wanted, expected) in [
            (
                json!({"data": {"a": "1", "x/y": "2"}}),
                json!({"data": {"a": "2"}}),
                vec!["/data/a", "/data/x~1y"],
            ),
            (json!({}), json!({"data": {"a": "1"}}), vec!["/data/a"]),
            (json!({"l": [{"a": 1}, {"a": 2}]}), json!({"l": [{"a": 1}, {"a": 3}]}), vec!["/l/1/a"]),
            (json!({"l": [1]}), json!({"l": [1, 2]}), vec!["/l"]),
            (json!({"metadata": {"managedFields": [1]}}), json!({"metadata": {"managedFields": []}}), vec![]),
        ] {
            assert_eq!(differences(&live, &wanted), expected);
        }
    }

    #[test]
    fn defaults_do_not_count_against_containment() {
        let live = json!({"ports": [{"port": 80, "protocol": "TCP"}], "type": "ClusterIP"});
        assert!(contains(&live, &json!({"ports": [{"port": 80}], "labels": {}})));
        assert!(!contains(&live, &json!({"ports": [{"port": 81}]})));
        assert!(!contains(&live, &json!({"ports": []})));
    }
}
