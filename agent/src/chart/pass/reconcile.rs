//! Brings the release of a chart that is wanted to its inputs, and then tends its objects.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::attempts::{Attempts, Supervision};
use super::trial::Trial;
use super::{Memo, Next, Setting, hook_watch, inquiry, suspended, target};
use crate::chart::executor::Executor;
use crate::chart::executor::converge::converge;
use crate::chart::executor::job::{Jobs, Verb};
use crate::chart::inputs::{Declared, Reader, sources_of_values, target_namespace};
use crate::chart::k3s::{claim, takeover};
use crate::chart::status::reporter::Reporter;
use crate::chart::status::upgraded;
use crate::chart::watches::follow::Followed;
use crate::cluster::{discovery, fields};
use crate::digest::Digest;
use crate::helm::helmchart::configs;
use crate::helm::inventory::{Holdings, PRUNE_REQUEST, kept_for_good};
use crate::helm::release::{self, CLASH, History, OCCUPIED, Record, Release};
use crate::helm::secrecy::{self, SecretInputs};
use crate::helm::spec::FailurePolicy;
use crate::helm::wanted::Wanted;
use crate::manifest::DriftMode;
use crate::objects::drift::{Guard, Suspicion, inspect, repair};
use crate::objects::{Effect, Leave, Right, Target, Terms, Writer, clash, contested};
use crate::runtime::{Failure, Note, Outlook, Requeue, Result, Topic};
use crate::status::State;
use crate::text::brief;

/// Nothing reports a change to a static archive.
const STATIC_RECHECK: Duration = Duration::from_secs(30);

