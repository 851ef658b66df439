//! Going back to an earlier content of a file.
//!
//! A rollback leaves the question of which copy wins alone. The ledger only says: while this content wins, apply
//! that one. So it holds on every server, and no server's copy can undo it.

use std::sync::Arc;

use tokio::time::Instant;

use super::applier::chart_of;
use super::context::ApplyContext;
use super::tally::Tally;
use crate::addon::record::status::{Outcome, summarize};
use crate::addon::record::{Ledger, Rollback};
use crate::addon::state::addon_state::{AddonState, TrialStart};
use crate::addon::state::draft::Draft;
use crate::addon::state::stop::Stop;
use crate::addon::state::view::View;
use crate::cluster::Event;
use crate::machine::Threads;
use crate::manifest::{Object, ObjectId, kinds};
use crate::objects::Objects;
use crate::runtime::{Concern, Note, Requeue, StatusReason, Topic};
use crate::site::archives::StaticChart;
use crate::site::desired::History;
use crate::site::desired::{Condition, FileRevision};
use crate::status::{Board, Report, State};

/// The reasons with which a chart waits for something that its inputs name, and that may never come.
const STUCK: [StatusReason; 7] = [
    StatusReason::AwaitingDeletion,
    StatusReason::NamespaceMissing,
    StatusReason::NotHealthy,
    StatusReason::Occupied,
    StatusReason::OwnershipConflict,
    StatusReason::ReferenceMissing,
    StatusReason::StaticArchiveMissing,
];

/// The charts of `revision` that are not Ready. The addon gets another pass when any of its charts has news.
fn lagging_charts<'a>(
    revision: &'a FileRevision,
    board: &Board,
    requeue: &mut Requeue,
) -> Vec<(&'a Object, Report)> {
    let lagging = revision.objects.iter().filter_map(|object| {
        let chart = chart_of(object)?.subject();
        // One that has only pruning left waits for the trial to end.
        let report =
            board.get(&chart).filter(|it| it.state.is_finding() && it.reason != StatusReason::Pruning)?;
        requeue.on(Topic::Status(chart));
        Some((object, report))
    });
    lagging.collect()
}

/// Records in the cluster that the content in force is Ready, with its charts.
pub fn note_readiness(
    outcome: &Outcome,
    ledger: &mut Ledger,
    view: &View,
    board: &Board,
    requeue: &mut Requeue,
) {
    let revision = view.file.as_ref().and_then(|file| file.revision.as_ref());
    if outcome.state == State::Ready
        && ledger.is_unproven()
        && revision.is_some_and(|revision| lagging_charts(revision, board, requeue).is_empty())
        && let Some(way_back) = &mut ledger.way_back
    {
        way_back.was_ready = true;
    }
}

/// The checksum of what was last Ready in the cluster. `None` if no node that is around could apply that.
fn way_back(revision: &FileRevision, draft: &Draft<'_>, history: &History) -> Option<String> {
    let name = &draft.saved.name;
    let Some(to) = draft.ledger.way_back().and_then(|way_back| way_back.to.clone()) else {
        let own = history.of(name).into_iter().rfind(|entry| !entry.is_of(&revision.checksum));
        return own.map(|entry| entry.checksum.hex());
    };
    let mut nodes = draft.ledger.copies.wanted_by(|node| draft.here.peers.liveness(node));
    (history.find(name, &to).is_some() || nodes.any(|node| node != draft.here.name())).then_some(to)
}

/// Adds the file's content to the history once it is Ready, with its charts.
pub async fn remember(
    history: &Arc<History>,
    objects: &Objects,
    board: &Board,
    threads: &Threads,
    view: &View,
    report: &Report,
    requeue: &mut Requeue,
) {
    let file = view.file.as_ref().filter(|file| file.condition == Condition::Good && !file.awaits_commit);
    let Some(revision) = file.and_then(|file| file.revision.clone()) else { return };

    let history = history.clone();
    let name = view.record.name.clone();
    let path = view.path.clone();
    if report.state != State::Ready {
        return;
    }
    // An archive can change under a file that does not.
    let mut deployed = Vec::new();
    for chart in StaticChart::all_of(&revision.objects) {
        requeue.on(Topic::Status(chart.name.subject()));
        deployed.extend(objects.deployed_archive(&chart.name).map(|digest| (chart, digest)));
    }
    let is_known = history.ends_with(&name, &revision.checksum);
    if (is_known && deployed.is_empty()) || !lagging_charts(&revision, board, requeue).is_empty() {
        return;
    }
    let add = move || {
        if !is_known {
            history.add(&name, &path, &revision);
        }
        if !deployed.is_empty() {
            history.set_archives(&name, &deployed);
        }
    };
    threads.blocking(add).await.ok();
}

/// Whether `revision` asks for a rollback if it fails, and has not been Ready yet. What the site has gone back to is no
/// change, and rolling that back would bring the failed deploy into force again.
pub fn is_unproven(revision: &FileRevision, view: &View, draft: &Draft<'_>, history: &History) -> bool {
    revision.objects.iter().any(|object| object.directives.rolls_back)
        && !view.file.as_ref().is_some_and(|file| file.is_gone_back)
        && Rollback::in_force(&draft.ledger).is_none()
        && match draft.ledger.way_back() {
            Some(way_back) => !way_back.was_ready,
            None => !history.ends_with(&draft.saved.name, &revision.checksum),
        }
}

