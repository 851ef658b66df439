//! Uninstalls. Only delete hooks need helm; nothing here needs the chart or its repository.

use std::time::Duration;

use super::cause::explain;
use super::contents::{self, Item};
use super::record::{RevisionStatus, SWEPT_LABEL};
use super::{History, Release};
use crate::helm::inventory::{ReleaseInventory, entry_for, kept_for_good};
use crate::helm::secrecy::SecretInputs;
use crate::manifest::kinds;
use crate::objects::prune::Pruner;
use crate::objects::{Effect, ObjectChange, Writer};
use crate::ownership::{Deferral, Inventory, PrunePolicy, Purpose, Verdict};
use crate::runtime::{Failure, Note, Result, RetryClass, StatusReason};

/// An uninstall that has been judged.
pub struct Removal<'a> {
    pub writer: &'a Writer<'a>,
    pub inventory: Inventory,
    pub policy: PrunePolicy,
    pub changes: Vec<ObjectChange>,
    pub run_hooks: bool,
    pub timeout: Duration,
}

impl<'a> Removal<'a> {
    /// Of `items`, without waiting for quiet: for a recovery, and in a Job. Also returns what is kept.
    pub async fn at_once(
        writer: &'a Writer<'a>,
        items: &[Item],
        includes_protected: bool,
        timeout: Duration,
    ) -> (Self, Vec<Note>) {
        let inventory =
            Inventory(items.iter().map(|item| (item.id.clone(), entry_for(item).into_dropped())).collect());
        let policy = PrunePolicy { includes_protected, ..PrunePolicy::new(Purpose::Recover) };
        let changes = Pruner::default().judge(writer, &inventory, &policy).await;
        let kept = changes.iter().filter_map(kept_for_good).collect();
        (Self { writer, inventory, policy, changes, run_hooks: true, timeout }, kept)
    }

    pub fn dooms(&self, item: &Item) -> bool {
        self.changes
            .iter()
            .any(|change| change.id == item.id && change.effect == Effect::Judged(Verdict::Delete))
    }

    /// Whether `item` stays for now, as another owner wants it or might.
    pub fn holds(&self, item: &Item) -> bool {
        let is_held = |change: &ObjectChange| {
            matches!(change.effect, Effect::Judged(Verdict::Hold(_) | Verdict::Deferred(_)))
        };
        self.changes.iter().any(|change| change.id == item.id && is_held(change))
    }

    fn check(&self) -> Result<()> {
        let failed = |change: &ObjectChange| match &change.effect {
            Effect::Failed(failure) => Some(Note::new(&change.id, failure)),
            Effect::Skipped | Effect::Judged(Verdict::Deferred(Deferral::Changing)) => {
                Some(Note::new(&change.id, "it changed meanwhile"))
            }
            _ => None,
        };
        let problems: Vec<_> = self.changes.iter().filter_map(failed).collect();
        if problems.is_empty() {
            Ok(())
        } else {
            Err(Failure::of_objects(RetryClass::Retry, StatusReason::UninstallFailed, problems))
        }
    }
}

/// Those of `changes` that keep an uninstall from beginning.
pub fn obstacles(changes: &[ObjectChange]) -> Vec<ObjectChange> {
    let is_obstacle = |change: &&ObjectChange| {
        matches!(change.effect, Effect::Failed(_) | Effect::Judged(Verdict::Deferred(_) | Verdict::Hold(_)))
    };
    changes
        .iter()
        .filter(is_obstacle)
        .map(|change| ObjectChange::new(&change.id, change.effect.clone()))
        .collect()
}

pub async fn uninstall(release: &Release, history: &History, removal: &mut Removal<'_>) -> Result<()> {
    removal.check()?;
    let mut revisions: Vec<_> = history.revisions().collect();
    if let Some(latest) = &history.latest {
        let hooks = latest.body.hooks().iter().filter(|hook| hook.runs_on("delete")).count();
        if hooks > 0 && removal.run_hooks && latest.revision.status != RevisionStatus::Uninstalled {
            ready_for_helm_uninstall(release, history, removal).await?;
            let target = release.target(removal.timeout, hooks)?;
            release
                .helm
                .uninstall(target)
                .await
                .map_err(|failure| explain(failure).redacted(&SecretInputs::default().redactor(&[latest])))?;
            revisions.clear();
        } else if latest.revision.status == RevisionStatus::Deployed {
            // If this is cut short and the chart is wanted again, the release must not pass for deployed.
            let mut latest = latest.clone();
            latest.set_status(RevisionStatus::Uninstalling, "deletion in progress");
            release.write(&latest).await?;
        }
    }
    // The wait for quiet is over, and a change that comes now must not leave half a release.
    let policy = PrunePolicy { purpose: Purpose::Finish, ..removal.policy.clone() };
    Pruner::default().carry_out(removal.writer, &removal.inventory, &policy, &mut removal.changes).await;
    removal.check()?;
    for revision in revisions {
        release.delete_record(revision).await?;
    }
    Ok(())
}

/// Leaves in the latest revision exactly what `helm uninstall` is to delete, and the hooks that can run.
pub async fn ready_for_helm_uninstall(
    release: &Release,
    history: &History,
    removal: &Removal<'_>,
) -> Result<()> {
    let Some(mut latest) = history.latest.clone() else { return Ok(()) };
    let (mut doomed, mut can_run) = (release.all_contents(history).await?, Vec::new());
    doomed.items.retain(|item| removal.dooms(item));
    for hook in latest.body.hooks() {
        can_run.push(contents::of_hooks(release, [&hook]).await?.items.iter().all(Item::is_served));
    }
    latest.body.retain_hooks(&can_run);
    latest.body.set("manifest", doomed.manifest());
    release.write(&latest).await
}

/// Leaves over what only the failed revisions before a deployed one created. Helm would orphan it.
pub async fn sweep(release: &Release, history: &History, inventory: &mut ReleaseInventory) -> Result<()> {
    let Some(deployed) = history.deployed() else { return Ok(()) };
    let failed =
        history.earlier.iter().rev().take_while(|revision| revision.status == RevisionStatus::Failed);
    for revision in
        failed.filter(|failed| failed.is_ours() && failed.label(SWEPT_LABEL).is_none()).collect::<Vec<_>>()
    {
        let hooks = contents::of_hooks(release, &deployed.body.hooks()).await?;
        let mut left = contents::of(release, &release.read(revision).await?.body.manifest()).await?.items;
        left.retain(|item| !inventory.recorded.0.contains_key(&item.id) && !hooks.contains(&item.id));
        inventory.set_wanted([]);
        inventory.mark_for_prune(&left);
        inventory.save(&release.cluster).await?;
        release.label(revision, SWEPT_LABEL, "true").await?;
    }
    Ok(())
}

/// A hook Job of a failed revision that still has a pod at work. Trying again would kill it.
pub async fn running_hook(release: &Release, history: &History) -> Result<Option<Note>> {
    let Some(latest) =
        history.latest.as_ref().filter(|latest| latest.revision.status == RevisionStatus::Failed)
    else {
        return Ok(None);
    };
    let mut jobs = contents::of_hooks(release, &latest.body.hooks()).await?.items;
    jobs.retain(|item| item.id.is(kinds::JOB));
    let live = contents::live(release, &jobs).await?;
    let running = live.iter().find(|(_, job)| job["status"]["ready"].as_u64() > Some(0));
    Ok(running.map(|(item, _)| Note::new(&item.id, "this hook is still running; the retry waits for it")))
}
