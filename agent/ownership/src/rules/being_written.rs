//! What is seen of an object says nothing while another server's write to it may still be on its way.

use super::{Case, Rule};
use crate::{Deferral, Verdict};

pub(super) const RULE: Rule = Rule { name: "Being written", is_wait: false, check };

fn check(case: &Case<'_>) -> Option<Verdict> {
    let may_still_land =
        case.entry.pending && case.policy.has_other_writers && super::not_quiet::is_early(case);
    may_still_land.then_some(Verdict::Deferred(Deferral::NotQuiet))
}

#[cfg(test)]
pub(super) fn examples() -> Vec<crate::fixtures::Example> {
    use crate::fixtures::*;
    vec![
        ("it was about to be made", file().absent().half_written().not_quiet(), "Deferred(NotQuiet"),
        ("and has not been", file().absent().half_written(), "Forget"),
        (
            "it was about to be taken over",
            file().signed_by_another().half_written().not_quiet(),
            "Deferred(NotQuiet",
        ),
    ]
}
