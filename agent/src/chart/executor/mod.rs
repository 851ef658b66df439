//! What runs helm: a process on this node, or a Job. Either way, the release records say whether it worked.

pub mod converge;
mod hiding;
pub mod job;

use std::time::Duration;

use serde_json::Value;

use self::job::{FailedRun, Job, Jobs, Phase, Plan, UNKNOWN_FLAG, Verb, unproxied};
use crate::cluster::fields;
use crate::helm::execute::{self, Removal};
use crate::helm::inventory::ReleaseInventory;
use crate::helm::release::archives::{self, ForJob};
use crate::helm::release::{self, Action, History, Record, Rejection, Release, RevisionStatus};
use crate::helm::render::patching::lapse;
use crate::helm::secrecy::SecretInputs;
use crate::helm::source::Source;
use crate::helm::spec::{FailurePolicy, Spec};
use crate::helm::wanted::Wanted;
use crate::runtime::{Failure, Note, Result, RetryClass, StatusReason};
use crate::settings::{HelmExecutor, Settings};
use crate::status::Board;

/// An uninstall needs no pod: one that has not started by then is done without.
const POD_PATIENCE: Duration = Duration::from_secs(20);

const NO_LOGIN: &str = "; klipper-helm sends no login to an archive's URL, so use spec.repo, the local executor or manifestd's job image";

pub enum Executor<'a> {
    Local,
    Job(InJob<'a>),
}

pub struct InJob<'a> {
    board: &'a Board,
    default_image: &'a str,
    jobs: Jobs<'a>,
    spec: &'a Spec,
    /// A Job may begin to change the release at any moment.
    is_at_work: bool,
    /// The Job's image stops at the failed release.
    is_blocked: bool,
}

impl<'a> Executor<'a> {
    pub fn of(
        jobs: Jobs<'a>,
        settings: &'a Settings,
        board: &'a Board,
        chart: &Value,
        spec: &'a Spec,
    ) -> Self {
        let is_job = match fields::annotation(chart, "manifestd.io/helm-executor") {
            Some(chosen) => chosen == "job",
            None => !spec.job_image.trim().is_empty() || settings.helm_executor == HelmExecutor::Job,
        };
        if !is_job {
            return Self::Local;
        }
        Self::Job(InJob {
            board,
            default_image: &settings.job_image,
            jobs,
            spec,
            is_at_work: false,
            is_blocked: false,
        })
    }

    pub fn job_name(&self, verb: Verb) -> Option<String> {
        let Self::Job(job) = self else { return None };
        Some(job.jobs.name(verb))
    }

    pub fn is_at_work(&self) -> bool {
        matches!(self, Self::Job(InJob { is_at_work: true, .. }))
    }

    /// Fails while earlier work is under way, or its failure stands. Returns a Job that ended without effect.
    pub async fn await_idle(
        &mut self,
        release: &Release,
        wanted: &Wanted,
    ) -> Result<Option<(String, Failure)>> {
        let Self::Job(in_job) = self else { return Ok(None) };
        in_job.is_at_work = true;
        let ineffective = in_job.await_install(release, wanted).await?;
        in_job.is_at_work = false;
        let cannot_patch = !wanted.patches.is_empty() && in_job.plan(release).is_for_klipper_helm();
        if cannot_patch && !release.history().await?.is_deployed_at(wanted) {
            lapse(unsupported(wanted, "klipper-helm"))?;
        }
        Ok(ineffective)
    }

    /// Returns remarks on what was kept or left out. A Job is only started, which is reported as a wait.
    pub async fn carry_out(
        &mut self,
        action: Action,
        release: &Release,
        history: &History,
        wanted: &Wanted,
        inventory: &mut ReleaseInventory,
    ) -> Result<Vec<Note>> {
        match self {
            Self::Local if action == Action::Rollback => {
                Err(execute::roll_back(release, history, wanted, inventory).await)
            }
            Self::Local => execute::deploy(release, action, history, wanted, inventory).await,
            Self::Job(in_job) => {
                in_job.install(release, history, wanted, inventory).await.map(|()| Vec::new())
            }
        }
    }

