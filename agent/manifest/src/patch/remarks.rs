//! What a merge does that its author may not have meant.

use std::collections::HashMap;

use serde_json::Value;

use crate::leaf_text;
use crate::text::{brief, printable, some_of};

/// The fields by which the entries of a list are commonly known.
const NAMING: [&str; 7] = ["/name", "/metadata/name", "/id", "/alert", "/record", "/host", "/port"];

#[derive(Debug, Clone, PartialEq)]
pub enum Remark {
    /// The list at `place` was replaced whole, by one that lacks the entries of these `names`.
    Drops { place: String, names: Vec<Value> },
    /// In an `env`, the value of `name` refers to `later`, which comes after it.
    Unexpanded { name: Value, later: Value },
}

impl Remark {
    /// Quotes no name that `is_secret`.
    pub fn describe(&self, is_secret: impl Fn(&Value) -> bool) -> String {
        let show = |name: &Value| {
            if is_secret(name) { "[redacted]".to_owned() } else { brief(&printable(&leaf_text(name)), 100) }
        };
        match self {
            Self::Drops { place, names } => format!(
                "the list {} is replaced whole, which drops {}; repeat in spec.merge what is to stay, or use spec.json",
                brief(&printable(place), 200),
                some_of(names.iter().map(show), 10)
            ),
            Self::Unexpanded { name, later } => format!(
                "the variable {} refers to {}, which comes after it in env and so is not expanded; move it with \
                 spec.json",
                show(name),
                show(later)
            ),
        }
    }
}

/// Adds a remark for each list of `old` that loses named entries in `new`. `place` is where both stand.
pub fn find_drops(old: &Value, new: &Value, place: &str, remarks: &mut Vec<Remark>) {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            for (key, inner) in old.iter().filter(|(_, inner)| inner.is_object() || inner.is_array()) {
                if let Some(new) = new.get(key) {
                    find_drops(inner, new, &format!("{place}.{key}"), remarks);
                }
            }
        }
        (Value::Array(old), Value::Array(new)) => {
            let mut by_name = HashMap::<_, Vec<_>>::new();
            for entry in new {
                by_name.entry(name_of(entry)).or_default().push(entry);
            }
            let mut names = Vec::new();
            for entry in old {
                let Some(name) = name_of(entry) else { continue };
                match by_name.get(&Some(name)).map(Vec::as_slice) {
                    Some([kept]) => find_drops(entry, kept, &format!("{place}[]"), remarks),
                    Some(_) => {}
                    None => names.push(name.clone()),
                }
            }
            if !names.is_empty() {
                remarks.push(Remark::Drops { place: place.into(), names });
            }
        }
        _ => {}
    }
}

fn name_of(entry: &Value) -> Option<&Value> {
    NAMING.iter().filter_map(|pointer| entry.pointer(pointer)).find(|it| it.is_string() || it.is_number())
}
