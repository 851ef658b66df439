//! An object with the marks of another addon or release belongs to that one.

use super::{Case, Rule};
use crate::{Keep, OtherClaims, Signer, Verdict};

pub(super) const RULE: Rule = Rule { name: "Marked by another", is_wait: false, check };

fn check(case: &Case<'_>) -> Option<Verdict> {
    let Signer::Other(other) = &case.live.signer else { return None };
    if !case.owner.is_chart() {
        // What moves here from another file has that file's marks until it is first applied.
        return case.entry.digest.is_some().then_some(Verdict::Forget);
    }
    Some(match case.other_claims() {
        OtherClaims::Declared(heir) if heir.is_chart() => Verdict::HandedOver(heir),
        _ => Verdict::Keep(Keep::SignedBy(other.clone())),
    })
}

#[cfg(test)]
pub(super) fn examples() -> Vec<crate::fixtures::Example> {
    use crate::fixtures::*;
    vec![
        ("another addon", file().signed_by_another(), "Forget"),
        ("it was never applied", file().signed_by_another().entry(|it| it.digest = None), "Delete"),
        ("a stranger's release", release().signed_by_another(), "Keep(SignedBy"),
        (
            "one of the agent's releases",
            release().signed_by_another().declared_by(other_chart()),
            "HandedOver",
        ),
    ]
}
