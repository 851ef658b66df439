//! Renders a chart with `helm template`, which gets no access to the cluster.

use std::collections::BTreeSet;

use serde_json::Value;

use super::package::Archive;
use super::program::{self, Helm};
use super::values::Values;
use crate::cluster::{Cluster, discovery, fields};
use crate::manifest::{Object, kinds, minor_of, removed_api};
use crate::runtime::{Failure, Result, StatusReason};

/// It ends every error, and names a flag that the agent does not have.
const HELMS_ADVICE: &str = "Use --debug flag to render out invalid YAML";

/// What templates are told about the cluster.
#[derive(Clone)]
pub struct Capabilities {
    /// By default, the one that helm was built for.
    pub kube_version: Option<String>,
    /// Besides the built-in ones, and those of the CRDs in sight.
    pub api_versions: Vec<String>,
}

impl Capabilities {
    /// Those of `cluster`, or what is left of them at `kube_version`.
    pub async fn of(cluster: &Cluster, kube_version: Option<&str>) -> Result<Self> {
        let version = kube_version.map_or_else(|| cluster.link().server.version, String::from);
        let mut api_versions = BTreeSet::new();
        for kind in discovery::all_kinds(cluster).await? {
            let removal = removed_api(&kind.api_version, &kind.kind);
            if removal.is_none_or(|removal| minor_of(removal.removed_in) > minor_of(&version)) {
                api_versions
                    .extend([kind.api_version.to_string(), format!("{}/{}", kind.api_version, kind.kind)]);
            }
        }
        Ok(Self { kube_version: Some(version), api_versions: api_versions.into_iter().collect() })
    }

    /// With what the CRDs among `objects` serve.
    pub fn with_crds<'a>(&self, objects: impl IntoIterator<Item = &'a Object>) -> Self {
        let mut all = self.clone();
        for crd in objects.into_iter().filter(|it| it.is(kinds::CRD)).map(Object::value) {
            let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
            let (group, kind) = (text(&crd["spec"]["group"]), text(&crd["spec"]["names"]["kind"]));
            for version in fields::items(&crd["spec"]["versions"]).iter().filter(|it| it["served"] != false) {
                let api_version = format!("{group}/{}", text(&version["name"]));
                all.api_versions.extend([format!("{api_version}/{kind}"), api_version]);
            }
        }
        all
    }
}

/// For one release.
pub struct Template<'a> {
    pub helm: &'a Helm,
    pub name: &'a str,
    pub namespace: &'a str,
    pub capabilities: &'a Capabilities,
    pub is_upgrade: bool,
}

impl Template<'_> {
    /// With the hooks, and without `crds/`.
    pub async fn render(&self, archive: &Archive, values: &Values) -> Result<String> {
        self.attempt(archive, values, None, true).await?
    }

    /// `file` is added to the chart. The inner failure is the chart's, and the outer one says that helm did not finish.
    pub async fn attempt(
        &self,
        archive: &Archive,
        values: &Values,
        file: Option<(String, String)>,
        validates: bool,
    ) -> Result<Result<String>> {
        let verb = program::Template {
            name: self.name,
            namespace: self.namespace,
            chart: archive.prepared_for(values, file)?,
            values: values.file(),
            is_upgrade: self.is_upgrade,
            check_values_schema: validates && !archive.hints.outside_schema,
            kube_version: self.capabilities.kube_version.as_deref(),
            api_versions: &self.capabilities.api_versions,
        };
        let printed = self.helm.template(verb).await?.into_result(StatusReason::RenderFailed);
        let printed = printed.map_err(|failure| {
            let message = failure.message.trim_end_matches(HELMS_ADVICE).trim_end().into();
            Failure { message, ..failure }
        });
        Ok(printed.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }
}
