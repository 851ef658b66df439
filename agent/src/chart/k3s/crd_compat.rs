//! Fits a HelmChart or a HelmChartConfig to the CRD in force, and to helm-controller's types.
//!
//! helm-controller lists all charts at once, so a single value that it cannot decode stops it for every chart.
//! What does not fit is carried in annotations, from which [`whole`] puts it back.

use k8s_openapi::api::core::v1::{PodSecurityContext, SecurityContext};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::cluster::fields::{self, Managed};
use crate::cluster::{ApiError, Cluster};
use crate::helm::carried::{AS_JSON, CARRIED, carried, json_keys, whole};
use crate::helm::helmchart::{WRITER, name_of, path_of};
use crate::helm::{spec, values};
use crate::runtime::{Failure, Result, StatusReason};
use crate::schemas::{Gaps, Limits};

/// Rewrites `object` so that it can be stored. Doing so twice changes nothing more.
pub fn fit(object: &mut Value, limits: &Limits) {
    let gaps = if object["kind"] == "HelmChart" { &limits.chart } else { &limits.config };
    let (mut carried, mut as_json) = (carried(object), json_keys(object));
    let Some(spec) = object.get_mut("spec").and_then(Value::as_object_mut) else { return };
    spec.retain(|field, value| {
        let fits = gaps.admits(field, value) && (!limits.is_shared || is_decodable(field, value));
        carried.extend((!fits && !value.is_null()).then(|| (field.clone(), value.take())));
        fits
    });
    let set = spec.get_mut("set").and_then(Value::as_object_mut).filter(|_| limits.is_shared);
    for (key, value) in set.into_iter().flatten().filter(|(_, it)| !it.is_string() && !is_int32(it)) {
        // "true", "false" and "null" are typed by every controller.
        if !value.is_boolean() && !value.is_null() && !as_json.contains(key) {
            as_json.push(key.clone());
        }
        *value = value.to_string().into();
    }
    let marks =
        [(CARRIED, carried.is_empty(), json!(carried)), (AS_JSON, as_json.is_empty(), json!(as_json))];
    for (key, _, content) in marks.into_iter().filter(|(_, is_empty, _)| !is_empty) {
        values::merge(object, json!({"metadata": {"annotations": {key: content.to_string()}}}));
    }
}

fn is_int32(value: &Value) -> bool {
    value.as_i64().is_some_and(|number| i32::try_from(number).is_ok())
}

/// For the fields whose Go types are narrower than their schemas.
fn is_decodable(field: &str, value: &Value) -> bool {
    match (field, value) {
        ("timeout", Value::String(text)) => {
            !text.is_empty() && spec::timeout(text).is_ok_and(|timeout| timeout < spec::LONGEST_TIMEOUT)
        }
        ("backOffLimit", Value::Number(_)) => is_int32(value),
        ("podSecurityContext", Value::Object(_)) => PodSecurityContext::deserialize(value).is_ok(),
        ("securityContext", Value::Object(_)) => SecurityContext::deserialize(value).is_ok(),
        _ => true,
    }
}

/// Fits a chart that was stored under other limits. Says whether it had to.
pub async fn rewrite_spec(cluster: &Cluster, chart: &Value, limits: &Limits) -> Result<bool, ApiError> {
    let mut fitted = chart.clone();
    fit(&mut fitted, limits);
    if fitted["spec"] == chart["spec"] {
        return Ok(false);
    }
    let path = path_of(&name_of(chart));
    let written = cluster.replace_as(&path, WRITER, &fitted).await?;
    // The fields go back to their author, whose next apply could not remove them otherwise.
    let marks =
        json!({"f:metadata": {"f:annotations": {format!("f:{CARRIED}"): {}, format!("f:{AS_JSON}"): {}}}});
    let mut entries = fields::items(&chart["metadata"]["managedFields"]).to_vec();
    for entry in entries.iter_mut().filter(|entry| entry["fieldsV1"].get("f:spec").is_some()) {
        fields::unite(&mut entry["fieldsV1"], &marks);
    }
    let patch = json!({"metadata": {"uid": fields::uid(&written), "managedFields": entries}});
    cluster.patch(&path, WRITER, &patch).await.map(|_| true)
}

/// Fails if an older CRD has come into force and hides a field that `object` was stored with.
pub async fn check_nothing_is_hidden(cluster: &Cluster, object: &Value) -> Result<()> {
    let (whole, kind) = (whole(object), object["kind"].as_str().unwrap_or_default());
    let written = Managed::all(object).filter_map(|entry| entry.fields()["f:spec"].as_object()).flatten();
    // A driver is filled in by default, and the status remembers it.
    let absent: Vec<_> = written
        .filter_map(|(key, _)| key.strip_prefix("f:"))
        .filter(|field| whole["spec"].get(field).is_none() && *field != "driver")
        .collect();
    if absent.is_empty() {
        return Ok(());
    }
    // Afresh, as the watch of the CRDs may be behind.
    let gaps = Gaps::read(cluster, kind).await?;
    absent.into_iter().find(|field| !gaps.admits(field, &Value::Null)).map_or(Ok(()), |field| {
        let message = format!(
            "an older {kind} CRD has replaced the one that had spec.{field}, so the release is left as it is; \
             apply the {kind} again from a file of the agent's, or without that field"
        );
        Err(Failure::retry(StatusReason::FieldHidden, message))
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::helm::values::set::tests::{any_value, seeded};
    use crate::helm::values::set::typed;

    fn shared() -> Limits {
        Limits { is_shared: true, ..Limits::default() }
    }

    #[test]
    fn what_helm_controller_cannot_decode_is_carried() {
        for (field, value, is_carried) in [
            ("timeout", json!("5m"), false),
            ("timeout", json!("300"), true),
            ("timeout", json!(""), true),
            ("timeout", json!("9999999h"), true),
            ("backOffLimit", json!(3), false),
            ("backOffLimit", json!(1_u64 << 40), true),
            ("securityContext", json!({"runAsUser": 7}), false),
            ("securityContext", json!({"runAsUser": "7"}), true),
            ("podSecurityContext", json!({"sysctls": 1}), true),
        ] {
            let written = json!({"kind": "HelmChart", "spec": {field: value}});
            let (mut alone, mut beside) = (written.clone(), written.clone());
            fit(&mut alone, &Limits::default());
            fit(&mut beside, &shared());
            assert_eq!(alone, written);
            assert_eq!(beside["spec"].get(field).is_none(), is_carried, "{written}");
            assert_eq!(whole(&beside)["spec"], written["spec"]);
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_fitted_value_is_a_string_or_int32_and_means_the_same(value in any_value()) {
            let mut chart = json!({"kind": "HelmChart", "spec": {"set": {"key": value}}});
            fit(&mut chart, &shared());
            let (once, stored) = (chart.clone(), &chart["spec"]["set"]["key"]);
            prop_assert!(stored.is_string() || is_int32(stored));
            prop_assert_eq!(typed(&whole(&chart)["spec"]["set"]["key"]), typed(&value));
            fit(&mut chart, &shared());
            prop_assert_eq!(chart, once);
        }
    }
}
