//! Gives a file back to the k3s or RKE2 server that it was taken from.
//!
//! The server looks at a file again only at its start or after an edit, and never removes a field that it did not
//! set. So the agent first applies the file without its patches, then returns each object, and the Addon last.

mod marks;

use std::collections::BTreeSet;

use serde_json::{Value, json};
use tracing::info;

use crate::addon::record::status::Outcome;
use crate::addon::record::{K3S_KINDS_KEY, Ledger, STATE_KEY, repository};
use crate::addon::state::draft::{Draft, refresh};
use crate::addon::state::stop::Stop;
use crate::addon::state::view::View;
use crate::cluster::{ApiError, Cluster, MANAGER, discovery, fields};
use crate::manifest::{Object, ObjectId, kinds};
use crate::objects::Signature;
use crate::objects::drift::DriftTracker;
use crate::ownership::Entry;
use crate::runtime::{Priority, Queue, Requeue, StatusReason, Topic};
use crate::site::desired::Condition;
use crate::status::{Board, State};

/// A controller can write to an object between a read and the patch that is based on it.
const ATTEMPTS: usize = 8;

/// How far this node is with handing the file back.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Phase {
    /// The file is the agent's, or another node or a suspension keeps it so.
    Keep,
    Restore,
    Return,
}

pub fn phase(draft: &Draft<'_>, view: &View) -> Phase {
    let ledger = &draft.ledger;
    let is_wanted_back = view.is_wanted_back(ledger, draft.here.name());
    if !is_wanted_back || draft.here.is_suspended(&draft.saved) || view.is_kept_by_others(ledger, draft.here)
    {
        return Phase::Keep;
    }
    let is_set_aside = view.disabled_by.is_some() || view.layout.skipped_by(&view.path).is_some();
    if ledger.is_returning || is_set_aside || !view.has_file() { Phase::Return } else { Phase::Restore }
}

/// After a pass that applied the file without its patches. `None` once nothing is left to wait for.
pub fn await_restored(
    outcome: Outcome,
    board: &Board,
    draft: &Draft<'_>,
    view: &View,
    requeue: &mut Requeue,
) -> Option<Outcome> {
    let prefix = "it goes back to the server once it is applied without its patches";
    if outcome.state != State::Ready || outcome.busy || view.condition() != Some(&Condition::Good) {
        return Some(Outcome { message: format!("{prefix}: {}", outcome.message), ..outcome });
    }
    // A chart that fails as the server ships it is the server's to mend.
    let charts = draft.ledger.objects.0.keys().filter_map(ObjectId::chart).map(|chart| chart.subject());
    let mut reports = charts.filter_map(|chart| board.get(&chart));
    let lagging =
        reports.find(|report| report.busy || matches!(report.state, State::Pending | State::Suspended))?;
    requeue.on(Topic::Status(lagging.subject()));
    let message = format!("{prefix}; see {}", lagging.subject());
    Some(Outcome::new(State::Pending, StatusReason::Applying, message))
}

/// Deletes nothing. It ends the pass either way: the next one finds an Addon that is the server's.
pub async fn hand_back(draft: &mut Draft<'_>, view: &View, tracker: &DriftTracker, queue: &Queue) -> Stop {
    tracker.retain(|_| false);
    match return_all(draft, view, queue).await {
        Ok(()) => {
            info!("handed back to the server, as it no longer skips the file");
            Stop::Overtaken
        }
        Err(stop) => stop,
    }
}

