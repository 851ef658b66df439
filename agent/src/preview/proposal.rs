//! What `diff` asks about.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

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

/// What `diff` asks about.
#[derive(Default, Serialize, Deserialize)]
pub struct Proposal {
    pub drafts: Vec<Draft>,
    /// The drafts are the whole manifests directory.
    pub tree: Option<Tree>,
    /// The text of a key file, for drafts that the daemon has no key for.
    pub keys: Option<String>,
    /// The tree also takes the place of files that only other nodes have.
    #[serde(skip)]
    pub is_for_all_nodes: bool,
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
