//! What becomes of an object that exists before its owner has it, and how its fields change hands.

use std::io::{BufReader, Read};

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use flate2::read::GzDecoder;
use serde_json::{Map, Value, json};

use super::ApplyTarget;
use super::marks::{self, Signature};
use crate::cluster::fields::{self, Managed, names_item};
use crate::cluster::{ApiError, Cluster, MANAGER};

/// Begins the labels and annotations that k3s's deploy controller puts on its objects.
pub const K3S_MARKS: &str = "objectset.rio.cattle.io/";
pub const K3S_OWNER_KIND: &str = "k3s.cattle.io/v1, Kind=Addon";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Adoption {
    /// This agent made it, from some file at some time.
    Ours,
    /// k3s's deploy controller, `kubectl apply` or an owner that has let go made it. Their fields become ours, and so does the object.
    Inherited,
    Borrowed,
}

pub fn is_k3s(entry: Managed) -> bool {
    entry.manager().starts_with("deploy@") && entry.subresource().is_none()
}

fn is_predecessor(entry: Managed) -> bool {
    let is_kubectl_apply =
        entry.manager() == "kubectl-client-side-apply" || (entry.manager() == "kubectl" && entry.is_apply());
    is_k3s(entry) || (is_kubectl_apply && entry.subresource().is_none())
}

pub fn is_ours(entry: Managed) -> bool {
    entry.manager() == MANAGER && entry.is_apply() && entry.subresource().is_none()
}

pub fn has_controller(live: &Value) -> bool {
    fields::items(&live["metadata"]["ownerReferences"]).iter().any(|owner| owner["controller"] == true)
}

/// Whether a controller or a Helm release has taken the object since we applied it.
pub fn has_new_owner(live: &Value) -> bool {
    const RELEASE: &str = "/metadata/annotations/meta.helm.sh~1release-name";
    const OWNERS: &str = "/metadata/ownerReferences";
    let is_not_from_the_file = |pointer| {
        !Managed::all(live).any(|entry| (is_ours(entry) || is_k3s(entry)) && entry.holds(live, pointer))
    };
    (has_controller(live) && is_not_from_the_file(OWNERS))
        || (live.pointer(RELEASE).is_some() && is_not_from_the_file(RELEASE))
}

/// Whether a release that is gone has left the object to a file, which has never applied it.
pub fn is_unclaimed_bequest(live: &Value) -> bool {
    let mark = fields::below("/metadata/annotations", marks::RELEASE_NAME);
    fields::annotation(live, marks::ADDON).is_none()
        && Managed::all(live).any(|entry| is_ours(entry) && entry.holds(live, &mark))
}

/// Whether k3s has applied the object from a file of its own since we did. Taking it over had removed k3s's marks.
pub fn is_handed_back(live: &Value) -> bool {
    let mark = fields::below("/metadata/annotations", &format!("{K3S_MARKS}owner-name"));
    Managed::all(live).any(is_ours)
        && Managed::all(live).any(|entry| is_k3s(entry) && entry.holds(live, &mark))
}

/// The name of the k3s Addon whose marks `live` carries.
pub fn k3s_owner(live: &Value) -> Option<&str> {
    let mark = |key| fields::annotation(live, &format!("{K3S_MARKS}owner-{key}"));
    if mark("gvk") == Some(K3S_OWNER_KIND) { mark("name") } else { None }
}

pub fn adoption(live: &Value) -> Adoption {
    let entries = || Managed::all(live).filter(|entry| entry.subresource().is_none());
    let created = live["metadata"]["creationTimestamp"].as_str().unwrap_or_default();
    // The server does not record who created an object. An entry as old as the object is the best sign.
    // Failing that, anyone who holds part of its substance may have.
    let applied_at_creation = entries().any(|entry| is_predecessor(entry) && entry.time() == created);
    let has_substance = |entry: Managed| {
        entry
            .fields()
            .as_object()
            .into_iter()
            .flatten()
            .any(|(key, _)| !matches!(&**key, "f:metadata" | "f:status"))
    };
    let made_it = |entry: Managed| match entry.manager() {
        "kubectl-create" | "kubectl-run" | "kubectl-expose" | "helm" => true,
        name if applied_at_creation
            || is_predecessor(entry)
            || name.starts_with("kubectl-")
            || name == MANAGER =>
        {
            false
        }
        "kube-controller-manager" | "k3s" => entry.time() == created,
        _ => entry.time() == created || has_substance(entry),
    };
    if fields::annotation(live, marks::BORROWED).is_some() {
        Adoption::Borrowed
    } else if entries().any(is_ours) {
        Adoption::Ours
    } else if has_controller(live) {
        Adoption::Borrowed
    } else if entries().any(is_k3s) || (entries().any(is_predecessor) && !entries().any(made_it)) {
        Adoption::Inherited
    } else {
        Adoption::Borrowed
    }
}

