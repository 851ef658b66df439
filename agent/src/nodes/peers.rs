//! Follows the Leases of all nodes.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::lease::{DURATION, HELM_LEASE, LABEL, RENEW_EVERY, UNCOMMITTED, leases, node_lease};
use crate::cluster::fields::{self, Managed};
use crate::cluster::{ApiError, Cluster, Filter, MANAGER, SYSTEM_NAMESPACE, WatchEvent};

/// Longer than any gap between this node's own renewals.
const SILENCE: Duration = RENEW_EVERY.saturating_add(Duration::from_secs(3));

/// By the API server's clock.
const ABANDONED_AFTER: SignedDuration = SignedDuration::from_hours(24);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Liveness {
    Live,
    /// Stopped cleanly a moment ago. Its work can be taken over, but it may only be restarting.
    JustStopped,
    Gone,
}

struct Sighting {
    uid: String,
    version: String,
    renewed: Option<Timestamp>,
    is_deleted: bool,
    holder: Option<String>,
    changed: Instant,
    expired: bool,
    /// It was seen to be written, and not only found in a listing.
    confirmed: bool,
    /// The last write renewed it, so its holder has been running for a while.
    is_steady: bool,
    is_uncommitted: bool,
    listed: bool,
}

#[derive(Default)]
struct Inner {
    leases: HashMap<String, Sighting>,
    /// The epoch of the connection in which the Leases were last listed.
    epoch: u64,
    is_listing: bool,
}

#[derive(Clone)]
pub struct Peers {
    cluster: Cluster,
    own_lease: Arc<str>,
    former_lease: Option<String>,
    inner: Arc<Mutex<Inner>>,
    changed: watch::Sender<()>,
}

