//! Waits for a CRD to be served.

use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use crate::cluster::discovery::{MISS_HOLDS, resolve};
use crate::cluster::{Cluster, Resource, fields};
use crate::objects::health::{Health, judge};

/// A small server takes long over large CRDs.
const ESTABLISHING: Duration = Duration::from_secs(45);
/// How often to ask whether a CRD that is not served yet has been turned down.
const LOOK_AT_CRD: Duration = Duration::from_secs(3);

/// Waits until every version of a CRD that was just applied is served, unless that is hopeless or overdue.
pub async fn await_established(cluster: &Cluster, crd: &Value) {
    let spec = &crd["spec"];
    let (Some(group), Some(kind)) = (spec["group"].as_str(), spec["names"]["kind"].as_str()) else {
        return;
    };
    let versions =
        spec["versions"].as_array().into_iter().flatten().filter(|version| version["served"] == true);
    let started = Instant::now();
    let mut pause = MISS_HOLDS;
    let mut look_after = LOOK_AT_CRD;
    for version in versions.filter_map(|version| version["name"].as_str()) {
        let api_version = format!("{group}/{version}");
        while !matches!(resolve(cluster, &api_version, kind).await, Ok(Some(_))) {
            if started.elapsed() > look_after {
                look_after += LOOK_AT_CRD;
                if started.elapsed() > ESTABLISHING || !may_get_established(cluster, fields::name(crd)).await
                {
                    return;
                }
            }
            tokio::time::sleep(pause).await;
            pause = (pause + pause / 4).min(Duration::from_millis(250));
        }
    }
}

async fn may_get_established(cluster: &Cluster, crd: &str) -> bool {
    let live = cluster.read(&Resource::crds().path(None, crd)).await;
    let health = |live| judge(Some(live), &Default::default(), Default::default());
    live.as_ref()
        .is_ok_and(|live| !fields::is_terminating(live) && !matches!(health(live), Health::Failed(_)))
}
