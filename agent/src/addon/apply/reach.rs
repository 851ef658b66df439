//! Whether the patches of a file, and its share of a layered config, have reached the cluster. Other addons and charts carry them there.

use std::time::Duration;

use super::context::ApplyContext;
use crate::addon::record::Rollback;
use crate::addon::record::status::{Outcome, summarize};
use crate::addon::state::draft::Draft;
use crate::addon::state::view::View;
use crate::manifest::{Object, ObjectId, RelPath, kinds};
use crate::objects::Objects;
use crate::ownership::Owner;
use crate::patch::Patch;
use crate::runtime::{Note, Requeue, StatusReason, Topic};
use crate::status::{Board, Report, State};
use crate::subject::Subject;

/// With more carriers than this, a pass for the news of each would cost the square of their number.
const MANY: usize = 50;
/// For each carrier, between two looks at many.
const PAUSE: Duration = Duration::from_micros(300);

/// A patch that the cluster does not have.
struct Lag {
    note: Note,
    /// Of the addon or chart that is to carry it there.
    carrier: Report,
}

/// Takes Ready away from `outcome` unless the cluster has what the file's patches make of their targets.
pub fn judge(
    outcome: &mut Outcome,
    draft: &Draft<'_>,
    view: &View,
    ApplyContext { board, objects, .. }: &ApplyContext<'_>,
    requeue: &mut Requeue,
) {
    let saved = &draft.saved.status;
    let was_ready =
        saved.state == State::Ready && Some(&saved.content) == draft.ledger.copies.winner.as_ref();
    let mut lags = Vec::new();
    let mut carriers = Vec::new();
    for finding in view.file.iter().flat_map(|file| file.findings.iter()).filter(|it| it.fault().is_none()) {
        let patch = &finding.patch;
        let before = lags.len();
        for (path, object) in finding.matches.iter().filter(|(path, _)| *path != view.path) {
            lags.extend(lag_in_file(patch, path, object, draft, board, &mut carriers));
        }
        // An optional patch that lapses has nothing to deploy.
        let Some(chart) = patch.chart.as_ref().filter(|_| finding.lapse.is_none()) else { continue };
        requeue.on(Topic::Status(chart.subject()));
        let Some(chart) = board.get(&chart.subject()) else { continue };
        let label = patch.label();
        let remarks = chart.notes.iter().filter(|note| note.object == label);
        outcome.notes.extend(remarks.map(|note| Note::new(patch, &note.message)));
        // What fails a chart later leaves its last revision in force, and this patch with it.
        let is_deployed = was_ready && chart.patches.iter().any(|effect| effect.object == label);
        if lags.len() == before && !is_deployed {
            lags.extend(lag_in_chart(patch, chart));
        }
    }
    for config in configs_left_to_others(view) {
        let [_, id] = ObjectId::in_either_scope(config);
        let written = ObjectId::as_written(config);
        let merged = merged_configs(objects, &id);
        let before = lags.len();
        for (path, object) in &merged {
            lags.extend(lag_in_file(&written, path, object, draft, board, &mut carriers));
            lags.extend(lag_in_merge(config, path, draft, board));
        }
        let is_applied = objects.index().holders(&id).any(|(_, entry)| !entry.is_dropped());
        let is_in_force = is_applied && (was_ready || !merged.is_empty());
        if !is_in_force && lags.len() == before && outcome.state == State::Ready {
            requeue.on(Topic::Claims);
            outcome.state = State::Pending;
            outcome.reason = StatusReason::Applying;
            outcome.message =
                format!("{written} is merged into that of a higher layer, which is not in force");
        }
    }
    follow(carriers, board, requeue);
    // A carrier that is merely being looked at is no news, and one that waits for this addon cannot go first.
    let me = draft.subject();
    lags.retain(|Lag { carrier, .. }| {
        let is_look = was_ready && carrier.state == State::Pending && is_at_work(carrier);
        carrier.state == State::Failed || !(is_look || board.depends_on(&carrier.subject(), &me))
    });
    lags.sort_by_key(|lag| lag.carrier.state != State::Failed);
    let Some(Lag { carrier: worst, .. }) = lags.first().filter(|_| outcome.state == State::Ready) else {
        return;
    };
    outcome.state = worst.state;
    outcome.reason = if is_at_work(worst) { StatusReason::Applying } else { StatusReason::PatchNotApplied };
    outcome.permanent = lags.iter().all(|lag| board.has_settled(&lag.carrier));
    let is_failed = outcome.state == State::Failed;
    let notes: Vec<_> = lags.into_iter().map(|lag| lag.note).collect();
    outcome.message = summarize(&notes);
    if is_failed {
        outcome.problems.extend(notes);
    }
}

