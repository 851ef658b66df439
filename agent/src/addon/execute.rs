//! Carries out a plan: concurrently within a stage, and stage after stage.

use std::time::Duration;

use futures::stream::{FuturesUnordered, StreamExt};
use serde_json::Value;
use tokio::time::Instant;
use tracing::{debug, info, warn};

use super::adopt::Adoption;
use super::fault::{Fault, Severity};
use super::inventory::Entry;
use super::order::Stage;
use super::pass::{Pass, Stop};
use super::plan::{Step, Tally, chart_of};
use super::put::{Deed, Failure, Put, cleans_up_after_itself};
use crate::board::{Note, State};
use crate::cluster::{Event, fields};
use crate::drift::{Finding, Response, Suspicion, Target};
use crate::health::{Health, judge};
use crate::settings::{DriftMode, HelmExecutor};

/// Requests that one file may have in flight, so that a large one leaves room for the others.
const AT_ONCE: usize = 12;
/// For health that no watch reports.
const HEALTH_POLL: Duration = Duration::from_millis(200);

/// Runs `futures`, a few at a time, and returns their results in their order.
pub async fn concurrently<F: Future>(futures: Vec<F>) -> Vec<F::Output> {
    let (mut running, mut results) = (FuturesUnordered::new(), Vec::new());
    for (index, future) in futures.into_iter().enumerate() {
        if running.len() == AT_ONCE {
            results.extend(running.next().await);
        }
        running.push(async move { (index, future.await) });
    }
    results.extend(running.collect::<Vec<_>>().await);
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

/// What is kept of a write's answer.
struct Written {
    deed: Deed,
    uid: Option<std::sync::Arc<str>>,
    generation: Option<i64>,
    borrowed: bool,
}

impl Written {
    fn new(deed: Deed, live: Option<&Value>, borrowed: bool) -> Self {
        let generation = live.and_then(|live| live["metadata"]["generation"].as_i64());
        Self { deed, uid: live.map(|live| fields::uid(live).into()), generation, borrowed }
    }
}

impl Pass<'_> {
    /// Looks at the objects that may have drifted, and returns those to repair.
    pub async fn examine<'m>(
        &mut self,
        checks: Vec<Step<'m>>,
        tally: &mut Tally,
    ) -> Vec<(Step<'m>, Finding)> {
        let this = &*self;
        let examine = |mut step: Step<'m>| async move { (Box::pin(this.examine_one(&mut step)).await, step) };
        let examined = concurrently(checks.into_iter().map(examine).collect()).await;
        let mut repairs = Vec::new();
        for (finding, step) in examined {
            let (id, metrics) = (&step.id, &self.engine.context.metrics);
            let finding = match finding {
                Ok(finding) => finding,
                Err(fault) => {
                    self.fail(step.object, id, fault, tally);
                    continue;
                }
            };
            // Only a repair that succeeds ends a row of failed ones.
            let earlier = self.memory.troubles.remove(id);
            let Some(entry) = self.ledger.objects.0.get_mut(id) else { continue };
            (entry.uid, entry.borrowed) = (step.entry.uid.clone(), step.entry.borrowed);
            let Some(finding) = finding else { continue };
            let mode = step.object.directives.drift.unwrap_or(self.engine.context.settings.drift);
            match self.memory.guard.respond(id, &finding, mode) {
                Response::Repair => {
                    // The new object will have a UID that the inventory lacks.
                    (entry.pending, entry.digest) =
                        if finding.is_deletion() { (true, None) } else { (false, entry.digest) };
                    self.memory.troubles.extend(earlier.map(|trouble| (id.clone(), trouble)));
                    repairs.push((step, finding));
                }
                Response::Report => {
                    let why = if mode == DriftMode::Warn {
                        "drift is set to warn"
                    } else {
                        "repairs keep being undone"
                    };
                    warn!(object = %id, "{id} has drifted: {finding}; left for now, as {why}");
                    self.emit(Event::warning(
                        "DriftDetected",
                        format!("{id}: {finding}; left for now, as {why}"),
                    ));
                }
                Response::Leave => continue,
            }
            metrics.drift_found.inc();
        }
        repairs
    }

    /// Updates the step's entry if someone has made the object anew.
    async fn examine_one(&self, step: &mut Step<'_>) -> Result<Option<Finding>, Fault> {
        let guard = &self.memory.guard;
        let was_cut_short = guard.suspicion(&step.id) == Suspicion::Missing { unfinished: true };
        let put = self.put(step);
        let attempt = async {
            let mut entry = step.entry.clone();
            let mut live = guard.fetch(&step.resource, &step.id).await?;
            let has_run = live.is_none() && !was_cut_short && cleans_up_after_itself(step.object);
            if let Some(found) = live.take_if(|_| self.drift_mode(step.object) == DriftMode::Correct) {
                let (found, adoption) = put.adopt(found).await?;
                entry.borrowed |= adoption == Some(Adoption::Borrowed);
                entry.uid = Some(fields::uid(&found).into());
                live = Some(found);
            }
            if has_run || (live.is_some() && step.object.directives.create_only) {
                guard.accept_as_found(&step.id, live.as_ref());
                return Ok((entry, None));
            }
            let finding = guard.examine(&target(step, put.body(entry.borrowed)), live).await?;
            Ok::<_, Failure>((entry, finding))
        };
        let (entry, finding) = match attempt.await {
            Ok(examined) => examined,
            Err(failure) => return Err(self.give_up(step, failure).await),
        };
        step.entry = entry;
        Ok(finding)
    }

    pub async fn write(
        &mut self,
        writes: Vec<Step<'_>>,
        repairs: Vec<(Step<'_>, Finding)>,
        tally: &mut Tally,
    ) -> Result<(), Stop> {
        let mut jobs: Vec<_> = writes.iter().map(|step| (step, None)).collect();
        jobs.extend(repairs.iter().map(|(step, finding)| (step, Some(finding))));
        jobs.sort_by_key(|(step, _)| Stage::of_object(step.object));
        let mut is_overtaken = false;
        for stage in jobs.chunk_by(|(a, _), (b, _)| Stage::of_object(a.object) == Stage::of_object(b.object))
        {
            let results = concurrently(
                stage.iter().map(|(step, finding)| self.write_one(step, *finding)).collect::<Vec<_>>(),
            )
            .await;
            for ((step, finding), result) in stage.iter().zip(results) {
                match result {
                    Ok(Some(written)) => self.record(step, *finding, written),
                    Ok(None) => is_overtaken = true,
                    Err(fault) => self.fail(step.object, &step.id, fault, tally),
                }
            }
        }
        if is_overtaken { Err(Stop::Overtaken) } else { Ok(()) }
    }

    /// `None` if this node may no longer write.
    async fn write_one(&self, step: &Step<'_>, finding: Option<&Finding>) -> Result<Option<Written>, Fault> {
        if !self.engine.is_in_charge_of(&self.saved.name) {
            return Ok(None);
        }
        let (guard, put) = (&self.memory.guard, self.put(step));
        let attempt = async {
            if let Some(finding) = finding {
                let live = guard.repair(&target(step, Value::Null), finding).await?;
                return Ok(Written::new(Deed::Updated, Some(&live), step.entry.borrowed));
            }
            guard.begin(&step.id);
            let done = put.run().await?;
            match &done.live {
                Some(live) if done.deed != Deed::LeftAlone => guard.accept_applied(&step.id, live),
                live => guard.accept_as_found(&step.id, live.as_ref()),
            }
            if let Some(crd) =
                done.live.as_ref().filter(|_| step.id.is("apiextensions.k8s.io", "CustomResourceDefinition"))
            {
                put.cluster.await_established(crd).await;
            }
            Ok::<_, Failure>(Written::new(done.deed, done.live.as_ref(), done.borrowed))
        };
        // Boxed, so that thousands of waiting writes take no room.
        match Box::pin(attempt).await {
            Ok(written) => Ok(Some(written)),
            Err(_) if !self.engine.is_in_charge_of(&self.saved.name) => Ok(None),
            Err(failure) => Err(Box::pin(self.give_up(step, failure)).await),
        }
    }

    /// What fails for good is retried when the live object changes, so its present state is noted.
    async fn give_up(&self, step: &Step<'_>, failure: Failure) -> Fault {
        let (guard, fault) = (&self.memory.guard, self.put(step).explain(failure));
        if fault.severity == Severity::Permanent
            && let Ok(live) = guard.fetch(&step.resource, &step.id).await
        {
            guard.accept_as_found(&step.id, live.as_ref());
        }
        fault
    }

    fn record(&mut self, step: &Step<'_>, finding: Option<&Finding>, written: Written) {
        let (id, context) = (&step.id, &self.engine.context);
        let entry = Entry {
            api_version: step.object.api_version.clone(),
            uid: written.uid.or_else(|| step.entry.uid.clone()),
            digest: Some(step.object.digest),
            borrowed: written.borrowed,
            pinned: step.entry.pinned,
            healthy: step.entry.healthy && (finding.is_some() || written.deed == Deed::LeftAlone),
            ..Entry::default()
        };
        self.memory.troubles.remove(id);
        self.memory.unsaved.insert(id.clone(), entry.clone());
        self.ledger.objects.0.insert(id.clone(), entry);
        if let Some((chart, generation)) = chart_of(step.object).zip(written.generation)
            && context.settings.helm_executor != HelmExecutor::None
        {
            context.board.expect_chart(chart, generation);
        }
        if let Some(finding) = finding {
            context.metrics.drift_repairs.inc();
            info!(object = %id, "repaired {id}: {finding}");
            return self.emit(Event::normal("DriftRepaired", format!("Repaired {id}: {finding}")));
        }
        context.metrics.applies.inc();
        match written.deed {
            Deed::Replaced(changed) => {
                info!(object = %id, "replaced {id}, as {changed} cannot be changed in place");
                self.emit(Event::normal(
                    "Replaced",
                    format!("Replaced {id}, as {changed} cannot be changed in place"),
                ));
            }
            Deed::Adopted(Adoption::Borrowed) => {
                info!(object = %id, "borrowed {id}: someone else made it, so it is never pruned")
            }
            Deed::Adopted(_) => info!(object = %id, "adopted {id}"),
            deed => debug!(object = %id, "{id}: {deed:?}"),
        }
    }

    /// Judges the objects that `manifestd.io/wait` is set on, until each has been healthy once.
    pub async fn prove(&mut self, mut unproven: Vec<Step<'_>>, tally: &mut Tally) {
        unproven.retain(|step| self.ledger.objects.0.get(&step.id).is_some_and(|entry| !entry.pending));
        let verdicts = concurrently(unproven.iter().map(|step| self.health(step)).collect::<Vec<_>>()).await;
        for (step, (health, is_watched)) in unproven.iter().zip(verdicts) {
            self.memory.guard.set_eager(&step.id, health != Health::Healthy);
            tally.has_failed_workload |= matches!(health, Health::Failed(_));
            let (Health::Progressing(why) | Health::Failed(why)) = health else {
                self.ledger.objects.0.entry(step.id.clone()).and_modify(|entry| entry.healthy = true);
                continue;
            };
            tally
                .unhealthy
                .push(Note { object: step.id.to_string(), message: crate::text::brief(&why, 500) });
            if !is_watched {
                self.again_at(Instant::now() + HEALTH_POLL);
            }
        }
    }

    /// Also says whether a change of health will wake the addon.
    async fn health(&self, step: &Step<'_>) -> (Health, bool) {
        let context = &self.engine.context;
        if let Some(chart) = chart_of(step.object) {
            let health = match context.board.get(&chart) {
                Some(report) if report.state == State::Failed && report.permanent => {
                    Health::Failed(report.message)
                }
                Some(report) if report.state.is_finding() => Health::Progressing(report.message),
                _ => Health::Healthy,
            };
            return (health, false);
        }
        self.memory.guard.set_eager(&step.id, true);
        match context.cluster.get(&step.resource.path_of(&step.id)).await {
            Ok(Some(live)) => (judge(&live), step.resource.watchable),
            Ok(None) if cleans_up_after_itself(step.object) => (Health::Healthy, true),
            Ok(None) => (Health::Progressing("it does not exist".into()), true),
            Err(error) => (Health::Progressing(format!("cannot be read: {error}")), false),
        }
    }

    fn put<'p>(&'p self, step: &'p Step<'_>) -> Put<'p> {
        Put {
            engine: self.engine,
            schemas: self.schemas,
            cluster: &self.engine.context.cluster,
            addon: &self.saved.name,
            resource: &step.resource,
            id: &step.id,
            object: step.object,
            entry: &step.entry,
        }
    }
}

fn target<'t>(step: &'t Step<'_>, body: Value) -> Target<'t> {
    Target { resource: &step.resource, id: &step.id, body, ignore: &step.object.directives.drift_ignore }
}
