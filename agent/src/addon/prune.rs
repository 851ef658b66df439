//! Deletes what a file no longer declares, once nothing speaks against it.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;
use tracing::{info, warn};

use super::adopt;
use super::arbiter::Role;
use super::claims::Elsewhere;
use super::concurrently::concurrently;
use super::memory::Remaining;
use super::order::Stage;
use super::pass::{Pass, Stop};
use super::status::{Outcome, summarize};
use super::verdict::{Verdict, awaiting, verdict};
use crate::board::{Note, State};
use crate::cluster::{ApiError, Event, MANAGER, ObjectId, fields};
use crate::drift::Suspicion;
use crate::manifest::kinds;
use crate::subject::Subject;
use crate::text::{count, some_of};

/// For how long the content must have held, so that an object on its way to another file is not deleted.
const QUIET: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_secs(3);

/// What keeps all of an addon's dropped objects from being deleted.
pub enum Hold {
    None,
    /// Something that passes by itself.
    Briefly,
    Because(String),
    /// They are to stay.
    ForGood,
}

#[derive(Default)]
pub struct Pruning {
    notes: Vec<Note>,
    failures: Vec<Note>,
    /// A prune is due and has not been carried out.
    is_due: bool,
    /// Other deletions are not waited for: a finalizer can hold them for good.
    is_uninstalling: bool,
}

impl Pruning {
    fn note(&mut self, id: &ObjectId, message: String) {
        self.notes.push(Note::new(id, message));
    }

    pub fn add_to(self, outcome: &mut Outcome) {
        outcome.busy = self.is_due || self.is_uninstalling || !self.failures.is_empty();
        if outcome.state == State::Ready && !self.failures.is_empty() {
            (outcome.state, outcome.reason, outcome.message) =
                (State::Failed, "PruneFailed", summarize(&self.failures));
            outcome.problems = self.failures;
        } else {
            outcome.notes.extend(self.failures);
        }
        if outcome.state == State::Ready && self.is_due {
            (outcome.state, outcome.reason) = (State::Pending, "Pruning");
        }
        outcome.notes.extend(self.notes);
    }
}

/// What became of one object.
enum Fate {
    Gone,
    Deleted,
    Released,
    Remains { remaining: Remaining, deleted_now: bool },
}

