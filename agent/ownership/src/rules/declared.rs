//! An object that another owner declares waits for that one to take it.

use super::{Case, Rule};
use crate::{Hold, OtherClaims, Verdict};

pub(super) const RULE: Rule = Rule { name: "Declared", is_wait: false, check };

fn check(case: &Case<'_>) -> Option<Verdict> {
    let OtherClaims::Declared(other) = case.other_claims() else { return None };
    Some(Verdict::Hold(Hold::Declared(other)))
}

#[cfg(test)]
pub(super) fn examples() -> Vec<crate::fixtures::Example> {
    use crate::fixtures::*;
    vec![
        ("by a file", file().declared_by(other_file()), "Hold(Declared"),
        ("by a chart, against an order", file().declared_by(other_chart()).ordered(), "Hold(Declared"),
        ("by its own file again", file().declared_by(own_file()), "Hold(Declared"),
        (
            "in an uninstall that has begun",
            release().declared_by(other_file()).purpose(Purpose::Finish),
            "Hold(Declared",
        ),
    ]
}
