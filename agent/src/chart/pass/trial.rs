//! Waits for the objects of a release to become healthy, and gives up a revision that takes too long.

use std::time::Duration;

use tokio::time::Instant;
use tracing::info;

use crate::helm::inventory::ReleaseInventory;
use crate::helm::release::{History, Record, Release, contents};
use crate::helm::secrecy::SecretInputs;
use crate::manifest::Directives;
use crate::objects::health::{Health, assess};
use crate::objects::{ApplyTarget, Writer};
use crate::runtime::{Failure, Note, Requeue, Result, RetryClass, StatusReason};

/// A deployed revision that is not known to be healthy yet.
pub struct Trial<'a> {
    pub release: &'a Release,
    pub history: &'a History,
    pub deployed: &'a Record,
    pub secrets: &'a SecretInputs,
    pub writer: &'a Writer<'a>,
    /// The hash of the wanted inputs, if those are later ones that cannot be deployed.
    pub failing_inputs: Option<&'a str>,
    /// The objects that have `manifestd.io/wait`, of their own or from the HelmChart.
    pub targets: &'a [ApplyTarget<'a>],
}

/// The UID of a record, and when this process first judged it. No clock or boot can cut its time short.
pub type Began = Option<(String, Instant)>;

impl Trial<'_> {
    /// Returns the notes on what is idle. `is_strict` says that containers have to stay up for a moment.
    pub async fn await_health(&self, is_strict: bool, requeue: &mut Requeue) -> Result<Vec<Note>> {
        let mut idle = Vec::new();
        let mut problems = Vec::new();
        let mut failure = (RetryClass::Waiting, StatusReason::NotHealthy);
        let verdicts = assess(self.writer, self.targets, is_strict, requeue).await;
        for (target, health) in self.targets.iter().zip(verdicts) {
            match health {
                Health::Healthy => {}
                Health::Idle(note) => idle.push(Note::new(&target.id, note)),
                Health::Progressing(why) => problems.push(Note::new(&target.id, why)),
                Health::Failed(why) => {
                    failure = (RetryClass::Retry, StatusReason::Unhealthy);
                    problems.push(Note::new(&target.id, why));
                }
            }
        }
        if problems.is_empty() {
            return Ok(idle);
        }
        Err(Failure::of_objects(failure.0, failure.1, problems)
            .redacted(&self.secrets.redactor(&[self.deployed])))
    }

    /// For a revision that has been healthy. Only an object that has one of the `earlier` notes can have been idle.
    pub async fn still_idle(&self, earlier: &[Note], requeue: &mut Requeue) -> Vec<Note> {
        let has_note =
            |target: &&ApplyTarget<'_>| earlier.iter().any(|note| note.object == target.id.to_string());
        let noted: Vec<_> = self.targets.iter().filter(has_note).cloned().collect();
        let verdicts = assess(self.writer, &noted, false, requeue).await;
        let note = |(target, health): (&ApplyTarget<'_>, Health)| match health {
            Health::Idle(note) => Some(Note::new(&target.id, note)),
            _ => None,
        };
        noted.iter().zip(verdicts).filter_map(note).collect()
    }

    /// Ends the trial of an unproven revision, once it is healthy or `needs_proof` no longer asks for that.
    /// Returns the notes on what is idle.
    pub async fn conclude(
        &self,
        directives: &Directives,
        needs_proof: bool,
        is_in_job: bool,
        began: &mut Began,
        inventory: &mut ReleaseInventory,
        requeue: &mut Requeue,
    ) -> Result<Vec<Note>> {
        let idle = if needs_proof { self.judge(directives, began, requeue).await? } else { Vec::new() };
        if is_in_job {
            self.mark_for_prune_after_job(inventory).await?;
        }
        self.release.approve(self.deployed).await?;
        Ok(idle)
    }

    /// For `on-failure: rollback`. Succeeds once the revision is healthy.
    pub async fn judge(
        &self,
        directives: &Directives,
        began: &mut Began,
        requeue: &mut Requeue,
    ) -> Result<Vec<Note>> {
        let (timeout, uid) = (directives.timeout_or_default(), self.deployed.uid());
        began.take_if(|(judged, _)| judged != uid);
        let deadline = began.get_or_insert_with(|| (uid.into(), Instant::now())).1 + timeout;
        if Instant::now() < deadline {
            return self.await_health(true, requeue).await.inspect_err(|_| requeue.at(deadline));
        }
        // A container that is up gets the time to show that it stays so.
        let Err(failure) = self.await_health(false, requeue).await else {
            return self.await_health(true, requeue).await;
        };
        let cause = format!("it was not healthy within {}: {failure}", humantime::format_duration(timeout));
        let Some(fallback) = self.history.fallback() else {
            let message = format!("{cause}; no earlier revision has worked, so there is no rollback");
            return Err(Failure {
                retry_class: RetryClass::Retry,
                reason: StatusReason::Unhealthy,
                message,
                ..failure
            });
        };
        info!("giving up revision {}", self.deployed.revision.number);
        if let Some(hash) = self.failing_inputs {
            self.release.reject_under(&self.deployed.revision, hash).await?;
        }
        self.release.reject(self.deployed, fallback, &cause).await?;
        requeue.after(Duration::ZERO);
        Err(Failure::waiting(StatusReason::RollingBack, cause))
    }

    /// A Job prunes nothing for a revision on trial, and cannot tell the agent what that has dropped.
    async fn mark_for_prune_after_job(&self, inventory: &mut ReleaseInventory) -> Result<()> {
        let (release, since) = (self.release, self.history.fallback().map_or(0, |it| it.number));
        let hooks = contents::of_hooks(release, &self.deployed.body.hooks()).await?;
        for revision in self.history.revisions().filter(|it| it.number >= since).collect::<Vec<_>>() {
            let manifest = release.record_in(self.history, revision).await?.body.manifest();
            let mut left = contents::of(release, &manifest).await?.items;
            left.retain(|item| !inventory.recorded.0.contains_key(&item.id) && !hooks.contains(&item.id));
            inventory.mark_for_prune(&left);
        }
        inventory.save(&release.cluster).await
    }
}
