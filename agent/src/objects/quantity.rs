//! Finds the quantity that the API server could not read. Its error names neither the field nor the value.

use std::sync::LazyLock;

use regex_lite::Regex;
use serde_json::Value;

/// How the server words that.
pub const UNREADABLE_QUANTITY: [&str; 3] =
    ["quantities must match", "unable to parse quantity", "unable to parse numeric part of quantity"];
/// The maps of quantities in built-in kinds, and the fields that hold one.
const MAPS: [&str; 9] =
    ["limits", "requests", "hard", "capacity", "overhead", "max", "min", "default", "defaultRequest"];
const FIELDS: [&str; 3] = ["sizeLimit", "divisor", "averageValue"];

/// What is wrong with `object`, if `error` is about a quantity and that can be found.
pub fn explain(error: &str, object: &Value) -> Option<String> {
    if !UNREADABLE_QUANTITY.iter().any(|words| error.contains(words)) {
        return None;
    }
    let path = find(object, false)?;
    Some(format!("{} is not a quantity such as 64Mi, 64M or 500m", path.trim_start_matches('.')))
}

/// The path below `value`. `holds_quantities` says that it is one, or a map of them.
fn find(value: &Value, holds_quantities: bool) -> Option<String> {
    static QUANTITY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^[+-]?(\d+\.?\d*|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d+)?$").expect("a valid pattern")
    });
    match value {
        Value::String(text) if holds_quantities && !QUANTITY.is_match(text.trim()) => Some(String::new()),
        Value::Bool(_) if holds_quantities => Some(String::new()),
        Value::Array(items) => {
            items.iter().enumerate().find_map(|(at, item)| Some(format!("[{at}]{}", find(item, false)?)))
        }
        Value::Object(map) => map.iter().find_map(|(key, inner)| {
            let is_map = MAPS.contains(&key.as_str()) && inner.is_object();
            let below = find(inner, holds_quantities || is_map || FIELDS.contains(&key.as_str()))?;
            Some(format!(".{key}{below}"))
        }),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn names_the_field_of_a_bad_quantity() {
        let pod = |memory: &Value| {
            let container = json!({"image": "a", "resources": {"limits": {"cpu": 1, "memory": memory}}});
            json!({"metadata": {"labels": {"default": "a"}}, "spec": {"containers": [{}, container]}})
        };
        for bad in [json!("64MB"), json!("64K"), json!("1 Gi"), json!("1gi"), json!(""), json!(true)] {
            let said = explain("quantities must match the regular expression", &pod(&bad)).unwrap();
            assert!(said.starts_with("spec.containers[1].resources.limits.memory is not"), "{bad}: {said}");
            assert_eq!(explain("another error", &pod(&bad)), None);
        }
        for good in [json!("64Mi"), json!("0.5"), json!("500m"), json!("1e3"), json!("12k"), json!(64)] {
            assert_eq!(explain("quantities must match", &pod(&good)), None, "{good}");
        }
    }
}
