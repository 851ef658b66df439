//! Which nodes are alive, and which of them runs Helm. Expiry is judged on this node's monotonic clock alone.

mod holder;
mod peers;

use std::time::Duration;

pub use holder::{Holder, Leadership, duplicate_message};
pub use peers::{Liveness, Peers};

use crate::cluster::Resource;
use crate::digest::Digest;

/// How long others wait after the last renewal that they saw.
const DURATION: Duration = Duration::from_secs(15);
/// How long a holder carries on after its last renewal. The rest of `DURATION` is its time to stop helm.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(5);

const LABEL: &str = "manifestd.io/lease";
const HELM_LEASE: &str = "manifestd-helm";

fn leases() -> Resource {
    Resource::namespaced("coordination.k8s.io/v1", "Lease", "leases")
}

fn node_lease(node: &str) -> String {
    match crate::text::slug(node, 200) {
        slug if slug == node => format!("manifestd-node-{slug}"),
        slug => format!("manifestd-node-{slug}-{}", Digest::of(node).suffix()),
    }
}
