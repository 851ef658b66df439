//! Sets of fields, and the operations on objects that server-side apply is made of.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use serde_json::{Map, Value};

use super::members;
use super::schema::{List, Schema};

/// Goes before each step of a path. It sorts first, so all that lies below a path follows it directly.
const STEP: char = '\0';
/// Every object has it, so nobody owns it and no apply removes it.
const METADATA: &str = "\0f:metadata";

/// Paths whose steps are spelled as in `fieldsV1`: `f:NAME`, `k:{KEYS}` or `v:VALUE`.
#[derive(Clone, Default, PartialEq)]
pub struct Fields(pub BTreeSet<String>);

impl Fields {
    pub fn decode(tree: &Value) -> Self {
        fn walk(tree: &Value, path: &str, paths: &mut BTreeSet<String>) {
            for (step, below) in members(tree).filter(|(step, _)| *step != ".") {
                let path = join(path, step);
                walk(below, &path, paths);
                if members(below).next().is_none() || below.get(".").is_some() {
                    paths.insert(path);
                }
            }
        }
        let mut fields = Self::default();
        walk(tree, "", &mut fields.0);
        fields
    }

    pub fn encode(&self) -> Value {
        let empty = || Value::Object(Map::new());
        let mut tree = empty();
        for path in &self.0 {
            let place = steps(path).fold(&mut tree, |tree, step| &mut tree[step]);
            *place = empty();
            if self.has_below(path) {
                place["."] = empty();
            }
        }
        tree
    }

    /// What a manager comes to own by applying `config`.
    pub fn set_by(config: &Value, schema: &Schema) -> Self {
        fn walk(value: &Value, schema: &Schema, path: &str, paths: &mut BTreeSet<String>) {
            for (step, (part, schema)) in parts(value, schema).unwrap_or_default() {
                let (path, known) = (join(path, &step), paths.len());
                walk(part, schema, &path, paths);
                let is_leaf = paths.len() == known;
                if (is_leaf || value.is_array()) && path != METADATA {
                    paths.insert(path);
                }
            }
        }
        let mut fields = Self::default();
        walk(config, schema, "", &mut fields.0);
        fields
    }

    fn has_below(&self, path: &str) -> bool {
        let next = self.0.range::<str, _>((Bound::Excluded(path), Bound::Unbounded)).next();
        next.and_then(|next| next.strip_prefix(path)).is_some_and(|rest| rest.starts_with(STEP))
    }

    /// Whether it has `path`, or anything below it.
    pub fn reaches(&self, path: &str) -> bool {
        self.0.contains(path) || self.has_below(path)
    }

    pub fn subtract(&mut self, other: &Self) {
        self.0.retain(|path| !other.0.contains(path));
    }
}

/// How two versions of an object differ.
#[derive(Default)]
pub struct Difference {
    /// Added or modified.
    pub changed: Fields,
    pub removed: Fields,
}

impl Difference {
    pub fn between(old: &Value, new: &Value, schema: &Schema) -> Self {
        let mut difference = Self::default();
        difference.walk(Some(old), Some(new), schema, String::new());
        difference.changed.0.remove(METADATA);
        difference
    }

    fn walk(&mut self, old: Option<&Value>, new: Option<&Value>, schema: &Schema, path: String) {
        let [old_parts, new_parts] = [old, new].map(|value| parts(value?, schema));
        let stays_a_container = old_parts.is_some() && new_parts.is_some();
        let mut old_parts = old_parts.unwrap_or_default();
        for (step, (new, schema)) in new_parts.unwrap_or_default() {
            let old = old_parts.remove(&step).map(|(old, _)| old);
            if old != Some(new) {
                self.walk(old, Some(new), schema, join(&path, &step));
            }
        }
        for (step, (old, schema)) in old_parts {
            self.walk(Some(old), None, schema, join(&path, &step));
        }
        if new.is_none() {
            self.removed.0.insert(path);
        } else if !stays_a_container {
            self.changed.0.insert(path);
        }
    }
}

fn join(path: &str, step: &str) -> String {
    let mut joined = String::with_capacity(path.len() + 1 + step.len());
    joined.push_str(path);
    joined.push(STEP);
    joined.push_str(step);
    joined
}

