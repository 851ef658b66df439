//! `manifestd preflight`: sends a change to the daemon, and prints what it would do to the site.

use std::path::Path;
use std::time::{Duration, Instant};

use super::args::PreflightOptions;
use super::client::{Client, ClientError};
use super::format::Format;
use super::output::{Colour, paint, remark, say, say_json};
use super::proposal::{self, Proposed};
use super::{Exit, Outcome};
use crate::control::{Reply, Request};
use crate::preview::preflight::{Finding, Preflight, Question};
use crate::text::{count, printable};

/// The rest are counted, and `-o json` has them all.
const MOST_LISTED: usize = 20;

pub fn preflight(options: &PreflightOptions) -> Outcome {
    let proposal = proposal::read(&Proposed {
        tree: options.tree.as_deref(),
        vendor_dirs: &options.vendor_dir,
        archives: options.archives.as_deref(),
        vars: options.var.iter().cloned().collect(),
        ..Proposed::default()
    })?;
    let question = Question {
        kube_version: options.kube_version.clone(),
        adopt: options.adopt,
        ..Question::about(proposal)
    };
    let answer = ask(options.client.state_dir(), question, options.timeout)?;
    match options.client.format() {
        Format::Json => say_json(&answer),
        Format::Text => print(&answer),
    }
    if answer.findings.is_empty() { Ok(()) } else { Err(Exit::Finding) }
}

/// Asks the daemon, and shows its progress on stderr.
pub fn ask(state_dir: &Path, question: Question, timeout: Duration) -> Result<Preflight, Exit> {
    let deadline = Instant::now() + timeout;
    let request = if question.proposal.tree.is_some() || question.proposal.changes_settings() {
        Request::PreflightChange(question)
    } else {
        Request::Preflight(question)
    };
    let mut client = Client::send(state_dir, &request)?;
    loop {
        match client.receive(deadline)? {
            Reply::Step(step) => remark(printable(&step)),
            Reply::Preflight(answer) => return Ok(answer),
            _ => return Err(ClientError::Garbled.into()),
        }
    }
}

pub fn print(answer: &Preflight) {
    let about = |subject: &str, object: &str| match object.is_empty() {
        true => subject.to_owned(),
        false => format!("{subject}, {object}"),
    };
    for Finding { subject, object, reason, message, .. } in &answer.findings {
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
