//! Which kinds the server serves. Asked one group version at a time, so that a broken one fails alone.

use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::discovery_cache::Listing;
use super::id::api_root;
use super::{ApiError, Cluster, Resource, escape, fields};
use crate::manifest::group_of;

/// For how long "not served" and errors are believed: one request then serves a whole file.
pub const MISS_HOLDS: Duration = Duration::from_millis(20);
/// An aggregated API that hangs must not hold up the rest of a file for long.
const DEADLINE: Duration = Duration::from_secs(10);

/// `None` if the server says that it does not serve this kind at this version.
pub async fn resolve(cluster: &Cluster, api_version: &str, kind: &str) -> Result<Option<Resource>, ApiError> {
    let slot = cluster.0.discovery.listings.lock().entry(api_version.into()).or_default().clone();
    let mut listing = slot.lock().await;
    let find = |listing: &Listing| match &listing.resources {
        Ok(resources) => Ok(resources.iter().find(|resource| &*resource.kind == kind).cloned()),
        Err(error) => Err(error.clone()),
    };
    if let Some(known) = &*listing {
        let found = find(known);
        if matches!(found, Ok(Some(_))) || known.fetched.elapsed() < MISS_HOLDS {
            return found;
        }
    }
    let answer = cluster.urgent(DEADLINE).get(&api_root(api_version)).await;
    let resources = answer.map(|list| resources(api_version, &list.unwrap_or_default()));
    find(listing.insert(Listing { fetched: Instant::now(), resources }))
}

/// The kind at `api_version`, else at any other version of its group. `None` only if it is really gone.
pub async fn resolve_any_version(
    cluster: &Cluster,
    api_version: &str,
    kind: &str,
) -> Result<Option<Resource>, ApiError> {
    let found = resolve(cluster, api_version, kind).await?;
    let group = group_of(api_version);
    if found.is_some() || group.is_empty() {
        return Ok(found);
    }
    let listing = cluster.get(&format!("/apis/{}", escape(group))).await?.unwrap_or_default();
    for version in listing["versions"].as_array().into_iter().flatten() {
        let other = version["groupVersion"].as_str().unwrap_or(api_version);
        if let Some(resource) = resolve(cluster, other, kind).await? {
            return Ok(Some(resource));
        }
    }
    Ok(None)
}

/// Every kind at every version, but those of an API that does not answer.
pub async fn all_kinds(cluster: &Cluster) -> Result<Vec<Resource>, ApiError> {
    let groups = cluster.read("/apis").await?;
    let versions =
        fields::items(&groups["groups"]).iter().flat_map(|group| fields::items(&group["versions"]));
    let mut reads = Vec::new();
    for api_version in versions.filter_map(|it| it["groupVersion"].as_str()).chain(["v1"]) {
        reads.push(async move {
            let list = cluster.urgent(DEADLINE).get(&api_root(api_version)).await;
            resources(api_version, &list.ok().flatten().unwrap_or_default())
        });
    }
    Ok(futures::future::join_all(reads).await.concat())
}

/// Makes the next `resolve` in `group` ask the server.
pub fn forget_group(cluster: &Cluster, group: &str) {
    cluster.0.discovery.listings.lock().retain(|api_version, _| group_of(api_version) != group);
    *cluster.0.discovery.last_change.lock() = Some(Instant::now());
}

/// When some group was last found changed.
pub fn last_change(cluster: &Cluster) -> Option<Instant> {
    *cluster.0.discovery.last_change.lock()
}

fn resources(api_version: &str, list: &Value) -> Vec<Resource> {
    let resource = |entry: &Value| {
        let plural = entry["name"].as_str().filter(|name| !name.contains('/'))?;
        Some(Resource {
            namespaced: entry["namespaced"] == true,
            watchable: entry["verbs"]
                .as_array()
                .is_some_and(|verbs| verbs.iter().any(|verb| verb == "watch")),
            ..Resource::namespaced(api_version, entry["kind"].as_str()?, plural)
        })
    };
    list["resources"].as_array().into_iter().flatten().filter_map(resource).collect()
}
