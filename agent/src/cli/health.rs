//! `manifestd status --health`.

use std::path::Path;
use std::time::Duration;

use super::client::{ClientError, ask};
use super::format::Format;
use super::output::{Colour, remark, say, say_json, table};
use super::status::{mention_obstacles, overview};
use super::{Exit, Outcome};
use crate::control::{Reply, Request};
use crate::status::{HealthState, ObjectHealth, Report};

/// The daemon reads every workload and its pods.
const PATIENCE: Duration = Duration::from_secs(120);

pub fn health(state_dir: &Path, name: Option<String>, only_failed: bool, format: Format) -> Outcome {
    let Reply::Status(mut status) = ask(state_dir, &Request::Health { name }, PATIENCE)? else {
        return Err(ClientError::Garbled.into());
    };
    let is_well = |report: &Report| report.health.iter().all(|it| it.health.is_healthy());
    let is_all_well = status.is_ready() && status.items.iter().all(|report| is_well(report));
    if only_failed {
        status.items.retain(|report| report.state.is_finding() || !is_well(report));
    }
    if format == Format::Json {
        say_json(&status);
    } else {
        mention_obstacles(&status);
        let mut rows =
            vec![["NAME", "OBJECT", "HEALTH", "MESSAGE"].map(|title| (title.into(), Colour::Bold))];
        for report in &status.items {
            let shown = report.health.iter().filter(|it| !only_failed || !it.health.is_healthy());
            rows.extend(shown.map(|object| row(report, object)));
        }
        if rows.len() > 1 {
            table(&rows);
        } else {
            remark(if only_failed { "No workload is unhealthy." } else { "There are no workloads." });
        }
        // What is not applied has no workloads to show.
        status.items.retain(|report| report.state.is_finding());
        if !status.items.is_empty() {
            say("");
            overview(&status.items);
        }
    }
    if is_all_well { Ok(()) } else { Err(Exit::Finding) }
}

fn row(report: &Report, ObjectHealth { object, health, message }: &ObjectHealth) -> [(String, Colour); 4] {
    let colour = match health {
        HealthState::Healthy => Colour::Green,
        HealthState::Idle => Colour::Dim,
        HealthState::Progressing => Colour::Yellow,
        HealthState::Failed => Colour::Red,
    };
    [
        (report.subject().to_string(), Colour::Plain),
        (object.clone(), Colour::Plain),
        (format!("{health:?}"), colour),
        (message.clone(), Colour::Plain),
    ]
}
