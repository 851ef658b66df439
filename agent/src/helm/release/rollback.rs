//! Goes back to the last revision that worked, once for the same inputs.
//!
//! The revision that failed is marked first. So a restart, another server and a Job all finish the rollback, and none
//! of them tries those inputs again.

use super::author::Author;
use super::cause::explain;
use super::corrections::foresee;
use super::credentials::{has_storage, keep_added_keys, take_holders};
use super::decide::Rejection;
use super::prepare::hide_from_helm;
use super::record::{MADE_LABEL, REJECTED_LABEL, TRIMMED_LABEL, UNPROVEN_LABEL, made};
use super::{
    Cause, Contents, HISTORY, History, Item, Record, Release, Removal, Revision, RevisionStatus, contents,
};
use crate::helm::inventory::ReleaseInventory;
use crate::helm::program::{ApplyMethod, Rollback};
use crate::helm::spec::OnFailure;
use crate::helm::wanted::Wanted;
use crate::manifest::kinds;
use crate::objects::crd::narrows;
use crate::runtime::{Failure, Result, RetryClass, StatusReason};

/// How many revisions a rollback may take that keeps being interrupted.
const MOST_TRIES: u64 = 3;
const WAY_OUT: &str = "edit the chart, or run `manifestd reconcile` to try it again";

impl Revision {
    /// It is rolled back unless it becomes healthy.
    pub fn is_unproven(&self) -> bool {
        self.is_marked(UNPROVEN_LABEL)
    }
}

impl History {
    /// The revision that was given up, if `wanted` is what it was made from.
    fn rejected(&self, wanted: &Wanted) -> Option<&Revision> {
        let last = self.revisions().rfind(|revision| revision.is_marked(REJECTED_LABEL))?;
        let is_retry = |it: &Revision| it.number > last.number && it.is_ours() && it.hash() == last.hash();
        let stands = wanted.policy.on_failure == Some(OnFailure::Rollback) && !self.revisions().any(is_retry);
        (stands && wanted.has_hash(last.hash())).then_some(last)
    }

    pub fn rejection(&self, wanted: &Wanted) -> Rejection {
        let Some((rejected, latest)) = self.rejected(wanted).zip(self.latest.as_ref()) else {
            return Rejection::None;
        };
        let tries = latest.revision.number - rejected.number;
        let was_interrupted =
            || tries < MOST_TRIES && Cause::of(&latest.body.description()) == Cause::Passing;
        if self.deployed().is_none() && (tries == 0 || was_interrupted()) {
            Rejection::Due
        } else {
            Rejection::Settled
        }
    }

    /// The revisions before the latest that were deployed, newest first.
    fn former(&self) -> impl Iterator<Item = &Revision> {
        let was_deployed =
            |it: &&Revision| matches!(it.status, RevisionStatus::Deployed | RevisionStatus::Superseded);
        self.earlier.iter().rev().filter(was_deployed).filter(|it| !it.is_marked(REJECTED_LABEL))
    }

    pub fn predecessor(&self) -> Option<&Revision> {
        self.former().next()
    }

    /// Where to go from a latest revision that is not healthy.
    pub fn fallback(&self) -> Option<&Revision> {
        self.former().find(|revision| !revision.is_unproven())
    }
}

impl Release {
    /// Makes the deployed revision one that has failed for this `cause`, which calls for a rollback to `fallback`.
    pub async fn reject(&self, deployed: &Record, fallback: &Revision, cause: &str) -> Result<()> {
        let mut fallback = self.read(fallback).await?;
        fallback.set_status(RevisionStatus::Deployed, &fallback.body.description());
        self.write(&fallback).await?;
        let mut deployed = self.read(&deployed.revision).await?;
        deployed.set_status(RevisionStatus::Failed, cause);
        deployed.set_label(REJECTED_LABEL, &deployed.revision.number.to_string());
        self.write(&deployed).await
    }

    pub async fn approve(&self, deployed: &Record) -> Result<()> {
        self.label(&deployed.revision, UNPROVEN_LABEL, "").await
    }

    /// Now that other inputs are in force, those that were given up get a new try if they come again.
    pub async fn clear_rejection(&self, history: &History) -> Result<()> {
        for revision in history.revisions().filter(|it| it.is_marked(REJECTED_LABEL)).collect::<Vec<_>>() {
            self.label(revision, REJECTED_LABEL, "").await?;
        }
        Ok(())
    }

    /// Why the release is not at `wanted`, once its rollback is over.
    pub(super) async fn why_rejected(&self, history: &History, wanted: &Wanted) -> Result<Option<Failure>> {
        let Some((rejected, latest)) = history.rejected(wanted).zip(history.latest.as_ref()) else {
            return Ok(None);
        };
        let cause = cause_of(&self.record_in(history, rejected).await?);
        Ok(Some(match history.deployed() {
            Some(_) => rolled_back(&cause),
            None => Failure::invalid(
                StatusReason::RollbackFailed,
                format!("{cause}; the rollback failed too: {}; {WAY_OUT}", latest.body.description()),
            ),
        }))
    }
}

fn cause_of(Record { revision, body }: &Record) -> String {
    let cause = explain(Failure::retry(StatusReason::UpgradeFailed, body.description()));
    format!("revision {}, of chart version {}, failed: {cause}", revision.number, body.chart_version())
}

fn rolled_back(cause: &str) -> Failure {
    Failure::invalid(StatusReason::RolledBack, format!("rolled back, as {cause}; {WAY_OUT}"))
}

/// Returns to the last deployed revision, and says what had failed.
pub async fn roll_back(
    release: &Release,
    history: &History,
    wanted: &Wanted,
    inventory: &mut ReleaseInventory,
) -> Failure {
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
    let corrections = foresee(&author, &tried, &contents::live(release, &stays.items).await?).await?;
    corrections.check()?;
    // They are not pruned later either: the data stays, and the next upgrade needs them for it.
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
        corrections.carry_out(&author).await?;
    }
    // A rollback renders nothing, so the live values go into the record that it returns to.
    corrections.pins.store(release, target.number, true).await?;
    let outcome = release.helm.rollback(verb).await.map_err(explain);
    corrections.pins.store(release, history.next_number(), false).await?;
    corrections.pins.store(release, target.number, false).await?;
    outcome?;
    // Then undoing the change in its file makes no further revision.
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
