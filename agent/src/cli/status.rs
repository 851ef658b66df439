//! `manifestd status`.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::client::{ClientError, ask};
use super::format::Format;
use super::output::{Colour, paint, remark, say, say_json, table};
use super::{Exit, Outcome};
use crate::control::{self, Overview, Reply, Request};
use crate::runtime::Concern;
use crate::status::{Kind, Report, State};
use crate::text::printable;

const PATIENCE: Duration = Duration::from_secs(10);

pub fn status(state_dir: &Path, name: Option<String>, only_failed: bool, format: Format) -> Outcome {
    // Without the daemon, or from an older one, the status lacks only the objects.
    let detailed = name.clone().and_then(|name| match ask(state_dir, &Request::Detail { name }, PATIENCE) {
        Err(ClientError::Refused(_)) => None,
        answer => Some(answer),
    });
    let mut status = match detailed.unwrap_or_else(|| ask(state_dir, &Request::Status, PATIENCE)) {
        Ok(Reply::Status(status)) => status,
        Ok(_) => return Err(ClientError::Garbled.into()),
        Err(error @ (ClientError::Down(_) | ClientError::Late | ClientError::Gone)) => {
            let Some(status) = control::last_known_status(&Default::default(), state_dir) else {
                return Err(error.into());
            };
            remark(printable(&format!(
                "manifestd: {error}. This is the last known state, from {} ago",
                age(status.time)
            )));
            status
        }
        Err(error) => return Err(error.into()),
    };
    if format == Format::Text {
        mention_obstacles(&status);
        status.notes.iter().for_each(|note| remark(format_args!("manifestd: {}", printable(note))));
    }
    status.items = status.select(name.as_slice()).map_err(Exit::Failed)?;
    status.items.retain(|report| !only_failed || needs_attention(report));
    match (format, name) {
        (Format::Json, _) => say_json(&status),
        (Format::Text, None) if only_failed && status.items.is_empty() && site_needs_attention(&status) => {
            mention_site(&status);
        }
        (Format::Text, _) if only_failed && status.items.is_empty() => {
            status.is_ready().then(|| remark("Nothing needs attention."));
        }
        (Format::Text, None) if status.items.is_empty() && status.is_ready() => {
            say("No addons or charts. Drop a file into the manifests directory.")
        }
        (Format::Text, None) => {
            overview(&status.items);
            if !only_failed || site_needs_attention(&status) {
                mention_site(&status);
            }
        }
        (Format::Text, Some(_)) => {
            for (index, report) in status.items.iter().enumerate() {
                if index > 0 {
                    say("");
                }
                detail(report);
            }
        }
    }
    if status.is_ready() { Ok(()) } else { Err(Exit::Finding) }
}

pub fn needs_attention(report: &Report) -> bool {
    report.state.is_finding() || report.state == State::Superseded || has_unapplied_change(report)
}

pub fn has_unapplied_change(report: &Report) -> bool {
    report.notes.iter().any(|note| note.concern == Some(Concern::UnappliedChange))
}

pub fn site_needs_attention(status: &Overview) -> bool {
    status.site.as_ref().is_some_and(|site| !site.message.is_empty())
}

/// One line on the revision in force.
pub fn mention_site(status: &Overview) {
    let Some(site) = &status.site else { return };
    let label = site.label.as_ref().map(|label| format!(" ({label})")).unwrap_or_default();
    let colon = if site.message.is_empty() { "" } else { ": " };
    say(printable(&format!("Revision {}{label} is {:?}{colon}{}", site.revision, site.state, site.message)));
}

pub fn mention_obstacles(status: &Overview) {
    status.obstacles.iter().for_each(|obstacle| remark(format_args!("manifestd: {}", printable(obstacle))));
}

pub fn overview(reports: &[Arc<Report>]) {
    let row = |report: &Report| {
        let remarks = match report.notes.len() {
            0 => String::new(),
            notes => format!(" ({})", crate::text::count(notes, "note")),
        };
        [
            (report.subject().to_string(), Colour::Plain),
            state(report),
            (report.since.map_or("-".into(), age), Colour::Plain),
            (report.message.clone() + &remarks, Colour::Plain),
        ]
    };
    let header = ["NAME", "STATE", "AGE", "MESSAGE"].map(|title| (title.into(), Colour::Bold));
    if !reports.is_empty() {
        table(&[header].into_iter().chain(reports.iter().map(|it| row(it))).collect::<Vec<_>>());
    }
}

fn detail(report: &Report) {
    let retry = match report.next_retry {
        _ if report.permanent => Some("when the input changes".into()),
        Some(time) if time > Timestamp::now() => {
            Some(format!("in {}", span(time.duration_since(Timestamp::now()).as_secs() + 1)))
        }
        due => due.map(|_| "now".into()),
    };
    let list = |items: &[String]| (!items.is_empty()).then(|| items.join(", "));
    let facts = [
        ("Since", report.since.map(|time| format!("{time:.0}, {} ago", age(time)))),
        ("Reason", Some(report.reason.to_string())),
        ("Message", Some(report.message.clone())),
        ("Next retry", retry),
        ("File", report.file.clone()),
        ("Layer", report.layer.map(|layer| layer.to_string())),
        ("Source", report.source.clone()),
        ("Shadows", report.shadows.clone()),
        ("Node in charge", report.node.clone()),
        ("Objects", (report.kind == Kind::Addon || report.objects > 0).then(|| report.objects.to_string())),
        ("Charts", list(&report.charts)),
        ("Revision", report.revision.map(|revision| revision.to_string())),
        ("Value layers", list(&report.value_layers)),
    ];
    let label = |name: &str| (format!("{name}:"), Colour::Bold);
    let mut rows =
        vec![[label("Name"), (report.subject().to_string(), Colour::Plain)], [label("State"), state(report)]];
    rows.extend(facts.into_iter().filter_map(|(name, value)| {
        Some([label(name), (value.filter(|value| !value.is_empty())?, Colour::Plain)])
    }));
    table(&rows);
    for (title, notes) in
        [("Problems:", &report.problems), ("Notes:", &report.notes), ("Patches:", &report.patches)]
    {
        if !notes.is_empty() {
            say(paint(title, Colour::Bold));
        }
        notes.iter().for_each(|note| say(printable(&format!("  {note}"))));
    }
    if !report.inventory.is_empty() {
        say(paint("Inventory:", Colour::Bold));
    }
    report.inventory.iter().for_each(|object| say(printable(&format!("  {object}"))));
}

pub fn state(report: &Report) -> (String, Colour) {
    let colour = match report.state {
        State::Ready => Colour::Green,
        State::Pending => Colour::Yellow,
        State::Failed => Colour::Red,
        _ => Colour::Dim,
    };
    (format!("{:?}", report.state), colour)
}

fn age(time: Timestamp) -> String {
    span(Timestamp::now().duration_since(time).as_secs())
}

fn span(seconds: i64) -> String {
    match seconds.max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}
