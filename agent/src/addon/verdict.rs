//! What to do with a live object that its file no longer declares. Pure.

use serde_json::Value;

use super::adopt::{has_new_owner, is_ours};
use super::inventory::Entry;
use crate::cluster::ObjectId;
use crate::cluster::fields::{self, Managed};
use crate::manifest::Directives;
use crate::marks;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    /// It is not, or no longer, this addon's.
    Forget,
    /// Give it back to whoever made it.
    Release,
    /// With the reason and the way out.
    Keep(String),
    /// Its deletion is under way.
    Await(String),
    Delete,
}

pub fn verdict(addon: &str, id: &ObjectId, entry: &Entry, live: &Value) -> Verdict {
    let mark = fields::annotation(live, marks::ADDON);
    // Marks can be copied. They count only for a write whose answer was lost.
    let is_the_same = entry.uid.as_deref() == Some(fields::uid(live))
        || (entry.pending && mark == Some(addon) && Managed::all(live).any(is_ours));
    if !is_the_same || (entry.digest.is_some() && mark.is_some_and(|mark| mark != addon)) {
        return Verdict::Forget;
    }
    if fields::is_terminating(live) {
        return Verdict::Await(awaiting(live));
    }
    let keep = |why: &str| match mark {
        // The operator took the mark off, as the advice below says.
        None if entry.digest.is_some() => Verdict::Forget,
        _ => Verdict::Keep(format!(
            "kept, as {why}; delete it yourself, or remove its annotation {} to forget it",
            marks::ADDON
        )),
    };
    let is_borrowed =
        entry.borrowed || fields::annotation(live, marks::BORROWED).is_some() || has_new_owner(live);
    match Directives::read(&live["metadata"])
        .map(|directives| if entry.pinned { Some(false) } else { directives.prune })
    {
        Err(cause) => Verdict::Keep(format!("kept, as its annotations are unclear: {cause}")),
        Ok(Some(true)) => Verdict::Delete,
        Ok(_) if is_borrowed => Verdict::Release,
        Ok(Some(false)) => keep("it is marked prune: \"false\""),
        Ok(None) if id.is_protected() => {
            keep("its kind is protected unless it has manifestd.io/prune: \"true\"")
        }
        Ok(None) => Verdict::Delete,
    }
}

pub fn awaiting(live: &Value) -> String {
    let finalizers = fields::finalizers(live);
    match crate::text::some_of(finalizers, 3) {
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
        let id = ObjectId { group: "".into(), kind: case.kind.into(), namespace: None, name: "n".into() };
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
        verdict("a", &id, &entry, &live)
    }

    #[test]
    fn verdicts() {
        for (case, expected) in [
            (PLAIN, "Delete"),
            (Case { same_uid: false, ..PLAIN }, "Forget"),
            (Case { same_uid: false, pending: true, ..PLAIN }, "Delete"),
            (Case { same_uid: false, pending: true, managed: false, ..PLAIN }, "Forget"),
            (Case { mark: Some("b"), ..PLAIN }, "Forget"),
            (Case { borrowed: true, ..PLAIN }, "Release"),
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
