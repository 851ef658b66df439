//! One run of helm: its requests, and the ways in which it can end.

use std::collections::BTreeMap;
use std::time::Duration;

use http::Method;
use manifestd::host::{ApplyMethod, Driver, Failure, Target};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::{Lost, Transport};
use crate::api::{JSON, build_request, text};

pub enum Abort {
    /// With helm's error.
    Failed(String),
    Killed,
    /// By SIGTERM.
    Stopped,
    PostRenderer(Failure),
}

impl From<String> for Abort {
    fn from(error: String) -> Self {
        Self::Failed(error)
    }
}

/// What Go does with an error. Only a failure can be handled: a process that has died does nothing more.
pub trait Handle<T> {
    fn context(self, lead: &str) -> Result<T, Abort>;
    /// Gives a failure to the caller, and passes any other end on.
    fn caught(self) -> Result<Result<T, String>, Abort>;
}

impl<T> Handle<T> for Result<T, Abort> {
    fn context(self, lead: &str) -> Self {
        self.caught()?.map_err(|error| format!("{lead}: {error}").into())
    }

    fn caught(self) -> Result<Result<T, String>, Abort> {
        match self {
            Ok(value) => Ok(Ok(value)),
            Err(Abort::Failed(error)) => Ok(Err(error)),
            Err(other) => Err(other),
        }
    }
}

/// A helm that the agent stops writes nothing more, so its revision stays pending. It would mark an install or
/// upgrade as failed, but the agent has closed its output, and it dies of SIGPIPE when it prints that it was cancelled.
pub async fn until<T>(
    stop: &CancellationToken,
    work: impl Future<Output = Result<T, Abort>>,
) -> Result<T, Abort> {
    stop.run_until_cancelled(work).await.unwrap_or(Err(Abort::Stopped))
}

pub struct Process {
    transport: Transport,
    /// Of the release.
    pub name: String,
    pub namespace: String,
    pub driver: Driver,
    /// For each hook.
    pub timeout: Duration,
    pub method: ApplyMethod,
    /// By `apiVersion`.
    pub discovery: BTreeMap<String, Value>,
}

pub struct Answer {
    pub code: u16,
    pub body: Value,
}

impl Answer {
    pub fn success(self) -> Result<Value, Abort> {
        if self.code < 300 { Ok(self.body) } else { Err(Abort::Failed(text(&self.body["message"]).into())) }
    }

    pub fn unless_absent(self) -> Result<Option<Value>, Abort> {
        if self.code == 404 { Ok(None) } else { self.success().map(Some) }
    }
}

impl Process {
    pub fn new(transport: &Transport, target: &Target<'_>, method: Option<ApplyMethod>) -> Self {
        Self {
            transport: transport.clone(),
            name: target.name.into(),
            namespace: target.namespace.into(),
            driver: target.driver,
            timeout: target.timeout,
            method: method.unwrap_or(ApplyMethod { server_side: true, force_conflicts: false }),
            discovery: BTreeMap::new(),
        }
    }

    pub async fn send(
        &self,
        method: Method,
        path: &str,
        content_type: &str,
        body: &Value,
    ) -> Result<Answer, Abort> {
        match (self.transport)(build_request(method.clone(), path, content_type, body)).await {
            Ok((code, body)) => Ok(Answer { code, body }),
            Err(Lost::Connection(cause)) => Err(format!("{method} \"{path}\": {cause}").into()),
            Err(Lost::Killed) => Err(Abort::Killed),
        }
    }

    pub async fn get(&self, path: &str) -> Result<Option<Value>, Abort> {
        self.send(Method::GET, path, JSON, &Value::Null).await?.unless_absent()
    }

    pub async fn check_reachable(&self) -> Result<(), Abort> {
        self.get("/version").await.map(drop).context("kubernetes cluster unreachable")
    }
}
