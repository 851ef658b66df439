//! A Job deletes at once what its chart drops, and knows of no other owner. So the rules are asked beforehand, as if
//! the chart were to drop everything.

use crate::helm::inventory::{ReleaseInventory, entry_for};
use crate::helm::release::Item;
use crate::helm::wanted::Wanted;
use crate::holds;
use crate::ownership::{
    Attempt, Case, Deferral, Doubt, GoesFirst, Hold, Inventory, LiveFacts, Owner, PrunePolicy, Reading,
    Scope, Verdict, decide,
};
use crate::runtime::{Failure, Requeue, Result, StatusReason};
use crate::status::Board;

/// Leaves in `stored` what the Job must not get to see. Fails while it is too early to tell. An image that
/// `knows_no_rules` would also delete what they keep.
pub fn keep_undeletable(
    board: &Board,
    stored: &mut Vec<Item>,
    inventory: &ReleaseInventory,
    wanted: &Wanted,
    knows_no_rules: bool,
) -> Result<()> {
    let (owner, is_quiet) = (inventory.owner(), inventory.objects().is_quiet());
    // The agent's own image leaves pruning to the agent, and a trial may end in a rollback to the whole record.
    let trials = if knows_no_rules {
        holds::trials_of_chart(inventory.objects(), board, &inventory.name, &mut Requeue::default())
    } else {
        Vec::new()
    };
    let policy =
        &PrunePolicy { trials, includes_protected: wanted.prune_protected, ..PrunePolicy::default() };
    // The Job deletes only once its revision is deployed.
    let mut index = inventory.objects().index().clone();
    if let Some(ticket) = index.ticket(&inventory.name) {
        index.set_reading(&inventory.name, ticket, Reading::Current);
    }
    let (staying, goes_first) = (&Inventory::default(), &GoesFirst::default());
    let mut hidden = Vec::new();
    for item in stored.drain(..) {
        let (id, entry) = (&item.id, &entry_for(&item).into_dropped());
        let live = &LiveFacts {
            prune: crate::objects::prune_mark(&item.object).unwrap_or_default(),
            ..LiveFacts::as_written()
        };
        match decide(&Case {
            index: &index,
            owner: &owner,
            id,
            entry,
            live,
            policy,
            is_quiet,
            staying,
            goes_first,
        }) {
            Verdict::Delete => {}
            Verdict::Keep(_) if !knows_no_rules => {}
            Verdict::Deferred(Deferral::Unread(what)) => {
                return Err(waiting(&format!("{what} has been read")));
            }
            _ if !is_quiet => return Err(waiting("the directory is quiet, or at `manifestd wait`")),
            // That is over in a moment, and what is hidden from helm is upgraded less exactly.
            Verdict::Hold(Hold::MightBeWanted(
                file @ Owner::File(_),
                Doubt { scope: Scope::Chart { attempt: Attempt::UnderWay, .. }, .. },
            )) => {
                return Err(waiting(&format!("{file} is applied")));
            }
            _ => hidden.push(item),
        }
    }
    *stored = hidden;
    Ok(())
}

fn waiting(until: &str) -> Failure {
    Failure::waiting(StatusReason::Pruning, format!("its Job starts once {until}"))
}
