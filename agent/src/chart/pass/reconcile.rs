//! Brings the release of a chart that is wanted to its inputs, and then tends its objects.

use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::attempts::{Attempts, Supervision};
use super::trial::Trial;
use super::{ChartState, Next, PassContext, hook_watch, inquiry, prune, suspended, target, unless_outage};
use crate::chart::executor::Executor;
use crate::chart::executor::converge::converge;
use crate::chart::executor::job::{Jobs, Verb};
use crate::chart::inputs::{Declared, Reader, sources_of_values, target_namespace};
use crate::chart::k3s::{claim, takeover};
use crate::chart::status::reporter::Reporter;
use crate::chart::status::upgraded;
use crate::chart::watches::follow::Followed;
use crate::cluster::discovery;
use crate::digest::Digest;
use crate::helm::helmchart::configs;
use crate::helm::inventory::ReleaseInventory;
use crate::helm::release::{self, History, Record, Release};
use crate::helm::secrecy::{self, SecretInputs};
use crate::helm::spec::FailurePolicy;
use crate::helm::wanted::Wanted;
use crate::manifest::DriftMode;
use crate::objects::drift::{DriftTracker, Suspicion, inspect, repair};
use crate::objects::{ApplyTarget, Effect, Writer, clash, contested};
use crate::ownership::{Claims, OtherClaims, WriteAccess};
use crate::runtime::{Concern, Failure, Note, Requeue, Result, RetryClass, StatusReason, Topic};
use crate::status::State;
use crate::text::brief;

