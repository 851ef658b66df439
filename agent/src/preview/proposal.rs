//! The change that `diff` and `preflight` are asked about.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::shipped::{Shipped, VendorRelease};
use crate::manifest::RelPath;
use crate::site::source::Directory;

/// A file as a client has read it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Draft {
    /// Absolute, on the client's side.
    pub path: String,
    /// The path that it gets in the directory if it matches no addon.
    pub name: String,
    /// In base64.
    pub content: String,
}

/// By default, no change.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Proposal {
    pub drafts: Vec<Draft>,
    /// The drafts are the whole manifests directory.
    pub tree: Option<Tree>,
    /// Why the client cannot read some of its files, by their names.
    pub unreadable: BTreeMap<String, String>,
    /// In place of the vendor layers. With none, they stay.
    pub releases: Vec<VendorRelease>,
    /// Laid over the operator's static directory.
    pub archives: Vec<Shipped>,
    /// Laid over the daemon's own.
    pub vars: BTreeMap<String, String>,
    /// The objects of removed files are deleted, whatever `--on-file-removal` says.
    pub prunes_removed: bool,
    /// The text of a key file, for drafts that the daemon has no key for.
    pub keys: Option<String>,
    /// The tree also takes the place of files that only other nodes have.
    #[serde(skip)]
    pub is_for_all_nodes: bool,
    /// The agent's own vendor layers are part of the change, as it has never applied them.
    #[serde(skip)]
    pub has_new_vendors: bool,
}

impl Proposal {
    /// Whether it has more than files and releases. A daemon of version 0.3 would pass over the rest in silence.
    pub fn changes_settings(&self) -> bool {
        !self.archives.is_empty() || !self.vars.is_empty() || self.prunes_removed
    }
}

impl std::fmt::Debug for Proposal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Proposal")
    }
}

#[derive(Serialize, Deserialize)]
pub struct Tree {
    pub directory: Directory,
    /// Of all its files, also those that the client cannot read.
    pub names: BTreeSet<RelPath>,
}
