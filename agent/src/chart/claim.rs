//! Which charts are the agent's to run, beside k3s or another helm-controller.

use std::time::Duration;

use serde_json::{Value, json};

use crate::cluster::fields::{self, finalizers};

pub const MANAGED_BY: &str = "helmcharts.cattle.io/managed-by";
pub const UNMANAGED: &str = "helmcharts.helm.cattle.io/unmanaged";
pub const US: &str = "manifestd";
pub const HELM_CONTROLLER: &str = "helm-controller";
const FINALIZER: &str = "manifestd.io/uninstall";
const THEIR_FINALIZER: &str = "wrangler.cattle.io/on-helm-chart-remove";
/// A running helm-controller claims a new chart well within this time.
const HEAD_START: Duration = Duration::from_secs(5);

/// What is known besides the chart itself.
#[derive(Debug, Clone, Copy, Default)]
pub struct Scene {
    pub executor_is_none: bool,
    pub adopt: bool,
    /// The HelmChart CRD is not the agent's, so something else may run charts here.
    pub published_crd: bool,
    /// helm-controller holds some chart.
    pub helm_controller_seen: bool,
    /// Since the agent first saw this chart.
    pub age: Duration,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Claim {
    Ours,
    /// Another controller gets this long to claim it first.
    After(Duration),
    /// And why.
    NotOurs(String),
}

pub fn claim(chart: &Value, scene: Scene) -> Claim {
    let not_ours = |why: &str| Claim::NotOurs(why.into());
    let in_our_files = fields::annotation(chart, crate::objects::marks::ADDON).is_some();
    match fields::annotation(chart, MANAGED_BY).filter(|name| !name.is_empty()) {
        _ if scene.executor_is_none => not_ours("--helm-executor is none"),
        _ if fields::annotation(chart, UNMANAGED).is_some() => not_ours("it is marked unmanaged"),
        Some(US) => Claim::Ours,
        None | Some(HELM_CONTROLLER) if in_our_files || scene.adopt => Claim::Ours,
        Some(HELM_CONTROLLER) => not_ours("helm-controller has claimed it; --adopt takes it over"),
        Some(other) => {
            Claim::NotOurs(format!("{other:?} has claimed it; remove {MANAGED_BY} to hand it over"))
        }
        None if scene.helm_controller_seen => not_ours("helm-controller is active here; --adopt takes over"),
        None if scene.published_crd && scene.age < HEAD_START => Claim::After(HEAD_START - scene.age),
        None => Claim::Ours,
    }
}

/// Whether the chart's deletion waits for an uninstall.
pub fn is_held(chart: &Value) -> bool {
    finalizers(chart).any(|name| name == FINALIZER || name == THEIR_FINALIZER)
}

pub fn was_helm_controllers(chart: &Value) -> bool {
    fields::annotation(chart, MANAGED_BY) == Some(HELM_CONTROLLER)
        || finalizers(chart).any(|f| f == THEIR_FINALIZER)
}

/// The patch that makes the chart ours, unless it is.
pub fn taking(chart: &Value) -> Option<Value> {
    let has_finalizer = finalizers(chart).any(|name| name == FINALIZER);
    if has_finalizer && fields::annotation(chart, MANAGED_BY) == Some(US) && !was_helm_controllers(chart) {
        return None;
    }
    let mut patch = with_finalizers(chart, &[FINALIZER, THEIR_FINALIZER], Some(FINALIZER));
    patch["metadata"]["annotations"] = json!({MANAGED_BY: US});
    Some(patch)
}

/// The patch that lets go of a chart that is no longer ours, if we hold it.
pub fn leaving(chart: &Value) -> Option<Value> {
    finalizers(chart).any(|name| name == FINALIZER).then(|| with_finalizers(chart, &[FINALIZER], None))
}

/// The patch that lets a deletion finish.
pub fn finishing(chart: &Value) -> Value {
    with_finalizers(chart, &[FINALIZER, THEIR_FINALIZER], None)
}

fn with_finalizers(chart: &Value, without: &[&str], with: Option<&str>) -> Value {
    let list: Vec<_> = finalizers(chart).filter(|name| !without.contains(name)).chain(with).collect();
    json!({"metadata": {"resourceVersion": fields::version(chart), "finalizers": list}})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn who_gets_a_chart() {
        let alone = Scene::default();
        let beside = Scene { published_crd: true, helm_controller_seen: true, ..alone };
        let adopting = Scene { adopt: true, ..beside };
        let quiet = Scene { published_crd: true, age: HEAD_START, ..alone };
        for (annotations, scene, ours) in [
            (json!({}), alone, true),
            (json!({}), quiet, true),
            (json!({}), Scene { age: Duration::ZERO, ..quiet }, false),
            (json!({}), beside, false),
            (json!({}), adopting, true),
            (json!({MANAGED_BY: US}), beside, true),
            (json!({MANAGED_BY: US}), Scene { executor_is_none: true, ..alone }, false),
            (json!({MANAGED_BY: HELM_CONTROLLER}), beside, false),
            (json!({MANAGED_BY: HELM_CONTROLLER}), adopting, true),
            (json!({MANAGED_BY: "third"}), adopting, false),
            (json!({"manifestd.io/addon": "a"}), beside, true),
            (json!({"manifestd.io/addon": "a", MANAGED_BY: HELM_CONTROLLER}), beside, true),
            (json!({"manifestd.io/addon": "a", UNMANAGED: ""}), adopting, false),
        ] {
            let chart = json!({"metadata": {"annotations": annotations}});
            assert_eq!(claim(&chart, scene) == Claim::Ours, ours, "{annotations} {scene:?}");
        }
    }
}
