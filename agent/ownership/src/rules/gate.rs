//! Nothing is deleted until the owner's own change has applied.

use super::{Case, Rule};
use crate::{Deferral, PruneGate, Verdict};

pub(super) const RULE: Rule = Rule { name: "Own change", is_wait: true, check };

fn check(case: &Case<'_>) -> Option<Verdict> {
    match &case.policy.gate {
        PruneGate::Open => None,
        PruneGate::Soon => Some(Verdict::Deferred(Deferral::Changing)),
        PruneGate::Closed(hold) => Some(Verdict::Hold(hold.clone())),
    }
}

#[cfg(test)]
pub(super) fn examples() -> Vec<crate::fixtures::Example> {
    use crate::fixtures::*;
    vec![
        ("the file is broken", file().gate(PruneGate::Closed(Hold::FileBroken)).ordered(), "Hold(FileBroken"),
        ("it is being applied", file().gate(PruneGate::Soon), "Deferred(Changing"),
    ]
}
