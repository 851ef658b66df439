//! `manifestd preflight`: sends a release to the daemon, and prints what it would do to the site.

use std::time::Instant;

use super::args::PreflightOptions;
use super::client::{Client, ClientError};
use super::format::Format;
use super::output::{Colour, paint, remark, say, say_json};
use super::{Exit, Outcome};
use crate::control::{Reply, Request};
use crate::preview::preflight::{Finding, Preflight, Question, read_releases};
use crate::text::{count, printable};

/// The rest are counted, and `-o json` has them all.
const MOST_LISTED: usize = 20;

pub fn preflight(options: &PreflightOptions) -> Outcome {
    let releases = read_releases(&options.vendor_dir).map_err(Exit::Misuse)?;
    let question = Question { releases, kube_version: options.kube_version.clone(), adopt: options.adopt };
    let deadline = Instant::now() + options.timeout;
    let mut client = Client::send(options.client.state_dir(), &Request::Preflight(question))?;
    let answer = loop {
        match client.receive(deadline)? {
            Reply::Step(step) => remark(printable(&step)),
            Reply::Preflight(answer) => break answer,
            _ => return Err(ClientError::Garbled.into()),
        }
    };
    match options.client.format() {
        Format::Json => say_json(&answer),
        Format::Text => print(&answer),
    }
    if answer.findings.is_empty() { Ok(()) } else { Err(Exit::Finding) }
}

fn print(answer: &Preflight) {
    let about = |subject: &str, object: &str| match object.is_empty() {
        true => subject.to_owned(),
        false => format!("{subject}, {object}"),
    };
    for Finding { subject, object, reason, message } in &answer.findings {
        say(format_args!(
            "{} {}",
            paint(&format!("{reason:?}"), Colour::Red),
            printable(&about(subject, object))
        ));
        say(printable(&format!("  {message}")));
    }
    for (word, all) in [("replace", &answer.replaced), ("prune", &answer.pruned), ("note", &answer.notes)] {
        for it in all.iter().take(MOST_LISTED) {
            let colon = if it.message.is_empty() { "" } else { ": " };
            say(printable(&format!("{word} {}{colon}{}", about(&it.subject, &it.object), it.message)));
        }
        if all.len() > MOST_LISTED {
            say(format_args!("{word} and {} more; -o json lists them", all.len() - MOST_LISTED));
        }
    }
    say(printable(&format!(
        "{} and {} on Kubernetes {}: {}, {} to replace, {} to prune",
        count(answer.files, "file"),
        count(answer.charts, "chart"),
        answer.kube_version,
        count(answer.findings.len(), "finding"),
        answer.replaced.len(),
        answer.pruned.len()
    )));
}