/// The configs of the file that a higher layer's file declares for it.
fn configs_left_to_others(view: &View) -> Vec<&Object> {
    let Some(revision) = view.file.as_ref().and_then(|file| file.revision.as_ref()) else {
        return Vec::new();
    };
    let is_left = |config: &&Object| {
        let [_, id] = ObjectId::in_either_scope(config);
        revision.objects.iter().all(|it| ObjectId::in_either_scope(it)[1] != id)
    };
    revision.original.objects.iter().filter(|it| it.is(kinds::HELM_CHART_CONFIG)).filter(is_left).collect()
}

/// The files that declare the config `id`, each with how it writes it.
fn merged_configs(objects: &Objects, id: &ObjectId) -> Vec<(RelPath, ObjectId)> {
    let mut merged = Vec::new();
    for (owner, config) in objects.index().declarers(id) {
        if let Owner::File(path) = owner {
            merged.push((path.clone(), ObjectId::as_written(config)));
        }
    }
    merged
}

fn is_at_work(carrier: &Report) -> bool {
    use StatusReason::{Applying, Installing, JobRunning, Pending, Upgrading};
    carrier.state == State::Pending
        && matches!(carrier.reason, Applying | Installing | JobRunning | Pending | Upgrading)
}

/// Asks for another pass when a carrier has news, or after a pause while some of many are busy.
fn follow(carriers: Vec<Subject>, board: &Board, requeue: &mut Requeue) {
    let is_busy = |carrier: &Subject| board.get(carrier).is_some_and(|report| report.busy);
    if carriers.len() > MANY && carriers.iter().any(is_busy) {
        requeue.after(PAUSE * u32::try_from(carriers.len()).unwrap_or(u32::MAX));
    } else {
        carriers.into_iter().for_each(|carrier| requeue.on(Topic::Status(carrier)));
    }
}

/// `object` is as the file at `path` writes it.
fn lag_in_file(
    patch: &impl std::fmt::Display,
    path: &RelPath,
    object: &ObjectId,
    draft: &Draft<'_>,
    board: &Board,
    carriers: &mut Vec<Subject>,
) -> Option<Lag> {
    let catalog = draft.registry.catalog.lock();
    let addon = Subject::Addon(catalog.slots.get(path)?.name.clone()?);
    carriers.push(addon.clone());
    let carrier = board.get(&addon).filter(|report| report.state.is_finding())?;
    let mut declared = catalog.file(path)?.revision.as_ref()?.objects.iter();
    let patched = declared.find(|it| it.name == object.name && ObjectId::as_written(it) == *object)?;
    let ids = ObjectId::in_either_scope(patched);
    let entry = catalog.ledger(path).and_then(|ledger| ids.iter().find_map(|id| ledger.objects.0.get(id)));
    if entry.is_some_and(|entry| entry.digest == Some(patched.digest) && !entry.pending) {
        return None;
    }
    let problem = carrier.problems.iter().find(|note| ids.iter().any(|id| id.to_string() == note.object));
    let why = problem.filter(|_| !is_at_work(&carrier)).map_or(&carrier.message, |note| &note.message);
    Some(Lag { note: Note::new(patch, format!("is not applied to {object} in {path}: {why}")), carrier })
}

/// A file that is held or rolled back has the configs that were merged into its earlier content.
fn lag_in_merge(config: &Object, path: &RelPath, draft: &Draft<'_>, board: &Board) -> Option<Lag> {
    let catalog = draft.registry.catalog.lock();
    let slot = catalog.slots.get(path)?;
    let in_force = match catalog.ledger(path).and_then(Rollback::in_force) {
        Some(_) => &slot.earlier.as_deref()?.as_ref().ok()?.revision,
        None => slot.file.as_ref()?.revision.as_deref()?,
    };
    if in_force.has_merged(config) {
        return None;
    }
    let carrier =
        board.get(&Subject::Addon(slot.name.clone()?)).filter(|report| report.state.is_finding())?;
    let why = format!("is not merged into that of {path}: {}", carrier.message);
    Some(Lag { note: Note::new(ObjectId::as_written(config), why), carrier })
}

fn lag_in_chart(patch: &Patch, mut chart: Report) -> Option<Lag> {
    use StatusReason::{PruneFailed, Pruning, RepairFailed, RestartFailed, Unhealthy};
    // Its HelmChart was just written, which may have made it the agent's.
    if chart.state == State::Unmanaged && chart.busy {
        chart.state = State::Pending;
        chart.reason = StatusReason::Pending;
    }
    let is_deployed = !chart.state.is_finding()
        || matches!(chart.reason, PruneFailed | Pruning | RepairFailed | RestartFailed | Unhealthy);
    if is_deployed {
        return None;
    }
    let note = Note::new(patch, format!("is not deployed in {}: {}", chart.subject(), chart.message));
    Some(Lag { note, carrier: chart })
}