fn steps(path: &str) -> impl Iterator<Item = &str> {
    path.split(STEP).skip(1)
}

/// As in the message of a conflict: `.spec.ports[port=80]`.
pub fn describe(path: &str) -> String {
    let describe_step = |step: &str| match step.split_at_checked(2) {
        Some(("k:", keys)) => {
            let keys: Value = serde_json::from_str(keys).unwrap_or_default();
            let keys: Vec<_> = members(&keys).map(|(name, value)| format!("{name}={value}")).collect();
            format!("[{}]", keys.join(","))
        }
        Some(("v:", value)) => format!("[={value}]"),
        _ => format!(".{}", step.trim_start_matches("f:")),
    };
    steps(path).map(describe_step).collect()
}

/// The parts of `value` that can have owners of their own, by step. `None` if it is owned as a whole.
fn parts<'a>(value: &'a Value, schema: &'a Schema) -> Option<BTreeMap<String, (&'a Value, &'a Schema)>> {
    match value {
        Value::Object(map) if !schema.is_atomic_map => {
            let fields = map.iter().map(|(name, part)| (name, part, schema.field(name)));
            let owned = fields.filter(|(_, _, schema)| !schema.is_unowned);
            Some(owned.map(|(name, part, schema)| (["f:", name].concat(), (part, schema))).collect())
        }
        Value::Array(list) if !matches!(schema.list, List::Atomic) => {
            Some(list.iter().map(|item| (item_step(item, schema), (item, schema.element()))).collect())
        }
        _ => None,
    }
}

fn item_step(item: &Value, list: &Schema) -> String {
    match &list.list {
        List::Keyed(keys) => {
            let keys = keys.iter().map(|key| (key.clone(), list.element().value_of(item, key).clone()));
            format!("k:{}", Value::Object(keys.collect()))
        }
        List::Set | List::Atomic => format!("v:{item}"),
    }
}

/// Lays `config` over `live`.
pub fn merge(live: &mut Value, config: Value, schema: &Schema) {
    match (live, config) {
        (Value::Object(_), Value::Null) if !schema.is_atomic_map => {}
        (Value::Object(live), Value::Object(config)) if !schema.is_atomic_map => {
            for (name, part) in config {
                let schema = schema.field(&name);
                merge(live.entry(name).or_insert(Value::Null), part, schema);
            }
        }
        (Value::Array(live), Value::Array(config)) if !matches!(schema.list, List::Atomic) => {
            merge_items(live, config, schema);
        }
        (live, config) => *live = config,
    }
}

/// The items of `config` come in its order. Those of others keep their places.
fn merge_items(live: &mut Vec<Value>, config: Vec<Value>, schema: &Schema) {
    let live_steps: Vec<_> = live.iter().map(|item| item_step(item, schema)).collect();
    let (mut places, mut merged) = (Vec::new(), Vec::new());
    for item in config {
        let step = item_step(&item, schema);
        let place = live_steps.iter().position(|other| *other == step).unwrap_or_else(|| {
            live.push(Value::Null);
            live.len() - 1
        });
        let mut twin = live[place].take();
        merge(&mut twin, item, schema.element());
        places.push(place);
        merged.push(twin);
    }
    places.sort_unstable();
    for (place, item) in places.into_iter().zip(merged) {
        live[place] = item;
    }
}

/// Removes the field at `path` unless it `is_owned`, along with each parent that has nothing owned left in it.
pub fn remove_unowned(object: &mut Value, schema: &Schema, path: &str, is_owned: impl Fn(&str) -> bool) {
    let (mut value, mut schema, mut end) = (object, schema, 0);
    for step in steps(path) {
        end += 1 + step.len();
        let stays = path[..end] == *METADATA || is_owned(&path[..end]);
        match value {
            Value::Object(map) => {
                let name = step.strip_prefix("f:").unwrap_or(step);
                if !stays {
                    map.remove(name);
                }
                let Some(part) = map.get_mut(name) else { return };
                (value, schema) = (part, schema.field(name));
            }
            Value::Array(list) => {
                let Some(place) = list.iter().position(|item| item_step(item, schema) == step) else {
                    return;
                };
                if !stays {
                    list.remove(place);
                    return;
                }
                (value, schema) = (&mut list[place], schema.element());
            }
            _ => return,
        }
    }
}
