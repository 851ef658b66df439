//! Moves the resources of a CRD out of a stored version that it is about to drop.

use std::time::Duration;

use serde_json::{Value, json};

use super::await_established;
use super::definition::{readable, resource, storage, versions};
use crate::cluster::{ApiError, Cluster, Filter, Resource, fields};
use crate::runtime::concurrently;

/// Each API server takes up a new stored version by itself, and none says when it has.
const SWITCHING: Duration = Duration::from_secs(2);

/// Whether a stored version is all that the server has against a CRD.
pub fn lacks_stored_version(error: &ApiError) -> bool {
    let causes = error.status().map_or(&[][..], |status| &status.details.causes);
    !causes.is_empty() && causes.iter().all(|cause| cause.field.starts_with("status.storedVersions"))
}

/// Rewrites every resource in the version that `new` stores, and returns the CRD. If it is cut short, it starts anew.
pub async fn migrate(cluster: &Cluster, manager: &str, new: &Value, live: &Value) -> Result<Value, ApiError> {
    let next = storage(new);
    let path = Resource::crds().path(None, fields::name(live));
    let mut both = versions(live).to_vec();
    both.retain(|version| version["name"] != next["name"]);
    both.iter_mut().for_each(|version| version["storage"] = false.into());
    both.push(next.clone());
    let patch = json!({"metadata": {"resourceVersion": fields::version(live)}, "spec": {"versions": both}});
    let crd = cluster.patch(&path, manager, &patch).await?;
    await_established(cluster, &crd).await;
    let kind = resource(&crd, readable(&crd).unwrap_or(next));
    let mut has_rewritten = true;
    // A write that changes nothing keeps its version. So a round without a new one finds all of them moved.
    for _ in 0..4 {
        if !std::mem::take(&mut has_rewritten) {
            break;
        }
        tokio::time::sleep(SWITCHING).await;
        let all = cluster.list(&kind.collection(None), &Filter::metadata()).await?;
        let writing = cluster.metadata_only();
        let nothing = json!({});
        let paths: Vec<_> = all.iter().map(|object| kind.path_of(&kind.id_of_live(object))).collect();
        for (before, after) in
            all.iter().zip(concurrently(&paths, |path| writing.patch(path, manager, &nothing)).await)
        {
            match after {
                Err(error)
                    if error.is_not_found()
                        && error.status().is_some_and(|it| !it.details.name.is_empty()) => {}
                after => has_rewritten |= fields::version(&after?) != fields::version(before),
            }
        }
    }
    tracing::info!("the resources of {} are stored as {} from now on", fields::name(live), next["name"]);
    cluster
        .patch(&format!("{path}/status"), manager, &json!({"status": {"storedVersions": [next["name"]]}}))
        .await
}
