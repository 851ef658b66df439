//! Reads from the cluster what the rules for deleting need to know.

use serde_json::Value;

use super::Writer;
use super::adopt::{has_new_owner, is_handed_back, is_ours};
use super::marks::{self, Signature};
use crate::cluster::fields::{self, Managed};
use crate::cluster::{ApiError, Cluster, Filter, Resource, discovery};
use crate::manifest::{Directives, ObjectId};
use crate::ownership::{Entry, GoesFirst, LiveFacts, Signer};
use crate::text::{printable, some_of};

/// Whether annotations allow deleting, forbid it, say nothing, or cannot be understood.
pub fn prune_mark(object: &Value) -> Result<Option<bool>, String> {
    // An uninstall by Helm deletes nothing that has this annotation, whatever its value.
    match fields::annotation(object, "helm.sh/resource-policy") {
        Some(_) => Ok(Some(false)),
        None => Ok(Directives::read(&object["metadata"])?.prune),
    }
}

pub fn facts_of(live: &Value, owner: &Signature, entry: &Entry) -> LiveFacts {
    let signer = match owner.found_on(live) {
        None => Signer::Nobody,
        Some(signature) if signature == *owner => Signer::Owner,
        Some(other) => Signer::Other(other.to_string()),
    };
    // Marks can be copied. For a file they count only after a write whose answer was lost.
    let is_the_same = match owner {
        Signature::Release { .. } => signer != Signer::Nobody,
        Signature::Addon(_) => {
            entry.uid.as_deref() == Some(fields::uid(live))
                || (entry.pending && signer == Signer::Owner && Managed::all(live).any(is_ours))
        }
    };
    // An entry counts as borrowed until its first write has been answered. The marks say how that went.
    let is_answer_lost = entry.pending && entry.uid.is_none() && is_the_same;
    let is_borrowed = (entry.borrowed && !is_answer_lost)
        || fields::annotation(live, marks::BORROWED).is_some()
        || has_new_owner(live);
    let is_k3ss = is_handed_back(live);
    let mark = if is_k3ss { Ok(None) } else { prune_mark(live) };
    LiveFacts {
        exists: true,
        is_the_same,
        signer,
        is_borrowed: (is_borrowed || is_k3ss) && !owner.is_release(),
        is_in_a_release: Signature::release_of(live).is_some(),
        terminating: fields::is_terminating(live).then(|| awaiting(live)),
        prune: mark.clone().unwrap_or_default(),
        unclear: mark.err(),
        defines: defined_by(live),
    }
}

/// The group and kind of a CRD.
fn defined_by(crd: &Value) -> Option<(String, String)> {
    Some((crd["spec"]["group"].as_str()?.into(), crd["spec"]["names"]["kind"].as_str()?.into()))
}

/// What the deletion of `live` waits for.
pub fn awaiting(live: &Value) -> String {
    let names = some_of(fields::finalizers(live), 3);
    if names.is_empty() {
        return "being deleted".into();
    }
    format!("being deleted, once {} lets go", printable(&names))
}

/// What has to be gone before the owner is removed. It has the CRDs `crds`, and is about to delete `doomed`.
pub async fn goes_first(
    writer: &Writer<'_>,
    crds: &[ObjectId],
    doomed: &[&ObjectId],
) -> Result<GoesFirst, ApiError> {
    let cluster = writer.cluster;
    let mut first = GoesFirst::default();
    let going = writer.objects.index().going_dependents(writer.owner);
    for (owner, id, entry) in going {
        let Some(resource) = discovery::resolve_any_version(cluster, &entry.api_version, &id.kind).await?
        else {
            continue;
        };
        if cluster.get(&resource.path_of(&id)).await?.is_some_and(|live| is_deletable(&live)) {
            first.dependent = Some((owner, id));
            return Ok(first);
        }
    }
    for crd in crds {
        let Some(resource) = resource_of(cluster, crd).await? else { continue };
        first.kinds.push((resource.group.to_string(), resource.kind.to_string()));
        for live in cluster.list(&resource.collection(None), &Filter::metadata()).await? {
            let id = resource.id_of_live(&live);
            let is_going = fields::is_terminating(&live)
                || doomed.contains(&&id)
                || (is_deletable(&live) && writer.objects.index().is_going_elsewhere(writer.owner, &id));
            if is_going && fields::finalizers(&live).next().is_some() {
                first.resource.get_or_insert(id);
            }
        }
    }
    Ok(first)
}

fn is_deletable(live: &Value) -> bool {
    fields::is_terminating(live) || matches!(prune_mark(live), Ok(None | Some(true)))
}

/// At the version that is stored, if that is served: listing it then needs no conversion webhook.
async fn resource_of(cluster: &Cluster, crd: &ObjectId) -> Result<Option<Resource>, ApiError> {
    let crd = cluster.get(&Resource::crds().path_of(crd)).await?.unwrap_or_default();
    let served = fields::items(&crd["spec"]["versions"]).iter().filter(|version| version["served"] == true);
    let version = served.max_by_key(|version| version["storage"] == true).map(|version| &version["name"]);
    let (Some((group, kind)), Some(version)) = (defined_by(&crd), version.and_then(Value::as_str)) else {
        return Ok(None);
    };
    discovery::resolve(cluster, &format!("{group}/{version}"), &kind).await
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::digest::Digest;
    use crate::ownership::{self, Index, Inventory, Owner, PrunePolicy, Verdict};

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
        ownership::decide(&ownership::Case {
            index: &Index::complete(),
            owner: &Owner::File("a.yaml".into()),
            id: &id,
            entry: &entry,
            live: &facts_of(&live, &Signature::Addon("a".into()), &entry),
            policy: &PrunePolicy::default(),
            is_quiet: true,
            staying: &Inventory::default(),
            goes_first: &GoesFirst::default(),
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
