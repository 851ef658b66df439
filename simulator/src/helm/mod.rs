//! A model of Helm 4. It sends each read and write as a request of its own, in helm's order, and can die between
//! any two. It shares no code with the agent.

mod chart;
mod deploy;
mod hooks;
mod manifest;
mod objects;
mod process;
mod records;
mod repository;
mod rollback;
mod template;
mod uninstall;

use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use manifestd::host::{
    Deploy, Exit, Failure, HelmProgram, Pull, Rollback, RunKind, StatusReason, Step, Target, Template,
};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use chart::Chart;
pub use chart::archive;
use manifest::Rendered;
use process::{Abort, Process, until};
pub use records::decode_record;
pub use repository::Repository;

/// Takes one request of helm to the API server, and returns the status code and the body.
pub type Transport =
    Arc<dyn Fn(http::Request<Bytes>) -> BoxFuture<'static, Result<(u16, Value), Lost>> + Send + Sync>;

/// Why no answer came.
#[derive(Debug, Clone)]
pub enum Lost {
    /// In Go's words, such as `dial tcp 127.0.0.1:6443: connect: connection refused`.
    Connection(String),
    /// The process dies at once, and sends nothing more.
    Killed,
}

#[derive(Clone)]
pub struct ModelHelm {
    transport: Transport,
    repository: Repository,
}

type Run<'a, T> = BoxFuture<'a, Result<T, Failure>>;

impl ModelHelm {
    pub fn new(transport: Transport, repository: Repository) -> Self {
        Self { transport, repository }
    }
}

impl HelmProgram for ModelHelm {
    fn major_version<'a>(&'a self, _: &'a CancellationToken) -> Run<'a, u32> {
        async { Ok(4) }.boxed()
    }

    fn deploy<'a>(&'a self, verb: Deploy<'a>, stop: &'a CancellationToken) -> Run<'a, Exit> {
        async move {
            if verb.run == RunKind::Files {
                return exit("", render_only(verb));
            }
            let lead = match verb.step {
                Step::Install { .. } => "INSTALLATION FAILED: ",
                Step::Upgrade { .. } => "UPGRADE FAILED: ",
            };
            let process = Process::new(&self.transport, &verb.target, Some(verb.method));
            exit(lead, until(stop, process.deploy(verb)).await)
        }
        .boxed()
    }

    fn rollback<'a>(&'a self, verb: Rollback<'a>, stop: &'a CancellationToken) -> Run<'a, Exit> {
        let process = Process::new(&self.transport, &verb.target, Some(verb.method));
        async move { exit("", until(stop, process.rollback(verb.to, verb.history_max)).await) }.boxed()
    }

    fn uninstall<'a>(&'a self, target: Target<'a>, stop: &'a CancellationToken) -> Run<'a, Exit> {
        let process = Process::new(&self.transport, &target, None);
        async move { exit("", until(stop, process.uninstall()).await) }.boxed()
    }

    fn template<'a>(&'a self, verb: Template<'a>, _: &'a CancellationToken) -> Run<'a, Exit> {
        let print = move || {
            let chart = Chart { api_versions: verb.api_versions.to_vec(), ..Chart::open(&verb.chart)? };
            if verb.kubeconfig.is_some() {
                return manifest::whole_files(&chart, verb.name, verb.namespace, &verb.values);
            }
            Ok(Rendered::of(&chart, verb.name, verb.namespace, &verb.values, None)?.with_hooks())
        };
        async move { exit("", print()) }.boxed()
    }

    fn pull<'a>(&'a self, verb: Pull<'a>, _: &'a CancellationToken) -> Run<'a, Bytes> {
        async move { self.repository.pull(verb.source) }.boxed()
    }
}

/// The model's templates read nothing from the cluster, so this sends no request.
fn render_only(verb: Deploy<'_>) -> Result<String, Abort> {
    let (chart, Target { name, namespace, .. }) = (Chart::open(&verb.chart)?, verb.target);
    manifest::whole_files(&chart, name, namespace, &verb.values)
}

/// What the agent sees of a process that ended in `outcome`. Helm puts `lead` before an error.
fn exit(lead: &str, outcome: Result<String, Abort>) -> Result<Exit, Failure> {
    match outcome {
        Ok(printed) => Ok(Exit::Printed(printed.into_bytes())),
        Err(Abort::Failed(error)) => Ok(Exit::Failed(format!("{lead}{error}"))),
        Err(Abort::Killed) => Ok(Exit::Failed("helm ended with signal: 9 (SIGKILL)".into())),
        Err(Abort::Stopped) => {
            Err(Failure::waiting(StatusReason::Interrupted, "helm was stopped; the operation will resume"))
        }
        Err(Abort::PostRenderer(failure)) => Err(failure),
    }
}
