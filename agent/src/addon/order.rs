//! The order of applying, within a file and across files.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use tokio::sync::watch;

use crate::cluster::Need;
use crate::manifest::{Object, kinds};
use crate::source::{Manifest, RelPath};

/// A file waits no longer than this for others. It then tries, and is woken when what it lacks appears.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Pruning goes the other way.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// What other objects live in.
    Foundations,
    /// What workloads and charts refer to.
    Settings,
    Workloads,
    /// What can reject or redirect requests for everything else.
    Webhooks,
}

impl Stage {
    pub fn of(group: &str, kind: &str) -> Self {
        match (group, kind) {
            ("", "Namespace") | ("apiextensions.k8s.io", "CustomResourceDefinition") => Self::Foundations,
            ("", "ConfigMap" | "Secret" | "ServiceAccount" | "LimitRange" | "ResourceQuota")
            | ("", "PersistentVolume" | "PersistentVolumeClaim")
            | ("helm.cattle.io", "HelmChartConfig")
            | ("rbac.authorization.k8s.io" | "policy" | "storage.k8s.io", _) => Self::Settings,
            (_, kind) if kind.ends_with("Class") => Self::Settings,
            ("admissionregistration.k8s.io", _) => Self::Webhooks,
            _ => Self::Workloads,
        }
    }

    pub fn of_object(object: &Object) -> Self {
        Self::of(object.group(), &object.kind)
    }
}

pub fn needs(object: &Object) -> [Need; 2] {
    [Need::Group(object.group().into()), Need::Namespace(object.namespace_or_default().into())]
}

fn provides(object: &Object) -> Option<Need> {
    match Stage::of_object(object) {
        Stage::Foundations if &*object.kind == "Namespace" => Some(Need::Namespace(object.name.clone())),
        Stage::Foundations => Some(Need::Group(object.name.split_once('.')?.1.into())),
        _ => None,
    }
}

/// Content that has had no attempt yet.
#[derive(Default)]
struct Untried {
    foundations: HashMap<RelPath, BTreeSet<Need>>,
    /// Files that hold a HelmChartConfig.
    chart_inputs: HashSet<RelPath>,
    files: HashSet<RelPath>,
}

#[derive(Default)]
pub struct Order(watch::Sender<Untried>);

impl Order {
    /// Says that `path` has new content. True if other files may come to wait for its foundations.
    pub fn announce(&self, path: &RelPath, manifest: &Manifest) -> bool {
        let provided: BTreeSet<_> = manifest.objects.iter().filter_map(provides).collect();
        let has_foundations = !provided.is_empty();
        self.0.send_if_modified(|untried| {
            untried.files.insert(path.clone());
            untried.foundations.extend(has_foundations.then(|| (path.clone(), provided)));
            if manifest.objects.iter().any(|object| object.is(kinds::HELM_CHART_CONFIG)) {
                untried.chart_inputs.insert(path.clone());
            }
            false
        });
        has_foundations
    }

    /// Says that `path` has had an attempt at everything up to `stage`.
    pub fn tried(&self, path: &RelPath, stage: Stage) {
        self.0.send_if_modified(|untried| {
            if stage >= Stage::Settings {
                untried.chart_inputs.remove(path);
            }
            if stage >= Stage::Workloads {
                untried.files.remove(path);
            }
            untried.foundations.remove(path).is_some()
        });
    }

    pub async fn await_foundations(&self, path: &RelPath, objects: &[Object]) {
        if self.0.borrow().foundations.is_empty() {
            return;
        }
        let needed: BTreeSet<_> = objects.iter().flat_map(needs).collect();
        let mut untried = self.0.subscribe();
        let in_place = untried.wait_for(|untried| {
            untried.foundations.iter().all(|(other, provided)| other == path || provided.is_disjoint(&needed))
        });
        tokio::time::timeout(PATIENCE, in_place).await.ok();
    }

    /// Whether other files have untried content that should go before `object`.
    pub fn must_wait(&self, path: &RelPath, object: &Object) -> bool {
        let untried = self.0.borrow();
        match Stage::of_object(object) {
            Stage::Webhooks => untried.files.iter().any(|other| other != path),
            // Or the chart would be installed without its config, and upgraded a moment later.
            _ => object.is(kinds::HELM_CHART) && untried.chart_inputs.iter().any(|other| other != path),
        }
    }
}
