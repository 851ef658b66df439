//! `manifestd history` and `manifestd rollback`.

use std::time::{Duration, Instant};

use serde_json::json;

use super::args::ClientOptions;
use super::client::{Client, ClientError, ask};
use super::format::Format;
use super::output::{Colour, say, say_json, table};
use super::wait::gave_up;
use super::{Exit, Outcome};
use crate::control::{Reply, Request};
use crate::runtime::StatusReason;
use crate::status::Report;
use crate::text::printable;

pub fn history(client: &ClientOptions, name: String) -> Outcome {
    let Reply::History { addon, entries } =
        ask(client.state_dir(), &Request::History { name }, Duration::from_secs(120))?
    else {
        return Err(ClientError::Garbled.into());
    };
    let rows = entries.iter().map(|entry| {
        let (checksum, mark) =
            (entry.checksum.chars().take(12).collect(), if entry.in_force { " (in force)" } else { "" });
        [entry.number.to_string(), format!("{:.0}", entry.time), checksum, format!("{}{mark}", entry.summary)]
            .map(|text| (text, Colour::Plain))
    });
    let header = ["N", "READY AT", "CHECKSUM", "CONTENT"].map(|title| (title.into(), Colour::Bold));
    match client.format() {
        Format::Json => say_json(&json!({"addon": addon, "items": entries})),
        Format::Text if entries.is_empty() => {
            say(format_args!("No content of {addon} has become Ready on this node."))
        }
        Format::Text => table(&[header].into_iter().chain(rows).collect::<Vec<_>>()),
    }
    Ok(())
}

/// It is sent once: a second would go back further.
pub fn rollback(client: &ClientOptions, name: String, to: Option<u64>, timeout: Duration) -> Outcome {
    let deadline = Instant::now() + timeout.max(Duration::from_secs(1));
    let mut connection = Client::send(client.state_dir(), &Request::Rollback { name, to })?;
    let status = loop {
        match connection.receive(deadline) {
            Ok(Reply::Status(status)) => break status,
            Ok(_) => {}
            Err(ClientError::Late) => return Err(gave_up(timeout)),
            Err(error) => return Err(error.into()),
        }
    };
    let is_well = |it: &Report| {
        it.problems.is_empty() && (!it.state.is_finding() || it.reason == StatusReason::RolledBack)
    };
    match client.format() {
        Format::Json => say_json(&status),
        Format::Text => {
            status.items.iter().for_each(|it| say(printable(&format!("{}: {}", it.subject(), it.message))))
        }
    }
    if status.items.iter().all(|report| is_well(report)) { Ok(()) } else { Err(Exit::Finding) }
}
