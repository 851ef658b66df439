//! A kind whose deletion takes data or other objects along is kept.

use super::{Case, Rule};
use crate::{Keep, Verdict};

pub(super) const RULE: Rule = Rule { name: "Protected", is_wait: false, check };

fn check(case: &Case<'_>) -> Option<Verdict> {
    let is_allowed = case.prune_mark() == Some(true) || case.policy.includes_protected;
    (case.id.is_protected() && !is_allowed).then(|| case.keep(Keep::Protected))
}

#[cfg(test)]
pub(super) fn examples() -> Vec<crate::fixtures::Example> {
    use crate::fixtures::*;
    vec![
        ("against an order", file().of(claim()).ordered(), "Keep(Protected"),
        ("in a recovery", release().of(claim()).purpose(Purpose::Recover), "Keep(Protected"),
        ("the object allows it", file().of(claim()).marked(true), "Delete"),
        ("the chart allows it", release().of(claim()).including_protected(), "Delete"),
        (
            "the operator took our mark off",
            file().of(namespace()).live(|it| it.signer = Signer::Nobody),
            "Forget",
        ),
    ]
}
