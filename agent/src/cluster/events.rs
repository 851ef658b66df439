//! Kubernetes events, sent in the background so that they never delay real work.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{ApiError, Cluster, MANAGER, Resource};
use crate::text::brief;

/// Past this many unsent events the oldest routine ones are dropped. The log and the status still have it all.
const BACKLOG: usize = 256;
const BATCH: usize = 8;
/// The server's limit.
const MESSAGE_BYTES: usize = 1024;

/// The object that an event is about.
#[derive(Debug, Clone)]
pub struct Regarding {
    pub api_version: Arc<str>,
    pub kind: Arc<str>,
    /// Empty for a cluster-scoped one.
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

#[derive(Debug, Clone)]
pub struct Event {
    warning: bool,
    reason: String,
    message: String,
}

impl Event {
    pub fn normal(reason: impl std::fmt::Display, message: impl AsRef<str>) -> Self {
        Self { warning: false, reason: reason.to_string(), message: brief(message.as_ref(), MESSAGE_BYTES) }
    }

    pub fn warning(reason: impl std::fmt::Display, message: impl AsRef<str>) -> Self {
        Self { warning: true, ..Self::normal(reason, message) }
    }
}

#[derive(Clone)]
pub struct Events {
    cluster: Cluster,
    node: Arc<str>,
    unsent: Arc<Mutex<VecDeque<(Regarding, Event, Timestamp)>>>,
    has_work: watch::Sender<bool>,
}

impl Events {
    pub fn new(cluster: Cluster, node: &str) -> Self {
        Self { cluster, node: node.into(), unsent: Arc::default(), has_work: watch::Sender::new(false) }
    }

    pub fn emit(&self, regarding: Regarding, event: Event) {
        let mut unsent = self.unsent.lock();
        if unsent.len() >= BACKLOG {
            let routine = unsent.iter().position(|(_, event, _)| !event.warning);
            unsent.remove(routine.unwrap_or(0));
        }
        unsent.push_back((regarding, event, self.cluster.clock().now()));
        self.has_work.send_replace(true);
    }

    /// Waits until every event so far was sent.
    pub async fn flushed(&self) {
        self.has_work.subscribe().wait_for(|has_work| !has_work).await.ok();
    }

    /// Runs for the agent's life.
    pub async fn keep_sending(self) {
        loop {
            self.has_work.subscribe().wait_for(|has_work| *has_work).await.ok();
            self.cluster.connected_after(0).await;
            // Lets the write that the event announces go first.
            tokio::time::sleep(Duration::from_millis(25)).await;
            while !self.cluster.0.throttle.is_crowded() {
                let batch: Vec<_> = {
                    let mut unsent = self.unsent.lock();
                    self.has_work.send_replace(!unsent.is_empty());
                    let count = unsent.len().min(BATCH);
                    unsent.drain(..count).collect()
                };
                if batch.is_empty() {
                    break;
                }
                let sent =
                    join_all(batch.iter().map(|(regarding, event, time)| self.send(regarding, event, *time)))
                        .await;
                for error in sent.into_iter().filter_map(Result::err) {
                    tracing::debug!("an event was lost: {error}");
                }
            }
        }
    }

    async fn send(&self, regarding: &Regarding, event: &Event, at: Timestamp) -> Result<Value, ApiError> {
        let Regarding { api_version, kind, namespace, name, uid } = regarding;
        let home = if namespace.is_empty() { "default" } else { namespace };
        let time = at.strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
        let body = json!({
            "apiVersion": "v1", "kind": "Event",
            "metadata": {"name": format!("{}.{:x}", crate::text::slug(name, 200), at.as_nanosecond())},
            "involvedObject": {"apiVersion": api_version, "kind": kind, "namespace": namespace, "name": name, "uid": uid},
            "type": if event.warning { "Warning" } else { "Normal" },
            "reason": event.reason, "message": event.message,
            "firstTimestamp": time, "lastTimestamp": time, "count": 1,
            "source": {"component": MANAGER, "host": &*self.node},
        });
        self.cluster
            .create(&Resource::namespaced("v1", "Event", "events").collection(Some(home)), &body)
            .await
    }
}
