//! Uninstalls the release of a deleted chart, and then lets the deletion finish.

use serde_json::{Value, json};
use tracing::{info, warn};

use super::context::PassContext;
use super::state::{ChartState, Next, Tracking};
use super::{prune, target};
use crate::chart::executor::Executor;
use crate::chart::executor::job::Verb;
use crate::chart::follow::Followed;
use crate::chart::k3s::claim;
use crate::chart::status::ChartStatus;
use crate::chart::status::reporter::{Outlets, Reporter};
use crate::cluster::{Event, Resource, fields};
use crate::digest::Digest;
use crate::helm::execute::{self, Removal, plan_uninstall};
use crate::helm::inventory::{ReleaseInventory, kept_for_good};
use crate::helm::plan::UninstallPlan;
use crate::helm::release::{Release, Releases, namespace_is_going};
use crate::helm::spec::{self, DEFAULT_TIMEOUT, Spec};
use crate::objects::drift::DriftTracker;
use crate::objects::{Effect, ObjectChange, Objects};
use crate::ownership::{Hold, PrunePolicy, Purpose, Reading, Verdict};
use crate::runtime::{Failure, Note, Result, RetryClass, StatusReason};
use crate::subject::ChartName;
use crate::text::is_dns_subdomain;

const ORPHAN: &str =
    "to keep the release and finish deleting, annotate the HelmChart with manifestd.io/prune=false";

/// What deleting a HelmChart comes to.
pub enum Ending {
    /// The release stays as it is, for this reason.
    Spared(&'static str),
    Uninstalled(Release, UninstallPlan),
}

/// For a preview. It changes nothing.
pub async fn foresee(
    releases: &Releases,
    objects: &Objects,
    namesakes: &[ChartName],
    chart: &Value,
) -> Result<Ending> {
    let release = target::of_status(releases, chart, &ChartStatus::of(chart));
    if let Some(why) = reason_to_keep(objects, namesakes, chart, &release).await? {
        return Ok(Ending::Spared(why));
    }
    let spec: Spec = spec::decode("HelmChart", chart).unwrap_or_default();
    let namespace = Resource::namespaces().id_of_live(&json!({"metadata": {"name": release.namespace}}));
    let is_created = spec.create_namespace && objects.index().holders(&namespace).next().is_none();
    let plan = plan_uninstall(&release, is_created.then_some(namespace)).await?;
    Ok(Ending::Uninstalled(release, plan))
}

pub async fn finalize(
    pass_context: &PassContext<'_>,
    namesakes: &[ChartName],
    reporter: &mut Reporter<'_>,
    chart_state: &mut ChartState,
    next: &mut Next,
) -> Result<()> {
    let PassContext { cluster, objects, global_suspend, .. } = *pass_context;
    chart_state.tracking.take_if(|tracking| tracking.revision.is_some());
    if !claim::is_held(&reporter.chart) {
        return Ok(());
    }
    // Whatever is wrong with the spec by now, the status knows where the release is.
    let release = target::of_status(&pass_context.releases, &reporter.chart, &reporter.status);
    reporter.namespace_is_terminating = namespace_is_going(cluster, &pass_context.name.namespace).await?;
    match reason_to_keep(objects, namesakes, &reporter.chart, &release).await? {
        Some(why) => info!("leaving the release as it is: {why}"),
        None if super::suspended::why(global_suspend, &reporter.chart).is_some()
            && !reporter.namespace_is_terminating =>
        {
            let mut inventory = ReleaseInventory::of(objects, &reporter.chart);
            inventory.set_contents(&release.all_contents(&release.history().await?).await?);
            inventory.publish();
            return Err(Failure::waiting(
                StatusReason::Suspended,
                "deleted while suspended; `manifestd resume` uninstalls it",
            ));
        }
        None => {
            next.followed.push(Followed::Records(release.driver));
            let mut kept = uninstall(pass_context, &release, reporter, chart_state, next).await?;
            kept.extend(
                reporter
                    .status
                    .former_namespaces
                    .iter()
                    .map(|former| target::left_behind(former, &release.name)),
            );
            reporter.tell(&kept);
            let message = format!("uninstalled the release from {}", release.namespace);
            info!("{message}");
            reporter.emit(Event::normal("Uninstalled", message));
        }
    }
    if reporter.status.job_name.is_some() || claim::was_helm_controllers(&reporter.chart) {
        pass_context.jobs().clean_up().await?;
    }
    reporter.patch(&claim::finishing(&reporter.chart)).await
}

async fn reason_to_keep(
    objects: &Objects,
    namesakes: &[ChartName],
    chart: &Value,
    release: &Release,
) -> Result<Option<&'static str>> {
    let crd = release.cluster.get(&Resource::crds().path(None, "helmcharts.helm.cattle.io")).await?;
    Ok(match fields::annotation(chart, "manifestd.io/prune") {
        Some("false") => Some("manifestd.io/prune is false"),
        Some(unclear) if unclear != "true" => Some("manifestd.io/prune is neither \"true\" nor \"false\""),
        _ if !is_dns_subdomain(&release.namespace) => Some("there is none"),
        None if crd.is_some_and(|crd| fields::is_terminating(&crd)) => {
            Some("the HelmChart CRD is being deleted, not this chart")
        }
        _ => match target::check_clash(objects, namesakes, chart, true, release).await {
            Err(failure) if failure.reason == StatusReason::ReleaseClash => {
                Some("another HelmChart manages it")
            }
            checked => checked.map(|()| None)?,
        },
    })
}

