//! Which charts are the agent's to run, beside k3s or another helm-controller.

use std::time::Duration;

use serde_json::{Value, json};

use crate::cluster::fields::{self, Managed, finalizers};
use crate::helm::values::syntax::SET_SYNTAX;
use crate::objects::{adopt, marks};

pub const MANAGED_BY: &str = "helmcharts.cattle.io/managed-by";
pub const UNMANAGED: &str = "helmcharts.helm.cattle.io/unmanaged";
pub const US: &str = "manifestd";
pub const HELM_CONTROLLER: &str = "helm-controller";
const FINALIZER: &str = "manifestd.io/uninstall";
const THEIR_FINALIZER: &str = "wrangler.cattle.io/on-helm-chart-remove";
/// Of helm-controller up to v0.12, which neither sets nor heeds `MANAGED_BY`.
const EARLY_FINALIZER: &str = "wrangler.cattle.io/helm-controller";
const FINALIZERS: [&str; 3] = [FINALIZER, THEIR_FINALIZER, EARLY_FINALIZER];
/// A running helm-controller claims a new chart well within this time.
const HEAD_START: Duration = Duration::from_secs(5);
/// One that could not list the charts tries again within this time.
const RECOVERY: Duration = Duration::from_secs(60);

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
    /// Since the agent rewrote a chart that helm-controller could not decode.
    pub since_rewrite: Option<Duration>,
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
    let in_our_files = fields::annotation(chart, marks::ADDON).is_some();
    let pointer = fields::below("/metadata/annotations", MANAGED_BY);
    let file_says_so = Managed::all(chart).any(|entry| adopt::is_ours(entry) && entry.holds(chart, &pointer));
    let recovery = scene.since_rewrite.map(|since| RECOVERY.saturating_sub(since)).unwrap_or_default();
    let head_start = HEAD_START.saturating_sub(scene.age).max(recovery);
    match holder(chart) {
        _ if scene.executor_is_none => not_ours("--helm-executor is none"),
        _ if fields::annotation(chart, UNMANAGED).is_some() => not_ours("it is marked unmanaged"),
        None | Some(US) if is_handed_back(chart) && !scene.adopt => {
            not_ours("its file has gone back to the server")
        }
        Some(US) => Claim::Ours,
        Some(HELM_CONTROLLER) if file_says_so && !scene.adopt => {
            Claim::NotOurs(format!("its file leaves it to helm-controller; remove {MANAGED_BY} to take it"))
        }
        None | Some(HELM_CONTROLLER) if in_our_files || scene.adopt => Claim::Ours,
        Some(HELM_CONTROLLER) => not_ours("helm-controller has claimed it; --adopt takes it over"),
        Some(other) => {
            Claim::NotOurs(format!("{other:?} has claimed it; remove {MANAGED_BY} to hand it over"))
        }
        None if scene.helm_controller_seen => not_ours("helm-controller is active here; --adopt takes over"),
        None if scene.published_crd && !head_start.is_zero() => Claim::After(head_start),
        None => Claim::Ours,
    }
}

/// The controller that has claimed the chart.
pub fn holder(chart: &Value) -> Option<&str> {
    let named = fields::annotation(chart, MANAGED_BY).filter(|name| !name.is_empty());
    named.or(has_early_finalizer(chart).then_some(HELM_CONTROLLER))
}

fn has_hand_back_mark(chart: &Value) -> bool {
    fields::annotation(chart, marks::HANDED_BACK).is_some()
}

/// Whether its file has gone back to the server, and has not been taken again.
pub fn is_handed_back(chart: &Value) -> bool {
    has_hand_back_mark(chart) && fields::annotation(chart, marks::ADDON).is_none()
}

pub fn has_early_finalizer(chart: &Value) -> bool {
    finalizers(chart).any(|name| name == EARLY_FINALIZER)
}

fn has_our_finalizer(chart: &Value) -> bool {
    finalizers(chart).any(|name| name == FINALIZER)
}

