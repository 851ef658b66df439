//! The changes to charts that a file has yet to make. Such a chart may come to want what others drop. Pure.

use std::collections::{BTreeMap, BTreeSet};

use super::view::View;
use crate::addon::record::{FailedInput, Ledger};
use crate::digest::Digest;
use crate::manifest::{Object, ObjectId, kinds};
use crate::nodes::Liveness;
use crate::nodes::copies::{Copies, Stance};
use crate::ownership::{Attempt, Cause, Doubt, Index, Inventory, Scope};
use crate::site::archives::StaticChart;

/// Those that can be inputs of a chart.
const INPUT_KINDS: [kinds::GroupKind; 3] = [kinds::HELM_CHART, kinds::HELM_CHART_CONFIG, kinds::SECRET];

/// The objects that may be inputs of charts, each with why it is not as it should be.
pub struct ChartInputs(BTreeMap<ObjectId, Cause>);

impl ChartInputs {
    /// Those that `text` or some node's write under way is going to change.
    pub fn unapplied(text: &[Object], tracked: &Inventory, winner: Digest) -> Self {
        let mut inputs = BTreeMap::new();
        for (id, entry) in &tracked.0 {
            if entry.pending && !entry.is_dropped() && INPUT_KINDS.iter().any(|kind| id.is(*kind)) {
                inputs.insert(id.clone(), Cause::Unapplied(winner));
            }
        }
        for (id, object) in inputs_among(text) {
            if tracked.0.get(&id).is_none_or(|entry| entry.pending || entry.digest != Some(object.digest)) {
                inputs.insert(id, Cause::Unapplied(object.digest));
            }
        }
        Self(inputs)
    }

    /// Those that differ in the content that is `held`. It is a new attempt, even where the one `in_force` has failed.
    pub fn add_held(&mut self, in_force: &[Object], held: &[Object]) {
        for (id, object) in inputs_among(held) {
            if !is_among(object, in_force) {
                self.0.insert(id, Cause::Unapplied(object.digest));
            }
        }
    }

    /// Those that differ in the content that is `set_aside`. A static archive goes with its file, and may have changed
    /// though the HelmChart has not.
    pub fn add_set_aside(&mut self, in_force: &[Object], set_aside: &[Object]) {
        for (id, object) in inputs_among(set_aside) {
            if !is_among(object, in_force) || StaticChart::of(object).is_some() {
                self.0.entry(id).or_insert(Cause::SetAside(object.digest));
            }
        }
    }

    /// The configs that are going to be deleted.
    pub fn add_unremoved(&mut self, tracked: &Inventory, leaving: &BTreeSet<ObjectId>, is_going_back: bool) {
        for (id, entry) in tracked.0.iter().filter(|(id, _)| id.is(kinds::HELM_CHART_CONFIG)) {
            let stays = entry.pinned || entry.borrowed || (is_going_back && entry.taken_over);
            if (entry.is_dropped() || leaving.contains(id)) && !stays {
                self.0.entry(id.clone()).or_insert(Cause::Unremoved);
            }
        }
    }

    pub fn add_failed_here(&mut self, ledger: &Ledger, me: &str) {
        let unapplied =
            ledger.failed_inputs.iter().filter(|it| it.node == me && it.digest != Digest::default());
        self.0.extend(unapplied.map(|failed| (failed.id(), Cause::Unapplied(failed.digest))));
    }

    pub fn add_failed_elsewhere(
        &mut self,
        ledger: &Ledger,
        me: &str,
        is_suspended: bool,
        liveness: impl Fn(&str) -> Liveness,
    ) {
        for failed in ledger.failed_inputs.iter().filter(|it| it.node != me) {
            if counts_for_others(failed, ledger, is_suspended, &liveness) {
                self.0.entry(failed.id()).or_insert_with(|| Cause::UnappliedOn(failed.node.clone()));
            }
        }
    }

    pub fn into_doubts(
        self,
        failed: &[FailedInput],
        trusted: Option<&String>,
    ) -> impl Iterator<Item = Doubt> {
        self.0.into_iter().map(move |(input, cause)| {
            let attempt = attempt_at(&input, &cause, failed, trusted);
            Doubt { cause, scope: Scope::Chart { input, attempt } }
        })
    }
}

fn is_among(object: &Object, objects: &[Object]) -> bool {
    objects.iter().any(|other| other.digest == object.digest)
}

fn inputs_among(objects: &[Object]) -> impl Iterator<Item = (ObjectId, &Object)> {
    let inputs = objects.iter().filter(|object| INPUT_KINDS.iter().any(|kind| object.is(*kind)));
    inputs.map(|object| {
        let [_, namespaced] = ObjectId::in_either_scope(object);
        (namespaced, object)
    })
}

/// How far applying or removing `input` has come. The record of the node `trusted` counts whatever it is about.
fn attempt_at(input: &ObjectId, cause: &Cause, failed: &[FailedInput], trusted: Option<&String>) -> Attempt {
    let is_about_it = |failed: &&FailedInput| {
        let is_the_same = match cause {
            Cause::Unapplied(digest) | Cause::SetAside(digest) => failed.digest == *digest,
            Cause::UnappliedOn(node) => failed.node == *node,
            _ => failed.digest == Digest::default(),
        };
        failed.id() == *input && (is_the_same || Some(&failed.node) == trusted)
    };
    let attempt = |failed: &FailedInput| if failed.marked { Attempt::Marked } else { Attempt::Failed };
    failed.iter().filter(is_about_it).map(attempt).min().unwrap_or(Attempt::UnderWay)
}

