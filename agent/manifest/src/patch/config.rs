//! Merges the HelmChartConfigs that two layers have for one chart into the one object that the cluster can hold.
//!
//! A config gives values in three ways, the later winning: `valuesContent`, `values` and `valuesSecrets`. All three of
//! the higher config have to win over all three of the lower.

use serde_json::{Map, Value, json};

use crate::{Object, documents, leaves, object_of, pointer_to};

/// On a merged config. For each of its first `valuesSecrets`, the places that a higher layer sets itself, as JSON.
const OVERRIDDEN: &str = "manifestd.io/overridden";

/// The error quotes no value.
pub fn merge(lower: &Object, higher: &Object) -> Result<Object, String> {
    let (below, above) = (lower.value(), higher.value());
    let (low, high) = (&below["spec"], &above["spec"]);
    let is_readable = |spec: &Value| (spec.is_object() || spec.is_null()) && content_of(spec).is_ok();
    if !is_readable(high) {
        // Its chart says what is wrong with it, and stays as it is.
        return Ok(higher.clone());
    }
    let mut merged = below.clone();
    overlay(&mut merged, without_blanks(&above));
    let mut inline = content_of(high)?;
    let folded = json!([low["valuesContent"], low["values"], high["valuesContent"]]);
    let is_folded =
        has_text(&high["valuesContent"]) && (has_text(&low["valuesContent"]) || low["values"].is_object());
    if is_folded {
        let mut content = content_of(low)?;
        for layer in [&low["values"], &inline].into_iter().filter(|layer| layer.is_object()) {
            overlay(&mut content, layer.clone());
        }
        merged["spec"]["valuesContent"] = as_yaml(&content).into();
        match &high["values"] {
            Value::Null => drop(merged["spec"].as_object_mut().and_then(|spec| spec.remove("values"))),
            values => merged["spec"]["values"] = values.clone(),
        }
    }
    if let Some(secrets) = low["valuesSecrets"].as_array().filter(|secrets| !secrets.is_empty()) {
        let own = high["valuesSecrets"].as_array().into_iter().flatten();
        merged["spec"]["valuesSecrets"] = secrets.iter().chain(own).cloned().collect();
        if high["values"].is_object() {
            overlay(&mut inline, high["values"].clone());
        }
        let mut places = Vec::new();
        find_places(&inline, "", &mut places);
        let all: Vec<_> = vec![places; secrets.len()].into_iter().chain(overridden_in(&above)).collect();
        overlay(&mut merged, json!({"metadata": {"annotations": {OVERRIDDEN: json!(all).to_string()}}}));
    }

    let mut object = object_of(&merged).map_err(|error| error.message)?;
    for secrets in [&lower.secrets, &higher.secrets].into_iter().flatten() {
        let secret = leaves(&folded).into_iter().find(|(_, leaf)| is_folded && secrets.cover(leaf));
        match secret {
            Some((_, leaf)) => {
                object.conceal(&secrets.after_edit(leaf, &merged["spec"]["valuesContent"]).into());
            }
            None => object.conceal(secrets),
        }
    }
    Ok(Object { position: higher.position, ..object })
}

