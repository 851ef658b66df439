//! Everything that talks to the API server. Objects are plain JSON, and paths come from a `Resource`.

mod api_changes;
pub mod conditions;
mod credentials;
pub mod discovery;
mod error;
mod events;
pub mod fields;
mod id;
mod lanes;
mod link;
mod proxy;
mod throttle;
mod time;
mod tls;
mod transport;
mod unparsed;
mod watch;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::Method;
use parking_lot::RwLock;
use serde_json::{Value, json};
use tokio::sync::{Notify, watch as channel};

pub use api_changes::follow_api_changes;
pub use credentials::Credentials;
pub use error::{ApiError, Cause};
pub use events::{Event, Events, Regarding};
pub use id::{Resource, escape};
pub use link::{Connector, Kubeconfig, Link, Server, keep_connected};
pub use proxy::escape_login;
pub use tls::crypto_provider;
pub use watch::{Filter, WatchEvent, watch};

use crate::machine::Clock;

/// The field manager of everything that the agent writes in its own name.
pub const MANAGER: &str = "manifestd";
/// Where Addons and Leases live.
pub const SYSTEM_NAMESPACE: &str = "kube-system";
/// No object has this version. An apply that names it creates the object, or ends in a conflict.
pub const ONLY_IF_ABSENT: &str = "1";

/// Longer than the 30 s that admission webhooks may take, so that their error is the one reported.
const DEADLINE: Duration = Duration::from_secs(40);
const JSON: &str = "application/json";
const TEXT: &str = "*/*";
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const METADATA_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

struct Shared {
    clock: Clock,
    server_time: time::ServerTime,
    connection: RwLock<Option<link::Connection>>,
    link: channel::Sender<Link>,
    /// Asks for a probe of the server.
    doubt: Notify,
    throttle: throttle::Throttle,
    lanes: lanes::Lanes,
    discovery: discovery::Cache,
}

/// How the requests of one handle are sent.
#[derive(Clone, Copy)]
struct Manner {
    deadline: Duration,
    throttled: bool,
    dry_run: bool,
    /// The type of the answers.
    accept: &'static str,
}

