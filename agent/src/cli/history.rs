//! `manifestd history` and `manifestd rollback`.

use std::time::{Duration, Instant};

use serde_json::json;

use super::args::ClientOptions;
use super::client::{Client, ClientError, ask};
use super::format::Format;
use super::output::{Colour, say, say_json, table};
use super::status::mention_site;
use super::wait::gave_up;
use super::{Exit, Outcome};
use crate::control::{Reply, Request, SiteState};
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

pub fn revisions(client: &ClientOptions) -> Outcome {
    let Reply::Revisions(revisions) = ask(client.state_dir(), &Request::Revisions, Duration::from_secs(120))?
    else {
        return Err(ClientError::Garbled.into());
    };
    let rows = revisions.iter().map(|it| {
        let label = it.label.clone().unwrap_or("-".into());
        let ready = if it.was_ready { "yes" } else { "no" };
        let mark = if it.in_force { " (in force)" } else { "" };
        [it.revision.clone(), format!("{:.0}", it.time), label, ready.into(), format!("{}{mark}", it.summary)]
            .map(|text| (text, Colour::Plain))
    });
    let header =
        ["REVISION", "IN FORCE SINCE", "LABEL", "READY", "CONTENT"].map(|it| (it.into(), Colour::Bold));
    match client.format() {
        Format::Json => say_json(&json!({"items": revisions})),
        Format::Text if revisions.is_empty() => say("This node has committed no revision yet."),
        Format::Text => table(&[header].into_iter().chain(rows).collect::<Vec<_>>()),
    }
    Ok(())
}

/// No name means the whole site. It is sent once: a second would go back further.
pub fn rollback(
    client: &ClientOptions,
    name: Option<String>,
    to: Option<String>,
    timeout: Duration,
) -> Outcome {
    // An ID can be all digits, and begin with 0.
    let number = to.as_ref().and_then(|to| to.parse().ok().filter(|number: &u64| number.to_string() == *to));
    let request = match name {
        Some(name) if to.is_none() || number.is_some() => Request::Rollback { name, to: number },
        name => Request::GoBack { name, to },
    };
    let deadline = Instant::now() + timeout.max(Duration::from_secs(1));
    let mut connection = Client::send(client.state_dir(), &request)?;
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
            status.items.iter().for_each(|it| say(printable(&format!("{}: {}", it.subject(), it.message))));
            if status.site.as_ref().is_some_and(|site| site.state == SiteState::RolledBack) {
                mention_site(&status);
            }
        }
    }
    if status.items.iter().all(|report| is_well(report)) { Ok(()) } else { Err(Exit::Finding) }
}
