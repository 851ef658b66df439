//! Runs helm for an install or upgrade, or for a preview of one, with the agent's edits to what the chart renders.

use super::corrections::Pins;
use super::generated::Generated;
use super::operation::Operation;
use super::plain;
use crate::helm::program::{ApplyMethod, Deploy, RunKind, Step};
use crate::helm::release::archives::{ARCHIVE_LABEL, archive_label};
use crate::helm::release::cause::explain;
use crate::helm::release::record::{
    Body, DECLARED_IN_LABEL, HASH_LABEL, MADE_LABEL, TOOK_OVER_LABEL, TRIMMED_LABEL, UNPROVEN_LABEL, made,
};
use crate::helm::release::{HISTORY, Release, values_lost};
use crate::helm::render::files;
use crate::helm::render::patching::{Patched, Patcher};
use crate::helm::spec::OnFailure;
use crate::helm::template::{Api, Capabilities, Template};
use crate::objects::Pin;
use crate::runtime::{Failure, Note, Result, StatusReason};

/// What a dry run has shown.
pub(super) struct Rehearsal {
    pub body: Body,
    /// What each patch did.
    pub effects: Vec<Note>,
    /// Under Helm 4, the render before any edit.
    pub plain: Option<String>,
    pub generated: Option<Generated>,
}

pub(super) enum Render {
    Rehearsed(Box<Rehearsal>),
    /// The cluster lacks a kind, so helm could only render `manifest` without it. That may have the CRD.
    LacksKind {
        manifest: String,
        failure: Failure,
    },
}

