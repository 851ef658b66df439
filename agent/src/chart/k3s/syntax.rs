//! Which reading of the strings in `spec.set` a chart has.

use serde_json::{Value, json};

use super::claim::{self, HELM_CONTROLLER};
use crate::cluster::{Cluster, Resource, fields};
use crate::helm::access::proxy_variables;
use crate::helm::helmchart::{namespace, target_namespace};
use crate::helm::spec::{self, Spec, word};
use crate::helm::values::syntax::{SET_SYNTAX, Variables, as_helm_controller};
use crate::helm::values::{self, set};
use crate::runtime::Result;

pub fn is_helm_controllers(chart: &Value) -> bool {
    fields::annotation(chart, SET_SYNTAX)
        .map_or_else(|| claim::was_helm_controllers(chart), |syntax| syntax == HELM_CONTROLLER)
}

/// Gives a `draft` the reading that it would have once it is applied over `live`.
pub fn inherit(draft: &mut Value, live: &Value) {
    if fields::annotation(draft, SET_SYNTAX).is_none() && is_helm_controllers(live) {
        values::merge(draft, json!({"metadata": {"annotations": {SET_SYNTAX: HELM_CONTROLLER}}}));
    }
}

/// The variables of the Job that helm-controller would make, as far as the chart decides them.
pub fn variables(chart: &Value, spec: &Spec) -> Variables {
    let name = fields::name(chart);
    let reference = if spec.repo.is_empty() { spec.chart.clone() } else { format!("{name}/{}", spec.chart) };
    let own = [
        ("NAME", name.into()),
        ("VERSION", spec.version.clone()),
        ("REPO", spec.repo.clone()),
        ("CHART", reference),
        ("CHART_NAMESPACE", namespace(chart).into()),
        ("TARGET_NAMESPACE", target_namespace(chart).into()),
        ("HELM_DRIVER", word(spec.driver)),
        ("HELM_VERSION", spec.helm_version.clone()),
        ("FAILURE_POLICY", word(spec.overrides.failure_policy.unwrap_or_default())),
        ("AUTH_PASS_CREDENTIALS", spec.auth_pass_credentials.to_string()),
        ("INSECURE_SKIP_TLS_VERIFY", spec.insecure_skip_tls_verify.to_string()),
        ("PLAIN_HTTP", spec.plain_http.to_string()),
    ];
    let in_bootstrap = [("BOOTSTRAP", "true"), (HOST, "127.0.0.1"), (PORT, "6443")];
    let in_bootstrap = in_bootstrap.into_iter().filter(|_| spec.bootstrap).map(|(key, it)| (key, it.into()));
    own.into_iter()
        .chain(in_bootstrap)
        .map(|(key, value)| (key.into(), value))
        .chain(proxy_variables())
        .collect()
}

const HOST: &str = "KUBERNETES_SERVICE_HOST";
const PORT: &str = "KUBERNETES_SERVICE_PORT";

/// Adds the address of the API that the kubelet gives every pod, if `spec.set` refers to it.
pub async fn add_api_address(cluster: &Cluster, spec: &Spec, variables: &mut Variables) -> Result<()> {
    let refers_to_it = |value: &Value| value.as_str().is_some_and(|it| it.contains("$(KUBERNETES_SERVICE_"));
    if !spec.bootstrap && spec.set.values().any(refers_to_it) {
        let path = Resource::namespaced("v1", "Service", "services").path(Some("default"), "kubernetes");
        let service = &cluster.read(&path).await?["spec"];
        variables.insert(HOST.into(), service["clusterIP"].as_str().unwrap_or_default().into());
        variables.insert(PORT.into(), service["ports"][0]["port"].to_string());
    }
    Ok(())
}

/// A warning for each string in `spec.set` that the two readings tell apart, unless `chart` has chosen one.
pub fn doubts(chart: &Value) -> Vec<String> {
    if fields::annotation(chart, SET_SYNTAX).is_some() {
        return Vec::new();
    }
    let spec: Spec = spec::decode("HelmChart", chart).unwrap_or_default();
    let mut variables = variables(chart, &spec);
    variables.extend([HOST, PORT].map(|name| (name.into(), String::new())));
    let differs = |value: &Value| as_helm_controller(value, &variables) != Ok(set::typed(value));
    let warning = |key: &String| {
        format!(
            "the string at {key:?} in spec.set is plain text here, but helm-controller reads its braces, \
             backslashes or $; choose with the annotation {SET_SYNTAX}: plain or helm-controller"
        )
    };
    spec.set.iter().filter(|(_, value)| differs(value)).map(|(key, _)| warning(key)).collect()
}
