//! Both ends of the Unix socket in the state directory.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tracing::warn;

use super::Control;

const NAME: &str = "control.sock";
/// What `sockaddr_un` holds.
const LONGEST_PATH: usize = 107;
/// Room for the drafts of a `diff`.
const LONGEST_REQUEST: u64 = 256 << 20;
/// How soon a socket that was deleted, or could not be made, comes back.
const RECHECK: Duration = Duration::from_secs(5);

pub fn connect(state_dir: &Path) -> io::Result<std::os::unix::net::UnixStream> {
    with_short_path(state_dir, std::os::unix::net::UnixStream::connect)
}

fn with_short_path<T>(state_dir: &Path, open: impl FnOnce(PathBuf) -> io::Result<T>) -> io::Result<T> {
    let path = state_dir.join(NAME);
    if path.as_os_str().len() <= LONGEST_PATH {
        return open(path);
    }
    let directory = File::open(state_dir)?;
    open(format!("/proc/self/fd/{}/{NAME}", directory.as_raw_fd()).into())
}

/// Whatever is in the way is stale, since this process holds the directory's lock.
fn bind(state_dir: &Path) -> io::Result<UnixListener> {
    let path = state_dir.join(NAME);
    fs::remove_file(&path).ok();
    let listener = with_short_path(state_dir, UnixListener::bind)?;
    fs::set_permissions(path, Permissions::from_mode(0o600))?;
    Ok(listener)
}

/// Binds at once, and serves when awaited.
pub(super) fn serve(control: Control) -> impl Future<Output = ()> {
    let state_dir = control.context.settings.state_dir.clone();
    let mut listener = bind(&state_dir).inspect_err(|error| {
        let path = state_dir.join(NAME);
        warn!(
            "cannot create {}: {error}. Applying goes on, but commands cannot reach the agent until it can",
            path.display()
        );
    });
    async move {
        let mut clients = JoinSet::new();
        loop {
            let accepted = match &listener {
                Ok(listener) => timeout(RECHECK, listener.accept()).await.ok(),
                Err(_) => timeout(RECHECK, std::future::pending()).await.ok(),
            };
            while clients.try_join_next().is_some() {}
            let is_there =
                || fs::metadata(state_dir.join(NAME)).is_ok_and(|meta| meta.file_type().is_socket());
            match accepted {
                Some(Ok((stream, _))) => drop(clients.spawn(converse(control.clone(), stream))),
                // Out of descriptors, most likely.
                Some(Err(_)) => sleep(Duration::from_millis(100)).await,
                None if listener.is_ok() && is_there() => {}
                None => listener = bind(&state_dir),
            }
        }
    }
}

async fn converse(control: Control, mut stream: UnixStream) -> io::Result<()> {
    // The socket's mode is set only after it exists.
    if ![0, nix::unistd::geteuid().as_raw()].contains(&stream.peer_cred()?.uid()) {
        return Ok(());
    }
    let (reader, mut writer) = stream.split();
    let mut reader = BufReader::new(reader.take(LONGEST_REQUEST));
    let mut line = Vec::new();
    reader.read_until(b'\n', &mut line).await?;
    let (replies, mut outbox) = mpsc::channel(1);
    let work = async move {
        let reply = super::reply(&control, line, &replies).await;
        replies.send(reply).await.ok();
        io::Result::Ok(())
    };
    let send = async {
        while let Some(reply) = outbox.recv().await {
            let mut line = serde_json::to_vec(&reply)?;
            line.push(b'\n');
            writer.write_all(&line).await?;
        }
        Ok(())
    };
    tokio::select! {
        done = futures::future::try_join(work, send) => done.map(drop),
        // The client has gone, so a wait or a diff can end.
        _ = reader.read_u8() => Ok(()),
    }
}