pub async fn reconcile(
    pass_context: &PassContext<'_>,
    reporter: &mut Reporter<'_>,
    chart_state: &mut ChartState,
    next: &mut Next,
) -> Result<()> {
    let (context, object) = (reporter.context, reporter.chart.clone());
    if claim::was_helm_controllers(&object) {
        takeover::relieve_helm_controller(pass_context, reporter).await?;
    }
    if let Some(patch) = claim::taking(&object) {
        reporter.patch(&patch).await?;
    }
    if claim::has_early_finalizer(&object) && !claim::was_helm_controllers(&object) {
        let message = "helm-controller up to v0.12 heeds no claim; if it still runs, it runs this chart too, \
                       so stop it or use --helm-executor none";
        reporter.note(vec![Note::new("metadata.finalizers", message)]);
    }
    let (mut inventory, earlier_tracker) =
        (ReleaseInventory::of(&context.objects, &object), chart_state.tracker.take());
    let declared = async {
        let chart = Declared::read(&object)?;
        let release = pass_context.release(target_namespace(&object), chart.spec.driver);
        target::check_clash(pass_context, &object, &release)
            .await
            .inspect_err(|_| context.objects.claim(&inventory.owner(), Claims::none()))?;
        target::track(pass_context, reporter, &release).await.map(|()| (chart, release))
    };
    let declared: Result<_> = declared.await;
    // Also for a chart that is suspended or invalid: its release has its objects all the same.
    let release = target::of_status(pass_context, &object, &reporter.status);
    let config = pass_context.charts.read(&configs(), pass_context.name).await?;
    reporter.attempt.note_config(&object, config.as_ref());
    if !declared.as_ref().is_err_and(|failure| failure.reason == StatusReason::ReleaseClash) {
        next.followed.push(Followed::Records(release.driver));
        inventory.inputs = sources_of_values(&object, config.as_ref());
    }
    if let Some(why) = suspended::why(context, &object) {
        let history = unless_outage(observe(&release, &mut inventory).await)?;
        return suspended::report(reporter, &why, config.as_ref(), history, next).await;
    }
    let (chart, release) = match declared {
        Err(failure) if failure.reason == StatusReason::InvalidSpec => {
            return observe(&release, &mut inventory).await.and(Err(failure));
        }
        declared => declared?,
    };
    let found = observe(&release, &mut inventory).await?;
    let careful = chart_state.attempts.backoff.is_some() || reporter.before.state() == State::Failed;
    let mut executor = Executor::of(context, pass_context.name, &object, &chart.spec, careful);
    // A Job's revision is found by a later pass.
    let found_revision = executor.job_name(Verb::Install).and(reporter.before.revision).or(found.number());
    let (inputs, is_asked_for, mut is_takeover) =
        (hook_watch::Inputs::new(), chart_state.attempts.retry_now, false);
    let pursuit = async {
        let mut wanted =
            read_inputs(&chart, config.as_ref(), reporter, &mut chart_state.attempts, next).await?;
        inputs.get_or_init(|| (wanted.hash.clone(), SecretInputs::of(&wanted)));
        reporter.attempt.note_wanted(&wanted);
        if !found.is_deployed_at(&wanted) {
            reporter.attempt.set_undeployed().await?;
        }
        await_executor(&release, &mut wanted, &mut executor, reporter, &mut chart_state.attempts).await?;
        is_takeover = takeover::is_due(&found, &wanted);
        if is_takeover {
            // A Job is told from the next by its version too, which must not change between two passes.
            let keeps_version = !is_asked_for && matches!(executor, Executor::Local { .. });
            takeover::record(&release, &mut wanted, keeps_version, reporter).await?;
        } else if matches!(executor, Executor::Local { .. }) && release.needs_nothing(&found, &wanted).await?
        {
            return Ok((found.number(), wanted));
        }
        let history = pursue(
            &chart,
            &release,
            &mut wanted,
            &mut inventory,
            &mut executor,
            reporter,
            &mut chart_state.attempts,
        )
        .await?;
        Ok((history.number(), wanted))
    };
    let outcome: Result<_> =
        hook_watch::attended(pass_context, &release, &object, &inputs, Box::pin(pursuit)).await;
    pass_context.stop.is_cancelled().then(|| next.requeue.after(Duration::from_millis(200)));
    let history = match &outcome {
        Err(failure)
            if failure.retry_class == RetryClass::Outage
                || executor.is_at_work()
                || pass_context.stop.is_cancelled() =>
        {
            return outcome.map(drop);
        }
        Ok((number, _)) if *number == found.number() && !is_takeover => found,
        // New inputs that cannot be deployed leave the last revision in force.
        _ => observe(&release, &mut inventory).await?,
    };
    if outcome.is_ok() {
        reporter.attempt.set_deployed().await?;
        upgraded::tell(&release, &history, found_revision, reporter).await;
    }
    reporter.status.note_history(&history);
    if history.latest.is_some() {
        chart_state.recorded.clone_from(&inventory.recorded);
    }
    let Some(deployed) = history.deployed() else { return outcome.map(drop) };

    let tracked_for = (deployed.uid().to_owned(), chart.directives.clone());
    let tracker = earlier_tracker.filter(|(_, earlier)| *earlier == tracked_for).map(|(tracker, _)| tracker);
    let (tracker, (_, own)) = chart_state.tracker.insert((
        tracker.unwrap_or_else(|| DriftTracker::new(&context.objects, inventory.owner())),
        tracked_for,
    ));
    let (owner, signature) = (inventory.owner(), release.signature());
    reporter.status.patches = deployed.body.patched().effects;
    // A patch can have moved to another file since.
    for (effect, patch) in
        reporter.status.patches.iter_mut().zip(outcome.iter().flat_map(|(_, it)| &it.patches))
    {
        effect.object = patch.to_string();
    }
    let may_be_behind = deployed.body.is_rollback() || (outcome.is_err() && own.rolls_back);
    let (objects, crds) =
        (inventory.declared.clone(), release::bundled(&release, deployed, &inventory, may_be_behind).await?);
    let writer = &Writer {
        siblings: &objects,
        allows_data_loss: own.allows_data_loss,
        drift: chart.drift_mode(&context.settings),
        ignore: &own.drift_ignore,

        may_write: &|| !pass_context.stop.is_cancelled(),
        ..context.writer(&owner, &signature, tracker)
    };
    let (targets, clashes) = targets(writer, &objects, &inventory, reporter).await?;
    let crds: Vec<_> = crds.iter().filter_map(|item| Some((item, item.declared()?))).collect();
    let bundled = crds.iter().filter_map(|(item, object)| item.target(object)).map(release::as_bundled);
    let mut tracked: Vec<_> = targets.iter().cloned().chain(bundled).collect();
    // Deleting it by hand is the way out.
    for in_the_way in outcome
        .as_ref()
        .err()
        .filter(|failure| failure.reason == StatusReason::Occupied)
        .iter()
        .flat_map(|it| &it.problems)
    {
        tracked.retain(|target| target.id.to_string() != in_the_way.object);
    }
    tracked.retain(|target| writer.drift_mode(target.object) != DriftMode::Off);
    takeover::spare_earlier_changes(tracker, deployed, &tracked, is_asked_for && !is_takeover);
    let secrets = &inputs.into_inner().map(|(_, secrets)| secrets).unwrap_or_default();
    let beyond_repair = repair_drift(writer, &tracked, deployed, secrets, reporter, &mut next.requeue).await;
    takeover::note_earlier_changes(&release, tracker, deployed).await?;
    let (_, wanted) = outcome?;
    chart_state.attempts.clear();
    reporter.status.set_deployed();
    release.clear_rejection(&history).await?;
    if let Some(found) = chart_state.attempts.checked_values.take() {
        reporter.status.lapsed_values = Some(found);
    }
    let needs_proof = wanted.needs_proof;
    inquiry::follow_up(pass_context.charts, &release, &history, wanted, reporter, &mut chart_state.inquiry);
    // What it has dropped stays for as long as it may be rolled back.
    let trial = Trial { release: &release, history: &history, deployed, secrets, writer, targets: &targets };
    if deployed.revision.is_unproven() {
        if needs_proof {
            trial.judge(own, &mut chart_state.trial, &mut next.requeue).await?;
        }
        if matches!(executor, Executor::Job(_)) {
            trial.mark_for_prune_after_job(&mut inventory).await?;
        }
        release.approve(deployed).await?;
    }
    release::sweep(&release, &history, &mut inventory).await?;
    inventory.set_wanted([]);
    let pruning =
        prune::prune(writer, &mut inventory, reporter, &mut chart_state.pruner, &mut next.requeue).await?;
    let was_ready = reporter.before.state() == State::Ready
        && (reporter.before.revision, reporter.before.observed_generation)
            == (history.number(), reporter.status.observed_generation);
    if !clashes.is_empty() {
        return Err(Failure::of_objects(RetryClass::Invalid, StatusReason::OwnershipConflict, clashes));
    } else if !beyond_repair.is_empty() {
        return Err(Failure::of_objects(RetryClass::Invalid, StatusReason::RepairFailed, beyond_repair));
    } else if !pruning.failures.is_empty() {
        return Err(Failure::of_objects(RetryClass::Retry, StatusReason::PruneFailed, pruning.failures));
    } else if chart.directives.wait && !was_ready && !(needs_proof && deployed.revision.is_unproven()) {
        trial.await_health(false, &mut next.requeue).await?;
    }
    let message = format!(
        "revision {}, of chart version {}, is deployed",
        deployed.revision.number,
        deployed.body.chart_version()
    );
    match pruning.is_due {
        true => reporter.status.set_not_ready(
            StatusReason::Pruning,
            &format!("{message}; what it dropped goes {}", pruning.when()),
        ),
        false => reporter.status.set_ready(&message),
    }
    Ok(())
}