/// For each of the first `valuesSecrets` of `config`, the places in it that do not count.
pub fn overridden_in(config: &Value) -> Vec<Vec<String>> {
    let text = config["metadata"]["annotations"][OVERRIDDEN].as_str();
    text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

/// Takes out of `values` all that would replace what is at `places`.
pub fn clear_places(values: &mut Value, places: &[String]) {
    fn clear(values: &mut Value, at: &str, places: &[String]) {
        let Some(map) = values.as_object_mut() else { return };
        map.retain(|key, inner| {
            let at = pointer_to(at, key);
            let leads_to = |place: &String| place.strip_prefix(&at).is_some_and(|rest| rest.starts_with('/'));
            if places.iter().any(leads_to) {
                clear(inner, &at, places);
                return inner.is_object();
            }
            !places.contains(&at)
        });
    }
    clear(values, "", places);
}

fn has_text(content: &Value) -> bool {
    content.as_str().is_some_and(|text| !text.is_empty())
}

/// A field that is left empty says nothing, so it hides nothing of the lower config.
fn without_blanks(config: &Value) -> Value {
    let is_blank = |value: &Value| value.is_null() || *value == "";
    let mut config = config.clone();
    for pointer in ["/spec", "/metadata", ""] {
        if let Some(Value::Object(fields)) = config.pointer_mut(pointer) {
            fields.retain(|_, value| !is_blank(value));
        }
    }
    config
}

fn content_of(spec: &Value) -> Result<Value, String> {
    let text = spec["valuesContent"].as_str().unwrap_or_default().trim_start_matches('\u{feff}');
    let mut content = Value::Object(Map::new());
    let read = documents(text).map_err(|error| format!("its valuesContent is not valid YAML: {error}"))?;
    for document in read.into_iter().filter(|document| !document.is_null()) {
        if !document.is_object() {
            return Err("its valuesContent is not a map of values; correct it".into());
        }
        overlay(&mut content, document);
    }
    Ok(content)
}

/// As Helm merges values: a null stays, so that it can remove a default of the chart.
pub fn overlay(below: &mut Value, above: Value) {
    match (below, above) {
        (Value::Object(below), Value::Object(above)) => {
            for (key, value) in above {
                overlay(below.entry(key).or_insert(Value::Null), value);
            }
        }
        (below, above) => *below = above,
    }
}

fn find_places(values: &Value, at: &str, places: &mut Vec<String>) {
    match values {
        Value::Object(map) => {
            map.iter().for_each(|(key, inner)| find_places(inner, &pointer_to(at, key), places))
        }
        _ => places.push(at.into()),
    }
}

/// JSON, with an escape for each character that YAML does not take as it is.
fn as_yaml(values: &Value) -> String {
    let mut text = String::new();
    for c in format!("{values:#}\n").chars() {
        if crate::text::is_special_in_yaml(c) {
            text += &format!("\\u{:04x}", u32::from(c));
        } else {
            text.push(c);
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use proptest::prelude::*;

    use super::*;
    use crate::Secrets;

    fn config(spec: Value) -> Object {
        let metadata = json!({"name": "app"});
        object_of(&json!({"apiVersion": "helm.cattle.io/v1", "kind": "HelmChartConfig", "metadata": metadata, "spec": spec}))
            .unwrap()
    }

    /// Lays what `config` gives over `values`. Each of its Secrets holds the JSON that is its name.
    fn read(values: &mut Value, config: &Object) {
        let config = config.value();
        overlay(values, content_of(&config["spec"]).unwrap());
        overlay(values, config["spec"].get("values").cloned().unwrap_or(json!({})));
        for (at, secret) in config["spec"]["valuesSecrets"].as_array().into_iter().flatten().enumerate() {
            let mut layer = serde_json::from_str(secret["name"].as_str().unwrap()).unwrap();
            clear_places(&mut layer, overridden_in(&config).get(at).map_or(&[], Vec::as_slice));
            overlay(values, layer);
        }
    }

    fn some_values() -> impl Strategy<Value = Value> {
        let leaf = || prop_oneof![Just(Value::Null), (0..9).prop_map(Value::from), Just(json!(["\u{85}"]))];
        let map = move || prop::collection::btree_map("[ab]|a/b", leaf(), 0..3).prop_map(|it| json!(it));
        (map(), map()).prop_map(|(mut top, inner)| {
            top["inner"] = inner;
            top
        })
    }

    fn some_config() -> impl Strategy<Value = Object> {
        prop::array::uniform3(prop::option::of(some_values())).prop_map(|[content, values, secret]| {
            let mut spec = json!({"valuesContent": content.map(|it| as_yaml(&it)).unwrap_or_default()});
            if let Some(values) = values {
                spec["values"] = values;
            }
            if let Some(secret) = secret {
                spec["valuesSecrets"] = json!([{"name": secret.to_string()}]);
            }
            config(spec)
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]
        #[test]
        fn the_merged_config_gives_what_its_layers_give_in_turn(layers in prop::array::uniform3(some_config())) {
            let (mut expected, mut found) = (json!({}), json!({}));
            layers.iter().for_each(|layer| read(&mut expected, layer));
            let [low, middle, high] = &layers;
            read(&mut found, &merge(low, &merge(middle, high).unwrap()).unwrap());
            prop_assert_eq!(found, expected);
        }
    }

    #[test]
    fn other_fields_merge_and_a_lower_text_that_is_broken_is_named() {
        let lower =
            config(json!({"failurePolicy": "abort", "forceConflicts": true, "valuesContent": "a: 1 # kept"}));
        let merged = merge(&lower, &config(json!({"forceConflicts": false, "valuesContent": null}))).unwrap();
        let expected =
            json!({"failurePolicy": "abort", "forceConflicts": false, "valuesContent": "a: 1 # kept"});
        assert_eq!(merged.value()["spec"], expected);
        let broken = config(json!({"valuesContent": "a: [hunter2"}));
        let error = merge(&broken, &lower).unwrap_err();
        assert!(error.contains("not valid YAML") && !error.contains("hunter2"), "{error}");
        assert_eq!(merge(&lower, &broken).unwrap().json, broken.json);
    }

    #[test]
    fn what_was_decrypted_stays_secret() {
        let mut secret = config(json!({"values": {"pin": 123}}));
        secret.conceal(&Arc::new(Secrets::new([1; 32], ["123".to_owned()].into()).unwrap()));
        let merged = merge(&secret, &config(json!({"valuesContent": "a: 1"}))).unwrap();
        let value = merged.value();
        assert!(merged.secrets.unwrap().cover(&value["spec"]["valuesContent"]));
        assert!(crate::decrypted_in(&value).unwrap().cover("/spec/valuesContent"));
    }
}
