//! A chart that is another controller's: letting go of it, and following what becomes of the agent's inputs there.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tracing::info;

use crate::chart::executor::job::{Jobs, Verb};
use crate::chart::follow::Followed;
use crate::chart::inputs::{Declared, Reader};
use crate::chart::k3s::claim::{self, Scene};
use crate::chart::pass::context::PassContext;
use crate::chart::pass::state::Next;
use crate::chart::pass::target;
use crate::chart::status::ChartStatus;
use crate::cluster::fields::{self, Managed};
use crate::helm::carried;
use crate::helm::helmchart::{WRITER, configs, path_of};
use crate::nodes::{Liveness, Peers};
use crate::objects::marks;
use crate::runtime::{Note, Result, RetryClass, StatusReason};
use crate::schemas::Crds;
use crate::status::{Report, State};
use crate::text::{brief, some_of};

/// A running helm-controller has started a Job for a new config well within this time.
const REACTION: Duration = Duration::from_secs(20);
/// Nothing wakes a chart when a node is forgotten.
const ABSENCE_POLL: Duration = Duration::from_secs(30);
/// Another node that runs Helm has taken the Lease well within this time.
const SUCCESSION: Duration = Duration::from_secs(2);

/// Takes the agent's marks off a chart that it no longer runs. The release stays as it is. True while that waits.
pub async fn let_go(
    pass_context: &PassContext<'_>,
    peers: &Peers,
    crds: &Crds,
    chart: &Value,
    scene: Scene,
    is_leader: bool,
    next: &mut Next,
) -> Result<bool> {
    let path = path_of(pass_context.name);
    let status = ChartStatus::of(chart);
    let Some(mut patch) = claim::leaving(chart, scene.executor_is_none) else { return Ok(false) };
    // No node of a cluster that runs no Helm holds the Lease, so the one that ran this chart last does it.
    if !is_leader {
        if !scene.executor_is_none || peers.helm_leader().is_some() {
            return Ok(false);
        }
        if scene.age < SUCCESSION {
            next.requeue.after(SUCCESSION);
            return Ok(true);
        }
        // One that is down may come back with Helm, and has to find its finalizer then.
        if status.node.is_none() && peers.awaits_helm_node() {
            next.requeue.after(ABSENCE_POLL);
            return Ok(false);
        }
        if let Some(node) = status.node.as_ref().filter(|node| **node != pass_context.settings.node_name)
            && !peers.is_forgotten(node).await?
        {
            let is_down = peers.liveness(node) == Liveness::Gone;
            next.requeue.after(if is_down { ABSENCE_POLL } else { SUCCESSION });
            return Ok(false);
        }
    }
    // A chart that is only marked unmanaged may come back, and then needs its status.
    if scene.executor_is_none || claim::holder(chart) != Some(claim::US) || claim::is_handed_back(chart) {
        // helm-controller would take these objects for its own, with the values that are in them.
        if status.job_name.is_some() && status.node.is_some() && !claim::was_helm_controllers(chart) {
            match Jobs::of(pass_context.cluster, pass_context.name).remove_all().await {
                Err(running) if running.retry_class == RetryClass::Waiting => {
                    next.requeue.after(SUCCESSION);
                    return Ok(true);
                }
                removed => removed?,
            }
        }
        // Or it would say Ready for ever.
        if status.node.is_some() && crds.installed().await.has_chart_status {
            let cleared = json!([
                {"op": "test", "path": "/metadata/resourceVersion", "value": patch["metadata"]["resourceVersion"]},
                {"op": "add", "path": "/status", "value": {}},
            ]);
            let mut written = pass_context.cluster.patch(&format!("{path}/status"), WRITER, &cleared).await?;
            patch["metadata"]["resourceVersion"] = written["metadata"]["resourceVersion"].take();
        }
        patch["metadata"]["annotations"][marks::STATUS] = Value::Null;
    }
    pass_context.cluster.patch(&path, WRITER, &patch).await?;
    info!("let go of the chart, and left its release as it is");
    Ok(false)
}

/// Adds to the `report` on a chart of helm-controller's how far it is with a config from the agent's files.
pub async fn follow_config(
    pass_context: &PassContext<'_>,
    chart: &Value,
    report: &mut Report,
    next: &mut Next,
) -> Result<()> {
    let name = pass_context.name;
    let unread =
        |field| Note::new(field, "only manifestd reads this as it was written; move it to valuesContent");
    report.notes.extend(carried::hidden_fields(chart).into_iter().take(Note::MOST).map(unread));
    if claim::holder(chart) != Some(claim::HELM_CONTROLLER) || fields::is_terminating(chart) {
        return Ok(());
    }
    let config = pass_context.cluster.get(&configs().path(Some(&name.namespace), &name.name)).await?;
    let Some(config) = config.filter(|config| fields::annotation(config, marks::ADDON).is_some()) else {
        return Ok(());
    };
    if let Some(field) = carried::hidden_fields(&config).first() {
        (report.state, report.permanent, report.reason) =
            (State::Failed, true, StatusReason::FieldUnsupported);
        report.message = format!(
            "helm-controller runs it, and this one does not know the {field} of its HelmChartConfig; \
             remove that, and put values in valuesContent"
        );
        return Ok(());
    }
    let release = target::of_status(&pass_context.releases, chart, &ChartStatus::default());
    next.followed.push(Followed::Records(release.driver));
    let lack = async {
        let mut reader = Reader::new(pass_context.cluster, &name.namespace);
        let wanted = reader.read(&Declared::read(chart)?, Some(&config), pass_context.settings).await?;
        let keys =
            release.history().await?.deployed().map(|it| wanted.values.differing_keys(&it.body.values()));
        Result::<_>::Ok(match keys {
            Some(keys) if keys.is_empty() => None,
            Some(keys) => Some(brief(&format!("the release differs at {}", some_of(keys, 6)), 400)),
            None => Some("the release is not deployed".into()),
        })
    };
    let lack = match lack.await {
        Ok(None) => return Ok(()),
        Ok(Some(lack)) => lack,
        Err(failure) if failure.retry_class == RetryClass::Outage => return Err(failure),
        Err(failure) => failure.message,
    };
    let jobs = Jobs::of(pass_context.cluster, name);
    let written = Managed::all(&config).filter_map(|entry| entry.time().parse::<Timestamp>().ok()).max();
    let is_fresh =
        pass_context.cluster.server_time().duration_since(written.unwrap_or_default()).unsigned_abs()
            < REACTION;
    let job = jobs.name(Verb::Install);
    if is_fresh || jobs.observe(Verb::Install).await?.is_some_and(|job| !job.is_finished()) {
        (report.state, report.reason) = (State::Pending, StatusReason::AwaitingHelmController);
        report.message =
            format!("helm-controller runs it, and its Job {job} has yet to apply the config: {lack}");
        next.requeue.after(SUCCESSION);
    } else {
        let message = format!("helm-controller has not applied it: {lack}; see the Job {job}");
        report.notes.push(Note::new("HelmChartConfig", message));
    }
    Ok(())
}