/// A merge patch that gives `heir` the fields of the owners before it. Without it, those that the heir does not
/// set would stay for ever.
pub fn inheritance(live: &Value, declared: &Value, api_version: &str, heir: &Signature) -> Value {
    let is_passed_on = |entry: &Managed| {
        is_predecessor(*entry)
            || ([MANAGER, marks::HELM].contains(&entry.manager()) && entry.subresource().is_none())
    };
    let mut narrowed = live.clone();
    let mut left = Vec::new();
    let applied = applied_by_k3s(live);
    let entries = narrowed["metadata"]["managedFields"].as_array_mut().into_iter().flatten();
    for entry in entries.filter(|entry| is_k3s(Managed(entry))) {
        let others = split_off_unset(&mut entry["fieldsV1"], &[&applied, declared], false);
        left.extend(others.map(|others| {
            let mut entry = entry.clone();
            entry["fieldsV1"] = others;
            entry
        }));
    }
    let mut patch = merged(&narrowed, api_version, heir.manager(), is_passed_on);
    patch["metadata"]["managedFields"].as_array_mut().into_iter().for_each(|all| all.append(&mut left));
    patch
}

/// A merge patch that gives `release` the fields of a file that has let go, and takes the file's marks off.
pub fn inheritance_from_file(
    live: &Value,
    declared: &Value,
    api_version: &str,
    release: &Signature,
) -> Value {
    let mut patch = Signature::Addon(String::new()).erasure();
    let mut inherited = inheritance(live, declared, api_version, release);
    for key in ["resourceVersion", "managedFields"] {
        patch["metadata"][key] = inherited["metadata"][key].take();
    }
    patch
}

/// What k3s's file had set, with long strings cut short. Without a record, all but what is known to be another's.
fn applied_by_k3s(live: &Value) -> Value {
    let text = fields::annotation(live, &format!("{K3S_MARKS}applied")).unwrap_or_default();
    let packed = BASE64_STANDARD_NO_PAD.decode(text.trim_end_matches('=')).unwrap_or_default();
    let unpacked = || serde_json::from_reader(BufReader::new(GzDecoder::new(&packed[..]).take(16 << 20)));
    serde_json::from_str(text).or_else(|_| unpacked()).unwrap_or_else(|_| {
        let mut assumed = live.clone();
        fields::remove(&mut assumed, "/data/NodeHosts");
        assumed
    })
}

/// k3s's other controllers have written under the deploy controller's name too, such as CoreDNS's `NodeHosts`.
/// Takes the keys that none of `manifests` sets out of the field set `held`, and returns them. It looks no deeper
/// than `data.KEY` or one label: below that, a default has to go with the field that it belongs to.
fn split_off_unset(held: &mut Value, manifests: &[&Value], is_metadata: bool) -> Option<Value> {
    let mut others = Map::new();
    for (part, members) in held.as_object_mut()?.iter_mut() {
        let name = part.trim_start_matches("f:");
        let twin = if name == "data" { "stringData" } else { name };
        let parts: Vec<_> = manifests.iter().flat_map(|it| [&it[name], &it[twin]]).collect();
        if name == "metadata" && !is_metadata {
            others.extend(split_off_unset(members, &parts, true).map(|unset| (part.clone(), unset)));
            continue;
        }
        let is_set = |member: &str| match member.strip_prefix("f:") {
            Some(key) => key.starts_with(K3S_MARKS) || parts.iter().any(|part| part.get(key).is_some()),
            None if member == "." => parts.iter().any(|part| !part.is_null()),
            None => {
                !is_metadata || parts.iter().flat_map(|it| fields::items(it)).any(|it| names_item(member, it))
            }
        };
        let Some(members) = members.as_object_mut() else { continue };
        let (set, unset): (Map<_, _>, Map<_, _>) =
            std::mem::take(members).into_iter().partition(|it| is_set(&it.0));
        *members = set;
        if unset.keys().any(|member| member != ".") {
            others.insert(part.clone(), unset.into());
        } else {
            members.extend(unset);
        }
    }
    // A part without members would stand for all of it.
    held.as_object_mut()?.retain(|part, members| *members != json!({}) || !others.contains_key(part));
    (!others.is_empty()).then(|| others.into())
}

