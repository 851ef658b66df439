//! What a rule is, and the facts that it judges.

use manifestd_manifest::{ObjectId, kinds};

use crate::{
    Entry, GoesFirst, Hold, Index, Inventory, LiveFacts, OtherClaims, Owner, PrunePolicy, Purpose, Signer,
    Verdict,
};

/// One object that its owner no longer wants.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub index: &'a Index,
    pub owner: &'a Owner,
    pub id: &'a ObjectId,
    pub entry: &'a Entry,
    pub live: &'a LiveFacts,
    pub policy: &'a PrunePolicy,
    /// The deploy is over, or the object has waited for that long enough.
    pub is_quiet: bool,
    /// What the owner itself goes on having.
    pub staying: &'a Inventory,
    pub goes_first: &'a GoesFirst,
}

#[derive(Clone, Copy)]
pub(super) struct Rule {
    /// As the manual has it.
    #[cfg_attr(not(test), expect(dead_code))]
    pub(super) name: &'static str,
    /// It says that it is too early to judge, and nothing about the object.
    pub(super) is_wait: bool,
    pub(super) check: fn(&Case<'_>) -> Option<Verdict>,
}

impl Case<'_> {
    pub(super) fn other_claims(&self) -> OtherClaims {
        let may_be_in_another_release =
            if self.owner.is_chart() { self.live.signer != Signer::Owner } else { self.live.is_in_a_release };
        match self.index.other_claims(self.owner, self.id) {
            // A release's record still lists what was taken from it, so only its marks show that it has it.
            OtherClaims::Taken(other) if other.is_chart() && !may_be_in_another_release => {
                OtherClaims::Declared(other)
            }
            // The record of the file that it was taken from may be late. Had that one taken it back, it had signed it.
            OtherClaims::Taken(other) if !other.is_chart() && self.is_signed_since_taken() => {
                OtherClaims::Declared(other)
            }
            claims => claims,
        }
    }

    fn is_signed_since_taken(&self) -> bool {
        !self.owner.is_chart()
            && self.entry.taken_over
            && self.live.is_the_same
            && self.live.signer == Signer::Owner
    }

    /// What its annotations say about deleting it. The manifest's "false" counts even if it was never applied.
    pub(super) fn prune_mark(&self) -> Option<bool> {
        if self.entry.pinned { Some(false) } else { self.live.prune }
    }

    pub(super) fn is_overridden(&self, hold: &Hold) -> bool {
        let Some(order) = self.policy.order_for(self.id) else { return false };
        // Carrying out the order can itself bring about a doubt of the owner's, as when it removes a config.
        let is_own = matches!(hold, Hold::MightBeWanted(owner, _) if owner == self.owner);
        is_own || hold.lifted_by().is_some_and(|name| order.overrides.contains(&name))
    }

    /// Whether the owner goes as a whole, and this object has to wait for its turn.
    pub(super) fn goes_in_order(&self) -> bool {
        // Other drops wait for the config of a chart that stays, so that must not wait for them.
        let configures_another = self.id.is(kinds::HELM_CHART_CONFIG)
            && self.id.chart().is_some_and(|chart| !self.index.is_leaving(&chart));
        self.policy.is_removal && self.policy.purpose == Purpose::Prune && !configures_another
    }
}
