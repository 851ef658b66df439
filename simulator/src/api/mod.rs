//! A model of the Kubernetes API server, and of the controllers that the agent relies on.
//!
//! It shares no code with the agent. It has no thread, no I/O and no clock but tokio's.

mod admission;
mod controllers;
mod delete;
mod edit;
mod fields;
mod kinds;
mod ownership;
mod read;
mod refusal;
mod request;
mod schema;
mod selector;
mod store;
mod watch;
mod write;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::Method;
use http::header::CONTENT_TYPE;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};

use refusal::Refusal;
use request::{Call, Route};
use store::State;
pub use watch::Watch;

/// What `/version` answers.
pub const VERSION: &str = "v1.34.3";
pub const JSON: &str = "application/json";
pub const APPLY: &str = "application/apply-patch+yaml";
pub const MERGE_PATCH: &str = "application/merge-patch+json";
pub const JSON_PATCH: &str = "application/json-patch+json";

/// Who sends a request. The number is that of a server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Actor {
    Agent(usize),
    Helm(usize),
    Operator,
    Kubernetes,
}

/// Names an object. `group` is empty for the core group, and `namespace` for a cluster-scoped kind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub group: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn new(group: &str, kind: &str, namespace: &str, name: &str) -> Self {
        Self { group: group.into(), kind: kind.into(), namespace: namespace.into(), name: name.into() }
    }

    pub fn is(&self, (group, kind): (&str, &str)) -> bool {
        self.kind == kind && self.group == group
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.namespace.is_empty() {
            write!(f, "{} {}", self.kind, self.name)
        } else {
            write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
        }
    }
}

/// One stored change. A deletion that something holds up is two: `after` gains a `deletionTimestamp`, and
/// later is `None`. The second belongs to whoever let go of the object.
#[derive(Clone, Debug)]
pub struct Write {
    pub actor: Actor,
    pub key: Key,
    pub before: Option<Arc<Value>>,
    pub after: Option<Arc<Value>>,
    /// The object whose deletion began the cascade that this is part of. `actor` is who deleted that one.
    pub cascade_of: Option<Key>,
}

pub enum Reply {
    Whole(http::Response<Bytes>),
    Watch(Watch),
}

type Observer = Arc<dyn Fn(&Write) + Send + Sync>;

/// A handle on one cluster. Cheap to clone.
#[derive(Clone)]
pub struct ApiServer {
    state: Arc<Mutex<State>>,
    observers: Arc<Mutex<Vec<Observer>>>,
}

impl Default for ApiServer {
    fn default() -> Self {
        Self::new()
    }
}

impl ApiServer {
    /// A cluster with the namespaces `default` and `kube-system`.
    pub fn new() -> Self {
        let server = Self { state: Arc::new(Mutex::new(State::new())), observers: Arc::default() };
        for name in ["default", "kube-system"] {
            let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
            server.call(&Actor::Kubernetes, Method::POST, "/api/v1/namespaces", JSON, &namespace);
        }
        server.take_writes();
        server
    }

    /// A fixed date, plus the time that has passed on tokio's clock since `new`.
    pub fn now(&self) -> Timestamp {
        self.state.lock().now()
    }

    /// Carries out one request, atomically.
    pub fn handle(&self, actor: &Actor, request: http::Request<Bytes>) -> Reply {
        let reply = self.change(|state| state.serve(actor, &request));
        let mut reply =
            reply.unwrap_or_else(|refusal| whole(refusal.code, refusal.status().to_string().into()));
        if let Reply::Whole(response) = &mut reply {
            let date = self.now().strftime("%a, %d %b %Y %H:%M:%S GMT").to_string();
            response
                .headers_mut()
                .insert(http::header::DATE, date.parse().expect("a date is a valid header"));
        }
        reply
    }

    /// Like `handle`, with JSON values. A null `body` is none. A watch gives null.
    pub fn call(
        &self,
        actor: &Actor,
        method: Method,
        path: &str,
        content_type: &str,
        body: &Value,
    ) -> (u16, Value) {
        self.exchange(actor, build_request(method, path, content_type, body))
    }

    /// Like `handle`, with the answer parsed. A watch gives null.
    pub fn exchange(&self, actor: &Actor, request: http::Request<Bytes>) -> (u16, Value) {
        match self.handle(actor, request) {
            Reply::Whole(response) => {
                let body = serde_json::from_slice(response.body()).expect("the model answers in JSON");
                (response.status().as_u16(), body)
            }
            Reply::Watch(_) => (200, Value::Null),
        }
    }

    /// Forgets all earlier versions, and ends every watch with 410.
    pub fn expire_watches(&self) {
        self.state.lock().expire_watches();
    }

