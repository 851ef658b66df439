//! Who has, wants or might want each object. Each owner enters its [`Claims`], and all questions are derived from those.

mod access;
mod charts;
mod claims;
mod coverage;
mod dependents;
mod reading;
mod tables;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use manifestd_manifest::{Object, ObjectId};

pub use self::access::{Dispute, WriteAccess};
pub use self::claims::{Claims, OtherClaims, Sight};
pub use self::reading::{Reading, Ticket};
pub use self::tables::{Index, Listing, News};
use super::{Entry, Owner};

impl Index {
    /// For where there are no other owners, as in a Job.
    pub fn complete() -> Self {
        let mut index = Self::default();
        index.set_listed(Listing::Addons, true);
        index.set_listed(Listing::HelmCharts, true);
        index
    }

    /// As it would be once every pass under way had ended.
    pub fn settled(&self) -> Self {
        let mut index = Self { listed: Self::complete().listed, ..self.clone() };
        for claims in index.owners.values_mut() {
            claims.is_unsettled = false;
        }
        index.settle_charts();
        index
    }

    pub fn take_news(&mut self) -> News {
        std::mem::take(&mut self.news)
    }

    pub fn set_listed(&mut self, kind: Listing, is_listed: bool) {
        if is_listed {
            self.ever_listed.insert(kind);
            self.news.is_any |= self.listed.insert(kind);
        } else {
            self.listed.remove(&kind);
        }
    }

    /// Whether its watch is running.
    pub fn is_listed(&self, kind: Listing) -> bool {
        self.listed.contains(&kind)
    }

    pub fn was_listed(&self, kind: Listing) -> bool {
        self.ever_listed.contains(&kind)
    }

    pub(crate) fn unlisted(&self) -> Option<Listing> {
        [Listing::Addons, Listing::HelmCharts].into_iter().find(|kind| !self.listed.contains(kind))
    }

    pub fn set(&mut self, owner: &Owner, mut new: Claims) {
        if let Some(wants) = owner.chart().and_then(|chart| self.wants_of_chart(chart, new.declared())) {
            new.wants = wants;
        }
        let old = self.owners.remove(owner).unwrap_or_else(Claims::none);
        let redeclared = self.enter_declarations(owner, &old, &new);
        let mut touched = self.enter_holders(owner, &old, &new);
        touched.extend(redeclared.iter().cloned());
        let new_inputs = self.enter_readers(owner, &old, &new);
        let has_settled = old.is_unsettled && !new.is_unsettled;
        if has_settled {
            // The owner's pass has ended, so wake the owners that it clashes with.
            let wanted = new.declared().iter().flat_map(ObjectId::in_either_scope);
            touched
                .extend(wanted.filter(|id| !new.tracked.0.contains_key(id) && self.holders.contains_key(id)));
        }
        if (old.sight == Sight::Away) != (new.sight == Sight::Away) {
            touched.extend(new.tracked.0.keys().cloned());
        }
        let summary = |claims: &Claims| {
            let flags = [claims.keeps_all, claims.has_bid, claims.is_going_back];
            (flags, claims.sight, claims.trials.len(), claims.leaving.len())
        };
        self.news.is_any |= has_settled
            || !touched.is_empty()
            || summary(&old) != summary(&new)
            || old.backers != new.backers;

        if new.wants.doubts().is_empty() {
            self.unknown.remove(owner);
        } else {
            self.unknown.insert(owner.clone());
        }
        let (tracked, doubts) = (new.tracked.clone(), new.wants.doubts().to_vec());
        // The file may have changed while this node was away, and so before the index knew of the Addons.
        let mut late = Vec::new();
        if new.is_catching_up {
            late.extend(new.declared().iter().flat_map(ObjectId::in_either_scope));
        }
        if !new.is_empty() {
            self.owners.insert(owner.clone(), new);
        }

        let mut concerned = BTreeSet::new();
        for id in &touched {
            concerned.extend(self.declarers(id).map(|(other, _)| other.clone()));
            concerned.extend(self.holders(id).map(|(other, _)| other.clone()));
        }
        concerned.remove(owner);
        self.news.concerned.extend(concerned);
        self.note_doubts(owner, old.wants.doubts(), &doubts);
        self.note_new_inputs(&new_inputs);
        if !owner.is_chart() {
            self.note_written_inputs(&old.tracked, &tracked);
            if self.was_listed(Listing::Addons) {
                self.note_catching_up(owner, &redeclared);
            }
            self.note_catching_up(owner, &late);
        }
    }

