//! Going back to an earlier content of a file.
//!
//! A rollback leaves the question of which copy wins alone. The ledger only says: while this content wins, apply
//! that one. So it holds on every server, and no server's copy can undo it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::HistoryEntry;
use crate::addon::apply::run::chart_of;
use crate::addon::engine::Engine;
use crate::addon::pass::draft::{Draft, Stop};
use crate::addon::pass::report::Tally;
use crate::addon::pass::state::AddonState;
use crate::addon::pass::view::View;
use crate::addon::record::Ledger;
use crate::addon::record::status::{Outcome, summarize};
use crate::cluster::{ApiError, Cluster, Event, Resource};
use crate::manifest::{self, Object, ObjectId, kinds};
use crate::objects::crd::narrows;
use crate::ownership::{Inventory, Unknown, is_false};
use crate::runtime::{Note, Requeue, RetryClass, StatusReason, Topic};
use crate::site::desired::{Condition, Revision};
use crate::status::{Board, Report, State};
use crate::text::brief;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rollback {
    /// The checksum of the revision that is set aside.
    pub from: String,
    /// That of its file alone, without patches.
    pub file: String,
    pub to: String,
    pub why: String,
    /// The operator has ended it. It stays on record, so that the same content is not rolled back again.
    #[serde(skip_serializing_if = "is_false")]
    pub resumed: bool,
    #[serde(flatten)]
    pub unknown: Unknown,
}

impl Rollback {
    pub fn new(from: &Revision, to: &HistoryEntry, why: &str) -> Self {
        let (file, to) = (from.original.checksum.clone(), to.checksum.hex());
        Self { from: from.checksum.clone(), file, to, why: brief(why, 700), ..Self::default() }
    }

    pub fn in_force(ledger: &Ledger) -> Option<&Self> {
        ledger.rollback.as_ref().filter(|it| !it.resumed && ledger.copies.winner.as_ref() == Some(&it.from))
    }

    /// It is kept while any node has that content, whose patches would else come back.
    pub fn forget_if_spent(ledger: &mut Ledger) {
        let copies = &ledger.copies.nodes;
        ledger.rollback.take_if(|it| copies.values().all(|copy| copy.checksum.as_ref() != Some(&it.from)));
    }
}

/// What a rollback applies.
#[derive(Debug)]
pub struct Earlier {
    pub entry: HistoryEntry,
    pub revision: Revision,
    /// What does not go back.
    spared: Vec<Note>,
}

impl Earlier {
    /// Nothing that holds data goes back in a way that could lose some. `current` is what is set aside.
    pub async fn prepare(
        cluster: &Cluster,
        (entry, mut revision): (HistoryEntry, Revision),
        current: &[Object],
        tracked: &Inventory,
    ) -> Result<Self, ApiError> {
        let (mut objects, mut spared) = (revision.objects.to_vec(), Vec::new());
        for object in &mut objects {
            let id = ObjectId::as_written(object);
            if id.is_protected() {
                let directives = Arc::make_mut(&mut object.directives);
                (directives.replace, directives.allows_data_loss) = (Some(false), false);
            }
            if object.is(kinds::HELM_CHART) && object.directives.allows_data_loss {
                *object = without_leave_to_lose_data(object);
            } else if object.is(kinds::CRD)
                && let Some(live) = cluster.get(&Resource::crds().path(None, &object.name)).await?
                && narrows(&object.value(), &live)
            {
                Arc::make_mut(&mut object.directives).create_only = true;
                spared.push(Note::new(id, "stays as it is: going back would narrow it"));
            }
        }
        let declared: Vec<_> = objects.iter().flat_map(ObjectId::in_either_scope).collect();
        for object in current {
            let ids = ObjectId::in_either_scope(object);
            let holds_data = ids[0].is_protected()
                || (object.is(kinds::HELM_CHART) && object.directives.prune == Some(true));
            let exists = ids.iter().any(|id| tracked.0.get(id).is_some_and(|entry| entry.uid.is_some()));
            if holds_data && exists && !declared.contains(&ids[1]) {
                let mut kept = object.clone();
                let directives = Arc::make_mut(&mut kept.directives);
                (directives.create_only, directives.wait) = (true, false);
                objects.push(kept);
                spared.push(Note::new(
                    ObjectId::as_written(object),
                    "stays: a rollback deletes no protected kind",
                ));
            }
        }
        revision.objects = objects.into();
        Ok(Self { entry, revision, spared })
    }
}

