//! Tells what the APIs change in a render from what differs for another reason: chance, the revision's number, a
//! `lookup`. Pure.

use serde_json::Value;

use crate::cluster::fields;
use crate::helm::render::patching::HOOK;
use crate::helm::render::rewrite::objects;

/// The objects of a manifest but for its hooks, by kind, namespace and name.
pub fn tree_of(manifest: &str) -> Value {
    let key =
        |it: &Value| format!("{} {} {}", it["kind"], it["metadata"]["namespace"], it["metadata"]["name"]);
    let lasting =
        objects(manifest).into_iter().filter(|it| it.is_object() && fields::annotation(it, HOOK).is_none());
    lasting.map(|object| (key(&object), object)).collect()
}

/// `now` and `again` are two renders with the cluster's APIs, and `bare` is one without. Null stands for absence.
pub fn apis_explain_a_change(stored: &Value, bare: &Value, now: &Value, again: &Value) -> bool {
    if now == bare || now == stored {
        return false;
    }
    match (stored, now) {
        (Value::Object(old), Value::Object(new)) => {
            (old.keys().chain(new.keys().filter(|it| !old.contains_key(*it))))
                .any(|key| apis_explain_a_change(&stored[key], &bare[key], &now[key], &again[key]))
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            let is_aligned = bare.as_array().is_some_and(|bare| bare.len() == new.len());
            let bare = if is_aligned { bare } else { &Value::Null };
            (0..new.len()).any(|at| apis_explain_a_change(&old[at], &bare[at], &new[at], &again[at]))
        }
        (Value::Array(_), Value::Array(new)) => bare.as_array().is_none_or(|bare| bare.len() != new.len()),
        (Value::Null, _) => bare.is_null() && !again.is_null(),
        (_, Value::Null) => again.is_null(),
        // What is there only with some API, and already was, may differ for any reason.
        _ => !bare.is_null() && now == again,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_the_apis_change_counts() {
        let (none, monitor) = (json!({}), |revision: u8| json!({"m": {"revision": revision}}));
        let field = |value: Value| json!({"a": {"x": value}});
        for (what, stored, bare, now, expected) in [
            ("a new object", none.clone(), none.clone(), monitor(1), true),
            ("one that is there", monitor(7), none.clone(), monitor(1), false),
            ("one whose API has gone", monitor(1), none.clone(), none.clone(), false),
            ("a stand-in that can go", monitor(1), monitor(1), none.clone(), true),
            ("one that a lookup brings", none.clone(), monitor(1), monitor(1), false),
            ("a new field in one that is there", json!({"m": {}}), none.clone(), monitor(1), true),
            ("a chart that needs some API", none.clone(), Value::Null, monitor(1), true),
            ("a field", field(json!("no")), field(json!("no")), field(json!("yes")), true),
            (
                "a field that is up to date",
                field(json!("yes")),
                field(json!("no")),
                field(json!("yes")),
                false,
            ),
            ("another field", field(json!(7)), field(json!(1)), field(json!(1)), false),
            ("a new entry", field(json!([1])), field(json!([1])), field(json!([1, 2])), true),
            (
                "a list that is up to date",
                field(json!([7, 2])),
                field(json!([1])),
                field(json!([1, 2])),
                false,
            ),
        ] {
            assert_eq!(apis_explain_a_change(&stored, &bare, &now, &now), expected, "{what}");
        }
        let [a, b, c, d] = ["a", "b", "c", "d"];
        let [w, x, y, z] = [a, b, c, d].map(|random| field(json!(random)));
        assert!(!apis_explain_a_change(&w, &x, &y, &z), "a random value");
        let [w, x, y, z] = [a, b, c, d].map(|random| json!({random: {}}));
        assert!(!apis_explain_a_change(&w, &x, &y, &z), "a random name");
    }
}
