//! Kubernetes events, sent in the background so that they never delay real work.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::throttle::FEW_IN_FLIGHT;
use super::{ApiError, Cluster, MANAGER, Resource};
use crate::text::brief;

/// Past this many unsent events the oldest of the least weight are dropped. The log and the status still have it all.
const BACKLOG: usize = 256;
/// Events alone do not count as bulk work.
const BATCH: usize = FEW_IN_FLIGHT;
/// How long after bulk work routine events go. Longer than the gaps in it.
const CALM: Duration = Duration::from_millis(50);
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

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Weight {
    Routine,
    Normal,
    Warning,
}

#[derive(Debug, Clone)]
pub struct Event {
    weight: Weight,
    reason: String,
    message: String,
}

impl Event {
    pub fn normal(reason: impl std::fmt::Display, message: impl AsRef<str>) -> Self {
        Self {
            weight: Weight::Normal,
            reason: reason.to_string(),
            message: brief(message.as_ref(), MESSAGE_BYTES),
        }
    }

    pub fn warning(reason: impl std::fmt::Display, message: impl AsRef<str>) -> Self {
        Self { weight: Weight::Warning, ..Self::normal(reason, message) }
    }

    /// A normal event that every change brings. It waits until bulk work is over.
    pub fn routine(reason: impl std::fmt::Display, message: impl AsRef<str>) -> Self {
        Self { weight: Weight::Routine, ..Self::normal(reason, message) }
    }
}

type Unsent = (Regarding, Event, Timestamp);

#[derive(Clone)]
pub struct Events {
    cluster: Cluster,
    node: Arc<str>,
    unsent: Arc<Mutex<Vec<Unsent>>>,
    has_work: watch::Sender<bool>,
}

impl Events {
    pub fn new(cluster: Cluster, node: &str) -> Self {
        Self { cluster, node: node.into(), unsent: Arc::default(), has_work: watch::Sender::new(false) }
    }

    pub fn emit(&self, regarding: Regarding, event: Event) {
        let mut unsent = self.unsent.lock();
        if unsent.len() >= BACKLOG {
            let lightest = (0..unsent.len()).min_by_key(|index| unsent[*index].1.weight);
            unsent.remove(lightest.unwrap_or(0));
        }
        unsent.push((regarding, event, self.cluster.clock().now()));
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
                let batch = self.next_batch();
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

    fn next_batch(&self) -> Vec<Unsent> {
        let is_calm = self.cluster.0.throttle.has_been_calm_for(CALM);
        let mut unsent = self.unsent.lock();
        self.has_work.send_replace(!unsent.is_empty());
        unsent.extract_if(.., |(_, event, _)| is_calm || event.weight > Weight::Routine).take(BATCH).collect()
    }

    async fn send(&self, regarding: &Regarding, event: &Event, at: Timestamp) -> Result<Value, ApiError> {
        let Regarding { api_version, kind, namespace, name, uid } = regarding;
        let home = if namespace.is_empty() { "default" } else { namespace };
        let time = at.strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
        let body = json!({
            "apiVersion": "v1", "kind": "Event",
            "metadata": {"name": format!("{}.{:x}", crate::text::slug(name, 200), at.as_nanosecond())},
            "involvedObject": {"apiVersion": api_version, "kind": kind, "namespace": namespace, "name": name, "uid": uid},
            "type": if event.weight == Weight::Warning { "Warning" } else { "Normal" },
            "reason": event.reason, "message": event.message,
            "firstTimestamp": time, "lastTimestamp": time, "count": 1,
            "source": {"component": MANAGER, "host": &*self.node},
        });
        self.cluster
            .create(&Resource::namespaced("v1", "Event", "events").collection(Some(home)), &body)
            .await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn events_with(all: impl IntoIterator<Item = Event>) -> Events {
        let events = Events::new(Cluster::new(Default::default()), "node");
        let regarding = Regarding {
            api_version: "v1".into(),
            kind: "ConfigMap".into(),
            namespace: "default".into(),
            name: "web".into(),
            uid: "1".into(),
        };
        all.into_iter().for_each(|event| events.emit(regarding.clone(), event));
        events
    }

    fn next_reasons(events: &Events) -> Vec<String> {
        events.next_batch().into_iter().map(|(_, event, _)| event.reason).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn only_routine_events_wait_for_the_end_of_bulk_work() {
        let events = events_with([Event::routine("a", ""), Event::normal("b", ""), Event::warning("c", "")]);
        let request = |_| events.cluster.0.throttle.run(tokio::task::yield_now());
        join_all((0..=FEW_IN_FLIGHT).map(request)).await;
        assert_eq!(next_reasons(&events), ["b", "c"]);
        assert!(next_reasons(&events).is_empty() && *events.has_work.borrow());
        tokio::time::advance(CALM).await;
        assert_eq!(next_reasons(&events), ["a"]);
    }

    #[tokio::test]
    async fn a_flood_of_routine_events_displaces_no_other() {
        let flood = (0..BACKLOG).map(|number| Event::routine(number, ""));
        let events = events_with([Event::normal("a", ""), Event::warning("b", "")].into_iter().chain(flood));
        assert_eq!(next_reasons(&events)[..3], ["a", "b", "2"]);
    }
}