    /// Gives a Job the chance to uninstall; `was_started` if one was. What it leaves is for the caller.
    pub async fn try_uninstall(
        &mut self,
        release: &Release,
        history: &History,
        removal: &Removal<'_>,
        was_started: bool,
    ) -> Result<()> {
        let Self::Job(in_job @ InJob { jobs, .. }) = &*self else { return Ok(()) };
        jobs.retire(Verb::Install).await?;
        match jobs.observe(Verb::Delete).await? {
            Some(job) if job.phase == Phase::Running => Err(in_job.waiting(Verb::Delete, "is running")),
            Some(job) if !job.is_finished() && job.failed_run.is_none() && job.age < POD_PATIENCE => {
                Err(in_job.waiting(Verb::Delete, "has not finished"))
            }
            job if job.is_some() || was_started || history.latest.is_none() => {
                jobs.retire(Verb::Delete).await
            }
            _ => {
                execute::ready_for_helm_uninstall(release, history, removal).await?;
                let plan = in_job.plan(release).bypassing(unproxied(jobs.cluster).await?);
                match jobs.start(&plan.delete(removal).objects(None, &ForJob::Download, history)?).await {
                    Ok(()) => Err(in_job.waiting(Verb::Delete, "has been created")),
                    Err(failure) if failure.retry_class == RetryClass::Outage => Err(failure),
                    Err(failure) => {
                        tracing::warn!("uninstalling without a Job: {failure}");
                        Ok(())
                    }
                }
            }
        }
    }
}

impl<'a> InJob<'a> {
    fn plan(&self, release: &Release) -> Plan<'a> {
        Plan::new(self.jobs, self.spec, release, self.default_image)
    }

    fn waiting(&self, verb: Verb, state: &str) -> Failure {
        Failure::waiting(StatusReason::JobRunning, format!("the Job {} {state}", self.jobs.name(verb)))
    }

    async fn await_install(
        &mut self,
        release: &Release,
        wanted: &Wanted,
    ) -> Result<Option<(String, Failure)>> {
        let Some(mut job) = self.jobs.observe(Verb::Install).await? else {
            return self.jobs.retire(Verb::Install).await.map(|()| None);
        };
        if job.fingerprint == self.plan(release).install(wanted).fingerprint() {
            let history = release.history().await?;
            if let Some(made) = deployed_by(&job, &history)
                && !wanted.values.could_have_been_stored_as(&made.body.values())
            {
                release.mark_values_lost(made).await?;
                return Ok(Some((job.uid, release::values_lost())));
            }
            let made_the_latest =
                job.phase == Phase::Complete && job.found_revision.checked_add(1) == history.number();
            match history.latest.as_ref().filter(|latest| latest.revision.status == RevisionStatus::Deployed)
            {
                _ if history.is_deployed_at(wanted) => return Ok(None),
                // It would be restarted for as long as it may, to say the same.
                _ if history.rejection(wanted) == Rejection::Settled
                    && history.number() > Some(job.found_revision) => {}
                _ if history.rejection(wanted) != Rejection::None && job.is_finished() => {}
                Some(latest) if made_the_latest => {
                    return release.vouch_for(latest, &wanted.hash).await.map(|()| None);
                }
                _ if !wanted.policy.retry_now => {
                    if let Some(run) = &mut job.failed_run {
                        run.read_log(self.jobs.cluster).await;
                    }
                    return self.judge(job, &history, wanted);
                }
                _ => {}
            }
        }
        if job.is_finished() { Ok(None) } else { self.jobs.retire(Verb::Install).await.map(|()| None) }
    }

    /// For the Job of the current inputs, while the release is not deployed at them.
    fn judge(&mut self, job: Job, history: &History, wanted: &Wanted) -> Result<Option<(String, Failure)>> {
        lapse(job.failed_run.as_ref().map(|run| lapses_in(&run.cause(), wanted)).unwrap_or_default())?;
        let of_this_job = history.failed().filter(|_| history.number() > Some(job.found_revision));
        let recorded =
            of_this_job.map(|failed| Failure::retry(StatusReason::JobFailed, failed.body.description()));
        let from_pod =
            job.failed_run.as_ref().map(|run| Failure::retry(StatusReason::JobFailed, run.cause()));
        // Only a revision with a label is known to be of these inputs, but an older image sets none.
        let cause = of_this_job.and(history.failure(wanted)).or(recorded).or(from_pod).map(|failure| {
            let has_login = !wanted.access.password.is_empty() && of_this_job.is_none();
            let advice = if has_login && matches!(wanted.source, Source::Url(_)) { NO_LOGIN } else { "" };
            format!(
                ": {}{advice}",
                failure.redacted(&SecretInputs::of(wanted).redactor(&Vec::from_iter(&history.latest)))
            )
        });
        let name = self.jobs.name(Verb::Install);
        let ended = |how: &str| format!("the Job {name} {how}{}", cause.as_deref().unwrap_or_default());
        let ineffective =
            |how| Ok(Some((job.uid.clone(), Failure::retry(StatusReason::JobFailed, ended(how)))));
        let is_to_stop = job.phase == Phase::Failed || wanted.policy.failure_policy == FailurePolicy::Abort;
        self.is_blocked = history.failed().is_some()
            && job.phase != Phase::Running
            && job.failed_run.as_ref().is_some_and(FailedRun::is_refusal)
            && !(is_to_stop && of_this_job.is_some());
        Err(match &job.phase {
            _ if self.is_blocked && of_this_job.is_some() => return ineffective("is failing"),
            // It has not tried, so that counts as no attempt.
            _ if self.is_blocked => return Ok(None),
            Phase::Complete => return ineffective("is complete, but the release is not deployed"),
            Phase::Failed => Failure::invalid(
                StatusReason::JobFailed,
                ended("gave up") + "; edit the chart or run `manifestd reconcile`",
            ),
            Phase::Running | Phase::NotRunning(_) if cause.is_some() => {
                Failure::retry(StatusReason::JobFailed, ended("is failing"))
            }
            Phase::Running => self.waiting(Verb::Install, "is running"),
            Phase::NotRunning(why) => self.waiting(Verb::Install, &format!("has not started: {why}")),
        })
    }

    /// A Job deletes at once what its chart drops, and knows nothing of other owners. So it waits for quiet, and
    /// does not get to see the objects that another might want. Those that the chart keeps, it adopts again.
    async fn install(
        &mut self,
        release: &Release,
        history: &History,
        wanted: &Wanted,
        inventory: &mut ReleaseInventory,
    ) -> Result<()> {
        let chart = archives::for_job(release, history, wanted).await?;
        self.is_at_work = true;
        if self.is_blocked {
            execute::forget_failures(release, inventory).await?;
            self.jobs.retire(Verb::Install).await?;
            return Err(self.waiting(Verb::Install, "is being replaced"));
        }
        self.jobs.retire(Verb::Install).await?;
        let objects = self
            .plan(release)
            .bypassing(unproxied(self.jobs.cluster).await?)
            .install(wanted)
            .objects(Some(wanted), &chart, history)
            .inspect_err(|_| self.is_at_work = false)?;
        let mut stored = release.make_upgradable(history).await?.items;
        let knows_no_rules = self.plan(release).is_for_klipper_helm();
        hiding::keep_undeletable(self.board, &mut stored, inventory, wanted, knows_no_rules)?;
        inventory.mark_for_prune(&stored);
        execute::hide_from_helm(release, history.base(), &stored, inventory).await?;
        self.jobs.start(&objects).await.inspect_err(|_| self.is_at_work = false)?;
        Err(self.waiting(Verb::Install, "has been created"))
    }
}

