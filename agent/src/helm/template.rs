//! Renders a chart with `helm template`, for whoever cannot make a dry run: there is no cluster, it is of another
//! version, it lacks a kind, or the values are only tried.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::package::Archive;
use super::program::{self, Helm};
use super::release::record::Body;
use super::render::files;
use super::render::patching::{HOOK, Patcher, is_test};
use super::render::rewrite::{append, objects, source_of, split};
use super::values::Values;
use crate::cluster::{Cluster, discovery, fields};
use crate::manifest::{Object, group_of, kinds, minor_of, removed_api};
use crate::runtime::{Failure, Result, StatusReason};

/// It ends every error, and names a flag that the agent does not have.
const HELMS_ADVICE: &str = "Use --debug flag to render out invalid YAML";
/// Begins the stack trace that Helm 3 adds under `--debug`.
const HELM_3_TRACE: &str = "\nhelm.go:";

/// A kind at one version.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Api {
    pub api_version: String,
    pub kind: String,
}

impl Api {
    pub fn of(object: &Value) -> Self {
        Self { api_version: text(&object["apiVersion"]).into(), kind: text(&object["kind"]).into() }
    }

    /// None, unless `crd` is a CRD.
    pub fn served_by(crd: &Value) -> Vec<Self> {
        if crd["kind"] != kinds::CRD.kind {
            return Vec::new();
        }
        let spec = &crd["spec"];
        let api = |version: &Value| Self {
            api_version: format!("{}/{}", text(&spec["group"]), text(&version["name"])),
            kind: text(&spec["names"]["kind"]).into(),
        };
        fields::items(&spec["versions"])
            .iter()
            .filter(|version| version["served"] != false)
            .map(api)
            .collect()
    }

    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }

    /// To judge by the text of its templates.
    pub fn is_asked_for_by(&self, archive: &Archive) -> bool {
        archive.hints.asked_groups.contains(self.group())
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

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
        let crds = objects.into_iter().filter(|it| it.is(kinds::CRD));
        self.with_apis(&Vec::from_iter(crds.flat_map(|crd| Api::served_by(&crd.value()))))
    }

    pub fn with_apis(&self, apis: &[Api]) -> Self {
        let mut all = self.clone();
        for Api { api_version, kind } in apis {
            all.api_versions.extend([format!("{api_version}/{kind}"), api_version.clone()]);
        }
        all
    }
}

/// For one release.
#[derive(Clone, Copy)]
pub struct Template<'a> {
    pub helm: &'a Helm,
    pub name: &'a str,
    pub namespace: &'a str,
    pub capabilities: &'a Capabilities,
    pub is_upgrade: bool,
    /// What `lookup` reads from. Without one, it finds nothing.
    pub cluster: Option<&'a Cluster>,
}

impl Template<'_> {
    /// The manifest and the hooks, as a dry run would give them. `patcher` has already patched `crds/`. Fails if a
    /// patch lapses. The failure can quote values.
    pub async fn revision(
        &self,
        archive: &Archive,
        values: &Values,
        mut patcher: Patcher<'_>,
    ) -> Result<Body> {
        let printed = self.attempt(archive, values, None, true).await??;
        let can_patch_hooks = self.helm.is_v4().await?;
        let (mut manifest, mut hooks) = (String::new(), Vec::new());
        for document in split(&printed) {
            let Some(hook) = hook_in(document) else {
                append(&mut manifest, document);
                continue;
            };
            let patched = if can_patch_hooks {
                patcher.edit_manifest(document)
            } else {
                patcher.objects(document, false);
                document.into()
            };
            let words = |key| {
                let list = fields::annotation(&hook, key).into_iter().flat_map(|list| list.split(','));
                list.map(|word| word.trim().to_lowercase()).collect::<Vec<_>>()
            };
            hooks.push(json!({
                "path": source_of(document).unwrap_or_default(),
                "manifest": patched,
                "events": words(HOOK),
                "delete_policies": words("helm.sh/hook-delete-policy"),
            }));
        }
        let mut body = Body::default();
        body.set("manifest", patcher.edit_manifest(&manifest));
        body.set("hooks", hooks);
        patcher.check().map(|()| body)
    }

    /// With the hooks, and without tests or `crds/`. `file` is added to the chart, and has to make it fail. The inner
    /// failure is the chart's, and the outer one says that helm did not finish.
    pub async fn attempt(
        &self,
        archive: &Archive,
        values: &Values,
        file: Option<(String, String)>,
        validates: bool,
    ) -> Result<Result<String>> {
        // Any other chart renders the same without the cluster, and faster.
        let kubeconfig = match self.cluster.filter(|_| archive.hints.looks_up) {
            Some(cluster) => Some(cluster.credentials()?.kubeconfig.clone()),
            None => None,
        };
        let prints_files = kubeconfig.is_some();
        let file = file.or_else(|| prints_files.then(|| files::stopper(1)));
        let verb = program::Template {
            name: self.name,
            namespace: self.namespace,
            chart: archive.prepared_for(values, file)?,
            values: values.file(),
            is_upgrade: self.is_upgrade,
            check_values_schema: validates && !archive.hints.outside_schema,
            kube_version: self.capabilities.kube_version.as_deref(),
            api_versions: &self.capabilities.api_versions,
            kubeconfig,
        };
        let printed = self.helm.template(verb).await?.into_result(StatusReason::RenderFailed);
        let printed = printed.map_err(|failure| {
            let error = failure.message.split(HELM_3_TRACE).next().unwrap_or_default();
            let message = error.trim_end_matches(HELMS_ADVICE).trim_end().into();
            Failure { message, ..failure }
        });
        let printed = printed.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Ok(if prints_files { printed.and_then(|printed| manifest_of_files(&printed)) } else { printed })
    }
}

/// Without the tests.
fn manifest_of_files(printed: &str) -> Result<String> {
    let all = files::from_files(printed)
        .ok_or_else(|| Failure::retry(StatusReason::RenderFailed, "helm printed no templates"))?;
    let mut manifest = String::new();
    for document in split(&all).filter(|document| !hook_in(document).is_some_and(|hook| is_test(&hook))) {
        append(&mut manifest, document);
    }
    Ok(manifest)
}

/// The object of `document`, if that is a hook.
fn hook_in(document: &str) -> Option<Value> {
    if !document.contains(HOOK) {
        return None;
    }
    objects(document).into_iter().find(|object| fields::annotation(object, HOOK).is_some())
}
