//! Brings a release to its inputs.

use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::attempts::{Attempts, Supervision};
use super::context::PassContext;
use super::hook_watch;
use super::observe::{Observed, enter_release, read_release};
use super::state::Next;
use crate::chart::executor::Executor;
use crate::chart::executor::converge::converge;
use crate::chart::executor::job::{Jobs, Verb};
use crate::chart::inputs::{Declared, Reader};
use crate::chart::pass::k3s::takeover;
use crate::chart::status::reporter::{Outlets, Reporter};
use crate::chart::status::upgraded;
use crate::digest::Digest;
use crate::helm::inventory::ReleaseInventory;
use crate::helm::release::{History, Release};
use crate::helm::secrecy::{self, SecretInputs};
use crate::helm::spec::FailurePolicy;
use crate::helm::wanted::Wanted;
use crate::runtime::{Note, Result, RetryClass};

/// The pause before the next pass, once helm has been stopped.
const AFTER_STOP: Duration = Duration::from_millis(200);

/// Where an attempt has left the release. Inputs that cannot be deployed leave the last revision in force.
pub struct Attempted {
    pub history: History,
    /// The inputs, if the release is deployed at them.
    pub outcome: Result<Wanted>,
    /// Of those inputs, if they could be read.
    pub secrets: SecretInputs,
    pub hash: Option<String>,
    pub is_in_job: bool,
    /// The operator has asked to repair also what had been changed before a takeover.
    pub repairs_all: bool,
}

/// `found` is the history as the pass found it. Fails if the release may still be changing, or cannot be read.
pub async fn deploy(
    pass_context: &PassContext<'_>,
    Observed { chart, config, release }: &Observed<'_>,
    found: History,
    inventory: &mut ReleaseInventory,
    reporter: &mut Reporter<'_>,
    attempts: &mut Attempts,
    next: &mut Next,
) -> Result<Attempted> {
    let outlets = reporter.outlets;
    let mut executor =
        Executor::of(pass_context.jobs(), pass_context.settings, outlets.board, chart.object, &chart.spec);
    let job = executor.job_name(Verb::Install);
    let is_in_job = job.is_some();
    // A Job's revision is found by a later pass.
    let revision_before =
        if is_in_job { reporter.before.revision.or(found.number()) } else { found.number() };
    let is_asked_for = attempts.retry_now;
    let inputs = hook_watch::Inputs::new();
    let mut is_takeover = false;
    let attempt = async {
        let mut wanted = read_inputs(pass_context, chart, config.as_ref(), reporter, attempts, next).await?;
        inputs.get_or_init(|| (wanted.hash.clone(), SecretInputs::of(&wanted)));
        reporter.attempt.note_wanted(&wanted);
        if !found.is_deployed_at(&wanted) {
            reporter.attempt.set_undeployed().await?;
        }
        if chart.directives.rolls_back {
            let timeout = chart.directives.timeout_or_default();
            attempts.give_up_if_overdue(release, &found, &wanted, timeout, &mut next.requeue).await?;
        }
        await_executor(release, &mut wanted, &mut executor, reporter, attempts).await?;
        is_takeover = takeover::is_due(&found, &wanted);
        if is_takeover {
            // The version is part of a Job's fingerprint, which must not change between two passes.
            takeover::record(release, &mut wanted, !is_asked_for && !is_in_job, reporter).await?;
        } else if !is_in_job && release.needs_nothing(&found, &wanted).await? {
            return Ok((None, wanted));
        }
        let mut supervision =
            Supervision { chart, release, attempts, reporter, job, started: Instant::now() };
        let history = converge(release, &mut wanted, inventory, &mut executor, &mut supervision).await?;
        Ok((Some(history), wanted))
    };
    let mut outcome: Result<_> =
        hook_watch::attended(pass_context, outlets, release, chart.object, &inputs, Box::pin(attempt)).await;

    let was_stopped = pass_context.stop.is_cancelled();
    if was_stopped {
        next.requeue.after(AFTER_STOP);
    }
    let history = match &mut outcome {
        Err(failure) if was_stopped || executor.is_at_work() || failure.retry_class == RetryClass::Outage => {
            return Err(failure.clone());
        }
        Err(_) => read_release(release, inventory).await?,
        Ok((converged, _)) => match converged.take() {
            Some(history) => enter_release(release, history, inventory).await?,
            None => found,
        },
    };
    if outcome.is_ok() {
        reporter.attempt.set_deployed().await?;
        upgraded::tell(release, &history, revision_before, reporter).await;
    }
    reporter.status.note_history(&history);
    Ok(Attempted {
        history,
        outcome: outcome.map(|(_, wanted)| wanted),
        hash: inputs.get().map(|(hash, _)| hash.clone()),
        secrets: inputs.into_inner().map(|(_, secrets)| secrets).unwrap_or_default(),
        is_in_job,
        repairs_all: is_asked_for && !is_takeover,
    })
}

async fn read_inputs(
    pass_context: &PassContext<'_>,
    chart: &Declared<'_>,
    config: Option<&Value>,
    reporter: &mut Reporter<'_>,
    attempts: &mut Attempts,
    next: &mut Next,
) -> Result<Wanted> {
    let PassContext { name, cluster, objects, settings, .. } = *pass_context;
    let mut reader = Reader::new(cluster, &name.namespace);
    let wanted = reader.read(chart, config, settings).await;
    let staleness = reader.lagging(objects, settings.drift, chart.object, config);
    next.follow_inputs(reporter.name, reader.referenced, wanted.as_ref().ok());
    reporter.status.notes.extend(reader.notes);
    reporter.status.value_layers = reader.layers;

    let mut wanted = wanted?;
    wanted.staleness = staleness.or(wanted.staleness);
    secrecy::distrust_unmarked(&mut wanted, objects, chart.object, config);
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
        objects.update_index(|index| index.offer(reporter.name, Default::default()));
    }
    let edited = has_new_inputs || reporter.before.observed_generation != generation;
    attempts.retry_now |= edited && wanted.policy.failure_policy == FailurePolicy::Abort;
    wanted.policy.retry_now = attempts.retry_now;
    Ok(wanted)
}

/// Fails while a Job is at work, or if the last one has ended without effect.
async fn await_executor(
    release: &Release,
    wanted: &mut Wanted,
    executor: &mut Executor<'_>,
    reporter: &mut Reporter<'_>,
    attempts: &mut Attempts,
) -> Result<()> {
    let Outlets { cluster, metrics, .. } = reporter.outlets;
    let job = executor.job_name(Verb::Install);
    if job.is_none() && reporter.status.job_name.is_some() {
        Jobs::of(cluster, reporter.name).remove_all().await?;
        reporter.status.set_job(None);
    }
    // A Job's revisions cannot be told from a stranger's.
    wanted.undo_foreign_revisions &= job.is_none();
    if let Some((uid, failure)) = executor.await_idle(release, wanted).await?
        && std::mem::replace(&mut attempts.judged_job, uid.clone()) != uid
    {
        return Err(attempts.set_back(failure, cluster, metrics));
    }
    Ok(())
}
