//! Charts as files declare them, without a cluster: for `bundle`, `check` and `render`.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tempfile::TempDir;

use crate::chart::inputs::{Declared, Reader};
use crate::digest::Checksum;
use crate::helm::access::Access;
use crate::helm::helmchart::target_namespace;
use crate::helm::package::{Archive, Order, Origin, Supply};
use crate::helm::process::HelmProcess;
use crate::helm::program::Helm;
use crate::helm::render::patching::Patcher;
use crate::helm::secrecy::{Prober, Screen, SecretInputs};
use crate::helm::source::Source;
use crate::helm::spec;
pub use crate::helm::template::Capabilities;
use crate::helm::template::Template;
use crate::helm::values::{self, Values};
use crate::manifest::{self, Object, kinds};
use crate::runtime::{Failure, Note, Result, StatusReason};
use crate::settings::Settings;

/// Stands in for a value that was not decrypted. It is harmless in YAML, with or without quotes.
pub const NEEDED_VALUE: &str = "manifestd-encrypted-value";

pub struct Standalone<'a> {
    helm: Helm,
    supply: Supply,
    settings: &'a Settings,
    /// The objects of all files, in place of a cluster.
    declared: &'a [Object],
    _work_dir: TempDir,
}

/// What a HelmChart would fetch.
pub struct Download {
    pub origin: Origin,
    pub pin: Option<Checksum>,
    source: Source,
    access: Access,
    timeout: Duration,
}

pub struct Rendering {
    /// Where objects land that name no namespace.
    pub namespace: String,
    /// From `crds/`.
    pub crds: Vec<Object>,
    /// With the hooks.
    pub templates: Vec<Object>,
    /// What masks them, if that was asked for.
    pub screen: Option<Screen>,
}

impl<'a> Standalone<'a> {
    pub fn new(settings: &'a Settings, supply: Supply, declared: &'a [Object]) -> Result<Self> {
        let work_dir = tempfile::Builder::new().prefix("manifestd-").tempdir()?;
        let helm = Helm::new(Arc::new(HelmProcess::new(settings, work_dir.path().join("helm"))));
        Ok(Self { helm, supply, settings, declared, _work_dir: work_dir })
    }

    /// The source of a chart that is on the node, or else what to fetch.
    pub async fn download_of(&self, chart: &Object) -> Result<Result<Download, Source>> {
        let object = chart.value();
        let Declared { spec, directives, .. } = Declared::read(&object)?;
        let source = Source::of(&spec)?;
        let Some(origin) = Origin::of(&source) else { return Ok(Err(source)) };
        let access = Reader::of_files(self.declared, chart.namespace_or_default()).access(&spec).await?;
        let (pin, timeout) = (directives.chart_digest, spec::timeout(&spec.timeout)?);
        Ok(Ok(Download { origin, pin, source, access, timeout }))
    }

    /// `had` serves for an exact version, and with a note for a source that cannot be reached.
    pub async fn fetch(
        &self,
        download: &Download,
        had: Option<bytes::Bytes>,
    ) -> Result<(Archive, Option<Note>)> {
        let Download { origin, pin, source, access, timeout } = download;
        let order = Order { source, access, pin: *pin, timeout: *timeout };
        match had.filter(|bytes| order.check_pin(bytes).is_ok()) {
            Some(bytes) if origin.is_exact() || pin.is_some() => {
                Ok((self.supply.open(&order, bytes).await?, None))
            }
            had => {
                self.supply.obtain(&self.helm, order, had).await.map_err(|it| it.redacted(&order.redactor()))
            }
        }
    }

    /// Fails unless the archive of `chart` is to be had. It uses no credentials, so it is for an offline supply.
    pub async fn find_archive(&self, chart: &Object) -> Result<()> {
        let object = chart.value();
        let Declared { spec, directives, .. } = Declared::read(&object)?;
        let source = &Source::of(&spec)?;
        let timeout = spec::timeout(&spec.timeout)?;
        let order = Order { source, access: &Access::default(), pin: directives.chart_digest, timeout };
        let bytes = match source {
            Source::Content(bytes) => bytes.clone(),
            Source::Static(path) => {
                Source::read_static(self.settings, &crate::helm::helmchart::name_of(&object), path)?
            }
            _ => return self.supply.obtain(&self.helm, order, None).await.map(drop),
        };
        self.supply.open(&order, bytes).await.map(drop)
    }

