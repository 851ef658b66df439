//! Whose an object is, when an owner is about to write it.

use std::collections::HashSet;

use manifestd_manifest::subject::ChartName;
use manifestd_manifest::{Object, ObjectId};

use super::Index;
use super::claims::Sight;
use crate::agreement::disagreement;
use crate::{Attempt, Entry, Owner, Reading};

/// What an owner may do with an object that it declares.
#[derive(Debug, Clone, PartialEq)]
pub enum WriteAccess {
    Own,
    /// The owner before it has let go.
    Take(Owner, Entry),
    /// The same, once the deploy is over: that chart is on its way out, unless it turns up in another file.
    TakeWhenQuiet(Owner),
    /// The first owner has just changed, and may be about to let go.
    Undecided(Owner),
    /// The first owner keeps it, and the two agree.
    Share(Owner),
    Clash(Owner, Dispute),
}

/// Why the first owner keeps an object from the second.
#[derive(Debug, Clone, PartialEq)]
pub enum Dispute {
    Declared,
    /// They could share it, but for this field.
    Field(String),
    /// The file may only be out of sight.
    Away {
        addon: String,
    },
}

/// A chart that only means to have an object, or has it in `crds/`, stands in nobody's way.
fn has(owner: &Owner, entry: &Entry) -> bool {
    !(entry.is_bundled() || owner.is_chart() && entry.pending)
}

/// Two can both hold an object when one borrows, or after a race, which the order of their names settles.
fn rank(owner: &Owner, entry: &Entry) -> u8 {
    match owner {
        Owner::File(_) if entry.borrowed || entry.uid.is_none() => 2,
        Owner::File(_) => 0,
        Owner::Chart(_) => 1,
    }
}

impl Index {
    /// Of two that want one object, the first keeps it. `own` is the entry that `who` has for it.
    pub fn access(
        &self,
        who: &Owner,
        id: &ObjectId,
        object: Option<&Object>,
        own: Option<&Entry>,
    ) -> WriteAccess {
        let keeps = |owner: &Owner, entry: &Entry| {
            let lets_go = entry.is_dropped() || self.is_offered(owner, who, id);
            let is_first = entry.uid.is_some() && own.is_none_or(|own| own.uid.is_none());
            self.owners
                .get(owner)
                .is_some_and(|it| (it.is_wanted && !lets_go) || (it.sight == Sight::Away && is_first))
        };
        let held = own.filter(|entry| !entry.is_dropped() && has(who, entry));
        let mut others: Vec<_> =
            self.holders(id).filter(|(other, entry)| *other != who && has(other, entry)).collect();
        others.sort_by_key(|(other, entry)| (other.is_chart(), rank(other, entry), *other));
        // Between two releases that both hold it, the marks on the object decide.
        let is_ahead = |other: &Owner, entry| {
            held.is_none_or(|own| {
                !(who.is_chart() && other.is_chart()) && (rank(other, entry), other) < (rank(who, own), who)
            })
        };
        let mut share = None;
        let mut leaving_chart = None;
        for (other, entry) in
            others.iter().filter(|(other, entry)| keeps(other, entry) && is_ahead(other, entry))
        {
            let theirs = self.declarers(id).find(|(declarer, _)| declarer == other).map(|(_, object)| object);
            // Without a declaration to compare with, nothing is shared that a file has taken over or is about to drop.
            let is_leaving = self.claims(other).is_some_and(|it| it.leaving.contains(id));
            let is_taken = entry.taken_over && !entry.borrowed && !other.is_chart();
            let may_differ = theirs.is_none() && (is_leaving || is_taken);
            let may_share =
                who.is_chart() != other.is_chart() && (held.is_some() || other.is_chart()) && !may_differ;
            let field = match (object, theirs) {
                (Some(ours), Some(theirs)) if may_share => disagreement(id, ours, theirs),
                _ => None,
            };
            let first = (*other).clone();
            if may_share && field.is_none() {
                share = Some(WriteAccess::Share(first));
            } else if let Some(chart) = other.chart().filter(|chart| self.is_leaving(chart)) {
                // Helm may be about to write the object.
                if self.has_unseen_change(chart) {
                    return WriteAccess::Undecided(first);
                }
                leaving_chart = Some(first);
                break;
            } else if self.may_let_go(other, theirs.is_some()) {
                return WriteAccess::Undecided(first);
            } else {
                return WriteAccess::Clash(first, self.dispute_with(other, field));
            }
        }
        if held.is_none() && !who.is_chart() {
            let applies_first =
                |other: &&Owner| *other < who && self.owners.get(other).is_some_and(|it| it.applies_here);
            if let Some(earlier) = self.declarers(id).map(|(other, _)| other).find(applies_first) {
                return WriteAccess::Clash(earlier.clone(), Dispute::Declared);
            }
        }
        if let Some(chart) = leaving_chart {
            return WriteAccess::TakeWhenQuiet(chart);
        }
        // A borrower inherits from a release that lets go.
        let may_take = |other: &Owner| held.is_none_or(|own| own.borrowed && other.is_chart());
        let formers = others.iter().filter(|(other, entry)| !keeps(other, entry) && may_take(other));
        // It may have gone from a file to a release since, whose fields the next file then has to inherit.
        let release = formers.clone().find(|(other, _)| other.is_chart() && !who.is_chart());
        let former = release.or(formers.clone().next());
        let take = former.map(|(other, entry)| WriteAccess::Take((*other).clone(), (*entry).clone()));
        share.or(take).unwrap_or(WriteAccess::Own)
    }