/// Counts all that `manager` has written as applied, so that its next apply removes what it no longer sets.
pub async fn gather(
    cluster: &Cluster,
    target: &ApplyTarget<'_>,
    manager: &str,
    mut live: Value,
) -> Result<Value, ApiError> {
    let is_own = |entry: &Managed| entry.manager() == manager && entry.subresource().is_none();
    let mut attempts = 0;
    while Managed::all(&live).any(|entry| is_own(&entry) && !entry.is_apply()) {
        let mut patch = merged(&live, &target.object.api_version, manager, is_own);
        if cluster.is_dry_run() {
            live["metadata"]["managedFields"] = patch["metadata"]["managedFields"].take();
            break;
        }
        match cluster.patch(&target.path(), manager, &patch).await {
            // Its controller has just answered the last write.
            Err(error) if error.is_conflict() && attempts < 8 => attempts += 1,
            patched => return patched,
        }
        live = cluster.read(&target.path()).await?;
    }
    Ok(live)
}

fn merged(live: &Value, api_version: &str, heir: &str, is_passed_on: impl Fn(&Managed) -> bool) -> Value {
    let (passed_on, others): (Vec<_>, Vec<_>) = Managed::all(live).partition(is_passed_on);
    let mut held = json!({});
    passed_on.iter().for_each(|entry| fields::unite(&mut held, entry.fields()));
    let own = json!({"manager": heir, "operation": "Apply", "apiVersion": api_version,
        "fieldsType": "FieldsV1", "fieldsV1": held});
    let entries: Vec<_> = others.iter().map(|entry| entry.0).chain([&own]).collect();
    json!({"metadata": {"resourceVersion": fields::version(live), "managedFields": entries}})
}

/// A merge patch that takes an owner's marks and claims off an object, and leaves every value as it is.
pub fn release(live: &Value, owner: &Signature) -> Value {
    let others: Vec<_> =
        Managed::all(live).filter(|entry| entry.manager() != owner.manager()).map(|entry| entry.0).collect();
    let mut patch = owner.erasure();
    patch["metadata"]["resourceVersion"] = fields::version(live).into();
    // The server ignores an empty list, and takes this for one.
    patch["metadata"]["managedFields"] = if others.is_empty() { json!([{}]) } else { json!(others) };
    patch
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_predecessor_made_becomes_ours() {
        use Adoption::{Borrowed, Inherited, Ours};
        for (managers, expected) in [
            ("", Borrowed),
            ("manifestd:Apply:0", Ours),
            ("manifestd:Update:0", Borrowed),
            ("deploy@node1:Update:5", Inherited),
            ("kubectl:Apply:0", Inherited),
            ("kubectl:Update:0", Borrowed),
            ("kubectl-client-side-apply:Update:0 some-operator:Update:0", Inherited),
            ("kubectl-client-side-apply:Update:5 kubectl-label:Update:0", Inherited),
            ("kubectl-client-side-apply:Update:5 kubeadm:Update:0", Borrowed),
            ("kubectl-client-side-apply:Update:0 kubectl-create:Update:0", Borrowed),
            ("kubectl-client-side-apply:Update:5 some-operator:Update:3", Borrowed),
            ("kubectl-client-side-apply:Update:5 kube-controller-manager:Update:3", Inherited),
            ("helm:Apply:0", Borrowed),
        ] {
            let entry = |text: &str| {
                let parts: Vec<_> = text.split(':').collect();
                json!({"manager": parts[0], "operation": parts[1], "time": parts[2], "fieldsV1": {"f:spec": {}}})
            };
            let entries: Vec<_> = managers.split_whitespace().map(entry).collect();
            let mut live = json!({"metadata": {"creationTimestamp": "0", "managedFields": entries}});
            assert_eq!(adoption(&live), expected, "{managers}");
            live["metadata"]["annotations"][marks::BORROWED] = "true".into();
            assert_eq!(adoption(&live), Borrowed, "{managers}");
        }
    }
}
