//! Holds a change to a CRD that would cost its resources a field or a version. The server would accept it.

use std::collections::BTreeSet;

use serde_json::Value;

use super::definition::{readable, resource, served, storage, versions};
use crate::cluster::{Filter, fields};
use crate::objects::obstacle::Obstacle;
use crate::objects::{ApplyTarget, Writer};
use crate::runtime::{Concern, Failure, RetryClass, StatusReason};
use crate::text::{brief, some_of};

const ALLOWING_LOSS: &str = "manifestd.io/crd-data-loss: allow";

/// What is to be checked of the resources, read at one version.
enum Check<'a> {
    /// That this schema has all their fields.
    Fields(&'a Value),
    /// That there are none.
    Version(&'a Value),
}

pub async fn guard(
    writer: &Writer<'_>,
    target: &ApplyTarget<'_>,
    new: &Value,
    live: &Value,
) -> Result<(), Obstacle> {
    if writer.allows_data_loss || target.object.directives.allows_data_loss {
        return Ok(());
    }
    let (mut losers, mut losses) = (BTreeSet::new(), BTreeSet::new());
    for (version, check) in checks(new, live, target.entry.is_bundled()) {
        let kind = resource(live, version);
        let listed = match writer.cluster.list(&kind.collection(None), &Filter::default()).await {
            // It was never established.
            Err(error) if error.is_not_found() => Vec::new(),
            listed => listed?,
        };
        for object in listed {
            let mut lost = Vec::new();
            match check {
                Check::Fields(schema) => unknown_fields(&object, schema, "", &mut lost),
                Check::Version(name) => {
                    lost.push(format!("the version {}", name.as_str().unwrap_or_default()))
                }
            }
            losers.extend((!lost.is_empty()).then(|| kind.id_of_live(&object)));
            losses.extend(lost);
        }
    }
    if losers.is_empty() {
        return Ok(());
    }
    let holder = if writer.signature.is_release() { "the HelmChart" } else { "the CRD" };
    let loss = brief(&format!("{} would lose {}", some_of(losers, 3), some_of(losses, 4)), 600);
    let message = format!("{loss}; keep that in the CRD, or annotate {holder} with {ALLOWING_LOSS}");
    Err(Obstacle::Failure(
        Failure::new(RetryClass::Refused, StatusReason::CrdDataLoss, message).about(Concern::DataLoss),
    ))
}

/// Each with the live version to read at.
fn checks<'a>(new: &'a Value, live: &'a Value, is_bundled: bool) -> Vec<(&'a Value, Check<'a>)> {
    let schema = |version: &'a Value| &version["schema"]["openAPIV3Schema"];
    // A CRD without a stored version is the server's to refuse.
    if storage(new).is_null() {
        return Vec::new();
    }
    let Some(stored) = readable(live) else { return Vec::new() };
    let mut pairs: Vec<_> =
        versions(new).iter().filter_map(|next| Some((served(live, &next["name"])?, next))).collect();
    // Without a webhook, the fields move to the next stored version as they are.
    if new["spec"]["conversion"]["strategy"] != "Webhook" && storage(new)["name"] != stored["name"] {
        pairs.push((stored, storage(new)));
    }
    let changed =
        pairs.into_iter().filter(|(now, next)| schema(now) != schema(next) && !schema(next).is_null());
    let mut checks: Vec<_> = changed.map(|(now, next)| (now, Check::Fields(schema(next)))).collect();
    let can_migrate = served(live, &storage(new)["name"]).is_some();
    // An older chart must not take the cluster back from a newer API.
    let is_newer = |name: &Value| versions(new).iter().all(|kept| rank(&kept["name"]) < rank(name));
    let names = versions(live).iter().map(|version| &version["name"]);
    let dropped = names.filter(|name| served(live, name).is_some() && served(new, name).is_none());
    let is_stored = |name: &Value| fields::items(&live["status"]["storedVersions"]).contains(name);
    let lost = dropped.filter(|name| (is_stored(name) && !can_migrate) || (is_bundled && is_newer(name)));
    checks.extend(lost.map(|name| (stored, Check::Version(name))));
    checks
}

/// Orders `v1alpha1`, `v1beta1`, `v1`, `v2alpha1` by age.
fn rank(version: &Value) -> (u32, bool, &str) {
    let text = version.as_str().unwrap_or_default().trim_start_matches('v');
    let (major, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    (major.parse().unwrap_or_default(), rest.is_empty(), rest)
}

/// The fields that the server would drop from `value`.
fn unknown_fields(value: &Value, schema: &Value, at: &str, lost: &mut Vec<String>) {
    let is_resource = at.is_empty() || schema["x-kubernetes-embedded-resource"] == true;
    for (key, inner) in value.as_object().into_iter().flatten() {
        let field = if at.is_empty() { key.clone() } else { format!("{at}.{key}") };
        match schema["properties"].get(key).or(schema.get("additionalProperties")) {
            _ if is_resource && matches!(&**key, "apiVersion" | "kind" | "metadata") => {}
            Some(known @ Value::Object(_)) => unknown_fields(inner, known, &field, lost),
            None if schema["x-kubernetes-preserve-unknown-fields"] != true => lost.push(field),
            _ => {}
        }
    }
    if let Some(items) = schema.get("items") {
        fields::items(value).iter().for_each(|item| unknown_fields(item, items, &format!("{at}[]"), lost));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn finds_the_fields_that_a_schema_lacks() {
        let object =
            json!({"kind": "K", "metadata": {"name": "n"}, "spec": {"a": {"b": 1}, "list": [{"c": 1}]}});
        let open = json!({"x-kubernetes-preserve-unknown-fields": true});
        for (spec, expected) in [
            (open.clone(), vec![]),
            (json!({"additionalProperties": open}), vec![]),
            (json!({}), vec!["spec.a", "spec.list"]),
            (json!({"properties": {"a": {}, "list": {"items": {}}}}), vec!["spec.a.b", "spec.list[].c"]),
            (
                json!({"x-kubernetes-preserve-unknown-fields": true, "properties": {"a": {}}}),
                vec!["spec.a.b"],
            ),
        ] {
            let mut lost = Vec::new();
            unknown_fields(&object, &json!({"properties": {"spec": spec}}), "", &mut lost);
            assert_eq!(lost, expected, "{spec}");
        }
    }

    #[test]
    fn versions_are_ranked_by_age() {
        let names = ["v1alpha1", "v1alpha2", "v1beta1", "v1", "v2alpha1", "v10"].map(Value::from);
        assert!(names.iter().map(rank).is_sorted());
    }
}
