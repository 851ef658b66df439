//! A Namespace or CRD stays while any owner has an object in it or of it.

use manifestd_manifest::{Object, kinds};

use super::{Case, Rule};
use crate::{Hold, Verdict};

pub(super) const RULE: Rule = Rule { name: "Needed", is_wait: false, check };

fn check(case: &Case<'_>) -> Option<Verdict> {
    by(case).map(|dependent| Verdict::Hold(Hold::Needed(dependent)))
}

/// Something still tracked or declared that would go down with the object.
pub(super) fn by(case: &Case<'_>) -> Option<String> {
    let Case { index, id, live, .. } = *case;
    let is_namespace = id.is(kinds::NAMESPACE);
    if !is_namespace && !id.is(kinds::CRD) {
        return None;
    }
    let needs_it = |namespace: Option<&str>, group: &str, kind: &str| {
        if is_namespace {
            return namespace == Some(&id.name);
        }
        live.defines.as_ref().is_some_and(|defined| defined.0 == group && defined.1 == kind)
    };
    let tracked = index.tracked_by_others(case.owner).chain(case.staying.0.keys());
    if let Some(other) = tracked.filter(|it| needs_it(it.namespace.as_deref(), &it.group, &it.kind)).min() {
        return Some(other.to_string());
    }
    let lives_in_it = |object: &&Object| {
        let is_chart = is_namespace && object.is(kinds::HELM_CHART);
        needs_it(object.namespace.as_deref(), object.group(), &object.kind)
            || (is_chart && object.value()["spec"]["targetNamespace"] == *id.name)
    };
    index.declared().filter(lives_in_it).map(|object| format!("{} {}", object.kind, object.name)).min()
}

#[cfg(test)]
pub(super) fn examples() -> Vec<crate::fixtures::Example> {
    use crate::fixtures::*;
    vec![
        (
            "another owner has an object in it",
            file().of(namespace()).marked(true).ordered().other_has(other_chart(), claim()),
            "Hold(Needed",
        ),
        ("it keeps one itself", file().of(namespace()).marked(true).staying(claim()), "Hold(Needed"),
        (
            "a release has a resource",
            file().of(crd()).marked(true).other_has(other_chart(), widget()),
            "Hold(Needed",
        ),
        ("nobody has one", file().of(crd()).marked(true).other_has(other_chart(), claim()), "Delete"),
    ]
}
