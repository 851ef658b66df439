//! The one list of reasons not to delete an object. The first rule that objects decides; if none does, it is deleted.
//!
//! Each rule is a file, with a table of examples. "Rules for deleting" in docs/manifests.md lists the same rules.

mod annotated;
mod borrowed;
mod credentials;
mod declared;
mod dependents;
mod gate;
mod gone;
mod might_be_wanted;
mod needed;
mod not_quiet;
mod not_the_same;
mod on_trial;
mod protected;
mod resources;
mod signed_by_another;
mod taken;
mod terminating;
#[cfg(test)]
mod tests;
mod unclear_annotations;
mod unread;

use manifestd_manifest::{ObjectId, kinds};

use crate::{
    Entry, GoesFirst, Hold, Index, Inventory, Keep, LiveFacts, OtherClaims, Owner, PrunePolicy, Purpose,
    Signer, Verdict, WayOut,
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
struct Rule {
    /// As the manual has it.
    #[cfg_attr(not(test), expect(dead_code))]
    name: &'static str,
    /// It says that it is too early to judge, and nothing about the object.
    is_wait: bool,
    check: fn(&Case<'_>) -> Option<Verdict>,
}

const RULES: [Rule; 19] = [
    // It is not this owner's to delete.
    gone::RULE,
    taken::RULE,
    not_the_same::RULE,
    signed_by_another::RULE,
    terminating::RULE,
    declared::RULE,
    unclear_annotations::RULE,
    // It is too early to tell.
    gate::RULE,
    on_trial::RULE,
    not_quiet::RULE,
    might_be_wanted::RULE,
    unread::RULE,
    // It stays for what it is.
    borrowed::RULE,
    annotated::RULE,
    protected::RULE,
    credentials::RULE,
    // Something else has to go first.
    needed::RULE,
    dependents::RULE,
    resources::RULE,
];

pub fn decide(case: &Case<'_>) -> Verdict {
    decide_by(&RULES, case)
}

fn decide_by(rules: &[Rule], case: &Case<'_>) -> Verdict {
    let check = |rule: &Rule| (rule.check)(case);
    let in_the_end = rules.iter().filter(|rule| !rule.is_wait).find_map(check).unwrap_or(Verdict::Delete);
    // A file goes on tracking what it keeps, so that needs no wait. A release forgets it, and must not do so before the
    // next owner has arrived.
    if !case.owner.is_chart() && matches!(in_the_end, Verdict::Keep(_) | Verdict::Forget) {
        return in_the_end;
    }
    rules.iter().find_map(check).unwrap_or(Verdict::Delete)
}

/// All the holds on an object that an order could lift, for the operator to confirm.
pub fn overridable_holds(
    index: &Index,
    owner: &Owner,
    id: &ObjectId,
    entry: &Entry,
    policy: &PrunePolicy,
) -> Vec<Hold> {
    let trials = policy.trials.iter().cloned().map(Hold::OnTrial);
    trials.chain(might_be_wanted::holds(index, owner, id, entry, policy.purpose)).collect()
}

impl Case<'_> {
    fn other_claims(&self) -> OtherClaims {
        self.index.other_claims(self.owner, self.id)
    }

    /// What its annotations say about deleting it. The manifest's "false" counts even if it was never applied.
    fn prune_mark(&self) -> Option<bool> {
        if self.entry.pinned { Some(false) } else { self.live.prune }
    }

    fn is_overridden(&self, hold: &Hold) -> bool {
        let Some(order) = self.policy.order_for(self.id) else { return false };
        // Carrying out the order can itself bring about a doubt of the owner's, as when it removes a config.
        let is_own = matches!(hold, Hold::MightBeWanted(owner, _) if owner == self.owner);
        is_own || hold.lifted_by().is_some_and(|name| order.overrides.contains(&name))
    }

    /// Whether the owner goes as a whole, and this object has to wait for its turn.
    fn goes_in_order(&self) -> bool {
        // Other drops wait for the config of a chart that stays, so that must not wait for them.
        let configures_another = self.id.is(kinds::HELM_CHART_CONFIG)
            && self.id.chart().is_some_and(|chart| !self.index.is_leaving(&chart));
        self.policy.is_removal && self.policy.purpose == Purpose::Prune && !configures_another
    }

    fn keep(&self, why: fn(WayOut) -> Keep) -> Verdict {
        let is_tracked = !self.owner.is_chart();
        // The operator took the mark off, as the way out says.
        if is_tracked && self.live.signer == Signer::Nobody && self.entry.digest.is_some() {
            return Verdict::Forget;
        }
        let in_use = match needed::by(self) {
            Some(dependent) => Some(format!("{dependent} needs it")),
            None if self.id.is(kinds::NAMESPACE) => Some("others may have objects in it".into()),
            None => None,
        };
        Verdict::Keep(why(WayOut { is_tracked, in_use }))
    }
}
