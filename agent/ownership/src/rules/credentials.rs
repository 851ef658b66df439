//! A volume that stays is of no use without the password that a chart generated for it.

use super::{Case, Rule};
use crate::{Credentials, Keep, Verdict};

pub(super) const RULE: Rule = Rule { name: "Credentials", is_wait: false, check };

fn check(case: &Case<'_>) -> Option<Verdict> {
    let claim_stays = match case.entry.credentials? {
        Credentials::OwnClaim => !case.policy.includes_protected,
        Credentials::LastingClaim => true,
    };
    (claim_stays && case.prune_mark() != Some(true)).then_some(Verdict::Keep(Keep::Credentials))
}

#[cfg(test)]
pub(super) fn examples() -> Vec<crate::fixtures::Example> {
    use crate::fixtures::*;
    vec![
        ("the claim is kept", release().credentials(Credentials::OwnClaim).ordered(), "Keep(Credentials"),
        ("the claim goes too", release().credentials(Credentials::OwnClaim).including_protected(), "Delete"),
        (
            "a StatefulSet leaves its claims",
            release().credentials(Credentials::LastingClaim).including_protected(),
            "Keep(Credentials",
        ),
        ("the Secret allows it", release().credentials(Credentials::LastingClaim).marked(true), "Delete"),
    ]
}