pub async fn reconcile(
    setting: &Setting<'_>,
    reporter: &mut Reporter<'_>,
    memo: &mut Memo,
    next: &mut Next,
) -> Result<()> {
    let (context, object) = (reporter.context, reporter.chart.clone());
    if claim::was_helm_controllers(&object) {
        takeover::relieve_helm_controller(setting, reporter).await?;
    }
    if let Some(patch) = claim::taking(&object) {
        reporter.patch(&patch).await?;
    }
    if claim::has_early_finalizer(&object) && !claim::was_helm_controllers(&object) {
        let message = "helm-controller up to v0.12 heeds no claim; if it still runs, it runs this chart too, \
                       so stop it or use --helm-executor none";
        reporter.note(vec![Note::new("metadata.finalizers", message)]);
    }
    let (mut holdings, earlier_guard) = (Holdings::of(&context.objects, &object), memo.guard.take());
    let declared = async {
        let chart = Declared::read(&object)?;
        let release = setting.release(target_namespace(&object), chart.spec.driver);
        target::check_clash(setting, &object, &release)
            .await
            .inspect_err(|_| context.objects.claim(&holdings.owner(), Default::default()))?;
        target::track(setting, reporter, &release).await.map(|()| (chart, release))
    };
    let declared: Result<_> = declared.await;
    // Also for a chart that is suspended or invalid: its release has its objects all the same.
    let release = target::of_status(setting, &object, &reporter.status);
    let config = setting.charts.read(&configs(), setting.name).await?;
    if !declared.as_ref().is_err_and(|failure| failure.reason == target::RELEASE_CLASH) {
        next.followed.push(Followed::Records(release.driver));
        holdings.inputs = sources_of_values(&object, config.as_ref());
    }
    if let Some(why) = suspended::why(context, &object) {
        suspended::report(reporter, &why, observe(&release, &mut holdings).await.ok()).await;
        return Ok(());
    }
    let (chart, release) = match declared {
        Err(failure) if failure.reason == "InvalidSpec" => {
            return observe(&release, &mut holdings).await.and(Err(failure));
        }
        declared => declared?,
    };
    let found = observe(&release, &mut holdings).await?;
    let careful = memo.attempts.setback.is_some() || reporter.before.state() == State::Failed;
    let mut executor = Executor::of(context, setting.name, &object, &chart.spec, careful);
    // A Job's revision is found by a later pass.
    let found_revision = executor.job_name(Verb::Install).and(reporter.before.revision).or(found.number());
    let (inputs, is_asked_for, mut is_takeover) = (hook_watch::Inputs::new(), memo.attempts.retry_now, false);
    let pursuit = async {
        let mut wanted = read_inputs(&chart, config.as_ref(), reporter, &mut memo.attempts, next).await?;
        inputs.get_or_init(|| (wanted.hash.clone(), SecretInputs::of(&wanted)));
        await_executor(&release, &mut wanted, &mut executor, reporter, &mut memo.attempts).await?;
        is_takeover = takeover::is_due(&found, &wanted);
        if is_takeover {
            // A Job is told from the next by its version too, which must not change between two passes.
            let keeps_version = !is_asked_for && matches!(executor, Executor::Local { .. });
            takeover::record(&release, &mut wanted, keeps_version, reporter).await?;
        } else if matches!(executor, Executor::Local { .. }) && release.needs_nothing(&found, &wanted).await?
        {
            return Ok((found.number(), wanted));
        }
        let history =
            pursue(&chart, &release, &mut wanted, &mut holdings, &mut executor, reporter, &mut memo.attempts)
                .await?;
        Ok((history.number(), wanted))
    };
    let outcome: Result<_> =
        hook_watch::attended(setting, &release, &object, &inputs, Box::pin(pursuit)).await;
    setting.stop.is_cancelled().then(|| next.requeue.after(Duration::from_millis(200)));
    let history = match &outcome {
        Err(failure)
            if failure.outlook == Outlook::Outage || executor.is_at_work() || setting.stop.is_cancelled() =>
        {
            return outcome.map(drop);
        }
        Ok((number, _)) if *number == found.number() && !is_takeover => found,
        // New inputs that cannot be deployed leave the last revision in force.
        _ => observe(&release, &mut holdings).await?,
    };
    if outcome.is_ok() {
        upgraded::tell(&release, &history, found_revision, reporter).await;
    }
    reporter.status.note_history(&history);
    if history.latest.is_some() {
        memo.recorded.clone_from(&holdings.recorded);
    }
    let Some(deployed) = history.deployed() else { return outcome.map(drop) };

    let terms = (deployed.uid().to_owned(), chart.directives.clone());
    let guard = earlier_guard.filter(|(_, earlier)| *earlier == terms).map(|(guard, _)| guard);
    let (guard, (_, own)) =
        memo.guard.insert((guard.unwrap_or_else(|| Guard::new(&context.objects, holdings.owner())), terms));
    let (owner, signature) = (holdings.owner(), release.signature());
    reporter.status.patches = deployed.body.patched().effects;
    // A patch can have moved to another file since.
    for (effect, patch) in
        reporter.status.patches.iter_mut().zip(outcome.iter().flat_map(|(_, it)| &it.patches))
    {
        effect.object = patch.to_string();
    }
    let may_be_behind = deployed.body.is_rollback() || (outcome.is_err() && own.rolls_back);
    let (objects, crds) =
        (holdings.declared.clone(), release::bundled(&release, deployed, &holdings, may_be_behind).await?);
    let writer = &Writer {
        siblings: &objects,
        allows_data_loss: own.allows_data_loss,
        drift: chart.drift_mode(&context.settings),
        ignore: &own.drift_ignore,
        as_of: Some(setting.began),
        may_write: &|| !setting.stop.is_cancelled(),
        ..context.writer(&owner, &signature, guard)
    };
    let (targets, clashes) = targets(writer, &objects, &holdings, reporter).await?;
    let crds: Vec<_> = crds.iter().filter_map(|item| Some((item, item.declared()?))).collect();
    let bundled = crds.iter().filter_map(|(item, object)| item.target(object)).map(release::as_bundled);
    let mut guarded: Vec<_> = targets.iter().cloned().chain(bundled).collect();
    // Deleting it by hand is the way out.
    for in_the_way in
        outcome.as_ref().err().filter(|failure| failure.reason == OCCUPIED).iter().flat_map(|it| &it.problems)
    {
        guarded.retain(|target| target.id.to_string() != in_the_way.object);
    }
    guarded.retain(|target| writer.drift_mode(target.object) != DriftMode::Off);
    takeover::spare_earlier_changes(guard, deployed, &guarded, is_asked_for && !is_takeover);
    let secrets = &inputs.into_inner().map(|(_, secrets)| secrets).unwrap_or_default();
    let beyond_repair = repair_drift(writer, &guarded, deployed, secrets, reporter, &mut next.requeue).await;
    takeover::note_earlier_changes(&release, guard, deployed).await?;
    let (_, wanted) = outcome?;
    memo.attempts.clear();
    reporter.status.set_deployed();
    release.forgive(&history).await?;
    if let Some(found) = memo.attempts.checked_values.take() {
        reporter.status.lapsed_values = Some(found);
    }
    let needs_proof = wanted.needs_proof;
    inquiry::follow_up(setting.charts, &release, &history, wanted, reporter, &mut memo.inquiry);
    // What it has dropped stays for as long as it may be rolled back.
    let trial = Trial { release: &release, history: &history, deployed, secrets, writer, targets: &targets };
    if deployed.revision.is_unproven() {
        if needs_proof {
            trial.judge(own, &mut memo.trial, &mut next.requeue).await?;
        }
        if matches!(executor, Executor::Job(_)) {
            trial.leave_over_for_job(&mut holdings).await?;
        }
        release.approve(deployed).await?;
    }
    release::sweep(&release, &history, &mut holdings).await?;
    holdings.set_wanted([]);
    let is_ordered = fields::annotation(&object, PRUNE_REQUEST).is_some();
    let terms = Terms {
        leave: if is_ordered { Leave::Ordered } else { Leave::Granted },
        includes_protected: chart.directives.prune == Some(true),
    };
    let (changes, pruning) = holdings.prune(writer, &mut memo.pruner, &terms, &mut next.requeue).await?;
    memo.has_recorded_drops = true;
    let kept = changes
        .iter()
        .filter_map(kept_for_good)
        .map(|note| Note::new(note.object, format!("the chart no longer has it; {}", note.message)));
    let kept: Vec<_> = kept.collect();
    reporter.tell_changes(&changes);
    reporter.tell(&kept);
    reporter.status.left_alone.extend(kept);
    reporter.note(pruning.notes);
    if is_ordered && !pruning.is_due && !context.objects.index().is_leaving(setting.name) {
        reporter.patch(&json!({"metadata": {"annotations": {PRUNE_REQUEST: null}}})).await?;
    }
    let was_ready = reporter.before.state() == State::Ready
        && (reporter.before.revision, reporter.before.observed_generation)
            == (history.number(), reporter.status.observed_generation);
    if !clashes.is_empty() {
        return Err(Failure::of_objects(Outlook::Invalid, CLASH, clashes));
    } else if !beyond_repair.is_empty() {
        return Err(Failure::of_objects(Outlook::Invalid, "RepairFailed", beyond_repair));
    } else if !pruning.failures.is_empty() {
        return Err(Failure::of_objects(Outlook::Retry, "PruneFailed", pruning.failures));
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
            crate::chart::status::PRUNING,
            &format!("{message}; what it dropped goes once the directory is quiet, or at `manifestd wait`"),
        ),
        false => reporter.status.set_ready(&message),
    }
    Ok(())
}

