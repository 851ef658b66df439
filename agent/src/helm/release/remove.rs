//! Uninstalls. Only delete hooks need helm; nothing here needs the chart or its repository.

use std::time::Duration;

use serde_json::{Value, json};

use super::cause::explain;
use super::contents::{Contents, Item, MANAGER, Owner};
use super::record::{Record, Revision, SWEPT_LABEL, Status};
use super::{History, Release};
use crate::board::Note;
use crate::cluster::{ObjectId, fields};
use crate::helm::failure::{Failure, Result};
use crate::manifest::kinds;

#[derive(Debug, Clone, Copy)]
pub struct Removal {
    pub prune_protected: bool,
    pub run_hooks: bool,
    pub timeout: Duration,
}

impl Release {
    /// Returns what was kept.
    pub async fn uninstall(&self, history: &History, removal: Removal) -> Result<Vec<Note>> {
        let Some(latest) = &history.latest else { return Ok(Vec::new()) };
        let hooks = latest.body.hooks().iter().filter(|hook| hook.runs_on("delete")).count();
        let removed = async {
            if hooks == 0 || !removal.run_hooks || latest.revision.status == Status::Uninstalled {
                return self.uninstall_directly(history, removal).await;
            }
            let kept = self.ready_for_helm_uninstall(history, removal).await?;
            let sandbox = self.helm.sandbox()?;
            let mut run = self.command(&sandbox, "uninstall", removal.timeout, hooks)?;
            run.operands(&[&self.name]);
            self.helm.run(&sandbox, run).await.map(|_| kept).map_err(explain)
        };
        removed.await.map_err(|failure| failure.redacted(&latest.redactor()))
    }

    async fn uninstall_directly(&self, history: &History, removal: Removal) -> Result<Vec<Note>> {
        let (doomed, kept) =
            self.sort_out(self.all_contents(history).await?, removal.prune_protected).await?;
        // If this is cut short and the chart is wanted again, the release must not pass for deployed.
        if let Some(mut latest) =
            history.latest.clone().filter(|latest| latest.revision.status == Status::Deployed)
        {
            latest.set_status(Status::Uninstalling, "deletion in progress");
            self.write(&latest).await?;
        }
        self.delete_own(&doomed.items).await?;
        for revision in history.revisions() {
            self.delete_record(revision).await?;
        }
        Ok(kept)
    }

    /// Leaves in the latest revision exactly what `helm uninstall` is to delete, and the hooks that can run.
    /// Returns what is kept.
    pub async fn ready_for_helm_uninstall(&self, history: &History, removal: Removal) -> Result<Vec<Note>> {
        let Some(mut latest) = history.latest.clone() else { return Ok(Vec::new()) };
        let (doomed, kept) =
            self.sort_out(self.all_contents(history).await?, removal.prune_protected).await?;
        let mut can_run = Vec::new();
        for hook in latest.body.hooks() {
            can_run.push(self.hook_contents([&hook]).await?.items.iter().all(Item::is_served));
        }
        latest.body.retain_hooks(&can_run);
        latest.body.set("manifest", doomed.manifest());
        self.write(&latest).await?;
        Ok(kept)
    }

    /// The objects of the last deployed revision and of all that were tried since.
    async fn all_contents(&self, history: &History) -> Result<Contents> {
        let since = history.last_deployed().map_or(0, |revision| revision.number);
        let mut all = Contents::default();
        for revision in history.revisions().rev().filter(|revision| revision.number >= since) {
            all.include(self.contents(&self.read(revision).await?.body.manifest()).await?);
        }
        Ok(all)
    }

    /// Splits the objects that exist into those that may be deleted and remarks on those that may not.
    async fn sort_out(&self, mut contents: Contents, prune_protected: bool) -> Result<(Contents, Vec<Note>)> {
        let (mut doomed, mut kept) = (Vec::new(), Vec::new());
        for (item, live) in self.live(&contents.items).await? {
            match self.reason_to_keep(item, &live, prune_protected) {
                Some(why) => kept.push(Note::new(&item.id, why)),
                None if self.owner_of(&live) == Owner::This => doomed.push(item.clone()),
                None => {}
            }
        }
        contents.items = doomed;
        Ok((contents, kept))
    }

