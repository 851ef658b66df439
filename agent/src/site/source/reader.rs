//! What a scanner hands to the next stage.

use std::sync::Arc;

use tokio::time::Instant;

use super::directory::Directory;
use crate::manifest::RelPath;

/// What was found at a path.
pub enum Content {
    /// A file that was written in place may yet be appended to, until `settles_at`.
    Whole {
        bytes: Vec<u8>,
        settles_at: Instant,
        is_skipped: bool,
    },
    /// It is still being written.
    Partial(Vec<u8>),
    Unreadable(String),
    /// A link that leads nowhere, and may stand for a folder of manifests.
    Dangling(String),
}

/// The next stage. It is called on the thread that follows the directory.
pub trait Reader: Send + 'static {
    /// `None` for a file that is gone.
    fn changed(&mut self, path: RelPath, content: Option<Content>);
    /// Ends a batch of changes. The first batch has every file.
    fn publish(&mut self, directory: Arc<Directory>);
    /// The files to hand over again though they have not changed. `None` if there is no point in asking again soon.
    fn retries(&mut self) -> Option<Vec<RelPath>> {
        None
    }
}