/// Reads the release, and tells the index what it has.
async fn observe(release: &Release, holdings: &mut Holdings) -> Result<History> {
    let history = release.history().await?;
    holdings.set_contents(&release.all_contents(&history).await?);
    holdings.publish();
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
    let followed = |(resource, name)| Followed::Object { resource, namespace: namespace.clone(), name };
    next.followed.extend(reader.referenced.into_iter().map(followed));
    reporter.status.notes.extend(reader.notes);
    reporter.status.value_layers = reader.layers;

    let mut wanted = Wanted { staleness, ..wanted? };
    secrecy::distrust_unmarked(&mut wanted, &context.objects, chart.object, config);
    if let Some(archive) = &wanted.static_archive {
        next.requeue.after(STATIC_RECHECK);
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
    let edited = attempts.see_inputs(inputs) || reporter.before.observed_generation != generation;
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
    holdings: &mut Holdings,
    executor: &mut Executor<'_>,
    reporter: &mut Reporter<'_>,
    attempts: &mut Attempts,
) -> Result<History> {
    let job = executor.job_name(Verb::Install);
    let mut supervision = Supervision { chart, release, attempts, reporter, job, started: Instant::now() };
    converge(release, wanted, holdings, executor, &mut supervision).await
}

/// The objects of the release that are its own to tend, and those that another owner keeps from it.
async fn targets<'a>(
    writer: &Writer<'_>,
    objects: &'a [crate::manifest::Object],
    holdings: &Holdings,
    reporter: &mut Reporter<'_>,
) -> Result<(Vec<Target<'a>>, Vec<Note>)> {
    let (mut targets, mut clashes, mut notes) = (Vec::new(), Vec::new(), Vec::new());
    for object in objects {
        let Some(resource) = discovery::resolve(writer.cluster, &object.api_version, &object.kind).await?
        else {
            continue;
        };
        let (id, index) = (resource.id_of(object), writer.objects.index());
        let entry = holdings.recorded.0.get(&id).cloned().unwrap_or_default();
        notes.extend(index.contender(writer.owner, &id).map(|other| Note::new(&id, contested(&other))));
        match index.right(writer.owner, &id, Some(object), Some(&entry)) {
            Right::Clash(first, field) if !index.is_leaving(&holdings.name) => {
                clashes.push(Note::new(&id, clash(&first, field.as_deref())))
            }
            Right::Clash(..) | Right::Share(_) | Right::Undecided(_) => writer.guard.forget(&id),
            _ => targets.push(Target { object, resource, id, entry, inherits: false }),
        }
    }
    reporter.note(notes);
    Ok((targets, clashes))
}

