//! A blocking Kubernetes client on plain JSON.

mod paths;
mod waits;
mod watch;

use std::io::Read;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::{Value, json};
pub use waits::condition;
pub use watch::Watch;

/// A client with one token.
///
/// An object is named `Kind namespace/name`, or `Kind name` if it is cluster-scoped. A collection is `Kind`
/// or `Kind namespace`, optionally with a `?query`. A kind may be `Kind.group`. An API path serves for either.
/// Bodies are JSON values or YAML text.
pub struct Api {
    url: String,
    authorization: String,
    client: ureq::Agent,
    kinds: Mutex<paths::Kinds>,
    /// The logs of the agents on this cluster.
    pub(crate) logs: Mutex<Vec<PathBuf>>,
}

#[derive(Debug, Clone)]
pub struct Reply {
    pub status: u16,
    /// A string if the answer was not JSON.
    pub body: Value,
}

impl Reply {
    #[track_caller]
    pub fn success(self) -> Value {
        assert!(self.status < 300, "the API server answered {}: {}", self.status, self.body);
        self.body
    }
}

/// The field manager of writes that name none.
const MANAGER: &str = "test";
const JSON: &str = "application/json";

impl Api {
    /// `ca` is PEM.
    pub fn new(url: &str, ca: &str, token: &str) -> Self {
        Self {
            url: url.into(),
            authorization: format!("Bearer {token}"),
            client: crate::net::pki::client(ca),
            kinds: Mutex::default(),
            logs: Mutex::default(),
        }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// One request, with no retry.
    pub fn try_request(
        &self,
        method: &str,
        path: &str,
        content_type: &str,
        body: &[u8],
    ) -> Result<Reply, String> {
        let request = ureq::http::Request::builder().method(method).uri(path);
        let request = request.header("content-type", content_type).body(body.to_vec());
        self.exchange(request.map_err(|error| error.to_string())?)
    }

    /// One request with headers of its own, and with no retry. Its URI is a path.
    pub fn exchange(&self, given: ureq::http::Request<Vec<u8>>) -> Result<Reply, String> {
        let url = format!("{}{}", self.url, given.uri());
        let mut request = ureq::http::Request::builder().method(given.method()).uri(url);
        for (name, value) in given.headers() {
            request = request.header(name, value);
        }
        let request = request.header("authorization", &self.authorization);
        let response = send(&self.client, request, given.body()).map_err(|error| error.to_string())?;
        let (status, mut bytes) = (response.status().as_u16(), Vec::new());
        response.into_body().into_reader().read_to_end(&mut bytes).map_err(|error| error.to_string())?;
        let body = serde_json::from_slice(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into());
        Ok(Reply { status, body })
    }

    /// A request with a JSON body, or none if it is null.
    #[track_caller]
    pub fn request(&self, method: &str, path: &str, body: &Value) -> Reply {
        self.request_as(method, path, JSON, body)
    }

    /// Retries for a while on what a server that has just started, or a new CRD, can answer.
    #[track_caller]
    fn request_as(&self, method: &str, path: &str, content_type: &str, body: &Value) -> Reply {
        self.logs.lock().iter().for_each(|log| crate::show_on_failure(log));
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let deadline = Instant::now() + Duration::from_secs(15);
        loop {
            match self.try_request(method, path, content_type, body.as_bytes()) {
                Ok(Reply { status: 429, .. }) | Err(_) if Instant::now() < deadline => {}
                Ok(reply) => return reply,
                Err(error) => panic!("{method} {path}: {error}"),
            }
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    /// `None` if the object or its kind does not exist.
    #[track_caller]
    pub fn get(&self, object: &str) -> Option<Value> {
        let reply = self.request("GET", &self.object_path(object)?, &Value::Null);
        if reply.status == 404 { None } else { Some(reply.success()) }
    }

    /// An object that must exist now.
    #[track_caller]
    pub fn object(&self, object: &str) -> Value {
        let Some(found) = self.get(object) else { panic!("{object} does not exist") };
        found
    }

    #[track_caller]
    pub fn exists(&self, object: &str) -> bool {
        self.get(object).is_some()
    }

    #[track_caller]
    pub fn uid(&self, object: &str) -> String {
        self.object(object)["metadata"]["uid"].as_str().unwrap_or_default().into()
    }

    /// The value at a JSON pointer, or null if it or the object is missing.
    #[track_caller]
    pub fn field(&self, object: &str, pointer: &str) -> Value {
        self.get(object).and_then(|found| found.pointer(pointer).cloned()).unwrap_or_default()
    }

    /// Empty if the kind does not exist.
    #[track_caller]
    pub fn list(&self, collection: &str) -> Vec<Value> {
        let list = self.collection_path(collection).and_then(|path| self.get(&path));
        match list.map(|mut list| list["items"].take()) {
            Some(Value::Array(items)) => items,
            _ => Vec::new(),
        }
    }

    #[track_caller]
    pub fn names(&self, collection: &str) -> Vec<String> {
        self.list(collection)
            .iter()
            .filter_map(|item| item["metadata"]["name"].as_str().map(Into::into))
            .collect()
    }

    /// A forced server-side apply. Of several YAML documents, it returns the last.
    #[track_caller]
    pub fn apply(&self, objects: impl Into<Value>) -> Value {
        self.apply_as(MANAGER, objects)
    }

    #[track_caller]
    pub fn apply_as(&self, manager: &str, objects: impl Into<Value>) -> Value {
        let mut applied = Value::Null;
        for object in documents(objects.into()) {
            let name = object["metadata"]["name"].as_str().unwrap_or_default();
            let path = format!("{}/{name}?force=true&fieldManager={manager}", self.collection_of(&object));
            applied = self.request_as("PATCH", &path, "application/apply-patch+yaml", &object).success();
        }
        applied
    }

    /// A plain create, whose manager's operation is `Update`.
    #[track_caller]
    pub fn create(&self, objects: impl Into<Value>) -> Value {
        self.create_as(MANAGER, objects)
    }

    #[track_caller]
    pub fn create_as(&self, manager: &str, objects: impl Into<Value>) -> Value {
        let mut created = Value::Null;
        for object in documents(objects.into()) {
            let path = format!("{}?fieldManager={manager}", self.collection_of(&object));
            created = self.request("POST", &path, &object).success();
        }
        created
    }

    /// A merge patch, or a JSON patch if `patch` is an array. Add `/status` to the name for that subresource.
    #[track_caller]
    pub fn patch(&self, object: &str, patch: Value) -> Value {
        self.patch_as(MANAGER, object, patch)
    }

    #[track_caller]
    pub fn patch_as(&self, manager: &str, object: &str, patch: Value) -> Value {
        let Some(path) = self.object_path(object) else { panic!("the kind of {object} is not served") };
        let format =
            if patch.is_array() { "application/json-patch+json" } else { "application/merge-patch+json" };
        self.request_as("PATCH", &format!("{path}?fieldManager={manager}"), format, &patch).success()
    }

    /// Asks for deletion, in the background, and does not wait for it.
    #[track_caller]
    pub fn delete(&self, object: &str) {
        let Some(path) = self.object_path(object) else { panic!("the kind of {object} is not served") };
        self.request("DELETE", &path, &json!({"propagationPolicy": "Background"})).success();
    }

    #[track_caller]
    pub fn create_namespace(&self, name: &str) {
        self.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
    }
}

pub(crate) fn send(
    client: &ureq::Agent,
    request: ureq::http::request::Builder,
    body: &[u8],
) -> Result<ureq::http::Response<ureq::Body>, ureq::Error> {
    if body.is_empty() { client.run(request.body(())?) } else { client.run(request.body(body)?) }
}

fn documents(objects: Value) -> Vec<Value> {
    let Value::String(yaml) = objects else { return vec![objects] };
    let parse =
        |document| <Value as serde::Deserialize>::deserialize(document).expect("the test's YAML is valid");
    serde_yaml::Deserializer::from_str(&yaml).map(parse).filter(|object| !object.is_null()).collect()
}
