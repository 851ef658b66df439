//! The work of the node that drives an addon: apply what the file declares, then prune what it does not.

use std::collections::BTreeSet;
use std::time::Duration;

use super::applier::Applier;
use super::context::ApplyContext;
use super::objects_first::{self, OUTCOME_PATIENCE};
use super::plan::{self, Wait};
use super::tally::Tally;
use super::{layers, reach, rollback};
use crate::addon::record::Rollback;
use crate::addon::record::status::Outcome;
use crate::addon::report;
use crate::addon::state::addon_state::AddonState;
use crate::addon::state::draft::Draft;
use crate::addon::state::stop::Stop;
use crate::addon::state::view::View;
use crate::cluster::Event;
use crate::digest::Digest;
use crate::manifest::kinds;
use crate::nodes::arbiter::Role;
use crate::objects::drift::DriftTracker;
use crate::objects::prune::{Pruner, Pruning};
use crate::objects::unique::{self, is_rival};
use crate::objects::{Effect, ObjectChange, Signature, Writer};
use crate::ownership::{Hold, Inventory, PruneGate, Purpose, Verdict};
use crate::runtime::{Requeue, RetryClass, Topic};
use crate::site::desired::{Condition, FileRevision};
use crate::text::some_of;

/// The work of the node in charge: applies the file and prunes what it has dropped, or retires the addon.
pub async fn apply_and_prune(
    role: &Role,
    context: &ApplyContext<'_>,
    draft: &mut Draft<'_>,
    view: &View,
    tracker: &DriftTracker,
    addon_state: &mut AddonState,
    requeue: &mut Requeue,
) -> Result<Outcome, Stop> {
    let registry = draft.registry;
    let name = draft.saved.name.clone();
    let owner = (&view.path).into();
    let signature = Signature::Addon(name.clone());
    let revision = view.in_force(&draft.ledger, draft.here.name());
    let writer = &Writer {
        siblings: revision.map_or(&[], |revision| &revision.objects),
        may_write: &|| registry.is_in_charge_of(&name),
        finish: context.finish,
        drift: draft.here.settings.drift,
        ..context.objects.writer(draft.cluster, &owner, &signature, tracker)
    };
    let mut steps = Steps { writer, context, draft, view, addon_state, requeue };
    let mut outcome = match revision {
        _ if *role != Role::Apply => steps.retire(role).await?,
        Some(revision) => steps.apply(revision).await?,
        None => report::of_broken_file(view).unwrap_or_default(),
    };
    if *role == Role::Apply {
        if let Some(file) = view.file.as_ref() {
            layers::add_to(&mut outcome, file, view, context.board, requeue);
            reach::judge(&mut outcome, draft, view, context, requeue);
        }
        if let Some(rollback) = Rollback::in_force(&draft.ledger) {
            outcome = rollback::describe(outcome, rollback, view);
        }
        rollback::note_readiness(&outcome, &mut draft.ledger, view, context.board, requeue);
    }
    // An order is spent once its objects have been judged.
    if !outcome.busy {
        draft.ledger.copies.nodes.values_mut().for_each(|copy| copy.order = None);
    }
    tracker.retain(|id| draft.ledger.objects.0.contains_key(id));
    if let Some(delay) = tracker.next_turn() {
        requeue.after(delay);
    }
    Ok(outcome)
}

struct Steps<'a, 'e> {
    writer: &'a Writer<'a>,
    context: &'a ApplyContext<'a>,
    draft: &'a mut Draft<'e>,
    view: &'a View,
    addon_state: &'a mut AddonState,
    requeue: &'a mut Requeue,
}

