//! `manifestd wait`, and following any request that takes time.

use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use super::client::{Client, ClientError};
use super::format::Format;
use super::output::{remark, say, say_json};
use super::status::{has_unapplied_change, mention_obstacles, mention_site, overview, site_needs_attention};
use super::{Exit, Outcome};
use crate::control::{Overview, Reply, Request};
use crate::status::State;
use crate::text::{brief, count, printable};

const RECONNECT: Duration = Duration::from_millis(50);
/// Even `--timeout 0` gives the daemon time for one answer.
const FIRST_ANSWER: Duration = Duration::from_secs(1);

pub fn wait(state_dir: &Path, request: &Request, timeout: Duration, format: Format) -> Outcome {
    let Followed { mut status, timed_out } = follow(state_dir, request, timeout)?;
    let is_ready = status.is_ready();
    for report in status.items.iter().filter(|report| has_unapplied_change(report)) {
        remark(printable(&format!(
            "manifestd: {} is suspended, so its change is not applied",
            report.subject()
        )));
    }
    if format == Format::Json {
        say_json(&status);
    } else {
        mention_obstacles(&status);
        let total = status.items.len();
        status.items.retain(|report| report.state != State::Ready || report.busy);
        overview(&status.items);
        // A gate's output is often all that is left of a boot, and the table has one problem an item.
        for report in status.items.iter().filter(|_| matches!(request, Request::WaitHealthy { .. })) {
            for problem in &report.problems {
                say(printable(&format!("{}: {problem}", report.subject())));
            }
        }
        if site_needs_attention(&status) {
            mention_site(&status);
        }
        if is_ready && !timed_out {
            say(format_args!("{} ready", total - status.items.len()));
        }
    }
    match (timed_out, is_ready) {
        (true, _) => Err(gave_up(timeout)),
        (false, true) => Ok(()),
        (false, false) => {
            Err(Exit::Failed("waiting longer cannot help; `manifestd status NAME` has the details".into()))
        }
    }
}

pub fn gave_up(timeout: Duration) -> Exit {
    Exit::Failed(format!("timed out after {}; the daemon keeps trying", humantime::format_duration(timeout)))
}

pub struct Followed {
    /// After a timeout, only what was still awaited.
    pub status: Overview,
    pub timed_out: bool,
}

/// Sends `request` and shows its progress. A daemon that is starting or restarting is waited for.
pub fn follow(state_dir: &Path, request: &Request, timeout: Duration) -> Result<Followed, ClientError> {
    let mut progress = Progress::new();
    let deadline = progress.started + timeout.max(FIRST_ANSWER);
    let mut client = Client::send(state_dir, request);
    let mut latest = Err(ClientError::Late);
    while Instant::now() < deadline {
        let tick = deadline.min(Instant::now() + Duration::from_millis(250));
        let reply = client.and_then(|mut open| match open.receive(tick) {
            Err(ClientError::Late) => Ok((open, None)),
            reply => reply.map(|reply| (open, Some(reply))),
        });
        client = match reply {
            Ok((_, Some(Reply::Status(status)))) => return Ok(Followed { status, timed_out: false }),
            Ok((open, Some(Reply::Progress(status)))) => {
                latest = Ok(status);
                Ok(open)
            }
            Ok((open, _)) => Ok(open),
            Err(error @ (ClientError::Down(_) | ClientError::Gone)) => {
                latest = Err(error);
                std::thread::sleep(RECONNECT);
                Client::send(state_dir, request)
            }
            Err(error) => return Err(error),
        };
        progress.show(&latest);
    }
    latest.map(|status| Followed { status, timed_out: true })
}

/// One line that is redrawn on a terminal; elsewhere a line now and then. Silent for a short wait.
struct Progress {
    started: Instant,
    due: Instant,
    on_terminal: bool,
    is_drawn: bool,
}

impl Progress {
    fn new() -> Self {
        let started = Instant::now();
        Self {
            started,
            due: started + Duration::from_secs(1),
            on_terminal: io::stderr().is_terminal(),
            is_drawn: false,
        }
    }

    fn show(&mut self, latest: &Result<Overview, ClientError>) {
        if Instant::now() < self.due {
            return;
        }
        let what = match latest
            .as_ref()
            .map(|status| (status.obstacles.first(), status.items.first(), status.items.len()))
        {
            Ok((Some(obstacle), ..)) => obstacle.clone(),
            Ok((None, Some(first), left)) => {
                format!("{} left; {}: {}", count(left, "item"), first.subject(), first.message)
            }
            Ok(_) | Err(ClientError::Late) => "waiting for the daemon".into(),
            Err(error) => error.to_string(),
        };
        let line = brief(&format!("[{}s] {what}", self.started.elapsed().as_secs()), 200);
        if self.on_terminal {
            // Wrapping is off for the line, so that it can be overwritten at any width.
            write!(io::stderr(), "\r\x1b[K\x1b[?7l{line}\x1b[?7h").ok();
            self.is_drawn = true;
        } else {
            remark(line);
        }
        self.due = Instant::now() + Duration::from_millis(if self.on_terminal { 200 } else { 5000 });
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.is_drawn {
            write!(io::stderr(), "\r\x1b[K").ok();
        }
    }
}
