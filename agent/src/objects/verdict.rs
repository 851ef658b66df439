//! The one decision on deleting: for a prune, a Helm upgrade, an uninstall and `diff`. Pure.

use serde_json::Value;

use super::Entry;
use super::adopt::{has_new_owner, is_handed_back, is_ours};
use super::index::OtherClaims;
use super::marks::{self, Signature};
use crate::cluster::fields::{self, Managed};
use crate::manifest::{Directives, ObjectId, kinds};
use crate::owner::Owner;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    /// It is gone, or no longer this owner's.
    Forget,
    HandedOver(Owner),
    /// Take the marks off, and leave it to whoever else has it.
    Disown,
    /// For as long as the object is as it is. With the reason and the way out.
    Keep(String),
    /// For a reason outside the object, which can pass.
    Hold(String),
    /// Its deletion is under way.
    Terminating(String),
    /// It goes once the deploy is over.
    Deferred,
    Delete,
}

/// What the owner itself says about deleting.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum PruneGate {
    Granted,
    /// The operator ran `manifestd prune`: nothing is kept on a mere possibility, or for a moment.
    Ordered,
    /// Something is under way that ends by itself.
    Soon,
    Withheld(String),
}

#[derive(Debug, Clone)]
pub struct PrunePolicy {
    pub gate: PruneGate,
    /// The owner allows it for protected kinds too.
    pub includes_protected: bool,
}

/// What counts of a live object. Small enough to keep until the object changes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LiveFacts {
    /// It is the object that the owner wrote.
    is_the_same: bool,
    signature: Option<Signature>,
    is_borrowed: bool,
    terminating: Option<String>,
    prune: Result<Option<bool>, String>,
    /// The group and kind that a CRD defines.
    pub defines: (Value, Value),
}

/// Whether annotations allow deleting, forbid it, say nothing, or cannot be understood.
pub fn prune_mark(object: &Value) -> Result<Option<bool>, String> {
    // An uninstall by Helm deletes nothing that has this annotation, whatever its value.
    match fields::annotation(object, "helm.sh/resource-policy") {
        Some(_) => Ok(Some(false)),
        None => Ok(Directives::read(&object["metadata"])?.prune),
    }
}

impl LiveFacts {
    pub fn of(live: &Value, owner: &Signature, entry: &Entry) -> Self {
        let signature = owner.found_on(live);
        let is_signed = signature.as_ref() == Some(owner);
        // Marks can be copied. For a file they count only after a write whose answer was lost.
        let is_the_same = match owner {
            Signature::Release { .. } => signature.is_some(),
            Signature::Addon(_) => {
                entry.uid.as_deref() == Some(fields::uid(live))
                    || (entry.pending && is_signed && Managed::all(live).any(is_ours))
            }
        };
        let is_borrowed =
            entry.borrowed || fields::annotation(live, marks::BORROWED).is_some() || has_new_owner(live);
        let is_k3ss = is_handed_back(live);
        Self {
            is_the_same,
            signature,
            is_borrowed: (is_borrowed || is_k3ss) && !owner.is_release(),
            terminating: fields::is_terminating(live).then(|| awaiting(live)),
            prune: if is_k3ss { Ok(None) } else { prune_mark(live) },
            defines: (live["spec"]["group"].clone(), live["spec"]["names"]["kind"].clone()),
        }
    }
}

/// One object that its owner no longer wants.
pub struct Case<'a> {
    pub owner: &'a Signature,
    pub id: &'a ObjectId,
    pub entry: &'a Entry,
    pub facts: &'a LiveFacts,
    pub other_claims: OtherClaims,
    /// Something that is still wanted, and would go down with this Namespace or CRD.
    pub dependent: Option<String>,
    pub policy: &'a PrunePolicy,
}

pub fn verdict(Case { owner, id, entry, facts, other_claims, dependent, policy }: Case<'_>) -> Verdict {
    let signer = facts.signature.as_ref();
    let prune = facts.prune.clone().map(|prune| if entry.pinned { Some(false) } else { prune });
    // Deleting one of these takes along all that is in it.
    let use_of_it = dependent.as_ref().map(|dependent| format!("{dependent} needs it"));
    let use_of_it = use_of_it.or(id.is(kinds::NAMESPACE).then(|| "others may have objects in it".into()));
    let keep = |why: &str| match (owner, &use_of_it) {
        (Signature::Release { .. }, Some(use_of_it)) => {
            Verdict::Keep(format!("kept, as {why}, and {use_of_it}"))
        }
        (Signature::Release { .. }, None) => Verdict::Keep(format!("kept, as {why}; delete it by hand")),
        // The operator took the mark off, as the advice below says.
        _ if signer.is_none() && entry.digest.is_some() => Verdict::Forget,
        (_, Some(use_of_it)) => Verdict::Keep(format!(
            "kept, as {why}, and {use_of_it}; remove its annotation {} to forget it",
            marks::ADDON
        )),
        (_, None) => Verdict::Keep(format!(
            "kept, as {why}; delete it yourself, or remove its annotation {} to forget it",
            marks::ADDON
        )),
    };
    let hold = |why: String| Verdict::Hold(format!("not pruned{why}"));
    let if_free = match (&other_claims, signer, prune) {
        (OtherClaims::Taken(_), ..) if facts.is_the_same && signer == Some(owner) => return Verdict::Disown,
        (OtherClaims::Taken(other), ..) => return Verdict::HandedOver(other.clone()),
        _ if !facts.is_the_same => return Verdict::Forget,
        (OtherClaims::Declared(heir), Some(other), _)
            if other != owner && owner.is_release() && heir.is_chart() =>
        {
            return Verdict::HandedOver(heir.clone());
        }
        (_, Some(other), _) if other != owner && owner.is_release() => {
            return Verdict::Keep(format!("kept, as {other} has it now"));
        }
        (_, Some(other), _) if other != owner && entry.digest.is_some() => return Verdict::Forget,
        _ if let Some(what) = &facts.terminating => return Verdict::Terminating(what.clone()),
        (OtherClaims::Declared(other), ..) => {
            return hold(format!(": {other} declares it, and takes it over once that applies"));
        }
        (.., Err(cause)) => return Verdict::Keep(format!("kept, as its annotations are unclear: {cause}")),
        (.., Ok(Some(true))) => Verdict::Delete,
        _ if facts.is_borrowed => Verdict::Disown,
        (.., Ok(Some(false))) => keep("its annotation asks for that"),
        _ if id.is_protected() && !policy.includes_protected => {
            keep("its kind is protected unless it has manifestd.io/prune: \"true\"")
        }
        _ => Verdict::Delete,
    };
    // What stays in any case waits as well, or it would be let go of before its next owner has arrived.
    match (&policy.gate, other_claims, dependent) {
        _ if !owner.is_release() && matches!(if_free, Verdict::Keep(_) | Verdict::Forget) => if_free,
        (PruneGate::Withheld(why), ..) => hold(format!(": {why}")),
        (PruneGate::Soon, ..) => Verdict::Deferred,
        (PruneGate::Granted, OtherClaims::Possible(cause), _) => {
            hold(format!(" while {cause}; `manifestd prune` overrides that"))
        }
        (.., Some(dependent)) if if_free == Verdict::Delete => hold(format!(" while {dependent} needs it")),
        _ => if_free,
    }
}

