//! What layers and patches add to a pass: when a prune has to wait, and what the status says of them.

use crate::addon::naming::in_commands;
use crate::addon::record::Ledger;
use crate::addon::record::status::{Outcome, summarize};
use crate::addon::state::registry::Registry;
use crate::addon::state::view::View;
use crate::holds::{self, Origin};
use crate::manifest::ObjectId;
use crate::ownership::Trial;
use crate::runtime::{Note, Requeue, StatusReason, Topic};
use crate::site::desired::{Condition, File, PatchFinding};
use crate::status::{Board, Report, State};
use crate::subject::Subject;

/// The trials that hold what the addon has dropped in `ledger`.
pub fn trials(
    registry: &Registry,
    board: &Board,
    addon: &str,
    ledger: &Ledger,
    is_vendors: bool,
    requeue: &mut Requeue,
) -> Vec<Trial> {
    let origin = Origin { file: (&ledger.path).into(), trials: ledger.trial_kinds(), is_vendors };
    let mut trials = Vec::new();
    for patch in registry.catalog.lock().orphans.values().flatten() {
        let is_for = |id: &ObjectId| match &patch.chart {
            Some(chart) => *id == ObjectId::of_chart(chart),
            None => patch.target.names_id(id),
        };
        if ledger.objects.dropped().any(|(id, _)| is_for(id)) {
            trials.push(Trial::Patch { patch: patch.to_string(), addon: in_commands(addon, &ledger.path) });
        }
    }
    trials.extend(holds::trials(board, &Subject::Addon(addon.into()), &[origin], requeue));
    trials
}

/// Adds what there is to say of the file's layer, of the patches on it and of the patches in it.
pub fn add_to(outcome: &mut Outcome, file: &File, view: &View, board: &Board, requeue: &mut Requeue) {
    outcome.notes.extend(file.notes.iter().cloned());
    if let Some(shadowed) = file.shadows.as_ref().filter(|it| it.has_changed) {
        let advice = format!("has changed since {} shadowed it; compare the two, and edit yours", view.path);
        outcome.notes.push(Note::new(crate::text::printable(&shadowed.file.to_string_lossy()), advice));
    }
    for entry in &view.spared_by {
        let advice = format!("is for the file of a lower layer; to disable this one, write {}", view.path);
        outcome.notes.push(Note::new(format!("--disable {entry}"), advice));
    }
    let mut faults = Vec::new();
    let mut is_unsure = false;
    for finding @ PatchFinding { patch, lapse, remarks, .. } in file.findings.iter() {
        let in_chart = lapse_in_chart(finding, board, requeue);
        match lapse.as_ref().or(in_chart.as_ref()) {
            Some(_) if finding.is_unsure => is_unsure = true,
            Some(why) if patch.is_optional => outcome
                .notes
                .push(Note::new(patch, format!("is optional, and {}", why.split(';').next().unwrap_or(why)))),
            Some(why) => faults.push(Note::new(patch, why)),
            None => {}
        }
        outcome.notes.extend(remarks.iter().map(|remark| Note::new(patch, remark)));
    }
    let is_said_to_wait = matches!(file.condition, Condition::Uncommitted(_));
    if !faults.is_empty() && outcome.state != State::Failed {
        (outcome.state, outcome.reason, outcome.message) =
            (State::Failed, StatusReason::PatchLapses, summarize(&faults));
        outcome.permanent = true;
    } else if outcome.state == State::Ready && is_unsure {
        (outcome.state, outcome.reason) = (State::Pending, StatusReason::Applying);
        outcome.message = "a file that its patches may be for is still being read".into();
    } else if outcome.state != State::Failed && file.awaits_commit && !is_said_to_wait {
        (outcome.state, outcome.reason) = (State::Pending, StatusReason::Applying);
        outcome.message =
            "its patches or its layer change once the directory is quiet, or at `manifestd wait`".into();
    }
    outcome.problems.extend(faults);
}

/// Only the node that runs Helm can tell whether a chart's patch fits.
fn lapse_in_chart(finding: &PatchFinding, board: &Board, requeue: &mut Requeue) -> Option<String> {
    if finding.lapse.is_some() {
        return None;
    }
    let chart = finding.patch.chart.as_ref()?.subject();
    requeue.on(Topic::Status(chart.clone()));
    let report = board.get(&chart)?;
    let label = finding.patch.label();
    if report.state == State::Unmanaged && !report.busy {
        return Some(format!(
            "has no effect, as {chart} is left to another controller; use a HelmChartConfig"
        ));
    }
    let note = report
        .problems
        .iter()
        .find(|note| note.object == label)
        .filter(|_| report.reason == StatusReason::PatchLapses)?;
    Some(format!("in {chart}: {}", note.message))
}

/// What only this node's own layers can tell.
pub fn complete(report: Report, path: &crate::manifest::RelPath, file: Option<&File>) -> Report {
    let Some(file) = file else { return report };
    let text = |path: &std::path::Path| crate::text::printable(&path.to_string_lossy()).into_owned();
    let mut targets: Vec<_> =
        file.findings.iter().flat_map(|it| &it.matches).map(|(file, _)| file.to_string()).collect();
    targets.sort();
    targets.dedup();
    let unfilled = file.revision.iter().filter_map(|revision| revision.original.unfilled_variable.as_ref());
    let notes =
        report.notes.iter().cloned().chain(unfilled.map(|warning| Note::new(path, warning))).collect();
    Report {
        notes,
        layer: Some(file.layer.id.kind()),
        source: Some(text(&file.layer.file(path))),
        shadows: file.shadows.as_ref().map(|it| text(&it.file)),
        patches: file.account_of_patches(),
        patched_files: targets,
        ..report
    }
}