impl Steps<'_, '_> {
    async fn apply(&mut self, revision: &FileRevision) -> Result<Outcome, Stop> {
        let Self { writer, context, view, .. } = *self;
        for (id, entry) in self.draft.unsaved.clone() {
            self.draft.objects().0.entry(id).and_modify(|saved| *saved = entry);
        }
        plan::mark_dropped(&revision.objects, self.draft.objects());
        // These two are on record before any object is written.
        let is_unproven = rollback::is_unproven(revision, view, self.draft, context.history);
        self.draft.ledger.on_trial |= is_unproven;
        let depends_on = dependencies(revision);
        self.draft.ledger.depends_on.extend(depends_on.iter().cloned());
        let applier = Applier {
            writer,
            context,
            view,
            draft: self.draft,
            addon_state: self.addon_state,
            requeue: self.requeue,
            tally: Tally::default(),
        };
        let mut tally = applier.apply(&revision.objects).await?;
        self.addon_state.untried_from = tally.untried_from;
        if self.lacks_facts(&tally) {
            return Err(Stop::Undecided);
        }
        let is_clean = tally.faults.is_empty() && tally.waits.is_empty();
        let is_self_restoring = is_clean
            && revision.objects.iter().all(|object| objects_first::is_self_restoring(object, writer.drift));
        self.addon_state.self_restoring = is_self_restoring.then(|| Digest::of(&revision.checksum));
        if is_self_restoring && self.can_outcome_wait() {
            self.requeue.on(Topic::Lull);
            self.requeue.after(OUTCOME_PATIENCE);
            return Err(Stop::Undecided);
        }
        let is_lagging =
            rollback::supervise(revision, &tally, context, self.draft, view, self.addon_state, self.requeue)
                .await?;
        if is_clean {
            self.draft.applied_sha256 = revision.original.sha256.hex();
        }
        // A rollback carries the trial on until the earlier content has applied.
        let is_going_back = self.draft.ledger.on_trial && Rollback::in_force(&self.draft.ledger).is_some();
        self.draft.ledger.on_trial = is_lagging || (!is_clean && (is_unproven || is_going_back));
        let doubt = view.layer_doubt(&self.draft.ledger, self.draft.here.name());
        if view.condition() == Some(&Condition::Good) && doubt.is_none() && tally.waits.is_empty() {
            self.make_way(&mut tally).await?;
        }
        let closed = match (view.condition(), doubt) {
            (Some(Condition::Good), None) if is_clean => None,
            (Some(Condition::Good), Some(why)) if is_clean => {
                Some(PruneGate::Closed(Hold::FolderInDoubt { why, addon: view.command_name() }))
            }
            (Some(Condition::Good), _) if tally.is_deferring() => Some(PruneGate::Soon),
            (Some(Condition::Good), _) => Some(PruneGate::Closed(Hold::FileNotApplied)),
            (Some(Condition::Uncommitted(_)), _) => Some(PruneGate::Soon),
            (Some(Condition::Unfinished), _) => Some(PruneGate::Closed(Hold::FileBeingWritten)),
            (Some(Condition::Held(_)), _) => Some(PruneGate::Closed(Hold::FileHeld)),
            _ => Some(PruneGate::Closed(Hold::FileBroken)),
        };
        let pruning = self.prune(closed).await?;
        if self.draft.ledger.objects.dropped().next().is_none() {
            self.draft.ledger.depends_on = depends_on;
            self.draft.ledger.once_patched_by.clear();
        }
        let mut outcome = report::of_broken_file(view).unwrap_or_else(|| tally.outcome(view, revision));
        report::add_pruning(&mut outcome, pruning);
        outcome.notes.extend(report::dissent(self.draft));
        outcome.notes.extend(writer.tracker.blind_spots());
        outcome.drift = writer.tracker.notes();
        Ok(outcome)
    }

    /// Nothing is recorded while facts are missing, so that a restart with nothing changed writes nothing.
    fn lacks_facts(&self, tally: &Tally) -> bool {
        let is_overdue =
            tally.waits.contains(&Wait::Move) && self.view.changed.elapsed() >= plan::MOVE_PATIENCE;
        let has_news = tally.has_written
            || is_overdue
            || !tally.faults.is_empty()
            || self.draft.saved.ledger().is_none_or(|it| it.objects != self.draft.ledger.objects);
        tally.waits.contains(&Wait::Listing)
            || (tally.is_deferring() && !has_news && self.view.condition() == Some(&Condition::Good))
    }

    /// Whether this pass has made the Addon and all its objects, while other files wait to do the same. The next pass
    /// then saves the outcome. Until then the objects are on record as pending, and bear the addon's marks.
    fn can_outcome_wait(&self) -> bool {
        let is_new = self.view.record.stored.is_none() && self.draft.saved.stored.is_some();
        if !is_new || !self.context.queue.has_backlog() {
            return false;
        }
        let index = self.writer.objects.index();
        self.draft.ledger.objects.0.iter().all(|(id, entry)| {
            !entry.taken_over
                && !entry.borrowed
                && !entry.is_dropped()
                && !objects_first::is_relied_on(id, &index)
        })
    }