/// Returns what was kept.
async fn uninstall(
    pass_context: &PassContext<'_>,
    release: &Release,
    reporter: &mut Reporter<'_>,
    chart_state: &mut ChartState,
    next: &mut Next,
) -> Result<Vec<Note>> {
    let PassContext { cluster, objects, settings, .. } = *pass_context;
    let Outlets { board, metrics, .. } = reporter.outlets;
    let chart = reporter.chart.clone();
    let namespace_is_terminating = reporter.namespace_is_terminating;
    let spec: Spec = spec::decode("HelmChart", &chart).unwrap_or_default();
    let mark = fields::annotation(&chart, "manifestd.io/prune");
    chart_state.attempts.see_inputs(Digest::of_json(&(mark, namespace_is_terminating)));
    let (history, target_is_going) =
        (release.consistent_history().await?, namespace_is_going(cluster, &release.namespace).await?);
    let mut inventory = ReleaseInventory::of(objects, &chart);
    inventory.set_contents(&release.all_contents(&history).await?);
    if history.latest.is_none() && target_is_going {
        inventory.recorded.clone_from(&chart_state.recorded);
    }
    inventory.is_ending = true;
    inventory.publish();
    reporter.attempt.publish(Reading::Ending);

    // Nothing may hold up the deletion of a namespace for good.
    let purpose = if namespace_is_terminating { Purpose::Finish } else { Purpose::Prune };
    let policy =
        PrunePolicy { purpose, is_removal: true, crds: inventory.crds(), ..prune::policy_of(&chart) };
    let (owner, signature) = (inventory.owner(), release.signature());
    let Tracking { tracker, .. } = chart_state.tracking.get_or_insert_with(|| Tracking {
        tracker: DriftTracker::new(objects, owner.clone()),
        revision: None,
    });
    let (writer, tracked) = (pass_context.writer(&owner, &signature, tracker), inventory.tracked());
    objects.catch_up().await;
    let mut changes = chart_state.pruner.judge(&writer, &tracked, &policy).await;
    let pruning = chart_state.pruner.record(
        &writer,
        &mut tracked.clone(),
        &policy,
        &execute::obstacles(&changes),
        &mut next.requeue,
    );
    if !pruning.failures.is_empty() {
        return Err(Failure::of_objects(RetryClass::Retry, StatusReason::UninstallFailed, pruning.failures));
    } else if pruning.is_due {
        return Err(Failure::waiting(
            StatusReason::UninstallHeld,
            format!("the release is uninstalled {}", pruning.when()),
        ));
    }
    // Against an order, what another owner declares or needs stays behind, and the rest goes.
    let is_ordered =
        namespace_is_terminating || policy.order.as_ref().is_some_and(|order| order.is_for_all());
    // A chart could not tell what stays behind from a stranger's, so it gets the time for its attempt.
    let is_about_to_take =
        |heir: &ChartName| !namespace_is_terminating && objects.index().awaits_outcome(heir);
    let waits = |hold: &&Hold| match hold {
        Hold::Declared(heir) => !is_ordered || heir.chart().is_some_and(is_about_to_take),
        Hold::Needed(_) => !is_ordered,
        _ => true,
    };
    let holds: Vec<_> = changes.iter().filter_map(hold_of).filter(waits).collect();
    if !holds.is_empty() {
        let is_resource = |hold: &&Hold| matches!(hold, Hold::Resource(_));
        if holds.iter().any(is_resource)
            && holds.iter().all(|it| is_resource(it) || matches!(it, Hold::Needed(_)))
        {
            // Its own resources go first, while the operator can still run their finalizers.
            changes.retain(|change| change.effect == Effect::Judged(Verdict::Delete));
            chart_state.pruner.carry_out(&writer, &tracked, &policy, &mut changes).await;
            reporter.tell_changes(&changes);
        }
        return Err(Failure::of_objects(RetryClass::Waiting, StatusReason::UninstallHeld, pruning.notes));
    }
    let newly_kept: Vec<_> = changes.iter().filter_map(kept_for_good).chain(pruning.notes).collect();
    let mut removal = Removal {
        // Nothing can be created in a namespace that is going.
        run_hooks: !(target_is_going || (namespace_is_terminating && chart_state.attempts.backoff.is_some())),
        timeout: spec::timeout(&spec.timeout).unwrap_or(DEFAULT_TIMEOUT),
        writer: &writer,
        inventory: tracked,
        policy,
        changes,
    };
    let mut executor = Executor::of(pass_context.jobs(), settings, board, &chart, &spec);
    let job = executor.job_name(Verb::Delete).filter(|_| !namespace_is_terminating && !target_is_going);
    let was_started = job.is_some() && reporter.status.job_name == job;
    if !was_started {
        reporter.status.left_alone = newly_kept;
    }
    if let Some(job) = job {
        if !was_started && history.latest.is_some() {
            pass_context.jobs().retire(Verb::Install).await?;
            reporter.announce_job(&job).await?;
        }
        executor.try_uninstall(release, &history, &removal, was_started).await?;
    } else if !namespace_is_terminating
        && (reporter.status.job_name.is_some() || claim::was_helm_controllers(&chart))
    {
        pass_context.jobs().remove_all().await?;
    }
    let history = release.consistent_history().await?;
    chart_state.attempts.respect_backoff(cluster).await?;
    if history.latest.is_some() {
        chart_state.attempts.retry_now = false;
        reporter
            .announce(
                StatusReason::Uninstalling,
                &format!("uninstalling the release from {}", release.namespace),
            )
            .await?;
    }
    execute::uninstall(release, &history, &mut removal).await.map_err(|mut failure| {
        if namespace_is_terminating {
            warn!("{failure}; as the namespace is being deleted, the next try runs no hooks");
        }
        failure.message += &format!("; {ORPHAN}");
        chart_state.attempts.set_back(failure, cluster, metrics)
    })?;
    Ok(reporter.status.left_alone.clone())
}

fn hold_of(change: &ObjectChange) -> Option<&Hold> {
    let Effect::Judged(Verdict::Hold(hold)) = &change.effect else { return None };
    Some(hold)
}
