//! Finds the helm binary and runs it, confined.

mod filter;
mod limits;
mod pull;
mod verbs;

use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use self::limits::{Awaits, ProcessLimits, ProcessPermit};
use super::program::Exit;
use crate::machine::programs::{self, Identity};
use crate::machine::sandbox::{self, Sandbox, read_up_to};
use crate::runtime::{Failure, Result, RetryClass, StatusReason};
use crate::settings::Settings;

const OLDEST: (u32, u32) = (3, 17);
/// How long helm has to end after SIGTERM, before it is killed.
const GRACE: Duration = Duration::from_millis(500);
const LONGEST_OUTPUT: u64 = 64 << 20;
const LONGEST_ERROR: u64 = 4 << 20;

#[derive(Clone)]
pub struct HelmProcess {
    shared: Arc<Shared>,
    limits: Arc<ProcessLimits>,
    /// Bytes, for each process.
    memory: u64,
    stop: CancellationToken,
}

struct Shared {
    configured: Option<PathBuf>,
    work_dir: PathBuf,
    major: Mutex<Option<(Identity, u32)>>,
}

/// One run of helm. Its arguments are public on the node, so they hold no value and no credential.
struct Run {
    /// The reason to give if it fails.
    reason: StatusReason,
    args: Vec<String>,
    env: Vec<(String, String)>,
    limit: Duration,
    awaits: Awaits,
}

impl Run {
    fn new(reason: StatusReason, limit: Duration, args: &[&str]) -> Self {
        let args = args.iter().map(|arg| (*arg).into()).collect();
        Self { reason, args, env: Vec::new(), limit, awaits: Awaits::Nothing }
    }

    /// Joined to its flag, a value is never read as another flag.
    fn flag(&mut self, name: &str, value: impl std::fmt::Display) -> &mut Self {
        self.args.push(format!("--{name}={value}"));
        self
    }

    /// With a small chart, Go spends a quarter of the run on collecting a heap of a few megabytes.
    fn collect_less_for(&mut self, input_bytes: usize) {
        if input_bytes < 64 << 10 {
            self.env.push(("GOGC".into(), "400".into()));
        }
    }

    /// Ends the flags.
    fn operands(&mut self, operands: &[&str]) -> &mut Self {
        self.args.extend(["--"].iter().chain(operands).map(|operand| (*operand).into()));
        self
    }
}

struct Output {
    status: ExitStatus,
    stdout: Vec<u8>,
    stderr: Vec<u8>,
    memory: u64,
}

impl Output {
    fn into_exit(self) -> Exit {
        if self.status.success() {
            return Exit::Printed(self.stdout);
        }
        let cause = cause(&String::from_utf8_lossy(&self.stderr), self.memory);
        Exit::Failed(cause.unwrap_or_else(|| format!("helm ended with {}", self.status)))
    }
}

impl HelmProcess {
    /// The helm of `settings`, with its sandboxes in `work_dir`. Removes those that a killed agent left.
    pub fn new(settings: &Settings, work_dir: PathBuf) -> Self {
        Sandbox::sweep(&work_dir);
        let shared = Shared { configured: settings.helm_binary.clone(), work_dir, major: Mutex::default() };
        Self {
            shared: Arc::new(shared),
            limits: Arc::new(ProcessLimits::new(settings.helm_processes)),
            memory: settings.helm_memory,
            stop: CancellationToken::new(),
        }
    }

    /// The same helm, whose processes end when `stop` is cancelled.
    fn until(&self, stop: &CancellationToken) -> Self {
        Self { stop: stop.clone(), ..self.clone() }
    }

    fn sandbox(&self) -> Result<Sandbox> {
        Ok(Sandbox::new(&self.shared.work_dir)?)
    }

    fn locate(&self) -> Result<(PathBuf, Identity)> {
        programs::locate("helm", self.shared.configured.as_deref()).map_err(unusable)
    }

    /// The major version. Each binary is asked once.
    async fn major(&self) -> Result<u32> {
        let (path, identity) = self.locate()?;
        let mut known = self.shared.major.lock().await;
        if let Some((_, major)) = known.filter(|(known, _)| *known == identity) {
            return Ok(major);
        }
        let run = Run::new(
            StatusReason::HelmMissing,
            Duration::from_secs(30),
            &["version", "--template={{.Version}}"],
        );
        let text = String::from_utf8_lossy(&self.run(&self.sandbox()?, run).await?).into_owned();
        let mut numbers = text.trim().trim_start_matches('v').split('.').map(|part| part.parse().ok());
        let version = numbers.next().flatten().zip(numbers.next().flatten()).filter(|found| *found >= OLDEST);
        let (major, _) = version.ok_or_else(|| unusable(format!("{path:?} is version {text:.40}")))?;
        *known = Some((identity, major));
        Ok(major)
    }

