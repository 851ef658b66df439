//! What the site says of each path.

use std::path::PathBuf;
use std::sync::Arc;

use tokio::time::Instant;

use super::file_revision::FileRevision;
use super::findings::PatchFinding;
use crate::manifest::{Mentions, ParseError, RelPath};
use crate::runtime::Note;
use crate::site::source::{Layer, Layout};

/// What a file holds right now.
#[derive(Debug, Clone, PartialEq)]
pub enum Condition {
    Good,
    /// No bytes, or only white space. It counts as removed.
    Empty,
    /// Still being written, or large and still being parsed.
    Unfinished,
    Broken(ParseError),
    Unreadable(String),
    /// A link that leads nowhere, and may stand for a folder of manifests.
    Dangling(String),
    /// Its content is good, but would go without a patch that is meant for it.
    Held(String),
}

#[derive(Debug, Clone)]
pub struct File {
    pub condition: Condition,
    pub layer: Arc<Layer>,
    /// The last good content. It stays in force in every condition but `Empty`.
    pub revision: Option<Arc<FileRevision>>,
    /// The names in a text that is not in force: one that is broken, unfinished, held or skipped.
    pub mentions: Option<Arc<Mentions>>,
    /// Since when it has been as it is.
    pub since: Instant,
    /// Until then it may be only the first part of what is being written.
    pub settles_at: Instant,
    /// A patch or a shadowing file is gone. It stays in force until the deploy is over, as it may be back by then.
    pub awaits_commit: bool,
    /// It was taken from the server, which no longer skips it. `revision` is then without patches.
    pub is_wanted_back: bool,
    pub shadows: Option<Shadowed>,
    /// What became of each of its patches.
    pub findings: Arc<[PatchFinding]>,
    pub notes: Vec<Note>,
}

impl File {
    /// Which patches touch its objects, and what its own patches match.
    pub fn account_of_patches(&self) -> Vec<Note> {
        const MOST: usize = 200;
        let matched = self.findings.iter().filter(|it| !it.matches.is_empty()).map(
            |PatchFinding { patch, matches, .. }| {
                let objects = matches.iter().map(|(file, object)| format!("{object} in {file}"));
                Note::new(patch, format!("matches {}", crate::text::some_of(objects, 10)))
            },
        );
        self.revision.iter().flat_map(|revision| revision.touches()).chain(matched).take(MOST).collect()
    }
}

/// The same path in the next lower layer that has it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Shadowed {
    pub file: PathBuf,
    /// Since the file above it was last edited.
    pub has_changed: bool,
}

/// What one look at the layers found.
pub struct Update {
    /// The files that changed, in order. `None` for one that is gone.
    pub files: Vec<(RelPath, Option<File>)>,
    pub layout: Arc<Layout>,
}
