//! Corrects or removes a file's own webhooks while they reject the agent's Lease or Addon.
//!
//! The server passes no webhook configuration through a webhook, so these writes always get through. They are the
//! only ones that are made without a Lease or a checkpoint, and only to objects that are on record already.

use std::sync::Arc;

use super::applier::discover;
use super::context::ApplyContext;
use super::plan;
use crate::addon::state::addon_state::AddonState;
use crate::addon::state::this_node::ThisNode;
use crate::addon::state::view::View;
use crate::cluster::Cluster;
use crate::nodes::arbiter::Role;
use crate::objects::drift::DriftTracker;
use crate::objects::{ApplyTarget, Effect, Signature, Stage, Writer, apply};
use crate::ownership::Purpose;
use crate::runtime::Requeue;
use crate::site::desired::Condition;

pub async fn rescue_webhooks(
    here: &ThisNode,
    cluster: &Cluster,
    context: &ApplyContext<'_>,
    view: &View,
    addon_state: &mut AddonState,
    requeue: &mut Requeue,
) {
    if here.is_suspended(&view.record) {
        return;
    }
    let Some(mut ledger) = view.record.ledger().cloned() else { return };
    if !ledger.objects.0.keys().any(|id| Stage::of(id) == Stage::Webhooks) {
        return;
    }
    let objects = match (view.arbitrate(&mut ledger, here), view.in_force(&ledger, here.name())) {
        (Role::Apply, Some(revision)) if view.condition() == Some(&Condition::Good) => &revision.objects[..],
        (Role::Remove, _) => &[],
        _ => return,
    };
    let mut inventory = Arc::unwrap_or_clone(ledger.objects.clone());
    inventory.0.retain(|id, _| Stage::of(id) == Stage::Webhooks);
    inventory
        .0
        .iter_mut()
        .for_each(|(id, entry)| entry.clone_from(addon_state.unsaved.get(id).unwrap_or(&entry.clone())));
    let owner = (&view.path).into();
    let signature = Signature::Addon(view.record.name.clone());
    let tracker = DriftTracker::blind();
    let writer = Writer {
        drift: here.settings.drift,
        ..context.objects.writer(cluster, &owner, &signature, &tracker)
    };
    let webhooks: Vec<_> =
        objects.iter().filter(|object| Stage::of_object(object) == Stage::Webhooks).collect();
    let kinds = discover(&writer, &webhooks).await;
    let target = |object: &&'_ crate::manifest::Object| {
        let resource = kinds.get(&(&*object.api_version, &*object.kind))?.clone().ok()??;
        let id = resource.id_of(object);
        Some((
            resource,
            inventory.0.get(&id).filter(|entry| entry.digest != Some(object.digest))?.clone(),
            id,
        ))
    };
    let edited = webhooks.iter().filter_map(|object| {
        target(object).map(|(resource, entry, id)| ApplyTarget {
            object,
            resource,
            id,
            entry,
            inherits: false,
        })
    });
    let mut changes = apply::apply(&writer, &mut edited.collect::<Vec<_>>(), false).await;
    addon_state
        .unsaved
        .extend(changes.iter().filter_map(|change| Some((change.id.clone(), change.entry.clone()?))));

    plan::mark_dropped(objects, &mut inventory);
    let policy = view.policy(&ledger, Purpose::Unlock);
    let mut judged = addon_state.pruner.judge(&writer, &inventory, &policy).await;
    addon_state.pruner.carry_out(&writer, &inventory, &policy, &mut judged).await;
    let pruning = addon_state.pruner.record(&writer, &mut inventory, &policy, &judged, requeue);
    changes.extend(judged);
    for change in &changes {
        change.tell(context.metrics);
        if let Effect::Failed(failure) = &change.effect
            && addon_state.is_news(crate::digest::Digest::of(&failure.message))
        {
            tracing::warn!(object = %change.id, "{}: {}: {failure}", view.path, change.id);
        }
    }
    pruning
        .notes
        .iter()
        .filter(|note| addon_state.is_news(crate::digest::Digest::of_json(note)))
        .for_each(|note| tracing::info!("{note}"));
}