pub fn awaiting(live: &Value) -> String {
    match crate::text::some_of(fields::finalizers(live), 3) {
        names if names.is_empty() => "being deleted".into(),
        names => format!("being deleted, once {} lets go", crate::text::printable(&names)),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::digest::Digest;

    #[derive(Debug, Clone, Copy)]
    struct Case {
        kind: &'static str,
        same_uid: bool,
        pending: bool,
        borrowed: bool,
        managed: bool,
        mark: Option<&'static str>,
        prune: Option<&'static str>,
    }

    const PLAIN: Case = Case {
        kind: "ConfigMap",
        same_uid: true,
        pending: false,
        borrowed: false,
        managed: true,
        mark: Some("a"),
        prune: None,
    };

    fn judge(case: Case) -> Verdict {
        let id = ObjectId::new("".into(), case.kind.into(), None, "n".into());
        let entry = Entry {
            uid: Some("1".into()),
            digest: Some(Digest::default()),
            pending: case.pending,
            borrowed: case.borrowed,
            ..Entry::default()
        };
        let annotations: serde_json::Map<_, _> =
            [(marks::ADDON, case.mark), ("manifestd.io/prune", case.prune)]
                .into_iter()
                .filter_map(|(key, value)| Some((key.into(), value?.into())))
                .collect();
        let manager = if case.managed { "manifestd" } else { "other" };
        let live = json!({"metadata": {"uid": if case.same_uid { "1" } else { "2" }, "annotations": annotations,
            "managedFields": [{"manager": manager, "operation": "Apply"}]}});
        let (owner, policy) = (
            &Signature::Addon("a".into()),
            &PrunePolicy { gate: PruneGate::Granted, includes_protected: false },
        );
        let facts = &LiveFacts::of(&live, owner, &entry);
        verdict(super::Case {
            owner,
            id: &id,
            entry: &entry,
            facts,
            other_claims: OtherClaims::None,
            dependent: None,
            policy,
        })
    }

    #[test]
    fn verdicts() {
        for (case, expected) in [
            (PLAIN, "Delete"),
            (Case { same_uid: false, ..PLAIN }, "Forget"),
            (Case { same_uid: false, pending: true, ..PLAIN }, "Delete"),
            (Case { same_uid: false, pending: true, managed: false, ..PLAIN }, "Forget"),
            (Case { mark: Some("b"), ..PLAIN }, "Forget"),
            (Case { borrowed: true, ..PLAIN }, "Disown"),
            (Case { borrowed: true, prune: Some("true"), ..PLAIN }, "Delete"),
            (Case { prune: Some("false"), ..PLAIN }, "Keep"),
            (Case { prune: Some("maybe"), ..PLAIN }, "Keep"),
            (Case { kind: "Namespace", ..PLAIN }, "Keep"),
            (Case { kind: "Namespace", mark: None, ..PLAIN }, "Forget"),
            (Case { kind: "PersistentVolumeClaim", prune: Some("true"), ..PLAIN }, "Delete"),
        ] {
            assert!(format!("{:?}", judge(case)).starts_with(expected), "{case:?}: {:?}", judge(case));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]
        #[test]
        fn nothing_is_deleted_without_proof_and_leave(
            kind in prop::sample::select(&["ConfigMap", "Namespace", "PersistentVolume", "PersistentVolumeClaim"][..]),
            [same_uid, pending, borrowed, managed] in any::<[bool; 4]>(),
            mark in prop::option::of(prop::sample::select(&["a", "b"][..])),
            prune in prop::option::of(prop::sample::select(&["true", "false", "no", ""][..])),
        ) {
            if judge(Case { kind, same_uid, pending, borrowed, managed, mark, prune }) == Verdict::Delete {
                prop_assert!(same_uid || (pending && managed));
                prop_assert!(mark != Some("b"));
                prop_assert!(prune == Some("true") || (prune.is_none() && kind == "ConfigMap" && !borrowed));
            }
        }
    }
}
