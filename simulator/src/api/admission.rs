//! What the server does for particular kinds: conversions, fields that it fills in, and validation.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::kinds::{CRD, DEPLOYMENT, JOB, Kind, NAMESPACE, SECRET, storage_version};
use super::refusal::{Cause, Refusal};
use super::{Key, is_terminating, items, members, put, take, text};

const CONFIG_MAP: (&str, &str) = ("", "ConfigMap");
const SERVICE: (&str, &str) = ("", "Service");

const BAD_KEY: &str = "a valid config key must consist of alphanumeric characters, '-', '_' or '.' (e.g. \
    'key.name',  or 'KEY_NAME',  or 'key-name', regex used for validation is '[-._a-zA-Z0-9]+')";
const BAD_NAME: &str = "a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, \
    '-' or '.', and must start and end with an alphanumeric character";
const BAD_LABEL: &str = "a valid label must be an empty string or consist of alphanumeric characters, '-', \
    '_' or '.', and must start and end with an alphanumeric character";

/// What decoding does to an object. The writer comes to own the result.
pub fn normalize(kind: &Kind, object: &mut Value) {
    kind.schema.normalize(object);
    object["apiVersion"] = kind.storage_version.as_str().into();
    drop_empty(&mut object["metadata"], &["labels", "annotations", "finalizers", "ownerReferences"]);
    if kind.id() == SECRET {
        for (name, plain) in members(&take(object, "stringData")) {
            object["data"][name] = BASE64_STANDARD.encode(text(plain)).into();
        }
    }
    if !kind.is_custom {
        drop_empty(object, &["data", "binaryData"]);
    }
}

fn drop_empty(object: &mut Value, names: &[&str]) {
    for name in names {
        if members(&object[name]).next().is_none() && items(&object[name]).is_empty() {
            take(object, name);
        }
    }
}

/// Fills in what only the server sets. Nobody owns these fields.
pub fn complete(kind: &Kind, key: &Key, live: Option<&Value>, object: &mut Value) {
    if live.is_none() && kind.has_status && !kind.is_custom {
        object["status"] = json!({});
    }
    match kind.id() {
        NAMESPACE => {
            object["metadata"]["labels"]["kubernetes.io/metadata.name"] = key.name.as_str().into();
            match live {
                Some(live) => put(object, "spec", &live["spec"]),
                None => {
                    object["spec"] = json!({"finalizers": ["kubernetes"]});
                    object["status"]["phase"] = "Active".into();
                }
            }
        }
        CRD if object["spec"]["names"].is_object() => {
            let names = &mut object["spec"]["names"];
            let defined = text(&names["kind"]).to_owned();
            for (field, default) in
                [("singular", defined.to_lowercase()), ("listKind", format!("{defined}List"))]
            {
                if names[field].is_null() {
                    names[field] = default.into();
                }
            }
            let mut stored = items(&object["status"]["storedVersions"]).to_vec();
            if !stored.contains(storage_version(object)) {
                stored.push(storage_version(object).clone());
                object["status"]["storedVersions"] = stored.into();
            }
        }
        _ => {}
    }
}

pub fn validate(kind: &Kind, key: &Key, live: Option<&Value>, object: &Value) -> Result<(), Refusal> {
    let mut causes = Vec::new();
    validate_metadata(key, live, object, &mut causes);
    match kind.id() {
        CONFIG_MAP | SECRET => validate_data(live, object, &mut causes),
        SERVICE => validate_ports(object, &mut causes),
        CRD => validate_crd(key, object, &mut causes),
        _ if kind.is_custom => kind.schema.validate(object, "", &mut causes),
        _ => {}
    }
    let immutable = match kind.id() {
        SECRET => Some("type"),
        JOB => Some("spec.template"),
        DEPLOYMENT => Some("spec.selector"),
        CRD => Some("spec.scope"),
        _ => None,
    };
    if let (Some(field), Some(live)) = (immutable, live) {
        let [old, new] =
            [live, object].map(|object| field.split('.').fold(object, |value, step| &value[step]));
        if old != new {
            causes.push(Cause::immutable(field, new));
        }
    }
    if causes.is_empty() { Ok(()) } else { Err(Refusal::invalid(kind, &key.name, &causes)) }
}

