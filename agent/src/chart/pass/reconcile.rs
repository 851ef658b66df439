//! A pass over a chart that is wanted: observe, deploy, repair, prune.

use std::collections::BTreeMap;

use serde_json::Value;

use super::apis;
use super::attempts::Attempts;
use super::context::PassContext;
use super::deploy::{Attempted, deploy};
use super::inquiry::{self, Searches};
use super::k3s::takeover;
use super::observe::{Observed, observe};
use super::prune::prune;
use super::repair::{Repaired, repair, track};
use super::state::{ChartState, Next};
use super::trial::Trial;
use super::workloads;
use crate::chart::k3s::claim;
use crate::chart::status::reporter::Reporter;
use crate::helm::inventory::ReleaseInventory;
use crate::helm::release::{History, Record, Release};
use crate::objects::Writer;
use crate::objects::drift::DriftTracker;
use crate::objects::prune::Pruning;
use crate::objects::restart::Restarts;
use crate::runtime::{Failure, Note, Result, RetryClass, StatusReason};
use crate::status::State;
use crate::subject::ChartName;

/// `namesakes` are the charts of this name in other namespaces.
pub async fn reconcile(
    pass_context: &PassContext<'_>,
    namesakes: &[ChartName],
    searches: &Searches,
    reporter: &mut Reporter<'_>,
    state: &mut ChartState,
    next: &mut Next,
) -> Result<()> {
    let object = reporter.chart.clone();
    take_claim(pass_context, &object, reporter).await?;
    // A pass that does not get as far as repairing leaves no watch for drift.
    let earlier_tracking = state.tracking.take();
    let inventory = &mut ReleaseInventory::of(pass_context.objects, &object);
    let Some((observed, found)) =
        observe(pass_context, namesakes, &object, inventory, reporter, next).await?
    else {
        return Ok(());
    };
    let Observed { chart, release, .. } = &observed;

    let found_number = found.number();
    let (owner, signature) = (inventory.owner(), release.signature());
    let restarts_all = chart.directives.restarts == Some(true);
    let untracked = DriftTracker::blind();
    let looker = pass_context.writer(&owner, &signature, &untracked);
    let restarts = Restarts::begin(&looker, inventory.declared.iter(), restarts_all).await;

    let attempted =
        deploy(pass_context, &observed, found, inventory, reporter, &mut state.attempts, next).await?;
    let history = &attempted.history;
    if history.latest.is_some() {
        state.recorded.clone_from(&inventory.recorded);
    }
    let Some(deployed) = history.deployed() else { return attempted.outcome.map(drop) };
    report_patches(deployed, &attempted, reporter);

    let tracking = state.tracking.insert(track(earlier_tracking, deployed, &chart.directives, inventory));
    let objects = inventory.declared.clone();
    let writer = &Writer {
        siblings: &objects,
        allows_data_loss: chart.directives.allows_data_loss,
        drift: chart.drift_mode(pass_context.settings),
        ignore: &chart.directives.drift_ignore,
        may_write: &|| !pass_context.stop.is_cancelled(),
        ..pass_context.writer(&owner, &signature, &tracking.tracker)
    };
    let requeue = &mut next.requeue;
    let mut repaired = repair(writer, &observed, &attempted, deployed, inventory, reporter, requeue).await?;
    let is_new = history.number() != found_number;
    workloads::follow_up(writer, &mut repaired.targets, deployed, is_new, inventory, reporter, requeue)
        .await?;
    let (restarted, unrestarted) =
        restarts.continued_with(&objects, restarts_all).finish(writer, requeue).await;
    restarted.iter().for_each(|workload| reporter.emit(workload.tell()));

    let awaited: Vec<_> = repaired.targets.iter().filter(|it| it.object.directives.wait).cloned().collect();
    let needs_proof = chart.directives.rolls_back && !awaited.is_empty();
    let is_unproven = deployed.revision.is_unproven();
    let failing_inputs = if attempted.outcome.is_err() { attempted.hash.as_deref() } else { None };
    let secrets = &attempted.secrets;
    let trial = Trial { release, history, deployed, secrets, writer, failing_inputs, targets: &awaited };
    // A later change that makes no revision does not end the trial of this one.
    if is_unproven
        && needs_proof
        && failing_inputs.is_some()
        && let Err(failure) = trial.judge(&chart.directives, &mut state.trial, requeue).await
        && (failure.reason == StatusReason::RollingBack || failure.retry_class == RetryClass::Outage)
    {
        return Err(failure);
    }

    // The rest is only for a release that is deployed at its inputs.
    let wanted = attempted.outcome?;
    note_success(release, history, reporter, &mut state.attempts).await?;
    apis::follow(release, deployed, &wanted, &mut state.apis, reporter, requeue).await?;
    inquiry::follow_up(searches, release, history, wanted, reporter, &mut state.inquiry);
    // What it has dropped stays for as long as it may be rolled back.
    if is_unproven {
        let idle = trial
            .conclude(
                &chart.directives,
                needs_proof,
                attempted.is_in_job,
                &mut state.trial,
                inventory,
                requeue,
            )
            .await?;
        reporter.note(idle);
    }
    let pruning = prune(writer, release, history, inventory, reporter, &mut state.pruner, requeue).await?;

    check_objects(&repaired, &pruning)?;
    if !unrestarted.is_empty() {
        let problems = unrestarted.iter().map(|(id, failure)| failure.note_on(id)).collect();
        return Err(Failure::of_objects(RetryClass::Retry, StatusReason::RestartFailed, problems));
    }
    if needs_proof && is_unproven {
        // The trial has just judged them.
    } else if was_ready(reporter, history) && restarted.is_empty() {
        let idle = trial.still_idle(&reporter.before.notes, requeue).await;
        reporter.note(idle);
    } else {
        let idle = trial.await_health(false, requeue).await?;
        reporter.note(idle);
    }
    report_deployed(deployed, &pruning, reporter);
    Ok(())
}

