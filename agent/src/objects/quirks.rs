//! Where server-side apply does not do what a manifest says, and what to send instead.

use std::sync::LazyLock;

use regex_lite::Regex;
use serde_json::Value;

use crate::cluster::fields;

/// Takes out of `body` what `error` names and a client-side apply would pass over: unknown fields, and all but
/// the last of the list items with one key. False if that changes nothing.
pub fn relax(body: &mut Value, error: &str) -> bool {
    let Some((_, faults)) =
        error.strip_prefix("failed to create typed patch object (").and_then(|rest| rest.split_once("): "))
    else {
        return false;
    };
    let mut has_changed = false;
    for fault in faults.lines().map(str::trim) {
        if let Some(pointer) =
            fault.strip_suffix(": field not declared in schema").and_then(|path| locate(body, path))
        {
            has_changed |= fields::remove(body, &pointer);
        } else if let Some((path, key)) = fault.split_once(": duplicate entries for key ")
            && let Some(Value::Array(items)) =
                locate(body, path).and_then(|pointer| body.pointer_mut(&pointer))
            && items.iter().filter(|item| has_key(item, key)).count() > 1
            && let Some(first) = items.iter().position(|item| has_key(item, key))
        {
            items.remove(first);
            has_changed = true;
        }
    }
    has_changed
}

/// Whether the server cannot apply to the live object at all, because a list in it repeats a key. Helm's
/// client-side apply makes such objects, and old servers refuse them.
pub fn is_unmergeable(error: &str) -> bool {
    error.contains("duplicate entries for key") && !error.starts_with("failed to create typed patch object")
}

/// The server quotes a refused value before it says what is wrong, be it a whole pod template.
pub fn without_dumps(message: &str) -> String {
    const LEAD: &str = "Invalid value: ";
    static GO_SCALAR: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"&value\.valueUnstructured\{Value:([^{}]*)\}").expect("a valid pattern")
    });
    let message = GO_SCALAR.replace_all(message, "$1");
    let mut parts = message.split(LEAD);
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |text, part| {
        let opens = part
            .find('{')
            .filter(|at| part[..*at].chars().all(|c| c.is_alphanumeric() || ".&[]".contains(c)));
        match opens.and(part.rfind("}: ").or(part.rfind("}]: ").map(|at| at + 1))).filter(|end| *end > 80) {
            Some(end) => text + &part[end + 3..],
            None => text + LEAD + part,
        }
    })
}

/// The JSON pointer for a path as the server prints it: `.spec.containers[name="a"].env`.
fn locate(value: &Value, path: &str) -> Option<String> {
    match value {
        _ if path.is_empty() => Some(String::new()),
        Value::Object(map) => map.iter().find_map(|(key, inner)| {
            Some(
                fields::below("", key) + &locate(inner, path.strip_prefix('.')?.strip_prefix(key.as_str())?)?,
            )
        }),
        Value::Array(items) => {
            let (key, rest) = path.split_at(path.find(']')? + 1);
            let is_it = |(at, item): &(usize, &Value)| key == format!("[{at}]") || has_key(item, key);
            items
                .iter()
                .enumerate()
                .filter(is_it)
                .find_map(|(at, item)| Some(format!("/{at}{}", locate(item, rest)?)))
        }
        _ => None,
    }
}

/// `key` reads `[port=53,protocol="TCP"]`. A part that the item leaves out has its default.
fn has_key(item: &Value, key: &str) -> bool {
    let is_met = |(name, value): (&str, &str)| {
        item.get(name).is_none_or(|own| serde_json::from_str::<Value>(value).is_ok_and(|it| it == *own))
    };
    key.trim_matches(['[', ']']).split(',').all(|part| part.split_once('=').is_some_and(is_met))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::manifest::{ObjectId, normalize};

    #[test]
    fn relaxes_as_a_client_side_apply_does() {
        let env = json!([{"name": "A", "value": "1"}, {"name": "B"}, {"name": "A", "value": "2"}]);
        let mut body =
            json!({"spec": {"bogus": 1, "containers": [{"name": "x"}, {"name": "y", "env": env}]}});
        let error = "failed to create typed patch object (a/b; v1, Kind=K): errors:\n  .spec.bogus: field not declared in schema\n  \
                     .spec.containers[name=\"y\"].env: duplicate entries for key [name=\"A\"]";
        assert!(relax(&mut body, error));
        let env = json!([{"name": "B"}, {"name": "A", "value": "2"}]);
        assert_eq!(body, json!({"spec": {"containers": [{"name": "x"}, {"name": "y", "env": env}]}}));
        assert!(!relax(&mut body, error));
    }

    #[test]
    fn the_cause_comes_without_a_dump() {
        let dump = "{\"a\": 1}, ".repeat(20);
        for value in [format!("{{{dump}}}"), format!("core.PodTemplateSpec{{{dump}}}")] {
            assert_eq!(
                without_dumps(&format!("spec: Invalid value: {value}: field is immutable")),
                "spec: field is immutable"
            );
        }
        let short = "spec.replicas: Invalid value: -1: must be positive";
        assert_eq!(without_dumps(short), short);
        let wrapped = ".a: expected string, got &value.valueUnstructured{Value:1}\n";
        assert_eq!(without_dumps(&wrapped.repeat(2)), ".a: expected string, got 1\n".repeat(2));
    }

    #[test]
    fn normalizes() {
        for (group, kind, namespace, written, sent) in [
            (
                "",
                "Secret",
                Some("ns"),
                json!({"metadata": {}, "data": {"a": "eA==", "b": "eA=="}, "stringData": {"a": "y"}}),
                json!({"metadata": {"namespace": "ns"}, "data": {"a": "eQ==", "b": "eA=="}}),
            ),
            ("", "Secret", Some("ns"), json!({"stringData": {"a": 1}}), json!({"stringData": {"a": 1}})),
            (
                "",
                "Secret",
                Some("ns"),
                json!({"data": [], "stringData": {"a": "y"}}),
                json!({"data": [], "stringData": {"a": "y"}}),
            ),
            (
                "rbac.authorization.k8s.io",
                "ClusterRole",
                None,
                json!({"metadata": {"namespace": "x"}, "aggregationRule": {}, "rules": []}),
                json!({"metadata": {}, "aggregationRule": {}}),
            ),
        ] {
            let id = ObjectId::new(group.into(), kind.into(), namespace.map(Into::into), "n".into());
            let mut body = written;
            normalize(&mut body, &id);
            assert_eq!(body, sent);
        }
    }
}
