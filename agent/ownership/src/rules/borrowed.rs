//! An object that someone else made is given back.

use super::{Case, Rule};
use crate::Verdict;

pub(super) const RULE: Rule = Rule { name: "Borrowed", is_wait: false, check };

fn check(case: &Case<'_>) -> Option<Verdict> {
    (case.live.is_borrowed && case.prune_mark() != Some(true)).then_some(Verdict::Disown)
}

#[cfg(test)]
pub(super) fn examples() -> Vec<crate::fixtures::Example> {
    use crate::fixtures::*;
    vec![
        ("by default", file().live(|it| it.is_borrowed = true), "Disown"),
        ("deleting it is allowed", file().live(|it| it.is_borrowed = true).marked(true), "Delete"),
    ]
}
