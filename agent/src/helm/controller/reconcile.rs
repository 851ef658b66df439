//! Brings the release of a chart that is wanted to its inputs.

use std::time::{Duration, Instant};

use tracing::{info, warn};

use super::follow::Topic;
use super::pass::{Pass, UNMET_DEPENDENCY};
use super::{claim, configs};
use crate::board::{Blocked, Note, State};
use crate::cluster::Event;
use crate::digest::Digest;
use crate::health::{Health, judge};
use crate::helm::failure::{Failure, Outlook, Result};
use crate::helm::inputs::{Declared, Reader, target_namespace};
use crate::helm::release::{Action, Contents, History, Release, Status};
use crate::helm::spec::FailurePolicy;
use crate::helm::wanted::Wanted;
use crate::manifest::kinds;

/// Nothing reports a change to a static archive.
const STATIC_RECHECK: Duration = Duration::from_secs(30);

impl Pass<'_> {
    pub async fn reconcile(&mut self) -> Result<()> {
        if claim::was_helm_controllers(&self.chart) {
            self.retire_jobs().await?;
            info!("taking the chart over from helm-controller");
        }
        if let Some(patch) = claim::taking(&self.chart) {
            self.patch_chart(&patch).await?;
        }
        if self.is_suspended() {
            self.memo.guarded = None;
            self.status.set_suspended();
            return Ok(());
        }
        let object = self.chart.clone();
        let chart = Declared::read(&object)?;
        let release = self.release(target_namespace(&object), chart.spec.driver);
        self.check_clash(&release).await?;
        self.track_target(&release).await?;
        self.topics.push(Topic::Records(release.driver));
        let outcome = self.pursue(&chart, &release).await;

        let (history, outcome) = match outcome {
            Ok(history) => (history, Ok(())),
            Err(failure) if failure.outlook == Outlook::Outage || self.is_stopped() => return Err(failure),
            // A Job can begin its upgrade at any moment.
            Err(failure) if failure.reason.starts_with("Job") => (History::default(), Err(failure)),
            // New inputs that cannot be deployed leave the last revision in force.
            Err(failure) => (release.history().await?, Err(failure)),
        };
        let Some(deployed) =
            history.latest.as_ref().filter(|latest| latest.revision.status == Status::Deployed)
        else {
            self.memo.guarded = None;
            return outcome;
        };
        self.note_history(&history);
        let contents = release.contents(&deployed.body.manifest()).await?;
        self.repair_drift(&chart, &release, deployed, &contents).await;
        let outcome = match outcome {
            Ok(()) => self.settle(&chart, &release, &history, &contents).await,
            failed => failed,
        };
        self.memo.inventory = contents.into_inventory();
        outcome
    }

    /// Returns the history once it is deployed at the wanted inputs.
    async fn pursue(&mut self, chart: &Declared<'_>, release: &Release) -> Result<History> {
        let mut wanted = self.read_inputs(chart).await?;
        if self.uses_job(&chart.spec) {
            // A Job's revisions cannot be told from a stranger's.
            wanted.undo_foreign_revisions = false;
            self.converge_in_job(chart, release, &wanted).await
        } else {
            self.converge(chart, release, &mut wanted).await
        }
    }

    async fn read_inputs(&mut self, chart: &Declared<'_>) -> Result<Wanted> {
        let (namespace, settings) = (&self.key.namespace, &self.context.settings);
        let config = self.cluster().get(&configs().path(Some(namespace), &self.key.name)).await?;
        let mut reader = Reader::new(self.cluster(), namespace);
        let wanted = reader.read(chart, config.as_ref(), settings).await;
        let topic = |(resource, name)| Topic::Object { resource, namespace: namespace.clone(), name };
        self.topics.extend(reader.referenced.into_iter().map(topic));
        self.status.notes.extend(reader.notes);
        self.status.value_layers = reader.layers;

        let mut wanted = wanted?;
        if let Some(archive) = &wanted.static_archive {
            self.look_again(STATIC_RECHECK);
            self.status.notes.extend(archive.as_ref().err().map(|missing| Note::new("spec.chart", missing)));
        }
        let generation = self.status.observed_generation;
        let policy = (wanted.policy.failure_policy, wanted.policy.on_failure);
        let inputs = Digest::of_json(&(&wanted.hash, &wanted.access, &wanted.values, generation, policy));
        let edited = self.memo.see_inputs(inputs) || self.before.observed_generation != generation;
        self.memo.retry_now |= edited && wanted.policy.failure_policy == FailurePolicy::Abort;
        wanted.policy.retry_now = self.memo.retry_now;
        Ok(wanted)
    }

    /// With the local executor.
    async fn converge(
        &mut self,
        chart: &Declared<'_>,
        release: &Release,
        wanted: &mut Wanted,
    ) -> Result<History> {
        if self.status.job_name.is_some() {
            self.retire_jobs().await?;
            self.status.set_job(None);
        }
        // A failed attempt is followed by one more look, for what the policy does about it.
        let mut attempted = None;
        loop {
            let (history, action) = release.plan(wanted).await?;
            self.note_history(&history);
            if let Some(failure) = action.standstill(&history, wanted) {
                return Err(failure.redacted(&wanted.redactor()));
            }
            match (action, attempted.take()) {
                (Action::Nothing, _) => return Ok(history),
                (Action::Rollback, _) => return Err(self.roll_back(release, &history, wanted).await),
                (_, Some(Err(failure))) => return Err(failure),
                (_, Some(Ok(()))) => {
                    let message = "helm reported success, but the release is not deployed at these inputs";
                    return Err(self.set_back(Failure::retry("NotDeployed", message)));
                }
                (_, None) => {
                    self.check_preconditions(chart, release, &history, wanted).await?;
                    attempted = Some(self.deploy(action, release, &history, wanted).await?);
                    wanted.policy.retry_now = false;
                }
            }
        }
    }

    pub fn note_history(&mut self, history: &History) {
        self.status.revision = history.number();
        self.status.chart_version = history.latest.as_ref().map(|latest| latest.body.chart_version());
    }

    pub async fn check_preconditions(
        &mut self,
        chart: &Declared<'_>,
        release: &Release,
        history: &History,
        wanted: &Wanted,
    ) -> Result<()> {
        let needs = &chart.directives.depends_on;
        self.context.board.check_dependencies(&self.key.subject(), needs).map_err(
            |blocked| match blocked {
                Blocked::Cycle(_) => Failure::invalid("DependencyCycle", blocked),
                _ => Failure::waiting(UNMET_DEPENDENCY, blocked),
            },
        )?;
        wanted.local_archive()?;
        release.check_namespace(wanted).await?;
        self.respect_backoff().await?;
        if let Some(failure) = history.failure(wanted).filter(|_| !wanted.policy.retry_now)
            && let Some(hook) = release.running_hook(history).await?
        {
            return Err(Failure { problems: vec![hook], ..failure.redacted(&wanted.redactor()) });
        }
        Ok(())
    }

    /// The inner result is the attempt's.
    async fn deploy(
        &mut self,
        action: Action,
        release: &Release,
        history: &History,
        wanted: &Wanted,
    ) -> Result<Result<()>> {
        let (reason, verb, done) = match action {
            Action::Upgrade => ("Upgrading", "upgrading", "Upgraded"),
            Action::Reinstall => ("Installing", "reinstalling", "Installed"),
            _ => ("Installing", "installing", "Installed"),
        };
        self.announce(reason, &format!("{verb} the release in {}", release.namespace)).await?;
        let started = Instant::now();
        let careful = self.memo.failures > 0 || self.before.state() == State::Failed;
        let outcome = self.unless_deleted(release.deploy(action, history, wanted, careful)).await;
        self.context.metrics.helm_seconds.observe(started.elapsed().as_secs_f64());
        Ok(match outcome {
            Ok(notes) => {
                let message = format!("{} the release in {}", done.to_lowercase(), release.namespace);
                info!("{message}");
                self.emit(Event::normal(done, message));
                self.tell(&notes, true);
                self.status.left_alone = notes;
                Ok(())
            }
            Err(failure) if self.is_stopped() => return Err(failure),
            Err(failure) => {
                let redactor = release.redactor(history, wanted).await;
                Err(self.set_back(failure.redacted(&redactor)))
            }
        })
    }

    async fn roll_back(&mut self, release: &Release, history: &History, wanted: &Wanted) -> Failure {
        let redactor = release.redactor(history, wanted).await;
        let mut failure =
            history.failure(wanted).unwrap_or_else(|| Failure::retry("UpgradeFailed", "it failed"));
        self.context.metrics.helm_operations.inc();
        match release.roll_back(history, wanted).await {
            Ok(()) => {
                self.emit(Event::normal("RolledBack", "rolled back to the last deployed revision"));
                failure.message += "; rolled back";
            }
            Err(second) => failure.message += &format!("; the rollback failed too: {second}"),
        }
        // It was counted when the upgrade failed.
        self.memo.failures = self.memo.failures.saturating_sub(1);
        self.set_back(failure.redacted(&redactor))
    }

    /// Logs what was kept or left out.
    pub fn tell(&self, notes: &[Note], with_events: bool) {
        for Note { object, message } in notes {
            warn!(object, "{object}: {message}");
            if with_events {
                self.emit(Event::warning("LeftAlone", format!("{object}: {message}")));
            }
        }
    }

    /// The release is deployed at the wanted inputs.
    async fn settle(
        &mut self,
        chart: &Declared<'_>,
        release: &Release,
        history: &History,
        contents: &Contents,
    ) -> Result<()> {
        let Some(deployed) = &history.latest else { return Ok(()) };
        self.memo.clear();
        release.sweep(history, deployed, contents).await?;
        let was_ready = self.before.state() == State::Ready
            && (self.before.revision, self.before.observed_generation)
                == (history.number(), self.status.observed_generation);
        if chart.directives.wait && !was_ready {
            health(release, contents).await.map_err(|failure| {
                if failure.outlook == Outlook::Waiting {
                    self.status.set_deployed();
                }
                failure.redacted(&deployed.redactor())
            })?;
        }
        let (revision, version) = (deployed.revision.number, deployed.body.chart_version());
        self.status.set_ready(&format!("revision {revision}, of chart version {version}, is deployed"));
        Ok(())
    }
}

async fn health(release: &Release, contents: &Contents) -> Result<()> {
    let live = release.live(&contents.items).await?;
    let (mut problems, mut outlook) = (Vec::new(), Outlook::Waiting);
    for item in contents.items.iter().filter(|item| item.resource.is_some()) {
        match live.iter().find(|(found, _)| found.id == item.id).map(|(_, live)| judge(live)) {
            Some(Health::Healthy) => {}
            Some(Health::Progressing(why)) => problems.push(Note::new(&item.id, why)),
            Some(Health::Failed(why)) => {
                outlook = Outlook::Retry;
                problems.push(Note::new(&item.id, why));
            }
            // It ran, and its time to live is over.
            None if item.id.is(kinds::JOB) => {}
            None => problems.push(Note::new(&item.id, "it does not exist")),
        }
    }
    let reason = if outlook == Outlook::Waiting { "NotHealthy" } else { "Unhealthy" };
    if problems.is_empty() { Ok(()) } else { Err(Failure::of_objects(outlook, reason, problems)) }
}
