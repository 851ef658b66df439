//! Which kinds the server serves. Asked one group version at a time, so that a broken one fails alone.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::Instant;

use super::id::api_root;
use super::{ApiError, Cluster, Resource, escape, fields, group_of};
use crate::health::{Health, judge};

/// For how long "not served" and errors are believed: one request then serves a whole file.
const MISS_HOLDS: Duration = Duration::from_millis(20);
/// An aggregated API that hangs must not hold up the rest of a file for long.
const DEADLINE: Duration = Duration::from_secs(10);
/// A small server takes long over large CRDs.
const ESTABLISHING: Duration = Duration::from_secs(45);
/// How often to ask whether a CRD that is not served yet has been turned down.
const LOOK_AT_CRD: Duration = Duration::from_secs(3);

struct Listing {
    fetched: Instant,
    resources: Result<Vec<Resource>, ApiError>,
}

#[derive(Default)]
pub(super) struct Cache(Mutex<HashMap<String, Arc<tokio::sync::Mutex<Option<Listing>>>>>);

impl Cache {
    pub fn clear(&self) {
        self.0.lock().clear();
    }
}

impl Cluster {
    /// `None` if the server says that it does not serve this kind at this version.
    pub async fn resolve(&self, api_version: &str, kind: &str) -> Result<Option<Resource>, ApiError> {
        let slot = self.0.discovery.0.lock().entry(api_version.into()).or_default().clone();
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
        let answer = self.urgent(DEADLINE).get(&api_root(api_version)).await;
        let resources = answer.map(|list| resources(api_version, &list.unwrap_or_default()));
        find(listing.insert(Listing { fetched: Instant::now(), resources }))
    }

    /// The kind at `api_version`, else at any other version of its group. `None` only if it is really gone.
    pub async fn resolve_any_version(
        &self,
        api_version: &str,
        kind: &str,
    ) -> Result<Option<Resource>, ApiError> {
        let found = self.resolve(api_version, kind).await?;
        let group = group_of(api_version);
        if found.is_some() || group.is_empty() {
            return Ok(found);
        }
        let listing = self.get(&format!("/apis/{}", escape(group))).await?.unwrap_or_default();
        for version in listing["versions"].as_array().into_iter().flatten() {
            let other = version["groupVersion"].as_str().unwrap_or(api_version);
            if let Some(resource) = self.resolve(other, kind).await? {
                return Ok(Some(resource));
            }
        }
        Ok(None)
    }

    /// Makes the next `resolve` in `group` ask the server.
    pub fn forget_group(&self, group: &str) {
        self.0.discovery.0.lock().retain(|api_version, _| group_of(api_version) != group);
    }

    /// Waits until every version of a CRD that was just applied is served, unless that is hopeless or overdue.
    pub async fn await_established(&self, crd: &Value) {
        let spec = &crd["spec"];
        let (Some(group), Some(kind)) = (spec["group"].as_str(), spec["names"]["kind"].as_str()) else {
            return;
        };
        let versions =
            spec["versions"].as_array().into_iter().flatten().filter(|version| version["served"] == true);
        let (started, mut pause, mut look_after) = (Instant::now(), MISS_HOLDS, LOOK_AT_CRD);
        for version in versions.filter_map(|version| version["name"].as_str()) {
            let api_version = format!("{group}/{version}");
            while !matches!(self.resolve(&api_version, kind).await, Ok(Some(_))) {
                if started.elapsed() > look_after {
                    look_after += LOOK_AT_CRD;
                    if started.elapsed() > ESTABLISHING || !self.may_get_established(fields::name(crd)).await
                    {
                        return;
                    }
                }
                tokio::time::sleep(pause).await;
                pause = (pause + pause / 4).min(Duration::from_millis(250));
            }
        }
    }

    async fn may_get_established(&self, crd: &str) -> bool {
        let live = self.read(&Resource::crds().path(None, crd)).await;
        live.is_ok_and(|live| !fields::is_terminating(&live) && !matches!(judge(&live), Health::Failed(_)))
    }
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
