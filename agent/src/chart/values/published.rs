//! Carries any `spec.set` through the published CRD, which admits only strings and integers there.

use serde_json::{Map, Value};

/// Lists the keys of `spec.set` whose values are JSON text.
const AS_JSON: &str = "manifestd.io/set-json";

/// Rewrites the `set` of a HelmChart so that the published schema accepts it.
pub fn fit_published_schema(chart: &mut Value) {
    let Some(set) = chart.pointer_mut("/spec/set").and_then(Value::as_object_mut) else { return };
    let mut encoded = Vec::new();
    for (key, value) in set.iter_mut().filter(|(_, value)| !value.is_string() && !value.is_i64()) {
        // "true", "false" and "null" are typed by every controller.
        if !value.is_boolean() && !value.is_null() {
            encoded.push(key.clone());
        }
        *value = value.to_string().into();
    }
    if !encoded.is_empty() {
        let keys = Value::from(encoded).to_string();
        super::merge(chart, serde_json::json!({"metadata": {"annotations": {AS_JSON: keys}}}));
    }
}

/// Undoes [`fit_published_schema`] on the `set` of `chart`.
pub fn restore_set(chart: &Value, set: &mut Map<String, Value>) {
    let keys = chart["metadata"]["annotations"][AS_JSON].as_str().unwrap_or_default();
    for key in serde_json::from_str::<Vec<String>>(keys).unwrap_or_default() {
        if let Some(value) = set.get_mut(&key)
            && let Some(Ok(decoded)) = value.as_str().map(serde_json::from_str)
        {
            *value = decoded;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::super::set::tests::{any_value, seeded};
    use super::super::set::typed;
    use super::*;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_fitted_value_is_a_string_or_integer_and_means_the_same(value in any_value()) {
            let mut chart = json!({"metadata": {"name": "a"}, "spec": {"set": {"key": value}}});
            fit_published_schema(&mut chart);
            let mut set = chart["spec"]["set"].as_object().unwrap().clone();
            prop_assert!(set["key"].is_string() || set["key"].is_i64());
            restore_set(&chart, &mut set);
            prop_assert_eq!(typed(&set["key"]), typed(&value));
        }
    }
}