    fn dispute_with(&self, first: &Owner, field: Option<String>) -> Dispute {
        let away = self.claims(first).filter(|it| it.sight == Sight::Away && it.declared().is_empty());
        match away.and_then(|claims| claims.addon.clone()) {
            Some(addon) => Dispute::Away { addon },
            None => field.map_or(Dispute::Declared, Dispute::Field),
        }
    }

    /// The others that have had an object for their own, and have dropped it or are left behind.
    pub fn former_owners<'a>(
        &'a self,
        who: &'a Owner,
        id: &ObjectId,
    ) -> impl Iterator<Item = &'a Owner> + use<'a> {
        let has_let_go = move |(other, entry): &(&Owner, &Entry)| {
            *other != who && (entry.is_dropped() || self.is_left_behind(other)) && !entry.borrowed
        };
        self.holders(id).filter(has_let_go).map(|(other, _)| other)
    }

    /// Another chart whose release has the object on record, and means to keep it.
    pub fn rival_release(&self, who: &Owner, id: &ObjectId) -> Option<Owner> {
        let is_rival = |(other, entry): &(&Owner, &Entry)| {
            let keeps_it = !entry.pending && !entry.is_dropped() && !entry.is_bundled();
            other.is_chart() && *other != who && keeps_it && !self.is_left_behind(other)
        };
        self.holders(id).find(is_rival).map(|(other, _)| other.clone())
    }

    /// Whether it has yet to show if the present inputs of `chart` deploy.
    pub fn awaits_outcome(&self, chart: &ChartName) -> bool {
        matches!(self.reading(chart), Some(Reading::Unread | Reading::Undeployed(Attempt::UnderWay)))
    }

    /// The other charts whose deploy is under way, and is to bring them the object.
    pub fn charts_about_to_have<'a>(
        &'a self,
        who: &'a Owner,
        id: &ObjectId,
    ) -> impl Iterator<Item = &'a Owner> + use<'a> {
        let wanting = self
            .holders(id)
            .filter(move |(other, entry)| *other != who && entry.pending && !entry.is_bundled());
        wanting
            .map(|(other, _)| other)
            .filter(|other| other.chart().is_some_and(|chart| self.awaits_outcome(chart)))
    }

    /// Whether `owner` is a chart that came with a change which has gone back. It stays for what it has taken over.
    pub fn is_left_behind(&self, owner: &Owner) -> bool {
        owner.chart().is_some_and(|chart| self.is_leaving(chart)) && self.is_going_back(owner)
    }

    /// The other owner that is kept from an object of `who`.
    pub fn contender(&self, who: &Owner, id: &ObjectId) -> Option<Owner> {
        let declarers = self.declarers(id).map(|(other, object)| (other, Some(object)));
        let waiting = self
            .holders(id)
            .filter(|(other, entry)| other.is_chart() && entry.pending && !entry.is_bundled());
        let is_kept_off = |(other, object): &(&Owner, Option<&Object>)| {
            let Some(claims) = self.owners.get(other) else { return false };
            if *other == who || claims.is_unsettled || !(claims.applies_here || other.is_chart()) {
                return false;
            }
            let access = self.access(other, id, *object, claims.tracked.0.get(id));
            matches!(access, WriteAccess::Clash(first, _) | WriteAccess::Undecided(first) if first == *who)
        };
        let mut rivals = declarers.chain(waiting.map(|(other, _)| (other, None)));
        rivals.find(is_kept_off).map(|(other, _)| other.clone())
    }

    /// Whether `owner` has a change that no pass has finished with, and that may drop an object.
    fn may_let_go(&self, owner: &Owner, declares_it: bool) -> bool {
        let is_unsettled = |owner: &Owner| self.owners.get(owner).is_some_and(|it| it.is_unsettled);
        match owner {
            Owner::File(_) => !declares_it && is_unsettled(owner),
            Owner::Chart(chart) => {
                self.has_unseen_change(chart) || self.files_ahead_of(chart).any(is_unsettled)
            }
        }
    }

    /// Whether `giver` lets `taker` have an object that it has not dropped yet. Only charts that wait for each other
    /// do that, as the giver's deployed revision still uses the object.
    fn is_offered(&self, giver: &Owner, taker: &Owner, id: &ObjectId) -> bool {
        let would_drop = giver.chart().is_some_and(|chart| self.would_drop(chart, id));
        would_drop && taker.is_chart() && self.waits_for(giver, taker)
    }

    /// Whether `chart` wants an object of the chart `other`, or of one that waits for `other` in its turn.
    fn waits_for(&self, chart: &Owner, other: &Owner) -> bool {
        let (mut reached, mut unexplored) = (HashSet::new(), vec![chart]);
        while let Some(waiter) = unexplored.pop() {
            let tracked = self.claims(waiter).into_iter().flat_map(|claims| claims.tracked.0.iter());
            let holders = tracked.filter(|(_, entry)| entry.pending).flat_map(|(id, _)| self.holders(id));
            let keepers = holders.filter(|(owner, it)| owner.is_chart() && !it.pending && !it.is_dropped());
            unexplored.extend(keepers.map(|(keeper, _)| keeper).filter(|keeper| reached.insert(*keeper)));
        }
        reached.contains(other)
    }
}
