//! What a release should be: a HelmChart with everything that it refers to read in.

use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::access::Access;
use super::package::Order;
use super::provenance::Provenance;
use super::source::Source;
use super::spec::{FailurePolicy, OnFailure, ServerSide};
use super::values::Values;
use crate::digest::{Checksum, Digest};
use crate::patch::Patch;
use crate::runtime::Result;

/// What the annotations of a HelmChart allow to be done to its objects.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Allowances {
    pub replace: Option<bool>,
    pub data_loss: bool,
    /// JSON pointers.
    pub ignore: Vec<String>,
}

impl Allowances {
    pub fn are_none(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Policy {
    pub failure_policy: FailurePolicy,
    pub on_failure: Option<OnFailure>,
    /// The operator asked for another try.
    pub retry_now: bool,
}

pub struct Wanted {
    pub source: Source,
    /// The content of a static archive, or why this node does not have the one in force.
    pub static_archive: Option<Result<Bytes>>,
    pub access: Access,
    /// The digest that the archive must have.
    pub pin: Option<Checksum>,
    pub values: Values,
    /// For what the chart renders, in order.
    pub patches: Vec<Patch>,
    /// Which of these inputs came from a Secret or an encrypted file.
    pub provenance: Provenance,
    /// Stands for the inputs, and labels each revision that is made from them.
    pub hash: String,
    /// The namespace of the HelmChart.
    pub declared_in: String,
    pub create_namespace: bool,
    pub take_ownership: bool,
    pub server_side: ServerSide,
    pub force_conflicts: bool,
    pub timeout: Duration,
    pub policy: Policy,
    pub allowances: Allowances,
    /// An upgrade waits if it would make a value lapse.
    pub holds_lapsed_values: bool,
    /// A new revision is rolled back unless it becomes healthy.
    pub needs_proof: bool,
    /// Why helm must not run at these inputs: a file says something else.
    pub staleness: Option<String>,
    /// Objects of protected kinds may be deleted.
    pub prune_protected: bool,
    /// A revision that someone else made on top of ours is to be undone.
    pub undo_foreign_revisions: bool,
}

impl Wanted {
    /// Sets `hash` from what decides the content of a release, and from nothing that only says how to get
    /// there. `values` leaves out the Secrets whose updates are ignored.
    pub fn seal(&mut self, values: &Values) {
        let manner = (self.take_ownership, self.server_side, self.force_conflicts);
        self.hash = Digest::of_json(&(&self.source, values, manner)).to_string();
        if let Some(pin) = self.pin {
            self.hash = Digest::of_json(&(&self.hash, pin)).to_string();
        }
        if !self.patches.is_empty() {
            let patches: Vec<_> = self.patches.iter().map(|patch| patch.digest).collect();
            self.hash = Digest::of_json(&(&self.hash, patches)).to_string();
        }
        if let Some(Ok(archive)) = &self.static_archive {
            self.hash = format!("{}-{}", self.hash, Digest::of(archive).suffix());
        }
    }

    /// A node that lacks a static archive, and knows of none in force, accepts a release made from any.
    pub fn has_hash(&self, hash: &str) -> bool {
        hash == self.hash || (matches!(self.static_archive, Some(Err(_))) && hash.starts_with(&self.hash))
    }

    /// The archive, unless it has to be fetched.
    pub fn local_archive(&self) -> Result<Option<Bytes>> {
        match &self.source {
            Source::Content(content) => Ok(Some(content.clone())),
            _ => self.static_archive.clone().transpose(),
        }
    }

    pub fn order(&self) -> Order<'_> {
        Order { source: &self.source, access: &self.access, pin: self.pin, timeout: self.timeout }
    }
}
