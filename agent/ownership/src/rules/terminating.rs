//! An object is deleted only once.

use super::{Case, Rule};
use crate::Verdict;

pub(super) const RULE: Rule = Rule { name: "Being deleted", is_wait: false, check };

fn check(case: &Case<'_>) -> Option<Verdict> {
    case.live.terminating.clone().map(Verdict::Terminating)
}

#[cfg(test)]
pub(super) fn examples() -> Vec<crate::fixtures::Example> {
    use crate::fixtures::*;
    vec![(
        "a finalizer holds it",
        file().live(|it| it.terminating = Some("being deleted".into())),
        "Terminating",
    )]
}
