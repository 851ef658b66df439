//! An annotation that cannot be understood may be meant to keep the object.

use super::{Case, Rule};
use crate::{Keep, Verdict};

pub(super) const RULE: Rule = Rule { name: "Unclear annotations", is_wait: false, check };

fn check(case: &Case<'_>) -> Option<Verdict> {
    case.live.unclear.clone().map(|cause| Verdict::Keep(Keep::UnclearAnnotations(cause)))
}

#[cfg(test)]
pub(super) fn examples() -> Vec<crate::fixtures::Example> {
    use crate::fixtures::*;
    vec![(
        "an invalid value",
        file().live(|it| it.unclear = Some("invalid".into())).ordered(),
        "Keep(Unclear",
    )]
}
