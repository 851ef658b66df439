//! Masks both sides of a change.

use serde_json::Value;

/// Keeps the keys. Values that differ still differ when masked, or the change would not show.
pub fn mask(mut before: Option<&mut Value>, mut after: Option<&mut Value>, hide: &dyn Fn(&Value) -> Value) {
    let sides = [before.as_deref(), after.as_deref()];
    if sides.iter().flatten().all(|side| side.is_object()) {
        let maps = sides.into_iter().flatten().filter_map(Value::as_object);
        for key in maps.flat_map(|map| map.keys().cloned()).collect::<std::collections::BTreeSet<_>>() {
            mask(
                before.as_mut().and_then(|map| map.get_mut(&key)),
                after.as_mut().and_then(|map| map.get_mut(&key)),
                hide,
            );
        }
        return;
    }
    let needs_mark = before != after && before.as_deref().map(hide) == after.as_deref().map(hide);
    for (side, when) in [(before, " (before)"), (after, " (after)")] {
        if let Some(value) = side {
            *value = hide(value);
            if let (Value::String(text), true) = (value, needs_mark) {
                text.push_str(when);
            }
        }
    }
}
