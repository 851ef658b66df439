//! Nothing is deleted while a deploy is going on, as the next file may declare it.

use super::{Case, Rule};
use crate::{Deferral, Purpose, Verdict};

pub(super) const RULE: Rule = Rule { name: "Not quiet", is_wait: true, check };

fn check(case: &Case<'_>) -> Option<Verdict> {
    is_early(case).then_some(Verdict::Deferred(Deferral::NotQuiet))
}

pub(super) fn is_early(case: &Case<'_>) -> bool {
    let is_urgent = matches!(case.policy.purpose, Purpose::Recover | Purpose::Finish);
    !case.is_quiet && !is_urgent && case.policy.order_for(case.id).is_none()
}

#[cfg(test)]
pub(super) fn examples() -> Vec<crate::fixtures::Example> {
    use crate::fixtures::*;
    vec![
        ("a deploy is going on", file().not_quiet(), "Deferred(NotQuiet"),
        ("the operator has confirmed it", file().not_quiet().ordered(), "Delete"),
        ("the order is for another object", file().not_quiet().ordered().of(job()), "Deferred(NotQuiet"),
        (
            "an order for all, of an owner that stays",
            release().not_quiet().ordered_all(),
            "Deferred(NotQuiet",
        ),
        ("an order for all, in an uninstall", release().not_quiet().ordered_all().removal(), "Delete"),
        ("a recovery", release().not_quiet().purpose(Purpose::Recover), "Delete"),
        ("a file keeps it anyway", file().not_quiet().of(claim()), "Keep(Protected"),
        ("a release waits for what it keeps", release().not_quiet().of(claim()), "Deferred(NotQuiet"),
    ]
}
