//! What `preflight` asks of a chart besides its plan: removed APIs, another Kubernetes, and lapsed values.

use crate::helm::execute::Operation;
use crate::helm::lapsed;
use crate::helm::release::cause::needs_other_kubernetes;
use crate::helm::release::{Body, Contents, Item, Release};
use crate::helm::render::rewrite;
use crate::helm::secrecy::Prober;
use crate::helm::template::{Api, Capabilities, Template};
use crate::manifest::object_of;
use crate::preview::findings::{Preflight, Reason, Remark};
use crate::runtime::{Failure, Note, Result, StatusReason};
use crate::subject::Subject;

pub(super) struct Inspector<'a> {
    pub subject: &'a Subject,
    pub operation: &'a Operation<'a>,
    /// From `crds/`.
    pub crds: &'a Contents,
    pub coming: &'a [Api],
    /// If that is not the cluster's.
    pub other_version: Option<&'a str>,
}

impl Inspector<'_> {
    /// `today` is the dry run on the cluster as it is. Its failure is left to the caller.
    pub async fn inspect(&self, today: &Result<Body>, found: &mut Preflight) -> Result<()> {
        let mut then = None;
        if let Some(version) = self.other_version {
            then = self.render_for(version).await?;
            match &then {
                Some(Ok(_)) => {}
                Some(Err(failure)) => report_failure(found, self.subject, failure),
                None => {
                    let why =
                        "it does not render without the cluster, so it was rendered for today's Kubernetes";
                    found.notes.push(Remark::new(self.subject, "", why));
                }
            }
        }
        match then.as_ref().unwrap_or(today) {
            Ok(body) => self.find_removed_apis(body, found),
            Err(failure) if failure.reason == StatusReason::PatchLapses => {}
            Err(_) => return Ok(()),
        }
        self.find_lapsed_values(found).await
    }

    async fn capabilities(&self, version: Option<&str>) -> Result<Capabilities> {
        Ok(Capabilities::of(&self.operation.release.cluster, version).await?.with_apis(self.coming))
    }

    /// Helm cannot both read from a cluster and pretend that it is of another version. `None` for a chart that needs
    /// the cluster even for a first install.
    async fn render_for(&self, version: &str) -> Result<Option<Result<Body>>> {
        let Operation { release: Release { helm, name, namespace, .. }, archive, wanted, patcher, .. } =
            *self.operation;
        let capabilities = &self.capabilities(Some(version)).await?;
        let kinds_of_run: &[bool] = if self.operation.is_upgrade { &[true, false] } else { &[false] };
        for &is_upgrade in kinds_of_run {
            let template = Template { helm, name, namespace, capabilities, is_upgrade, cluster: None };
            let failure = match template.revision(archive, &wanted.values, patcher.clone()).await {
                Ok(body) => return Ok(Some(Ok(body))),
                Err(failure) => failure,
            };
            if archive.hints.looks_up && !needs_other_kubernetes(&failure) {
                // If it fails for today's version too, that says nothing about the other.
                let for_today = Template { capabilities: &self.capabilities(None).await?, ..template };
                let same = for_today.revision(archive, &wanted.values, patcher.clone()).await;
                if same.is_err_and(|failure| !needs_other_kubernetes(&failure)) {
                    continue;
                }
            }
            return Ok(Some(Err(Prober { template, archive }.mask(wanted, failure).await)));
        }
        Ok(None)
    }

    fn find_removed_apis(&self, body: &Body, found: &mut Preflight) {
        let manifests =
            body.hooks().into_iter().filter(|hook| hook.events().any(|it| !it.starts_with("test")));
        let manifests = manifests.map(|hook| hook.manifest).chain([body.manifest()]);
        let rendered = manifests.flat_map(|manifest| rewrite::objects(&manifest));
        let mut objects: Vec<_> = rendered.filter_map(|object| object_of(&object).ok()).collect();
        objects.extend(self.crds.items.iter().filter_map(Item::declared));
        found.find_removed_apis(self.subject, &objects);
    }

    async fn find_lapsed_values(&self, found: &mut Preflight) -> Result<()> {
        let Operation { release, history, archive, wanted, .. } = *self.operation;
        let Some(deployed) = history.last_deployed() else { return Ok(()) };
        let old = release.record_in(history, deployed).await?;
        if !lapsed::is_at_stake(&old, &archive.version(), wanted) {
            return Ok(());
        }
        let capabilities = self.capabilities(self.other_version).await?;
        let Some(lapsed) = lapsed::search(release, &capabilities, &old, archive, wanted).await? else {
            return Ok(());
        };
        found.notes.extend(lapsed.doubt().map(|doubt| Remark::new(self.subject, "values", doubt)));
        let lead = if wanted.holds_lapsed_values { "the upgrade would be held: " } else { "" };
        for key in &lapsed.keys {
            let message = format!("{lead}{}", lapsed.describe(std::slice::from_ref(key)));
            found.find(Reason::ValueLapses, self.subject, key, message);
        }
        Ok(())
    }
}

/// For a chart that does not render. `failure` is masked.
pub(super) fn report_failure(found: &mut Preflight, subject: &Subject, failure: &Failure) {
    if failure.reason == StatusReason::PatchLapses && !failure.problems.is_empty() {
        for Note { object, message, .. } in &failure.problems {
            found.find(Reason::PatchLapses, subject, object, message);
        }
    } else if needs_other_kubernetes(failure) {
        found.find(
            Reason::KubeVersion,
            subject,
            "",
            format!("{failure}; use a version of the chart that admits it"),
        );
    } else {
        found.find(Reason::RenderFailed, subject, "", failure);
    }
}
