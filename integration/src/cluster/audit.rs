//! What the API server's audit log says of the agents' requests.

use std::path::Path;

use jiff::Timestamp;
use serde_json::{Value, json};

/// One request by an agent, or by the helm that it ran.
#[derive(Debug, Clone)]
pub struct Audited {
    pub user: String,
    /// `get`, `list`, `watch`, `create`, `update`, `patch`, `delete` or `deletecollection`.
    pub verb: String,
    pub uri: String,
    /// The plural, such as `configmaps`; empty for discovery.
    pub resource: String,
    pub namespace: String,
    pub name: String,
    pub status: u64,
    /// When the server got it.
    pub time: Timestamp,
}

impl Audited {
    /// Whether it asks for a change. Dry runs and Leases do not count.
    pub fn is_write(&self) -> bool {
        !["get", "list", "watch"].contains(&self.verb.as_str())
            && self.resource != "leases"
            && !self.uri.contains("dryRun=")
    }

    /// When its cause arose. An event is sent a while after that, and its name ends with the time.
    pub fn cause_time(&self) -> Timestamp {
        let digits = self.name.rsplit('.').next().filter(|_| self.resource == "events");
        let nanoseconds = digits.and_then(|digits| i128::from_str_radix(digits, 16).ok());
        nanoseconds.and_then(|it| Timestamp::from_nanosecond(it).ok()).unwrap_or(self.time)
    }
}

/// The group of all users whose requests are recorded.
pub(super) const GROUP: &str = "audited";

pub(super) fn policy() -> Value {
    json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        // A watch is recorded once, when it starts, so that the log only ever grows at its end.
        "rules": [
            {"level": "Metadata", "userGroups": [GROUP], "verbs": ["watch"], "omitStages": ["ResponseComplete"]},
            {"level": "Metadata", "userGroups": [GROUP]},
        ],
    })
}

pub(super) fn read(log: &Path) -> Vec<Audited> {
    let log = crate::process::read_log(log);
    let entries = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    entries
        .map(|entry| {
            let text =
                |pointer| entry.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned();
            Audited {
                user: text("/user/username"),
                verb: text("/verb"),
                uri: text("/requestURI"),
                resource: text("/objectRef/resource"),
                namespace: text("/objectRef/namespace"),
                name: text("/objectRef/name"),
                time: text("/requestReceivedTimestamp").parse().expect("an audit entry without a time"),
                status: entry["responseStatus"]["code"].as_u64().unwrap_or_default(),
            }
        })
        .collect()
}
