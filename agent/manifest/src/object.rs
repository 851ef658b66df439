//! One Kubernetes object as a file declares it.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::kinds::{self, GroupKind};
use super::{Directives, Secrets};
use crate::digest::Digest;

/// A place in a file, counted from 1.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

impl Position {
    pub const START: Self = Self { line: 1, column: 1 };

    /// Where one stands after reading `text` from here.
    pub(super) fn after(self, text: &str) -> Self {
        match text.rsplit_once('\n') {
            Some((before, last)) => Self {
                line: self.line + 1 + before.bytes().filter(|&byte| byte == b'\n').count(),
                column: 1 + last.chars().count(),
            },
            None => Self { line: self.line, column: self.column + text.chars().count() },
        }
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.line, self.column)
    }
}

/// A declared object. The body is compact JSON, a tenth of the size of a parsed tree.
#[derive(Debug, Clone)]
pub struct Object {
    pub api_version: Arc<str>,
    pub kind: Arc<str>,
    /// As written. Only discovery can tell whether it counts.
    pub namespace: Option<Arc<str>>,
    pub name: Arc<str>,
    pub position: Position,
    pub directives: Arc<Directives>,
    /// Of `json`. Salted, if it has `secrets`.
    pub digest: Digest,
    /// With sorted keys, and without the fields that a server fills in.
    pub json: Box<str>,
    /// Some of its values come from an encrypted file.
    pub secrets: Option<Arc<Secrets>>,
}

impl Object {
    /// Empty for the core group.
    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    pub fn is(&self, GroupKind { group, kind }: GroupKind) -> bool {
        &*self.kind == kind && self.group() == group
    }

    /// Where it lands if its kind is namespaced.
    pub fn namespace_or_default(&self) -> &str {
        self.namespace.as_deref().unwrap_or("default")
    }

    /// Says that it holds these values, besides those that it is known to hold.
    pub fn conceal(&mut self, secrets: &Arc<Secrets>) {
        let all = self.secrets.as_ref().map_or_else(|| secrets.clone(), |own| own.joined(secrets).into());
        if self.is(kinds::HELM_CHART) || self.is(kinds::HELM_CHART_CONFIG) {
            let mut chart = self.value();
            all.mark_in(&mut chart);
            self.json = chart.to_string().into();
        }
        (self.digest, self.secrets) = (all.digest(&self.json), Some(all));
    }

    /// Conceals the fields that `secrets` went into, if there are any. See [`Secrets::found_in`].
    pub(super) fn conceal_where_found(&mut self, secrets: &Secrets, shortest: usize) {
        if let Some(found) = secrets.found_in(&self.value(), shortest) {
            self.conceal(&found.into());
        }
    }

    /// Drops its own copy of what is the same in `other`. The objects of a file are much alike.
    pub(super) fn share_with(&mut self, other: &Self) {
        fn share<T: PartialEq + Clone>(own: &mut T, other: &T) {
            (own == other).then(|| own.clone_from(other));
        }
        share(&mut self.api_version, &other.api_version);
        share(&mut self.kind, &other.kind);
        share(&mut self.namespace, &other.namespace);
        share(&mut self.directives, &other.directives);
    }

    pub fn value(&self) -> Value {
        // The text came out of serde_json, at a depth that it reads back.
        serde_json::from_str(&self.json).unwrap_or_default()
    }
}
