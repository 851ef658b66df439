//! The APIs that Kubernetes has stopped serving, or is set to.

use std::fmt;

/// The newest minor version of Kubernetes that `removed_api` knows of.
pub const LAST_KNOWN_MINOR: u32 = 39;

/// An API version of a kind that Kubernetes no longer serves.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RemovedApi {
    /// The first release without it, such as `1.25`.
    pub removed_in: &'static str,
    /// The apiVersion to use instead, if the kind lives on.
    pub replacement: Option<&'static str>,
}

impl fmt::Display for RemovedApi {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "removed in Kubernetes {}", self.removed_in)?;
        match self.replacement {
            Some(replacement) => write!(f, "; use {replacement}"),
            None => f.write_str(" with no replacement; remove the object and use Pod Security admission"),
        }
    }
}

/// Of a Kubernetes version such as `1.25` or `v1.34.3+k3s1`.
pub fn minor_of(version: &str) -> Option<u32> {
    version.split(['.', '-', '+']).nth(1)?.parse().ok()
}

pub fn removed_api(api_version: &str, kind: &str) -> Option<RemovedApi> {
    let (removed_in, replacement) = match (api_version, kind) {
        ("extensions/v1beta1", "PodSecurityPolicy") => {
            return Some(RemovedApi { removed_in: "1.16", replacement: None });
        }
        ("policy/v1beta1", "PodSecurityPolicy") => {
            return Some(RemovedApi { removed_in: "1.25", replacement: None });
        }
        ("extensions/v1beta1", "NetworkPolicy") => ("1.16", "networking.k8s.io/v1"),
        ("extensions/v1beta1", "DaemonSet" | "Deployment" | "ReplicaSet") => ("1.16", "apps/v1"),
        ("apps/v1beta1" | "apps/v1beta2", _) => ("1.16", "apps/v1"),
        (
            "admissionregistration.k8s.io/v1beta1",
            "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration",
        ) => ("1.22", "admissionregistration.k8s.io/v1"),
        ("apiextensions.k8s.io/v1beta1", _) => ("1.22", "apiextensions.k8s.io/v1"),
        ("apiregistration.k8s.io/v1beta1", _) => ("1.22", "apiregistration.k8s.io/v1"),
        ("certificates.k8s.io/v1beta1", "CertificateSigningRequest") => ("1.22", "certificates.k8s.io/v1"),
        ("coordination.k8s.io/v1beta1", "Lease") => ("1.22", "coordination.k8s.io/v1"),
        ("extensions/v1beta1" | "networking.k8s.io/v1beta1", "Ingress" | "IngressClass") => {
            ("1.22", "networking.k8s.io/v1")
        }
        ("rbac.authorization.k8s.io/v1beta1", _) => ("1.22", "rbac.authorization.k8s.io/v1"),
        ("scheduling.k8s.io/v1beta1", "PriorityClass") => ("1.22", "scheduling.k8s.io/v1"),
        ("storage.k8s.io/v1beta1", "CSIDriver" | "CSINode" | "StorageClass" | "VolumeAttachment") => {
            ("1.22", "storage.k8s.io/v1")
        }
        ("batch/v1beta1", "CronJob") => ("1.25", "batch/v1"),
        ("discovery.k8s.io/v1beta1", "EndpointSlice") => ("1.25", "discovery.k8s.io/v1"),
        ("events.k8s.io/v1beta1", "Event") => ("1.25", "events.k8s.io/v1"),
        ("autoscaling/v2beta1", "HorizontalPodAutoscaler") => ("1.25", "autoscaling/v2"),
        ("policy/v1beta1", "PodDisruptionBudget") => ("1.25", "policy/v1"),
        ("node.k8s.io/v1beta1", "RuntimeClass") => ("1.25", "node.k8s.io/v1"),
        ("autoscaling/v2beta2", "HorizontalPodAutoscaler") => ("1.26", "autoscaling/v2"),
        ("flowcontrol.apiserver.k8s.io/v1beta1", _) => ("1.26", "flowcontrol.apiserver.k8s.io/v1"),
        ("storage.k8s.io/v1beta1", "CSIStorageCapacity") => ("1.27", "storage.k8s.io/v1"),
        ("flowcontrol.apiserver.k8s.io/v1beta2", _) => ("1.29", "flowcontrol.apiserver.k8s.io/v1"),
        ("flowcontrol.apiserver.k8s.io/v1beta3", _) => ("1.32", "flowcontrol.apiserver.k8s.io/v1"),
        (
            "admissionregistration.k8s.io/v1beta1",
            "ValidatingAdmissionPolicy" | "ValidatingAdmissionPolicyBinding",
        ) => ("1.34", "admissionregistration.k8s.io/v1"),
        ("networking.k8s.io/v1beta1", "IPAddress" | "ServiceCIDR") => ("1.37", "networking.k8s.io/v1"),
        ("storage.k8s.io/v1beta1", "VolumeAttributesClass") => ("1.37", "storage.k8s.io/v1"),
        (
            "resource.k8s.io/v1beta1",
            "DeviceClass" | "ResourceClaim" | "ResourceClaimTemplate" | "ResourceSlice",
        ) => ("1.38", "resource.k8s.io/v1"),
        (
            "resource.k8s.io/v1beta2",
            "DeviceClass" | "ResourceClaim" | "ResourceClaimTemplate" | "ResourceSlice",
        ) => ("1.39", "resource.k8s.io/v1"),
        _ => return None,
    };
    Some(RemovedApi { removed_in, replacement: Some(replacement) })
}
