//! The handle on the API server, and how its requests are sent.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;
use tokio::sync::{Notify, watch as channel};

use super::connection::{self, Link};
use super::credentials::Credentials;
use super::error::ApiError;
use super::{discovery_cache, lanes, throttle, time};
use crate::machine::Clock;

/// Longer than the 30 s that admission webhooks may take, so that their error is the one reported.
pub(super) const DEADLINE: Duration = Duration::from_secs(40);
pub(super) const JSON: &str = "application/json";
pub(super) const TEXT: &str = "*/*";
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";

pub(super) struct Shared {
    pub(super) clock: Clock,
    pub(super) server_time: time::ServerTime,
    pub(super) connection: RwLock<Option<connection::Connection>>,
    pub(super) link: channel::Sender<Link>,
    /// Asks for a probe of the server.
    pub(super) doubt: Notify,
    pub(super) throttle: throttle::Throttle,
    pub(super) lanes: lanes::Lanes,
    pub(super) discovery: discovery_cache::Cache,
}

/// How the requests of one handle are sent.
#[derive(Clone, Copy)]
pub(super) struct Manner {
    pub(super) deadline: Duration,
    pub(super) throttled: bool,
    pub(super) express: bool,
    pub(super) dry_run: bool,
    /// The type of the answers.
    pub(super) accept: &'static str,
}

/// A handle on the API server. Cheap to clone.
#[derive(Clone)]
pub struct Cluster(pub(super) Arc<Shared>, pub(super) Manner);

impl Cluster {
    /// Not connected until `keep_connected` runs.
    pub fn new(clock: Clock) -> Self {
        let link = Link { outage: Some("not connected yet".into()), ..Link::default() };
        let shared = Shared {
            clock,
            server_time: time::ServerTime::default(),
            connection: RwLock::default(),
            link: channel::Sender::new(link),
            doubt: Notify::new(),
            throttle: throttle::Throttle::new(),
            lanes: lanes::Lanes::new(),
            discovery: discovery_cache::Cache::default(),
        };
        Self(
            Arc::new(shared),
            Manner { deadline: DEADLINE, throttled: true, express: false, dry_run: false, accept: JSON },
        )
    }

    /// This node's.
    pub fn clock(&self) -> &Clock {
        &self.0.clock
    }

    /// What the API server's clock shows now.
    pub fn server_time(&self) -> jiff::Timestamp {
        self.in_server_time(self.0.clock.now())
    }

    /// What the API server's clock shows when this node's shows `own`.
    pub fn in_server_time(&self, own: jiff::Timestamp) -> jiff::Timestamp {
        own.checked_add(self.0.server_time.lead_over(self.0.clock.now())).unwrap_or(own)
    }

    /// A handle whose requests wait behind no others and give up after `deadline`.
    pub fn urgent(&self, deadline: Duration) -> Self {
        Self(self.0.clone(), Manner { deadline, throttled: false, ..self.1 })
    }

    /// A handle whose requests pass those that wait for a slot, a few at a time.
    pub fn express(&self) -> Self {
        Self(self.0.clone(), Manner { express: true, ..self.1 })
    }

    /// A handle whose writes the server checks and does not store.
    pub fn dry_run(&self) -> Self {
        Self(self.0.clone(), Manner { dry_run: true, ..self.1 })
    }

    /// A handle whose answers may hold nothing but the object's metadata.
    pub fn metadata_only(&self) -> Self {
        self.accepting(METADATA)
    }

    pub fn is_dry_run(&self) -> bool {
        self.1.dry_run
    }

    pub(super) fn accepting(&self, accept: &'static str) -> Self {
        Self(self.0.clone(), Manner { accept, ..self.1 })
    }

    pub fn link(&self) -> Link {
        self.0.link.borrow().clone()
    }

    /// Waits until the server is usable in an epoch later than `epoch`. Pass 0 for any.
    pub async fn connected_after(&self, epoch: u64) -> Link {
        let mut link = self.0.link.subscribe();
        let usable = link.wait_for(|link| link.outage.is_none() && link.epoch > epoch).await;
        usable.map(|link| link.clone()).unwrap_or_default()
    }

    pub fn credentials(&self) -> Result<Arc<Credentials>, ApiError> {
        self.connection().map(|connection| connection.credentials)
    }

    pub(super) fn connection(&self) -> Result<connection::Connection, ApiError> {
        let connection = self.0.connection.read().clone();
        connection.ok_or_else(|| ApiError::Unreachable(self.link().outage.unwrap_or_default()))
    }
}