/// The deployed revision, if `job` has made it from its inputs. It is there before the Job ends.
fn deployed_by<'a>(job: &Job, history: &'a History) -> Option<&'a Record> {
    let deployed = history.deployed()?;
    let mut since = history.revisions().filter(|revision| revision.number > job.found_revision);
    let first_to_work = since.find(|revision| revision.status != RevisionStatus::Failed)?;
    let is_the_jobs = job.phase != Phase::Failed && first_to_work.number == deployed.revision.number;
    (is_the_jobs && !deployed.body.is_rollback()).then_some(deployed)
}

fn unsupported(wanted: &Wanted, image: &str) -> Vec<Note> {
    let why = format!(
        "{image} cannot apply patches; use manifestd's job image, or annotate the HelmChart with manifestd.io/helm-executor: local"
    );
    wanted.patches.iter().map(|patch| Note::new(patch, &why)).collect()
}

/// The patches that a Job's last `error` blames.
fn lapses_in(error: &str, wanted: &Wanted) -> Vec<Note> {
    // That is how a container ends whose program is missing.
    if error.contains("exited with 128") || error.contains(UNKNOWN_FLAG) {
        return unsupported(wanted, "the Job's image");
    }
    let blamed = |patch| {
        let (_, rest) = error.split_once(&format!("{patch}: "))?;
        Some(Note::new(patch, wanted.redactor().redact(rest.split("; Patch ").next()?)))
    };
    wanted.patches.iter().filter_map(blamed).collect()
}
