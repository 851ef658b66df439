//! An object that no longer exists is struck from the record.

use manifestd_manifest::kinds;

use super::{Case, Rule};
use crate::{Deferral, Hold, OtherClaims, Verdict};

pub(super) const RULE: Rule = Rule { name: "Gone", is_wait: false, check };

fn check(case: &Case<'_>) -> Option<Verdict> {
    if case.live.exists {
        return None;
    }

    if !case.id.is(kinds::JOB) || case.owner.is_chart() {
        return Some(Verdict::Forget);
    }
    // The entry of a Job that has run and cleaned up is all that keeps it from running again.
    Some(match case.other_claims() {
        OtherClaims::Declared(other) => Verdict::Hold(Hold::JobMoves(other)),
        OtherClaims::None if super::not_quiet::is_early(case) => Verdict::Deferred(Deferral::NotQuiet),
        _ => Verdict::Forget,
    })
}

#[cfg(test)]
pub(super) fn examples() -> Vec<crate::fixtures::Example> {
    use crate::fixtures::*;
    vec![
        ("it is gone", file().absent().not_quiet(), "Forget"),
        ("a Job may yet move", file().of(job()).absent().not_quiet(), "Deferred(NotQuiet"),
        ("a Job moves", file().of(job()).absent().declared_by(other_file()), "Hold(JobMoves"),
        ("a Job has not moved", file().of(job()).absent(), "Forget"),
    ]
}