/// Reads the release, and tells the index what it has.
async fn observe(release: &Release, inventory: &mut ReleaseInventory) -> Result<History> {
    let history = release.history().await?;
    inventory.set_contents(&release.all_contents(&history).await?);
    inventory.publish();
    Ok(history)
}

async fn read_inputs(
    chart: &Declared<'_>,
    config: Option<&Value>,
    reporter: &mut Reporter<'_>,
    attempts: &mut Attempts,
    next: &mut Next,
) -> Result<Wanted> {
    let (context, namespace) = (reporter.context, &reporter.name.namespace);
    let mut reader = Reader::new(&context.cluster, namespace);
    let wanted = reader.read(chart, config, &context.settings).await;
    let staleness = reader.lagging(context, chart.object, config);
    next.follow_inputs(reporter.name, reader.referenced, wanted.as_ref().ok());
    reporter.status.notes.extend(reader.notes);
    reporter.status.value_layers = reader.layers;

    let mut wanted = Wanted { staleness, ..wanted? };
    secrecy::distrust_unmarked(&mut wanted, &context.objects, chart.object, config);
    if let Some(archive) = &wanted.static_archive {
        reporter.status.notes.extend(archive.as_ref().err().map(|missing| Note::new("spec.chart", missing)));
    }
    let (generation, policy) =
        (reporter.status.observed_generation, (wanted.policy.failure_policy, wanted.policy.on_failure));
    let inputs = Digest::of_json(&(
        &wanted.hash,
        &wanted.access,
        &wanted.values,
        &wanted.allowances,
        (&wanted.patches, wanted.holds_lapsed_values),
        generation,
        policy,
    ));
    let has_new_inputs = attempts.see_inputs(inputs);
    if has_new_inputs {
        context.objects.update_index(|index| index.offer(reporter.name, Default::default()));
    }
    let edited = has_new_inputs || reporter.before.observed_generation != generation;
    attempts.retry_now |= edited && wanted.policy.failure_policy == FailurePolicy::Abort;
    wanted.policy.retry_now = attempts.retry_now;
    Ok(wanted)
}

async fn await_executor(
    release: &Release,
    wanted: &mut Wanted,
    executor: &mut Executor<'_>,
    reporter: &mut Reporter<'_>,
    attempts: &mut Attempts,
) -> Result<()> {
    let (context, job) = (reporter.context, executor.job_name(Verb::Install));
    if job.is_none() && reporter.status.job_name.is_some() {
        Jobs::of(&context.cluster, reporter.name).remove_all().await?;
        reporter.status.set_job(None);
    }
    // A Job's revisions cannot be told from a stranger's.
    wanted.undo_foreign_revisions &= job.is_none();
    if let Some((uid, failure)) = executor.await_idle(release, wanted).await?
        && std::mem::replace(&mut attempts.judged_job, uid.clone()) != uid
    {
        return Err(attempts.set_back(failure, &context.cluster, &context.metrics));
    }
    Ok(())
}

