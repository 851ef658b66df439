//! Keeps a change visible when both of its sides are masked. Pure.

use serde_json::Value;

use crate::redact::MASK;

/// One side of a field.
#[derive(Clone, Copy)]
struct Side<'a> {
    actual: &'a Value,
    masked: &'a Value,
}

/// The two `sides` of an object after `mask`. A field that is secret on one side is masked on the other too, and
/// masked values that differ say so.
pub fn masked(sides: [Option<&Value>; 2], mask: impl Fn(&Value) -> Value) -> [Option<Value>; 2] {
    let masked = sides.map(|side| side.map(&mask));
    let ([Some(old), Some(new)], [Some(masked_old), Some(masked_new)]) = (sides, &masked) else {
        return masked;
    };
    let (old, new) = (Side { actual: old, masked: masked_old }, Side { actual: new, masked: masked_new });
    [Some(against(old, new, "before")), Some(against(new, old, "after"))]
}

fn against(own: Side, other: Side, when: &str) -> Value {
    let compare = |masked: &Value, sides: Option<(Side, Side)>| match sides {
        Some((own, other)) => against(own, other, when),
        None => masked.clone(),
    };
    match own.masked {
        Value::Object(map) => {
            let entry =
                |(key, inner): (&String, _)| (key.clone(), compare(inner, own.get(key).zip(other.get(key))));
            map.iter().map(entry).collect()
        }
        Value::Array(items) => {
            let sides = |index| own.get(index).and_then(|item| Some((item, other.counterpart(item, index)?)));
            items.iter().enumerate().map(|(index, item)| compare(item, sides(index))).collect()
        }
        Value::Null => Value::Null,
        _ => {
            let is_secret = other.masked == MASK || own.masked == MASK;
            let shown = if is_secret { MASK.into() } else { own.masked.clone() };
            match shown.as_str() {
                Some(text) if own.actual != other.actual && (is_secret || own.masked == other.masked) => {
                    format!("{text} ({when})").into()
                }
                _ => shown,
            }
        }
    }
}

impl Side<'_> {
    fn get(self, index: impl serde_json::value::Index + Copy) -> Option<Self> {
        Some(Self { actual: self.actual.get(index)?, masked: self.masked.get(index)? })
    }

    /// The item of this list that `item` is a version of. Items that were added before it shift its `index`.
    fn counterpart(self, item: Side, index: usize) -> Option<Self> {
        let items = self.actual.as_array()?;
        let same = items.iter().position(|other| other == item.actual);
        self.get(match item.actual.get("name") {
            Some(name) => same.or_else(|| items.iter().position(|other| other["name"] == *name))?,
            None => same.unwrap_or(index),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_masked_change_shows_and_a_shifted_item_is_none() {
        let mask = |object: &Value| {
            let text = object.to_string().replace("hunter2", MASK).replace("hunter3", MASK);
            serde_json::from_str(&text).unwrap()
        };
        let secret = json!({"name": "a", "value": "hunter2"});
        let added = json!({"name": "b", "value": "plain"});
        let old = json!({"same": "hunter2", "edited": "hunter2", "moved": "literal", "env": [secret]});
        let new = json!({"same": "hunter2", "edited": "hunter3", "moved": "hunter3", "env": [added, secret]});
        let shown = |when: &str, env: Value| {
            let changed = format!("{MASK} ({when})");
            Some(json!({"same": MASK, "edited": changed, "moved": changed, "env": env}))
        };
        let secret = mask(&secret);
        assert_eq!(
            masked([Some(&old), Some(&new)], mask),
            [shown("before", json!([secret])), shown("after", json!([added, secret]))]
        );
    }
}
