//! Why an object is not applied, and when to try again.

use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use crate::cluster::{ApiError, ObjectId};
use crate::digest::Digest;
use crate::manifest::{Object, removed_api};
use crate::queue::Backoff;
use crate::redact::Redactor;
use crate::text::brief;

/// From the mildest to the gravest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// It lacks something that may yet appear.
    Waiting,
    /// The same request can never succeed.
    Permanent,
    /// The server is in trouble.
    Outage,
    /// The server refused, and may change its mind.
    Refused,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fault {
    pub severity: Severity,
    pub message: String,
}

impl Fault {
    pub fn new(severity: Severity, message: impl AsRef<str>) -> Self {
        Self { severity, message: brief(message.as_ref(), 900) }
    }

    pub fn unserved(object: &Object) -> Self {
        let (api_version, kind) = (&object.api_version, &object.kind);
        match removed_api(api_version, kind) {
            Some(removed) => Self::new(Severity::Permanent, format!("{api_version} {kind}: {removed}")),
            None => Self::new(
                Severity::Waiting,
                format!(
                    "the cluster serves no kind {kind} in {api_version}; install its CRD, or correct kind and apiVersion"
                ),
            ),
        }
    }

    /// `body` is what was sent: the server may quote it.
    pub fn of_request(error: &ApiError, id: &ObjectId, body: &Value) -> Self {
        if error.missing_namespace() {
            let namespace = id.namespace.as_deref().unwrap_or_default();
            let state = if error.is_not_found() {
                "does not exist; declare it in a file"
            } else {
                "is being deleted"
            };
            return Self::new(Severity::Waiting, format!("the namespace {namespace} {state}"));
        }
        let text = error.to_string();
        let plain = text
            .strip_prefix("failed to create typed patch object (")
            .and_then(|rest| rest.split_once("): "));
        let text = Redactor::for_object(body).redact(plain.map_or(&text, |(_, cause)| cause));
        match error.code() {
            _ if error.is_permanent() => Self::new(Severity::Permanent, format!("{text}; correct the file")),
            Some(404) => Self::new(Severity::Waiting, format!("its kind is not served: {text}")),
            Some(400 | 403 | 422) => Self::new(Severity::Refused, text),
            _ => Self::new(Severity::Outage, text),
        }
    }

    fn backoff(&self) -> Backoff {
        let (first, limit) = match self.severity {
            Severity::Waiting => (100, 30_000),
            Severity::Outage => (250, 8_000),
            Severity::Refused => (250, 30_000),
            Severity::Permanent => (120_000, 1_800_000),
        };
        Backoff { first: Duration::from_millis(first), limit: Duration::from_millis(limit) }
    }
}

/// The failures of one object in a row.
#[derive(Debug)]
pub struct Trouble {
    pub fault: Fault,
    /// Of the content that failed. Other content is tried at once.
    pub digest: Digest,
    pub attempts: u32,
    pub retry_at: Instant,
}

impl Trouble {
    pub fn after(earlier: Option<&Self>, fault: Fault, digest: Digest) -> Self {
        let same =
            earlier.filter(|earlier| earlier.digest == digest && earlier.fault.severity == fault.severity);
        let attempts = same.map_or(0, |earlier| earlier.attempts);
        Self {
            retry_at: Instant::now() + fault.backoff().delay(attempts),
            fault,
            digest,
            attempts: attempts.saturating_add(1),
        }
    }
}
