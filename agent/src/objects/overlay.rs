//! Lays a manifest over a live object, as server-side apply would, and tells what else the result has. Pure.

use serde_json::{Map, Value, json};

use crate::cluster::fields::{self, Managed, below};

/// A field or list item that the live object has and the manifest does not.
#[derive(Debug, Clone, PartialEq)]
pub struct Extra {
    /// Into [`Overlay::merged`].
    pub pointer: String,
    /// An earlier manifest set it, and nobody else has.
    pub is_dropped: bool,
}

impl Extra {
    pub fn parent(&self) -> &str {
        self.pointer.rsplit_once('/').map_or("", |(parent, _)| parent)
    }
}

pub struct Overlay {
    /// In its lists, the manifest's items come first.
    merged: Value,
    pub extras: Vec<Extra>,
}

/// The field sets at one place of an object.
#[derive(Clone, Copy)]
struct Sets<'a> {
    ours: &'a Value,
    others: &'a Value,
}

impl<'a> Sets<'a> {
    fn of_field(self, key: &str) -> Self {
        let member = format!("f:{key}");
        Self { ours: &self.ours[&member], others: &self.others[&member] }
    }

    fn of_item(self, item: &Value) -> Self {
        let member = |set: &'a Value| {
            let found = set.as_object().into_iter().flatten().find(|(key, _)| fields::names_item(key, item));
            found.map_or(&Value::Null, |(_, member)| member)
        };
        Self { ours: member(self.ours), others: member(self.others) }
    }

    /// The fields that tell the items of a list apart; none for a set of values. `None` if the list is one whole.
    fn item_keys(self) -> Option<Vec<String>> {
        let members = [self.ours, self.others].into_iter().filter_map(Value::as_object).flatten();
        members.into_iter().find_map(|(member, _)| match member.split_once(':')? {
            ("k", keys) => {
                Some(serde_json::from_str::<Map<_, _>>(keys).ok()?.into_iter().map(|(key, _)| key).collect())
            }
            ("v", _) => Some(Vec::new()),
            _ => None,
        })
    }

    fn extra(self, pointer: String) -> Extra {
        Extra { pointer, is_dropped: !self.ours.is_null() && self.others.is_null() }
    }
}

impl Overlay {
    pub fn of(live: &Value, body: &Value, manager: &str) -> Self {
        let mut ours = json!({});
        let mut others = json!({});
        let mut extras = Vec::new();
        for entry in Managed::all(live) {
            let is_ours = entry.manager() == manager && entry.is_apply();
            fields::unite(if is_ours { &mut ours } else { &mut others }, entry.fields());
        }
        let merged = lay(live, body, Sets { ours: &ours, others: &others }, "", &mut extras);
        Self { merged, extras }
    }

    /// Whether `body` has a `{}` or `[]` where an earlier one had content. Applying that leaves null.
    pub fn empties(&self, body: &Value) -> bool {
        let is_emptied = |extra: &Extra| body.pointer(extra.parent()).is_some_and(is_empty);
        self.extras
            .iter()
            .any(|extra| extra.is_dropped && !extra.pointer.starts_with("/metadata/") && is_emptied(extra))
    }

    /// Without what the manifest has dropped, and without `gone`.
    pub fn without(&self, gone: &[&Extra]) -> Value {
        let mut object = self.merged.clone();
        // Backwards, so that no index shifts.
        for extra in self.extras.iter().rev().filter(|extra| extra.is_dropped || gone.contains(extra)) {
            fields::remove(&mut object, &extra.pointer);
        }
        object
    }
}

fn lay(live: &Value, body: &Value, sets: Sets, at: &str, extras: &mut Vec<Extra>) -> Value {
    match (live, body, sets.item_keys()) {
        (Value::Object(found), Value::Object(wanted), _) => {
            let mut merged = found.clone();
            for (key, value) in wanted.iter().filter(|(_, value)| !value.is_null()) {
                merged
                    .insert(key.clone(), lay(&live[key], value, sets.of_field(key), &below(at, key), extras));
            }
            let rest = found.keys().filter(|key| body[key].is_null());
            extras.extend(rest.map(|key| sets.of_field(key).extra(below(at, key))));
            merged.into()
        }
        (Value::Array(found), Value::Array(wanted), Some(keys)) => {
            let (mut rest, mut merged): (Vec<_>, Vec<_>) = (found.iter().collect(), Vec::new());
            for item in wanted {
                // A key that the manifest leaves out has its default.
                let is_it = |other: &&Value| {
                    (!keys.is_empty() || *other == item)
                        && keys.iter().all(|key| item[key].is_null() || item[key] == other[key])
                };
                let twin = rest.iter().position(is_it).map_or(&Value::Null, |index| rest.remove(index));
                merged.push(lay(twin, item, sets.of_item(twin), &format!("{at}/{}", merged.len()), extras));
            }
            for item in rest {
                extras.push(sets.of_item(item).extra(format!("{at}/{}", merged.len())));
                merged.push(item.clone());
            }
            merged.into()
        }
        _ => body.clone(),
    }
}

fn is_empty(value: &Value) -> bool {
    value.as_object().is_some_and(Map::is_empty) || value.as_array().is_some_and(Vec::is_empty)
}

/// Whether there is a `{}` or `[]` anywhere in it.
pub fn has_empty(value: &Value) -> bool {
    let mut parts = value.as_object().into_iter().flat_map(Map::values).chain(fields::items(value));
    is_empty(value) || parts.any(has_empty)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn live() -> Value {
        let ours = json!({"f:spec": {"f:limits": {"f:most": {}}, "f:ports": {"k:{\"port\":1}": {}}}});
        let theirs = json!({"f:spec": {"f:ports": {"k:{\"port\":81}": {".": {}}}}});
        json!({
            "metadata": {"managedFields": [
                {"manager": "me", "operation": "Apply", "fieldsV1": ours},
                {"manager": "kubectl", "operation": "Update", "fieldsV1": theirs},
            ]},
            "spec": {"limits": {"most": 1}, "args": ["a", "b"], "ports": [{"port": 81}, {"port": 1, "auto": 2}]},
        })
    }

    #[test]
    fn keyed_lists_merge_and_dropped_fields_go() {
        let body = json!({"spec": {"limits": {}, "args": ["c"], "ports": [{"port": 80}, {"port": 1}]}});
        let overlay = Overlay::of(&live(), &body, "me");
        assert!(overlay.empties(&body));
        let ports = json!([{"port": 80}, {"port": 1, "auto": 2}, {"port": 81}]);
        assert_eq!(overlay.without(&[])["spec"], json!({"limits": {}, "args": ["c"], "ports": ports}));
        let all: Vec<_> = overlay.extras.iter().collect();
        assert_eq!(overlay.without(&all), body);
    }

    #[test]
    fn what_others_put_into_an_empty_map_is_not_dropped() {
        let body = json!({"spec": {"limits": {}}});
        assert!(!Overlay::of(&live(), &body, "someone else").empties(&body));
    }
}
