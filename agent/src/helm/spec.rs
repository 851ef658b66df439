//! HelmChart and HelmChartConfig. Each object is decoded alone, so one that is malformed fails alone.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::carried;
use crate::cluster::Resource;
use crate::runtime::{Failure, Result, StatusReason};

pub const API_VERSION: &str = "helm.cattle.io/v1";
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);
pub const LONGEST_TIMEOUT: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FailurePolicy {
    Abort,
    Retry,
    #[default]
    Reinstall,
}

/// The annotation `manifestd.io/on-failure`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnFailure {
    Rollback,
    Reinstall,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ServerSide {
    True,
    False,
    #[default]
    Auto,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Driver {
    #[default]
    Secret,
    ConfigMap,
}

impl Driver {
    pub fn resource(self) -> Resource {
        match self {
            Self::Secret => Resource::namespaced("v1", "Secret", "secrets"),
            Self::ConfigMap => Resource::config_maps(),
        }
    }
}

/// The word that stands for a variant of one of the enums above.
pub fn word(variant: impl Serialize) -> String {
    serde_json::to_value(variant).ok().and_then(|word| word.as_str().map(Into::into)).unwrap_or_default()
}

pub fn from_word<T: DeserializeOwned>(word: &str) -> Option<T> {
    serde_json::from_value(word.into()).ok()
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Reference {
    name: String,
}

impl Reference {
    pub fn name(&self) -> Option<&str> {
        Some(self.name.as_str()).filter(|name| !name.is_empty())
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ValuesSecret {
    pub name: String,
    pub keys: Vec<String>,
    pub ignore_updates: bool,
}

/// The spec of a HelmChartConfig, and the same fields of a HelmChart.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Overrides {
    pub values_content: String,
    pub values: Value,
    pub values_secrets: Vec<ValuesSecret>,
    pub failure_policy: Option<FailurePolicy>,
    pub server_side: Option<ServerSide>,
    pub force_conflicts: Option<bool>,
}

/// The spec of a HelmChart. It holds values, so it has no `Debug`.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub chart: String,
    pub repo: String,
    pub version: String,
    pub chart_content: String,
    pub target_namespace: String,
    pub create_namespace: bool,
    #[serde(rename = "repoCA")]
    pub repo_ca: String,
    #[serde(rename = "repoCAConfigMap")]
    pub repo_ca_config_map: Reference,
    #[serde(rename = "insecureSkipTLSVerify")]
    pub insecure_skip_tls_verify: bool,
    #[serde(rename = "plainHTTP")]
    pub plain_http: bool,
    pub auth_secret: Reference,
    pub auth_pass_credentials: bool,
    pub docker_registry_secret: Reference,
    pub set: Map<String, Value>,
    pub take_ownership: bool,
    pub timeout: String,
    pub driver: Driver,
    pub helm_version: String,
    pub job_image: String,
    pub bootstrap: bool,
    pub back_off_limit: Option<i32>,
    pub pod_security_context: Option<Map<String, Value>>,
    pub security_context: Option<Map<String, Value>>,
    #[serde(flatten)]
    pub overrides: Overrides,
}

/// Decodes the `spec` of `object`. The error names the field, and never quotes it.
pub fn decode<T: DeserializeOwned + Default>(kind: &str, object: &Value) -> Result<T> {
    let invalid = |what: String| Failure::invalid(StatusReason::InvalidSpec, what);
    let object = carried::whole(object);
    let fields = match &object["spec"] {
        Value::Null => return Ok(T::default()),
        Value::Object(fields) => fields,
        _ => return Err(invalid(format!("the {kind}'s spec is not a map"))),
    };
    // Go reads null and "" as absent.
    let present = || fields.iter().filter(|(_, value)| !value.is_null() && *value != "");
    let read = |fields: Vec<(&String, &Value)>| {
        T::deserialize(Value::Object(fields.into_iter().map(|(k, v)| (k.clone(), v.clone())).collect()))
    };
    read(present().collect()).map_err(|_| {
        let field = present().find(|field| read(vec![*field]).is_err()).map_or("", |(name, _)| name);
        invalid(format!(
            "the {kind}'s spec.{field} has the wrong type or an unknown value; \
             see `kubectl explain {}.spec.{field}`",
            kind.to_lowercase()
        ))
    })
}

/// A Go duration, such as `1h30m` or `1.5s`. Empty and zero mean the default.
pub fn timeout(text: &str) -> Result<Duration> {
    const UNITS: [(&str, f64); 7] =
        [("ns", 1e-9), ("us", 1e-6), ("µs", 1e-6), ("ms", 1e-3), ("s", 1.0), ("m", 60.0), ("h", 3600.0)];
    let read = || {
        let (mut rest, mut seconds) = (if text == "0" { "" } else { text }, 0.0);
        while !rest.is_empty() {
            let (number, tail) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit() && c != '.')?);
            let (after, scale) =
                UNITS.iter().find_map(|(unit, scale)| Some((tail.strip_prefix(unit)?, scale)))?;
            seconds += number.parse::<f64>().ok()? * scale;
            rest = after;
        }
        Duration::try_from_secs_f64(seconds).ok()
    };
    match read() {
        Some(Duration::ZERO) => Ok(DEFAULT_TIMEOUT),
        Some(timeout) => Ok(timeout.min(LONGEST_TIMEOUT)),
        None => Err(Failure::invalid(
            StatusReason::InvalidSpec,
            format!("spec.timeout {text:?} is not a duration; write it like 300s or 10m"),
        )),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_bad_field_is_named_and_not_quoted() {
        for field in
            ["createNamespace", "failurePolicy", "set", "valuesSecrets", "authSecret", "backOffLimit"]
        {
            let object = json!({"spec": {"chart": "a", field: "hunter2"}});
            let message = decode::<Spec>("HelmChart", &object).err().unwrap().message;
            assert!(message.contains(&format!("spec.{field} ")) && !message.contains("hunter2"), "{message}");
        }
    }

    #[test]
    fn null_and_empty_fields_are_absent() {
        let object =
            json!({"spec": {"set": null, "failurePolicy": "", "repoCA": "pem", "serverSide": "false"}});
        let spec: Spec = decode("HelmChart", &object).unwrap();
        assert_eq!(spec.overrides.failure_policy, None);
        assert_eq!((spec.repo_ca.as_str(), spec.overrides.server_side), ("pem", Some(ServerSide::False)));
    }

    #[test]
    fn timeouts_are_go_durations() {
        for (text, millis) in [("", 300_000), ("0", 300_000), ("1m30s", 90_000), ("1.5s", 1500), ("20ms", 20)]
        {
            assert_eq!(timeout(text).unwrap(), Duration::from_millis(millis), "{text}");
        }
        for text in ["300", "-1s", "s", "1d", "1.2.3s", "1s --wait"] {
            assert!(timeout(text).is_err(), "{text}");
        }
    }
}
