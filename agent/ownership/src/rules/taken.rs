//! An object that another owner has is left to that one.

use super::{Case, Rule};
use crate::{OtherClaims, Signer, Verdict};

pub(super) const RULE: Rule = Rule { name: "Taken", is_wait: false, check };

fn check(case: &Case<'_>) -> Option<Verdict> {
    let OtherClaims::Taken(other) = case.other_claims() else { return None };
    let has_our_marks = case.live.is_the_same && case.live.signer == Signer::Owner;
    Some(if has_our_marks { Verdict::Disown } else { Verdict::HandedOver(other) })
}

#[cfg(test)]
pub(super) fn examples() -> Vec<crate::fixtures::Example> {
    use crate::fixtures::*;
    vec![
        ("it still has our marks", file().taken_by(other_file()), "Disown"),
        (
            "we took it from that file",
            file().taken_by(other_file()).entry(|it| it.taken_over = true),
            "Hold(Declared",
        ),
        ("it has the new marks", file().taken_by(other_file()).signed_by_another(), "HandedOver"),
        ("a release has it", file().taken_by(other_chart()).live(|it| it.is_in_a_release = true), "Disown"),
        ("a release only lists it", file().taken_by(other_chart()), "Hold(Declared"),
        ("and another release has had it since", release().taken_by(other_chart()), "Hold(Declared"),
        ("an order changes nothing", release().taken_by(other_file()).ordered(), "Disown"),
    ]
}
