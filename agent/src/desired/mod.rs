//! From bytes to what each addon should be. Knows no cluster.

mod revision;
mod stage;

use std::sync::Arc;

use tokio::time::Instant;

pub use revision::Revision;
pub use stage::Stage;

use crate::manifest::{Mentions, ParseError};
use crate::owner::RelPath;
use crate::source::Directory;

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
}

#[derive(Debug, Clone)]
pub struct File {
    pub condition: Condition,
    /// The last good content. It stays in force while the file is unfinished, broken or unreadable.
    pub revision: Option<Arc<Revision>>,
    /// The names in a text that is not in force: one that is broken, unfinished or skipped.
    pub mentions: Option<Arc<Mentions>>,
    /// Since when it has been as it is.
    pub since: Instant,
    /// Until then it may be only the first part of what is being written.
    pub settles_at: Instant,
}

/// What one look at the directory found.
pub struct Update {
    /// The files that changed, in order. `None` for one that is gone.
    pub files: Vec<(RelPath, Option<File>)>,
    pub directory: Arc<Directory>,
}
