//! The Status bodies of failed requests, in the real server's words.

use std::fmt::Display;

use serde_json::{Value, json};

use super::kinds::Kind;

#[derive(Debug)]
pub struct Refusal {
    pub code: u16,
    reason: &'static str,
    message: String,
    details: Value,
}

/// One fault of an invalid object.
pub struct Cause {
    reason: &'static str,
    field: String,
    message: String,
}

impl Cause {
    pub fn invalid(field: impl Into<String>, value: &Value, why: &str) -> Self {
        let message = format!("Invalid value: {value}: {why}");
        Self { reason: "FieldValueInvalid", field: field.into(), message }
    }

    pub fn immutable(field: &str, value: &Value) -> Self {
        Self::invalid(field, value, "field is immutable")
    }

    pub fn forbidden(field: &str, why: &str) -> Self {
        Self { reason: "FieldValueForbidden", field: field.into(), message: format!("Forbidden: {why}") }
    }

    pub fn required(field: String) -> Self {
        Self { reason: "FieldValueRequired", field, message: "Required value".into() }
    }

    pub fn unsupported(field: String, value: &Value, supported: &[Value]) -> Self {
        let supported = supported.iter().map(Value::to_string).collect::<Vec<_>>().join(", ");
        let message = format!("Unsupported value: {value}: supported values: {supported}");
        Self { reason: "FieldValueNotSupported", field, message }
    }
}

impl Refusal {
    pub fn new(code: u16, reason: &'static str, message: impl Display) -> Self {
        Self { code, reason, message: message.to_string(), details: Value::Null }
    }

    fn about(mut self, kind: &Kind, name: &str) -> Self {
        self.details = details(&kind.group, &kind.plural, name);
        self
    }

    pub fn naming_resource(mut self, kind: &Kind) -> Self {
        self.details["kind"] = kind.plural.as_str().into();
        self
    }

    pub fn because(mut self, reason: &str, field: &str, message: &str) -> Self {
        let cause = json!({"reason": reason, "field": field, "message": message});
        match &mut self.details["causes"] {
            Value::Array(causes) => causes.push(cause),
            none => *none = json!([cause]),
        }
        self
    }

    /// For a path that is not served. Unlike `not_found`, it names no object.
    pub fn no_such_path() -> Self {
        Self::new(404, "NotFound", "the server could not find the requested resource")
    }

    pub fn method_not_allowed() -> Self {
        Self::new(405, "MethodNotAllowed", "the server does not allow this method on the requested resource")
    }

    pub fn bad_request(why: impl Display) -> Self {
        Self::new(400, "BadRequest", why)
    }

    pub fn expired(asked: u64, oldest: u64) -> Self {
        Self::new(410, "Expired", format!("too old resource version: {asked} ({oldest})"))
    }

    pub fn not_found(kind: &Kind, name: &str) -> Self {
        Self::new(404, "NotFound", format!("{} \"{name}\" not found", kind.resource())).about(kind, name)
    }

    pub fn already_exists(kind: &Kind, name: &str, is_terminating: bool) -> Self {
        let lead = if is_terminating { "object is being deleted: " } else { "" };
        let message = format!("{lead}{} \"{name}\" already exists", kind.resource());
        Self::new(409, "AlreadyExists", message).about(kind, name)
    }

    pub fn conflict(kind: &Kind, name: &str, why: impl Display) -> Self {
        let message = format!("Operation cannot be fulfilled on {} \"{name}\": {why}", kind.resource());
        Self::new(409, "Conflict", message).about(kind, name)
    }

    /// Unlike other conflicts, it names the kind and not the resource.
    pub fn precondition_failed(kind: &Kind, name: &str, why: &str) -> Self {
        let message =
            format!("Operation cannot be fulfilled on {} \"{name}\": {why}", kind.qualified(&kind.name));
        Self { code: 409, reason: "Conflict", message, details: details(&kind.group, &kind.name, name) }
    }

    pub fn forbidden(kind: &Kind, name: &str, why: &str) -> Self {
        let message = format!("{} \"{name}\" is forbidden: {why}", kind.resource());
        Self::new(403, "Forbidden", message).about(kind, name)
    }

    pub fn invalid(kind: &Kind, name: &str, causes: &[Cause]) -> Self {
        let faults: Vec<_> = causes.iter().map(|it| format!("{}: {}", it.field, it.message)).collect();
        let faults = if faults.len() == 1 { faults.concat() } else { format!("[{}]", faults.join(", ")) };
        let message = format!("{} \"{name}\" is invalid: {faults}", kind.qualified(&kind.name));
        let refusal =
            Self { code: 422, reason: "Invalid", message, details: details(&kind.group, &kind.name, name) };
        causes.iter().fold(refusal, |refusal, it| refusal.because(it.reason, &it.field, &it.message))
    }

    pub fn status(&self) -> Value {
        let mut status = json!({"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure",
            "message": self.message, "code": self.code});
        if !self.reason.is_empty() {
            status["reason"] = self.reason.into();
        }
        super::put(&mut status, "details", &self.details);
        status
    }
}

pub fn details(group: &str, kind: &str, name: &str) -> Value {
    let mut details = json!({"name": name, "kind": kind});
    if !group.is_empty() {
        details["group"] = group.into();
    }
    details
}