    /// Returns what helm printed. The message of a failure can quote values.
    async fn run(&self, sandbox: &Sandbox, run: Run) -> Result<Vec<u8>> {
        let reason = run.reason.clone();
        self.output(sandbox, run).await?.into_exit().into_result(reason)
    }

    /// A download gives up in time, so that the cause is told and a cached archive can stand in.
    async fn permit_for(&self, run: &Run) -> Result<ProcessPermit<'_>> {
        let permit =
            async { self.stop.run_until_cancelled(self.limits.take(&run.awaits)).await.ok_or_else(stopped) };
        let Awaits::Host(host) = &run.awaits else { return permit.await };
        timeout(run.limit, permit).await.map_err(|_| {
            let message = format!(
                "the download from {host} had no turn in {}s, as others are slow or hang; \
                 check the network, or raise --helm-processes",
                run.limit.as_secs()
            );
            Failure::retry(run.reason.clone(), message)
        })?
    }

    /// Fails only if helm did not run to its end.
    async fn output(&self, sandbox: &Sandbox, run: Run) -> Result<Output> {
        let _permit = self.permit_for(&run).await?;
        let (program, _) = self.locate()?;
        tracing::debug!("running helm {}", run.args.join(" "));
        let mut confined = sandbox.spawn(&program, &run.args, run.env.clone(), self.memory).await?;
        let child = &mut confined.child;
        let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
        let finished = async {
            tokio::try_join!(
                child.wait(),
                read_up_to(stdout, LONGEST_OUTPUT),
                read_up_to(stderr, LONGEST_ERROR)
            )
        };
        let outcome = tokio::select! {
            finished = finished => match finished? {
                (_, stdout, _) if stdout.len() as u64 == LONGEST_OUTPUT => Err(too_much_output()),
                (status, stdout, stderr) => return Ok(Output { status, stdout, stderr, memory: self.memory }),
            },
            () = sleep(run.limit) => Err(Failure::retry(run.reason.clone(), format!("helm timed out after {}s; raise spec.timeout if it needs longer", run.limit.as_secs()))),
            () = self.stop.cancelled() => Err(stopped()),
        };
        // Its pipes are closed by now, so helm dies of SIGPIPE when it prints that it was cancelled, and records nothing.
        // The revision stays pending until the next pass unlocks it.
        if let Some(pid) = child.id().and_then(|pid| pid.try_into().ok()) {
            kill(Pid::from_raw(pid), Signal::SIGTERM).ok();
            if timeout(GRACE, child.wait()).await.is_err() {
                child.kill().await.ok();
            }
        }
        outcome
    }
}

fn stopped() -> Failure {
    Failure::waiting(StatusReason::Interrupted, "helm was stopped; the operation will resume")
}

fn too_much_output() -> Failure {
    let limit = LONGEST_OUTPUT >> 20;
    Failure::invalid(
        StatusReason::InvalidChart,
        format!("helm printed over {limit} MiB for the chart; make it smaller"),
    )
}

fn unusable(cause: String) -> Failure {
    let way_out =
        "install Helm 3.17 or later (https://helm.sh/docs/intro/install/), or name it with --helm-binary";
    Failure::new(RetryClass::Refused, StatusReason::HelmMissing, format!("{cause}; {way_out}"))
}

/// Helm's error, without the warnings before it.
fn cause(stderr: &str, memory: u64) -> Option<String> {
    let error = stderr.strip_prefix("Error: ").or_else(|| Some(stderr.split_once("\nError: ")?.1));
    if error.is_none() && ["out of memory", "cannot allocate memory"].iter().any(|sign| stderr.contains(sign))
    {
        return Some(format!(
            "helm ran out of memory at {}Mi; raise --helm-memory if the node has more",
            memory >> 20
        ));
    }
    let error = error.or_else(|| stderr.lines().next())?.trim();
    Some(error.to_owned()).filter(|error| !error.is_empty())
}
