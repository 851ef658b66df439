//! What `manifestd prune` would do, and the order that says just that.

use std::sync::Arc;

use super::fates::fates;
use super::{Action, PlannedChange, release};
use crate::addon::{Addons, commands};
use crate::chart::Charts;
use crate::cluster::fields;
use crate::context::Context;
use crate::helm::helmchart::{path_of, target_namespace};
use crate::holds;
use crate::manifest::ObjectId;
use crate::objects::Signature;
use crate::objects::drift::DriftTracker;
use crate::ownership::{Hold, Inventory, Order, Ordered, Owner, PrunePolicy, overridable_holds};
use crate::runtime::{Note, Requeue, Result};
use crate::subject::ChartName;

/// Of one file or chart.
#[derive(Default)]
pub struct Leftovers {
    pub fates: Vec<(ObjectId, PlannedChange)>,
    /// For an uninstall: the hooks that run, and what stays though no manifest has it.
    pub besides: Vec<PlannedChange>,
    /// The holds that the order lifts, for each object that it deletes.
    pub overrides: Vec<Note>,
    pub order: Order,
}

pub async fn of_addon(
    context: &Context,
    addons: &Addons,
    name: &str,
) -> Result<Leftovers, commands::CommandError> {
    let (inventory, policy) = commands::leftovers(addons, name)?;
    let owner = (&commands::path_of(addons, name)?).into();
    Ok(list(context, &owner, &Signature::Addon(name.into()), &inventory, policy).await)
}

/// What a chart has dropped, or all of it if it `is_ending`.
pub async fn of_chart(
    context: &Context,
    charts: &Charts,
    name: &ChartName,
    is_ending: bool,
) -> Result<Leftovers> {
    let Some(chart) = context.cluster.get(&path_of(name)).await? else { return Ok(Leftovers::default()) };
    let (owner, is_removal) = (name.into(), is_ending || fields::is_terminating(&chart));
    let tracked = context.objects.index().claims(&owner).map(|claims| claims.tracked.clone());
    // The release of another controller has no claims.
    let is_agents = tracked.is_some();
    let mut inventory = Arc::unwrap_or_clone(tracked.unwrap_or_default());
    let mut policy = PrunePolicy { is_removal, ..crate::chart::policy_of(&chart) };
    if is_removal {
        inventory.drop_all();
    } else {
        policy.trials =
            holds::trials_of_chart(&context.objects, &context.board, name, &mut Requeue::default());
        policy.trials.extend(holds::uncommitted(
            &context.objects,
            &context.peers,
            name,
            &mut Requeue::default(),
        ));
    }
    let mut signature =
        Signature::Release { namespace: target_namespace(&chart).into(), name: name.name.clone() };
    let mut besides = Vec::new();
    if is_removal && is_agents {
        match release::plan_of_uninstall(charts, &chart).await {
            Ok(uninstall) => {
                besides = uninstall.changes;
                match uninstall.signature {
                    Some(of_release) => signature = of_release,
                    None => inventory = Inventory::default(),
                }
            }
            Err(why) => besides.push(release::unreadable(name, &why)),
        }
    } else if is_removal {
        let changes = release::uninstall_by_helm_controller(charts, &chart).await;
        besides = changes.unwrap_or_else(|why| vec![release::unreadable(name, &why)]);
    }
    let mut leftovers = Leftovers { besides, ..list(context, &owner, &signature, &inventory, policy).await };
    for (id, entry) in &inventory.0 {
        if is_ending && entry.is_bundled() && !entry.borrowed {
            let stays = PlannedChange::new(Action::Keep, id).because("kept, as it is from the chart's crds/");
            leftovers.fates.push((id.clone(), stays));
        }
    }
    Ok(leftovers)
}

async fn list(
    context: &Context,
    owner: &Owner,
    signature: &Signature,
    inventory: &Inventory,
    mut policy: PrunePolicy,
) -> Leftovers {
    let mut holds: Vec<(&ObjectId, Hold)> = Vec::new();
    for (id, entry) in inventory.dropped() {
        let on_it = overridable_holds(&context.objects.index(), owner, id, entry, &policy);
        holds.extend(on_it.into_iter().map(|hold| (id, hold)));
    }
    let is_removal = policy.is_removal;
    let order_for = |ids: Vec<&ObjectId>, holds: &[(&ObjectId, Hold)]| Order {
        objects: if is_removal {
            Ordered::All
        } else {
            Ordered::Only(ids.iter().map(ToString::to_string).collect())
        },
        overrides: holds.iter().filter_map(|(_, hold)| hold.lifted_by()).collect(),
    };
    policy.order = Some(order_for(inventory.dropped().map(|(id, _)| id).collect(), &holds));
    let (cluster, tracker) = (context.cluster.dry_run(), DriftTracker::blind());
    let fates = fates(&context.objects.writer(&cluster, owner, signature, &tracker), inventory, policy).await;

    // An uninstall waits also for what it keeps, so its order has to lift those holds too.
    let doomed: Vec<_> =
        fates.iter().filter(|(_, fate)| fate.action == Action::Prune).map(|(id, _)| id).collect();
    if !(is_removal && owner.is_chart()) {
        holds.retain(|(id, _)| doomed.binary_search(id).is_ok());
    }
    let overrides = holds.iter().map(|(id, hold)| Note::new(id, hold.cause())).collect();
    let order = order_for(doomed, &holds);
    Leftovers { fates, besides: Vec::new(), overrides, order }
}