    /// Returns the objects whose declaration has changed.
    fn enter_declarations(&mut self, owner: &Owner, old: &Claims, new: &Claims) -> Vec<ObjectId> {
        let (old, new) = (old.declared(), new.declared());
        if Arc::ptr_eq(old, new) {
            return Vec::new();
        }
        for id in old.iter().flat_map(ObjectId::in_either_scope) {
            let declarers = self.declarers.entry(id.clone()).or_default();
            declarers.retain(|(declarer, _)| declarer != owner);
            if declarers.is_empty() {
                self.declarers.remove(&id);
            }
        }
        for (position, object) in new.iter().enumerate() {
            for id in ObjectId::in_either_scope(object) {
                let declarers = self.declarers.entry(id).or_insert_with(|| Vec::with_capacity(1));
                if let Err(at) = declarers.binary_search_by(|(declarer, _)| declarer.cmp(owner)) {
                    declarers.insert(at, (owner.clone(), position));
                }
            }
        }
        let digests = |objects: &[Object]| objects.iter().map(|it| it.digest).collect::<HashSet<_>>();
        let (before, after) = (digests(old), digests(new));
        let changed = old.iter().chain(new.iter());
        let changed = changed.filter(|it| before.contains(&it.digest) != after.contains(&it.digest));
        changed.flat_map(ObjectId::in_either_scope).collect()
    }

    /// Returns the objects whose entry has changed in a way that other owners go by.
    fn enter_holders(&mut self, owner: &Owner, old: &Claims, new: &Claims) -> Vec<ObjectId> {
        let standing = |claims: &Claims, id| {
            let entry: &Entry = claims.tracked.0.get(id)?;
            Some((entry.is_dropped(), entry.pending, entry.borrowed, claims.is_wanted))
        };
        let added = new.tracked.0.keys().filter(|id| !old.tracked.0.contains_key(id));
        let mut touched = Vec::new();
        for id in old.tracked.0.keys().chain(added) {
            if standing(old, id) == standing(new, id) {
                let awaits = |claims: &Claims| claims.tracked.0.get(id).map(|entry| entry.awaits().len());
                self.news.is_any |= awaits(old) != awaits(new);
                continue;
            }
            let holders = self.holders.entry(id.clone()).or_insert_with(|| Vec::with_capacity(1));
            holders.retain(|holder| holder != owner);
            if new.tracked.0.contains_key(id) {
                holders.push(owner.clone());
            }
            if holders.is_empty() {
                self.holders.remove(id);
            }
            touched.push(id.clone());
        }
        touched
    }

    /// Returns the objects that a chart has begun to read.
    fn enter_readers(&mut self, owner: &Owner, old: &Claims, new: &Claims) -> Vec<ObjectId> {
        let Owner::Chart(chart) = owner else { return Vec::new() };
        for id in &old.inputs {
            let readers = self.readers.entry(id.clone()).or_default();
            readers.remove(chart);
            if readers.is_empty() {
                self.readers.remove(id);
            }
        }
        for id in &new.inputs {
            self.readers.entry(id.clone()).or_default().insert(chart.clone());
        }
        new.inputs.iter().filter(|id| !old.inputs.contains(id)).cloned().collect()
    }

    pub fn claims(&self, owner: &Owner) -> Option<&Claims> {
        self.owners.get(owner)
    }

    pub fn declarers<'a>(&'a self, id: &ObjectId) -> impl Iterator<Item = (&'a Owner, &'a Object)> + use<'a> {
        let declarers = self.declarers.get(id).into_iter().flatten();
        declarers.filter_map(|(owner, at)| Some((owner, self.owners.get(owner)?.declared().get(*at)?)))
    }

    pub fn holders<'a>(&'a self, id: &ObjectId) -> impl Iterator<Item = (&'a Owner, &'a Entry)> + use<'a> {
        self.holders.get_key_value(id).into_iter().flat_map(move |(id, holders)| {
            holders.iter().filter_map(move |owner| Some((owner, self.owners.get(owner)?.tracked.0.get(id)?)))
        })
    }

    /// The objects that anyone but `who` has on record.
    pub fn tracked_by_others(&self, who: &Owner) -> impl Iterator<Item = &ObjectId> {
        let others = self.holders.iter().filter(move |(_, owners)| owners.iter().any(|owner| owner != who));
        others.map(|(id, _)| id)
    }

    pub fn dropped_by_others(&self, who: &Owner) -> impl Iterator<Item = &ObjectId> {
        let others = self.owners.iter().filter(move |(owner, _)| *owner != who);
        others.flat_map(|(_, claims)| claims.tracked.dropped().map(|(id, _)| id))
    }

    /// Every object that anyone declares.
    pub(crate) fn declared(&self) -> impl Iterator<Item = &Object> {
        self.owners.values().flat_map(|claims| claims.declared().iter())
    }

    /// Who else has or declares an object that `who` has dropped.
    pub fn other_claims(&self, who: &Owner, id: &ObjectId) -> OtherClaims {
        let wanting = || self.holders(id).filter(|(other, entry)| *other != who && !entry.is_dropped());
        // One who borrows from a release has yet to inherit from it.
        let has_taken = |entry: &Entry| !(entry.pending || entry.borrowed && who.is_chart());
        if let Some((other, _)) = wanting().find(|(_, entry)| has_taken(entry)) {
            return OtherClaims::Taken(other.clone());
        }
        // A file may have got it back since. A release goes on declaring what its last revision had.
        let declarers = self.declarers(id).map(|(other, _)| other);
        let declarers = declarers.filter(|other| *other != who || !who.is_chart());
        let next = wanting().map(|(other, _)| other).chain(declarers).next();
        next.cloned().map_or(OtherClaims::None, OtherClaims::Declared)
    }
}