/// Whether the chart's deletion waits for an uninstall.
pub fn is_held(chart: &Value) -> bool {
    finalizers(chart).any(|name| FINALIZERS.contains(&name))
}

/// An early helm-controller that still runs puts its finalizer back, which is no new takeover.
pub fn was_helm_controllers(chart: &Value) -> bool {
    fields::annotation(chart, MANAGED_BY) == Some(HELM_CONTROLLER)
        || finalizers(chart).any(|name| name == THEIR_FINALIZER)
        || (has_early_finalizer(chart) && !has_our_finalizer(chart))
}

/// The patch that makes the chart ours, unless it is.
pub fn taking(chart: &Value) -> Option<Value> {
    let was_theirs = was_helm_controllers(chart);
    let is_claimed = has_our_finalizer(chart) && fields::annotation(chart, MANAGED_BY) == Some(US);
    if is_claimed && !was_theirs && !has_hand_back_mark(chart) {
        return None;
    }
    let mut patch = with_finalizers(chart, &FINALIZERS, Some(FINALIZER));
    patch["metadata"]["annotations"] = json!({MANAGED_BY: US, marks::HANDED_BACK: null});
    if was_theirs && fields::annotation(chart, SET_SYNTAX).is_none() {
        patch["metadata"]["annotations"][SET_SYNTAX] = HELM_CONTROLLER.into();
    }
    Some(patch)
}

/// The patch that lets go of a chart that is no longer ours, if we hold it. With `is_for_good` the claim goes
/// too, so that another controller can make its own.
pub fn leaving(chart: &Value, is_for_good: bool) -> Option<Value> {
    let has_claim = is_for_good && holder(chart) == Some(US);
    let mut patch = with_finalizers(chart, &[FINALIZER], None);
    if has_claim {
        patch["metadata"]["annotations"][MANAGED_BY] = Value::Null;
    }
    if is_handed_back(chart) {
        let annotations = &mut patch["metadata"]["annotations"];
        annotations[marks::HANDED_BACK] = Value::Null;
        annotations[SET_SYNTAX] = Value::Null;
        // Left without a claim, it would be the agent's again wherever helm-controller has no other chart.
        if !is_for_good && matches!(holder(chart), None | Some(US)) {
            annotations[MANAGED_BY] = HELM_CONTROLLER.into();
        }
    }
    (has_claim || has_our_finalizer(chart) || is_handed_back(chart)).then_some(patch)
}

/// The patch that lets a deletion finish.
pub fn finishing(chart: &Value) -> Value {
    with_finalizers(chart, &FINALIZERS, None)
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
            (json!({}), Scene { since_rewrite: Some(HEAD_START), ..quiet }, false),
            (json!({}), Scene { since_rewrite: Some(RECOVERY), ..quiet }, true),
            (json!({}), beside, false),
            (json!({}), adopting, true),
            (json!({MANAGED_BY: US}), beside, true),
            (json!({MANAGED_BY: US}), Scene { executor_is_none: true, ..alone }, false),
            (json!({MANAGED_BY: HELM_CONTROLLER}), beside, false),
            (json!({MANAGED_BY: HELM_CONTROLLER}), adopting, true),
            (json!({MANAGED_BY: "third"}), adopting, false),
            (json!({MANAGED_BY: US, marks::HANDED_BACK: "true"}), quiet, false),
            (json!({MANAGED_BY: US, marks::HANDED_BACK: "true"}), adopting, true),
            (json!({MANAGED_BY: US, marks::HANDED_BACK: "true", marks::ADDON: "a"}), beside, true),
            (json!({"manifestd.io/addon": "a"}), beside, true),
            (json!({"manifestd.io/addon": "a", MANAGED_BY: HELM_CONTROLLER}), beside, true),
            (json!({"manifestd.io/addon": "a", UNMANAGED: ""}), adopting, false),
        ] {
            let chart = json!({"metadata": {"annotations": annotations}});
            assert_eq!(claim(&chart, scene) == Claim::Ours, ours, "{annotations} {scene:?}");
        }
    }
}
