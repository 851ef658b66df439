//! The operator's commands on one addon.

pub mod going_back;
mod lookup;
mod revisions;
pub mod site;

use std::collections::HashSet;
use std::sync::Arc;

pub use self::lookup::{CommandError, path_of};
use super::Addons;
use super::apply::layers;
use super::record::repository;
use crate::manifest::{ObjectId, RelPath};
use crate::objects::drift::{Seen, Suspicion};
use crate::ownership::{Inventory, Order, PrunePolicy};
use crate::runtime::Requeue;
use crate::site::desired::Condition;
use crate::suspension::Suspension;

/// Retries now, and compares every object. With `take`, this node's copy of the file wins.
pub fn reconcile(addons: &Addons, name: &str, take: bool) -> Result<(), CommandError> {
    let path = path_of(addons, name)?;
    if take && addons.0.registry.catalog.lock().file(&path).is_none_or(|file| file.revision.is_none()) {
        return Err(CommandError::Refused(format!("this node has no good copy of {path} to take")));
    }
    addons.0.registry.command(&path, |orders| {
        orders.verify = true;
        orders.take |= take;
    });
    Ok(())
}

/// Holds for all nodes, and across restarts.
pub async fn set_suspended(
    addons: &Addons,
    name: &str,
    terms: Option<&Suspension>,
) -> Result<(), CommandError> {
    let path = path_of(addons, name)?;
    let record = match repository::set_suspended(&addons.0.context.cluster, name, terms).await {
        Err(error) if error.is_not_found() => {
            return Err(CommandError::Refused(format!(
                "{path} has no Addon yet; try again once it is applied"
            )));
        }
        written => written?,
    };
    addons.0.registry.set_record(name, Some(Arc::new(record)), Some(&path));
    addons.0.registry.command(&path, |_| {});
    Ok(())
}

/// Whether the addon has a suspension of its own, apart from one of everything.
pub fn is_suspended_by_name(addons: &Addons, name: &str) -> bool {
    let catalog = addons.0.registry.catalog.lock();
    catalog.path_named(name).and_then(|path| catalog.record(path)).is_some_and(|it| it.suspended.is_some())
}

/// The inventory with all that `prune` would consider as dropped, and the policy for that.
pub fn leftovers(addons: &Addons, name: &str) -> Result<(Inventory, PrunePolicy), CommandError> {
    let path = path_of(addons, name)?;
    let refuse = |why: String| Err(CommandError::Refused(why));
    let (catalog, context) = (addons.0.registry.catalog.lock(), &addons.0.context);
    let Some(record) = catalog.record(&path) else { return Ok(Default::default()) };
    let Some(ledger) = record.ledger() else { return Ok(Default::default()) };
    let file = catalog.slots.get(&path).and_then(|slot| slot.file.as_ref());
    let is_disabled = catalog.disabled_by(&path, &context.settings.node_name).is_some();
    let is_wanted_here = file.is_some_and(|file| file.condition != Condition::Empty) && !is_disabled;
    let mut wanting = ledger.copies.wanted_by(|node| context.peers.liveness(node));
    if addons.0.here.is_suspended(record) {
        return refuse(format!("{name} is suspended; resume it first"));
    }
    if catalog.layout.skipped_by(&path).is_some() {
        return refuse(format!("{name} is skipped; remove the .skip file first"));
    }
    if !is_wanted_here && let Some(node) = wanting.find(|node| **node != context.settings.node_name) {
        return refuse(format!("node {node} still has {path}; remove it there first"));
    }
    drop(wanting);
    let mut ledger = ledger.clone();
    drop(catalog);
    let mut policy = PrunePolicy { is_removal: !is_wanted_here, ..PrunePolicy::default() };
    if policy.is_removal {
        Arc::make_mut(&mut ledger.objects).drop_all();
    }
    if !is_disabled {
        let is_vendors = addons.standing(&path).layer.is_vendors();
        policy.trials = layers::trials(
            &addons.0.registry,
            &context.board,
            name,
            &ledger,
            is_vendors,
            &mut Requeue::default(),
        );
    }
    Ok((Arc::unwrap_or_clone(ledger.objects), policy))
}

/// Starts deleting the leftovers. The addon's report shows the progress, and goes when nothing is left.
pub fn prune(addons: &Addons, name: &str, order: Order) -> Result<(), CommandError> {
    addons.0.registry.command(&path_of(addons, name)?, |orders| orders.prune = Some(order));
    Ok(())
}

/// The objects of `path` that its watches show as they were last applied. None while a pass is under way.
pub fn in_order(addons: &Addons, path: &RelPath) -> HashSet<ObjectId> {
    let ledger = addons.0.registry.catalog.lock().ledger(path).map(|ledger| ledger.objects.clone());
    let states = addons.0.addon_states.lock();
    let (Some(objects), Some((tracker, state))) = (ledger, states.get(path).map(|it| &**it)) else {
        return HashSet::new();
    };
    let is_in_order = |id: &&ObjectId| {
        matches!(tracker.seen(id), Some(Seen::Held(_) | Seen::Shared(_)))
            && tracker.suspicion(id) == Suspicion::None
            && !tracker.is_drifting(id)
            && !state.backoffs.contains_key(*id)
    };
    let declared = objects.0.iter().filter(|(_, entry)| !entry.is_dropped());
    declared.map(|(id, _)| id).filter(is_in_order).cloned().collect()
}
