//! A command's connection to the daemon.

use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant};

use super::Exit;
use crate::control::{self, Reply, Request};

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("no daemon is running on the state directory {0}; start it, or pass its --state-dir")]
    Down(String),
    #[error("only the daemon's user may open the state directory {0}; try sudo")]
    Forbidden(String),
    #[error("the daemon did not answer in time; see its log")]
    Late,
    #[error("the daemon went away before it answered; see its log")]
    Gone,
    #[error("the daemon's answer is not understood; restart it if it was upgraded")]
    Garbled,
    #[error("{0}")]
    Refused(String),
}

impl From<ClientError> for Exit {
    fn from(error: ClientError) -> Self {
        Self::Failed(error.to_string())
    }
}

pub struct Client {
    stream: BufReader<UnixStream>,
    /// What has arrived of the next reply.
    line: Vec<u8>,
}

impl Client {
    pub fn send(state_dir: &Path, request: &Request) -> Result<Self, ClientError> {
        let mut stream = control::connect(state_dir).map_err(|error| match error.kind() {
            ErrorKind::PermissionDenied => ClientError::Forbidden(state_dir.display().to_string()),
            _ => ClientError::Down(state_dir.display().to_string()),
        })?;
        let mut write = || -> io::Result<()> {
            stream.set_write_timeout(Some(Duration::from_secs(30)))?;
            stream.write_all(&serde_json::to_vec(request)?)?;
            stream.write_all(b"\n")
        };
        write().map_err(|_| ClientError::Gone)?;
        Ok(Self { stream: BufReader::new(stream), line: Vec::new() })
    }

    /// May be called again after [`ClientError::Late`].
    pub fn receive(&mut self, deadline: Instant) -> Result<Reply, ClientError> {
        let left = deadline.saturating_duration_since(Instant::now()).max(Duration::from_millis(1));
        self.stream.get_ref().set_read_timeout(Some(left)).map_err(|_| ClientError::Gone)?;
        match self.stream.read_until(b'\n', &mut self.line) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Err(ClientError::Late),
            Ok(_) if self.line.ends_with(b"\n") => {
                match serde_json::from_slice(&std::mem::take(&mut self.line)) {
                    Ok(Reply::Refused(why)) => Err(ClientError::Refused(why)),
                    reply => reply.map_err(|_| ClientError::Garbled),
                }
            }
            _ => Err(ClientError::Gone),
        }
    }
}

/// For a request that has one reply.
pub fn ask(state_dir: &Path, request: &Request, patience: Duration) -> Result<Reply, ClientError> {
    Client::send(state_dir, request)?.receive(Instant::now() + patience)
}
