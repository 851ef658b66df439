//! What the index says about the objects that a revision wants.

use serde_json::Value;

use super::refusal::{Refusal, RefusalReason};
use crate::helm::release::Item;
use crate::manifest::object_of;
use crate::objects::Signature;
use crate::ownership::{Entry, Index, Inventory, Owner, WriteAccess};

/// A chart's standing among the other owners.
#[derive(Clone, Copy)]
pub struct ReleaseAccess<'a> {
    pub index: &'a Index,
    pub owner: &'a Owner,
    /// What its release has now.
    pub recorded: &'a Inventory,
    pub take_ownership: bool,
    /// No deploy is under way.
    pub is_quiet: bool,
}

pub(super) enum Availability {
    /// No other owner stands in the way. The live object may still be a stranger's.
    Free,
    /// This owner has let go of it.
    Given(Owner),
    Withheld(RefusalReason),
}

impl ReleaseAccess<'_> {
    pub(super) fn to(&self, item: &Item) -> Availability {
        self.with_entry(item, self.recorded.0.get(&item.id))
    }

    fn with_entry(&self, item: &Item, own: Option<&Entry>) -> Availability {
        let object = object_of(&item.object).ok();
        match self.index.access(self.owner, &item.id, object.as_ref(), own) {
            WriteAccess::Own | WriteAccess::Share(_) => Availability::Free,
            // A borrower cannot give away what someone else made.
            WriteAccess::Take(_, entry) if entry.borrowed => Availability::Free,
            WriteAccess::Take(other, _) => Availability::Given(other),
            WriteAccess::TakeWhenQuiet(other) if self.is_quiet => Availability::Given(other),
            WriteAccess::TakeWhenQuiet(other) | WriteAccess::Undecided(other) => {
                Availability::Withheld(RefusalReason::AwaitsHandover(other))
            }
            WriteAccess::Clash(Owner::Chart(_), _) if self.take_ownership => Availability::Free,
            WriteAccess::Clash(first, dispute) => {
                Availability::Withheld(RefusalReason::Clash(first, dispute))
            }
        }
    }

    /// The release may have an object on record that another owner has had since, and has left as it marked it.
    pub(super) fn availability_of(&self, item: &Item, live: Option<&Value>) -> Availability {
        let had_it_last = |owner: &Owner| match (owner.chart(), live.map(Signature::release_of)) {
            (None, Some(None)) => true,
            (Some(chart), Some(Some(Signature::Release { name, .. }))) => name == chart.name,
            _ => false,
        };
        let availability = self.to(item);
        if let Availability::Given(giver) = &availability {
            // Another chart has taken it first, and its helm is about to write it.
            let first = self.index.charts_about_to_have(self.owner, &item.id).find(|it| had_it_last(it));
            if let Some(first) = first.filter(|first| *first != giver) {
                return Availability::Withheld(RefusalReason::AwaitsHandover(first.clone()));
            }
        }
        if !matches!(availability, Availability::Free) {
            return availability;
        }
        if let Some(former) = self.index.former_owners(self.owner, &item.id).find(|it| had_it_last(it)) {
            return Availability::Given(former.clone());
        }
        if self.has_lost(live)
            && let Availability::Given(giver) = self.with_entry(item, None)
            && had_it_last(&giver)
        {
            return Availability::Given(giver);
        }
        Availability::Free
    }

    /// Whether `live` has the marks of another chart's release. This one's record then gives it no right to that.
    fn has_lost(&self, live: Option<&Value>) -> bool {
        let Some(Signature::Release { name, .. }) = live.and_then(Signature::release_of) else {
            return false;
        };
        self.owner.chart().is_some_and(|own| own.name != name)
    }

    /// Those of `items` that another owner keeps.
    pub fn withheld(&self, items: &[Item]) -> Vec<Refusal> {
        let mut refusals = Vec::new();
        for item in items {
            if let Availability::Withheld(reason) = self.to(item) {
                refusals.push(Refusal::new(item, reason));
            }
        }
        refusals
    }
}
