//! What the rules need to know of the cluster.

use manifestd_manifest::ObjectId;

use crate::Owner;

/// What counts of a live object. The default is one that does not exist.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct LiveFacts {
    pub exists: bool,
    /// It is the object that the owner wrote.
    pub is_the_same: bool,
    pub signer: Signer,
    pub is_borrowed: bool,
    /// It carries the marks of some release.
    pub is_in_a_release: bool,
    /// What its deletion waits for, if that has begun.
    pub terminating: Option<String>,
    /// Whether its annotations allow deleting it, or forbid that.
    pub prune: Option<bool>,
    /// Why its annotations cannot be understood.
    pub unclear: Option<String>,
    /// The group and kind that a CRD defines.
    pub defines: Option<(String, String)>,
}

impl LiveFacts {
    /// An object as its owner wrote it, with no annotation on pruning.
    pub fn as_written() -> Self {
        Self { exists: true, is_the_same: true, signer: Signer::Owner, ..Self::default() }
    }
}

/// Whose marks it carries, of owners of the same kind.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Signer {
    #[default]
    Nobody,
    Owner,
    Other(String),
}

/// What has to be gone before an owner is removed as a whole. Each was found in the cluster.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct GoesFirst {
    /// An object on its way out, of an owner that depends on this one.
    pub dependent: Option<(Owner, ObjectId)>,
    /// A resource of one of its CRDs that is on its way out, and has a finalizer.
    pub resource: Option<ObjectId>,
    /// The groups and kinds of those CRDs.
    pub kinds: Vec<(String, String)>,
}

impl GoesFirst {
    /// Whether `id` is a resource of the owner's own CRDs. Those go first.
    pub fn is_resource(&self, id: &ObjectId) -> bool {
        self.kinds.iter().any(|(group, kind)| **group == *id.group && **kind == *id.kind)
    }
}
