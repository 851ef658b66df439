//! The one list of reasons not to delete an object. The first rule that objects decides; if none does, it is deleted.
//!
//! Each rule is a file, with a table of examples. "What is held" in docs/reference/deleting.md lists the same rules.

mod annotated;
mod being_written;
mod borrowed;
mod case;
mod credentials;
mod declared;
mod dependents;
mod gate;
mod going_back;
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
mod way_out;

use manifestd_manifest::ObjectId;

pub use self::case::Case;
use self::case::Rule;
use super::{Entry, Hold, Index, Owner, PrunePolicy, Verdict};

const RULES: [Rule; 21] = [
    being_written::RULE,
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
    going_back::RULE,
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
    let going_back = going_back::hold(index, owner, id, entry, policy, false);
    trials.chain(going_back).chain(might_be_wanted::holds(index, owner, id, entry, policy.purpose)).collect()
}
