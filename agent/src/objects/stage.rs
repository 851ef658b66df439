//! The order in which kinds are applied. Pruning goes the other way.

use crate::manifest::{Object, ObjectId};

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
    pub fn of(id: &ObjectId) -> Self {
        Self::of_kind(&id.group, &id.kind)
    }

    fn of_kind(group: &str, kind: &str) -> Self {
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
        Self::of_kind(object.group(), &object.kind)
    }
}
