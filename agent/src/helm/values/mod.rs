//! Merges a chart's layers of values into one tree, which reaches helm in a private file.

mod integers;
pub use integers::retyping_template;
pub mod set;
pub mod syntax;

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::{Map, Value};

use self::set::Path;
use crate::manifest;
use crate::runtime::{Failure, Result, StatusReason};

/// Values, so no `Debug`.
#[derive(Clone, Serialize)]
pub struct Values {
    tree: Value,
    /// Where `set` put an integer. Helm reads every other number as a float.
    integers: Vec<Path>,
    /// What came from Secrets whose updates are ignored. Null if the chart names none.
    #[serde(skip)]
    unwatched: Value,
}

impl Default for Values {
    fn default() -> Self {
        Self { tree: Value::Object(Map::new()), integers: Vec::new(), unwatched: Value::Null }
    }
}

impl Values {
    pub fn tree(&self) -> &Value {
        &self.tree
    }

    /// Other values, with integers in the same places.
    pub fn with_tree(&self, tree: Value) -> Self {
        let tree = if tree.is_object() { tree } else { Value::Object(Map::new()) };
        Self { tree, integers: self.integers.clone(), unwatched: Value::Null }
    }

    pub fn file(&self) -> bytes::Bytes {
        yaml_file(&self.tree).into()
    }

    /// Lays `layer` over what is there, as `helm --values` does.
    pub fn merge(&mut self, layer: Value) {
        merge(&mut self.tree, layer);
    }

    /// Says that a change to what `layer` sets is no reason to upgrade.
    pub fn ignore_updates(&mut self, layer: Value) {
        merge(&mut self.unwatched, layer);
    }

    /// Where the values that a release has `stored` are others, in the syntax of `set`.
    pub fn differing_keys(&self, stored: &Value) -> Vec<String> {
        let (mut found, none) = (Vec::new(), Value::Object(Map::new()));
        let stored = if stored.is_null() { &none } else { stored };
        find_differences([&self.tree, stored, &self.unwatched], "", &mut found);
        found
    }

    /// Whether a release that has `stored` got exactly these values.
    pub fn are_stored_as(&self, stored: &Value) -> bool {
        Self { unwatched: Value::Null, ..self.clone() }.differing_keys(stored).is_empty()
    }

    /// Like `are_stored_as`, for a release that was deployed some time ago.
    pub fn could_have_been_stored_as(&self, stored: &Value) -> bool {
        if self.unwatched.is_null() {
            return self.differing_keys(stored).is_empty();
        }
        // A Secret whose updates are ignored may then have added or replaced anything, but removed no top-level key.
        let mut entries = self.tree.as_object().into_iter().flatten();
        entries.all(|(key, value)| stored.get(key).is_some() || self.unwatched.get(key) == Some(value))
    }

    /// Lays an entry of `spec.set` over what is there.
    pub fn set(&mut self, key: &str, value: &Value) -> Result<()> {
        self.put(key, Ok(set::typed(value)))
    }

    /// Like `set`, for a value as some syntax has read it.
    pub fn put(&mut self, key: &str, value: Result<Value, &'static str>) -> Result<()> {
        let invalid = |cause| {
            Failure::invalid(StatusReason::InvalidValues, format!("the key {key:?} in spec.set {cause}"))
        };
        let path = Path::parse(key).map_err(invalid)?;
        let value = value.map_err(invalid)?;
        path.find_integers(&value, &mut self.integers);
        merge(path.make(&mut self.tree).map_err(invalid)?, value);
        Ok(())
    }

    /// The integers of `set` that no later entry replaced.
    pub fn integers(&self) -> impl Iterator<Item = (&Path, i64)> {
        self.integers.iter().filter_map(|path| Some((path, path.get(&self.tree)?.as_i64()?)))
    }
}

/// JSON that is also YAML. It ends in a newline: Helm 4.0 to 4.2.4 drops a last line without one, if its length is a
/// multiple of 4096.
pub fn yaml_file(tree: &Value) -> Vec<u8> {
    [&crate::cluster::encode(tree)[..], b"\n"].concat()
}

fn find_differences([wanted, stored, unwatched]: [&Value; 3], path: &str, found: &mut Vec<String>) {
    let keys = [wanted, stored].into_iter().filter_map(Value::as_object).flat_map(Map::keys);
    for key in keys.collect::<BTreeSet<_>>() {
        let path = format!("{path}{}", key.replace('.', "\\."));
        match (wanted.get(key), stored.get(key)) {
            (Some(a @ Value::Object(_)), Some(b @ Value::Object(_))) => {
                find_differences([a, b, &unwatched[key]], &format!("{path}."), found)
            }
            (Some(a), Some(b)) if is_within(a, b) && is_within(b, a) => {}
            (Some(a), _) if unwatched.get(key) == Some(a) => {}
            _ => found.push(path),
        }
    }
}

/// Whether `whole` has all that `part` sets. Helm stores numbers as floats.
pub fn is_within(part: &Value, whole: &Value) -> bool {
    match (part, whole) {
        (Value::Object(part), Value::Object(_) | Value::Null) => {
            part.iter().all(|(key, value)| is_within(value, &whole[key]))
        }
        (Value::Array(part), Value::Array(whole)) => {
            part.len() == whole.len() && part.iter().zip(whole).all(|(a, b)| is_within(a, b))
        }
        (Value::Number(part), Value::Number(whole)) => {
            // serde_json can read a float of 17 digits a last bit off.
            let [part, whole] = [part, whole].map(|number| number.as_f64().unwrap_or_default());
            (part - whole).abs() <= part.abs() * 2.0 * f64::EPSILON
        }
        _ => part == whole,
    }
}