/// Repairs make no revision. Returns the objects that only an edit can bring back in order.
async fn repair_drift(
    writer: &Writer<'_>,
    targets: &[Target<'_>],
    deployed: &Record,
    secrets: &SecretInputs,
    reporter: &mut Reporter<'_>,
    requeue: &mut Requeue,
) -> Vec<Note> {
    let is_suspect = |target: &&Target<'_>| {
        writer.guard.watch(&target.resource, &target.id, None);
        !matches!(writer.guard.suspicion(&target.id), Suspicion::None | Suspicion::Undecided)
    };
    let (mut changes, mut repairs) =
        inspect(writer, targets.iter().filter(is_suspect).cloned().collect()).await;
    changes.extend(repair(writer, &mut repairs).await);
    reporter.tell_changes(&changes);
    let (mut notes, mut beyond_repair) = (Vec::new(), Vec::new());
    for change in changes {
        match change.effect {
            Effect::Failed(failure) if failure.outlook != Outlook::Waiting => {
                let message = brief(&secrets.redactor(&[deployed]).redact(&failure.message), 600);
                notes.push(Note::new(&change.id, format!("cannot be checked or repaired: {message}")));
                beyond_repair.extend(notes.last().filter(|_| failure.outlook == Outlook::Invalid).cloned());
                writer.guard.begin(&change.id);
                requeue.after(Outlook::Retry.delay(5));
            }
            Effect::Failed(_) => requeue.on(Topic::Api),
            Effect::Skipped => requeue.after(Outlook::Outage.delay(0)),
            _ => {}
        }
    }
    reporter
        .tell(&Vec::from_iter(notes.iter().filter(|note| !reporter.before.notes.contains(note)).cloned()));
    notes.extend(writer.guard.notes());
    reporter.status.set_drift(&notes);
    reporter.note(writer.guard.blind_spots());
    writer.guard.next_turn().inspect(|delay| requeue.after(*delay));
    beyond_repair
}
