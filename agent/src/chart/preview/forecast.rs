//! What a HelmChart would come to on this cluster, or on a later Kubernetes. Nothing is written.

use std::sync::Arc;

use serde_json::Value;
use tempfile::TempDir;

use crate::chart::inputs::{Declared, Reader};
use crate::cluster::Cluster;
use crate::helm::helmchart::{name_of, target_namespace};
use crate::helm::lapsed;
use crate::helm::package::{Archive, Supply};
use crate::helm::process::HelmProcess;
use crate::helm::program::Helm;
use crate::helm::release::archives::load;
use crate::helm::release::cause::needs_other_kubernetes;
use crate::helm::release::{History, Release};
use crate::helm::render::patching::Patcher;
use crate::helm::secrecy::Prober;
use crate::helm::template::{Capabilities, Template};
use crate::helm::wanted::Wanted;
use crate::manifest::Object;
use crate::runtime::{Failure, Note, Result, RetryClass};
use crate::settings::Settings;

/// Named as `preflight` reports them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    KubeVersion,
    PatchLapses,
    ValueLapses,
    RenderFailed,
    ChartUnavailable,
}

#[derive(Debug, Clone)]
pub struct ChartFinding {
    pub reason: Reason,
    /// The patch, or the key of the value.
    pub object: Option<String>,
    /// With the way out. Values are masked.
    pub message: String,
}

#[derive(Default)]
pub struct Forecast {
    /// Of the chart, once its archive is found.
    pub version: Option<String>,
    /// Where objects land that name no namespace.
    pub namespace: String,
    /// From `crds/`, patched.
    pub crds: Vec<Object>,
    /// With the hooks, patched. Nothing in them is masked.
    pub templates: Vec<Object>,
    /// What each patch does.
    pub patches: Vec<Note>,
    pub findings: Vec<ChartFinding>,
    /// Remarks that are no finding, such as that not all values could be checked.
    pub notes: Vec<Note>,
}

/// Holds what all charts share. Call `forecast` for all of them at once: a few helm processes run at a time.
pub struct Forecaster<'a> {
    cluster: &'a Cluster,
    settings: &'a Settings,
    drafts: &'a [Object],
    helm: Helm,
    supply: Arc<Supply>,
    capabilities: Capabilities,
    _work_dir: TempDir,
}

impl<'a> Forecaster<'a> {
    /// `settings` name the static directories, helm, and the state directory, whose chart cache is only read.
    /// Secrets, ConfigMaps and CRDs among `drafts` count as applied. `kube_version` is the cluster's by default.
    pub async fn new(
        cluster: &'a Cluster,
        settings: &'a Settings,
        drafts: &'a [Object],
        kube_version: Option<&str>,
    ) -> Result<Self> {
        let work_dir = tempfile::Builder::new().prefix("manifestd-").tempdir()?;
        let helm = Helm::new(Arc::new(HelmProcess::new(settings, work_dir.path().join("helm"))));
        let capabilities = Capabilities::of(cluster, kube_version).await?.with_crds(drafts);
        let supply = Arc::new(Supply::read_only(settings));
        Ok(Self { cluster, settings, drafts, helm, supply, capabilities, _work_dir: work_dir })
    }

    /// `chart` carries its patches in their annotation. Fails only if the cluster does not answer.
    pub async fn forecast(&self, chart: &Value, config: Option<&Value>) -> Result<Forecast> {
        let mut forecast = Forecast { namespace: target_namespace(chart).into(), ..Forecast::default() };
        match Box::pin(self.fill(chart, config, &mut forecast)).await {
            Ok(()) => {}
            Err((_, failure)) if failure.retry_class == RetryClass::Outage => return Err(failure),
            Err((reason, failure)) => {
                forecast.findings.push(ChartFinding { reason, object: None, message: failure.message })
            }
        }
        Ok(forecast)
    }

    async fn fill(
        &self,
        chart: &Value,
        config: Option<&Value>,
        forecast: &mut Forecast,
    ) -> Result<(), (Reason, Failure)> {
        let unrenderable = |failure| (Reason::RenderFailed, failure);
        let (name, declared) = (name_of(chart), Declared::read(chart).map_err(unrenderable)?);
        let mut reader = Reader::new(self.cluster, &name.namespace).with_drafts(self.drafts);
        let wanted = reader.read(&declared, config, self.settings).await.map_err(unrenderable)?;
        let release = Release {
            cluster: self.cluster.clone(),
            helm: self.helm.clone(),
            supply: self.supply.clone(),
            name: name.name.clone(),
            namespace: forecast.namespace.clone(),
            driver: declared.spec.driver,
        };
        let history = release.history().await.map_err(unrenderable)?;
        let loaded = load(&release, &history, &wanted).await;
        let (archive, stand_in) =
            loaded.map_err(|it| (Reason::ChartUnavailable, it.redacted(&wanted.redactor())))?;
        forecast.version = Some(archive.version());
        forecast.notes.extend(stand_in);
        self.render(&release, &history, &archive, &wanted, forecast).await.map_err(|mut failure| {
            let is_refused = needs_other_kubernetes(&failure);
            if is_refused {
                failure.message += "; use a version of the chart that admits it";
            }
            (if is_refused { Reason::KubeVersion } else { Reason::RenderFailed }, failure)
        })
    }

    async fn render(
        &self,
        release: &Release,
        history: &History,
        archive: &Archive,
        wanted: &Wanted,
        forecast: &mut Forecast,
    ) -> Result<()> {
        let Release { helm, name, namespace, .. } = release;
        let (mut patcher, is_v4) = (Patcher::new(&wanted.patches, namespace), helm.is_v4().await?);
        for (_, text) in archive.crds(&wanted.values) {
            forecast.crds.extend(patcher.objects(&String::from_utf8_lossy(text), true));
        }
        let capabilities = &self.capabilities.with_crds(&forecast.crds);
        let template = Template { helm, name, namespace, capabilities, is_upgrade: history.ever_deployed() };
        let manifest = Prober { template, archive }.render_or_mask(wanted).await?;
        forecast.templates = patcher.objects(&manifest, is_v4);
        forecast.patches = patcher.effects();
        for Note { object, message, .. } in
            patcher.check().err().into_iter().flat_map(|failure| failure.problems)
        {
            forecast.findings.push(ChartFinding {
                reason: Reason::PatchLapses,
                object: Some(object),
                message,
            });
        }
        let Some(deployed) = history.last_deployed() else { return Ok(()) };
        let old = release.record_in(history, deployed).await?;
        if let Some(found) = lapsed::search(release, capabilities, &old, archive, wanted).await? {
            forecast.notes.extend(found.doubt().map(|doubt| Note::new("values", doubt)));
            forecast.findings.extend(found.keys.iter().map(|key| ChartFinding {
                reason: Reason::ValueLapses,
                object: Some(key.clone()),
                message: found.describe(std::slice::from_ref(key)),
            }));
        }
        Ok(())
    }
}