/// Watches over a change that has `on-failure: rollback`, and ends the pass if it rolls that back. True while the
/// change has yet to prove itself.
pub async fn supervise(
    revision: &FileRevision,
    tally: &Tally,
    context: &ApplyContext<'_>,
    draft: &mut Draft<'_>,
    view: &View,
    addon_state: &mut AddonState,
    requeue: &mut Requeue,
) -> Result<bool, Stop> {
    let asking: Vec<_> = revision.objects.iter().filter(|object| object.directives.rolls_back).collect();
    if !is_unproven(revision, view, draft, context.history) {
        addon_state.trial = None;
        return Ok(false);
    }
    let charts = lagging_charts(revision, context.board, requeue);
    let is_on_trial = !tally.unhealthy.is_empty() || !charts.is_empty();
    let has_had_one = draft.ledger.rollback.as_ref().is_some_and(|it| it.from == revision.checksum);
    let Some(good) = way_back(revision, draft, context.history) else { return Ok(is_on_trial) };
    if has_had_one || !tally.waits.is_empty() {
        return Ok(is_on_trial);
    }

    // A chart that asks for a rollback makes its own.
    let answers_for_charts = asking.iter().any(|object| ObjectId::as_written(object).chart().is_none());
    let is_chart = |note: &Note| {
        charts.iter().any(|(it, _)| ObjectId::in_either_scope(it)[1].to_string() == note.object)
    };
    let unhealthy = tally.unhealthy.iter().filter(|note| answers_for_charts || !is_chart(note));
    let failed_charts = charts.iter().filter(|(object, report)| {
        let is_in_trouble = report.state == State::Failed || STUCK.contains(&report.reason);
        answers_for_charts && !object.directives.rolls_back && is_in_trouble
    });
    let epoch = addon_state.epoch;
    addon_state.trial.take_if(|start| start.content != revision.checksum || start.epoch != epoch);
    let start = addon_state.trial.get_or_insert_with(|| {
        let failed_before = tally.failed_unchanged.clone();
        Box::new(TrialStart {
            content: revision.checksum.clone(),
            epoch,
            time: Instant::now(),
            failed_before,
        })
    });
    let has_given_up = |id: &ObjectId| {
        !start.failed_before.contains(id) && (answers_for_charts || !id.is(kinds::HELM_CHART))
    };
    let faults = tally.faults.iter();
    // A clash gets the whole timeout, as the rest of the deploy may take the object from its former owner.
    let is_final = (faults.clone())
        .any(|(failure, _)| failure.is_permanent() && failure.concern != Some(Concern::Clash))
        || failed_charts.clone().any(|(_, report)| report.permanent && !report.is_clash())
        || tally.failed.iter().any(has_given_up);
    let troubles: Vec<_> = (faults.map(|(_, note)| note.clone()))
        .chain(failed_charts.map(|(_, report)| Note::new(report.subject(), &report.message)))
        .chain(unhealthy.cloned())
        .collect();
    let longest = revision.objects.iter().filter_map(|it| it.directives.timeout).max();
    let timeout = longest.unwrap_or_else(|| asking[0].directives.timeout_or_default());
    let due = if is_final { view.settles_at() } else { start.time + timeout };
    if troubles.is_empty() || due > Instant::now() {
        if !troubles.is_empty() {
            requeue.at(due);
        }
        return Ok(is_on_trial);
    }
    let why = match is_final {
        true => format!("the change failed: {}", summarize(&troubles)),
        false => format!(
            "it was not healthy within {}: {}",
            humantime::format_duration(timeout),
            summarize(&troubles)
        ),
    };
    draft.ledger.rollback = Some(Rollback::new(revision, good, &why));
    draft.set_status(Outcome::new(
        State::Pending,
        StatusReason::RollingBack,
        format!("rolling back, as {why}"),
    ));
    draft.checkpoint().await?;
    draft.emit(Event::warning(StatusReason::RollingBack, format!("Rolling back {}, as {why}", view.path)));
    Err(Stop::Overtaken)
}

/// Turns the outcome of applying the earlier content into that of the addon.
pub fn describe(outcome: Outcome, rollback: &Rollback, view: &View) -> Outcome {
    let path = &view.path;
    let name = view.command_name();
    let why = &rollback.why;
    let way_out = format!("change the file, or try it again with `manifestd resume {name}`");
    let earlier = match view.earlier.as_deref() {
        Some(Ok(earlier)) => earlier,
        other => {
            let cause = other.and_then(|it| it.as_ref().err()).map_or("it is being loaded", String::as_str);
            let problem =
                Note::new("the earlier content", format!("cannot be applied from this node: {cause}"));
            let message = format!("{path} is set aside, as {why}; {problem}; {way_out}");
            return Outcome {
                problems: vec![problem],
                ..Outcome::failed_for_good(StatusReason::RolledBack, message)
            };
        }
    };
    let rest = match outcome.state {
        State::Ready => String::new(),
        _ => format!("; that content is not Ready: {}", outcome.message),
    };
    Outcome {
        state: State::Failed,
        reason: StatusReason::RolledBack,
        message: format!(
            "{path} is rolled back to its content {}, as {why}; {way_out}{rest}",
            earlier.entry.number
        ),
        permanent: outcome.state == State::Ready || outcome.permanent,
        notes: earlier.spared.iter().cloned().chain(outcome.notes).collect(),
        ..outcome
    }
}
