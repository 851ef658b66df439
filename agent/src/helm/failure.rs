//! Why a chart is not Ready.

use std::fmt::Display;

use crate::board::Note;
use crate::cluster::ApiError;
use crate::redact::Redactor;
use crate::text::brief;

const LONGEST_MESSAGE: usize = 1500;

pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// What it takes for a failure to end.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outlook {
    /// Nothing is wrong: something else has to happen first.
    Waiting,
    /// The API server did not answer.
    Outage,
    /// Trying again may help.
    Retry,
    /// Helm or the cluster refused these inputs. A change in the cluster might still help.
    Refused,
    /// Only an edit helps.
    Invalid,
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub outlook: Outlook,
    /// The reason of the Ready condition.
    pub reason: &'static str,
    pub message: String,
    pub problems: Vec<Note>,
    /// The API paths of objects whose deletion has to finish first.
    pub terminating: Vec<String>,
}

impl Failure {
    pub fn new(outlook: Outlook, reason: &'static str, message: impl Display) -> Self {
        Self { outlook, reason, message: message.to_string(), problems: Vec::new(), terminating: Vec::new() }
    }

    pub fn waiting(reason: &'static str, message: impl Display) -> Self {
        Self::new(Outlook::Waiting, reason, message)
    }

    pub fn retry(reason: &'static str, message: impl Display) -> Self {
        Self::new(Outlook::Retry, reason, message)
    }

    pub fn invalid(reason: &'static str, message: impl Display) -> Self {
        Self::new(Outlook::Invalid, reason, message)
    }

    /// About several objects. The message names the first few.
    pub fn of_objects(outlook: Outlook, reason: &'static str, problems: Vec<Note>) -> Self {
        const NAMED: usize = 3;
        let mut parts: Vec<_> = problems.iter().take(NAMED).map(Note::to_string).collect();
        if problems.len() > NAMED {
            parts.push(format!("and {} more", problems.len() - NAMED));
        }
        Self { problems, ..Self::new(outlook, reason, parts.join("; ")) }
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
        matches!(self.outlook, Outlook::Refused | Outlook::Invalid)
    }
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        if error.code().is_none_or(|code| matches!(code, 401 | 429 | 500..)) {
            Self::new(Outlook::Outage, "ClusterUnreachable", error)
        } else {
            Self::retry("ApiError", error)
        }
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::retry("HelmNotStarted", format!("cannot prepare or start helm: {error}"))
    }
}
