//! The kinds that the agent treats specially.

/// A kind, at any version.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct GroupKind<'a> {
    /// Empty for the core group.
    pub group: &'a str,
    pub kind: &'a str,
}

pub const CLAIM: GroupKind = GroupKind { group: "", kind: "PersistentVolumeClaim" };
pub const CLUSTER_ROLE: GroupKind = GroupKind { group: "rbac.authorization.k8s.io", kind: "ClusterRole" };
pub const CRD: GroupKind = GroupKind { group: "apiextensions.k8s.io", kind: "CustomResourceDefinition" };
pub const HELM_CHART: GroupKind = GroupKind { group: "helm.cattle.io", kind: "HelmChart" };
pub const HELM_CHART_CONFIG: GroupKind = GroupKind { group: "helm.cattle.io", kind: "HelmChartConfig" };
pub const JOB: GroupKind = GroupKind { group: "batch", kind: "Job" };
pub const NAMESPACE: GroupKind = GroupKind { group: "", kind: "Namespace" };
pub const SECRET: GroupKind = GroupKind { group: "", kind: "Secret" };
pub const SERVICE: GroupKind = GroupKind { group: "", kind: "Service" };
pub const STATEFUL_SET: GroupKind = GroupKind { group: "apps", kind: "StatefulSet" };

/// The built-in kinds that have no namespace, by group.
const CLUSTER_WIDE: [(&str, &[&str]); 12] = [
    ("", &["Namespace", "Node", "PersistentVolume"]),
    (
        "admissionregistration.k8s.io",
        &[
            "MutatingAdmissionPolicy",
            "MutatingAdmissionPolicyBinding",
            "MutatingWebhookConfiguration",
            "ValidatingAdmissionPolicy",
            "ValidatingAdmissionPolicyBinding",
            "ValidatingWebhookConfiguration",
        ],
    ),
    ("apiextensions.k8s.io", &["CustomResourceDefinition"]),
    ("apiregistration.k8s.io", &["APIService"]),
    ("certificates.k8s.io", &["CertificateSigningRequest", "ClusterTrustBundle"]),
    ("flowcontrol.apiserver.k8s.io", &["FlowSchema", "PriorityLevelConfiguration"]),
    ("networking.k8s.io", &["IPAddress", "IngressClass", "ServiceCIDR"]),
    ("node.k8s.io", &["RuntimeClass"]),
    ("rbac.authorization.k8s.io", &["ClusterRole", "ClusterRoleBinding"]),
    ("resource.k8s.io", &["DeviceClass", "ResourceSlice"]),
    ("scheduling.k8s.io", &["PriorityClass"]),
    (
        "storage.k8s.io",
        &["CSIDriver", "CSINode", "StorageClass", "VolumeAttachment", "VolumeAttributesClass"],
    ),
];

/// For where there is no cluster to ask.
pub fn is_cluster_wide(group: &str, kind: &str) -> bool {
    CLUSTER_WIDE.iter().any(|(known, kinds)| *known == group && kinds.contains(&kind))
}
