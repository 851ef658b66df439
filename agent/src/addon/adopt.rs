//! What becomes of an object that exists before its file does.

use serde_json::{Value, json};

use crate::cluster::MANAGER;
use crate::cluster::fields::{self, Managed};
use crate::marks;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Adoption {
    /// This agent made it, from some file at some time.
    Ours,
    /// k3s's deploy controller or `kubectl apply` made it. Their fields become ours, and so does the object.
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

/// The name of the k3s Addon whose marks `live` carries.
pub fn k3s_owner(live: &Value) -> Option<&str> {
    let mark = |key| fields::annotation(live, &format!("objectset.rio.cattle.io/owner-{key}"));
    mark("name").filter(|_| mark("gvk") == Some("k3s.cattle.io/v1, Kind=Addon"))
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

/// A merge patch that moves the predecessors' fields to us. Without it, a field dropped from the file would stay.
pub fn inheritance(live: &Value, api_version: &str) -> Value {
    let mut held = json!({});
    let mut entries = Vec::new();
    for entry in Managed::all(live) {
        if is_predecessor(entry) || is_ours(entry) {
            fields::unite(&mut held, entry.fields());
        } else {
            entries.push(entry.0.clone());
        }
    }
    entries.push(json!({"manager": MANAGER, "operation": "Apply", "apiVersion": api_version,
        "fieldsType": "FieldsV1", "fieldsV1": held}));
    json!({"metadata": {"resourceVersion": fields::version(live), "managedFields": entries}})
}

/// A merge patch that takes our marks and claims off a borrowed object, and leaves every value as it is.
pub fn release(live: &Value) -> Value {
    let others: Vec<_> =
        Managed::all(live).filter(|entry| entry.manager() != MANAGER).map(|entry| entry.0).collect();
    json!({"metadata": {
        "resourceVersion": fields::version(live),
        "annotations": {marks::ADDON: null, marks::CHECKSUM: null, marks::BORROWED: null},
        // The server ignores an empty list, and takes this for one.
        "managedFields": if others.is_empty() { json!([{}]) } else { json!(others) },
    }})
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
