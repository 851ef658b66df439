//! Runs the kustomize binary on a copy of a build's files, confined as helm is, and without a network.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::time::timeout;

use super::program::{BuildError, KustomizeProgram};
use crate::machine::programs;
use crate::machine::sandbox::{Sandbox, read_up_to};
use crate::manifest::MAX_FILE_BYTES;
use crate::manifest::kustomize::Prepared;
use crate::settings::Settings;

const LONGEST_RUN: Duration = Duration::from_secs(120);
const LONGEST_ERROR: u64 = 1 << 20;
/// Holds the copy, in the sandbox.
const LAYER: &str = "layer";

pub struct KustomizeProcess {
    configured: Option<PathBuf>,
    /// Tells this agent's sandboxes from those of others.
    owner: PathBuf,
    /// In bytes.
    memory: u64,
}

impl KustomizeProcess {
    /// For the daemon. Removes the sandboxes that a killed one left.
    pub fn of_daemon(settings: &Settings) -> Self {
        let owner = settings.state_dir.join("kustomize");
        Sandbox::sweep_reachable(&owner);
        Self { owner, ..Self::of_command(settings) }
    }

    pub fn of_command(settings: &Settings) -> Self {
        Self {
            configured: settings.kustomize_binary.clone(),
            owner: PathBuf::new(),
            memory: settings.helm_memory,
        }
    }

    async fn run(&self, program: &Path, inputs: &Prepared) -> io::Result<Result<Vec<u8>, BuildError>> {
        let sandbox = Sandbox::reachable("kustomize", &self.owner)?;
        for (path, file) in &inputs.files {
            sandbox.place(&format!("{LAYER}/{path}"), &file.bytes, file.is_secret)?;
        }
        // The copy has nothing but the layer's files, so a build may read any of them.
        let args =
            ["build", "--load-restrictor=LoadRestrictionsNone", &format!("./{LAYER}/{}", inputs.folder)];
        let mut confined = sandbox.spawn(program, &args.map(String::from), Vec::new(), self.memory).await?;
        let child = &mut confined.child;
        let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
        let finished = async {
            let longest_output = MAX_FILE_BYTES as u64 + 1;
            tokio::try_join!(
                child.wait(),
                read_up_to(stdout, longest_output),
                read_up_to(stderr, LONGEST_ERROR)
            )
        };
        let Ok(finished) = timeout(LONGEST_RUN, finished).await else {
            child.kill().await.ok();
            let why = format!("kustomize timed out after {}s; split the folder", LONGEST_RUN.as_secs());
            return Ok(Err(BuildError::NotRun(why)));
        };
        let (status, stdout, stderr) = finished?;
        if stdout.len() > MAX_FILE_BYTES {
            let why =
                format!("it printed more than the limit of {} MiB; split the folder", MAX_FILE_BYTES >> 20);
            return Ok(Err(BuildError::Refused(why)));
        }
        if status.success() {
            return Ok(Ok(stdout));
        }
        let copy = format!("{}/{LAYER}", sandbox.real_path()?.display());
        let stderr = String::from_utf8_lossy(&stderr).replace(&format!("{copy}/"), "").replace(&copy, ".");
        // Warnings come before the error.
        let error = stderr.strip_prefix("Error: ").or_else(|| Some(stderr.split_once("\nError: ")?.1));
        Ok(Err(match error {
            Some(error) => BuildError::Refused(error.into()),
            None if stderr.contains("out of memory") || stderr.contains("cannot allocate memory") => {
                let limit = self.memory >> 20;
                BuildError::Refused(format!(
                    "it ran out of memory at {limit}Mi; raise --helm-memory if the node has more"
                ))
            }
            None if status.code().is_some() && !stderr.is_empty() => {
                BuildError::Refused(stderr.lines().next().unwrap_or_default().into())
            }
            None => BuildError::NotRun(format!("kustomize ended with {status}; check --kustomize-binary")),
        }))
    }
}

impl KustomizeProgram for KustomizeProcess {
    fn build(&self, inputs: &Prepared) -> Result<Vec<u8>, BuildError> {
        let (program, _) = programs::locate("kustomize", self.configured.as_deref()).map_err(|missing| {
            BuildError::NotRun(format!("{missing}; install kustomize, or name it with --kustomize-binary"))
        })?;
        // The caller's thread may be in a runtime already, and in one that cannot await a process.
        let in_own_runtime = || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            runtime.block_on(self.run(&program, inputs))
        };
        let outcome = std::thread::scope(|scope| {
            let thread =
                std::thread::Builder::new().name("kustomize".into()).spawn_scoped(scope, in_own_runtime)?;
            thread.join().unwrap_or_else(|_| Err(io::Error::other("its thread ended early")))
        });
        outcome.unwrap_or_else(|error| Err(BuildError::NotRun(format!("kustomize cannot be run: {error}"))))
    }
}
