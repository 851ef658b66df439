//! `helm install` and `helm upgrade`.

use manifestd::host::{Deploy, RunKind, Step};
use serde_json::json;

use super::chart::Chart;
use super::manifest::Rendered;
use super::objects::Object;
use super::process::{Abort, Handle, Process};
use super::records::{Revision, Status};
use crate::api::{items, text};

/// All that helm works out before its first write.
struct Plan {
    step: Step,
    revision: Revision,
    /// What an upgrade starts from.
    base: Option<Revision>,
    /// The objects of `base`, and those that are adopted.
    originals: Vec<Object>,
    targets: Vec<Object>,
}

impl Process {
    pub async fn deploy(mut self, verb: Deploy<'_>) -> Result<String, Abort> {
        let is_dry_run = verb.run == RunKind::DryRun;
        let mut plan = self.plan(verb).await?;
        if is_dry_run {
            plan.revision.body["info"]["description"] = "Dry run complete".into();
            return Ok(plan.revision.body.to_string());
        }
        self.begin(&mut plan).await?;
        if let Err(error) = self.perform(&mut plan).await.caught()? {
            self.record_failure(&mut plan, &error).await?;
            return Err(error.into());
        }
        self.finish(&mut plan).await?;
        Ok(String::new())
    }

    async fn plan(&mut self, verb: Deploy<'_>) -> Result<Plan, Abort> {
        let mut chart = Chart::open(&verb.chart)?;
        let (latest, base) = match verb.step {
            Step::Install { replace, .. } => {
                self.check_reachable().await.context("cluster reachability check failed")?;
                if verb.run == RunKind::Real {
                    self.check_name(replace).await?;
                }
                (None, None)
            }
            Step::Upgrade { .. } => {
                self.check_reachable().await?;
                let (latest, base) = self.starting_point().await?;
                (Some(latest), Some(base))
            }
        };
        if chart.asks_for_apis() {
            let listing = self.get("/apis").await?.unwrap_or_default();
            let versions = items(&listing["groups"]).iter().flat_map(|group| items(&group["versions"]));
            chart.api_versions = versions.map(|version| text(&version["groupVersion"]).into()).collect();
        }
        let rendered = Rendered::of(&chart, &self.name, &self.namespace, &verb.values, verb.post_renderer)?;
        let mut revision = self.new_revision(&chart, rendered, latest);
        revision.labels.extend(verb.labels.into_iter().map(|(key, value)| (key.into(), value.into())));
        let targets = self.build(revision.manifest()).await;
        let (mut targets, mut originals, lead) = match &base {
            None => {
                let targets = targets.context("unable to build kubernetes objects from release manifest")?;
                (targets, Vec::new(), "unable to continue with install")
            }
            Some(base) => {
                let (targets, originals) = (targets?, self.build(base.manifest()).await);
                let originals =
                    originals.context("unable to build kubernetes objects from current release manifest")?;
                (targets, originals, "unable to continue with update")
            }
        };
        self.mark_as_owned(&mut targets);
        // Helm does not ask who owns an object that the last revision had.
        let is_new = |target: &&Object| originals.iter().all(|original| original.path() != target.path());
        let new = targets.iter().filter(is_new).collect();
        originals.extend(self.adoptable(new, verb.take_ownership).await.context(lead)?);
        Ok(Plan { step: verb.step, revision, base, originals, targets })
    }

    /// Helm takes a history that it cannot read for none.
    async fn check_name(&self, replace: bool) -> Result<(), Abort> {
        match self.history().await.caught()?.unwrap_or_default().last() {
            Some(latest) if replace && (latest.is(Status::Failed) || latest.is(Status::Uninstalled)) => {
                Ok(())
            }
            Some(_) => Err(Abort::Failed(
                "release name check failed: cannot reuse a name that is still in use".into(),
            )),
            None => Ok(()),
        }
    }

    /// The latest revision, and the one whose manifest an upgrade starts from.
    async fn starting_point(&self) -> Result<(Revision, Revision), Abort> {
        let history = self.history().await?;
        if history.last().is_some_and(Revision::is_pending) {
            return Err(Abort::Failed("another operation (install/upgrade/rollback) is in progress".into()));
        }
        let stand_in =
            history.last().filter(|latest| latest.is(Status::Failed) || latest.is(Status::Superseded));
        let base = history.iter().rfind(|revision| revision.is(Status::Deployed)).or(stand_in);
        let both = history.last().cloned().zip(base.cloned());
        both.ok_or_else(|| format!("\"{}\" has no deployed releases", self.name).into())
    }

