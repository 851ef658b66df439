//! An operator is removed only after the resources of its CRDs that are going, as it has to run their finalizers.

use super::{Case, Rule};
use crate::{Hold, Verdict};

pub(super) const RULE: Rule = Rule { name: "Resources", is_wait: false, check };

fn check(case: &Case<'_>) -> Option<Verdict> {
    if !case.goes_in_order() || case.goes_first.is_resource(case.id) {
        return None;
    }
    case.goes_first.resource.clone().map(|resource| Verdict::Hold(Hold::Resource(resource)))
}

#[cfg(test)]
pub(super) fn examples() -> Vec<crate::fixtures::Example> {
    use crate::fixtures::*;
    vec![
        ("the operator waits", release().removal().resource_goes_first().ordered(), "Hold(Resource"),
        ("its own resource goes ahead", release().of(widget()).removal().resource_goes_first(), "Delete"),
        ("an upgrade", release().resource_goes_first(), "Delete"),
    ]
}
