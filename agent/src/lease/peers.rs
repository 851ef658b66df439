//! Follows the Leases of all nodes.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::{DURATION, HELM_LEASE, LABEL, RENEW_EVERY, leases, node_lease};
use crate::cluster::{ApiError, Change, Cluster, Filter, SYSTEM_NAMESPACE, fields};

/// Longer than any gap between this node's own renewals.
const SILENCE: Duration = RENEW_EVERY.saturating_add(Duration::from_secs(3));

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Liveness {
    Live,
    /// Stopped cleanly a moment ago. Its work can be taken over, but it may only be restarting.
    JustStopped,
    Gone,
}

struct Sighting {
    version: String,
    holder: Option<String>,
    changed: Instant,
    expired: bool,
    /// It was seen to be written, and not only found in a listing.
    confirmed: bool,
    listed: bool,
}

#[derive(Default)]
struct Inner {
    leases: HashMap<String, Sighting>,
    /// The epoch of the connection in which the Leases were last listed.
    epoch: u64,
    is_listing: bool,
    has_met_others: bool,
}

#[derive(Clone)]
pub struct Peers {
    cluster: Cluster,
    own_lease: Arc<str>,
    inner: Arc<Mutex<Inner>>,
    changed: watch::Sender<()>,
}

impl Peers {
    pub fn new(cluster: Cluster, node: &str) -> Self {
        Self {
            cluster,
            own_lease: node_lease(node).into(),
            inner: Arc::default(),
            changed: watch::Sender::new(()),
        }
    }

    pub fn liveness(&self, node: &str) -> Liveness {
        self.liveness_of(&node_lease(node))
    }

    /// Whether `node` counts as alive only for want of knowing better. That is settled within a Lease's duration.
    pub fn is_undecided(&self, node: &str) -> bool {
        let inner = self.inner.lock();
        inner
            .leases
            .get(&node_lease(node))
            .is_some_and(|seen| !seen.expired && (!seen.confirmed || seen.holder.is_none()))
    }

    /// Whether the Lease of another node was seen since the start, alive or not.
    pub fn has_met_others(&self) -> bool {
        self.inner.lock().has_met_others
    }

    /// Asks the server whether no other node has a Lease.
    pub async fn is_alone(&self, deadline: Duration) -> Result<bool, ApiError> {
        let filter = Filter { labels: Some(LABEL.into()), ..Filter::metadata() };
        let all =
            self.cluster.urgent(deadline).list(&leases().collection(Some(SYSTEM_NAMESPACE)), &filter).await?;
        Ok(!all.iter().any(|lease| self.is_of_another_node(fields::name(lease))))
    }

    /// Fails unless the server has this node's Lease.
    pub async fn find_own_lease(&self) -> Result<(), ApiError> {
        self.cluster.read(&leases().path(Some(SYSTEM_NAMESPACE), &self.own_lease)).await.map(drop)
    }

    fn is_of_another_node(&self, lease: &str) -> bool {
        lease != HELM_LEASE && lease != &*self.own_lease
    }

    /// The node that runs Helm.
    pub fn helm_leader(&self) -> Option<String> {
        self.inner.lock().leases.get(HELM_LEASE).filter(|seen| !seen.expired)?.holder.clone()
    }

    /// Fires when any liveness changes.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    /// Whether `version` of the Lease was seen to go unrenewed for its whole duration.
    pub(super) fn has_expired(&self, lease: &str, version: &str) -> bool {
        let same = self.inner.lock().leases.get(lease).is_some_and(|seen| seen.version == version);
        same && self.liveness_of(lease) == Liveness::Gone
    }

    fn liveness_of(&self, lease: &str) -> Liveness {
        let inner = self.inner.lock();
        match inner.leases.get(lease) {
            // Nobody is taken for dead on what was seen before a reconnect.
            _ if inner.epoch != self.cluster.link().epoch => Liveness::Live,
            Some(Sighting { expired: false, holder: Some(_), .. }) => Liveness::Live,
            Some(Sighting { expired: false, .. }) => Liveness::JustStopped,
            _ => Liveness::Gone,
        }
    }

    /// Runs for the agent's life.
    pub async fn keep_watching(self) {
        let filter = Filter {
            namespace: Some(SYSTEM_NAMESPACE.into()),
            labels: Some(LABEL.into()),
            ..Filter::default()
        };
        let mut changes = self.cluster.watch(leases(), filter);
        let mut heard = Instant::now();
        loop {
            let soon = Instant::now() + Duration::from_millis(250);
            let expiries =
                self.inner.lock().leases.values().filter(|seen| !seen.expired).map(|seen| seen.changed).min();
            let wake_at = (expiries.unwrap_or(heard) + DURATION).max(soon);
            let mut is_news = false;
            if let Ok(Some(change)) = timeout_at(wake_at, changes.next()).await {
                if matches!(&change, Change::Present(lease) if fields::name(lease) == &*self.own_lease)
                    && std::mem::replace(&mut heard, Instant::now()).elapsed() >= SILENCE
                {
                    // Whatever kept this node from renewing may have kept the others too.
                    self.inner.lock().leases.values_mut().for_each(|seen| seen.changed = heard);
                }
                is_news = self.record(change);
            }
            // This node's own renewals come through the same watch. Without them it is the one that is cut off.
            if heard.elapsed() < SILENCE {
                let mut inner = self.inner.lock();
                for seen in inner.leases.values_mut().filter(|seen| seen.changed.elapsed() >= DURATION) {
                    is_news |= !std::mem::replace(&mut seen.expired, true);
                }
            }
            if is_news {
                self.changed.send_replace(());
            }
        }
    }

    /// Whether a liveness may have changed.
    fn record(&self, change: Change) -> bool {
        let mut inner = self.inner.lock();
        match change {
            Change::Listing => {
                inner.leases.values_mut().for_each(|seen| seen.listed = false);
                inner.is_listing = true;
                false
            }
            Change::Listed => {
                let (known, epoch) = (inner.leases.len(), self.cluster.link().epoch);
                inner.leases.retain(|_, seen| seen.listed);
                inner.is_listing = false;
                let reconnected = std::mem::replace(&mut inner.epoch, epoch) != epoch;
                if reconnected {
                    // The others could not renew during an outage either.
                    inner.leases.values_mut().for_each(|seen| {
                        (seen.changed, seen.expired, seen.confirmed) = (Instant::now(), false, false)
                    });
                }
                reconnected || known != inner.leases.len()
            }
            Change::Present(lease) => {
                let (name, version) = (fields::name(&lease), fields::version(&lease));
                inner.has_met_others |= self.is_of_another_node(name);
                if let Some(seen) = inner.leases.get_mut(name).filter(|seen| seen.version == version) {
                    seen.listed = true;
                    return false;
                }
                let holder = lease["spec"]["holderIdentity"]
                    .as_str()
                    .filter(|name| !name.is_empty())
                    .map(String::from);
                let before = inner.leases.get(name);
                let is_news =
                    before.is_none_or(|seen| seen.expired || !seen.confirmed || seen.holder != holder);
                let confirmed = before.is_some() || !inner.is_listing;
                let seen = Sighting {
                    version: version.into(),
                    holder,
                    changed: Instant::now(),
                    expired: false,
                    confirmed,
                    listed: true,
                };
                inner.leases.insert(name.into(), seen);
                is_news
            }
            // Its holder recreates it at the next renewal, so it counts until it would have expired.
            Change::Deleted(_) | Change::Broken => false,
        }
    }
}
