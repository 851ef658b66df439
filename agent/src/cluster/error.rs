//! What a request to the API server can end in.

use serde::Deserialize;

use crate::runtime::{Failure, StatusReason};

#[derive(Debug, Clone, thiserror::Error)]
pub enum ApiError {
    /// No answer came. The request may or may not have been carried out.
    #[error("the API server is unreachable: {0}")]
    Unreachable(String),
    /// The message can quote the request: pass it through a `Redactor` if that held secrets.
    #[error("{}", .0.message)]
    Refused(Box<Refusal>),
}

/// The server's account of a refusal.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Refusal {
    pub code: u16,
    pub reason: String,
    pub message: String,
    pub details: Details,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Details {
    pub kind: String,
    pub name: String,
    pub causes: Vec<Cause>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Cause {
    pub reason: String,
    pub field: String,
    pub message: String,
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        if error.code().is_none_or(|code| matches!(code, 401 | 429 | 500..)) {
            Self::outage(error)
        } else {
            Self::retry(StatusReason::ApiError, error)
        }
    }
}

impl ApiError {
    pub(super) fn from_response(code: http::StatusCode, body: &[u8]) -> Self {
        let mut status: Refusal = serde_json::from_slice(body).unwrap_or_default();
        status.code = code.as_u16();
        if status.message.is_empty() {
            let text = crate::text::brief(String::from_utf8_lossy(body).trim(), 200);
            status.message = format!("the API server answered {code}: {text}");
        }
        Self::Refused(Box::new(status))
    }

    pub fn status(&self) -> Option<&Refusal> {
        match self {
            Self::Refused(status) => Some(status),
            Self::Unreachable(_) => None,
        }
    }

    pub fn code(&self) -> Option<u16> {
        self.status().map(|status| status.code)
    }

    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    /// A failed precondition, or a name that is taken.
    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    /// The namespace that the request needs and that is missing or being deleted.
    pub fn missing_namespace(&self) -> bool {
        self.status().is_some_and(|status| {
            (status.code == 404 && status.details.kind == "namespaces")
                || status.details.causes.iter().any(|cause| cause.reason == "NamespaceTerminating")
        })
    }

    /// Whether a create might pass without its `resourceVersion`. No code or wording is agreed on for that.
    pub(super) fn may_be_about_a_version(&self) -> bool {
        self.status().is_some_and(|status| match status.code {
            400 | 403 | 422 => !self.missing_namespace(),
            500 => status.message.to_lowercase().replace(' ', "").contains("resourceversion"),
            _ => false,
        })
    }

    /// Whether the same request can never succeed.
    pub fn is_permanent(&self) -> bool {
        let Some(status) = self.status() else { return false };
        let says = |text| status.message.contains(text);
        // Admission can change its mind, and another object can free an address.
        if says("admission webhook") || says("ValidatingAdmissionPolicy") || says("already allocated") {
            return false;
        }
        // Server-side apply reports an unknown field, a wrong type, a duplicate key and an oversized
        // object as internal errors.
        matches!(status.code, 400 | 405 | 413 | 415 | 422)
            || says("failed to create typed patch object")
            || says("request is too large")
            || says("larger than max")
            || (status.code == 500 && (says("illegal base64 data") || says("quantities must match")))
            || (status.code == 500 && says("unable to parse") && says("quantity"))
            || (status.code == 500 && (says("failed to convert new object") || says("cannot unmarshal")))
    }
}
