//! Takes and renews one Lease.

use std::mem::discriminant;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;
use tracing::{debug, error, info, warn};

use super::Peers;
use super::lease::{
    DURATION, HELM_LEASE, LABEL, RENEW_DEADLINE, RENEW_EVERY, UNCOMMITTED, leases, node_lease,
};
use crate::cluster::{ApiError, Cluster, SYSTEM_NAMESPACE, fields};
use crate::digest::Digest;
use crate::machine::system_files;
use crate::runtime::Quiet;
use crate::settings::Settings;
use crate::text::brief;

const REQUEST_DEADLINE: Duration = Duration::from_secs(4);
const RETRY: Duration = Duration::from_millis(500);

/// Tells the agent that holds a Lease from another under the same node name.
const INSTANCE: &str = "manifestd.io/instance";

#[derive(Clone, Default)]
enum Standing {
    #[default]
    Out,
    /// The server answers, and does not take the write.
    Refused,
    /// Another agent with this node's name renews it.
    Duplicate,
    In(CancellationToken),
    /// The term has ended, and the Lease is to go to this node.
    Leaving(String),
}

/// Whether this node holds a Lease. Each term has a token, cancelled before another node can start its own.
#[derive(Clone, Default)]
pub struct Leadership(watch::Sender<Standing>);

impl Leadership {
    pub fn term(&self) -> Option<CancellationToken> {
        if let Standing::In(term) = &*self.0.borrow() { Some(term.clone()) } else { None }
    }

    pub fn is_refused(&self) -> bool {
        matches!(*self.0.borrow(), Standing::Refused)
    }

    pub fn is_duplicate(&self) -> bool {
        matches!(*self.0.borrow(), Standing::Duplicate)
    }

    /// Ends the term, and gives the Lease to `node`. Call it when no work is under way.
    pub fn hand_over(&self, node: &str) {
        if self.term().is_some() {
            self.set(Standing::Leaving(node.into()));
        }
    }

    async fn successor(&self) -> String {
        let mut standing = self.0.subscribe();
        loop {
            if let Standing::Leaving(node) = &*standing.borrow_and_update() {
                return node.clone();
            }
            standing.changed().await.ok();
        }
    }

    /// Fires when any of the above changes.
    pub fn changes(&self) -> watch::Receiver<impl Sized + use<>> {
        self.0.subscribe()
    }

    /// Says whether that is news.
    fn set(&self, new: Standing) -> bool {
        self.0.send_if_modified(|standing| {
            let is_news = discriminant(standing) != discriminant(&new);
            if let Some(Standing::In(term)) = is_news.then(|| std::mem::replace(standing, new)) {
                term.cancel();
            }
            is_news
        })
    }
}

/// What a second agent under one node name says.
pub fn duplicate_message(node: &str) -> String {
    format!("standing back, as another agent runs as the node {node}; give each its own --node-name")
}

/// The same for an agent that restarts within a boot. The state directory is locked, so the one before it has ended.
fn instance_id(settings: &Settings) -> Digest {
    let disk = &settings.machine.disk;
    let boot = system_files::boot_id(disk).unwrap_or_else(|error| {
        error!("{error}. Until then, the health gate fails, and a restart after a crash takes 10 seconds");
        // The rest of the ID is the same on every clone of an image.
        fastrand::u128(..).to_string()
    });
    let device = disk.metadata(&settings.state_dir).map(|folder| folder.device).ok();
    Digest::of_json(&(boot, device, settings.state_dir.to_string_lossy()))
}

#[derive(Clone)]
pub struct Holder {
    cluster: Cluster,
    peers: Peers,
    lease: Arc<str>,
    node: Arc<str>,
    instance: Digest,
    quiet: Quiet,
    /// For the Helm Lease, the node's own, without which it is not taken.
    presence: Option<Leadership>,
    pub leadership: Leadership,
}

/// What one attempt leaves for the next.
struct Progress {
    ours: Option<Value>,
    renewed: Instant,
    /// The version that another agent with this node's name wrote, and since when it has stood.
    twin: Option<(String, Instant)>,
}

impl Holder {
    /// Of the Lease that shows this node to be alive.
    pub fn of_node(cluster: &Cluster, peers: &Peers, settings: &Settings, quiet: &Quiet) -> Self {
        Self {
            cluster: cluster.urgent(REQUEST_DEADLINE),
            peers: peers.clone(),
            lease: node_lease(&settings.node_name).into(),
            node: settings.node_name.as_str().into(),
            instance: instance_id(settings),
            quiet: quiet.clone(),
            presence: None,
            leadership: Leadership::default(),
        }
    }

    /// Of the Lease that lets one node run Helm.
    pub fn of_helm(node: &Self) -> Self {
        Self {
            lease: HELM_LEASE.into(),
            presence: Some(node.leadership.clone()),
            leadership: Leadership::default(),
            ..node.clone()
        }
    }

