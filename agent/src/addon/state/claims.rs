//! What a file and its Addon tell the index of objects. Pure.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::catalog::Catalog;
use super::chart_inputs::{self, ChartInputs};
use super::situation::{Situation, carried_holds};
use super::view::View;
use crate::addon::record::Ledger;
use crate::digest::Digest;
use crate::manifest::{Object, ObjectId, RelPath};
use crate::nodes::Liveness;
use crate::nodes::arbiter::Role;
use crate::nodes::copies::{NodeCopy, Stance};
use crate::ownership::{Cause, Claims, Doubt, FileTrouble, Index, Inventory, Scope, Wants};
use crate::settings::Settings;
use crate::site::desired::{Condition, File};

/// In a ledger, stands for every name.
const ANYTHING: &str = "*";
const MOST_NAMES: usize = 200;

pub fn claims(
    catalog: &Catalog,
    path: &RelPath,
    settings: &Settings,
    is_suspended: bool,
    liveness: impl Fn(&str) -> Liveness,
) -> Claims {
    let me = &settings.node_name;
    let Some(it) = Situation::of(catalog, path, me) else { return Claims::none() };
    let copies = it.copies();
    let declared = it.declared();
    let tracked = it.ledger.map(|ledger| ledger.objects.clone()).unwrap_or_default();
    let mut leaving = if it.has_say() { lacking(&declared, &tracked) } else { BTreeSet::new() };

    let mut inputs = changed_inputs(&it, &declared, &tracked);
    if !it.keeps_all() {
        inputs.add_unremoved(&tracked, &leaving, it.is_going_back());
    }
    // A rollback delays what the file drops, as a suspension does.
    leaving.extend(it.set_aside().into_iter().flat_map(|set_aside| lacking(&set_aside.objects, &tracked)));

    let mut doubts = doubts_by_name(&it);
    if let Some(ledger) = it.ledger {
        // While the file cannot say what it has yet to apply, its record does.
        if it.is_unread() && it.own_copy.is_some_and(|copy| !copy.confirmed) {
            inputs.add_failed_here(ledger, me);
        }
        inputs.add_failed_elsewhere(ledger, me, is_suspended, &liveness);
        doubts.extend(chart_inputs::doubts_of_copies(copies, me));
        if it.is_superseded() {
            doubts.extend(chart_inputs::doubt_of_superseded(&declared, ledger, me));
        }
    }
    // A node that follows cannot tell how the attempt went, and goes by the one in charge.
    let trusted =
        copies.driver.as_ref().filter(|driver| *driver != me && !is_suspended && !it.is_unsettled());
    doubts.extend(inputs.into_doubts(it.ledger.map_or(&[], |ledger| &ledger.failed_inputs), trusted));

    let liveness = |node: &str| if node == me { Liveness::Live } else { liveness(node) };
    let bids = |(node, copy): (&String, &NodeCopy)| copy.bid.is_some() && liveness(node) != Liveness::Gone;
    let depends_on = it.ledger.into_iter().flat_map(|ledger| &ledger.depends_on);
    Claims {
        wants: Wants::new(declared, doubts),
        tracked,
        leaving,
        is_wanted: copies.wanted_by(liveness).next().is_some(),
        applies_here: it.applies_here(),
        is_unsettled: it.is_unsettled(),
        is_catching_up: it.is_catching_up(),
        has_bid: copies.nodes.iter().any(bids),
        keeps_all: it.keeps_all(),
        sight: it.sight(),
        trials: it.trials(),
        is_going_back: it.is_going_back(),
        is_vendors: it.is_vendors(),
        backers: copies.backers(),
        addon: it.slot.name.clone(),
        depends_on: depends_on.filter_map(|subject| subject.parse().ok()).collect(),
        inputs: Vec::new(),
    }
}

/// The names that the file might want, here or on another node, beyond those that it declares.
fn doubts_by_name(it: &Situation<'_>) -> Vec<Doubt> {
    let mut doubts = Vec::from_iter(it.file.and_then(|file| doubt_of_file(file, it.is_skipped)));
    doubts.extend(it.ledger.into_iter().flat_map(|ledger| doubts_of_others(ledger, it.me)));
    if let Some(holds) = it.carried_holds() {
        doubts.push(Doubt { cause: Cause::File(FileTrouble::Unreadable), scope: scope_of(holds) });
    }
    // What other owners have dropped for the change that is set aside must not go without it.
    if let Some(set_aside) = it.set_aside() {
        let names = set_aside.objects.iter().map(|object| object.name.clone()).collect();
        doubts.push(Doubt { cause: Cause::File(FileTrouble::RolledBack), scope: Scope::Named(names) });
    }
    doubts
}

/// The inputs of charts that differ between the file and the cluster.
fn changed_inputs(it: &Situation<'_>, declared: &[Object], tracked: &Inventory) -> ChartInputs {
    let winner = Digest::of(it.copies().winner.as_deref().unwrap_or_default());
    // A bid wins at the commit, together with those of the files that drop what its charts want.
    let is_coming = it.has_say() || it.copies().is_bidding(it.me);
    let mut inputs = ChartInputs::unapplied(if is_coming { declared } else { &[] }, tracked, winner);
    // The names in a held file say nothing of what its charts would render.
    if let Some(held) = it.file.filter(|_| !it.is_skipped).and_then(|file| file.held.as_ref()) {
        let before = it.revision().map_or(&[][..], |revision| &revision.original.objects);
        inputs.add_held(before, &held.objects);
    }
    if let Some(set_aside) = it.set_aside().filter(|_| it.ledger.is_some_and(Ledger::is_unproven)) {
        // Without the earlier content, any input may have changed.
        let before = it.earlier().map_or(&[][..], |earlier| &earlier.objects);
        inputs.add_set_aside(before, &set_aside.objects);
    }
    inputs
}