impl Peers {
    /// `former_name` is the one that this node last ran under.
    pub fn new(cluster: Cluster, node: &str, former_name: Option<&str>) -> Self {
        Self {
            cluster,
            own_lease: node_lease(node).into(),
            former_lease: former_name.filter(|former| *former != node).map(node_lease),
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

    /// Whether `node` has no Lease any more, so that nothing of it needs to be kept.
    pub async fn is_forgotten(&self, node: &str) -> Result<bool, ApiError> {
        let lease = node_lease(node);
        if self.liveness_of(&lease) != Liveness::Gone || self.inner.lock().leases.contains_key(&lease) {
            return Ok(false);
        }
        // The watch may be behind a node that has just started.
        Ok(self.cluster.get(&leases().path(Some(SYSTEM_NAMESPACE), &lease)).await?.is_none())
    }

    /// Whether no other node has a Lease, alive or not. It asks the API server, as the watch may not have begun.
    pub async fn is_alone(&self) -> Result<bool, ApiError> {
        let filter = Filter { labels: Some(LABEL.into()), ..Filter::metadata() };
        let all = self.cluster.list(&leases().collection(Some(SYSTEM_NAMESPACE)), &filter).await?;
        Ok(all.iter().map(fields::name).all(|name| name == HELM_LEASE || name == &*self.own_lease))
    }

    /// Deletes the expired Leases of nodes that are not coming back.
    async fn collect(&self) {
        let is_abandoned = |name: &str, seen: &Sighting| {
            let is_old = seen
                .renewed
                .is_some_and(|renewed| self.cluster.server_time().duration_since(renewed) > ABANDONED_AFTER);
            seen.expired && name != HELM_LEASE && (is_old || self.former_lease.as_deref() == Some(name))
        };
        let found = self
            .inner
            .lock()
            .leases
            .iter()
            .find(|(name, seen)| is_abandoned(name, seen))
            .map(|(name, seen)| (name.clone(), seen.uid.clone(), seen.version.clone()));
        if let Some((name, uid, version)) = found
            && self
                .cluster
                .urgent(RENEW_EVERY / 2)
                .delete(&leases().path(Some(SYSTEM_NAMESPACE), &name), &uid, Some(&version))
                .await
                .is_ok()
        {
            tracing::info!("removed the Lease {name}: its node was renamed, or has been gone for a day");
        }
    }

    /// Whether each other node has been at work `since` then, or is gone.
    pub fn are_all_heard_since(&self, since: Instant) -> bool {
        let inner = self.inner.lock();
        let mut others =
            inner.leases.iter().filter(|(name, _)| *name != HELM_LEASE && **name != *self.own_lease);
        inner.epoch == self.cluster.link().epoch
            && others.all(|(_, seen)| seen.expired || (seen.is_steady && seen.changed > since))
    }

    /// Whether `node` has said at its last renewal that it has committed all that it has. This node knows that itself.
    pub fn has_committed(&self, node: &str) -> bool {
        let lease = node_lease(node);
        let is_heard =
            |seen: &Sighting| seen.is_steady && !seen.is_uncommitted && seen.changed.elapsed() < SILENCE;
        lease == *self.own_lease || self.inner.lock().leases.get(&lease).is_some_and(is_heard)
    }

    /// Whether each other node is gone, as far as the watch has shown.
    pub fn are_all_gone(&self) -> bool {
        let inner = self.inner.lock();
        let mut others =
            inner.leases.iter().filter(|(name, _)| *name != HELM_LEASE && **name != *self.own_lease);
        inner.epoch == self.cluster.link().epoch && others.all(|(_, seen)| seen.expired)
    }

    /// The node that runs Helm.
    pub fn helm_leader(&self) -> Option<String> {
        self.inner.lock().leases.get(HELM_LEASE).filter(|seen| !seen.expired)?.holder.clone()
    }

    /// Whether Helm has run here and runs nowhere now, while some other node is down that may be the one to run it.
    pub fn awaits_helm_node(&self) -> bool {
        let inner = self.inner.lock();
        let is_down = |seen: &Sighting| seen.expired || seen.holder.is_none();
        let mut others =
            inner.leases.iter().filter(|(name, _)| *name != HELM_LEASE && **name != *self.own_lease);
        inner.leases.get(HELM_LEASE).is_some_and(is_down) && others.any(|(_, seen)| is_down(seen))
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
        let mut changes = crate::cluster::watch(&self.cluster, leases(), filter);
        let mut heard = Instant::now();
        loop {
            let soon = Instant::now() + Duration::from_millis(250);
            let expiries =
                self.inner.lock().leases.values().filter(|seen| !seen.expired).map(|seen| seen.changed).min();
            let wake_at = (expiries.unwrap_or(heard) + DURATION).max(soon);
            let mut is_news = false;
            if let Ok(Some(change)) = timeout_at(wake_at, changes.next()).await {
                if matches!(&change, WatchEvent::Present(lease) if fields::name(lease) == &*self.own_lease)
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
                is_news |= inner.leases.extract_if(|_, seen| seen.expired && seen.is_deleted).count() > 0;
            }
            if is_news {
                self.changed.send_replace(());
            }
            self.collect().await;
        }
    }

    /// Whether a liveness may have changed.
    fn record(&self, change: WatchEvent) -> bool {
        let mut inner = self.inner.lock();
        match change {
            WatchEvent::Listing => {
                inner.leases.values_mut().for_each(|seen| seen.listed = false);
                inner.is_listing = true;
                false
            }
            WatchEvent::Listed => {
                let known = inner.leases.len();
                let epoch = self.cluster.link().epoch;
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
            WatchEvent::Present(lease) => {
                let (name, version) = (fields::name(&lease), fields::version(&lease));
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
                let is_steady =
                    holder.is_some() && before.is_some_and(|seen| !seen.expired && seen.holder == holder);
                let confirmed = before.is_some() || !inner.is_listing;
                let seen = Sighting {
                    uid: fields::uid(&lease).into(),
                    renewed: renewed(&lease),
                    is_steady,
                    is_uncommitted: fields::annotation(&lease, UNCOMMITTED).is_some(),
                    is_deleted: false,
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
            WatchEvent::Deleted(lease) => {
                inner.leases.get_mut(fields::name(&lease)).map(|seen| seen.is_deleted = true).is_some()
            }
            WatchEvent::Broken => false,
        }
    }
}

/// When the API server took the last renewal. An older agent writes `renewTime` by its own clock, which may be wrong.
fn renewed(lease: &Value) -> Option<Timestamp> {
    let is_renewal = |entry: &Managed| entry.manager() == MANAGER && entry.holds(lease, "/spec/renewTime");
    let stamped = Managed::all(lease).find(is_renewal).and_then(|entry| entry.time().parse().ok());
    stamped.or_else(|| fields::time(&lease["spec"]["renewTime"]))
}
