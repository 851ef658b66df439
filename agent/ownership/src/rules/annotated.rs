//! An object whose annotations ask for it is kept.

use super::{Case, Rule};
use crate::{Keep, Verdict};

pub(super) const RULE: Rule = Rule { name: "Annotated", is_wait: false, check };

fn check(case: &Case<'_>) -> Option<Verdict> {
    (case.prune_mark() == Some(false)).then(|| case.keep(Keep::Annotated))
}

#[cfg(test)]
pub(super) fn examples() -> Vec<crate::fixtures::Example> {
    use crate::fixtures::*;
    vec![
        ("on the live object", file().marked(false).ordered(), "Keep(Annotated"),
        ("only in its manifest", release().marked(true).entry(|it| it.pinned = true), "Keep(Annotated"),
        (
            "the operator took our mark off",
            file().marked(false).live(|it| it.signer = Signer::Nobody),
            "Forget",
        ),
    ]
}
