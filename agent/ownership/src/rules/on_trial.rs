//! A change that may be taken back deletes nothing, be it of a file or of its charts.

use super::{Case, Rule};
use crate::{Hold, Purpose, Verdict};

pub(super) const RULE: Rule = Rule { name: "On trial", is_wait: true, check };

fn check(case: &Case<'_>) -> Option<Verdict> {
    if case.policy.purpose != Purpose::Prune {
        return None;
    }
    let mut holds = case.policy.trials.iter().cloned().map(Hold::OnTrial);
    holds.find(|hold| !case.is_overridden(hold)).map(Verdict::Hold)
}

#[cfg(test)]
pub(super) fn examples() -> Vec<crate::fixtures::Example> {
    use crate::fixtures::*;
    vec![
        ("a file", file().on_trial(), "Hold(OnTrial"),
        ("a release", release().on_trial(), "Hold(OnTrial"),
        ("the order has seen it", file().on_trial().ordered(), "Delete"),
        ("it began after the order", file().ordered().on_trial(), "Hold(OnTrial"),
        ("a renamed object needs its place", file().on_trial().purpose(Purpose::Free), "Delete"),
    ]
}