/// What is on record as declared, and not in `text`.
fn lacking(text: &[Object], tracked: &Inventory) -> BTreeSet<ObjectId> {
    let is_declared = declares(text);
    let lacking = tracked.0.iter().filter(|(id, entry)| !entry.is_dropped() && !is_declared(id));
    lacking.map(|(id, _)| id.clone()).collect()
}

pub fn doubt_of_file(file: &File, is_skipped: bool) -> Option<Doubt> {
    let trouble = match &file.condition {
        Condition::Empty => return None,
        Condition::Good | Condition::Unreadable(_) | Condition::Dangling(_) if is_skipped => {
            FileTrouble::Skipped
        }
        Condition::Good => return doubt_of_configs(file),
        Condition::Unfinished => FileTrouble::HalfWritten,
        Condition::Uncommitted(_) => FileTrouble::Uncommitted,
        Condition::Broken(_) => FileTrouble::Broken,
        Condition::Held(_) => FileTrouble::Held,
        Condition::Unreadable(_) | Condition::Dangling(_) => FileTrouble::Unreadable,
    };
    let scope = match &file.mentions {
        Some(words) => Scope::Mentioned(words.clone()),
        None if is_skipped => return None,
        None => Scope::Anything,
    };
    Some(Doubt { cause: Cause::File(trouble), scope })
}

/// A config that is left to a higher layer comes back at the commit, if that layer has dropped its own.
fn doubt_of_configs(file: &File) -> Option<Doubt> {
    let revision = file.revision.as_ref().filter(|_| file.awaits_commit)?;
    let names: BTreeSet<_> = revision.configs_left_out().map(|config| config.name.clone()).collect();
    let cause = Cause::File(FileTrouble::Uncommitted);
    (!names.is_empty()).then_some(Doubt { cause, scope: Scope::Named(names) })
}

pub fn scope_of(holds: &BTreeSet<Arc<str>>) -> Scope {
    if holds.contains(ANYTHING) { Scope::Anything } else { Scope::Named(holds.clone()) }
}

/// A node that is down may only be restarting, so its holds stay until its copy has lost.
fn doubts_of_others<'a>(ledger: &'a Ledger, me: &'a str) -> impl Iterator<Item = Doubt> {
    let has_lost = |copy: &NodeCopy| {
        let is_as_entered = copy.stance == Stance::Wanted && !copy.broken && !copy.has_waiting_change;
        is_as_entered && copy.bid.is_none() && !ledger.copies.holds_winner(copy)
    };
    let others = ledger.copies.nodes.iter();
    others
        .filter(move |(node, copy)| *node != me && !copy.holds.is_empty() && !has_lost(copy))
        .map(|(node, copy)| Doubt { cause: Cause::OnNode(node.clone()), scope: scope_of(&copy.holds) })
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
    if view.disabled_by.is_some() {
        return None;
    }
    let own_copy = ledger.copies.nodes.get(me);
    let carried = own_copy.and_then(|copy| carried_holds(copy, view.file.as_ref(), &view.layout, &view.path));
    let Some(file) = &view.file else { return carried.cloned() };
    let doubt = doubt_of_file(file, view.layout.skipped_by(&view.path).is_some());
    if file.condition == Condition::Unfinished {
        return own_copy.map(|copy| copy.holds.clone());
    }
    let owner = (&view.path).into();
    let objects = file
        .revision
        .iter()
        .flat_map(|revision| revision.objects.iter())
        .filter(|_| role != Some(&Role::Superseded) || ledger.copies.is_bidding(me));
    let is_anothers = |object: &&Object| {
        let ids = ObjectId::in_either_scope(object);
        !ids.iter().any(|id| ledger.objects.0.contains_key(id))
            && ids.iter().any(|id| index.holders(id).any(|(other, _)| *other != owner))
    };
    let mut names: BTreeSet<_> = objects.filter(is_anothers).map(|object| object.name.clone()).collect();
    names.extend(carried.into_iter().flatten().cloned());
    match doubt.map(|doubt| doubt.scope) {
        Some(Scope::Anything) => return Some([ANYTHING.into()].into()),
        // What was published stays, or each start would take it back until all owners are known.
        Some(scope) => {
            let earlier =
                own_copy.into_iter().flat_map(|copy| &copy.holds).filter(|name| &***name != ANYTHING);
            // Another node's good copy may have dropped what this broken one has.
            let is_broken = matches!(file.condition, Condition::Broken(_));
            let own = ledger.objects.0.keys().filter(|_| is_broken && ledger.copies.has_rivals(me));
            names.extend(
                index
                    .tracked_by_others(&owner)
                    .chain(own)
                    .map(|id| &id.name)
                    .chain(earlier)
                    .filter(|name| scope.has_name(name))
                    .cloned(),
            );
        }
        None if names.is_empty() => return None,
        None => {}
    }
    Some(if names.len() > MOST_NAMES { [ANYTHING.into()].into() } else { names })
}

/// Tells whether an object is among `objects`. Needs no discovery, so one whose API is away stays.
pub fn declares(objects: &[Object]) -> impl Fn(&ObjectId) -> bool {
    let mut declared: Vec<_> =
        objects.iter().map(|it| (&*it.name, &*it.kind, it.group(), it.namespace_or_default())).collect();
    declared.sort_unstable();
    move |id| {
        let wanted = (&*id.name, &*id.kind, &*id.group);
        let found = declared.binary_search_by(|&(name, kind, group, namespace)| {
            (name, kind, group)
                .cmp(&wanted)
                .then_with(|| namespace.cmp(id.namespace.as_deref().unwrap_or(namespace)))
        });
        found.is_ok()
    }
}
