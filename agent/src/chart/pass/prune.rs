//! Prunes what a release has dropped, and carries out the operator's orders.

use serde_json::{Value, json};

use super::context::PassContext;
use super::state::ChartState;
use super::{suspended, target};
use crate::chart::status::reporter::Reporter;
use crate::cluster::fields;
use crate::helm::execute::sweep;
use crate::helm::helmchart::{WRITER, path_of};
use crate::helm::inventory::{PRUNE_REQUEST, ReleaseInventory, kept_for_good};
use crate::helm::release::{History, Release};
use crate::holds;
use crate::objects::Writer;
use crate::objects::drift::DriftTracker;
use crate::objects::prune::{Pruner, Pruning};
use crate::ownership::{Order, PrunePolicy};
use crate::runtime::{Failure, Note, Requeue, Result, Topic};

/// A request that is no order, as that of an older agent, names nothing.
pub fn order_on(chart: &Value) -> Option<Order> {
    fields::annotation(chart, PRUNE_REQUEST).map(|text| serde_json::from_str(text).unwrap_or_default())
}

/// What the HelmChart itself says about deleting.
pub fn policy_of(chart: &Value) -> PrunePolicy {
    PrunePolicy {
        order: order_on(chart),
        includes_protected: fields::annotation(chart, "manifestd.io/prune") == Some("true"),
        ..PrunePolicy::default()
    }
}

/// For a release that is deployed at its inputs, and has proven itself.
pub async fn prune(
    writer: &Writer<'_>,
    release: &Release,
    history: &History,
    inventory: &mut ReleaseInventory,
    reporter: &mut Reporter<'_>,
    pruner: &mut Pruner,
    requeue: &mut Requeue,
) -> Result<Pruning> {
    sweep(release, history, inventory).await?;
    inventory.set_wanted([]);
    inventory.settle();
    inventory.hold_drops_for(&reporter.attempt.awaited());
    let pruning = run(writer, inventory, reporter, pruner, false, requeue).await?;
    reporter.attempt.clear_awaits().await?;
    Ok(pruning)
}

/// For a pass that did not get as far as `prune`. An order must not wait for a later one, whose drops nobody has seen.
pub async fn carry_out_order(
    pass_context: &PassContext<'_>,
    reporter: &mut Reporter<'_>,
    chart_state: &mut ChartState,
    requeue: &mut Requeue,
) -> Result<()> {
    if order_on(&reporter.chart).is_none() {
        return Ok(());
    }
    // This pass may have changed the inventory.
    let Some(chart) = pass_context.read_chart().await? else { return Ok(()) };
    let release = target::of_status(&pass_context.releases, &chart, &reporter.status);
    let mut inventory = ReleaseInventory::of(pass_context.objects, &chart);
    let Some(claims) = pass_context.objects.index().claims(&inventory.owner()).cloned() else {
        return spend_order(reporter).await;
    };
    let history = release.history().await?;
    // What is hidden from helm only looks dropped.
    if history.hides_objects() || suspended::why(pass_context.global_suspend, &chart).is_some() {
        return spend_order(reporter).await;
    }
    inventory.inputs = claims.inputs;
    inventory.set_contents(&release.all_contents(&history).await?);
    let (owner, signature, tracker) = (inventory.owner(), release.signature(), DriftTracker::blind());
    let writer = Writer {
        may_write: &|| !pass_context.stop.is_cancelled(),
        ..pass_context.writer(&owner, &signature, &tracker)
    };
    run(&writer, &mut inventory, reporter, &mut chart_state.pruner, true, requeue).await.map(drop)
}

async fn run(
    writer: &Writer<'_>,
    inventory: &mut ReleaseInventory,
    reporter: &mut Reporter<'_>,
    pruner: &mut Pruner,
    only_ordered: bool,
    requeue: &mut Requeue,
) -> Result<Pruning> {
    let mut policy = policy_of(&reporter.chart);
    if inventory.has_dropped() {
        policy.trials =
            holds::trials_of_chart(writer.objects, reporter.outlets.board, reporter.name, requeue);
        policy.trials.extend(holds::uncommitted(
            writer.objects,
            reporter.outlets.peers,
            reporter.name,
            requeue,
        ));
    }
    let (changes, mut pruning) = inventory.prune(writer, pruner, &policy, only_ordered, requeue).await?;
    let kept = changes.iter().filter_map(kept_for_good);
    let kept: Vec<_> = kept
        .map(|note| Note::new(note.object, format!("the chart no longer has it; {}", note.message)))
        .collect();
    reporter.tell_changes(&changes);
    reporter.tell(&kept);
    reporter.status.left_alone.extend(kept);
    reporter.note(std::mem::take(&mut pruning.notes));

    let is_for_uninstall = policy.order.as_ref().is_some_and(Order::is_for_all)
        && writer.objects.index().is_leaving(reporter.name);
    if is_for_uninstall {
        // It lapses if a file wants the chart again.
        requeue.on(Topic::Claims);
    } else if !pruning.is_due {
        spend_order(reporter).await?;
    }
    // The rest of the pass has no order left to see to.
    reporter.chart["metadata"]["annotations"][PRUNE_REQUEST] = Value::Null;
    Ok(pruning)
}

/// Takes the order off the HelmChart, unless a newer one has taken its place.
async fn spend_order(reporter: &Reporter<'_>) -> Result<()> {
    let Some(order) = fields::annotation(&reporter.chart, PRUNE_REQUEST) else { return Ok(()) };
    let path = fields::below("/metadata/annotations", PRUNE_REQUEST);
    let patch = json!([{"op": "test", "path": path, "value": order}, {"op": "remove", "path": path}]);
    match reporter.outlets.cluster.patch(&path_of(reporter.name), WRITER, &patch).await {
        Err(error) if error.code() != Some(422) => Err(Failure::outage(error)),
        _ => Ok(()),
    }
}
