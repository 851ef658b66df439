//! When a change to an immutable field may be carried out by deleting the object and creating it again.

use serde_json::Value;

use super::Signature;
use super::adopt::{has_new_owner, is_ours};
use super::live::prune_mark;
use crate::cluster::fields::{self, Managed};
use crate::cluster::{ApiError, Cause};
use crate::manifest::{Directives, ObjectId, kinds};

/// How the server words it, by kind. A refusal without any of these is an invalid manifest.
pub const IMMUTABLE: [&str; 9] = [
    "is immutable",
    "cannot change roleRef",
    "Forbidden: updates to ",
    "may not change once set",
    "may not be changed in an update",
    "pod updates may not change",
    "cannot be changed",
    "may not be modified",
    "can not be changed",
];

/// The fields that the server refused to change, if that is why it refused.
pub fn immutable_fields(error: &ApiError) -> Option<String> {
    let status = error.status().filter(|status| status.code == 422)?;
    // The message first quotes the value, which may hold any words.
    let verdict = |cause: &'_ Cause| match cause.message.strip_prefix("Invalid value: ") {
        Some(quoted) => quoted.rsplit(": ").next().unwrap_or_default().to_owned(),
        None => cause.message.clone(),
    };
    let is_immutable = |cause: &&Cause| {
        cause.field != "metadata.uid" && IMMUTABLE.iter().any(|words| verdict(cause).contains(words))
    };
    let mut changed: Vec<_> =
        status.details.causes.iter().filter(is_immutable).map(|cause| cause.field.as_str()).collect();
    changed.dedup();
    (!changed.is_empty()).then(|| changed.join(", "))
}

/// Dropping `clusterIP: None` applies without an error and changes nothing.
pub fn stays_headless(id: &ObjectId, body: &Value, applied: &Value) -> bool {
    let asks_for_none = body["spec"]["clusterIP"] == "None" || body["spec"]["clusterIPs"][0] == "None";
    let is_anothers =
        Managed::all(applied).any(|entry| !is_ours(entry) && entry.holds(applied, "/spec/clusterIP"));
    id.is(kinds::SERVICE) && applied["spec"]["clusterIP"] == "None" && !asks_for_none && !is_anothers
}

/// `Err` says why not, and the way out.
pub fn allowed(
    id: &ObjectId,
    directives: &Directives,
    borrowed: bool,
    live: &Value,
    owner: &Signature,
) -> Result<(), String> {
    let holds_no_state = matches!(
        (&*id.group, &*id.kind),
        ("batch", "Job")
            | ("apps", "Deployment" | "DaemonSet")
            | ("", "Service" | "ConfigMap" | "Secret")
            | ("rbac.authorization.k8s.io", "RoleBinding" | "ClusterRoleBinding")
            | ("storage.k8s.io", "StorageClass")
            | ("scheduling.k8s.io", "PriorityClass")
    );
    let on_live = Directives::read(&live["metadata"]).unwrap_or_default();
    let holds = |pointer: &str| {
        Managed::all(live).any(|entry| entry.manager() == owner.manager() && entry.holds(live, pointer))
    };
    let keys = |map: &'static str| {
        live[map]
            .as_object()
            .into_iter()
            .flatten()
            .map(move |(key, _)| fields::below(&format!("/{map}"), key))
    };
    let is_anothers = if owner.is_release() { !owner.is_on(live) } else { borrowed || has_new_owner(live) };
    let why_not = match directives.replace {
        _ if id.is_protected() => {
            return Err("this kind is never replaced; undo the change, or delete the object yourself".into());
        }
        Some(true) => return Ok(()),
        Some(false) => "manifestd.io/replace is \"false\"",
        None if !holds_no_state => "this kind may hold state",
        None if directives.prune == Some(false) || !matches!(prune_mark(live), Ok(None | Some(true))) => {
            "it is marked never to be deleted"
        }
        // A mark that came from the manifest goes when the manifest drops it.
        None if on_live.replace == Some(false) && !holds("/metadata/annotations/manifestd.io~1replace") => {
            "the live object has manifestd.io/replace: \"false\""
        }
        None if is_anothers => "someone else made it or has taken it",
        None if id.is(kinds::SERVICE) && live["spec"]["type"] == "LoadBalancer" => {
            "it would lose its external address"
        }
        None if id.group.is_empty() && !keys("data").chain(keys("binaryData")).all(|key| holds(&key)) => {
            "it has keys that its manifest does not set"
        }
        None => return Ok(()),
    };
    let place = if owner.is_release() && directives.replace.is_none() { " on the HelmChart" } else { "" };
    Err(format!(
        "it is not replaced, as {why_not}; undo the change, or set manifestd.io/replace: \"true\"{place}"
    ))
}

/// Whether a dry run of creating the replacement failed only because the old object is still there.
pub fn only_old_object_is_in_the_way(error: &ApiError, live: &Value) -> bool {
    let own: Vec<_> = super::unique::addresses(live).map(Value::to_string).collect();
    let is_own_address = |cause: &Cause| {
        cause.message.contains("already allocated") && own.iter().any(|it| cause.message.contains(it))
    };
    error.status().is_some_and(|status| {
        status.reason == "AlreadyExists"
            || (!status.details.causes.is_empty() && status.details.causes.iter().all(is_own_address))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_invalid_manifest_is_no_reason_to_replace() {
        for (field, message, is_immutable) in [
            ("spec.template", "Invalid value: {\"a\": 1}: field is immutable", true),
            ("data", "Forbidden: field is immutable when `immutable` is set", true),
            ("roleRef", "Invalid value: {}: cannot change roleRef", true),
            ("parameters", "Forbidden: updates to parameters are forbidden.", true),
            ("spec.replicas", "Invalid value: -1: must be greater than or equal to 0", false),
            ("metadata.labels", "Invalid value: \"it is immutable\": a valid label must be short", false),
            ("metadata.uid", "Invalid value: \"1\": field is immutable", false),
        ] {
            let status = json!({"code": 422, "details": {"causes": [{"field": field, "message": message}]}});
            let error = ApiError::Refused(Box::new(serde_json::from_value(status).unwrap()));
            assert_eq!(immutable_fields(&error).is_some(), is_immutable, "{message}");
        }
    }

    #[test]
    fn only_what_holds_no_state_is_replaced_unasked() {
        let ours =
            json!([{"manager": "manifestd", "operation": "Apply", "fieldsV1": {"f:data": {"f:a": {}}}}]);
        let with = |data| json!({"metadata": {"managedFields": ours}, "data": data});
        for (group, kind, live, borrowed, unasked, when_asked) in [
            ("batch", "Job", json!({}), false, true, true),
            ("batch", "Job", json!({}), true, false, true),
            ("apps", "StatefulSet", json!({}), false, false, true),
            ("", "PersistentVolumeClaim", json!({}), false, false, false),
            ("", "Service", json!({"spec": {"type": "LoadBalancer"}}), false, false, true),
            ("", "Secret", with(json!({"a": ""})), false, true, true),
            ("", "Secret", with(json!({"a": "", "b": ""})), false, false, true),
        ] {
            let id = ObjectId::new(group.into(), kind.into(), None, "n".into());
            let verdict = |replace| {
                allowed(
                    &id,
                    &Directives { replace, ..Directives::default() },
                    borrowed,
                    &live,
                    &Signature::Addon("a".into()),
                )
                .is_ok()
            };
            assert_eq!(
                [verdict(None), verdict(Some(true)), verdict(Some(false))],
                [unasked, when_asked, false],
                "{kind} {live}"
            );
        }
    }
}
