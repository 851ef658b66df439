//! The single values in a tree, and trees that differ from it in some of them. Pure.

use std::fmt;

use serde_json::Value;

use crate::helm::values::is_within;

/// Anything but a map with entries. A list counts as one value, as it is only ever replaced whole.
#[derive(Clone, PartialEq)]
pub struct Leaf {
    pub keys: Vec<String>,
    pub value: Value,
}

impl fmt::Display for Leaf {
    /// As a key of `set`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.keys.iter().map(|key| key.replace('.', "\\.")).collect::<Vec<_>>().join("."))
    }
}

impl Leaf {
    pub fn all(tree: &Value) -> Vec<Self> {
        let mut found = Vec::new();
        for (key, value) in tree.as_object().into_iter().flatten() {
            let inner = Self::all(value);
            let inner =
                if inner.is_empty() { vec![Self { keys: Vec::new(), value: value.clone() }] } else { inner };
            found.extend(inner.into_iter().map(|mut leaf| {
                leaf.keys.insert(0, key.clone());
                leaf
            }));
        }
        found
    }

    pub fn get<'a>(&self, tree: &'a Value) -> Option<&'a Value> {
        self.keys.iter().try_fold(tree, |at, key| at.get(key))
    }

    pub fn is_in(&self, tree: &Value) -> bool {
        self.get(tree).is_some_and(|it| is_within(it, &self.value) && is_within(&self.value, it))
    }

    /// Replaces it in `tree`. `None` removes it, with the maps that it leaves empty.
    pub fn put(&self, tree: &mut Value, value: Option<Value>) {
        put(tree, &self.keys, value);
    }
}

fn put(tree: &mut Value, keys: &[String], value: Option<Value>) {
    let (Some((key, rest)), Some(map)) = (keys.split_first(), tree.as_object_mut()) else { return };
    match (map.get_mut(key), value) {
        (Some(inner), value) if !rest.is_empty() => {
            put(inner, rest, value);
            if inner.as_object().is_some_and(|it| it.is_empty()) {
                map.remove(key);
            }
        }
        (Some(inner), Some(value)) => *inner = value,
        _ => drop(map.remove(key)),
    }
}

/// A value of the same type that a chart is likely to take, and to render differently.
pub fn another(value: &Value) -> Option<Value> {
    Some(match value {
        Value::Bool(flag) => (!flag).into(),
        Value::Number(number) => match number.as_i64() {
            Some(whole) => whole.wrapping_add(1).into(),
            None => (number.as_f64()? + 1.0).into(),
        },
        // It may have to parse as a version or a quantity.
        Value::String(text) => match text.rfind(|c: char| c.is_ascii_digit()) {
            Some(at) => {
                let digit = if text[at..].starts_with('1') { 2 } else { 1 };
                format!("{}{digit}{}", &text[..at], &text[at + 1..]).into()
            }
            // Too long to follow the text by chance, where a chart adds random letters.
            None => format!("{text}xqzjv").into(),
        },
        Value::Array(items) if !items.is_empty() => Value::Array(Vec::new()),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn removing_a_leaf_leaves_no_empty_map() {
        let mut tree = json!({"a": {"b.c": {"d": 1}, "e": {}}, "l": [{"x": 1}]});
        let leaves = Leaf::all(&tree);
        assert_eq!(Vec::from_iter(leaves.iter().map(Leaf::to_string)), [r"a.b\.c.d", "a.e", "l"]);
        leaves[0].put(&mut tree, None);
        leaves[2].put(&mut tree, another(&leaves[2].value));
        assert_eq!(tree, json!({"a": {"e": {}}, "l": []}));
    }
}
