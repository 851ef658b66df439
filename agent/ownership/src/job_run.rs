//! The record of a Job that Kubernetes removes once it has ended.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct JobRun {
    /// `None` until the Job has been seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid: Option<Arc<str>>,
    pub outcome: JobOutcome,
    /// Of a failure, such as `BackoffLimitExceeded`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum JobOutcome {
    Complete,
    Failed,
    /// It was started, and has not been seen to end.
    #[default]
    #[serde(other)]
    Started,
}

impl JobRun {
    pub fn started(uid: Option<Arc<str>>) -> Self {
        Self { uid, ..Self::default() }
    }

    pub fn has_ended(&self) -> bool {
        self.outcome != JobOutcome::Started
    }
}
