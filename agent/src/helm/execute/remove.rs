//! Uninstalls. Only delete hooks need helm; nothing here needs the chart or its repository.

use std::time::Duration;

use crate::helm::helmchart::{path_of, target_namespace};
use crate::helm::inventory::{ReleaseInventory, entry_for, kept_for_good};
use crate::helm::plan::uninstall::delete_hooks;
use crate::helm::release::cause::explain;
use crate::helm::release::contents::{self, Item};
use crate::helm::release::record::{RevisionStatus, SWEPT_LABEL};
use crate::helm::release::{History, Release, RenderedHook};
use crate::helm::secrecy::SecretInputs;
use crate::objects::prune::{Pruner, bequeath};
use crate::objects::{Effect, ObjectChange, Signature, Writer};
use crate::ownership::{Deferral, Hold, Inventory, Owner, PrunePolicy, Purpose, Verdict};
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
    if removal.policy.is_removal {
        leave_to_heirs(removal).await?;
    }
    removal.check()?;
    let mut revisions: Vec<_> = history.revisions().collect();
    if let Some(latest) = &history.latest {
        let mut hooks = 0;
        if removal.run_hooks {
            hooks =
                delete_hooks(latest.revision.status, &contents::hooks(release, &latest.body).await?).len();
        }
        if hooks > 0 {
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

/// Once the release is gone, the owner that declares one of its objects could not tell that from a stranger's.
async fn leave_to_heirs(removal: &mut Removal<'_>) -> Result<()> {
    let writer = removal.writer;
    for change in &mut removal.changes {
        let Effect::Judged(Verdict::Hold(Hold::Declared(heir))) = &change.effect else { continue };
        let heir = match heir {
            Owner::File(_) => Signature::Addon(String::new()),
            Owner::Chart(name) => {
                let Some(chart) = writer.cluster.get(&path_of(name)).await? else { continue };
                Signature::Release { namespace: target_namespace(&chart).into(), name: name.name.clone() }
            }
        };
        if let Some(entry) = removal.inventory.0.get(&change.id)
            && let Some(failure) = bequeath(writer, (&change.id, entry), &heir).await
        {
            *change = failure;
        }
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
    let mut doomed = release.all_contents(history).await?;
    doomed.items.retain(|item| removal.dooms(item));
    let can_run: Vec<_> =
        contents::hooks(release, &latest.body).await?.iter().map(RenderedHook::can_run).collect();
    latest.body.retain_hooks(&can_run);
    latest.body.set("manifest", doomed.manifest());
    release.write(&latest).await
}

/// Marks for pruning what only the failed revisions before a deployed one created. Helm would orphan it.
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
