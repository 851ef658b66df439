//! The kinds that the agent treats specially.

/// A kind, at any version.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct GroupKind<'a> {
    /// Empty for the core group.
    pub group: &'a str,
    pub kind: &'a str,
}

pub const CLUSTER_ROLE: GroupKind = GroupKind { group: "rbac.authorization.k8s.io", kind: "ClusterRole" };
pub const CRD: GroupKind = GroupKind { group: "apiextensions.k8s.io", kind: "CustomResourceDefinition" };
pub const HELM_CHART: GroupKind = GroupKind { group: "helm.cattle.io", kind: "HelmChart" };
pub const HELM_CHART_CONFIG: GroupKind = GroupKind { group: "helm.cattle.io", kind: "HelmChartConfig" };
pub const JOB: GroupKind = GroupKind { group: "batch", kind: "Job" };
pub const NAMESPACE: GroupKind = GroupKind { group: "", kind: "Namespace" };
pub const SECRET: GroupKind = GroupKind { group: "", kind: "Secret" };
pub const SERVICE: GroupKind = GroupKind { group: "", kind: "Service" };
