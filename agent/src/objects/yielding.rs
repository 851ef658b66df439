//! Fields that a manifest sets but that are rightly someone else's: scaled replicas, injected CA bundles,
//! and whatever `manifestd.io/drift-ignore` names.

use serde_json::Value;

use crate::cluster::fields::{self, Managed};
use crate::cluster::{ApiError, Cluster, Filter, ObjectId, Resource, group_of};

const REPLICAS: &str = "/spec/replicas";

/// Whether applying `body` has to look at the live object first.
pub fn may_yield(id: &ObjectId, ignore: &[String], body: &Value) -> bool {
    !ignore.is_empty() || body.pointer(REPLICAS).is_some() || !ca_bundles(id, body).is_empty()
}

/// Puts the live value into `body` for each such field that another manager holds. True if there was one.
pub async fn yield_to_others(
    cluster: &Cluster,
    manager: &str,
    id: &ObjectId,
    ignore: &[String],
    body: &mut Value,
    live: &Value,
) -> Result<bool, ApiError> {
    let holders = |pointer: &str| {
        let others =
            Managed::all(live).filter(|entry| entry.manager() != manager && entry.holds(live, pointer));
        others.map(Managed::manager).collect::<Vec<_>>()
    };
    let differs = |pointer: &str| {
        body.pointer(pointer).is_some_and(|wanted| live.pointer(pointer).is_some_and(|it| it != wanted))
    };
    let mut yielded: Vec<String> =
        ignore.iter().filter(|pointer| !holders(pointer).is_empty()).cloned().collect();
    // A person's edit of a bundle is drift like any other, unless the manifest has only an empty one.
    let is_injected = |pointer: &String| {
        holders(pointer)
            .iter()
            .any(|holder| !holder.starts_with("kubectl") || is_placeholder(body.pointer(pointer)))
    };
    yielded.extend(ca_bundles(id, body).into_iter().filter(is_injected));
    if differs(REPLICAS) && is_autoscaled(cluster, id).await? {
        yielded.push(REPLICAS.into());
    }
    yielded.retain(|pointer| differs(pointer));
    for pointer in &yielded {
        if let (Some(wanted), Some(actual)) = (body.pointer_mut(pointer), live.pointer(pointer)) {
            *wanted = actual.clone();
        }
    }
    Ok(!yielded.is_empty())
}

/// Takes the key at `pointer` out of `body`. False if there is none.
pub fn remove(body: &mut Value, pointer: &str) -> bool {
    let parent = pointer.rsplit_once('/').and_then(|(parent, _)| body.pointer_mut(parent)?.as_object_mut());
    parent.zip(fields::steps(pointer).last()).and_then(|(parent, key)| parent.remove(&key)).is_some()
}

fn is_placeholder(bundle: Option<&Value>) -> bool {
    bundle.and_then(Value::as_str).is_none_or(|bundle| matches!(bundle, "" | "Cg=="))
}

fn ca_bundles(id: &ObjectId, body: &Value) -> Vec<String> {
    let mut pointers = match &*id.group {
        "admissionregistration.k8s.io" => {
            let webhooks = 0..fields::items(&body["webhooks"]).len();
            webhooks.map(|index| format!("/webhooks/{index}/clientConfig/caBundle")).collect()
        }
        "apiregistration.k8s.io" => vec!["/spec/caBundle".into()],
        "apiextensions.k8s.io" => vec!["/spec/conversion/webhook/clientConfig/caBundle".into()],
        _ => Vec::<String>::new(),
    };
    pointers.retain(|pointer| body.pointer(pointer).is_some());
    pointers
}

async fn is_autoscaled(cluster: &Cluster, id: &ObjectId) -> Result<bool, ApiError> {
    let Some(namespace) = id.namespace.as_deref() else { return Ok(false) };
    let scalers =
        Resource::namespaced("autoscaling/v1", "HorizontalPodAutoscaler", "horizontalpodautoscalers");
    let scales_it = |scaler: &Value| {
        let target = &scaler["spec"]["scaleTargetRef"];
        let same_group =
            target["apiVersion"].as_str().is_none_or(|api_version| group_of(api_version) == &*id.group);
        same_group && target["kind"] == *id.kind && target["name"] == *id.name
    };
    match cluster.list(&scalers.collection(Some(namespace)), &Filter::default()).await {
        Err(error) if error.is_not_found() => Ok(false),
        listed => Ok(listed?.iter().any(scales_it)),
    }
}
