//! Whether two declarations of one object can both be in force. Pure.

use manifestd_manifest::{Object, ObjectId, normalize};
use serde_json::Value;

/// The lists of built-in kinds that the server merges item by item, and the field that names an item.
const MERGED_LISTS: [(&str, &str); 9] = [
    ("containers", "name"),
    ("initContainers", "name"),
    ("env", "name"),
    ("volumes", "name"),
    ("webhooks", "name"),
    ("volumeMounts", "mountPath"),
    ("hostAliases", "ip"),
    ("ports", "containerPort"),
    ("ports", "port"),
];

/// The first field that both set, to different values.
pub fn disagreement(id: &ObjectId, ours: &Object, theirs: &Object) -> Option<String> {
    let [ours, theirs] = [ours, theirs].map(|object| {
        let mut body = object.value();
        normalize(&mut body, id);
        body["apiVersion"].take();
        body
    });
    let is_built_in = !id.group.contains('.') || id.group.ends_with(".k8s.io");
    first_difference("", &ours, &theirs, is_built_in).map(|path| path.trim_start_matches('.').into())
}

fn first_difference(field: &str, ours: &Value, theirs: &Value, is_built_in: bool) -> Option<String> {
    let below = |step: &str, ours, theirs| {
        Some(format!(".{step}{}", first_difference(step, ours, theirs, is_built_in)?))
    };
    match (ours, theirs) {
        _ if ours == theirs || ours.is_null() || theirs.is_null() => None,
        // Selectors are replaced whole.
        (Value::Object(ours), Value::Object(_)) if !field.to_lowercase().ends_with("selector") => {
            ours.iter().find_map(|(key, value)| below(key, value, &theirs[key]))
        }
        (Value::Array(ours), Value::Array(theirs)) if is_built_in => {
            let names_items = |key: &str| ours.iter().chain(theirs).all(|item| !item[key].is_null());
            let Some((_, key)) = MERGED_LISTS.iter().find(|(list, key)| *list == field && names_items(key))
            else {
                return Some(String::new());
            };
            ours.iter().enumerate().find_map(|(at, item)| {
                below(&at.to_string(), item, theirs.iter().find(|other| other[key] == item[key])?)
            })
        }
        _ => Some(String::new()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_shared_fields_must_agree() {
        let named = |name, image| json!({"containers": [{"name": name, "image": image}]});
        for (ours, theirs, expected) in [
            (json!({"data": {"a": "1"}}), json!({"data": {"a": "1", "b": "2"}}), None),
            (json!({"data": {"a": "1"}}), json!({"data": {"a": "2"}}), Some(".data.a")),
            (named("a", "1"), named("b", "2"), None),
            (named("a", "1"), named("a", "2"), Some(".containers.0.image")),
            (json!({"rules": [1]}), json!({"rules": [1, 2]}), Some(".rules")),
            (json!({"selector": {"a": "1"}}), json!({"selector": {"b": "1"}}), Some(".selector")),
        ] {
            assert_eq!(first_difference("", &ours, &theirs, true).as_deref(), expected);
        }
        assert!(first_difference("", &named("a", "1"), &named("b", "1"), false).is_some());
    }
}
