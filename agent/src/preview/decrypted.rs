//! Masks what came from an encrypted file, in whatever kind of object.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use crate::manifest::{Object, Secrets};
use crate::redact::MASK;

/// These name the object.
const NEVER: [&str; 4] = ["/apiVersion", "/kind", "/metadata/name", "/metadata/namespace"];

struct Places<'a> {
    secrets: &'a Secrets,
    /// Whether a decrypted value is at these keys. List positions do not count: they can shift.
    declared: HashMap<String, bool>,
    /// The caller masks these.
    spared: &'a [&'a str],
}

/// It goes by place, as `before` has older secrets, and the server may respell a value.
pub fn mask(declared: &Object, before: Option<&mut Value>, after: &mut Value, spared: &[&str]) {
    let Some(secrets) = &declared.secrets else { return };
    let mut places = Places { secrets, declared: HashMap::new(), spared };
    places.learn(&declared.value(), "");
    places.mask([before, Some(after)], "");
}

impl Places<'_> {
    fn learn(&mut self, value: &Value, place: &str) {
        match value {
            Value::Object(map) => {
                map.iter().for_each(|(key, inner)| self.learn(inner, &format!("{place}/{key}")))
            }
            Value::Array(items) => items.iter().for_each(|inner| self.learn(inner, place)),
            leaf => *self.declared.entry(place.into()).or_default() |= self.secrets.cover(leaf),
        }
    }

    fn mask(&self, mut sides: [Option<&mut Value>; 2], place: &str) {
        if NEVER.contains(&place) || self.spared.contains(&place) {
            return;
        }
        let present = || sides.iter().flatten();
        let keys: BTreeSet<_> =
            present().filter_map(|it| it.as_object()).flat_map(|it| it.keys().cloned()).collect();
        let length = present().filter_map(|it| it.as_array()).map(Vec::len).max().unwrap_or(0);
        for key in keys {
            self.mask(sides.each_mut().map(|side| side.as_mut()?.get_mut(&key)), &format!("{place}/{key}"));
        }
        for index in 0..length {
            self.mask(sides.each_mut().map(|side| side.as_mut()?.get_mut(index)), place);
        }
        let is_leaf = |value: &&mut Value| !(value.is_object() || value.is_array() || value.is_null());
        let [before, after] = sides.map(|side| side.filter(is_leaf));
        // What the file no longer has may have been encrypted. The server can derive a default from a secret.
        let has_gone = before.is_some() && before != after;
        let is_derived = || after.as_ref().is_some_and(|leaf| self.secrets.cover(leaf));
        let was_secret = before.as_ref().is_some_and(|leaf| self.secrets.cover(leaf));
        if was_secret || self.declared.get(place).copied().unwrap_or_else(|| has_gone || is_derived()) {
            super::mask::mask(before, after, &|_| MASK.into());
        }
    }
}
