//! What the site says of each path.

use std::path::PathBuf;
use std::sync::Arc;

use tokio::time::Instant;

use super::Original;
use super::disabling::Disabling;
use super::file_revision::FileRevision;
use super::findings::PatchFinding;
use crate::manifest::{Mentions, ParseError, RelPath};
use crate::runtime::Note;
use crate::site::source::{Layer, Layout};

/// What a file holds right now.
#[derive(Debug, Clone, PartialEq)]
pub enum Condition {
    Good,
    /// No bytes, or only white space. It counts as missing, and that is in doubt.
    Empty,
    /// Still being written, or large and still being parsed.
    Unfinished,
    Broken(ParseError),
    Unreadable(String),
    /// A link that leads nowhere, and may stand for a folder of manifests.
    Dangling(String),
    /// Its content is good, but would go without a patch that is meant for it.
    Held(String),
    /// Its content is good, and comes into force at the commit. With the reason.
    Uncommitted(&'static str),
}

#[derive(Debug, Clone)]
pub struct File {
    pub condition: Condition,
    pub layer: Arc<Layer>,
    /// The last good content. It stays in force in every condition but `Empty`.
    pub revision: Option<Arc<FileRevision>>,
    /// The names in a text that is not in force: one that is broken, unfinished, held or skipped.
    pub mentions: Option<Arc<Mentions>>,
    /// Its good content, while that is held.
    pub held: Option<Arc<Original>>,
    /// The file that holds that, as it cannot be read and seems to have a Patch for it.
    pub held_by: Option<RelPath>,
    /// Since when it has been as it is.
    pub since: Instant,
    /// Until then it may be only the first part of what is being written.
    pub settles_at: Instant,
    /// The commit is going to change what is in force: something that it has is gone, or something new waits.
    pub awaits_commit: bool,
    /// The site has gone back to an earlier revision, which has another file at this path than the disk.
    pub is_gone_back: bool,
    /// It was taken from the server, which no longer skips it. `revision` is then without patches.
    pub is_wanted_back: bool,
    pub shadows: Option<Shadowed>,
    /// What became of each of its patches.
    pub findings: Arc<[PatchFinding]>,
    pub notes: Vec<Note>,
}

impl File {
    /// An edit of a patch file is no news to the files that it leaves as they were.
    pub(super) fn differs_from(&self, old: &Self) -> bool {
        let from_store = |file: &Self| file.revision.as_ref().map(|revision| revision.is_from_store);
        let flags = |it: &Self| (it.awaits_commit, it.is_gone_back, it.is_wanted_back, from_store(it));
        (old.settles_at > Instant::now() && old.settles_at != self.settles_at)
            || !FileRevision::are_alike(&old.revision, &self.revision)
            || (old.since, flags(old)) != (self.since, flags(self))
            || (&old.condition, &old.layer, &old.shadows) != (&self.condition, &self.layer, &self.shadows)
            || (&old.findings, &old.notes) != (&self.findings, &self.notes)
    }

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
    pub disabling: Arc<Disabling>,
    /// Some file has lost an object, or changed the inputs of a chart.
    pub may_drop_objects: bool,
}
