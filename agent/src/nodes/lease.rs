//! The names and the timing of the Leases.

use std::time::Duration;

use crate::cluster::Resource;
use crate::digest::Digest;

/// How long others wait after the last renewal that they saw.
pub(super) const DURATION: Duration = Duration::from_secs(15);
/// How long a holder carries on after its last renewal. The rest of `DURATION` is its time to stop helm.
pub(super) const RENEW_DEADLINE: Duration = Duration::from_secs(10);
pub(super) const RENEW_EVERY: Duration = Duration::from_secs(5);
pub(super) const LABEL: &str = "manifestd.io/lease";
/// On the Lease of a node that has a change which it has yet to commit.
pub(super) const UNCOMMITTED: &str = "manifestd.io/uncommitted";
pub(super) const HELM_LEASE: &str = "manifestd-helm";

pub(super) fn leases() -> Resource {
    Resource::namespaced("coordination.k8s.io/v1", "Lease", "leases")
}

pub(super) fn node_lease(node: &str) -> String {
    match crate::text::slug(node, 200) {
        slug if slug == node => format!("manifestd-node-{slug}"),
        slug => format!("manifestd-node-{slug}-{}", Digest::of(node).suffix()),
    }
}
