//! Gathers what `decide` needs to know about a release.

use std::time::Duration;

use super::cause::Cause;
use super::contents;
use super::decide::{Action, Observed, decide};
use super::handle::Release;
use super::history::History;
use super::record::{Record, RevisionStatus, WAS_DEPLOYED_LABEL};
use crate::cluster::fields;
use crate::helm::spec::word;
use crate::helm::wanted::Wanted;
use crate::runtime::{Failure, Result, RetryClass, StatusReason};

/// How long an operation that someone else began is left alone.
const COURTESY: Duration = Duration::from_secs(15);

impl Release {
    pub async fn needs_nothing(&self, history: &History, wanted: &Wanted) -> Result<bool> {
        Ok(decide(self.observe(history, wanted).await?, wanted.policy) == Action::Nothing)
    }

    /// Reads the history and decides what to do next. An operation that died is unlocked on the way.
    pub async fn next_action(&self, wanted: &Wanted) -> Result<(History, Action)> {
        loop {
            let mut history = self.history().await?;
            let mut action = decide(self.observe(&history, wanted).await?, wanted.policy);
            if matches!(action, Action::Reinstall | Action::Rollback) {
                history = self.consistent_history().await?;
                action = decide(self.observe(&history, wanted).await?, wanted.policy);
            }
            let (Action::Unlock, Some(record)) = (action, &mut history.latest) else {
                return Ok((history, action));
            };
            let (number, status) = (record.revision.number, record.revision.status);
            tracing::info!("revision {number} was left {}; resuming", word(status));
            if matches!(
                status,
                RevisionStatus::Uninstalling
                    | RevisionStatus::PendingUpgrade
                    | RevisionStatus::PendingRollback
            ) {
                record.set_label(WAS_DEPLOYED_LABEL, "true");
            }
            record.set_status(RevisionStatus::Failed, "the operation was interrupted");
            self.write(record).await?;
        }
    }

    /// Why a release stays as it is, for the actions that do nothing and are no success.
    pub async fn why_it_stays(
        &self,
        history: &History,
        action: Action,
        wanted: &Wanted,
    ) -> Result<Option<Failure>> {
        Ok(match action {
            Action::Wait => Some(Failure::waiting(
                StatusReason::OperationInProgress,
                "another helm operation has just begun",
            )),
            Action::Abort => history.failure(wanted).map(|mut failure| {
                failure.message += "; failurePolicy is abort, so edit the chart or run `manifestd reconcile`";
                Failure { retry_class: RetryClass::Invalid, ..failure }
            }),
            Action::StayBack => self.why_rejected(history, wanted).await?,
            _ => None,
        })
    }

    async fn observe(&self, history: &History, wanted: &Wanted) -> Result<Option<Observed>> {
        let Some(latest @ Record { revision, body }) = &history.latest else { return Ok(None) };
        let (status, ever_deployed) = (revision.status, history.ever_deployed());
        let could_be_reinstalled = status == RevisionStatus::Failed && !ever_deployed;
        Ok(Some(Observed {
            status,
            at_wanted_inputs: latest.is_at(wanted)
                && !(wanted.undo_foreign_revisions && revision.is_foreign()),
            cause: Cause::of(&body.description()),
            // Only the holder of the Lease runs helm, so a revision of ours is not being worked on.
            may_be_running: (!revision.is_ours() || status == RevisionStatus::Uninstalling)
                && revision.age(self.cluster.server_time()) < COURTESY,
            ever_deployed,
            took_over_objects: wanted.take_ownership
                || history.took_over()
                || (could_be_reinstalled && self.holds_older_objects(history, &body.manifest()).await?),
            can_roll_back: history.last_deployed().is_some(),
            rejection: history.rejection(wanted),
        }))
    }

    /// Whether any of its objects, or any revision, was there before the agent first tried to install.
    async fn holds_older_objects(&self, history: &History, manifest: &str) -> Result<bool> {
        let Some(first) = history.revisions().next().filter(|first| first.is_ours()) else { return Ok(true) };
        let contents = contents::of(self, manifest).await?;
        Ok(contents::live(self, &contents.items)
            .await?
            .iter()
            .any(|(_, live)| fields::created(live) < fields::created(&first.object)))
    }
}
