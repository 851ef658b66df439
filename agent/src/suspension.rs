//! The terms of a suspension: on an Addon, on a HelmChart, or for everything.

use std::fmt;

use futures::StreamExt;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::cluster::{
    self, ApiError, Cluster, Filter, MANAGER, Resource, SYSTEM_NAMESPACE, WatchEvent, fields,
};
use crate::objects::marks::SUSPEND;
use crate::text::brief;

const UNTIL: &str = "manifestd.io/suspend-until";
const REASON: &str = "manifestd.io/suspend-reason";
/// The ConfigMap whose annotations suspend everything.
const MARKER: &str = "manifestd-suspend";
pub const LONGEST_REASON: usize = 300;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Suspension {
    pub until: Option<Timestamp>,
    pub reason: Option<String>,
}

impl Suspension {
    pub fn of(object: &Value) -> Option<Self> {
        (fields::annotation(object, SUSPEND) == Some("true")).then(|| Self {
            until: fields::annotation(object, UNTIL).and_then(|time| time.parse().ok()),
            reason: fields::annotation(object, REASON).map(|reason| brief(reason, LONGEST_REASON)),
        })
    }

    /// For a merge patch. `None` resumes.
    pub fn annotations(terms: Option<&Self>) -> Value {
        let Self { until, reason } = terms.cloned().unwrap_or_default();
        json!({SUSPEND: terms.map(|_| "true"), UNTIL: until, REASON: reason})
    }

    /// A JSON patch that resumes, unless the suspension has been renewed.
    pub fn ending(object: &Value) -> Value {
        let present =
            [SUSPEND, UNTIL, REASON].into_iter().filter(|key| fields::annotation(object, key).is_some());
        let removals =
            present.map(|key| json!({"op": "remove", "path": fields::below("/metadata/annotations", key)}));
        let test =
            json!({"op": "test", "path": "/metadata/resourceVersion", "value": fields::version(object)});
        [test].into_iter().chain(removals).collect()
    }

    pub fn is_over(&self, now: Timestamp) -> bool {
        self.until.is_some_and(|until| until <= now)
    }
}

impl fmt::Display for Suspension {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("suspended")?;
        self.until.map_or(Ok(()), |until| write!(f, " until {until:.0}"))?;
        self.reason.as_ref().map_or(Ok(()), |reason| write!(f, " ({reason})"))
    }
}

/// The suspension of everything, which also holds for files that are yet to come.
#[derive(Clone, Default)]
pub struct GlobalSuspend(watch::Sender<Option<Option<Suspension>>>);

impl GlobalSuspend {
    pub fn terms(&self) -> Option<Suspension> {
        self.0.borrow().clone().flatten()
    }

    /// For the status of what it holds up.
    pub fn message(&self) -> Option<String> {
        self.terms().map(|terms| format!("everything is {terms}; continue with `manifestd resume --all`"))
    }

    /// Waits until the cluster has been asked.
    pub async fn known(&self) {
        self.0.subscribe().wait_for(Option::is_some).await.ok();
    }

    pub fn changes(&self) -> watch::Receiver<Option<Option<Suspension>>> {
        self.0.subscribe()
    }

    pub fn path() -> String {
        Resource::config_maps().path(Some(SYSTEM_NAMESPACE), MARKER)
    }

    pub async fn set(cluster: &Cluster, terms: Option<&Suspension>) -> Result<(), ApiError> {
        let mut annotations = Suspension::annotations(terms);
        annotations.as_object_mut().into_iter().for_each(|all| all.retain(|_, value| !value.is_null()));
        let metadata = json!({"name": MARKER, "annotations": annotations});
        if terms.is_some() {
            let marker = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
            cluster.apply(&Self::path(), MANAGER, &marker).await?;
        } else if let Some(marker) = cluster.get(&Self::path()).await? {
            cluster.delete(&Self::path(), fields::uid(&marker), None).await?;
        }
        Ok(())
    }

    /// Calls `act` after each change. Runs for the agent's life.
    pub async fn keep_watching(self, cluster: Cluster, act: impl Fn()) {
        let (namespace, fields) = (Some(SYSTEM_NAMESPACE.into()), Some(format!("metadata.name={MARKER}")));
        let filter = Filter { namespace, fields, ..Filter::metadata() };
        let (mut changes, mut terms) = (cluster::watch(&cluster, Resource::config_maps(), filter), None);
        while let Some(change) = changes.next().await {
            match change {
                WatchEvent::Listing | WatchEvent::Broken => {
                    terms = None;
                    continue;
                }
                WatchEvent::Present(marker) => terms = Suspension::of(&marker),
                WatchEvent::Deleted(_) => terms = None,
                WatchEvent::Listed => {}
            }
            if self.0.send_replace(Some(terms.clone())).is_some_and(|before| before != terms) {
                act();
            }
        }
    }
}
