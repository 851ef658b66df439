//! Whether helm may run for a chart now, and what came of the last time.

use std::time::Duration;

use tokio::time::Instant;
use tracing::info;

use crate::chart::executor::converge::Supervisor;
use crate::chart::inputs::Declared;
use crate::chart::status::reporter::{Outlets, Reporter};
use crate::cluster::{Cluster, Event, fields};
use crate::digest::Digest;
use crate::helm::inventory::ReleaseInventory;
use crate::helm::lapsed::{self, Lapsed};
use crate::helm::release::{self, Action, History, Rejection, Release, archives};
use crate::helm::secrecy::mask_failure;
use crate::helm::wanted::Wanted;
use crate::ownership::WriteAccess;
use crate::runtime::{Backoff, Failure, Note, Requeue, Result, RetryClass, StatusReason};
use crate::status::{Blocked, Metrics};

/// Losing this only brings a retry forward.
#[derive(Default)]
pub struct Attempts {
    /// Of everything that could make another try end differently.
    inputs: Option<Digest>,
    /// The operator asked for another try.
    pub retry_now: bool,
    pub backoff: Option<Backoff>,
    /// Of the connection that the setback came on. A new one is a reason to try again.
    epoch: u64,
    /// The UID of the last Job that counted as a setback.
    pub judged_job: String,
    /// What the search before an upgrade has found, which spares the one after it.
    pub checked_values: Option<Lapsed>,
    /// Since when an upgrade to these inputs has been found failed, with the epoch of the connection.
    failing_since: Option<(Instant, u64)>,
}

impl Attempts {
    /// Ends the backoff if the inputs are new. Says whether they are.
    pub fn see_inputs(&mut self, inputs: Digest) -> bool {
        let changed = self.inputs.replace(inputs).is_some_and(|old| old != inputs);
        if changed {
            self.clear();
        }
        changed
    }

    pub fn clear(&mut self) {
        self.backoff = None;
        self.retry_now = false;
        self.failing_since = None;
    }

    /// For `on-failure: rollback`. An upgrade whose error may pass is tried again, but for no longer than `timeout`.
    /// The time for which the agent or the API server was away does not count.
    pub async fn give_up_if_overdue(
        &mut self,
        release: &Release,
        history: &History,
        wanted: &Wanted,
        timeout: Duration,
        requeue: &mut Requeue,
    ) -> Result<()> {
        if history.rejection(wanted) != Rejection::None {
            self.failing_since = None;
            return Ok(());
        }
        let is_half_applied = history.failure(wanted).is_some() && history.last_deployed().is_some();
        let Some(failed) = history.failed().filter(|_| is_half_applied) else { return Ok(()) };
        let epoch = release.cluster.link().epoch;
        self.failing_since.take_if(|(_, earlier)| *earlier != epoch);
        let deadline = self.failing_since.get_or_insert((Instant::now(), epoch)).0 + timeout;
        if Instant::now() < deadline {
            requeue.at(deadline);
            return Ok(());
        }
        info!("giving up revision {}", failed.revision.number);
        release.give_up(&failed.revision).await
    }

    /// The last failure, until the next attempt is due.
    pub async fn respect_backoff(&self, cluster: &Cluster) -> Result<()> {
        let Some(Backoff { failure, due, .. }) = self.backoff.as_ref().filter(|_| !self.retry_now) else {
            return Ok(());
        };
        for path in &failure.terminating {
            if cluster.get(path).await?.is_some_and(|live| fields::is_terminating(&live)) {
                return Err(failure.clone());
            }
        }
        let reconnected = failure.retry_class == RetryClass::Retry && cluster.link().epoch != self.epoch;
        if failure.retry_class == RetryClass::Waiting || reconnected || *due <= Instant::now() {
            Ok(())
        } else {
            Err(failure.clone())
        }
    }

    /// Records that an attempt failed. `failure` holds no secret any more.
    pub fn set_back(&mut self, mut failure: Failure, cluster: &Cluster, metrics: &Metrics) -> Failure {
        if failure.retry_class == RetryClass::Outage {
            failure.retry_class = RetryClass::Retry;
        }
        if failure.retry_class != RetryClass::Waiting {
            metrics.helm_failures.inc();
        }
        // Each attempt can make a revision and run hooks, so they come slowly whatever the cause.
        self.backoff = Some(Backoff::after(
            self.backoff.as_ref(),
            failure.clone(),
            Digest::default(),
            RetryClass::Refused,
            cluster.clock(),
        ));
        self.epoch = cluster.link().epoch;
        failure
    }
}

/// The agent's own supervision of `converge`.
pub struct Supervision<'a, 'r> {
    pub chart: &'a Declared<'a>,
    pub release: &'a Release,
    pub attempts: &'a mut Attempts,
    pub reporter: &'a mut Reporter<'r>,
    /// The name of the Job, if one runs helm.
    pub job: Option<String>,
    pub started: Instant,
}

