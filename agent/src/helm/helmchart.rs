//! Where HelmCharts and HelmChartConfigs are in the API, and what they are called.

use serde_json::Value;

use super::spec::API_VERSION;
use crate::cluster::{Resource, fields};
use crate::subject::ChartName;

/// The field manager of the claim, the finalizer and the status. An apply of the chart's file leaves them be.
pub const WRITER: &str = "manifestd-helm";

pub fn charts() -> Resource {
    Resource::namespaced(API_VERSION, "HelmChart", "helmcharts")
}

pub fn configs() -> Resource {
    Resource::namespaced(API_VERSION, "HelmChartConfig", "helmchartconfigs")
}

pub fn path_of(chart: &ChartName) -> String {
    charts().path(Some(&chart.namespace), &chart.name)
}

/// Of a HelmChart or a HelmChartConfig.
pub fn name_of(object: &Value) -> ChartName {
    ChartName::new(namespace(object), fields::name(object))
}

pub fn namespace(chart: &Value) -> &str {
    chart["metadata"]["namespace"].as_str().unwrap_or("default")
}

pub fn target_namespace(chart: &Value) -> &str {
    chart["spec"]["targetNamespace"].as_str().filter(|name| !name.is_empty()).unwrap_or(namespace(chart))
}