    /// Ends every watch, as a closed connection does. Clients can resume from their last version.
    pub fn close_watches(&self) {
        self.state.lock().close_watches();
    }

    /// Changes from now on reach watches, and lists with `resourceVersion=0`, this late and in order.
    pub fn lag_watches(&self, lag: Duration) {
        self.state.lock().lag = lag;
    }

    /// Every stored change since the last call, in order.
    pub fn take_writes(&self) -> Vec<Write> {
        std::mem::take(&mut self.state.lock().writes)
    }

    /// Calls `observer` with each change, right after its request. It may use the server.
    pub fn on_write(&self, observer: impl Fn(&Write) + Send + Sync + 'static) {
        self.observers.lock().push(Arc::new(observer));
    }

    /// Drops the observers. One that holds a handle on the server would keep both alive for ever.
    pub fn forget_observers(&self) {
        self.observers.lock().clear();
    }

    pub fn get(&self, key: &Key) -> Option<Arc<Value>> {
        self.state.lock().objects.get(key).map(|stored| stored.value.clone())
    }

    pub fn all(&self) -> Vec<(Key, Arc<Value>)> {
        self.state.lock().objects.iter().map(|(key, stored)| (key.clone(), stored.value.clone())).collect()
    }

    /// The URL path of an object. `None` if its kind is not served.
    pub fn path_of(&self, key: &Key) -> Option<String> {
        let kind = self.state.lock().kinds.of(key)?;
        Some(format!("{}/{}", kind.collection(&key.namespace), key.name))
    }

    /// Runs `change` under the lock, and then tells the observers what it wrote.
    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let earlier = state.writes.len();
        let outcome = change(&mut state);
        let writes = state.writes[earlier..].to_vec();
        drop(state);
        if !writes.is_empty() {
            let observers = self.observers.lock().clone();
            for write in &writes {
                observers.iter().for_each(|observer| observer(write));
            }
        }
        outcome
    }
}

impl State {
    fn serve(&mut self, actor: &Actor, request: &http::Request<Bytes>) -> Result<Reply, Refusal> {
        let call = match Route::of(request, &self.kinds)? {
            Route::Document(path) => return Ok(whole(200, self.kinds.document(path)?)),
            Route::Objects(call) => *call,
        };
        let is_collection = call.key.name.is_empty();
        let (code, body) = match *request.method() {
            Method::GET if is_collection && call.query.watch => return Ok(Reply::Watch(self.watch(&call))),
            Method::GET if is_collection => (200, self.list(&call)?),
            Method::GET => (200, self.find(&call)?.json(&call.kind, call.form)),
            Method::POST if is_collection => self.serve_write(actor, call, request)?,
            Method::PUT | Method::PATCH if !is_collection => self.serve_write(actor, call, request)?,
            Method::DELETE if !is_collection => (200, self.serve_delete(actor, &call, request.body())?),
            _ => return Err(Refusal::method_not_allowed()),
        };
        Ok(whole(code, body))
    }

    fn find(&self, call: &Call) -> Result<Arc<store::Stored>, Refusal> {
        self.objects.get(&call.key).cloned().ok_or_else(|| Refusal::not_found(&call.kind, &call.key.name))
    }
}

/// A null `body` is none.
pub fn build_request(method: Method, path: &str, content_type: &str, body: &Value) -> http::Request<Bytes> {
    let body =
        if body.is_null() { Bytes::new() } else { serde_json::to_vec(body).unwrap_or_default().into() };
    let request = http::Request::builder().method(method).uri(path).header(CONTENT_TYPE, content_type);
    request.body(body).expect("the path is a valid URI")
}

fn whole(code: u16, body: Bytes) -> Reply {
    let response = http::Response::builder().status(code).header(CONTENT_TYPE, JSON).body(body);
    Reply::Whole(response.expect("the status code is valid"))
}

/// A JSON string. Anything else is empty.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The items of a JSON list. Anything else has none.
pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The members of a JSON object. Anything else has none.
pub(crate) fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// Takes a member out of a JSON object. Null if there is none.
pub(crate) fn take(object: &mut Value, name: &str) -> Value {
    object.as_object_mut().and_then(|object| object.remove(name)).unwrap_or_default()
}

/// Sets a member of a JSON object, or removes it if `value` is null.
fn put(object: &mut Value, name: &str, value: &Value) {
    if value.is_null() {
        take(object, name);
    } else if object[name] != *value {
        object[name] = value.clone();
    }
}

fn is_terminating(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

pub(crate) fn has_condition(object: &Value, name: &str) -> bool {
    items(&object["status"]["conditions"]).iter().any(|it| it["type"] == name && it["status"] == "True")
}