async fn return_all(draft: &mut Draft<'_>, view: &View, queue: &Queue) -> Result<(), Stop> {
    // On record first. After a kill the work goes on from here, or all is taken over anew if the mark is back.
    draft.ledger.is_returning = true;
    draft.ledger.copies.driver = Some(draft.here.name().clone());
    draft.objects().0.values_mut().for_each(|entry| entry.digest = None);
    draft.unsaved.clear();
    draft.set_status(Outcome::new(State::Pending, StatusReason::Applying, "being handed back to the server"));
    draft.checkpoint().await?;

    let shipped = view.file.iter().flat_map(|file| &file.revision).flat_map(|it| it.original.objects.iter());
    for (id, entry) in &draft.ledger.objects.0 {
        let object = shipped.clone().find(|object| ObjectId::in_either_scope(object).contains(id));
        return_object(draft.cluster, queue, draft.here.name(), &draft.saved.name, id, entry, object).await?;
    }
    return_addon(draft, view).await
}

/// `shipped` is what the server's file says of the object.
async fn return_object(
    cluster: &Cluster,
    queue: &Queue,
    node: &str,
    addon: &str,
    id: &ObjectId,
    entry: &Entry,
    shipped: Option<&Object>,
) -> Result<(), ApiError> {
    let Some(resource) = discovery::resolve_any_version(cluster, &entry.api_version, &id.kind).await? else {
        return Ok(());
    };
    let path = resource.path_of(id);
    let manager = marks::manager(node);
    let signature = Signature::Addon(addon.into());
    for attempt in 1.. {
        let Some(live) = cluster.get(&path).await?.filter(|live| signature.is_on(live)) else { break };
        // With the server's marks, an object that its file lacks would be pruned, whatever its kind.
        let mut patch = match shipped {
            Some(shipped) if !entry.borrowed => marks::returning(&live, shipped, addon, &manager),
            _ => crate::objects::adopt::release(&live, &signature),
        };
        if id.is(kinds::HELM_CHART) && !fields::is_terminating(&live) {
            patch["metadata"]["annotations"][crate::objects::marks::HANDED_BACK] = "true".into();
            patch["metadata"]["annotations"][crate::patch::OF_CHART] = Value::Null;
        }
        match cluster.patch(&path, &manager, &patch).await {
            Err(error) if (error.is_conflict() || error.is_not_found()) && attempt < ATTEMPTS => continue,
            patched => patched?,
        };
        break;
    }
    // Ahead of the watch, or `wait` could return in between.
    if let Some(chart) = id.chart() {
        queue.add(&chart, Priority::Fresh);
    }
    Ok(())
}

/// Without a checksum, the server applies its file at the next occasion.
async fn return_addon(draft: &Draft<'_>, view: &View) -> Result<(), Stop> {
    let name = &draft.saved.name;
    let cluster = draft.cluster;
    let Some(stored) = &draft.saved.stored else { return Ok(()) };
    let mut annotations = crate::suspension::Suspension::annotations(None);
    annotations[STATE_KEY] = Value::Null;
    annotations[crate::objects::marks::STATUS] = Value::Null;
    annotations[K3S_KINDS_KEY] = kinds_in(&draft.ledger).into();
    let patch = json!({
        "metadata": {"resourceVersion": stored.version, "annotations": annotations},
        "spec": {"checksum": ""},
        "status": Value::Null,
    });
    let written = match cluster.patch(&repository::path_of(name), MANAGER, &patch).await {
        Err(error) if error.is_conflict() || error.is_not_found() => {
            return Err(refresh(cluster, draft.registry, name).await);
        }
        written => written?,
    };
    draft.registry.set_record(name, Some(repository::load(cluster, &written).await.into()), Some(&view.path));
    Ok(repository::sweep_shards(cluster, name, &[]).await?)
}

/// As k3s records them: `/v1, Kind=ConfigMap;apps/v1, Kind=Deployment`.
fn kinds_in(ledger: &Ledger) -> String {
    let kind = |(id, entry): (&ObjectId, &Entry)| {
        let version = entry.api_version.rsplit('/').next().unwrap_or_default();
        format!("{}/{version}, Kind={}", id.group, id.kind)
    };
    let kinds: BTreeSet<_> = ledger.objects.0.iter().map(kind).collect();
    Vec::from_iter(kinds).join(";")
}
