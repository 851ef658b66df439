//! Carries out the writes of a plan: concurrently within a stage, and stage after stage.

use serde_json::Value;
use tracing::{debug, info};

use super::adopt::Adoption;
use super::concurrently::concurrently;
use super::fault::{Fault, Severity};
use super::inventory::Entry;
use super::order::Stage;
use super::pass::{Pass, Stop};
use super::plan::{Step, Tally, chart_of};
use super::put::{Deed, Failure, Put};
use crate::cluster::{Event, fields};
use crate::drift::Finding;
use crate::manifest::kinds;
use crate::settings::HelmExecutor;

/// What is kept of a write's answer.
struct Written {
    deed: Deed,
    uid: Option<std::sync::Arc<str>>,
    generation: Option<i64>,
    borrowed: bool,
}

impl Written {
    fn new(deed: Deed, live: Option<&Value>, borrowed: bool) -> Self {
        let generation = live.and_then(fields::generation);
        Self { deed, uid: live.map(|live| fields::uid(live).into()), generation, borrowed }
    }
}

impl Pass<'_> {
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
                let live = guard.repair(&step.target(Value::Null), finding).await?;
                return Ok(Written::new(Deed::Updated, Some(&live), step.entry.borrowed));
            }
            guard.begin(&step.id);
            let done = put.run().await?;
            match &done.live {
                Some(live) if done.deed != Deed::LeftAlone => guard.accept_applied(&step.id, live),
                live => guard.accept_as_found(&step.id, live.as_ref()),
            }
            if step.id.is(kinds::CRD) {
                put.cluster.await_established(&step.object.value()).await;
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
    pub async fn give_up(&self, step: &Step<'_>, failure: Failure) -> Fault {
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
            return self.emit(finding.tell_repaired(id));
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

    pub fn put<'p>(&'p self, step: &'p Step<'_>) -> Put<'p> {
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