    /// If every failing object is blocked by one that the file has dropped, such as a Service with its port, deletes those.
    async fn make_way(&mut self, tally: &mut Tally) -> Result<(), Stop> {
        let mut rivals = Inventory::default();
        for (id, backoff) in &self.addon_state.backoffs {
            let found: Vec<_> = self
                .draft
                .ledger
                .objects
                .dropped()
                .filter(|(old, _)| is_rival(id, &backoff.failure, old))
                .collect();
            if found.is_empty() {
                return Ok(());
            }
            rivals.0.extend(found.into_iter().map(|(old, entry)| (old.clone(), entry.clone())));
        }
        if rivals.0.is_empty() {
            return Ok(());
        }
        self.draft.checkpoint().await?;

        let policy = self.view.policy(&self.draft.ledger, Purpose::Free);
        let changes = unique::make_way(self.writer, rivals, &policy, self.requeue).await;
        changes
            .iter()
            .filter_map(|change| change.tell(self.context.metrics))
            .for_each(|event| self.draft.emit(event));
        if changes.iter().any(ObjectChange::is_gone) {
            self.addon_state.backoffs.values_mut().for_each(|backoff| backoff.reset());
            self.requeue.after(Duration::ZERO);
        }
        if changes.iter().all(|change| {
            change.is_gone()
                || matches!(
                    change.effect,
                    Effect::Deleted(_) | Effect::Judged(Verdict::Deferred(_) | Verdict::Terminating(_))
                )
        }) {
            tally.faults.iter_mut().for_each(|(failure, _)| failure.retry_class = RetryClass::Waiting);
        }
        Ok(())
    }

    /// For an addon that is disabled or has no file.
    async fn retire(&mut self, role: &Role) -> Result<Outcome, Stop> {
        self.draft.objects().drop_all();
        self.draft.ledger.on_trial = false;
        self.addon_state.backoffs.clear();
        self.draft.unsaved.clear();
        let closed = (*role == Role::Keep).then_some(PruneGate::Closed(Hold::FileGone));
        let mut pruning = self.prune(closed).await?;
        if *role == Role::Keep {
            pruning.notes.clear();
        }
        let mut outcome = report::retiring(role, self.draft, self.view);
        report::add_pruning(&mut outcome, pruning);
        Ok(outcome)
    }

    /// Deletes what the file has dropped. `closed` is set if the state of the file forbids that for now.
    async fn prune(&mut self, closed: Option<PruneGate>) -> Result<Pruning, Stop> {
        if self.draft.ledger.objects.dropped().next().is_none() {
            self.addon_state.pruner = Pruner::default();
            return Ok(Pruning::default());
        }
        let mut policy = self.view.policy(&self.draft.ledger, Purpose::Prune);
        if let Some(gate) = closed {
            policy.gate = gate;
        } else if self.view.disabled_by.is_none() {
            let is_vendors = self.view.layer(&self.draft.ledger, self.draft.here.name()).is_vendors();
            policy.trials = layers::trials(
                self.draft.registry,
                self.context.board,
                &self.draft.saved.name,
                &self.draft.ledger,
                is_vendors,
                self.requeue,
            );
        }
        let mut changes =
            self.addon_state.pruner.judge(self.writer, &self.draft.ledger.objects, &policy).await;
        if Pruner::has_work(&changes) {
            // Clear Ready before saving the new checksum.
            if self.draft.applied_sha256 != self.draft.saved.checksum {
                self.draft.set_status(Outcome::applying());
            }
            self.draft.checkpoint().await?;
            self.addon_state
                .pruner
                .carry_out(self.writer, &self.draft.ledger.objects, &policy, &mut changes)
                .await;
        }
        changes
            .iter()
            .filter_map(|change| change.tell(self.context.metrics))
            .for_each(|event| self.draft.emit(event));
        let deleted = changes.iter().filter(|change| matches!(change.effect, Effect::Deleted(_)));
        if let list = some_of(deleted.map(|change| &change.id), 10)
            && !list.is_empty()
        {
            let message = format!(
                "Deleting what the manifest at {:?} no longer declares: {list}",
                self.draft.saved.source
            );
            self.draft.emit(Event::normal("DeletingManifest", message));
        }
        let mut pruning = self.addon_state.pruner.record(
            self.writer,
            self.draft.objects(),
            &policy,
            &changes,
            self.requeue,
        );
        for change in changes.iter().filter(|change| change.id.is(kinds::HELM_CHART)) {
            // Other deletions are not waited for: a finalizer can hold them for good.
            pruning.is_awaiting |=
                matches!(change.effect, Effect::Deleted(Some(_)) | Effect::Judged(Verdict::Terminating(_)));
            if change.is_gone()
                && let Some(chart) = change.id.chart()
            {
                self.context.board.unexpect_chart(&chart);
            }
        }
        let said = [&self.draft.saved.status.problems, &self.draft.saved.status.notes];
        for note in pruning.failures.iter().filter(|note| !said.iter().any(|said| said.contains(note))) {
            tracing::warn!(object = note.object, "{note}");
        }
        Ok(pruning)
    }
}

/// A HelmChart's own `depends-on` is its release's.
fn dependencies(revision: &FileRevision) -> BTreeSet<String> {
    let plain = revision.objects.iter().filter(|object| !object.is(kinds::HELM_CHART));
    plain.flat_map(|object| &object.directives.depends_on).map(ToString::to_string).collect()
}
