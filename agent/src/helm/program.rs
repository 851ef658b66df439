//! What the agent asks of Helm, as typed verbs. `process` carries them out with the real program.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use super::access::Access;
use super::source::Source;
use super::spec::Driver;
use crate::runtime::{Failure, Result, StatusReason};

/// Each verb ends early when `stop` is cancelled. It fails only if helm did not run to its end.
pub trait HelmProgram: Send + Sync {
    fn major_version<'a>(&'a self, stop: &'a CancellationToken) -> BoxFuture<'a, Result<u32>>;
    fn deploy<'a>(&'a self, verb: Deploy<'a>, stop: &'a CancellationToken) -> BoxFuture<'a, Result<Exit>>;
    fn rollback<'a>(&'a self, verb: Rollback<'a>, stop: &'a CancellationToken)
    -> BoxFuture<'a, Result<Exit>>;
    fn uninstall<'a>(
        &'a self,
        target: Target<'a>,
        stop: &'a CancellationToken,
    ) -> BoxFuture<'a, Result<Exit>>;
    fn template<'a>(&'a self, verb: Template<'a>, stop: &'a CancellationToken)
    -> BoxFuture<'a, Result<Exit>>;
    /// Returns the archive. A download that helm refuses is a failure too.
    fn pull<'a>(&'a self, verb: Pull<'a>, stop: &'a CancellationToken) -> BoxFuture<'a, Result<Bytes>>;
}

/// How a run of helm ended.
pub enum Exit {
    Printed(Vec<u8>),
    /// With helm's error, which can quote values.
    Failed(String),
}

impl Exit {
    pub fn into_result(self, reason: StatusReason) -> Result<Vec<u8>> {
        match self {
            Self::Printed(output) => Ok(output),
            Self::Failed(error) => Err(Failure::retry(reason, error)),
        }
    }
}

/// The release that a verb works on.
pub struct Target<'a> {
    pub name: &'a str,
    pub namespace: &'a str,
    pub driver: Driver,
    /// Secret.
    pub kubeconfig: String,
    /// For each hook.
    pub timeout: Duration,
    /// About how many hooks helm may wait for.
    pub hooks: usize,
}

/// How Helm 4 writes objects. Helm 3 has no choice.
#[derive(Clone, Copy)]
pub struct ApplyMethod {
    pub server_side: bool,
    pub force_conflicts: bool,
}

/// An install or an upgrade, or a preview of one. The chart's `crds/` is left to the agent.
pub struct Deploy<'a> {
    pub target: Target<'a>,
    pub step: Step,
    pub run: RunKind,
    /// A gzipped tar archive.
    pub chart: Vec<u8>,
    /// JSON. They replace those of earlier revisions.
    pub values: Bytes,
    /// For the release record.
    pub labels: Vec<(&'static str, String)>,
    pub method: ApplyMethod,
    pub take_ownership: bool,
    pub check_values_schema: bool,
    /// Whether helm validates the objects, besides the API server.
    pub check_objects: bool,
    pub post_renderer: Option<PostRenderer<'a>>,
}

/// Takes what helm has rendered, and returns what it is to apply. Under Helm 4 both include the hooks, and an
/// annotation on each object names its template, which helm takes off again.
pub type PostRenderer<'a> = Box<dyn FnOnce(&str) -> Result<String> + Send + 'a>;

#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    /// `replace` allows it on top of revisions that never worked.
    Install {
        replace: bool,
        create_namespace: bool,
    },
    Upgrade {
        history_max: usize,
    },
}

#[derive(Clone, PartialEq)]
pub enum RunKind {
    Real,
    /// Renders against the cluster, and prints the release as JSON.
    DryRun,
    /// Renders against the cluster, for a chart with a template that yields invalid YAML, and prints each file whole.
    /// It looks up no kind. Helm 4 only.
    Files,
}

impl Deploy<'_> {
    /// The reason to give if it fails.
    pub fn reason(&self) -> StatusReason {
        match self.step {
            Step::Upgrade { .. } => StatusReason::UpgradeFailed,
            Step::Install { .. } => StatusReason::InstallFailed,
        }
    }
}

pub struct Rollback<'a> {
    pub target: Target<'a>,
    pub to: u64,
    pub method: ApplyMethod,
    pub history_max: usize,
}

/// Renders without a release: with hooks, and without tests or `crds/`.
pub struct Template<'a> {
    pub name: &'a str,
    pub namespace: &'a str,
    pub chart: Vec<u8>,
    pub values: Bytes,
    pub is_upgrade: bool,
    pub check_values_schema: bool,
    /// By default, the one that helm was built for.
    pub kube_version: Option<&'a str>,
    /// Besides the built-in ones.
    pub api_versions: &'a [String],
    /// Secret. With it, `lookup` reads from that cluster, and Helm 4 takes the version and the APIs from there too.
    /// The chart then has to have a template that yields invalid YAML, and each file is printed whole, tests too.
    pub kubeconfig: Option<String>,
}

pub struct Pull<'a> {
    pub source: &'a Source,
    pub access: &'a Access,
    pub timeout: Duration,
}

/// A handle on Helm. The messages of its failures can quote values.
#[derive(Clone)]
pub struct Helm {
    program: Arc<dyn HelmProgram>,
    stop: CancellationToken,
}

impl Helm {
    pub fn new(program: Arc<dyn HelmProgram>) -> Self {
        Self { program, stop: CancellationToken::new() }
    }

    /// The same helm, whose work ends when `stop` is cancelled.
    pub fn until(&self, stop: CancellationToken) -> Self {
        Self { stop, program: self.program.clone() }
    }

    pub fn is_stopped(&self) -> bool {
        self.stop.is_cancelled()
    }

    /// For work that the agent does in helm's place, which ends when helm's would.
    pub async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let stopped =
            || Failure::waiting(StatusReason::Interrupted, "the download was stopped, and will resume");
        self.stop.run_until_cancelled(work).await.ok_or_else(stopped)
    }

    /// Whether this is Helm 4 or later. Fails if there is no usable helm.
    pub async fn is_v4(&self) -> Result<bool> {
        Ok(self.program.major_version(&self.stop).await? >= 4)
    }

    /// Returns what helm printed.
    pub async fn deploy(&self, verb: Deploy<'_>) -> Result<Vec<u8>> {
        let reason = verb.reason();
        self.program.deploy(verb, &self.stop).await?.into_result(reason)
    }

    pub async fn rollback(&self, verb: Rollback<'_>) -> Result<()> {
        self.program.rollback(verb, &self.stop).await?.into_result(StatusReason::RollbackFailed).map(drop)
    }

    pub async fn uninstall(&self, target: Target<'_>) -> Result<()> {
        self.program.uninstall(target, &self.stop).await?.into_result(StatusReason::UninstallFailed).map(drop)
    }

    pub async fn template(&self, verb: Template<'_>) -> Result<Exit> {
        self.program.template(verb, &self.stop).await
    }

    pub async fn pull(&self, verb: Pull<'_>) -> Result<Bytes> {
        self.program.pull(verb, &self.stop).await
    }
}
