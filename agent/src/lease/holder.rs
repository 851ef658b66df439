//! Takes and renews one Lease.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;
use tracing::{debug, info, warn};

use super::{DURATION, HELM_LEASE, LABEL, Peers, RENEW_DEADLINE, RENEW_EVERY, leases, node_lease};
use crate::cluster::{ApiError, Cluster, SYSTEM_NAMESPACE, fields};

const REQUEST_DEADLINE: Duration = Duration::from_secs(4);
const RETRY: Duration = Duration::from_millis(500);

/// Whether this node holds a Lease. Each term has a token, cancelled before another node can start its own.
#[derive(Clone, Default)]
pub struct Leadership(watch::Sender<Option<CancellationToken>>);

impl Leadership {
    pub fn term(&self) -> Option<CancellationToken> {
        self.0.borrow().clone().filter(|term| !term.is_cancelled())
    }

    /// Waits for a term: the running one, or the next.
    pub async fn await_term(&self) -> CancellationToken {
        let mut terms = self.0.subscribe();
        let term = terms.wait_for(|term| term.as_ref().is_some_and(|term| !term.is_cancelled())).await;
        term.ok().and_then(|term| term.clone()).unwrap_or_default()
    }

    /// Whether there was a term to end.
    fn end_term(&self) -> bool {
        self.0.send_replace(None).inspect(CancellationToken::cancel).is_some()
    }
}

#[derive(Clone)]
pub struct Holder {
    cluster: Cluster,
    peers: Peers,
    lease: Arc<str>,
    node: Arc<str>,
    pub leadership: Leadership,
}

impl Holder {
    /// Of the Lease that shows this node to be alive.
    pub fn of_node(cluster: &Cluster, peers: &Peers, node: &str) -> Self {
        Self {
            cluster: cluster.urgent(REQUEST_DEADLINE),
            peers: peers.clone(),
            lease: node_lease(node).into(),
            node: node.into(),
            leadership: Leadership::default(),
        }
    }

    /// Of the Lease that lets one node run Helm.
    pub fn of_helm(cluster: &Cluster, peers: &Peers, node: &str) -> Self {
        Self { lease: HELM_LEASE.into(), ..Self::of_node(cluster, peers, node) }
    }

    /// Runs for the agent's life.
    pub async fn keep_holding(self) {
        let mut ours = None;
        let mut renewed = Instant::now();
        loop {
            tokio::select! {
                biased;
                () = sleep_until(renewed + RENEW_DEADLINE), if self.leadership.term().is_some() => {
                    self.step_down("it could not be renewed");
                }
                () = self.step(&mut ours, &mut renewed) => {}
            }
        }
    }

    /// One attempt to take or renew, and the wait before the next.
    async fn step(&self, ours: &mut Option<Value>, renewed: &mut Instant) {
        if ours.is_some() {
            sleep_until(*renewed + RENEW_EVERY).await;
        }
        self.cluster.connected_after(0).await;
        let mut peers = self.peers.changes();
        // Others count from when they see the write, which is later than this.
        let sent = Instant::now();
        match self.claim(ours.take()).await {
            Ok(Some(lease)) => {
                (*ours, *renewed) = (Some(lease), sent);
                if self.leadership.term().is_none() {
                    if *self.lease == *HELM_LEASE {
                        info!("this node holds the Helm Lease");
                    }
                    self.leadership.0.send_replace(Some(CancellationToken::new()));
                }
            }
            Ok(None) => {
                self.step_down("another node holds it");
                tokio::time::timeout(DURATION, peers.changed()).await.ok();
            }
            Err(error) => {
                debug!("cannot write the Lease {}: {error}", self.lease);
                sleep(RETRY).await;
            }
        }
    }

    fn step_down(&self, why: &str) {
        if self.leadership.end_term() {
            warn!("lost the Lease {}: {why}", self.lease);
        }
    }

    /// The Lease as written, or `None` if it is another node's. A restarted node takes its own back at once.
    async fn claim(&self, known: Option<Value>) -> Result<Option<Value>, ApiError> {
        let current = match known {
            Some(lease) => Some(lease),
            None => self.cluster.get(&self.path()).await?,
        };
        let mut lease = json!({
            "apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
            "metadata": {"name": &*self.lease, "labels": {LABEL: "true"}},
            "spec": {
                "holderIdentity": &*self.node,
                "leaseDurationSeconds": DURATION.as_secs(),
                "renewTime": format!("{:.6}", jiff::Timestamp::now()),
            },
        });
        let Some(current) = current else {
            return self.cluster.create(&leases().collection(Some(SYSTEM_NAMESPACE)), &lease).await.map(Some);
        };
        let holder = current["spec"]["holderIdentity"].as_str().unwrap_or_default();
        let version = fields::version(&current);
        if !holder.is_empty() && holder != &*self.node && !self.peers.has_expired(&self.lease, version) {
            // Only a labelled Lease is watched, and only a watched one can be seen to expire.
            if current["metadata"]["labels"][LABEL].is_null() {
                let label = json!({"metadata": {"labels": {LABEL: "true"}}});
                self.cluster.patch(&self.path(), crate::cluster::MANAGER, &label).await?;
            }
            return Ok(None);
        }
        lease["metadata"]["resourceVersion"] = version.into();
        self.cluster.replace(&self.path(), &lease).await.map(Some)
    }

    /// Lets another node take over at once. Call it when all work under the Lease has stopped.
    pub async fn release(&self) {
        self.leadership.end_term();
        let patch = json!([
            {"op": "test", "path": "/spec/holderIdentity", "value": &*self.node},
            {"op": "remove", "path": "/spec/holderIdentity"},
        ]);
        if let Err(error) = self.cluster.patch(&self.path(), crate::cluster::MANAGER, &patch).await {
            debug!("the Lease {} was not released: {error}", self.lease);
        }
    }

    fn path(&self) -> String {
        leases().path(Some(SYSTEM_NAMESPACE), &self.lease)
    }
}
