//! Installs the agent's CRDs, and lives with the published ones where someone else installed those.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use serde_json::Value;
use tokio::sync::{Notify, watch};
use tracing::{info, warn};

use crate::cluster::{ApiError, Cluster, MANAGER, ONLY_IF_ABSENT, Resource, fields};
use crate::objects::await_established;
use crate::runtime::RetryClass;

static DEFINITIONS: LazyLock<[Value; 3]> = LazyLock::new(|| {
    [
        definition(include_str!("../../manifests/crds/addons.yaml")),
        definition(include_str!("../../manifests/crds/helmcharts.yaml")),
        definition(include_str!("../../manifests/crds/helmchartconfigs.yaml")),
    ]
});
/// Marks a CRD as the agent's own.
const REVISION_KEY: &str = "manifestd.io/crd-revision";
/// Marks a CRD that was someone else's before. Its installer may still run.
const ADOPTED_KEY: &str = "manifestd.io/crd-adopted";
/// Raise this with any change to a definition. An older agent then leaves the newer CRD alone.
const REVISION: u32 = 1;

/// Which schemas are in force: the agent's supersets, or the published ones.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Schemas {
    pub own_addon: bool,
    pub own_helm_chart: bool,
    /// The older published CRDs have no status subresource for a HelmChart.
    pub has_chart_status: bool,
}

/// Which of the agent's kinds a cluster has.
pub struct Served {
    pub addons: bool,
    pub charts: bool,
}

/// What may be stored in a HelmChart and a HelmChartConfig.
#[derive(Debug, Default, PartialEq)]
pub struct Limits {
    /// A helm-controller may be reading them.
    pub is_shared: bool,
    pub chart: Gaps,
    pub config: Gaps,
}

/// The fields of `spec` that the agent's CRD has and the live one refuses: altogether, or with some values.
#[derive(Debug, Default, PartialEq)]
pub struct Gaps(BTreeMap<String, Option<Vec<Value>>>);

impl Gaps {
    fn of(live: &Value) -> Self {
        let own = DEFINITIONS.iter().find(|own| fields::name(own) == fields::name(live)).unwrap_or_default();
        let (known, admitted) = (&properties(own)["spec"]["properties"], &properties(live)["spec"]);
        let is_open = admitted.is_null() || admitted["x-kubernetes-preserve-unknown-fields"] == true;
        let gap = |(field, schema): (&String, &Value)| {
            let Some(theirs) = admitted["properties"].get(field) else {
                return (!is_open).then(|| (field.clone(), None));
            };
            let words = theirs["enum"].as_array()?;
            let refused = fields::items(&schema["enum"]).iter().filter(|word| !words.contains(word));
            let refused: Vec<_> = refused.cloned().collect();
            (!refused.is_empty()).then(|| (field.clone(), Some(refused)))
        };
        Self(known.as_object().into_iter().flatten().filter_map(gap).collect())
    }

    /// Of the CRD of `kind` as it is now.
    pub async fn read(cluster: &Cluster, kind: &str) -> Result<Self, ApiError> {
        let name = format!("{}s.helm.cattle.io", kind.to_lowercase());
        Ok(Self::of(&cluster.read(&Resource::crds().path(None, &name)).await?))
    }

    /// Also true of what neither CRD knows, which is left for the server to refuse.
    pub fn admits(&self, field: &str, value: &Value) -> bool {
        self.0.get(field).is_none_or(|gap| gap.as_ref().is_some_and(|refused| !refused.contains(value)))
    }
}

#[derive(Clone, Default)]
pub struct Crds {
    schemas: watch::Sender<Option<Schemas>>,
    limits: watch::Sender<Arc<Limits>>,
    recheck: Arc<Notify>,
}

impl Crds {
    /// Waits until the CRDs are served.
    pub async fn installed(&self) -> Schemas {
        let mut schemas = self.schemas.subscribe();
        let known = schemas.wait_for(Option::is_some).await.ok().and_then(|known| *known);
        known.unwrap_or_default()
    }

    /// Known once the CRDs are `installed`.
    pub fn limits(&self) -> Arc<Limits> {
        self.limits.borrow().clone()
    }

    /// Calls `act` whenever another installer changes the limits. Runs for the agent's life.
    pub async fn on_new_limits(self, act: impl Fn()) {
        self.installed().await;
        let mut limits = self.limits.subscribe();
        while limits.changed().await.is_ok() {
            act();
        }
    }

    pub fn changed(&self, group: &str) {
        if matches!(group, "k3s.cattle.io" | "helm.cattle.io") {
            self.recheck.notify_one();
        }
    }

