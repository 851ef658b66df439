//! Makes the cluster match a file.

use std::collections::HashSet;

use tokio::time::Instant;

use super::engine::{BACKLOG, BULK_PASSES};
use super::fault::Severity;
use super::order::Stage;
use super::pass::{Pass, Stop};
use super::plan::{Gate, Tally};
use super::prune::Hold;
use super::status::{Outcome, summarize};
use crate::board::{Blocked, State};
use crate::cluster::{Event, ObjectId};
use crate::manifest::Object;
use crate::settings::DriftMode;
use crate::source::{Condition, Manifest};
use crate::text::count;

impl Pass<'_> {
    pub async fn converge(&mut self) -> Result<Outcome, Stop> {
        let Some(manifest) = self.manifest() else { return Ok(self.broken_outcome().unwrap_or_default()) };
        for (id, entry) in &self.memory.unsaved {
            self.ledger.objects.0.entry(id.clone()).and_modify(|saved| *saved = entry.clone());
        }
        let dropped = self.mark_dropped(manifest);
        let (gate, mut tally) = (self.gate(manifest), Tally::default());
        let (foundations, rest): (Vec<_>, Vec<_>) =
            manifest.objects.iter().partition(|object| Stage::of_object(object) == Stage::Foundations);
        let (started, order) = (Instant::now(), &self.engine.order);
        let mut wrote = self.round(&foundations, &gate, &mut tally).await?;
        order.tried(&self.view.path, Stage::Foundations);
        order.await_foundations(&self.view.path, &manifest.objects).await;
        wrote |= self.round(&rest, &gate, &mut tally).await?;
        order.tried(&self.view.path, Stage::Workloads);
        if wrote {
            self.engine.context.metrics.apply_seconds.observe(started.elapsed().as_secs_f64());
        }
        if wrote && self.view.is_bulk && self.engine.queue.depth() > BULK_PASSES {
            return Err(Stop::Deferred);
        }
        // Nothing is recorded on half the facts, so that a restart with nothing changed writes nothing.
        if tally.awaits_listing || (tally.is_deferring && self.has_no_news()) {
            return Err(Stop::Undecided);
        }
        self.tidy(manifest, &tally);
        let is_clean = tally.faults.is_empty() && tally.blocked.is_none() && !tally.is_deferring;
        if is_clean {
            self.applied_sha256.clone_from(&manifest.sha256);
        }
        let hold = match self.condition() {
            Some(Condition::Good) if is_clean => self.doubt().map_or(Hold::None, Hold::Because),
            Some(Condition::Good) if tally.is_deferring => Hold::Briefly,
            Some(Condition::Good) => Hold::Because("the rest of the file has not applied".into()),
            Some(Condition::Unfinished) => Hold::Because("the file is being written".into()),
            _ => Hold::Because("the file is broken".into()),
        };
        let pruning = self.prune(hold, &dropped).await?;
        let mut outcome = self.broken_outcome().unwrap_or_else(|| self.judge(manifest, tally));
        pruning.add_to(&mut outcome);
        outcome.notes.extend(self.dissent());
        outcome.drift = self.memory.guard.notes();
        if let Some(delay) = self.memory.guard.next_turn() {
            self.again_at(Instant::now() + delay);
        }
        Ok(outcome)
    }

    /// Whether it wrote any object.
    async fn round(&mut self, objects: &[&Object], gate: &Gate, tally: &mut Tally) -> Result<bool, Stop> {
        let plan = self.plan(objects, gate, tally).await;
        let repairs = self.examine(plan.checks, tally).await;
        let writes = !plan.writes.is_empty();
        if writes || !repairs.is_empty() {
            let is_new = self.has_new_content();
            if is_new {
                self.set_status(Outcome::applying());
            }
            self.checkpoint().await?;
            if is_new && self.engine.queue.depth() <= BACKLOG {
                self.emit(Event::normal(
                    "ApplyingManifest",
                    format!("Applying manifest at {:?}", self.saved.source),
                ));
            }
            self.write(plan.writes, repairs, tally).await?;
        }
        self.prove(plan.unproven, tally).await;
        Ok(writes)
    }

    /// Needs no discovery, so an object whose API is away is never taken for dropped.
    fn mark_dropped(&mut self, manifest: &Manifest) -> Vec<ObjectId> {
        let mut declared = HashSet::new();
        for object in &manifest.objects {
            let namespaces = [None, Some(object.namespace_or_default())];
            declared.extend(
                namespaces.map(|namespace| (object.group(), &*object.kind, namespace, &*object.name)),
            );
        }
        let mut dropped = Vec::new();
        for (id, entry) in &mut self.ledger.objects.0 {
            if !declared.contains(&(&*id.group, &*id.kind, id.namespace.as_deref(), &*id.name)) {
                entry.dropped = true;
                dropped.push(id.clone());
            }
        }
        dropped
    }

    /// Forgets what concerned objects that are gone from the file.
    fn tidy(&mut self, manifest: &Manifest, tally: &Tally) {
        let is_watched =
            |object: &&Object| self.drift_mode(object) != DriftMode::Off || object.directives.wait;
        let watched: HashSet<_> =
            manifest.objects.iter().filter(is_watched).map(|object| object.digest).collect();
        let (memory, objects) = (&mut *self.memory, &self.ledger.objects.0);
        memory.troubles.retain(|id, _| tally.planned.contains_key(id));
        memory.deferring.retain(|id, _| tally.planned.contains_key(id));
        memory.guard.retain(|id| {
            objects.contains_key(id) && tally.planned.get(id).is_none_or(|digest| watched.contains(digest))
        });
    }

    pub fn has_no_news(&self) -> bool {
        !self.has_new_content() && self.saved.stored.is_some() && self.saved.ledger() == Some(&self.ledger)
    }

    fn has_new_content(&self) -> bool {
        self.status.content != self.ledger.copies.winner.as_deref().unwrap_or_default()
    }

    fn doubt(&self) -> Option<String> {
        let device = self.ledger.copies.nodes.get(self.node())?.device;
        let doubt = self.view.directory.doubt(&self.view.path, device)?;
        Some(format!("{doubt}; confirm with `manifestd prune {}`", self.saved.name))
    }

    fn judge(&self, manifest: &Manifest, tally: Tally) -> Outcome {
        let Tally { mut faults, is_deferring, blocked, unhealthy, has_failed_workload, .. } = tally;
        // What cannot succeed goes first: it needs the operator.
        faults
            .sort_by_key(|(severity, _)| (*severity != Severity::Permanent, *severity == Severity::Waiting));
        let only = |wanted| faults.iter().all(|(severity, _)| *severity == wanted);
        let (state, reason) = match &blocked {
            _ if !only(Severity::Waiting) => (State::Failed, "ApplyManifestFailed"),
            _ if !faults.is_empty() => (State::Pending, "Waiting"),
            Some(cycle @ Blocked::Cycle(_)) => {
                return Outcome::failed_for_good("DependencyCycle", cycle.to_string());
            }
            Some(blocked) => return Outcome::new(State::Pending, "DependencyNotReady", blocked.to_string()),
            None if is_deferring => return Outcome::applying(),
            None if has_failed_workload => (State::Failed, "Unhealthy"),
            None if !unhealthy.is_empty() => (State::Pending, "Progressing"),
            None => {
                let message = format!("{} applied", count(manifest.objects.len(), "object"));
                return Outcome::new(State::Ready, "AppliedManifest", message);
            }
        };
        let permanent = state == State::Failed && only(Severity::Permanent) && !is_deferring;
        let problems: Vec<_> = faults.into_iter().map(|(_, note)| note).chain(unhealthy).collect();
        let message = format!("{}: {}", self.view.path, summarize(&problems));
        Outcome { permanent, problems, ..Outcome::new(state, reason, message) }
    }
}
