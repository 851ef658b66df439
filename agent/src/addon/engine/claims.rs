//! What a file and its Addon tell the index of objects. Pure.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::catalog::Catalog;
use crate::addon::history::rollback::Rollback;
use crate::addon::naming::disabled_by;
use crate::addon::pass::arbiter::{NodeCopy, Role, Stance};
use crate::addon::pass::view::View;
use crate::addon::record::Ledger;
use crate::manifest::{Object, ObjectId, RelPath, kinds};
use crate::nodes::Liveness;
use crate::objects::{Claims, Hold, Index, Scope};
use crate::settings::Settings;
use crate::site::desired::{Condition, File};

/// In a ledger, stands for every name.
const ANYTHING: &str = "*";
const MOST_NAMES: usize = 200;

pub fn claims(
    catalog: &Catalog,
    path: &RelPath,
    settings: &Settings,
    liveness: impl Fn(&str) -> Liveness,
) -> Claims {
    let Some(slot) = catalog.slots.get(path) else { return Claims::default() };
    let (me, ledger) = (&settings.node_name, catalog.ledger(path));
    let is_disabled =
        disabled_by(&settings.disable, path, slot.name.as_deref().unwrap_or_default()).is_some();
    let is_skipped = catalog.layout.skipped_by(path).is_some();
    let file = slot.file.as_ref().filter(|_| !is_disabled);
    let revision = file.and_then(|file| file.revision.as_ref());
    let copies = ledger.map(|ledger| &ledger.copies);
    let is_superseded = |copy: &NodeCopy| {
        copy.checksum.as_ref() == revision.map(|it| &it.checksum)
            && copies.is_some_and(|it| !it.holds_winner(copy))
    };
    let stance = copies.and_then(|copies| copies.nodes.get(me)).map(|copy| copy.stance);
    let has_let_go = file.is_some_and(|file| file.is_wanted_back)
        && (stance == Some(Stance::Kept) || ledger.is_some_and(|ledger| ledger.is_returning));
    let applies_here = !is_skipped
        && !has_let_go
        && catalog.record(path).is_none_or(|record| record.suspended.is_none())
        && !copies.and_then(|copies| copies.nodes.get(me)).is_some_and(is_superseded);
    let is_set_aside = |it: &Rollback| revision.is_some_and(|revision| revision.checksum == it.from);
    let earlier =
        slot.earlier.as_deref().filter(|_| ledger.and_then(Rollback::in_force).is_some_and(is_set_aside));
    let in_force =
        earlier.and_then(|it| it.as_ref().ok()).map(|it| &it.revision).or(revision.map(|it| &**it));
    let declared = in_force.map(|revision| revision.objects.clone()).unwrap_or_default();
    let tracked = ledger.map(|ledger| ledger.objects.clone()).unwrap_or_default();

    let inputs = declared
        .iter()
        .filter(|it| applies_here && (it.is(kinds::HELM_CHART) || it.is(kinds::HELM_CHART_CONFIG)));
    let unapplied = inputs.filter_map(|object| {
        let [_, id] = ObjectId::in_either_scope(object);
        id.chart().filter(|_| tracked.0.get(&id).is_none_or(|entry| entry.digest != Some(object.digest)))
    });
    let under_way = tracked
        .0
        .iter()
        .filter(|(_, entry)| entry.pending && !entry.dropped)
        .filter_map(|(id, _)| id.chart());
    // A node that is down may only be restarting, so its holds stay for as long as its copy counts.
    let counts = |copy: &NodeCopy| {
        copy.broken || copy.stance == Stance::Skipped || copies.is_some_and(|it| it.holds_winner(copy))
    };
    let others = copies
        .into_iter()
        .flat_map(|it| &it.nodes)
        .filter(|(node, copy)| *node != me && !copy.holds.is_empty() && counts(copy));
    let remote = others.map(|(node, copy)| Hold {
        cause: format!("{path} on node {node}, which cannot be applied, might want it"),
        scope: if copy.holds.contains(ANYTHING) { Scope::Anything } else { Scope::Named(copy.holds.clone()) },
    });
    let is_alive = |node: &str| if node == me { Liveness::Live } else { liveness(node) };
    Claims {
        holds: file.and_then(|file| local_hold(path, file, is_skipped)).into_iter().chain(remote).collect(),
        is_wanted: copies.is_some_and(|copies| copies.wanted_by(is_alive).next().is_some()),
        is_unsettled: slot.settled_revision != slot.revision,
        unapplied_charts: unapplied.chain(under_way).collect(),
        inputs: Vec::new(),
        applies_here,
        declared,
        tracked,
    }
}

fn local_hold(path: &RelPath, file: &File, is_skipped: bool) -> Option<Hold> {
    let state = match &file.condition {
        Condition::Empty => return None,
        Condition::Good | Condition::Unreadable(_) | Condition::Dangling(_) if is_skipped => "is skipped",
        Condition::Good => return None,
        Condition::Unfinished => "is half written",
        Condition::Broken(_) => "is broken",
        Condition::Held(_) => "is held",
        Condition::Unreadable(_) | Condition::Dangling(_) => "cannot be read",
    };
    Some(match &file.mentions {
        Some(words) => Hold {
            cause: format!("{path}, which {state}, mentions its name"),
            scope: Scope::Mentioned(words.clone()),
        },
        None if is_skipped => return None,
        None => Hold { cause: format!("{path} {state}, and might declare it"), scope: Scope::Anything },
    })
}

/// The names of others' objects that this node's copy might want, beyond what the ledger shows. Other nodes know
/// of them only from the ledger. `None` if there can be none.
pub fn holds_to_publish(
    index: &Index,
    view: &View,
    ledger: &Ledger,
    me: &str,
    role: Option<&Role>,
) -> Option<BTreeSet<Arc<str>>> {
    let file = view.file.as_ref().filter(|_| view.disabled_by.is_none())?;
    let hold = local_hold(&view.path, file, view.layout.skipped_by(&view.path).is_some());
    if file.condition == Condition::Unfinished {
        return ledger.copies.nodes.get(me).map(|copy| copy.holds.clone());
    }
    let owner = (&view.path).into();
    let objects = file
        .revision
        .iter()
        .flat_map(|revision| revision.objects.iter())
        .filter(|_| role != Some(&Role::Superseded));
    let is_anothers = |object: &&Object| {
        let ids = ObjectId::in_either_scope(object);
        !ids.iter().any(|id| ledger.objects.0.contains_key(id))
            && ids.iter().any(|id| index.holders(id).any(|(other, _)| *other != owner))
    };
    let mut names: BTreeSet<_> = objects.filter(is_anothers).map(|object| object.name.clone()).collect();
    match hold.map(|hold| hold.scope) {
        Some(Scope::Anything) => return Some([ANYTHING.into()].into()),
        // What was published stays, or each start would take it back until all owners are known.
        Some(scope) => {
            let earlier = ledger
                .copies
                .nodes
                .get(me)
                .into_iter()
                .flat_map(|copy| &copy.holds)
                .filter(|name| &***name != ANYTHING);
            names.extend(
                index
                    .tracked_by_others(&owner)
                    .map(|id| &id.name)
                    .chain(earlier)
                    .filter(|name| scope.covers(name))
                    .cloned(),
            );
        }
        None if names.is_empty() => return None,
        None => {}
    }
    Some(if names.len() > MOST_NAMES { [ANYTHING.into()].into() } else { names })
}