async fn take_claim(
    pass_context: &PassContext<'_>,
    chart: &Value,
    reporter: &mut Reporter<'_>,
) -> Result<()> {
    if claim::was_helm_controllers(chart) {
        takeover::relieve_helm_controller(pass_context, reporter).await?;
    }
    if let Some(patch) = claim::taking(chart) {
        reporter.patch(&patch).await?;
    }
    if claim::has_early_finalizer(chart) && !claim::was_helm_controllers(chart) {
        let message = "helm-controller up to v0.12 heeds no claim; if it still runs, it runs this chart too, \
                       so stop it or use --helm-executor none";
        reporter.note(vec![Note::new("metadata.finalizers", message)]);
    }
    Ok(())
}

/// Says what each patch did to `deployed`, under its present name: it can have moved to another file since.
fn report_patches(deployed: &Record, attempted: &Attempted, reporter: &mut Reporter<'_>) {
    let mut present = attempted.outcome.iter().flat_map(|wanted| &wanted.patches);
    let mut names = BTreeMap::<String, String>::new();
    let (mut effects, mut remarks) = (Vec::new(), Vec::new());
    for Note { object, message, .. } in deployed.body.patched().effects {
        if let Some(name) = names.get(&object) {
            remarks.push(Note::new(name, message));
        } else {
            let name = present.next().map_or_else(|| object.clone(), ToString::to_string);
            effects.push(Note::new(&name, message));
            names.insert(object, name);
        }
    }
    reporter.status.patches = effects;
    if !remarks.is_empty() {
        let redactor = attempted.secrets.redactor(&[deployed]);
        reporter.note(remarks.iter().map(|it| Note::new(&it.object, redactor.redact(&it.message))).collect());
    }
}

/// Forgets the failures before this revision.
async fn note_success(
    release: &Release,
    history: &History,
    reporter: &mut Reporter<'_>,
    attempts: &mut Attempts,
) -> Result<()> {
    attempts.clear();
    reporter.status.set_deployed();
    release.clear_rejection(history).await?;
    if let Some(found) = attempts.checked_values.take() {
        reporter.status.lapsed_values = Some(found);
    }
    Ok(())
}

/// Fails for the objects that could not be repaired or pruned.
fn check_objects(repaired: &Repaired<'_>, pruning: &Pruning) -> Result<()> {
    for (retry_class, reason, problems) in [
        (RetryClass::Invalid, StatusReason::OwnershipConflict, &repaired.withheld.clashes),
        (RetryClass::Invalid, StatusReason::RepairFailed, &repaired.beyond_repair),
        (RetryClass::Retry, StatusReason::PruneFailed, &pruning.failures),
        (RetryClass::Waiting, StatusReason::OwnershipConflict, &repaired.withheld.awaited),
    ] {
        if !problems.is_empty() {
            return Err(Failure::of_objects(retry_class, reason, problems.clone()));
        }
    }
    Ok(())
}

/// Whether the chart has already been Ready at this revision and generation.
fn was_ready(reporter: &Reporter<'_>, history: &History) -> bool {
    let before = &reporter.before;
    before.state() == State::Ready
        && before.revision == history.number()
        && before.observed_generation == reporter.status.observed_generation
}

fn report_deployed(Record { revision, body }: &Record, pruning: &Pruning, reporter: &mut Reporter<'_>) {
    let message =
        format!("revision {}, of chart version {}, is deployed", revision.number, body.chart_version());
    if pruning.is_due {
        let message = format!("{message}; what it dropped goes {}", pruning.when());
        reporter.status.set_not_ready(StatusReason::Pruning, &message);
    } else {
        reporter.status.set_ready(&message);
    }
}
