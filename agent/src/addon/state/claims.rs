//! What a file and its Addon tell the index of objects. Pure.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::catalog::Catalog;
use super::chart_inputs::{self, ChartInputs};
use super::view::View;
use crate::addon::record::{Ledger, Rollback};
use crate::digest::Digest;
use crate::manifest::{Object, ObjectId, RelPath};
use crate::nodes::Liveness;
use crate::nodes::arbiter::Role;
use crate::nodes::copies::{Copies, NodeCopy, Stance};
use crate::ownership::{Cause, Claims, Doubt, FileTrouble, Index, Inventory, Scope, Sight, TrialKind, Wants};
use crate::settings::Settings;
use crate::site::desired::{Condition, File};
use crate::site::source::Layout;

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
    let Some(slot) = catalog.slots.get(path) else { return Claims::none() };
    let me = &settings.node_name;
    let ledger = catalog.ledger(path);
    let is_disabled = catalog.disabled_by(path, me).is_some();
    let is_skipped = catalog.layout.skipped_by(path).is_some();
    let file = if is_disabled { None } else { slot.file.as_ref() };
    let revision = file.and_then(|file| file.revision.as_ref());
    let copies = ledger.map(|ledger| &ledger.copies);
    let is_superseded = |copy: &NodeCopy| {
        copy.checksum.as_ref() == revision.map(|it| &it.checksum)
            && copies.is_some_and(|it| !it.holds_winner(copy))
            && !copy.stands_in
    };
    let stance = copies.and_then(|copies| copies.nodes.get(me)).map(|copy| copy.stance);
    let has_let_go = file.is_some_and(|file| file.is_wanted_back)
        && (stance == Some(Stance::Kept) || ledger.is_some_and(|ledger| ledger.is_returning));
    let own_copy = copies.and_then(|copies| copies.nodes.get(me));
    let is_in_force = !is_skipped && !has_let_go && !own_copy.is_some_and(is_superseded);
    let applies_here = is_in_force && catalog.record(path).is_none_or(|record| record.suspended.is_none());
    let stands_in = own_copy
        .is_some_and(|copy| copy.stands_in && copy.checksum.as_ref() == revision.map(|it| &it.checksum));
    let is_set_aside =
        |it: &Rollback| stands_in || revision.is_some_and(|revision| revision.checksum == it.from);
    let earlier =
        slot.earlier.as_deref().filter(|_| ledger.and_then(Rollback::in_force).is_some_and(is_set_aside));
    let in_force =
        earlier.and_then(|it| it.as_ref().ok()).map(|it| &it.revision).or(revision.map(|it| &**it));
    let declared = in_force.map(|revision| revision.objects.clone()).unwrap_or_default();
    let tracked = ledger.map(|ledger| ledger.objects.clone()).unwrap_or_default();

    let is_unsettled = slot.settled_revision != slot.revision;

    // Whether `declared` is what the ledger is going to come to, now or once the addon is resumed.
    let has_say = is_in_force
        && match revision {
            Some(_) if ledger.and_then(Rollback::in_force).is_some_and(is_set_aside) => {
                earlier.is_some_and(Result::is_ok)
            }
            Some(revision) => {
                !revision.is_from_store
                    || own_copy.is_some_and(|it| it.checksum.as_ref() == Some(&revision.checksum))
            }
            None => {
                stance == Some(Stance::Wanted) && file.is_none_or(|file| file.condition == Condition::Empty)
            }
        };
    let text = has_say.then_some(&*declared);
    let mut leaving = text.map(|text| lacking(text, &tracked)).unwrap_or_default();
    let drivers_copy = copies.and_then(|copies| copies.nodes.get(copies.driver.as_ref()?));
    let keeps_all = drivers_copy.is_some_and(|copy| copy.stance == Stance::Kept);

    let mut doubts = Vec::from_iter(file.and_then(|file| doubt_of_file(file, is_skipped)));
    doubts.extend(ledger.into_iter().flat_map(|ledger| doubts_of_others(ledger, me)));
    if slot.file.is_none()
        && !is_disabled
        && let Some(holds) = own_copy.and_then(|copy| carried_holds(copy, &catalog.layout, path))
    {
        doubts.push(Doubt { cause: Cause::File(FileTrouble::Unreadable), scope: scope_of(holds) });
    }
    // What other owners have dropped for the change that is set aside must not go without it.
    let is_anywhere =
        copies.is_some_and(|copies| copies.nodes.values().any(|copy| copy.stance >= Stance::Skipped));
    let rollback = ledger.and_then(Rollback::in_force);
    let is_going_back =
        (is_anywhere && rollback.is_some()) || catalog.site.has_gone_back(path, slot.file.as_ref());

    let winner = Digest::of(copies.and_then(|copies| copies.winner.as_deref()).unwrap_or_default());
    // A bid wins at the commit, together with those of the files that drop what its charts want.
    let is_coming = has_say || own_copy.is_some_and(|copy| copy.bid.is_some());
    let mut inputs = ChartInputs::unapplied(if is_coming { &declared } else { &[] }, &tracked, winner);
    // The names in a held file say nothing of what its charts would render.
    if let Some(held) = file.filter(|_| !is_skipped).and_then(|file| file.held.as_ref()) {
        let before = revision.map_or(&[][..], |revision| &revision.original.objects);
        inputs.add_changed(before, &held.objects, Cause::Unapplied);
    }
    let set_aside = revision.filter(|it| rollback.is_some_and(|rollback| rollback.from == it.checksum));
    if let Some(set_aside) = set_aside {
        let names = set_aside.objects.iter().map(|object| object.name.clone()).collect();
        doubts.push(Doubt { cause: Cause::File(FileTrouble::RolledBack), scope: Scope::Named(names) });
        if ledger.is_some_and(Ledger::is_unproven) {
            // Without the earlier content, any input may have changed.
            let before = earlier.and_then(|it| it.as_ref().ok()).map_or(&[][..], |it| &it.revision.objects);
            inputs.add_changed(before, &set_aside.objects, Cause::SetAside);
            inputs.add_static_charts(&set_aside.objects);
        }
    }
    if !keeps_all {
        inputs.add_unremoved(&tracked, &leaving, is_going_back);
    }
    // A rollback delays what the file drops, as a suspension does.
    leaving.extend(set_aside.into_iter().flat_map(|it| lacking(&it.objects, &tracked)));
    // While the file cannot say what it has yet to apply, its record does.
    let is_unread = match file {
        Some(file) => file.condition != Condition::Good && (revision.is_none() || !has_say),
        None => !is_disabled && own_copy.is_some_and(|copy| is_out_of_sight(copy, &catalog.layout, path)),
    };
    if let Some(ledger) = ledger {
        if is_unread && own_copy.is_some_and(|copy| !copy.confirmed) {
            inputs.add_failed_here(ledger, me);
        }
        inputs.add_failed_elsewhere(ledger, me, is_suspended, &liveness);
        doubts.extend(chart_inputs::doubts_of_copies(&ledger.copies, me));
        if own_copy.is_some_and(is_superseded) {
            doubts.extend(chart_inputs::doubt_of_superseded(&declared, ledger, me));
        }
    }
    // A node that follows cannot tell how the attempt went, and goes by the one in charge.
    let driver = copies.and_then(|copies| copies.driver.as_ref());
    let trusted = driver.filter(|driver| *driver != me && !is_suspended && !is_unsettled);
    doubts.extend(inputs.into_doubts(ledger.map_or(&[], |ledger| &ledger.failed_inputs), trusted));

    let is_alive = |node: &str| if node == me { Liveness::Live } else { liveness(node) };
    let layer = drivers_copy.map(|copy| &copy.layer).or(file.map(|file| &file.layer.id));
    let depends_on = ledger.into_iter().flat_map(|ledger| &ledger.depends_on);
    let mut trials = ledger.map(Ledger::trial_kinds).unwrap_or_default();
    // A chart can get a pass before the file has marked its ledger.
    if catalog.site.is_trying(path) {
        trials.insert(TrialKind::Deploy);
    }
    let is_just_back = own_copy.is_some_and(|copy| copy.stance == Stance::Kept && copy.doubt.is_some())
        && file.is_some_and(|file| file.revision.is_some() && file.condition != Condition::Empty);
    let sight = if keeps_all && (is_just_back || (file.is_none() && is_unread)) {
        Sight::Away
    } else if copies.is_some_and(|copies| copies.nodes.values().any(|copy| copy.doubt.is_some())) {
        Sight::Doubted
    } else {
        Sight::Clear
    };
    let present = revision.map(|revision| &revision.checksum);
    let is_catching_up = present.is_some()
        && copies.is_some_and(|copies| copies.winner.as_ref() == present)
        && own_copy.is_some_and(|copy| copy.checksum.as_ref() != present);
    let bids = |(node, copy): (&String, &NodeCopy)| copy.bid.is_some() && is_alive(node) != Liveness::Gone;
    Claims {
        is_catching_up,
        has_bid: copies.is_some_and(|copies| copies.nodes.iter().any(bids)),
        wants: Wants::new(declared.clone(), doubts),
        is_wanted: copies.is_some_and(|copies| copies.wanted_by(is_alive).next().is_some()),
        trials,
        is_vendors: layer.is_some_and(|layer| layer.is_vendors()),
        backers: copies.map(Copies::backers).unwrap_or_default(),
        addon: slot.name.clone(),
        depends_on: depends_on.filter_map(|subject| subject.parse().ok()).collect(),
        inputs: Vec::new(),
        tracked,
        leaving,
        applies_here,
        is_going_back,
        is_unsettled,
        keeps_all,
        sight,
    }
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

/// For a file that is missing: whether it may still be there, as on a lost mount.
fn is_out_of_sight(copy: &NodeCopy, layout: &Layout, path: &RelPath) -> bool {
    layout.directory(&copy.layer).is_some_and(|it| it.conceals(path) && !it.ignores(path))
}

/// What a file that is missing held when it was last there, for as long as it may only be out of sight.
pub fn carried_holds<'a>(
    copy: &'a NodeCopy,
    layout: &Layout,
    path: &RelPath,
) -> Option<&'a BTreeSet<Arc<str>>> {
    (is_out_of_sight(copy, layout, path) && !copy.confirmed && !copy.holds.is_empty()).then_some(&copy.holds)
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
    let Some(file) = &view.file else {
        return carried_holds(ledger.copies.nodes.get(me)?, &view.layout, &view.path).cloned();
    };
    let doubt = doubt_of_file(file, view.layout.skipped_by(&view.path).is_some());
    if file.condition == Condition::Unfinished {
        return ledger.copies.nodes.get(me).map(|copy| copy.holds.clone());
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
    match doubt.map(|doubt| doubt.scope) {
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
