//! Whether some inputs were given up and rolled back. The records are marked, so every server and Job agrees.

use super::cause::{Cause, explain};
use super::decide::Rejection;
use super::record::{REJECTED_LABEL, UNPROVEN_LABEL, made};
use super::{History, Record, Release, Revision, RevisionStatus};
use crate::helm::spec::OnFailure;
use crate::helm::wanted::Wanted;
use crate::runtime::{Failure, Result, StatusReason};

/// How many revisions a rollback may take that keeps being interrupted.
const MOST_TRIES: u64 = 3;

/// `REVISION.HASH` of a revision that was given up while other inputs were wanted, which fail before they make one.
const REJECTED_UNDER_LABEL: &str = "manifestd.io/rejected-under";

const WAY_OUT: &str = "edit the chart, or run `manifestd reconcile` to try it again";

impl Revision {
    /// It is rolled back unless it becomes healthy.
    pub fn is_unproven(&self) -> bool {
        self.is_marked(UNPROVEN_LABEL)
    }
}

impl History {
    /// The revision that was given up, if `wanted` is what it was made from.
    pub fn rejected(&self, wanted: &Wanted) -> Option<&Revision> {
        let last = self.revisions().rfind(|revision| revision.is_marked(REJECTED_LABEL))?;
        let is_retry = |it: &Revision| it.number > last.number && it.is_ours() && it.hash() == last.hash();
        let stands = wanted.policy.on_failure == Some(OnFailure::Rollback) && !self.revisions().any(is_retry);
        (stands && wanted.has_hash(last.hash())).then_some(last)
    }

    pub fn rejection(&self, wanted: &Wanted) -> Rejection {
        let is_given_up_under_these = |Record { revision, .. }: &Record| {
            revision.label(REJECTED_UNDER_LABEL) == Some(&made(revision.number, &wanted.hash))
        };
        if self.failed().is_some_and(is_given_up_under_these) {
            return Rejection::Due;
        }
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

    /// Goes before `reject`, if the wanted inputs are others, of this `hash`. The rollback then goes before their next try.
    pub async fn reject_under(&self, deployed: &Revision, hash: &str) -> Result<()> {
        self.label(deployed, REJECTED_UNDER_LABEL, &made(deployed.number, hash)).await
    }

    /// Calls for the rollback of a revision that has failed, whatever the cause.
    pub async fn give_up(&self, failed: &Revision) -> Result<()> {
        self.label(failed, REJECTED_LABEL, &failed.number.to_string()).await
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

pub fn cause_of(Record { revision, body }: &Record) -> String {
    let cause = explain(Failure::retry(StatusReason::UpgradeFailed, body.description()));
    format!("revision {}, of chart version {}, failed: {cause}", revision.number, body.chart_version())
}

pub fn rolled_back(cause: &str) -> Failure {
    Failure::invalid(StatusReason::RolledBack, format!("rolled back, as {cause}; {WAY_OUT}"))
}
