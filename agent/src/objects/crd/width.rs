//! Whether one CRD admits all that another does. Pure.

use serde_json::Value;

use super::definition::versions;
use crate::cluster::fields::items;

/// Whether `new` lacks a version, a field or a choice of `live`, or requires more.
pub fn narrows(new: &Value, live: &Value) -> bool {
    versions(live).iter().any(|now| {
        let next = versions(new).iter().find(|next| next["name"] == now["name"]);
        next.is_none_or(|next| {
            (now["served"] == true && next["served"] != true)
                || !covers(&next["schema"]["openAPIV3Schema"], &now["schema"]["openAPIV3Schema"])
        })
    })
}

fn covers(next: &Value, now: &Value) -> bool {
    let is_open = |schema: &Value| schema["x-kubernetes-preserve-unknown-fields"] == true;
    let has = |field: Option<&Value>, now: &Value| field.map_or(is_open(next), |field| covers(field, now));
    let is_subset = |part: &Value, whole: &Value| items(part).iter().all(|it| items(whole).contains(it));
    let mut fields = now["properties"].as_object().into_iter().flatten();
    let is_no_stricter = |(key, limit): (&String, &Value)| match key.as_str() {
        "enum" => now["enum"].is_array() && is_subset(&now["enum"], limit),
        "required" | "x-kubernetes-validations" => is_subset(limit, &now[key]),
        "type" | "pattern" | "format" => now[key] == *limit,
        key => !(key.starts_with("min") || key.starts_with("max")) || now[key] == *limit,
    };
    (is_open(next) || !is_open(now))
        && next.as_object().into_iter().flatten().all(is_no_stricter)
        && fields.all(|(name, field)| has(next["properties"].get(name), field))
        && ["items", "additionalProperties"]
            .iter()
            .all(|key| now.get(key).is_none_or(|it| has(next.get(key), it)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_wider_of_two_covers_the_other() {
        let crd = |version: &str, spec: &Value| {
            let schema = json!({"openAPIV3Schema": {"properties": {"spec": spec}}});
            json!({"spec": {"versions": [{"name": version, "served": true, "schema": schema}]}})
        };
        for (narrow, wide) in [
            (json!({"properties": {"a": {}}}), json!({"properties": {"a": {}, "b": {}}})),
            (json!({"items": {}}), json!({"items": {"properties": {"a": {}}}})),
            (json!({"properties": {"a": {}}}), json!({"x-kubernetes-preserve-unknown-fields": true})),
            (json!({"enum": ["a"]}), json!({"enum": ["a", "b"]})),
            (json!({"required": ["a"]}), json!({})),
            (json!({"maximum": 3}), json!({})),
        ] {
            let [narrow, wide, other] = [crd("v1", &narrow), crd("v1", &wide), crd("v2", &wide)];
            assert!(narrows(&narrow, &wide) && narrows(&other, &wide), "{narrow}");
            assert!(!narrows(&wide, &narrow) && !narrows(&wide, &wide), "{wide}");
        }
    }
}
