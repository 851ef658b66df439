//! Why something did not succeed, and what it takes for that to end.

use std::fmt::Display;
use std::time::Duration;

use super::{Concern, Note, StatusReason};
use crate::redact::Redactor;
use crate::text::brief;

const LONGEST_MESSAGE: usize = 1500;

pub type Result<T, E = Failure> = std::result::Result<T, E>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RetryClass {
    /// Nothing is wrong: something else has to happen first.
    Waiting,
    /// The API server did not answer.
    Outage,
    /// Trying again may help.
    Retry,
    /// These inputs were refused. A change in the cluster might still help.
    Refused,
    /// Only an edit helps.
    Invalid,
}

impl RetryClass {
    /// The pause after `failures` earlier failures in a row. It doubles up to a limit, with jitter.
    pub fn delay(self, failures: u32) -> Duration {
        let (first_millis, limit_seconds) = match self {
            RetryClass::Waiting => (100, 30),
            RetryClass::Outage => (100, 5),
            RetryClass::Retry => (250, 30),
            RetryClass::Refused => (1000, 300),
            RetryClass::Invalid => (120_000, 1800),
        };
        let full =
            Duration::from_millis(first_millis << failures.min(24)).min(Duration::from_secs(limit_seconds));
        full.mul_f64(0.8 + fastrand::f64() * 0.2)
    }
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub retry_class: RetryClass,
    /// The reason of the Ready condition.
    pub reason: StatusReason,
    pub message: String,
    pub concern: Option<Concern>,
    pub problems: Vec<Note>,
    /// The API paths of objects whose deletion has to finish first.
    pub terminating: Vec<String>,
}

impl Failure {
    pub fn new(retry_class: RetryClass, reason: StatusReason, message: impl Display) -> Self {
        Self {
            retry_class,
            reason,
            message: message.to_string(),
            concern: None,
            problems: Vec::new(),
            terminating: Vec::new(),
        }
    }

    pub fn waiting(reason: StatusReason, message: impl Display) -> Self {
        Self::new(RetryClass::Waiting, reason, message)
    }

    pub fn retry(reason: StatusReason, message: impl Display) -> Self {
        Self::new(RetryClass::Retry, reason, message)
    }

    pub fn outage(message: impl Display) -> Self {
        Self::new(RetryClass::Outage, StatusReason::ClusterUnreachable, message)
    }

    pub fn invalid(reason: StatusReason, message: impl Display) -> Self {
        Self::new(RetryClass::Invalid, reason, message)
    }

    /// About several objects. The message names the first few.
    pub fn of_objects(retry_class: RetryClass, reason: StatusReason, problems: Vec<Note>) -> Self {
        const NAMED: usize = 3;
        let mut parts: Vec<_> = problems.iter().take(NAMED).map(Note::to_string).collect();
        if problems.len() > NAMED {
            parts.push(format!("and {} more", problems.len() - NAMED));
        }
        Self { problems, ..Self::new(retry_class, reason, parts.join("; ")) }
    }

    pub fn about(self, concern: Concern) -> Self {
        Self { concern: Some(concern), ..self }
    }

    /// As a note on the object that failed.
    pub fn note_on(&self, object: impl Display) -> Note {
        Note { concern: self.concern, ..Note::new(object, self) }
    }

    /// Says which step failed.
    pub fn during(mut self, step: impl Display) -> Self {
        self.message = format!("{step}: {}", self.message);
        self
    }

    /// Masks what helm or the API server quoted, and makes one short line of it.
    pub fn redacted(mut self, redactor: &Redactor) -> Self {
        let clean = |text: &mut String| {
            *text = brief(
                &redactor.redact(text).split_whitespace().collect::<Vec<_>>().join(" "),
                LONGEST_MESSAGE,
            );
        };
        clean(&mut self.message);
        self.problems.iter_mut().for_each(|problem| clean(&mut problem.message));
        self
    }

    pub fn is_permanent(&self) -> bool {
        matches!(self.retry_class, RetryClass::Refused | RetryClass::Invalid)
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::retry(StatusReason::HelmNotStarted, format!("cannot prepare or start helm: {error}"))
    }
}
