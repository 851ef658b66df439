//! Builds the inventory of an Addon that k3s's deploy controller made.

use crate::cluster::discovery::resolve_any_version;
use crate::cluster::fields::{self, Managed};
use crate::cluster::{ApiError, Cluster, Filter, SYSTEM_NAMESPACE};
use crate::objects::adopt::{has_controller, is_k3s, k3s_owner};
use crate::ownership::{Entry, Inventory};

/// `kinds` is k3s's record of them: `/v1, Kind=ConfigMap;apps/v1, Kind=Deployment`.
pub async fn inventory(cluster: &Cluster, addon: &str, kinds: &str) -> Result<Inventory, ApiError> {
    let filter = Filter { labels: Some("objectset.rio.cattle.io/hash".into()), ..Filter::metadata() };
    let mut inventory = Inventory::default();
    for (api_version, kind) in kinds.split(';').filter_map(|kind| kind.split_once(", Kind=")) {
        let Some(resource) =
            resolve_any_version(cluster, api_version.trim().trim_start_matches('/'), kind.trim()).await?
        else {
            continue;
        };
        for live in cluster.list(&resource.collection(None), &filter).await? {
            let namespace = fields::annotation(&live, "objectset.rio.cattle.io/owner-namespace");
            // Controllers copy marks onto what they make: ReplicaSets, Endpoints, mirrored Secrets.
            let is_its_own = k3s_owner(&live) == Some(addon) && namespace == Some(SYSTEM_NAMESPACE);
            if is_its_own && Managed::all(&live).any(is_k3s) && !has_controller(&live) {
                let entry = Entry {
                    api_version: resource.api_version.clone(),
                    uid: Some(fields::uid(&live).into()),
                    ..Entry::default()
                };
                inventory.0.insert(resource.id_of_live(&live), entry);
            }
        }
    }
    Ok(inventory)
}