    /// Runs for the agent's life.
    pub async fn keep_holding(self) {
        let mut progress = Progress { ours: None, renewed: Instant::now(), twin: None };
        loop {
            tokio::select! {
                biased;
                node = self.leadership.successor() => {
                    info!("handing the Lease {} over to node {node}", self.lease);
                    progress.ours = None;
                    self.give_up(Some(&node)).await;
                }
                () = sleep_until(progress.renewed + RENEW_DEADLINE), if self.leadership.term().is_some() => {
                    self.step_down("it could not be renewed");
                }
                () = self.step(&mut progress) => {}
            }
        }
    }

    /// One attempt to take or renew, and the wait before the next.
    async fn step(&self, progress: &mut Progress) {
        if progress.ours.is_some() {
            sleep_until(progress.renewed + RENEW_EVERY).await;
        }
        if let Some(presence) = self.presence.as_ref().filter(|presence| presence.term().is_none()) {
            self.step_down("the node's own Lease is lost");
            presence.0.subscribe().wait_for(|standing| matches!(standing, Standing::In(_))).await.ok();
        }
        self.cluster.connected_after(0).await;
        // Others count from when they see the write, which is later than this.
        let mut peers = self.peers.changes();
        let sent = Instant::now();
        let current = match progress.ours.take() {
            Some(lease) => Ok(Some(lease)),
            None => self.cluster.get(&self.path()).await,
        };
        let Ok(current) = current.inspect_err(|_| progress.twin = None) else { return sleep(RETRY).await };
        if current.as_ref().is_some_and(|lease| self.may_have_twin(lease, &mut progress.twin)) {
            return sleep(RETRY).await;
        }
        match self.claim(current).await {
            Ok(Some(lease)) => {
                *progress = Progress { ours: Some(lease), renewed: sent, twin: None };
                if self.leadership.set(Standing::In(CancellationToken::new())) && self.presence.is_some() {
                    info!("this node holds the Helm Lease");
                }
            }
            Ok(None) => {
                self.step_down("another node holds it");
                tokio::time::timeout(DURATION, peers.changed()).await.ok();
            }
            Err(error) => {
                if self.leadership.term().is_none()
                    && !error.is_conflict()
                    && self.leadership.set(Standing::Refused)
                {
                    warn!(
                        "cannot write the Lease {}; retrying: {}",
                        self.lease,
                        brief(&error.to_string(), 300)
                    );
                }
                sleep(RETRY).await;
            }
        }
    }

    /// Whether another agent under this node's name may be alive. Only time tells it from one that was killed.
    fn may_have_twin(&self, lease: &Value, twin: &mut Option<(String, Instant)>) -> bool {
        let is_held = lease["spec"]["holderIdentity"] == *self.node;
        // A twin that has stopped may only be restarting.
        if self.presence.is_some() || self.has_written(lease) || !(is_held || self.leadership.is_duplicate())
        {
            return false;
        }
        let is_renewed = twin.take_if(|(version, _)| version != fields::version(lease)).is_some();
        if is_renewed && is_held && self.leadership.set(Standing::Duplicate) {
            warn!("{}", duplicate_message(&self.node));
        }
        let patience = if self.leadership.is_duplicate() { DURATION } else { RENEW_DEADLINE };
        twin.get_or_insert_with(|| (fields::version(lease).into(), Instant::now())).1.elapsed() < patience
    }

    fn has_written(&self, lease: &Value) -> bool {
        fields::annotation(lease, INSTANCE) == Some(&self.instance.to_string())
    }

    fn step_down(&self, why: &str) {
        if self.leadership.term().is_some() & self.leadership.set(Standing::Out) {
            warn!("lost the Lease {}: {why}", self.lease);
        }
    }

    /// The Lease as written, or `None` if it is another node's. A restarted node takes its own back at once.
    async fn claim(&self, current: Option<Value>) -> Result<Option<Value>, ApiError> {
        let mut lease = json!({
            "apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
            "metadata": {"name": &*self.lease, "labels": {LABEL: "true"}, "annotations": {INSTANCE: self.instance}},
            "spec": {
                "holderIdentity": &*self.node,
                "leaseDurationSeconds": DURATION.as_secs(),
                "renewTime": format!("{:.6}", self.cluster.server_time()),
            },
        });
        if self.presence.is_none() && self.quiet.pending(self.quiet.began()).is_some() {
            lease["metadata"]["annotations"][UNCOMMITTED] = "true".into();
        }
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
        self.give_up(None).await;
    }

    /// A node takes a Lease that names it at once, as after a restart.
    async fn give_up(&self, successor: Option<&str>) {
        self.leadership.set(Standing::Out);
        let change = match successor {
            Some(node) => json!({"op": "replace", "path": "/spec/holderIdentity", "value": node}),
            None => json!({"op": "remove", "path": "/spec/holderIdentity"}),
        };
        let patch = json!([
            {"op": "test", "path": "/spec/holderIdentity", "value": &*self.node},
            {"op": "test", "path": fields::below("/metadata/annotations", INSTANCE), "value": self.instance},
            change,
        ]);
        if let Err(error) = self.cluster.patch(&self.path(), crate::cluster::MANAGER, &patch).await {
            debug!("the Lease {} was not released: {error}", self.lease);
        }
    }

    fn path(&self) -> String {
        leases().path(Some(SYSTEM_NAMESPACE), &self.lease)
    }
}