async fn pursue(
    chart: &Declared<'_>,
    release: &Release,
    wanted: &mut Wanted,
    inventory: &mut ReleaseInventory,
    executor: &mut Executor<'_>,
    reporter: &mut Reporter<'_>,
    attempts: &mut Attempts,
) -> Result<History> {
    let job = executor.job_name(Verb::Install);
    let mut supervision = Supervision { chart, release, attempts, reporter, job, started: Instant::now() };
    converge(release, wanted, inventory, executor, &mut supervision).await
}

/// The objects of the release that are its own to tend, and those that another owner keeps from it.
async fn targets<'a>(
    writer: &Writer<'_>,
    objects: &'a [crate::manifest::Object],
    inventory: &ReleaseInventory,
    reporter: &mut Reporter<'_>,
) -> Result<(Vec<ApplyTarget<'a>>, Vec<Note>)> {
    let (mut targets, mut clashes, mut notes) = (Vec::new(), Vec::new(), Vec::new());
    for object in objects {
        let Some(resource) = discovery::resolve(writer.cluster, &object.api_version, &object.kind).await?
        else {
            continue;
        };
        let (id, index) = (resource.id_of(object), writer.objects.index());
        let entry = inventory.recorded.0.get(&id).cloned().unwrap_or_default();
        notes.extend(index.contender(writer.owner, &id).map(|other| Note::new(&id, contested(&other))));
        // The next owner takes what a chart on its way out has. A repair would undo that.
        let is_inherited =
            index.is_leaving(&inventory.name) && index.other_claims(writer.owner, &id) != OtherClaims::None;
        match index.access(writer.owner, &id, Some(object), Some(&entry)) {
            _ if is_inherited => writer.tracker.forget(&id),
            WriteAccess::Clash(first, field) if !index.is_leaving(&inventory.name) => {
                clashes.push(Note::new(&id, clash(&first, field.as_deref())).about(Concern::Clash))
            }
            WriteAccess::Clash(..) | WriteAccess::Share(_) | WriteAccess::Undecided(_) => {
                writer.tracker.forget(&id)
            }
            _ => targets.push(ApplyTarget { object, resource, id, entry, inherits: false }),
        }
    }
    reporter.note(notes);
    Ok((targets, clashes))
}

/// Repairs make no revision. Returns the objects that only an edit can bring back in order.
async fn repair_drift(
    writer: &Writer<'_>,
    targets: &[ApplyTarget<'_>],
    deployed: &Record,
    secrets: &SecretInputs,
    reporter: &mut Reporter<'_>,
    requeue: &mut Requeue,
) -> Vec<Note> {
    let is_suspect = |target: &&ApplyTarget<'_>| {
        writer.tracker.watch(&target.resource, &target.id, None);
        !matches!(writer.tracker.suspicion(&target.id), Suspicion::None | Suspicion::Undecided)
    };
    let (mut changes, mut repairs) =
        inspect(writer, targets.iter().filter(is_suspect).cloned().collect()).await;
    changes.extend(repair(writer, &mut repairs).await);
    reporter.tell_changes(&changes);
    let (mut notes, mut beyond_repair) = (Vec::new(), Vec::new());
    for change in changes {
        match change.effect {
            Effect::Failed(failure) if failure.retry_class != RetryClass::Waiting => {
                let message = brief(&secrets.redactor(&[deployed]).redact(&failure.message), 600);
                notes.push(Note::new(&change.id, format!("cannot be checked or repaired: {message}")));
                beyond_repair
                    .extend(notes.last().filter(|_| failure.retry_class == RetryClass::Invalid).cloned());
                writer.tracker.begin(&change.id);
                requeue.after(RetryClass::Retry.delay(5));
            }
            Effect::Failed(_) => requeue.on(Topic::Api),
            Effect::Skipped => requeue.after(RetryClass::Outage.delay(0)),
            _ => {}
        }
    }
    reporter
        .tell(&Vec::from_iter(notes.iter().filter(|note| !reporter.before.notes.contains(note)).cloned()));
    notes.extend(writer.tracker.notes());
    reporter.status.set_drift(&notes);
    reporter.note(writer.tracker.blind_spots());
    writer.tracker.next_turn().inspect(|delay| requeue.after(*delay));
    beyond_repair
}
