//! The stored static archives that are in force in place of those on the disk. `site/archives.rs` sets them.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};

use crate::digest::Checksum;
use crate::subject::ChartName;

#[derive(Clone, Default)]
pub(crate) struct ArchiveCovers(Arc<Mutex<Vec<ArchiveCover>>>);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct ArchiveCover {
    /// Below the static directories.
    pub path: String,
    /// What is set aside. Any other archive at that path is a new change, and counts.
    pub over: Vec<Checksum>,
    pub instead: Checksum,
    /// `None` if it is the site's.
    pub of_file: Option<FileRollback>,
    /// `None` if the stored copy is damaged.
    #[serde(skip)]
    pub bytes: Option<Bytes>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct FileRollback {
    pub addon: String,
    /// The content that it is rolled back to.
    pub content: Checksum,
    /// Another file's chart may name the same archive, and does not go back.
    pub charts: BTreeSet<ChartName>,
}

impl ArchiveCovers {
    pub fn lock(&self) -> MutexGuard<'_, Vec<ArchiveCover>> {
        self.0.lock()
    }
}

impl std::fmt::Debug for ArchiveCovers {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("ArchiveCovers")
    }
}
