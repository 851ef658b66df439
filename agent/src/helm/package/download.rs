//! Gets a remote chart from the network: an `oci://` one by way of the mirrors, and any other through helm.

use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;

use super::Order;
use super::oci::{self, Endpoint, Fault, Reference};
use super::registries::{Registries, Route};
use crate::helm::access::SHORTEST_LIMIT;
use crate::helm::program::{Helm, Pull};
use crate::helm::source::Source;
use crate::machine::Disk;
use crate::runtime::{Failure, Shares, StatusReason};

/// What helm says when the server has answered, and the answer is no.
const REFUSALS: [&str; 9] = [
    "unauthorized",
    "forbidden",
    "denied",
    "not found",
    "status code 401",
    "status code 403",
    "status code 404",
    "no chart version found",
    "could not locate a version",
];
/// Downloads from one registry at once. Each holds its archive in memory.
const MOST_FOR_A_HOST: usize = 4;
/// A Job is often for a registry that the node cannot reach, and must not wait long to learn that.
const TAG_PATIENCE: Duration = Duration::from_secs(10);

pub struct Downloads {
    disk: Disk,
    registries: Option<PathBuf>,
    hosts: Shares,
}

/// A download that failed.
pub struct Miss {
    pub failure: Failure,
    pub is_unreachable: bool,
}

impl Default for Downloads {
    fn default() -> Self {
        Self::new(Disk::default(), None)
    }
}

impl Downloads {
    pub fn new(disk: Disk, registries: Option<PathBuf>) -> Self {
        Self { disk, registries, hosts: Shares::of(MOST_FOR_A_HOST) }
    }

    pub async fn get(&self, helm: &Helm, order: Order<'_>) -> Result<Bytes, Miss> {
        let Order { source, access, timeout, .. } = order;
        let Source::Oci { reference, version } = source else {
            return helm.pull(Pull { source, access, timeout }).await.map_err(Miss::of_helm);
        };
        let reference = Reference::parse(reference);
        // Hide the future's type, or its depth takes callers past the compiler's recursion limit.
        let pull = self.pull(&reference, version, order).boxed();
        helm.unless_stopped(pull).await.map_err(|failure| Miss { failure, is_unreachable: false })?
    }

    /// The tag that an `oci://` chart's version stands for at its origin. `None` for any other source, and for a
    /// reference that has a tag or a digest.
    pub async fn tag(&self, order: Order<'_>) -> Option<Result<String, Fault>> {
        let Source::Oci { reference, version } = order.source else { return None };
        let reference = Reference::parse(reference);
        if reference.tag.is_some() || reference.digest.is_some() {
            return None;
        }
        let route = self.registries().unwrap_or_default().origin(&reference, order.access);
        let resolve = |endpoint| async move { oci::resolve(&endpoint, version).await };
        Some(Box::pin(self.ask(route, TAG_PATIENCE, resolve)).await)
    }

    fn registries(&self) -> Result<Registries, String> {
        match &self.registries {
            Some(path) => Registries::read(&self.disk, path),
            None => Ok(Registries::default()),
        }
    }

    async fn pull(&self, reference: &Reference<'_>, version: &str, order: Order<'_>) -> Result<Bytes, Miss> {
        let registries = self.registries().map_err(|cause| Miss {
            failure: Failure::retry(StatusReason::FetchFailed, cause),
            is_unreachable: false,
        })?;
        let limit = order.timeout.max(SHORTEST_LIMIT);
        let pull = |endpoint| async move { oci::pull(&endpoint, reference, version).await };
        let mut at_mirrors = String::new();
        for route in registries.mirrors(reference, order.access) {
            let host = route.host.clone();
            match self.ask(route, limit, pull).await {
                Ok(bytes) => return Ok(bytes),
                Err(fault) => at_mirrors += &format!("; at the mirror {host}: {fault}"),
            }
        }
        self.ask(registries.origin(reference, order.access), limit, pull).await.map_err(|fault| Miss {
            is_unreachable: matches!(fault, Fault::Unreachable(_)),
            failure: Failure::retry(
                StatusReason::FetchFailed,
                format!("cannot fetch the chart: {fault}{at_mirrors}"),
            ),
        })
    }

    async fn ask<T, F>(
        &self,
        route: Route,
        limit: Duration,
        work: impl FnOnce(Endpoint) -> F,
    ) -> Result<T, Fault>
    where
        F: Future<Output = Result<T, Fault>>,
    {
        let Route { host, endpoint } = route;
        let endpoint = endpoint.map_err(Fault::Refused)?;
        let in_turn = async {
            let _place = self.hosts.take(&host).await;
            work(endpoint).await
        };
        tokio::time::timeout(limit, in_turn).await.unwrap_or_else(|_| {
            Err(Fault::Unreachable(format!(
                "{host} timed out after {}s; check the network, or raise spec.timeout",
                limit.as_secs()
            )))
        })
    }
}

impl Miss {
    fn of_helm(failure: Failure) -> Self {
        let message = failure.message.to_lowercase();
        let is_unreachable = failure.reason == StatusReason::FetchFailed
            && !REFUSALS.iter().any(|sign| message.contains(sign));
        Self { failure, is_unreachable }
    }
}