    fn publish(&self, [addon, chart, config]: [&Value; 3], adopt: bool) {
        let limits = Arc::new(Limits {
            is_shared: adopt || !is_superset(chart) || fields::annotation(chart, ADOPTED_KEY).is_some(),
            chart: Gaps::of(chart),
            config: Gaps::of(config),
        });
        self.limits.send_if_modified(|known| std::mem::replace(known, limits) != *known);
        self.schemas.send_replace(Some(Schemas {
            own_addon: is_superset(addon),
            own_helm_chart: is_superset(chart),
            has_chart_status: chart["spec"]["versions"][0]["subresources"]["status"].is_object(),
        }));
    }

    /// Installs nothing. Where a CRD is missing, it goes by the one that an agent would install.
    pub async fn look(&self, cluster: &Cluster) -> Result<Served, ApiError> {
        let own = &*DEFINITIONS;
        let paths = own.each_ref().map(|crd| Resource::crds().path(None, fields::name(crd)));
        let live = futures::future::try_join_all(paths.iter().map(|path| cluster.get(path))).await?;
        self.publish([0, 1, 2].map(|at| live[at].as_ref().unwrap_or(&own[at])), false);
        Ok(Served { addons: live[0].is_some(), charts: live[1].is_some() })
    }

    /// Runs for the agent's life.
    pub async fn keep_installed(self, cluster: Cluster, adopt: bool) {
        let mut failures = 0;
        loop {
            let epoch = cluster.connected_after(0).await.epoch;
            let [addon, chart, config] = DEFINITIONS.each_ref().map(|own| install(&cluster, own, adopt));
            match futures::try_join!(addon, chart, config) {
                Ok((addon, chart, config)) => {
                    failures = 0;
                    self.publish([&addon, &chart, &config], adopt);
                    tokio::select! {
                        _ = cluster.connected_after(epoch) => {}
                        () = self.recheck.notified() => {}
                    }
                }
                Err(error) => {
                    if failures == 3 {
                        warn!("cannot install the agent's CRDs; retrying: {error}");
                    }
                    tokio::time::sleep(RetryClass::Outage.delay(failures)).await;
                    failures = failures.saturating_add(1);
                }
            }
        }
    }
}

/// The schema of `spec`, if this is one of the agent's own kinds.
pub fn spec_schema(group: &str, kind: &str) -> Option<&'static Value> {
    let crd = DEFINITIONS
        .iter()
        .find(|crd| crd["spec"]["group"] == group && crd["spec"]["names"]["kind"] == kind)?;
    Some(&properties(crd)["spec"])
}

/// Judged by the schema, since another installer can overwrite a CRD and leave the mark on.
fn is_superset(crd: &Value) -> bool {
    properties(crd)["status"]["properties"]["observedGeneration"].is_object()
}

fn properties(crd: &Value) -> &Value {
    &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]
}

fn definition(text: &str) -> Value {
    crate::manifest::documents(text).ok().and_then(|mut all| all.pop()).unwrap_or_default()
}

/// Returns the CRD that is in force.
async fn install(cluster: &Cluster, own: &Value, adopt: bool) -> Result<Value, ApiError> {
    let mut wanted = own.clone();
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
                if revision.is_none() {
                    live["metadata"]["annotations"][ADOPTED_KEY] = "true".into();
                }
                live = cluster.replace(&path, &live).await?;
                info!("upgraded the CRD {name}");
            }
            live
        }
    };
    await_established(cluster, &live).await;
    Ok(live)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn gaps_are_what_an_older_crd_refuses() {
        const SPEC: &str = "/spec/versions/0/schema/openAPIV3Schema/properties/spec";
        let mut crd = DEFINITIONS[1].clone();
        assert_eq!(Gaps::of(&crd), Gaps::default());
        fields::remove(&mut crd, &format!("{SPEC}/properties/values"));
        fields::remove(&mut crd, &format!("{SPEC}/properties/failurePolicy/enum/2"));
        let gaps = Gaps::of(&crd);
        for (field, value, is_admitted) in [
            ("values", "x", false),
            ("failurePolicy", "retry", false),
            ("failurePolicy", "abort", true),
            ("failurePolicy", "misspelt", true),
            ("misspelt", "x", true),
        ] {
            assert_eq!(gaps.admits(field, &json!(value)), is_admitted, "{field}: {value}");
        }
        *crd.pointer_mut(SPEC).unwrap() = json!({"x-kubernetes-preserve-unknown-fields": true});
        assert_eq!(Gaps::of(&crd), Gaps::default());
    }
}