/// Reads one layer. `name` says where it came from.
pub fn parse(name: &str, text: &[u8]) -> Result<Value> {
    let invalid =
        |cause| Failure::invalid(StatusReason::InvalidValues, format!("{name} is not valid YAML: {cause}"));
    let text = str::from_utf8(text).map_err(|_| invalid("it is not UTF-8".into()))?;
    let documents = manifest::documents(text.trim_start_matches('\u{feff}'))
        .map_err(|error| invalid(error.to_string()))?;
    let mut layer = Value::Object(Map::new());
    for document in documents {
        merge(&mut layer, structured(name, document)?);
    }
    Ok(layer)
}

/// Checks that a layer is a map.
pub fn structured(name: &str, layer: Value) -> Result<Value> {
    match layer {
        Value::Null => Ok(Value::Object(Map::new())),
        Value::Object(_) => Ok(layer),
        _ => Err(Failure::invalid(StatusReason::InvalidValues, format!("{name} must be a map of values"))),
    }
}

/// Top-level keys that look like paths. Helm takes them literally, so they most likely do nothing. But charts do have
/// keys that are named after a file, such as `grafana.ini`, or after a label.
pub fn dotted_keys(layer: &Value) -> impl Iterator<Item = &String> {
    const EXTENSIONS: [&str; 18] = [
        "alloy",
        "cfg",
        "cnf",
        "conf",
        "hcl",
        "html",
        "ini",
        "js",
        "json",
        "lua",
        "pem",
        "properties",
        "py",
        "sh",
        "toml",
        "xml",
        "yaml",
        "yml",
    ];
    let is_path = |key: &&String| {
        key.rsplit_once('.').is_some_and(|(_, last)| !EXTENSIONS.contains(&last) && !key.contains('/'))
    };
    layer.as_object().into_iter().flat_map(Map::keys).filter(is_path)
}

pub fn merge(below: &mut Value, above: Value) {
    match (below, above) {
        (Value::Object(below), Value::Object(above)) => {
            for (key, value) in above {
                merge(below.entry(key).or_insert(Value::Null), value);
            }
        }
        (below, above) => *below = above,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn maps_merge_and_all_else_replaces() {
        let mut values = Values::default();
        values.merge(parse("a", b"m: {a: 1, b: 2}\nl: [{x: 1, z: 2}, 2]\nk: 1\n---\nd: 1").unwrap());
        values.merge(parse("b", b"m: {b: 3}\nk: null").unwrap());
        values.set("l[0].x", &json!(5)).unwrap();
        values.set("m", &json!({"c": [7]})).unwrap();
        let expected =
            json!({"m": {"a": 1, "b": 3, "c": [7]}, "l": [{"x": 5, "z": 2}, 2], "k": null, "d": 1});
        assert_eq!(values.tree(), &expected);
        let integers: Vec<_> = values.integers().map(|(path, number)| format!("{path}={number}")).collect();
        assert_eq!(integers, ["l[0].x=5", "m.c[0]=7"]);
    }

    #[test]
    fn differences_are_named_by_key() {
        let mut values = Values::default();
        assert!(values.differing_keys(&Value::Null).is_empty());
        values.merge(json!({"n": 1.0, "m": {"a.b": 1, "same": [{"x": 1}]}, "none": null, "seed": "new"}));
        values.ignore_updates(json!({"seed": "new"}));
        let stored = json!({"n": 1, "m": {"a.b": "1", "same": [{"x": 1}], "extra": 1}, "seed": "old"});
        assert_eq!(values.differing_keys(&stored), [r"m.a\.b", "m.extra", "none"]);
    }

    #[test]
    fn only_an_unwatched_secret_excuses_other_stored_values() {
        let with = |unwatched: Option<Value>| {
            let mut values = Values::default();
            values.merge(json!({"size": 1, "db": {"host": "a"}}));
            if let Some(layer) = unwatched {
                values.merge(layer.clone());
                values.ignore_updates(layer);
            }
            values
        };
        let seed = || Some(json!({"seed": "new"}));
        for (unwatched, stored, is_exact, is_possible) in [
            (None, json!({"size": 1.0, "db": {"host": "a"}}), true, true),
            (None, json!({"size": 1, "db": {"host": "b"}}), false, false),
            (None, Value::Null, false, false),
            (seed(), json!({"size": 1, "db": {"host": "a"}, "seed": "new"}), true, true),
            (seed(), json!({"size": 1, "db": {"host": "a"}}), false, true),
            (Some(json!({})), json!({"size": 2, "db": null, "seed": "deleted"}), false, true),
            (seed(), json!({"size": 1}), false, false),
            (Some(json!({"size": 1, "db": {"user": "b"}})), Value::Null, false, false),
        ] {
            let values = with(unwatched);
            assert_eq!(values.are_stored_as(&stored), is_exact, "{stored}");
            assert_eq!(values.could_have_been_stored_as(&stored), is_possible, "{stored}");
        }
    }

    #[test]
    fn any_float_equals_its_stored_form() {
        for step in 1..5000 {
            let number = json!(f64::from(step).sqrt() * 10_f64.powi(step % 60 - 30));
            let stored: Value = serde_json::from_str(&number.to_string()).unwrap();
            assert!(is_within(&number, &stored), "{number} and {stored}");
        }
        assert!(!is_within(&json!(1_000_000_000_000_i64), &json!(1_000_000_000_001_i64)));
    }

    #[test]
    fn a_bad_layer_is_named_and_not_quoted() {
        for text in ["a: [hunter2", "hunter2", "a: *hunter2", "a: !!int hunter2"] {
            let message = parse("the layer", text.as_bytes()).unwrap_err().message;
            assert!(message.starts_with("the layer") && !message.contains("hunter2"), "{message}");
        }
    }
}