/// A handle on the API server. Cheap to clone.
#[derive(Clone)]
pub struct Cluster(Arc<Shared>, Manner);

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
            discovery: discovery::Cache::default(),
        };
        Self(Arc::new(shared), Manner { deadline: DEADLINE, throttled: true, dry_run: false, accept: JSON })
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

    fn accepting(&self, accept: &'static str) -> Self {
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

    fn connection(&self) -> Result<link::Connection, ApiError> {
        let connection = self.0.connection.read().clone();
        connection.ok_or_else(|| ApiError::Unreachable(self.link().outage.unwrap_or_default()))
    }

    /// Like `get`, but a missing object is an error.
    pub async fn read(&self, path: &str) -> Result<Value, ApiError> {
        transport::send(self, Method::GET, path, JSON, Bytes::new()).await
    }

    /// For a pod's log.
    pub async fn read_text(&self, path: &str) -> Result<String, ApiError> {
        Ok(self.accepting(TEXT).read(path).await?.as_str().unwrap_or_default().into())
    }

    pub async fn get(&self, path: &str) -> Result<Option<Value>, ApiError> {
        absent_is_none(self.read(path).await)
    }

    /// Every object at `collection` that passes `filter`.
    pub async fn list(&self, collection: &str, filter: &Filter) -> Result<Vec<Value>, ApiError> {
        let mut query = format!("{collection}?limit={}", filter.page_size());
        for (key, selector) in [("labelSelector", &filter.labels), ("fieldSelector", &filter.fields)] {
            query.extend(selector.as_ref().map(|selector| format!("&{key}={}", escape(selector))));
        }
        let reader = self.accepting(if filter.metadata_only { METADATA_LIST } else { JSON });
        let version = if filter.from_cache { "&resourceVersion=0" } else { "" };
        let (mut items, mut path) = (Vec::new(), format!("{query}{version}"));
        loop {
            let mut page = reader.read(&path).await?;
            if let Some(Value::Array(more)) = page.get_mut("items") {
                items.append(more);
            }
            match page["metadata"]["continue"].as_str().filter(|token| !token.is_empty()) {
                Some(token) => path = format!("{query}&continue={}", escape(token)),
                None => return Ok(items),
            }
        }
    }

    pub async fn create(&self, collection: &str, object: &Value) -> Result<Value, ApiError> {
        self.write(Method::POST, collection, MANAGER, JSON, object).await
    }

    pub async fn replace(&self, path: &str, object: &Value) -> Result<Value, ApiError> {
        self.replace_as(path, MANAGER, object).await
    }

    pub async fn replace_as(&self, path: &str, manager: &str, object: &Value) -> Result<Value, ApiError> {
        self.write(Method::PUT, path, manager, JSON, object).await
    }

    /// A JSON patch if `patch` is a list, else a merge patch.
    pub async fn patch(&self, path: &str, manager: &str, patch: &Value) -> Result<Value, ApiError> {
        let media =
            if patch.is_array() { "application/json-patch+json" } else { "application/merge-patch+json" };
        self.write(Method::PATCH, path, manager, media, patch).await
    }

    /// Server-side apply, forced.
    pub async fn apply(&self, path: &str, manager: &str, object: &Value) -> Result<Value, ApiError> {
        // Validation would parse the body twice, to find duplicate keys. Unknown fields are refused either way.
        let forced = format!("{path}?force=true&fieldValidation=Ignore");
        let send = |body| self.write(Method::PATCH, &forced, manager, "application/apply-patch+yaml", body);
        let mut unversioned;
        match send(object).await {
            // An aggregated server such as Calico's refuses a version on a new object. A look has to do instead.
            Err(error) if fields::version(object) == ONLY_IF_ABSENT && error.may_be_about_a_version() => {
                if !matches!(self.metadata_only().get(path).await, Ok(None)) {
                    return Err(error);
                }
                unversioned = object.clone();
                fields::remove(&mut unversioned, "/metadata/resourceVersion");
                send(&unversioned).await
            }
            answer => answer,
        }
    }

    /// Deletes the object if it still has `uid` and, if given, `version`. Its dependents go in the background.
    /// Returns the object if finalizers hold it.
    pub async fn delete(
        &self,
        path: &str,
        uid: &str,
        version: Option<&str>,
    ) -> Result<Option<Value>, ApiError> {
        let options = json!({
            "propagationPolicy": "Background",
            "preconditions": {"uid": uid, "resourceVersion": version},
            "dryRun": self.1.dry_run.then_some(["All"]),
        });
        let answer = absent_is_none(
            transport::send(self, Method::DELETE, path, JSON, options.to_string().into()).await,
        )?;
        Ok(answer.filter(fields::is_terminating))
    }

    async fn write(
        &self,
        method: Method,
        path: &str,
        manager: &str,
        media: &str,
        body: &Value,
    ) -> Result<Value, ApiError> {
        let joint = if path.contains('?') { '&' } else { '?' };
        let dry_run = if self.1.dry_run { "&dryRun=All" } else { "" };
        transport::send(
            self,
            method,
            &format!("{path}{joint}fieldManager={manager}{dry_run}"),
            media,
            encode(body),
        )
        .await
    }
}

/// JSON that is also YAML: the server reads an apply as YAML, which allows these characters only escaped.
pub fn encode(body: &Value) -> Bytes {
    let json = body.to_string();
    let is_special =
        |c| matches!(c, '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    if !json.contains(is_special) {
        return json.into();
    }
    let escaped = |c| if is_special(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    json.chars().map(escaped).collect::<String>().into()
}

fn absent_is_none(answer: Result<Value, ApiError>) -> Result<Option<Value>, ApiError> {
    match answer {
        Err(error) if error.is_not_found() => Ok(None),
        other => other.map(Some),
    }
}