fn without_leave_to_lose_data(chart: &Object) -> Object {
    let mut value = chart.value();
    json_patch::merge(
        &mut value,
        &serde_json::json!({"metadata": {"annotations": {"manifestd.io/crd-data-loss": null}}}),
    );
    let mut changed = manifest::object_of(&value).unwrap_or_else(|_| chart.clone());
    chart.secrets.iter().for_each(|secrets| changed.conceal(secrets));
    Object { position: chart.position, ..changed }
}

/// The charts of `revision` that are not Ready. The addon gets another pass when any of its charts has news.
fn lagging_charts<'a>(
    revision: &'a Revision,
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

/// Adds the file's content to the history once it is Ready, with its charts.
pub async fn remember(engine: &Arc<Engine>, view: &View, report: &Report, requeue: &mut Requeue) {
    let file = view.file.as_ref().filter(|file| file.condition == Condition::Good && !file.awaits_quiet);
    let Some(revision) = file.and_then(|file| file.revision.clone()) else { return };
    let threads = engine.context.threads();
    let (engine, name, path) = (engine.clone(), view.record.name.clone(), view.path.clone());
    if report.state != State::Ready
        || engine.history.ends_with(&name, &revision.checksum)
        || !lagging_charts(&revision, &engine.context.board, requeue).is_empty()
    {
        return;
    }
    threads.blocking(move || engine.history.add(&name, &path, &revision)).await.ok();
}

/// Whether `revision` asks for a rollback if it fails, and has not been Ready yet.
pub fn is_unproven(revision: &Revision, draft: &Draft<'_>) -> bool {
    revision.objects.iter().any(|object| object.directives.rolls_back)
        && Rollback::in_force(&draft.ledger).is_none()
        && !draft.engine.history.ends_with(&draft.saved.name, &revision.checksum)
}

/// Watches over a change that has `on-failure: rollback`, and ends the pass if it rolls that back. True while the
/// change has yet to prove itself.
pub async fn supervise(
    revision: &Revision,
    tally: &Tally,
    draft: &mut Draft<'_>,
    view: &View,
    addon_state: &mut AddonState,
    requeue: &mut Requeue,
) -> Result<bool, Stop> {
    let (engine, name) = (draft.engine, draft.saved.name.clone());
    let asking: Vec<_> = revision.objects.iter().filter(|object| object.directives.rolls_back).collect();
    if !is_unproven(revision, draft) {
        addon_state.trial = None;
        return Ok(false);
    }
    let charts = lagging_charts(revision, &engine.context.board, requeue);
    let is_on_trial = !tally.unhealthy.is_empty() || !charts.is_empty();
    let has_had_one = draft.ledger.rollback.as_ref().is_some_and(|it| it.from == revision.checksum);
    let good = engine.history.of(&name).into_iter().rfind(|entry| !entry.is_of(&revision.checksum));
    let Some(good) = good.filter(|_| !has_had_one && tally.waits.is_empty()) else { return Ok(is_on_trial) };

    // A chart that asks for a rollback makes its own.
    let answers_for_charts = asking.iter().any(|object| ObjectId::as_written(object).chart().is_none());
    let is_chart = |note: &Note| {
        charts.iter().any(|(it, _)| ObjectId::in_either_scope(it)[1].to_string() == note.object)
    };
    let unhealthy = tally.unhealthy.iter().filter(|note| answers_for_charts || !is_chart(note));
    let failed_charts = charts.iter().filter(|(object, report)| {
        answers_for_charts && !object.directives.rolls_back && report.state == State::Failed
    });
    let faults = tally.faults.iter().filter(|(it, _)| !matches!(it.retry_class, RetryClass::Outage));
    let is_final = faults.clone().any(|(failure, _)| failure.is_permanent())
        || failed_charts.clone().any(|(_, report)| report.permanent)
        || (tally.has_failed_workload && unhealthy.clone().next().is_some());
    let troubles: Vec<_> = (faults.map(|(_, note)| note.clone()))
        .chain(failed_charts.map(|(_, report)| Note::new(report.subject(), &report.message)))
        .chain(unhealthy.cloned())
        .collect();
    let longest = revision.objects.iter().filter_map(|it| it.directives.timeout).max();
    let timeout = longest.unwrap_or_else(|| asking[0].directives.timeout_or_default());
    addon_state.trial.take_if(|(content, _)| *content != revision.checksum);
    let (_, began) = addon_state.trial.get_or_insert_with(|| (revision.checksum.clone(), Instant::now()));
    let due = if is_final { view.settles_at() } else { *began + timeout };
    if troubles.is_empty() || due > Instant::now() {
        (!troubles.is_empty()).then(|| requeue.at(due));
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
    draft.ledger.rollback = Some(Rollback::new(revision, &good, &why));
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
    let (path, name, why) = (&view.path, &view.record.name, &rollback.why);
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