    /// An upgrade has the labels of the `latest` revision.
    fn new_revision(&self, chart: &Chart, rendered: Rendered, latest: Option<Revision>) -> Revision {
        let number = latest.as_ref().map_or(0, Revision::number) + 1;
        let mut body = json!({"name": self.name, "namespace": self.namespace, "version": number,
            "apply_method": if self.method.server_side { "ssa" } else { "csa" }});
        body["chart"] = chart.stored();
        if !rendered.manifest.is_empty() {
            body["manifest"] = rendered.manifest.into();
        }
        if rendered.values != json!({}) {
            body["config"] = rendered.values;
        }
        if !rendered.hooks.is_empty() {
            body["hooks"] = rendered.hooks.into();
        }
        let (status, description) = match latest {
            Some(_) => (Status::PendingUpgrade, "Preparing upgrade"),
            None => (Status::PendingInstall, "Initial install underway"),
        };
        let mut revision = Revision { body, labels: latest.map(|latest| latest.labels).unwrap_or_default() };
        revision.mark(status, description);
        revision
    }

    /// Ends with the pending record, which is helm's only lock.
    async fn begin(&mut self, plan: &mut Plan) -> Result<(), Abort> {
        let (replace, create_namespace) = match plan.step {
            Step::Upgrade { history_max } => return self.create_record(&plan.revision, history_max).await,
            Step::Install { replace, create_namespace } => (replace, create_namespace),
        };
        if create_namespace {
            self.create_namespace().await?;
        }
        if replace && let Some(mut latest) = self.history().await.caught()?.unwrap_or_default().pop() {
            plan.revision.body["version"] = (latest.number() + 1).into();
            if !latest.is(Status::Failed) {
                latest.mark(Status::Superseded, "superseded by new release");
                self.update_record(&latest).await?;
            }
        }
        self.create_record(&plan.revision, 0).await
    }

    async fn create_namespace(&mut self) -> Result<(), Abort> {
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace",
            "metadata": {"name": self.namespace, "labels": {"name": self.namespace}}});
        let namespace = self.place(namespace).await?;
        if !self.method.server_side && self.get(&namespace.path()).await?.is_some() {
            return Ok(());
        }
        self.create(&namespace, false).await
    }

    async fn perform(&mut self, plan: &mut Plan) -> Result<(), Abort> {
        let Plan { revision, base, originals, targets, .. } = plan;
        let Some(base) = base else {
            self.run_hooks(revision, "pre-install").await.context("failed pre-install")?;
            if originals.is_empty() {
                self.create_all(targets).await?;
            } else {
                self.update_all(originals, targets).await?;
            }
            return self.run_hooks(revision, "post-install").await.context("failed post-install");
        };
        self.run_hooks(revision, "pre-upgrade").await.context("pre-upgrade hooks failed")?;
        if let Err(error) = self.update_all(originals, targets).await.caught()? {
            self.try_update_record(base).await?;
            return Err(error.into());
        }
        self.run_hooks(revision, "post-upgrade").await.context("post-upgrade hooks failed")
    }

    /// An install reports success even if its last write fails.
    async fn finish(&self, Plan { revision, base, .. }: &mut Plan) -> Result<(), Abort> {
        let Some(base) = base else {
            revision.mark(Status::Deployed, "Install complete");
            return self.try_update_record(revision).await;
        };
        base.set_status(Status::Superseded);
        self.try_update_record(base).await?;
        revision.mark(Status::Deployed, "Upgrade complete");
        self.update_record(revision).await
    }

    async fn record_failure(&self, plan: &mut Plan, error: &str) -> Result<(), Abort> {
        let what = if plan.base.is_some() { "Upgrade" } else { "Release" };
        plan.revision.mark(Status::Failed, &format!("{what} \"{}\" failed: {error}", self.name));
        self.try_update_record(&plan.revision).await
    }
}
