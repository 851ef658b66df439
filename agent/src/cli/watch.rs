//! `manifestd status --watch`.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::json;

use super::Outcome;
use super::args::ClientOptions;
use super::client::{Client, ClientError};
use super::format::Format;
use super::output::{paint, remark};
use super::status::{mention_obstacles, needs_attention, state};
use crate::control::{Reply, Request};
use crate::status::Report;
use crate::subject::Subject;
use crate::text::printable;

const RECONNECT: Duration = Duration::from_millis(250);

/// Prints what there is, then each change, until nobody reads it. It outlasts restarts of the daemon.
pub fn watch(client: &ClientOptions, name: Option<String>, only_failed: bool) -> Outcome {
    let (mut shown, mut obstacles, mut is_down) = (BTreeMap::<Subject, Report>::new(), Vec::new(), false);
    let mut connection = Client::send(client.state_dir(), &Request::Watch);
    loop {
        let reply = connection.as_mut().map(|open| open.receive(Instant::now() + Duration::from_secs(3600)));
        let status = match reply {
            Ok(Ok(Reply::Progress(status))) => status,
            Ok(Err(ClientError::Late)) => continue,
            Ok(Err(ClientError::Gone)) | Err(ClientError::Down(_) | ClientError::Gone) => {
                (!std::mem::replace(&mut is_down, true)).then(|| remark("manifestd: waiting for the daemon"));
                std::thread::sleep(RECONNECT);
                connection = Client::send(client.state_dir(), &Request::Watch);
                continue;
            }
            Ok(answer) => return Err(answer.err().unwrap_or(ClientError::Garbled).into()),
            Err(error) => return Err(super::Exit::Failed(error.to_string())),
        };
        is_down = false;
        if std::mem::replace(&mut obstacles, status.obstacles.clone()) != obstacles {
            mention_obstacles(&status);
        }
        // What has that name may be yet to come.
        let items = status.select(name.as_slice()).unwrap_or_default();
        let now: BTreeMap<_, _> = items
            .into_iter()
            .map(|it| (it.subject(), Report { busy: false, ..Report::clone(&it) }))
            .collect();
        let mut lines = Vec::new();
        // A daemon that has just started lists nothing yet.
        for (_, gone) in shown.extract_if(.., |subject, _| obstacles.is_empty() && !now.contains_key(subject))
        {
            lines.extend((!only_failed || needs_attention(&gone)).then(|| removal(&gone, client.format())));
        }
        for (subject, report) in now {
            let before = shown.insert(subject, report.clone());
            let matters =
                !only_failed || needs_attention(&report) || before.as_ref().is_some_and(needs_attention);
            let is_new = before.is_none_or(|before| match client.format() {
                Format::Json => before != report,
                Format::Text => (before.state, &before.message) != (report.state, &report.message),
            });
            lines.extend((matters && is_new).then(|| line(&report, client.format())));
        }
        match lines.iter().try_for_each(|line| writeln!(io::stdout(), "{line}")) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(()),
            written => {
                written.map_err(|error| super::Exit::Failed(format!("cannot write the output: {error}")))?
            }
        }
    }
}

fn line(report: &Report, format: Format) -> String {
    if format == Format::Json {
        return json!(report).to_string();
    }
    let ((word, colour), subject) = (state(report), report.subject().to_string());
    format!(
        "{:.0}  {}  {}  {}",
        Timestamp::now(),
        printable(&subject),
        paint(&word, colour),
        printable(&report.message)
    )
}

fn removal(report @ Report { kind, namespace, name, .. }: &Report, format: Format) -> String {
    match format {
        Format::Json => {
            json!({"kind": kind, "namespace": namespace, "name": name, "removed": true}).to_string()
        }
        Format::Text => {
            format!("{:.0}  {}  removed", Timestamp::now(), printable(&report.subject().to_string()))
        }
    }
}
