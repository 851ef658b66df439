//! An object as a diff shows it: without bookkeeping, and without secrets.

use serde_json::Value;

use super::mask::mask;
use super::{contrast, decrypted};
use crate::helm::secrecy::PlainValues;
use crate::manifest::{
    DECRYPTED, Object, PATCHES_POINTER, decrypted_in, documents, kinds, leaves, object_of,
};
use crate::redact::{MASK, Redactor, SecretFields, credentials};

/// k3s keeps a packed copy of the whole object here, secrets included.
const PACKED_COPY: &str = "objectset.rio.cattle.io/applied";
const VALUES_TEXT: &str = "/spec/valuesContent";
const CHART_VALUES: [&str; 3] = [VALUES_TEXT, "/spec/values", "/spec/set"];
const CHART_PATCHES: &str = "/metadata/annotations/manifestd.io~1patches";

pub struct Sides {
    pub before: Option<Value>,
    pub after: Value,
}

/// Just the object, for `render` and `check`.
pub fn masked(declared: &Object, value: Value, plain: &PlainValues) -> Value {
    sides(declared, None, value, plain).after
}

/// `after` is what the server would make of `declared`. Of a chart's values, only the `plain` ones are shown:
/// it takes a rendering to know that a value reaches no Secret.
pub fn sides(declared: &Object, before: Option<Value>, after: Value, plain: &PlainValues) -> Sides {
    let has_secret_patches = before.iter().chain([&after]).any(has_secret_patches);
    let (mut before, mut after) = (before.map(tidy), tidy(after));
    let SecretFields { values, urls } = SecretFields::of(&declared.kind);
    decrypted::mask(declared, before.as_mut(), &mut after, &[values, &[CHART_PATCHES]].concat());
    let patches = if has_secret_patches || declared.secrets.is_some() { &[CHART_PATCHES][..] } else { &[] };
    for pointer in values.iter().chain(urls).chain(patches) {
        let mut sides = [before.as_mut().and_then(|it| it.pointer_mut(pointer)), after.pointer_mut(pointer)];
        // In a text that was encrypted, the keys are secret too.
        let was_encrypted = |text: &&mut Value| declared.secrets.as_ref().is_some_and(|it| it.cover(text));
        let has_keys = *pointer == VALUES_TEXT && !sides.iter().flatten().any(was_encrypted);
        if has_keys && mask_within(&mut sides, plain).is_some() {
            continue;
        }
        let [before, after] = sides;
        if urls.contains(pointer) {
            mask(before, after, &without_login);
        } else if CHART_VALUES.contains(pointer) {
            mask(before, after, &|value| unless_plain(value, plain));
        } else {
            mask(before, after, &|_| MASK.into());
        }
    }
    let [before, after] =
        contrast::masked([before.as_ref(), Some(&after)], |object| without_credentials(object.clone()));
    Sides { before, after: after.unwrap_or_default() }
}

/// Whether the patches that a HelmChart carries were encrypted, maybe on another server, or are for a Secret.
fn has_secret_patches(chart: &Value) -> bool {
    let Some(patches) = chart.pointer(CHART_PATCHES).and_then(Value::as_str) else { return false };
    let patches: Vec<Value> = serde_json::from_str(patches).unwrap_or_default();
    decrypted_in(chart).is_some_and(|marks| !marks.below(PATCHES_POINTER).is_empty())
        || patches.iter().any(|patch| patch["spec"]["target"]["kind"] == kinds::SECRET.kind)
        || !credentials::in_object(&patches.into()).is_empty()
}

/// Masks what the keys and URLs in `object` give away as credentials.
pub fn without_credentials(mut object: Value) -> Value {
    // A schema only describes them.
    if object["kind"] == kinds::CRD.kind {
        return object;
    }
    let named = credentials::in_object(&object);
    let mut masked = Vec::new();
    for (pointer, leaf) in leaves(&object) {
        let Some(text) = leaf.as_str().filter(|text| !text.starts_with(MASK)) else { continue };
        let mut parts = credentials::in_text(text);
        parts.retain(|part| !text[part.clone()].starts_with(MASK));
        if named.cover(&pointer) {
            masked.push((pointer, MASK.to_owned()));
        } else if !parts.is_empty() {
            masked.push((pointer, credentials::replace(text, &parts, |_| MASK.into())));
        }
    }
    for (pointer, text) in masked {
        if let Some(leaf) = object.pointer_mut(&pointer) {
            *leaf = text.into();
        }
    }
    object
}

