//! Runs the agent as a process: logs, signals and systemd.

mod distro;
mod logging;
mod systemd;

use std::io;
use std::time::Duration;

use tokio::signal::unix::{Signal, SignalKind, signal};
use tracing::info;

pub use distro::Distro;
pub use logging::log_to_journal_or_stderr;

use crate::agent::Agent;
use crate::settings::Settings;

/// The agent mostly waits for the API server; more threads would only cost memory.
const MOST_THREADS: usize = 4;

/// Runs until a signal, or with `once` until all has settled or that time is up. Fails with the reasons.
/// The server of `distro` must stay off the directory.
pub fn run(settings: Settings, once: Option<Duration>, distro: Option<Distro>) -> Result<(), Vec<String>> {
    #[cfg(target_env = "gnu")]
    keep_the_heap_small();
    let threads = std::thread::available_parallelism().map_or(2, |cores| cores.get().clamp(2, MOST_THREADS));
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build();
    let runtime = runtime.map_err(|error| vec![format!("cannot start threads: {error}")])?;
    #[cfg(target_env = "gnu")]
    runtime.spawn(keep_returning_memory());
    let outcome = runtime.block_on(serve(settings, once, distro));
    // A read that hangs on a dead mount must not keep the process.
    runtime.shutdown_background();
    outcome
}

/// Has glibc reuse what is freed, at some cost in speed.
#[cfg(target_env = "gnu")]
#[expect(unsafe_code, reason = "no safe wrapper offers mallopt")]
fn keep_the_heap_small() {
    let settings = [
        // What a thread with a heap of its own has freed is of no use to the others.
        (libc::M_ARENA_MAX, 1),
        // A large block gets a mapping of its own, and so leaves no hole.
        (libc::M_MMAP_THRESHOLD, 64 << 10),
        // Small free blocks merge with their neighbours.
        (libc::M_MXFAST, 0),
    ];
    for (setting, value) in settings {
        // SAFETY: it sets a number, and no other thread runs yet.
        unsafe { libc::mallopt(setting, value) };
    }
}

/// By itself glibc returns only the end of its heap, so one small block there would keep what a large chart took.
#[cfg(target_env = "gnu")]
#[expect(unsafe_code, reason = "no safe wrapper offers malloc_trim")]
async fn keep_returning_memory() {
    const EVERY: Duration = Duration::from_secs(10);
    loop {
        tokio::time::sleep(EVERY).await;
        // SAFETY: it takes the allocator's lock, and touches only free memory.
        unsafe { libc::malloc_trim(0) };
    }
}

async fn serve(
    settings: Settings,
    once: Option<Duration>,
    distro: Option<Distro>,
) -> Result<(), Vec<String>> {
    let mut signals = Signals::catch().map_err(|error| vec![format!("cannot catch signals: {error}")])?;
    let started = format!(
        "manifestd {} follows {} as node {}",
        env!("CARGO_PKG_VERSION"),
        settings.manifests_dir.display(),
        settings.node_name
    );
    let rival = distro::await_rival(distro, settings.manifests_dir.clone());
    let agent = Agent::start(settings).await.map_err(|error| vec![error.to_string()])?;
    info!("{started}");
    let finished = async {
        match once {
            Some(limit) => agent.converge(limit).await,
            None => std::future::pending().await,
        }
    };
    let outcome = tokio::select! {
        outcome = finished => outcome.inspect(|()| info!("converged: {}", agent.summary())),
        () = signals.until_stopped(&agent) => match once {
            Some(_) => Err(vec![format!("stopped before converging: {}", agent.summary())]),
            None => Ok(()),
        },
        refusal = rival => Err(vec![refusal]),
        part = agent.failed() => Err(vec![format!("the {part} task died, which is a bug; restart the agent")]),
        never = systemd::keep_informed(&agent) => match never {},
    };
    systemd::announce_stop();
    agent.stop().await;
    outcome
}

struct Signals {
    hangup: Signal,
    interrupt: Signal,
    terminate: Signal,
}

impl Signals {
    fn catch() -> io::Result<Self> {
        Ok(Self {
            hangup: signal(SignalKind::hangup())?,
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
        })
    }

    async fn until_stopped(&mut self, agent: &Agent) {
        loop {
            tokio::select! {
                _ = self.hangup.recv() => {
                    info!("reading every file again, on SIGHUP");
                    agent.rescan();
                }
                _ = self.interrupt.recv() => break,
                _ = self.terminate.recv() => break,
            }
        }
        info!("stopping");
    }
}
