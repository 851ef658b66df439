//! How a command ends.

use tokio::signal::unix::{SignalKind, signal};

/// Why a command did not succeed.
#[derive(Debug, PartialEq)]
pub(super) enum Exit {
    /// It found something, and has printed it.
    Finding,
    Failed(String),
    Misuse(String),
}

pub(super) type Outcome = Result<(), Exit>;

/// Ctrl-C and SIGTERM drop `work`, which ends its helm processes and removes their folders.
pub(super) fn interruptibly<T>(work: impl Future<Output = Result<T, Exit>>) -> Result<T, Exit> {
    let failed = |error: std::io::Error| Exit::Failed(format!("cannot start: {error}"));
    tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(failed)?.block_on(async {
        let catch = |kind| signal(kind).map_err(failed);
        let (mut interrupt, mut terminate) =
            (catch(SignalKind::interrupt())?, catch(SignalKind::terminate())?);
        tokio::select! {
            outcome = work => return outcome,
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        Err(Exit::Failed("interrupted".into()))
    })
}
