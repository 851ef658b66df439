//! An object that someone made anew under the same name is not the one that was dropped.

use super::{Case, Rule};
use crate::Verdict;

pub(super) const RULE: Rule = Rule { name: "Not the same", is_wait: false, check };

fn check(case: &Case<'_>) -> Option<Verdict> {
    (!case.live.is_the_same).then_some(Verdict::Forget)
}

#[cfg(test)]
pub(super) fn examples() -> Vec<crate::fixtures::Example> {
    use crate::fixtures::*;
    vec![
        ("of a file", file().live(|it| it.is_the_same = false), "Forget"),
        ("of a release", release().live(|it| it.is_the_same = false).ordered(), "Forget"),
    ]
}
