//! Goes back to the last revision that worked, once for the same inputs.
//!
//! The revision that failed is marked first. So a restart, another server and a Job all finish the rollback, and none
//! of them tries those inputs again.

use super::author::Author;
use super::corrections::{Foresight, Tried, correct, try_out};
use super::credentials::{has_storage, keep_added_keys, take_holders};
use super::prepare::hide_from_helm;
use super::remove::Removal;
use crate::helm::inventory::ReleaseInventory;
use crate::helm::plan::Corrections;
use crate::helm::program::{ApplyMethod, Rollback};
use crate::helm::release::cause::explain;
use crate::helm::release::record::{MADE_LABEL, REJECTED_LABEL, TRIMMED_LABEL, made};
use crate::helm::release::rejection::{cause_of, rolled_back};
use crate::helm::release::{Contents, HISTORY, History, Item, Record, Release, Revision, contents};
use crate::helm::wanted::Wanted;
use crate::manifest::kinds;
use crate::objects::crd::narrows;
use crate::runtime::{Failure, Result, RetryClass, StatusReason};

/// Returns to the last deployed revision, and says what had failed.
pub async fn roll_back(
    release: &Release,
    history: &History,
    wanted: &Wanted,
    inventory: &mut ReleaseInventory,
) -> Failure {
    let reread = match pass_over_unproven(release, history).await {
        Ok(reread) => reread,
        Err(failure) => return Failure { reason: StatusReason::RollbackFailed, ..failure },
    };
    let history = reread.as_ref().unwrap_or(history);
    let marked = async {
        let (Some(target), Some(latest)) = (history.last_deployed(), &history.latest) else {
            return Err(Failure::retry(StatusReason::RollbackFailed, "there is no revision to go back to"));
        };
        let rejected = history.rejected(wanted).unwrap_or(&latest.revision);
        release.label(rejected, REJECTED_LABEL, &rejected.number.to_string()).await?;
        Ok((target, latest, cause_of(&release.record_in(history, rejected).await?)))
    };
    let (target, latest, cause) = match marked.await {
        Ok(marked) => marked,
        Err(failure) => return Failure { reason: StatusReason::RollbackFailed, ..failure },
    };
    match Box::pin(run(release, history, (latest, target), wanted, inventory)).await {
        Ok(()) => rolled_back(&cause),
        Err(second) if second.retry_class == RetryClass::Waiting => second,
        Err(second) => Failure::retry(
            StatusReason::RollbackFailed,
            format!("{cause}; the rollback failed too: {second}"),
        ),
    }
}

/// A revision that was still on trial when the next one failed is nothing to go back to. Returns the history if that
/// has changed it.
async fn pass_over_unproven(release: &Release, history: &History) -> Result<Option<History>> {
    let unproven = history.last_deployed().filter(|revision| revision.is_unproven());
    let Some((unproven, fallback)) = unproven.zip(history.fallback()) else { return Ok(None) };
    let cause = "it had not been healthy when the next revision failed";
    release.reject(&release.read(unproven).await?, fallback, cause).await?;
    release.consistent_history().await.map(Some)
}

async fn run(
    release: &Release,
    history: &History,
    (failed, target): (&Record, &Revision),
    wanted: &Wanted,
    inventory: &mut ReleaseInventory,
) -> Result<()> {
    let (restored, mut stays) = (release.read(target).await?.body, release.make_upgradable(history).await?);
    // Helm deletes what only the failed revision has, and refuses to restore what exists and is not in it.
    let mut tried = contents::of(release, &failed.body.manifest()).await?;
    tried.include(release.all_contents(history).await?);
    set_manifest(release, &failed.revision, &tried).await?;
    let mut added = tried.items.clone();
    added.retain(|item| !stays.contains(&item.id));
    let mut is_amended = keep_crds_wide(release, &mut stays).await?;
    if has_storage(&added) {
        is_amended |= keep_added_keys(release, &mut stays, &tried).await?;
    }
    if is_amended {
        set_manifest(release, target, &stays).await?;
    }
    let author = Author::new(release, inventory, &wanted.allowances, &stays.items);
    let Tried { pins, dry_runs, .. } = try_out(&author, &tried, Foresight::None).await?;
    let corrections = Corrections::of(&dry_runs, &added);
    corrections.check()?;
    // The objects with credentials are not pruned later either: the next upgrade needs them for the data that stays.
    let holders = if has_storage(&tried.items) { take_holders(&mut added, &failed.body) } else { Vec::new() };
    for Item { id, .. } in &holders {
        tracing::info!(object = %id, "the rollback keeps {id}, as a volume may need the credentials in it");
    }
    if !history.took_over() {
        let writer = author.writer();
        let (removal, _) = Removal::at_once(&writer, &added, false, wanted.timeout).await;
        added.retain(|item| !removal.dooms(item));
    }
    inventory.set_wanted([]);
    inventory.mark_for_prune(&added);
    added.extend(holders);
    hide_from_helm(release, Some(&failed.revision), &added, inventory).await?;

    let verb = Rollback {
        target: release.target(wanted.timeout, restored.hooks().len())?,
        to: target.number,
        method: ApplyMethod {
            server_side: restored.is_applied_server_side(),
            force_conflicts: wanted.force_conflicts,
        },
        history_max: HISTORY,
    };
    if corrections.has_work() {
        correct(&corrections, &author).await?;
    }
    // A rollback renders nothing, so the live values go into the record that it returns to.
    pins.store(release, target.number, true).await?;
    let outcome = release.helm.rollback(verb).await.map_err(explain);
    pins.store(release, history.next_number(), false).await?;
    pins.store(release, target.number, false).await?;
    outcome?;
    // Label the new revision as the agent's, so that undoing the edit makes no further one.
    match release.history().await?.revisions().next_back() {
        Some(new)
            if target.is_ours()
                && !target.is_marked(TRIMMED_LABEL)
                && new.number == history.next_number() =>
        {
            release.label(new, MADE_LABEL, &made(new.number, target.hash())).await
        }
        _ => Ok(()),
    }
}

/// Gives each CRD in `stays` its live spec, if its own admits less. Says whether there was one.
async fn keep_crds_wide(release: &Release, stays: &mut Contents) -> Result<bool> {
    let mut is_any = false;
    for item in stays.items.iter_mut().filter(|item| item.id.is(kinds::CRD)) {
        let Some(path) = item.path() else { continue };
        if let Some(mut live) = release.cluster.get(&path).await?.filter(|live| narrows(&item.object, live)) {
            item.set("spec", live["spec"].take());
            is_any = true;
        }
    }
    Ok(is_any)
}

async fn set_manifest(release: &Release, revision: &Revision, contents: &Contents) -> Result<()> {
    let mut record = release.read(revision).await?;
    record.body.set("manifest", contents.manifest());
    release.write(&record).await
}