    /// Why neither an uninstall, an upgrade nor a rollback may delete an object.
    fn reason_to_keep(&self, item: &Item, live: &Value, prune_protected: bool) -> Option<String> {
        let says =
            |key, value| [&item.object, live].iter().any(|side| fields::annotation(side, key) == Some(value));
        if let Owner::Other(other) = self.owner_of(live) {
            Some(format!("kept, as the release {other} has it now"))
        } else if says("helm.sh/resource-policy", "keep") || says("manifestd.io/prune", "false") {
            Some("kept, as its annotation asks".into())
        } else if item.id.is_protected() && !prune_protected && !says("manifestd.io/prune", "true") {
            Some("kept, as its kind is protected; delete it by hand".into())
        } else {
            None
        }
    }

    /// Those of `items` that exist and may not be deleted, and why.
    pub(super) async fn to_keep(
        &self,
        items: &[Item],
        prune_protected: bool,
    ) -> Result<Vec<(ObjectId, String)>> {
        let live = self.live(items).await?;
        let why = |(item, live): &(&Item, Value)| {
            Some((item.id.clone(), self.reason_to_keep(item, live, prune_protected)?))
        };
        Ok(live.iter().filter_map(why).collect())
    }

    /// Deletes objects of a release whose records are gone. Returns what was kept.
    pub async fn delete_remains(&self, contents: Contents, prune_protected: bool) -> Result<Vec<Note>> {
        let (doomed, kept) = self.sort_out(contents, prune_protected).await?;
        self.delete_own(&doomed.items).await.map(|()| kept)
    }

    /// Deletes those of `items` that have this release's marks, last first.
    pub(super) async fn delete_own(&self, items: &[Item]) -> Result<()> {
        for (item, live) in self.live(items).await?.into_iter().rev() {
            if let (Owner::This, Some(path)) = (self.owner_of(&live), item.path()) {
                let deleted = self.cluster.delete(&path, fields::uid(&live), None).await;
                deleted.map_err(|error| Failure::retry("UninstallFailed", error).during(&item.id))?;
            }
        }
        Ok(())
    }

    pub(super) async fn delete_record(&self, revision: &Revision) -> Result<()> {
        self.cluster.delete(&self.path(revision), fields::uid(&revision.object), None).await?;
        Ok(())
    }

    /// Deletes what only the failed revisions before a deployed one created. Helm would orphan it.
    pub async fn sweep(&self, history: &History, deployed: &Record, contents: &Contents) -> Result<()> {
        let failed = history.earlier.iter().rev().take_while(|revision| revision.status == Status::Failed);
        let unswept: Vec<_> =
            failed.filter(|failed| failed.is_ours() && failed.label(SWEPT_LABEL).is_none()).collect();
        for revision in unswept {
            let hooks = self.hook_contents(&deployed.body.hooks()).await?;
            let mut left = self.contents(&self.read(revision).await?.body.manifest()).await?;
            left.items.retain(|item| !contents.contains(&item.id) && !hooks.contains(&item.id));
            self.delete_remains(left, false).await?;
            let swept = json!({"metadata": {"labels": {SWEPT_LABEL: "true"}}});
            self.cluster.patch(&self.path(revision), MANAGER, &swept).await?;
        }
        Ok(())
    }

    /// A hook Job of a failed revision that still has a pod at work. Trying again would kill it.
    pub async fn running_hook(&self, history: &History) -> Result<Option<Note>> {
        let Some(latest) = history.latest.as_ref().filter(|latest| latest.revision.status == Status::Failed)
        else {
            return Ok(None);
        };
        let mut jobs = self.hook_contents(&latest.body.hooks()).await?.items;
        jobs.retain(|item| item.id.is(kinds::JOB));
        let live = self.live(&jobs).await?;
        let running = live.iter().find(|(_, job)| job["status"]["ready"].as_u64() > Some(0));
        Ok(running.map(|(item, _)| Note::new(&item.id, "this hook is still running; the retry waits for it")))
    }
}