/// Whether the node that has recorded `failed` may still come to apply it. One that is down may only be restarting.
pub fn counts_for_others(
    failed: &FailedInput,
    ledger: &Ledger,
    is_suspended: bool,
    liveness: impl Fn(&str) -> Liveness,
) -> bool {
    let has_copy = ledger.copies.nodes.contains_key(&failed.node);
    liveness(&failed.node) != Liveness::Gone
        || (has_copy && (is_suspended || ledger.copies.driver.as_ref() == Some(&failed.node)))
}

/// Whether what the copy of `node` has for charts may be the missing half of a deploy. A node in charge speaks for
/// all that have the winner, and a content that was in force before is merely old.
fn is_ahead(copies: &Copies, node: &str) -> bool {
    let Some(copy) = copies.nodes.get(node).filter(|copy| copy.stance == Stance::Wanted) else {
        return false;
    };
    if copies.holds_winner(copy) {
        let has_taken_over = |driver: &String| {
            driver != node && copies.nodes.get(driver).is_some_and(|it| copies.holds_winner(it))
        };
        return !copies.driver.as_ref().is_some_and(has_taken_over);
    }
    copy.bid.is_some() || !copies.has_ever_won(copy)
}

/// Says in `ledger` whether this node's copy changes a chart in a way that the other nodes cannot see there.
pub fn note_unseen_changes(index: &Index, view: &View, ledger: &mut Ledger, me: &str) {
    let Some(copy) = ledger.copies.nodes.get(me) else { return };
    let is_recorded =
        view.revision(ledger, me).is_some_and(|own| copy.checksum.as_ref() == Some(&own.checksum));
    let is_unseen = |(id, object): (ObjectId, &Object)| {
        let is_shown = ledger.objects.0.get(&id).is_some_and(|entry| {
            entry.digest == Some(object.digest) || (entry.pending && ledger.copies.holds_winner(copy))
        });
        let has_failed = ledger.failed_inputs.iter().any(|it| it.id() == id && it.digest == object.digest);
        !is_shown && !has_failed && !index.charts_of(&id).is_empty()
    };
    let changes_charts = match view.in_force(ledger, me) {
        _ if !is_ahead(&ledger.copies, me) => false,
        Some(revision) if is_recorded => inputs_among(&revision.objects).any(is_unseen),
        // The copy on record cannot be looked at.
        _ => copy.changes_charts && !ledger.copies.holds_winner(copy),
    };
    if let Some(copy) = ledger.copies.nodes.get_mut(me) {
        copy.changes_charts = changes_charts;
    }
}

/// What a server's other files drop may be meant for a chart that its copy of this file changes.
pub fn doubts_of_copies(copies: &Copies, me: &str) -> Vec<Doubt> {
    let mut doubts = Vec::new();
    for (node, copy) in
        copies.nodes.iter().filter(|(node, copy)| copy.changes_charts && is_ahead(copies, node))
    {
        let is_winner = copies.holds_winner(copy);
        // This node knows more of its own change, if that is coming.
        if node == me && (is_winner || copy.bid.is_some()) {
            continue;
        }
        // A server that has both the winner and the drop shows that the two go together.
        let unless = if is_winner { BTreeSet::new() } else { copies.backers() };
        doubts.push(Doubt::ahead_on(node, unless));
    }
    doubts
}

/// Nobody can tell for sure that a superseded copy is the older one. So what only this server drops may be meant for a
/// chart that is different in `own`.
pub fn doubt_of_superseded(own: &[Object], ledger: &Ledger, me: &str) -> Option<Doubt> {
    let is_unapplied = |(id, object): (ObjectId, &Object)| {
        id.chart().is_some()
            && ledger.objects.0.get(&id).is_none_or(|entry| entry.digest != Some(object.digest))
    };
    inputs_among(own).any(is_unapplied).then(|| Doubt::ahead_on(me, ledger.copies.backers()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_copy_with_an_unseen_change_is_a_doubt_unless_it_is_old_or_follows() {
        for (checksum, bid, driver, asker, unless) in [
            ("winner", None, "a", "b", Some(&[][..])),
            ("winner", None, "a", "a", None),
            ("winner", None, "b", "b", None),
            ("winner", None, "superseded", "b", Some(&[])),
            ("new", Some(1), "b", "b", Some(&["b"])),
            ("new", Some(1), "b", "a", None),
            ("new", None, "b", "a", Some(&["b"])),
            ("old", Some(1), "b", "b", Some(&["b"])),
            ("old", None, "b", "b", None),
        ] {
            let copies = json!({"winner": "winner", "former_winners": ["old"], "driver": driver, "nodes": {
                "a": {"stance": "wanted", "checksum": checksum, "bid": bid, "changes_charts": true},
                "b": {"stance": "wanted", "checksum": "winner"}}});
            let found = doubts_of_copies(&serde_json::from_value(copies).unwrap(), asker);
            let expected = unless.map(|nodes| Scope::DropsOf {
                node: "a".into(),
                unless: nodes.iter().map(ToString::to_string).collect(),
            });
            assert_eq!(
                found.first().map(|it| &it.scope),
                expected.as_ref(),
                "{checksum} {bid:?} {driver} {asker}"
            );
        }
    }
}
