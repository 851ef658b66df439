//! Why a Job's container failed.

use std::time::Duration;

use serde_json::Value;

use crate::cluster::{Cluster, Resource, fields};

/// A log comes from the kubelet, which may be away.
const LOG_DEADLINE: Duration = Duration::from_secs(5);
const MOST_LINES: usize = 6;

/// The last run of a Job's container, which failed.
pub struct FailedRun {
    exit_code: i64,
    /// Helm's error. It can quote values.
    error: Option<String>,
    log_path: String,
}

impl FailedRun {
    pub fn of(pod: &Value) -> Option<Self> {
        let container = fields::items(&pod["status"]["containerStatuses"]).first()?;
        let state = ["state", "lastState"].into_iter().find(|it| container[it]["terminated"].is_object())?;
        let end = &container[state]["terminated"];
        let path = pods().path(pod["metadata"]["namespace"].as_str(), fields::name(pod));
        Some(Self {
            exit_code: end["exitCode"].as_i64().filter(|code| *code != 0)?,
            // Unless the image writes a message of its own, this is the end of the log.
            error: helm_error(end["message"].as_str().unwrap_or_default()),
            log_path: format!("{path}/log?tailLines=40&limitBytes=262144&previous={}", state == "lastState"),
        })
    }

    /// klipper-helm writes the termination message itself, so Helm's error is only in the log.
    pub async fn read_log(&mut self, cluster: &Cluster) {
        if self.error.is_none() {
            let log = cluster.urgent(LOG_DEADLINE).read_text(&self.log_path).await;
            self.error = helm_error(&log.unwrap_or_default());
        }
    }

    /// It gave up, and not because helm failed.
    pub fn is_refusal(&self) -> bool {
        self.exit_code == 1 && self.error.is_none()
    }

    pub fn cause(&self) -> String {
        self.error
            .clone()
            .unwrap_or_else(|| format!("its container exited with {}; see its log", self.exit_code))
    }
}

/// The error of the last helm command in `log`. A script's trace, in lines that begin with `+`, tells those apart.
fn helm_error(log: &str) -> Option<String> {
    let lines: Vec<_> = log.lines().collect();
    let runs_helm =
        |line: &&str| line.starts_with('+') && line.trim_start_matches(['+', ' ']).starts_with("helm");
    let output = lines.rsplit(runs_helm).next()?;
    let start = output.iter().rposition(|line| line.starts_with("Error: "))?;
    let error = output[start..].iter().take_while(|line| !line.starts_with('+')).take(MOST_LINES);
    Some(error.map(|line| line.trim_start_matches("Error: ").trim()).collect::<Vec<_>>().join(" "))
}

pub(super) fn pods() -> Resource {
    Resource::namespaced("v1", "Pod", "pods")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_last_helm_command_counts() {
        let harmless = "+ helm repo remove stable\nError: no repositories configured\n+ true\n";
        for (log, expected) in [
            ("Error: no such chart".into(), Some("no such chart")),
            (
                format!("{harmless}+ helm_v3 upgrade a\nError: bad values:\n- port\n+ exit"),
                Some("bad values: - port"),
            ),
            (format!("{harmless}++ helm ls --all\n+ echo waiting\n+ exit 1"), None),
            (String::new(), None),
        ] {
            assert_eq!(helm_error(&log).as_deref(), expected, "{log}");
        }
    }
}
