//! A file or chart is removed only after those that depend on it have deleted what they dropped.

use super::{Case, Rule};
use crate::{Hold, Verdict};

pub(super) const RULE: Rule = Rule { name: "Dependents", is_wait: false, check };

fn check(case: &Case<'_>) -> Option<Verdict> {
    if !case.goes_in_order() {
        return None;
    }
    let (owner, id) = case.goes_first.dependent.clone()?;
    Some(Verdict::Hold(Hold::Dependent(owner, id)))
}

#[cfg(test)]
pub(super) fn examples() -> Vec<crate::fixtures::Example> {
    use crate::fixtures::*;
    vec![
        ("both are removed", file().removal().dependent_goes_first().ordered(), "Hold(Dependent"),
        (
            "the config of a chart that stays",
            file().of(config("other")).removal().dependent_goes_first(),
            "Delete",
        ),
        ("it only drops an object", file().dependent_goes_first(), "Delete"),
        (
            "its namespace is being deleted",
            release().removal().dependent_goes_first().purpose(Purpose::Finish),
            "Delete",
        ),
    ]
}