    /// What a first install of `chart` would apply. With `lacks_values`, some were encrypted and are left out.
    pub async fn render(
        &self,
        chart: &Object,
        capabilities: &Capabilities,
        masks: bool,
        lacks_values: bool,
    ) -> Result<Rendering> {
        let (object, namespace) = (chart.value(), chart.namespace_or_default());
        let named = |kind, name: &str| {
            self.declared
                .iter()
                .find(|it| it.is(kind) && it.namespace_or_default() == namespace && *it.name == *name)
        };
        let config = named(kinds::HELM_CHART_CONFIG, &chart.name);
        let mut reader = Reader::of_files(self.declared, namespace);
        let mut wanted =
            reader.read(&Declared::read(&object)?, config.map(Object::value).as_ref(), self.settings).await?;
        let redactor = wanted.redactor();
        let mask = |failure: Failure| failure.redacted(&redactor);
        let archive = match wanted.local_archive().map_err(mask)? {
            Some(bytes) => self.supply.open(&wanted.order(), bytes).await.map_err(mask)?,
            None => self.supply.obtain(&self.helm, wanted.order(), None).await.map_err(mask)?.0,
        };
        if lacks_values {
            fill_needed(&mut wanted.values, &archive);
        }
        let namespace = target_namespace(&object);
        let (mut crds, mut patcher) = (Vec::new(), Patcher::new(&wanted.patches, namespace));
        for (name, text) in archive.crds(&wanted.values) {
            crds.extend(
                objects_in(name, &patcher.edit_manifest(&String::from_utf8_lossy(text))).map_err(mask)?,
            );
        }
        let capabilities = &capabilities.with_crds(self.declared.iter().chain(&crds));
        let name = &chart.name;
        let template =
            Template { helm: &self.helm, name, namespace, capabilities, is_upgrade: false, cluster: None };
        let prober = Prober { template, archive: &archive };
        let body = match template.revision(&archive, &wanted.values, patcher).await {
            Ok(body) => body,
            Err(failure) => return Err(prober.mask(&wanted, failure).await),
        };
        let mut templates = objects_in("output", &body.manifest()).map_err(mask)?;
        for hook in body.hooks() {
            templates.extend(objects_in(&hook.path, &hook.manifest).map_err(mask)?);
        }
        let mut rendering = Rendering { namespace: namespace.into(), crds, templates, screen: None };
        if masks {
            let (screen, mut inputs) =
                (rendering.screen.insert(Screen::default()), SecretInputs::of(&wanted));
            let actual: Vec<_> = rendering.templates.iter().map(Object::value).collect();
            screen.learn(Some(&prober), &mut inputs, &actual).await;
            screen.learn_crds(&prober, &inputs);
        }
        Ok(rendering)
    }
}

/// Gives a stand-in to each value that the chart seems to insist on, and that is not set.
fn fill_needed(values: &mut Values, archive: &Archive) {
    let mut known = archive.defaults();
    values::merge(&mut known, values.tree().clone());
    let is_unset = |path: &&String| {
        let mut value = &known;
        for key in path.split('.') {
            if !value.is_object() && !value.is_null() {
                return false;
            }
            value = &value[key];
        }
        value.is_null() || value == ""
    };
    // A map that a longer path leads into comes first in the order, and is then overwritten.
    for path in archive.hints.needed_values.iter().filter(is_unset) {
        let stand_in = path.rsplit('.').fold(json!(NEEDED_VALUE), |inner, key| json!({key: inner}));
        values.merge(stand_in);
    }
}

fn objects_in(name: &str, text: &str) -> Result<Vec<Object>> {
    let parsed = manifest::parse(text.as_bytes());
    parsed.map(|it| it.objects).map_err(|error| {
        Failure::invalid(StatusReason::RenderFailed, format!("in the chart's {name}, {error}"))
    })
}
