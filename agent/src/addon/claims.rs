//! Which file has the right to an object. Reads the world, and changes nothing.

use super::naming::disabled_by;
use super::world::World;
use crate::cluster::ObjectId;
use crate::lease::{Liveness, Peers};
use crate::manifest::kinds;
use crate::settings::Settings;
use crate::source::{Condition, RelPath};

pub struct Claims<'a> {
    pub world: &'a World,
    pub settings: &'a Settings,
    pub peers: &'a Peers,
    /// The file that asks.
    pub path: &'a RelPath,
}

/// What other files say of an object that the asking one has dropped.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Elsewhere {
    Unwanted,
    /// This file declares it, and has yet to apply it.
    Declared(RelPath),
    TakenOver(RelPath),
}

impl Claims<'_> {
    /// The file that has a better right to `id`. `held` if the asking file has it and never let go.
    pub fn rival(&self, id: &ObjectId, held: bool) -> Option<RelPath> {
        let mut holders =
            self.world.holders(id).filter(|(other, entry)| !entry.dropped && self.is_wanted_somewhere(other));
        // Two can only both hold it after a race, which the order of their paths settles.
        let holder = holders
            .find(|(other, _)| *other != self.path && (!held || *other < self.path))
            .map(|(other, _)| other);
        let earlier =
            || self.world.declarers(id).find(|other| !held && *other < self.path && self.applies_here(other));
        holder.or_else(earlier).cloned()
    }

    pub fn elsewhere(&self, id: &ObjectId) -> Elsewhere {
        let mut holders =
            self.world.holders(id).filter(|(other, entry)| *other != self.path && !entry.dropped);
        let declarer =
            || self.world.declarers(id).find(|other| *other != self.path && !self.is_disabled(other));
        match holders.next() {
            Some((other, entry)) if !entry.pending => Elsewhere::TakenOver(other.clone()),
            Some((other, _)) => Elsewhere::Declared(other.clone()),
            None => declarer().cloned().map_or(Elsewhere::Unwanted, Elsewhere::Declared),
        }
    }

    /// The other files whose text may declare what their parsed content does not show, or that are on hold.
    pub fn unclear_files(&self) -> Vec<RelPath> {
        let is_unclear = |path: &RelPath, condition: &Condition| {
            !matches!(condition, Condition::Good | Condition::Empty) || self.is_on_hold(path)
        };
        let files = self
            .world
            .places
            .iter()
            .filter_map(|(path, place)| Some((path, &place.file.as_ref()?.condition)));
        let unclear = files.filter(|(path, condition)| {
            *path != self.path && is_unclear(path, condition) && !self.is_disabled(path)
        });
        unclear.map(|(path, _)| path.clone()).collect()
    }

    /// Something still tracked or declared that would go down with the Namespace or CRD `id`.
    pub fn dependent(
        &self,
        id: &ObjectId,
        live: &serde_json::Value,
        is_gone: impl Fn(&ObjectId) -> bool,
    ) -> Option<String> {
        let is_namespace = id.is(kinds::NAMESPACE);
        let needs_it = |namespace: Option<&str>, group: &str, kind: &str| {
            if is_namespace {
                namespace == Some(&id.name)
            } else {
                live["spec"]["group"] == group && live["spec"]["names"]["kind"] == kind
            }
        };
        let tracked = self
            .world
            .tracked()
            .filter(|other| {
                needs_it(other.namespace.as_deref(), &other.group, &other.kind) && !is_gone(other)
            })
            .min();
        let manifests = self
            .world
            .places
            .keys()
            .filter(|path| !self.is_disabled(path))
            .filter_map(|path| self.world.manifest(path));
        let declared = || {
            manifests.flat_map(|manifest| &manifest.objects).find(|object| {
                let is_chart = is_namespace && object.is(kinds::HELM_CHART);
                needs_it(object.namespace.as_deref(), object.group(), &object.kind)
                    || (is_chart && object.value()["spec"]["targetNamespace"] == *id.name)
            })
        };
        tracked
            .map(ToString::to_string)
            .or_else(|| declared().map(|object| format!("{} {}", object.kind, object.name)))
    }

    /// Whether `other` has changed, and its pass has not finished.
    pub fn is_unsettled(&self, other: &RelPath) -> bool {
        self.world.places.get(other).is_some_and(|place| place.settled_revision != place.revision)
    }

    fn is_wanted_somewhere(&self, path: &RelPath) -> bool {
        let liveness = |node: &str| {
            if node == self.settings.node_name { Liveness::Live } else { self.peers.liveness(node) }
        };
        self.world.ledger(path).is_some_and(|ledger| ledger.copies.wanted_by(liveness).next().is_some())
    }

    fn applies_here(&self, path: &RelPath) -> bool {
        let copies = self.world.ledger(path).map(|ledger| &ledger.copies);
        let local = self.world.manifest(path).map(|manifest| &manifest.checksum);
        let is_superseded = copies.is_some_and(|copies| {
            copies
                .nodes
                .get(&self.settings.node_name)
                .is_some_and(|copy| copy.checksum.as_ref() == local && !copies.holds_winner(copy))
        });
        !is_superseded && !self.is_on_hold(path) && !self.is_disabled(path)
    }

    fn is_on_hold(&self, path: &RelPath) -> bool {
        self.world.directory.skipped_by(path).is_some()
            || self.world.record(path).is_some_and(|record| record.suspended)
    }

    fn is_disabled(&self, path: &RelPath) -> bool {
        let name = self.world.places.get(path).and_then(|place| place.name.as_deref());
        disabled_by(&self.settings.disable, path, name.unwrap_or_default()).is_some()
    }
}
