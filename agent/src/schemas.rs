//! Installs the agent's CRDs, and lives with the published ones where someone else installed those.

use std::sync::Arc;

use futures::future::try_join_all;
use serde_json::Value;
use tokio::sync::{Notify, watch};
use tracing::{info, warn};

use crate::cluster::{ApiError, Cluster, MANAGER, ONLY_IF_ABSENT, Resource, fields};
use crate::objects::await_established;
use crate::runtime::Outlook;

const DEFINITIONS: [&str; 3] = [
    include_str!("../../manifests/crds/addons.yaml"),
    include_str!("../../manifests/crds/helmcharts.yaml"),
    include_str!("../../manifests/crds/helmchartconfigs.yaml"),
];
/// Marks a CRD as the agent's own.
const REVISION_KEY: &str = "manifestd.io/crd-revision";
/// Raise this with any change to a definition. An older agent then leaves the newer CRD alone.
const REVISION: u32 = 1;

/// Which schemas are in force: the agent's supersets, or the published ones.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Schemas {
    pub own_addon: bool,
    pub own_helm_chart: bool,
}

#[derive(Clone, Default)]
pub struct Crds {
    schemas: watch::Sender<Option<Schemas>>,
    recheck: Arc<Notify>,
}

impl Crds {
    /// Waits until the CRDs are served.
    pub async fn installed(&self) -> Schemas {
        let mut schemas = self.schemas.subscribe();
        let known = schemas.wait_for(Option::is_some).await.ok().and_then(|known| *known);
        known.unwrap_or_default()
    }

    pub fn changed(&self, group: &str) {
        if matches!(group, "k3s.cattle.io" | "helm.cattle.io") {
            self.recheck.notify_one();
        }
    }

    /// Runs for the agent's life.
    pub async fn keep_installed(self, cluster: Cluster, adopt: bool) {
        let mut failures = 0;
        loop {
            let epoch = cluster.connected_after(0).await.epoch;
            match try_join_all(DEFINITIONS.map(|text| install(&cluster, text, adopt))).await {
                Ok(live) => {
                    failures = 0;
                    let own = |index: usize| live.get(index).is_some_and(is_superset);
                    self.schemas.send_replace(Some(Schemas { own_addon: own(0), own_helm_chart: own(1) }));
                    tokio::select! {
                        _ = cluster.connected_after(epoch) => {}
                        () = self.recheck.notified() => {}
                    }
                }
                Err(error) => {
                    if failures == 3 {
                        warn!("cannot install the agent's CRDs; retrying: {error}");
                    }
                    tokio::time::sleep(Outlook::Outage.delay(failures)).await;
                    failures = failures.saturating_add(1);
                }
            }
        }
    }
}

/// Judged by the schema, since another installer can overwrite a CRD and leave the mark on.
fn is_superset(crd: &Value) -> bool {
    let status = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"];
    status["properties"]["observedGeneration"].is_object()
}

/// Returns the CRD that is in force.
async fn install(cluster: &Cluster, text: &str, adopt: bool) -> Result<Value, ApiError> {
    let mut wanted = crate::manifest::documents(text).ok().and_then(|mut all| all.pop()).unwrap_or_default();
    wanted["metadata"]["annotations"][REVISION_KEY] = REVISION.to_string().into();
    let name = fields::name(&wanted).to_owned();
    let path = Resource::crds().path(None, &name);
    let live = match cluster.get(&path).await? {
        None => {
            wanted["metadata"]["resourceVersion"] = ONLY_IF_ABSENT.into();
            let live = cluster.apply(&path, MANAGER, &wanted).await?;
            info!("installed the CRD {name}");
            live
        }
        Some(mut live) => {
            let revision = fields::annotation(&live, REVISION_KEY).and_then(|text| text.parse::<u32>().ok());
            if revision.map_or(adopt, |revision| revision < REVISION) {
                live["spec"] = wanted["spec"].take();
                live["metadata"]["annotations"][REVISION_KEY] = REVISION.to_string().into();
                live = cluster.replace(&path, &live).await?;
                info!("upgraded the CRD {name}");
            }
            live
        }
    };
    await_established(cluster, &live).await;
    Ok(live)
}
