//! Reads the metadata of live objects, above all who manages which field.

use jiff::Timestamp;
use serde_json::{Map, Value};

pub fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

pub fn uid(object: &Value) -> &str {
    object["metadata"]["uid"].as_str().unwrap_or_default()
}

pub fn version(object: &Value) -> &str {
    object["metadata"]["resourceVersion"].as_str().unwrap_or_default()
}

pub fn generation(object: &Value) -> Option<i64> {
    object["metadata"]["generation"].as_i64()
}

pub fn created(object: &Value) -> Option<Timestamp> {
    time(&object["metadata"]["creationTimestamp"])
}

pub fn time(field: &Value) -> Option<Timestamp> {
    field.as_str()?.parse().ok()
}

pub fn finalizers(object: &Value) -> impl Iterator<Item = &str> {
    items(&object["metadata"]["finalizers"]).iter().filter_map(Value::as_str)
}

pub fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][key].as_str()
}

pub fn is_terminating(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

/// The items of a JSON list. Anything else has none.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// One entry of `managedFields`.
#[derive(Clone, Copy)]
pub struct Managed<'a>(pub &'a Value);

impl<'a> Managed<'a> {
    pub fn all(object: &'a Value) -> impl Iterator<Item = Self> {
        items(&object["metadata"]["managedFields"]).iter().map(Self)
    }

    pub fn manager(self) -> &'a str {
        self.0["manager"].as_str().unwrap_or_default()
    }

    pub fn is_apply(self) -> bool {
        self.0["operation"] == "Apply"
    }

    pub fn subresource(self) -> Option<&'a str> {
        self.0["subresource"].as_str().filter(|name| !name.is_empty())
    }

    pub fn time(self) -> &'a str {
        self.0["time"].as_str().unwrap_or_default()
    }

    pub fn fields(self) -> &'a Value {
        &self.0["fieldsV1"]
    }

    /// Whether this entry holds the field of `object` at `pointer`, or anything below it.
    pub fn holds(self, object: &Value, pointer: &str) -> bool {
        let mut set = self.fields();
        let mut value = object;
        for (depth, step) in steps(pointer).enumerate() {
            let Some(members) = set.as_object() else { return false };
            if members.is_empty() {
                // An atomic list or map is held as a whole.
                return depth > 0;
            }
            let (member, child) = match value {
                Value::Array(list) => {
                    let Some(item) = step.parse().ok().and_then(|index: usize| list.get(index)) else {
                        return false;
                    };
                    (members.iter().find(|(key, _)| names_item(key, item)).map(|(_, member)| member), item)
                }
                _ => (members.get(&format!("f:{step}")), &value[&step]),
            };
            let Some(member) = member else { return false };
            (set, value) = (member, child);
        }
        true
    }
}

/// The unescaped steps of a JSON pointer.
pub fn steps(pointer: &str) -> impl Iterator<Item = String> {
    pointer.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~"))
}

/// `pointer`, one step further down.
pub fn below(pointer: &str, key: &str) -> String {
    format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"))
}

/// Takes the key or item at `pointer` out of `object`. False if there is none.
pub fn remove(object: &mut Value, pointer: &str) -> bool {
    let parent = pointer.rsplit_once('/').and_then(|(parent, _)| object.pointer_mut(parent));
    match (parent, steps(pointer).last()) {
        (Some(Value::Object(map)), Some(key)) => map.remove(&key).is_some(),
        (Some(Value::Array(list)), Some(index)) => {
            index.parse().ok().filter(|at| *at < list.len()).map(|at| list.remove(at)).is_some()
        }
        _ => false,
    }
}

/// Whether `key`, a member of a field set, stands for this item of a list.
pub fn names_item(key: &str, item: &Value) -> bool {
    match key.split_once(':') {
        Some(("k", keys)) => serde_json::from_str::<Map<String, Value>>(keys)
            .is_ok_and(|keys| keys.iter().all(|(key, value)| item[key] == *value)),
        Some(("v", value)) => serde_json::from_str::<Value>(value).is_ok_and(|value| value == *item),
        _ => false,
    }
}

/// Adds the field set `more` to `set`.
pub fn unite(set: &mut Value, more: &Value) {
    let (Some(set), Some(more)) = (set.as_object_mut(), more.as_object()) else { return };
    for (key, theirs) in more {
        let Some(ours) = set.get_mut(key) else {
            set.insert(key.clone(), theirs.clone());
            continue;
        };
        // An empty set means the field itself, which a set with members spells ".".
        let is_empty = |set: &Value| set.as_object().is_some_and(Map::is_empty);
        let one_is_leaf = is_empty(ours) != is_empty(theirs);
        unite(ours, theirs);
        if one_is_leaf && let Some(members) = ours.as_object_mut() {
            members.insert(".".into(), Value::Object(Map::new()));
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn finds_the_holder_of_a_field() {
        let object =
            json!({"spec": {"selector": {"app": "a"}, "containers": [{"name": "a"}, {"name": "b"}]}});
        let entry = json!({"fieldsV1": {"f:spec": {
            "f:selector": {}, "f:containers": {"k:{\"name\":\"b\"}": {"f:image": {}}}}}});
        for (pointer, held) in [
            ("/spec/selector/app", true),
            ("/spec/containers/1/image", true),
            ("/spec/containers", true),
            ("/spec/containers/0/image", false),
            ("/spec/containers/7", false),
            ("/spec/replicas", false),
        ] {
            assert_eq!(Managed(&entry).holds(&object, pointer), held, "{pointer}");
        }
    }

    #[test]
    fn unites_sets() {
        let mut set = json!({"f:data": {"f:a": {}}, "f:x": {}});
        unite(&mut set, &json!({"f:data": {"f:b": {}}, "f:x": {"f:y": {}}}));
        assert_eq!(set, json!({"f:data": {"f:a": {}, "f:b": {}}, "f:x": {".": {}, "f:y": {}}}));
    }
}