impl Supervisor for Supervision<'_, '_> {
    async fn permit(
        &mut self,
        action: Action,
        history: &History,
        wanted: &Wanted,
        inventory: &ReleaseInventory,
    ) -> Result<()> {
        let Outlets { cluster, board, metrics, .. } = self.reporter.outlets;
        let release = self.release;
        self.reporter.status.note_history(history);
        if action == Action::Rollback && self.job.is_none() {
            if self
                .attempts
                .backoff
                .as_ref()
                .is_some_and(|it| it.failure.reason == StatusReason::RollbackFailed)
            {
                self.attempts.respect_backoff(cluster).await?;
            }
            self.started = Instant::now();
            self.attempts.retry_now = false;
            metrics.helm_operations.inc();
            return Ok(());
        }
        let needs = &self.chart.directives.depends_on;
        board.check_dependencies(&inventory.name.subject(), needs).map_err(|blocked| match blocked {
            Blocked::Cycle(_) => Failure::invalid(StatusReason::DependencyCycle, blocked),
            _ => Failure::waiting(StatusReason::DependencyNotReady, blocked),
        })?;
        if let Some(why) = &wanted.staleness {
            return Err(Failure::waiting(StatusReason::AwaitingFile, why));
        }
        archives::is_at_hand(release, history, wanted)?;
        release.check_namespace(wanted).await?;
        // A clash lasts for as long as the index says so, and needs no helm to find that out.
        let access = |id| inventory.objects().index().access(&inventory.owner(), id, None, None);
        let is_kept_off = |id| matches!(access(id), WriteAccess::Clash(..));
        let is_coming = |id| {
            matches!(access(id), WriteAccess::Undecided(_))
                || (matches!(access(id), WriteAccess::TakeWhenQuiet(_)) && !inventory.objects().is_quiet())
        };
        match self
            .attempts
            .backoff
            .as_ref()
            .filter(|backoff| {
                backoff.failure.reason == StatusReason::OwnershipConflict && !self.attempts.retry_now
            })
            // Of a stranger's object, the index knows nothing.
            .filter(|backoff| backoff.failure.retry_class != RetryClass::Refused)
        {
            Some(backoff)
                if backoff.failure.retry_class != RetryClass::Waiting
                    && inventory.wanted().any(is_kept_off) =>
            {
                return Err(backoff.failure.clone());
            }
            Some(_) if inventory.wanted().any(is_coming) => {
                return Err(Failure::waiting(
                    StatusReason::OwnershipConflict,
                    "waiting for another owner to hand objects over",
                ));
            }
            Some(_) => {}
            None => self.attempts.respect_backoff(cluster).await?,
        }
        if let Some(failure) = history.failure(wanted).filter(|_| !wanted.policy.retry_now)
            && let Some(hook) = release::running_hook(release, history).await?
        {
            return Err(mask_failure(release, wanted, Failure { problems: vec![hook], ..failure }).await);
        }
        if action == Action::Upgrade && wanted.holds_lapsed_values {
            self.attempts.retry_now = false;
            match Box::pin(lapsed::check(release, history, wanted)).await {
                Ok(found) => self.attempts.checked_values = found,
                Err(failure) if matches!(failure.retry_class, RetryClass::Waiting | RetryClass::Outage) => {
                    return Err(failure);
                }
                Err(failure) => {
                    let failure = if failure.reason == StatusReason::ValueLapses {
                        failure
                    } else {
                        failure.redacted(&wanted.redactor())
                    };
                    return Err(self.attempts.set_back(failure, cluster, metrics));
                }
            }
        }
        let (reason, verb) = match action {
            Action::Upgrade => (StatusReason::Upgrading, "upgrading"),
            Action::Reinstall => (StatusReason::Installing, "reinstalling"),
            _ => (StatusReason::Installing, "installing"),
        };
        self.started = Instant::now();
        self.attempts.retry_now = false;
        match &self.job {
            Some(job) => self.reporter.announce_job(job).await,
            None => {
                self.reporter.announce(reason, &format!("{verb} the release in {}", release.namespace)).await
            }
        }
    }

    fn conclude(&mut self, action: Action, outcome: Result<Vec<Note>>) -> Result<()> {
        let Outlets { cluster, metrics, .. } = self.reporter.outlets;
        metrics.helm_seconds.observe(self.started.elapsed().as_secs_f64());
        match (outcome, &mut self.attempts.backoff) {
            (Ok(notes), _) => {
                // An upgrade is told once its record has been read.
                if action != Action::Upgrade {
                    let message = format!("installed the release in {}", self.release.namespace);
                    info!("{message}");
                    self.reporter.emit(Event::normal("Installed", message));
                }
                self.reporter.tell(&notes);
                self.reporter.status.left_alone = notes;
                Ok(())
            }
            // Nothing is tried again.
            (Err(failure), backoff) if failure.reason == StatusReason::RolledBack => {
                *backoff = None;
                Err(failure)
            }
            (Err(failure), _) => Err(self.attempts.set_back(failure, cluster, metrics)),
        }
    }
}