fn unless_plain(value: &Value, plain: &PlainValues) -> Value {
    match value {
        Value::Object(map) => {
            map.iter().map(|(key, inner)| (key.clone(), unless_plain(inner, plain))).collect()
        }
        _ if leaves(value).iter().all(|(_, leaf)| plain.contains(leaf)) => value.clone(),
        _ => MASK.into(),
    }
}

/// Masks the values in two YAML texts, and keeps their keys. `None` unless each is one mapping.
fn mask_within(texts: &mut [Option<&mut Value>; 2], plain: &PlainValues) -> Option<()> {
    let tree = |text: &Option<&mut Value>| match text {
        Some(text) => match <[_; 1]>::try_from(documents(text.as_str()?).ok()?) {
            Ok([tree @ Value::Object(_)]) => Some(Some(tree)),
            _ => None,
        },
        None => Some(None),
    };
    let (mut before, mut after) = (tree(&texts[0])?, tree(&texts[1])?);
    let is_respelled = before == after && texts[0] != texts[1];
    mask(before.as_mut(), after.as_mut(), &|value| unless_plain(value, plain));
    for (text, (tree, when)) in texts.iter_mut().zip([(before, "before"), (after, "after")]) {
        let remark = if is_respelled { format!("# comments and layout ({when})\n") } else { String::new() };
        if let Some(text) = text {
            **text = (remark + &serde_yaml::to_string(&tree).unwrap_or_default()).into();
        }
    }
    Some(())
}

fn tidy(mut object: Value) -> Value {
    if let Some(annotations) = object.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut) {
        annotations.remove(PACKED_COPY);
        annotations.remove(DECRYPTED);
        annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
    }
    object_of(&object).map_or(object, |object| object.value())
}

fn without_login(url: &Value) -> Value {
    let (url, mut redactor) = (url.as_str().unwrap_or(MASK), Redactor::default());
    redactor.add_url(url);
    redactor.redact(url).into()
}

/// The parts of `live` that `body` has too. Against a body without defaults, the rest would look removed.
pub fn within(live: Value, body: &Value) -> Value {
    match (live, body) {
        (Value::Object(fields), Value::Object(wanted)) => fields
            .into_iter()
            .filter_map(|(key, value)| Some((key.clone(), within(value, wanted.get(&key)?))))
            .collect(),
        (Value::Array(items), Value::Array(_)) => {
            items.into_iter().enumerate().map(|(index, item)| within(item, &body[index])).collect()
        }
        (live, _) => live,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn masks_hide_values_and_show_changes() {
        let declared =
            object_of(&json!({"apiVersion": "v1", "kind": "HelmChart", "metadata": {"name": "a"}})).unwrap();
        let chart = |password: &str, set| json!({"spec": {"repo": format!("https://me:{password}@host/"), "set": set}});
        let before = chart("hunter2", json!({"same": 1, "edited": "hunter2", "reshaped": {"a": "hunter2"}}));
        let after =
            chart("hunter3", json!({"same": 1, "edited": "hunter3", "reshaped": ["hunter3"], "new": true}));
        let Sides { before, after } = sides(&declared, Some(before), after, &PlainValues::default());
        assert!(!json!([before, after]).to_string().contains("hunter"));
        assert_eq!(after["spec"]["repo"], "https://me:[redacted]@host/ (after)");
        let changed = "[redacted] (after)";
        assert_eq!(
            after["spec"]["set"],
            json!({"same": MASK, "edited": changed, "reshaped": changed, "new": MASK})
        );
    }

    #[test]
    fn values_in_a_text_show_their_keys() {
        let declared =
            object_of(&json!({"apiVersion": "v1", "kind": "HelmChart", "metadata": {"name": "a"}})).unwrap();
        let chart = |text| json!({"spec": {"valuesContent": text}});
        for (before, after, shown) in [
            ("a: {b: 1, c: 2}", "a: {b: 1, c: 3}", "a:\n  b: '[redacted]'\n  c: '[redacted] (after)'\n"),
            ("a: 1", "a: 1 # hunter2", "# comments and layout (after)\na: '[redacted]'\n"),
            ("a: 1", "hunter2", "[redacted] (after)"),
            ("a: 1", "a: b\n c: hunter2", "[redacted] (after)"),
        ] {
            assert_eq!(
                sides(&declared, Some(chart(before)), chart(after), &PlainValues::default()).after,
                chart(shown)
            );
        }
    }
}
