//! The health of a file's objects, once they are applied.

use super::tally::Tally;
use crate::addon::state::draft::Draft;
use crate::manifest::kinds;
use crate::objects::health::{Health, assess, follow_jobs, replace_stuck_pods};
use crate::objects::{ApplyTarget, Writer};
use crate::runtime::{Note, Requeue, Topic};
use crate::status::{Board, State};
use crate::text::brief;

/// Records how Jobs have ended, frees StatefulSets of stuck pods, and judges each object with `manifestd.io/wait`
/// until it has been healthy once. The entries of `targets` are from before this pass.
pub async fn follow_up(
    writer: &Writer<'_>,
    board: &Board,
    mut targets: Vec<ApplyTarget<'_>>,
    draft: &mut Draft<'_>,
    tally: &mut Tally,
    requeue: &mut Requeue,
) {
    let is_unchanged = |target: &&ApplyTarget<'_>| target.entry.digest == Some(target.object.digest);
    let unchanged: Vec<_> = targets.iter().filter(is_unchanged).map(|target| target.id.clone()).collect();
    targets.retain_mut(|target| {
        let Some(entry) = draft.ledger.objects.0.get(&target.id) else { return false };
        target.entry = entry.clone();
        !entry.pending
    });

    follow_jobs(writer, &mut targets, requeue).await;
    let stuck = replace_stuck_pods(writer, &targets, requeue).await;
    stuck.events.into_iter().for_each(|event| draft.emit(event));
    tally.notes.extend(stuck.notes);

    let (awaited, others): (Vec<_>, Vec<_>) =
        targets.into_iter().partition(|it| it.object.directives.wait && (!it.entry.healthy || it.entry.idle));
    let mut entries: Vec<_> = others.into_iter().map(|target| (target.id, target.entry)).collect();
    for (ApplyTarget { id, mut entry, .. }, health) in judge_all(writer, board, awaited, requeue).await {
        entry.idle = matches!(health, Health::Idle(_));
        match health {
            Health::Healthy => entry.healthy = true,
            Health::Idle(note) => {
                entry.healthy = true;
                tally.notes.push(Note::new(&id, note));
            }
            // It was looked at only for its note.
            _ if entry.healthy => {}
            Health::Progressing(why) => tally.unhealthy.push(Note::new(&id, brief(&why, 500))),
            Health::Failed(why) => {
                tally.unhealthy.push(Note::new(&id, brief(&why, 500)));
                tally.failed.push(id.clone());
                // A Job's failure is final, whatever else changes.
                if unchanged.contains(&id) && !id.is(kinds::JOB) && !id.is(kinds::HELM_CHART) {
                    tally.failed_unchanged.push(id.clone());
                }
            }
        }
        entries.push((id, entry));
    }
    for (id, entry) in entries {
        if draft.ledger.objects.0.get(&id) != Some(&entry) {
            draft.record_written(id, entry);
        }
    }
}

/// A HelmChart is healthy once its release is Ready, and it shows what its `wait-for` asks.
async fn judge_all<'a>(
    writer: &Writer<'_>,
    board: &Board,
    targets: Vec<ApplyTarget<'a>>,
    requeue: &mut Requeue,
) -> Vec<(ApplyTarget<'a>, Health)> {
    let mut verdicts = Vec::new();
    let mut to_read = Vec::new();
    for target in targets {
        let Some(chart) = target.id.chart().filter(|_| target.id.is(kinds::HELM_CHART)) else {
            to_read.push(target);
            continue;
        };
        requeue.on(Topic::Status(chart.subject()));
        match board.get(&chart.subject()) {
            Some(report) if report.state == State::Failed && report.permanent => {
                verdicts.push((target, Health::Failed(report.message)))
            }
            Some(report) if report.state.is_finding() => {
                verdicts.push((target, Health::Progressing(report.message)))
            }
            _ if target.object.directives.wait_for.is_some() => to_read.push(target),
            _ => verdicts.push((target, Health::Healthy)),
        }
    }
    let rolls_back = writer.siblings.iter().any(|object| object.directives.rolls_back);
    let read = assess(writer, &to_read, rolls_back, requeue).await;
    to_read.into_iter().zip(read).chain(verdicts).collect()
}