/// Letters and digits at both ends, and only these or `punctuation` between.
fn is_word(word: &str, punctuation: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric();
    word.starts_with(is_plain)
        && word.ends_with(is_plain)
        && word.chars().all(|c| is_plain(c) || punctuation.contains(c))
}

fn validate_metadata(key: &Key, live: Option<&Value>, object: &Value, causes: &mut Vec<Cause>) {
    let metadata = &object["metadata"];
    let has_free_name = key.group == "rbac.authorization.k8s.io" || key.is(("", "Event"));
    let is_subdomain =
        is_word(&key.name, "-.") && !key.name.contains(char::is_uppercase) && key.name.len() <= 253;
    if !has_free_name && !is_subdomain {
        causes.push(Cause::invalid("metadata.name", &metadata["name"], BAD_NAME));
    }
    for (_, value) in members(&metadata["labels"]) {
        if text(value).len() > 63 {
            causes.push(Cause::invalid("metadata.labels", value, "must be no more than 63 characters"));
        } else if value != "" && !is_word(text(value), "-_.") {
            causes.push(Cause::invalid("metadata.labels", value, BAD_LABEL));
        }
    }
    if let Some(live) = live.filter(|live| is_terminating(live)) {
        let old = items(&live["metadata"]["finalizers"]);
        let added = items(&metadata["finalizers"]).iter().filter(|finalizer| !old.contains(finalizer));
        let added: Vec<_> = added.map(Value::to_string).collect();
        if !added.is_empty() {
            let why = format!(
                "no new finalizers can be added if the object is being deleted, found new finalizers []string{{{}}}",
                added.join(", ")
            );
            causes.push(Cause::forbidden("metadata.finalizers", &why));
        }
    }
}

fn validate_data(live: Option<&Value>, object: &Value, causes: &mut Vec<Cause>) {
    if let Some(live) = live.filter(|live| live["immutable"] == true) {
        for field in
            ["immutable", "data", "binaryData"].into_iter().filter(|field| live[field] != object[field])
        {
            causes.push(Cause::forbidden(field, "field is immutable when `immutable` is set"));
        }
    }
    for (name, _) in members(&object["data"]) {
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c)) {
            causes.push(Cause::invalid(format!("data[{name}]"), &name.as_str().into(), BAD_KEY));
        }
    }
}

fn validate_ports(service: &Value, causes: &mut Vec<Cause>) {
    for (index, port) in items(&service["spec"]["ports"]).iter().enumerate() {
        // The target defaults to the port, so the real server finds fault with both.
        for (field, number) in
            [("port", &port["port"]), ("targetPort", port.get("targetPort").unwrap_or(&port["port"]))]
        {
            if number.as_i64().is_some_and(|number| !(1..=65535).contains(&number)) {
                let field = format!("spec.ports[{index}].{field}");
                causes.push(Cause::invalid(field, number, "must be between 1 and 65535, inclusive"));
            }
        }
    }
}

fn validate_crd(key: &Key, crd: &Value, causes: &mut Vec<Cause>) {
    let spec = &crd["spec"];
    if key.name != format!("{}.{}", text(&spec["names"]["plural"]), text(&spec["group"])) {
        let why = "must be spec.names.plural+\".\"+spec.group";
        causes.push(Cause::invalid("metadata.name", &crd["metadata"]["name"], why));
    }
    for (index, stored) in items(&crd["status"]["storedVersions"]).iter().enumerate() {
        if !items(&spec["versions"]).iter().any(|version| version["name"] == *stored) {
            let field = format!("status.storedVersions[{index}]");
            causes.push(Cause::invalid(field, stored, "must appear in spec.versions"));
        }
    }
}
