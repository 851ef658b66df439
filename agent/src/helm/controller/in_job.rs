//! The Job executor. A Job is only a means: the release records say whether it worked.

use std::time::Duration;

use super::claim;
use super::pass::Pass;
use crate::cluster::{Event, fields};
use crate::helm::failure::{Failure, Outlook, Result};
use crate::helm::inputs::Declared;
use crate::helm::job::{Job, Jobs, Phase, Plan, Verb};
use crate::helm::release::{Action, History, Release, Removal, Status};
use crate::helm::spec::Spec;
use crate::helm::wanted::Wanted;
use crate::settings::HelmExecutor;

/// An uninstall needs no pod: one that has not started by then is done without.
const POD_PATIENCE: Duration = Duration::from_secs(20);

impl<'a> Pass<'a> {
    pub fn uses_job(&self, spec: &Spec) -> bool {
        match fields::annotation(&self.chart, "manifestd.io/helm-executor") {
            Some(chosen) => chosen == "job",
            None => {
                !spec.job_image.trim().is_empty() || self.context.settings.helm_executor == HelmExecutor::Job
            }
        }
    }

    pub fn has_had_jobs(&self) -> bool {
        self.status.job_name.is_some() || claim::was_helm_controllers(&self.chart)
    }

    pub fn jobs(&self) -> Jobs<'a> {
        Jobs { cluster: self.cluster(), namespace: &self.key.namespace, chart: &self.key.name }
    }

    /// Removes the chart's Jobs and what they need, once none is running.
    pub async fn retire_jobs(&mut self) -> Result<()> {
        for verb in [Verb::Install, Verb::Delete] {
            self.jobs().retire(verb).await?;
        }
        self.jobs().clean_up().await
    }

    pub async fn converge_in_job(
        &mut self,
        chart: &Declared<'_>,
        release: &Release,
        wanted: &Wanted,
    ) -> Result<History> {
        let (jobs, image) = (self.jobs(), &self.context.settings.job_image);
        let plan = Plan::new(jobs, &chart.spec, release, image).install(wanted);
        let job = jobs.observe(Verb::Install).await?;
        let mut history = release.history().await?;
        self.note_history(&history);
        if let Some(job) = job.as_ref().filter(|job| job.fingerprint == plan.fingerprint()) {
            self.status.set_job(Some(jobs.name(Verb::Install)));
            if let Some(latest) =
                history.latest.as_ref().filter(|latest| latest.revision.status == Status::Deployed)
                && job.phase == Phase::Complete
                && job.found_revision.checked_add(1) == history.number()
                && !history.is_deployed_at(wanted)
            {
                release.vouch_for(latest, &wanted.hash).await?;
                history = release.history().await?;
            }
            if history.is_deployed_at(wanted) {
                return Ok(history);
            }
            if !wanted.policy.retry_now {
                self.await_job(job, &history, wanted)?;
            }
        } else if history.is_deployed_at(wanted) && job.as_ref().is_none_or(Job::is_finished) {
            return Ok(history);
        }
        if job.as_ref().is_some_and(Job::is_finished) {
            self.respect_backoff().await?;
        }
        jobs.retire(Verb::Install).await?;

        let (history, action) = release.plan(wanted).await?;
        if action == Action::Nothing {
            return Ok(history);
        } else if let Some(failure) = action.standstill(&history, wanted) {
            return Err(failure.redacted(&wanted.redactor()));
        }
        self.check_preconditions(chart, release, &history, wanted).await?;
        let objects = plan.objects(Some(wanted), &history)?;
        release.make_upgradable(&history).await?;
        self.start_job(Verb::Install, &objects)
            .await
            .map_err(|failure| self.set_back(failure.redacted(&wanted.redactor())))?;
        Err(self.while_job_works(Verb::Install, "has been created"))
    }

    /// For the Job of the current inputs, while the release is not deployed at them. `Ok` replaces it.
    fn await_job(&mut self, job: &Job, history: &History, wanted: &Wanted) -> Result<()> {
        let name = self.jobs().name(Verb::Install);
        let of_this_job = history.failure(wanted).filter(|_| history.number() > Some(job.found_revision));
        let from_pod = job.error.as_ref().map(|error| Failure::retry("JobFailed", error));
        let failure = of_this_job.or(from_pod).map(|failure| failure.redacted(&wanted.redactor()));
        let ended = |how: &str| {
            let cause = failure.as_ref().map_or_else(String::new, |failure| format!(": {failure}"));
            format!("the Job {name} {how}{cause}")
        };
        match &job.phase {
            Phase::Failed => {
                let message = ended("gave up") + "; edit the chart or run `manifestd reconcile`";
                Err(Failure::new(Outlook::Invalid, "JobFailed", message))
            }
            Phase::Complete if self.memo.judged_job == job.uid => Ok(()),
            Phase::Complete => {
                self.memo.judged_job = job.uid.clone();
                Err(self.set_back(Failure::retry(
                    "JobFailed",
                    ended("is complete, but the release is not deployed"),
                )))
            }
            Phase::Running | Phase::NotRunning(_) if failure.is_some() => {
                Err(Failure::retry("JobFailed", ended("is failing")))
            }
            Phase::Running => Err(self.while_job_works(Verb::Install, "is running")),
            Phase::NotRunning(why) => {
                Err(self.while_job_works(Verb::Install, &format!("has not started: {why}")))
            }
        }
    }

    fn while_job_works(&self, verb: Verb, state: &str) -> Failure {
        Failure::waiting("JobRunning", format!("the Job {} {state}", self.jobs().name(verb)))
    }

    async fn start_job(&mut self, verb: Verb, objects: &[serde_json::Value]) -> Result<()> {
        let name = self.jobs().name(verb);
        // First, so that whatever is created is cleaned up later.
        self.status.set_job(Some(name.clone()));
        self.announce("JobRunning", &format!("starting the Job {name}")).await?;
        self.jobs().start(objects).await?;
        self.emit(Event::normal("ApplyJob", format!("created the Job {name}")));
        Ok(())
    }

    /// Gives a Job the chance to uninstall. What it leaves is for the caller.
    pub async fn uninstall_in_job(&mut self, spec: &Spec, release: &Release, removal: Removal) -> Result<()> {
        let jobs = self.jobs();
        jobs.retire(Verb::Install).await?;
        match jobs.observe(Verb::Delete).await? {
            Some(job) if job.phase == Phase::Running => Err(self.while_job_works(Verb::Delete, "is running")),
            Some(job) if !job.is_finished() && job.error.is_none() && job.age < POD_PATIENCE => {
                Err(self.while_job_works(Verb::Delete, "has not finished"))
            }
            Some(_) => jobs.retire(Verb::Delete).await,
            None if self.status.job_name == Some(jobs.name(Verb::Delete)) => jobs.retire(Verb::Delete).await,
            None => {
                let history = release.history().await?;
                if history.latest.is_none() {
                    return Ok(());
                }
                self.status.left_alone = release.ready_for_helm_uninstall(&history, removal).await?;
                let plan = Plan::new(jobs, spec, release, &self.context.settings.job_image).delete(removal);
                match self.start_job(Verb::Delete, &plan.objects(None, &history)?).await {
                    Ok(()) => Err(self.while_job_works(Verb::Delete, "has been created")),
                    Err(failure) if failure.outlook == Outlook::Outage => Err(failure),
                    Err(failure) => {
                        tracing::warn!("uninstalling without a Job: {failure}");
                        Ok(())
                    }
                }
            }
        }
    }
}