impl Operation<'_> {
    /// Renders the next revision. It changes nothing.
    pub(super) async fn render(&self) -> Result<Render> {
        match self.rehearse().await {
            Ok(rehearsal) => Ok(Render::Rehearsed(Box::new(rehearsal))),
            Err(failure) if failure.reason == StatusReason::MissingKind => match self.template(&[]).await {
                Ok(body) => Ok(Render::LacksKind { manifest: body.manifest(), failure }),
                Err(_) => Err(failure),
            },
            Err(failure) => Err(failure),
        }
    }

    /// Renders without looking up any kind, as if the cluster also served the APIs that are `coming`.
    pub(super) async fn template(&self, coming: &[Api]) -> Result<Body> {
        let Self { release: Release { helm, name, namespace, cluster, .. }, archive, wanted, .. } = *self;
        let capabilities = &Capabilities::of(cluster, None).await?.with_apis(coming);
        let template =
            Template { helm, name, namespace, capabilities, is_upgrade: self.is_upgrade, cluster: None };
        // With a cluster, Helm 4 takes the capabilities from there. So a chart that asks for both gets two tries.
        if archive.hints.looks_up && coming.iter().any(|api| api.is_asked_for_by(archive)) {
            let body = template.revision(archive, &wanted.values, self.patcher.clone()).await;
            if body.is_ok() {
                return body;
            }
        }
        let template = Template { cluster: Some(cluster), ..template };
        template.revision(archive, &wanted.values, self.patcher.clone()).await.map_err(explain)
    }

    /// A dry run of exactly what would be deployed, with the values that an earlier attempt has generated.
    pub(super) async fn rehearse(&self) -> Result<Rehearsal> {
        let first = self.dry_run().await?;
        let Some(generated) = self.find_generated(&first.body).await? else { return Ok(first) };
        let second = Operation { generated: Some(&generated), ..*self }.dry_run().await?;
        if !self.release.helm.is_v4().await? {
            self.check_hooks_of_helm_3(&generated, &second.body).await?;
        }
        Ok(Rehearsal { generated: Some(generated), ..second })
    }

    /// Fails if a patch lapses.
    pub(super) async fn dry_run(&self) -> Result<Rehearsal> {
        let (is_v4, mut patcher) = (self.release.helm.is_v4().await?, self.patcher.clone());
        let request = self.request(RunKind::DryRun)?;
        let (body, plain) = if self.has_edits() {
            let plain = if is_v4 { Some(self.plain_render().await?) } else { None };
            let printed = self.run_edited(request, plain.as_deref(), &Pins::default(), &mut patcher).await?;
            (self.read_dry_run(&printed)?, plain)
        } else {
            let body = self.read_dry_run(&self.release.helm.deploy(request).await.map_err(explain)?)?;
            let plain = is_v4.then(|| plain::with_hooks(&body));
            (body, plain)
        };
        if !self.wanted.patches.is_empty() && !is_v4 {
            for hook in body.hooks() {
                patcher.objects(&hook.manifest, false);
            }
        }
        patcher.check()?;
        Ok(Rehearsal { body, effects: patcher.effects(), plain, generated: None })
    }

    /// Makes the next revision.
    pub(super) async fn apply(&self, took_over: bool, pins: &Pins) -> Result<()> {
        let mut request = self.request(RunKind::Real)?;
        for (label, applies) in [(TOOK_OVER_LABEL, took_over), (TRIMMED_LABEL, !pins.is_empty())] {
            if applies {
                request.labels.push((label, self.history.next_number().to_string()));
            }
        }
        if !self.has_edits() && pins.is_empty() {
            return self.release.helm.deploy(request).await.map(drop).map_err(explain);
        }
        let mut fresh = None;
        if self.plain.is_none() && self.release.helm.is_v4().await? {
            fresh = Some(self.plain_render().await?);
        }
        self.run_edited(request, self.plain.or(fresh.as_deref()), pins, &mut self.patcher.clone())
            .await
            .map(drop)
    }

    fn has_edits(&self) -> bool {
        !self.wanted.patches.is_empty() || self.generated.is_some()
    }

    /// Runs helm with a post-renderer. Helm 3 hands it the render as it is. Helm 4 alters it, so `plain` is used.
    async fn run_edited(
        &self,
        request: Deploy<'_>,
        plain: Option<&str>,
        pins: &Pins,
        patcher: &mut Patcher<'_>,
    ) -> Result<Vec<u8>> {
        let is_real = request.run == RunKind::Real;
        let edit = |shown: &str| {
            let mut manifest = patcher.edit_manifest(plain.unwrap_or(shown));
            // Only what a dry run prints tells whether a patch is for a hook.
            if is_real {
                patcher.check()?
            } else {
                patcher.check_edits()?
            }
            if let Some(generated) = self.generated {
                manifest = generated.restore(&manifest);
            }
            manifest = pins.rewrite(self.release, &manifest, Pin::set);
            Ok(if plain.is_some() { plain::for_helm_4(&manifest) } else { manifest })
        };
        let request = Deploy { post_renderer: Some(Box::new(edit)), ..request };
        self.release.helm.deploy(request).await.map_err(explain)
    }

    /// What the chart renders against the cluster, with its hooks and without any edit.
    async fn plain_render(&self) -> Result<String> {
        let helm = &self.release.helm;
        let failure = match helm.deploy(self.request(RunKind::DryRun)?).await.map_err(explain) {
            Ok(printed) => return Ok(plain::with_hooks(&self.read_dry_run(&printed)?)),
            Err(failure) if failure.reason == StatusReason::MissingKind => failure,
            Err(failure) => return Err(failure),
        };
        // A patch may be there to replace an apiVersion that the cluster no longer serves.
        let mut request = self.request(RunKind::Files)?;
        let stopper = files::stopper(self.history.next_number());
        request.chart = self.archive.prepared_for(&self.wanted.values, Some(stopper))?;
        let printed = helm.deploy(request).await.map_err(explain)?;
        files::from_files(&String::from_utf8_lossy(&printed)).ok_or(failure)
    }

    fn read_dry_run(&self, printed: &[u8]) -> Result<Body> {
        let body: Body = serde_json::from_slice(printed)
            .map_err(|_| Failure::retry(StatusReason::RenderFailed, "helm's dry run printed no release"))?;
        if self.wanted.values.are_stored_as(&body.values()) { Ok(body) } else { Err(values_lost()) }
    }

    /// Without a post-renderer.
    fn request(&self, run: RunKind) -> Result<Deploy<'_>> {
        let Self { release, wanted, history, archive, is_upgrade, .. } = *self;
        let is_real = run == RunKind::Real;
        let record = (!wanted.patches.is_empty())
            .then(|| Patched { effects: self.effects.to_vec(), of_crds: self.patcher.used() }.file());
        // After 1.24 helm downloads the schemas, which takes half of its time, only to leave validation to the server.
        // On 1.24 it validates by itself, but against the CRDs as they were before this chart's. It names no object,
        // which the agent can once it has a dry run.
        let is_1_24 = release.cluster.link().server.version.starts_with("v1.24.");
        Ok(Deploy {
            target: release.target(wanted.timeout, if is_real { archive.hints.hooks } else { 0 })?,
            step: if is_upgrade {
                Step::Upgrade { history_max: HISTORY }
            } else {
                Step::Install { replace: history.latest.is_some(), create_namespace: wanted.create_namespace }
            },
            chart: archive.prepared_for(&wanted.values, record)?,
            values: wanted.values.file(),
            labels: self.labels(),
            method: ApplyMethod {
                server_side: history.is_server_side(wanted),
                force_conflicts: wanted.force_conflicts,
            },
            // A dry run is to show the objects, whoever has them.
            take_ownership: wanted.take_ownership || run == RunKind::DryRun,
            check_values_schema: !archive.hints.outside_schema,
            check_objects: is_1_24 && is_real && !archive.may_have_crds(),
            post_renderer: None,
            run,
        })
    }

    /// For the record of the next revision.
    fn labels(&self) -> Vec<(&'static str, String)> {
        let Self { wanted, history, archive, .. } = *self;
        let number = history.next_number();
        let mut labels = vec![
            (HASH_LABEL, wanted.hash.clone()),
            (MADE_LABEL, made(number, &wanted.hash)),
            (DECLARED_IN_LABEL, wanted.declared_in.clone()),
            (ARCHIVE_LABEL, archive_label(archive, &wanted.hash)),
        ];
        if wanted.needs_proof
            || (self.awaits_objects && wanted.policy.on_failure == Some(OnFailure::Rollback))
        {
            labels.push((UNPROVEN_LABEL, number.to_string()));
        }
        labels
    }
}
