//! The work of the node that drives an addon: apply what the file declares, then prune what it does not.

use std::collections::BTreeSet;
use std::time::Duration;

use super::applier::Applier;
use super::context::ApplyContext;
use super::plan::{self, Wait};
use super::tally::Tally;
use super::{layers, reach, rollback};
use crate::addon::record::Rollback;
use crate::addon::record::arbiter::Role;
use crate::addon::record::status::Outcome;
use crate::addon::report;
use crate::addon::state::addon_state::AddonState;
use crate::addon::state::draft::Draft;
use crate::addon::state::stop::Stop;
use crate::addon::state::view::View;
use crate::cluster::Event;
use crate::manifest::kinds;
use crate::objects::drift::DriftTracker;
use crate::objects::prune::{Pruner, Pruning};
use crate::objects::unique::{self, is_rival};
use crate::objects::{Effect, ObjectChange, Signature, Writer};
use crate::ownership::{Hold, Inventory, PruneGate, Purpose, Verdict};
use crate::runtime::{Requeue, RetryClass};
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
    let mut outcome = match revision {
        _ if *role != Role::Apply => retire(role, writer, context, draft, view, addon_state, requeue).await?,
        Some(revision) => apply(revision, writer, context, draft, view, addon_state, requeue).await?,
        None => report::of_broken_file(view).unwrap_or_default(),
    };
    if *role == Role::Apply
        && let Some(file) = view.file.as_ref()
    {
        layers::add_to(&mut outcome, file, view, context.board, requeue);
        reach::judge(&mut outcome, draft, view, context, requeue);
    }
    if *role == Role::Apply
        && let Some(rollback) = Rollback::in_force(&draft.ledger)
    {
        outcome = rollback::describe(outcome, rollback, view);
    }
    if *role == Role::Apply {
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

async fn apply(
    revision: &FileRevision,
    writer: &Writer<'_>,
    context: &ApplyContext<'_>,
    draft: &mut Draft<'_>,
    view: &View,
    addon_state: &mut AddonState,
    requeue: &mut Requeue,
) -> Result<Outcome, Stop> {
    for (id, entry) in draft.unsaved.clone() {
        draft.objects().0.entry(id).and_modify(|saved| *saved = entry);
    }
    plan::mark_dropped(&revision.objects, draft.objects());
    // These two are on record before any object is written.
    let is_unproven = rollback::is_unproven(revision, draft, context.history);
    draft.ledger.on_trial |= is_unproven;
    let depends_on = dependencies(revision);
    draft.ledger.depends_on.extend(depends_on.iter().cloned());
    let mut tally = Applier { writer, context, view, draft, addon_state, requeue, tally: Tally::default() }
        .apply(&revision.objects)
        .await?;
    addon_state.untried_from = tally.untried_from;
    // Record nothing while facts are missing, so that a restart with nothing changed writes nothing.
    let has_news = tally.has_written
        || !tally.faults.is_empty()
        || draft.saved.ledger().is_none_or(|it| it.objects != draft.ledger.objects);
    if tally.waits.contains(&Wait::Listing)
        || (tally.is_deferring() && !has_news && view.condition() == Some(&Condition::Good))
    {
        return Err(Stop::Undecided);
    }
    let is_lagging =
        rollback::supervise(revision, &tally, context, draft, view, addon_state, requeue).await?;
    let is_clean = tally.faults.is_empty() && tally.waits.is_empty();
    if is_clean {
        draft.applied_sha256 = revision.original.sha256.hex();
    }
    // A rollback carries the trial on until the earlier content has applied.
    let is_going_back = draft.ledger.on_trial && Rollback::in_force(&draft.ledger).is_some();
    draft.ledger.on_trial = is_lagging || (!is_clean && (is_unproven || is_going_back));
    let doubt = view.layer_doubt(&draft.ledger, draft.here.name());
    if view.condition() == Some(&Condition::Good) && doubt.is_none() && tally.waits.is_empty() {
        make_way(&mut tally, writer, context, draft, view, addon_state, requeue).await?;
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
    let pruning = prune(closed, writer, context, draft, view, addon_state, requeue).await?;
    if draft.ledger.objects.dropped().next().is_none() {
        draft.ledger.depends_on = depends_on;
    }
    let mut outcome = report::of_broken_file(view).unwrap_or_else(|| tally.outcome(view, revision));
    report::add_pruning(&mut outcome, pruning);
    outcome.notes.extend(report::dissent(draft));
    outcome.notes.extend(writer.tracker.blind_spots());
    outcome.drift = writer.tracker.notes();
    Ok(outcome)
}

/// A HelmChart's own `depends-on` is its release's.
fn dependencies(revision: &FileRevision) -> BTreeSet<String> {
    let plain = revision.objects.iter().filter(|object| !object.is(kinds::HELM_CHART));
    plain.flat_map(|object| &object.directives.depends_on).map(ToString::to_string).collect()
}

/// If every failing object is blocked by one that the file has dropped, such as a Service with its port, deletes those.
async fn make_way(
    tally: &mut Tally,
    writer: &Writer<'_>,
    context: &ApplyContext<'_>,
    draft: &mut Draft<'_>,
    view: &View,
    addon_state: &mut AddonState,
    requeue: &mut Requeue,
) -> Result<(), Stop> {
    let mut rivals = Inventory::default();
    for (id, backoff) in &addon_state.backoffs {
        let found: Vec<_> =
            draft.ledger.objects.dropped().filter(|(old, _)| is_rival(id, &backoff.failure, old)).collect();
        if found.is_empty() {
            return Ok(());
        }
        rivals.0.extend(found.into_iter().map(|(old, entry)| (old.clone(), entry.clone())));
    }
    if rivals.0.is_empty() {
        return Ok(());
    }
    draft.checkpoint().await?;

    let policy = view.policy(&draft.ledger, Purpose::Free);
    let changes = unique::make_way(writer, rivals, &policy, requeue).await;
    changes.iter().filter_map(|change| change.tell(context.metrics)).for_each(|event| draft.emit(event));
    if changes.iter().any(ObjectChange::is_gone) {
        addon_state.backoffs.values_mut().for_each(|backoff| backoff.reset());
        requeue.after(Duration::ZERO);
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
async fn retire(
    role: &Role,
    writer: &Writer<'_>,
    context: &ApplyContext<'_>,
    draft: &mut Draft<'_>,
    view: &View,
    addon_state: &mut AddonState,
    requeue: &mut Requeue,
) -> Result<Outcome, Stop> {
    draft.objects().drop_all();
    draft.ledger.on_trial = false;
    addon_state.backoffs.clear();
    draft.unsaved.clear();
    let closed = (*role == Role::Keep).then_some(PruneGate::Closed(Hold::FileGone));
    let mut pruning = prune(closed, writer, context, draft, view, addon_state, requeue).await?;
    if *role == Role::Keep {
        pruning.notes.clear();
    }
    let mut outcome = report::retiring(role, draft, view);
    report::add_pruning(&mut outcome, pruning);
    Ok(outcome)
}

/// Deletes what the file has dropped. `closed` is set if the state of the file forbids that for now.
async fn prune(
    closed: Option<PruneGate>,
    writer: &Writer<'_>,
    context: &ApplyContext<'_>,
    draft: &mut Draft<'_>,
    view: &View,
    addon_state: &mut AddonState,
    requeue: &mut Requeue,
) -> Result<Pruning, Stop> {
    if draft.ledger.objects.dropped().next().is_none() {
        addon_state.pruner = Pruner::default();
        return Ok(Pruning::default());
    }
    let mut policy = view.policy(&draft.ledger, Purpose::Prune);
    if let Some(gate) = closed {
        policy.gate = gate;
    } else if view.disabled_by.is_none() {
        let is_vendors = view.layer(&draft.ledger, draft.here.name()).is_vendors();
        policy.trials = layers::trials(
            draft.registry,
            context.board,
            &draft.saved.name,
            &draft.ledger,
            is_vendors,
            requeue,
        );
    }
    let mut changes = addon_state.pruner.judge(writer, &draft.ledger.objects, &policy).await;
    if Pruner::has_work(&changes) {
        // Clear Ready before saving the new checksum.
        if draft.applied_sha256 != draft.saved.checksum {
            draft.set_status(Outcome::applying());
        }
        draft.checkpoint().await?;
        addon_state.pruner.carry_out(writer, &draft.ledger.objects, &policy, &mut changes).await;
    }
    changes.iter().filter_map(|change| change.tell(context.metrics)).for_each(|event| draft.emit(event));
    let deleted = changes.iter().filter(|change| matches!(change.effect, Effect::Deleted(_)));
    if let list = some_of(deleted.map(|change| &change.id), 10)
        && !list.is_empty()
    {
        let message =
            format!("Deleting what the manifest at {:?} no longer declares: {list}", draft.saved.source);
        draft.emit(Event::normal("DeletingManifest", message));
    }
    let mut pruning = addon_state.pruner.record(writer, draft.objects(), &policy, &changes, requeue);
    for change in changes.iter().filter(|change| change.id.is(kinds::HELM_CHART)) {
        // Other deletions are not waited for: a finalizer can hold them for good.
        pruning.is_awaiting |=
            matches!(change.effect, Effect::Deleted(Some(_)) | Effect::Judged(Verdict::Terminating(_)));
        if change.is_gone()
            && let Some(chart) = change.id.chart()
        {
            context.board.unexpect_chart(&chart);
        }
    }
    let said = [&draft.saved.status.problems, &draft.saved.status.notes];
    for note in pruning.failures.iter().filter(|note| !said.iter().any(|said| said.contains(note))) {
        tracing::warn!(object = note.object, "{note}");
    }
    Ok(pruning)
}
