//! Where server-side apply does not do what a manifest says, and what to send instead.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Map, Value, json};

use crate::cluster::{ApiError, Cause, Cluster, ObjectId, fields};
use crate::manifest::kinds;

/// Makes `body` mean to server-side apply what it means to its author.
pub fn normalize(body: &mut Value, id: &ObjectId) {
    let Some(top) = body.as_object_mut() else { return };
    if let Some(Value::Object(metadata)) = top.get_mut("metadata") {
        match &id.namespace {
            Some(namespace) => metadata.insert("namespace".into(), (**namespace).into()),
            None => metadata.remove("namespace"),
        };
    }
    if id.is(kinds::SECRET) {
        fold_string_data(top);
    }
    // An applied `rules: []` wipes what the aggregation controller put there.
    if id.is(kinds::CLUSTER_ROLE) && top.get("aggregationRule").is_some_and(Value::is_object) {
        top.remove("rules");
    }
}

/// A key dropped from `stringData` would stay in the Secret. One of the wrong type is left for the server to refuse.
fn fold_string_data(secret: &mut Map<String, Value>) {
    let is_text = |value: &Value| value.is_string() || value.is_null();
    let foldable =
        secret.get("stringData").and_then(Value::as_object).is_some_and(|map| map.values().all(is_text))
            && secret.get("data").is_none_or(|data| data.is_object() || data.is_null());
    if let Some(Value::Object(plain)) = foldable.then(|| secret.remove("stringData")).flatten() {
        let data = secret.entry("data").or_insert(Value::Null);
        for (key, value) in plain {
            data[key] = STANDARD.encode(value.as_str().unwrap_or_default()).into();
        }
    }
}

/// Like `apply`, and gets past a defaulted `rollingUpdate`, which no apply can remove.
pub async fn apply_manifest(
    cluster: &Cluster,
    path: &str,
    manager: &str,
    body: &Value,
) -> Result<Value, ApiError> {
    let error = match cluster.apply(path, manager, body).await {
        Err(error) => error,
        applied => return applied,
    };
    let causes = error.status().map_or(&[][..], |status| &status.details.causes);
    let leftover = |field: &&str| {
        let is_unwanted =
            body["spec"][field]["rollingUpdate"].is_null() && body["spec"][field]["type"].is_string();
        let only_cause = |cause: &Cause| cause.field == format!("spec.{field}.rollingUpdate");
        is_unwanted && !causes.is_empty() && causes.iter().all(only_cause)
    };
    let Some(field) = ["strategy", "updateStrategy"].into_iter().find(leftover) else {
        return Err(error);
    };
    let patch = json!({"spec": {field: {"type": body["spec"][field]["type"], "rollingUpdate": null}}});
    let patched = cluster.patch(path, manager, &patch).await?;
    let mut body = body.clone();
    if let Some(version) = body.pointer_mut("/metadata/resourceVersion") {
        *version = fields::version(&patched).into();
    }
    if cluster.is_dry_run() {
        // The patch was not stored, so check the rest with the strategy as it is.
        body["spec"][field] = cluster.read(path).await?["spec"][field].clone();
        let mut checked = cluster.apply(path, manager, &body).await?;
        checked["spec"][field] = patched["spec"][field].clone();
        return Ok(checked);
    }
    cluster.apply(path, manager, &body).await
}

#[cfg(test)]
mod tests {
    use super::*;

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
            let id = ObjectId {
                group: group.into(),
                kind: kind.into(),
                namespace: namespace.map(Into::into),
                name: "n".into(),
            };
            let mut body = written;
            normalize(&mut body, &id);
            assert_eq!(body, sent);
        }
    }
}