impl Pass<'_> {
    /// For an addon that is disabled or has no file.
    pub async fn retire(&mut self, role: &Role) -> Result<Outcome, Stop> {
        self.ledger.objects.0.values_mut().for_each(|entry| entry.dropped = true);
        if *role == Role::Remove {
            self.memory.removing_since.get_or_insert_with(Instant::now);
        }
        self.memory.troubles.clear();
        self.memory.unsaved.clear();
        let dropped: Vec<_> = self.ledger.objects.0.keys().cloned().collect();
        let pruning =
            self.prune(if *role == Role::Keep { Hold::ForGood } else { Hold::None }, &dropped).await?;
        let (name, left) = (&self.saved.name, self.ledger.objects.0.len());
        let doubt = self.ledger.copies.nodes.get(self.node()).and_then(|copy| copy.doubt.as_ref());
        let rest = match (role, doubt) {
            (Role::Keep, Some(doubt)) => {
                format!("; {} kept, as {doubt}; delete with `manifestd prune {name}`", count(left, "object"))
            }
            (Role::Keep, None) => {
                format!("; {} kept; delete with `manifestd prune {name}`", count(left, "object"))
            }
            _ if left == 0 => String::new(),
            _ => format!("; {} left", count(left, "object")),
        };
        let mut outcome = self.retired(&rest);
        pruning.add_to(&mut outcome);
        Ok(outcome)
    }

    pub async fn prune(&mut self, hold: Hold, dropped: &[ObjectId]) -> Result<Pruning, Stop> {
        let mut pruning = Pruning::default();
        let mut candidates = self.unwanted(dropped, &mut pruning);
        candidates.retain(|id| self.needs_a_look(id, &hold, &mut pruning));
        if candidates.is_empty() {
            return Ok(pruning);
        }
        let quiet_at = self.view.changed.max(self.memory.removing_since.unwrap_or(self.view.changed)) + QUIET;
        match &hold {
            Hold::ForGood => {}
            Hold::Because(why) => {
                candidates.iter().for_each(|id| pruning.note(id, format!("not pruned: {why}")));
                return Ok(pruning);
            }
            Hold::None if quiet_at <= Instant::now() => {
                candidates = self.cleared(candidates, &mut pruning).await?
            }
            Hold::None | Hold::Briefly => {
                self.again_at(quiet_at.max(Instant::now() + QUIET / 20));
                pruning.is_due = true;
                // After a restart these may be objects that were kept before, and will be again.
                return if self.has_no_news() { Err(Stop::Undecided) } else { Ok(pruning) };
            }
        }
        let stage = |id: &ObjectId| Stage::of(&id.group, &id.kind);
        candidates.sort_by_key(|id| std::cmp::Reverse(stage(id)));
        let mut deleted = Vec::new();
        for ids in candidates.chunk_by(|a, b| stage(a) == stage(b)) {
            let may_delete = matches!(hold, Hold::None);
            let fates =
                concurrently(ids.iter().map(|id| Box::pin(self.prune_one(id, may_delete))).collect()).await;
            for (id, fate) in ids.iter().zip(fates) {
                self.record_fate(id, fate, &mut pruning, &mut deleted);
            }
        }
        if !deleted.is_empty() {
            let message = format!(
                "Deleting what the manifest at {:?} no longer declares: {}",
                self.saved.source,
                some_of(deleted, 10)
            );
            self.emit(Event::normal("DeletingManifest", message));
        }
        Ok(pruning)
    }

    /// Hands over what another file has taken, holds what one declares, and returns the rest.
    fn unwanted(&mut self, dropped: &[ObjectId], pruning: &mut Pruning) -> Vec<ObjectId> {
        let mut unwanted = Vec::new();
        for id in dropped {
            match self.with_claims(|claims| claims.elsewhere(id)) {
                Elsewhere::Unwanted => unwanted.push(id.clone()),
                Elsewhere::TakenOver(other) => {
                    info!(object = %id, "handed {id} over to {other}");
                    self.forget(id);
                }
                Elsewhere::Declared(other) => {
                    self.wishes.waits_on_others = true;
                    pruning.note(
                        id,
                        format!("not pruned: {other} declares it, and takes it over once that applies"),
                    );
                }
            }
        }
        unwanted
    }

    /// False for an object that was judged before and has not changed.
    fn needs_a_look(&self, id: &ObjectId, hold: &Hold, pruning: &mut Pruning) -> bool {
        let is_unchanged =
            self.memory.guard.seen(id).is_some() && self.memory.guard.suspicion(id) == Suspicion::None;
        match self.memory.remaining.get(id) {
            _ if matches!(hold, Hold::ForGood) => !is_unchanged,
            Some(remaining) if is_unchanged && !remaining.is_held && !self.view.orders.retry => {
                pruning.is_uninstalling |= remaining.is_terminating && is_chart(id);
                pruning.note(id, remaining.message.clone());
                false
            }
            _ => true,
        }
    }

    /// The last checks, on the directory as it is now. Returns what may go.
    async fn cleared(
        &mut self,
        candidates: Vec<ObjectId>,
        pruning: &mut Pruning,
    ) -> Result<Vec<ObjectId>, Stop> {
        let source = self.engine.source();
        if !source.catch_up().await || self.engine.revision(&self.view.path) != self.view.revision {
            return Err(Stop::Overtaken);
        }
        let mut candidates = self.unwanted(&candidates, pruning);
        let unclear = self.with_claims(|claims| claims.unclear_files());
        let mentions = match unclear.is_empty() {
            true => BTreeMap::new(),
            false => source.mentions(unclear, candidates.iter().map(|id| id.name.clone()).collect()).await,
        };
        candidates.retain(|id| {
            let Some(file) = mentions.get(&id.name) else { return true };
            self.wishes.waits_on_others = true;
            pruning.note(id, format!("not pruned while {file}, which is broken, skipped, suspended or half written, mentions its name"));
            false
        });
        if !candidates.is_empty() {
            // Or the new checksum would stand beside the last content's Ready.
            if self.applied_sha256 != self.saved.checksum {
                self.set_status(Outcome::applying());
            }
            self.checkpoint().await?;
        }
        Ok(candidates)
    }

    async fn prune_one(&self, id: &ObjectId, may_delete: bool) -> Result<Fate, ApiError> {
        let (cluster, guard) = (&self.engine.context.cluster, &self.memory.guard);
        let Some(entry) = self.ledger.objects.0.get(id) else { return Ok(Fate::Gone) };
        // A failed discovery is an error here. Only a kind that is really gone counts as pruned.
        let Some(resource) = cluster.resolve_any_version(&entry.api_version, &id.kind).await? else {
            return Ok(Fate::Gone);
        };
        let path = resource.path_of(id);
        guard.watch(&resource, id, None);
        guard.begin(id);
        let live = match cluster.read(&path).await {
            // A version that is no longer served answers 404 too, but names no object.
            Err(error)
                if error.is_not_found()
                    && error.status().is_some_and(|status| status.details.name.is_empty()) =>
            {
                cluster.forget_group(&id.group);
                return Err(error);
            }
            Err(error) if error.is_not_found() => return Ok(Fate::Gone),
            found => found?,
        };
        let remains = |message, is_terminating, is_held| Remaining { message, is_terminating, is_held };
        let remaining = match verdict(&self.saved.name, id, entry, &live) {
            Verdict::Forget => return Ok(Fate::Gone),
            _ if !may_delete => remains(String::new(), false, true),
            Verdict::Keep(why) => remains(why, false, false),
            Verdict::Await(what) => remains(what, true, false),
            Verdict::Release => {
                return cluster.patch(&path, MANAGER, &adopt::release(&live)).await.map(|_| Fate::Released);
            }
            Verdict::Delete => match self.still_needed(id, &live) {
                Some(why) => remains(why, false, true),
                // A workload's status changes too often for a precondition on its version.
                None => {
                    let version = live.get("status").is_none().then(|| fields::version(&live));
                    let Some(held) = cluster.delete(&path, fields::uid(&live), version).await? else {
                        return Ok(Fate::Deleted);
                    };
                    guard.accept_as_found(id, Some(&held));
                    return Ok(Fate::Remains {
                        remaining: remains(awaiting(&held), true, false),
                        deleted_now: true,
                    });
                }
            },
        };
        guard.accept_as_found(id, Some(&live));
        Ok(Fate::Remains { remaining, deleted_now: false })
    }

    /// Asked at the last moment, since files keep changing while requests are under way.
    fn still_needed(&self, id: &ObjectId, live: &serde_json::Value) -> Option<String> {
        if !self.engine.is_in_charge_of(&self.saved.name) {
            return Some("not pruned: this node is no longer in charge".into());
        }
        self.with_claims(|claims| {
            if claims.world.declarers(id).any(|path| path == claims.path && self.disabled_by().is_none())
                || claims.elsewhere(id) != Elsewhere::Unwanted
            {
                return Some("not pruned: it is wanted again".into());
            }
            let own = self.saved.ledger().map(|ledger| &ledger.objects.0);
            let is_gone = |other: &ObjectId| {
                own.is_some_and(|own| own.contains_key(other))
                    && !self.ledger.objects.0.contains_key(other)
                    && claims.elsewhere(other) == Elsewhere::Unwanted
            };
            let is_foundation = Stage::of(&id.group, &id.kind) == Stage::Foundations;
            let dependent = is_foundation.then(|| claims.dependent(id, live, is_gone))??;
            Some(format!("not pruned while {dependent} needs it"))
        })
    }

    fn record_fate(
        &mut self,
        id: &ObjectId,
        fate: Result<Fate, ApiError>,
        pruning: &mut Pruning,
        deleted: &mut Vec<String>,
    ) {
        if matches!(fate, Ok(Fate::Deleted | Fate::Remains { deleted_now: true, .. })) {
            info!(object = %id, "pruned {id}");
            self.engine.context.metrics.prunes.inc();
            deleted.push(id.to_string());
        }
        match fate {
            Ok(Fate::Gone | Fate::Deleted) => {
                if let Some(namespace) = id.namespace.as_deref().filter(|_| is_chart(id)) {
                    self.engine.context.board.unexpect_chart(&Subject::Chart {
                        namespace: namespace.into(),
                        name: (*id.name).into(),
                    });
                }
                self.forget(id);
            }
            Ok(Fate::Released) => {
                info!(object = %id, "released {id}: someone else made it, so it stays");
                self.emit(Event::normal(
                    "Released",
                    format!("Released {id}: someone else made it, so it stays"),
                ));
                self.forget(id);
            }
            Ok(Fate::Remains { remaining, .. }) => {
                pruning.is_uninstalling |= remaining.is_terminating && is_chart(id);
                self.wishes.waits_on_others |= remaining.is_held && !remaining.message.is_empty();
                if !remaining.message.is_empty() {
                    pruning.note(id, remaining.message.clone());
                }
                self.memory.remaining.insert(id.clone(), remaining);
            }
            Err(error) if error.is_conflict() || error.is_not_found() => {
                pruning.is_due = true;
                self.again_at(Instant::now() + QUIET / 5);
            }
            Err(error) => {
                let note = Note::new(id, crate::text::brief(&format!("cannot be pruned: {error}"), 600));
                if !self.saved.status.problems.contains(&note) && !self.saved.status.notes.contains(&note) {
                    warn!(object = %id, "{id} {}", note.message);
                }
                pruning.failures.push(note);
                self.wishes.retry_at =
                    Some(self.wishes.retry_at.unwrap_or(Instant::now() + RETRY).min(Instant::now() + RETRY));
            }
        }
    }

    fn forget(&mut self, id: &ObjectId) {
        self.ledger.objects.0.remove(id);
        self.memory.remaining.remove(id);
        self.memory.unsaved.remove(id);
        self.memory.guard.forget(id);
    }
}

fn is_chart(id: &ObjectId) -> bool {
    id.is(kinds::HELM_CHART)
}
