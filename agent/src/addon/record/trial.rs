//! The marks that put a file's change on trial. They are in its ledger, so they hold its drops on every server.

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::manifest::RelPath;
use crate::ownership::TrialKind;

/// Says that a file is part of a change that has not passed its trial.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TrialMark {
    pub kind: TrialKind,
    /// The same for all files of one change, on all servers. A vendor's upgrade has none until it is committed, as its
    /// files may be arriving one by one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub change: Option<String>,
    /// The node that brought the change.
    pub node: String,
}

/// What the judge of trials makes of a file's marks. It is void if the file has changed since the judge looked.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Ruling {
    pub winner: Option<String>,
    pub before: Vec<TrialMark>,
    pub after: Vec<TrialMark>,
}

/// A file on trial, as the judge sees it.
pub struct MarkedFile {
    pub path: RelPath,
    pub marks: Vec<TrialMark>,
    pub winner: Option<String>,
    /// When the file or its absence was last news here.
    pub changed: Option<Instant>,
    /// This node has the file, or had it.
    pub has_own_copy: bool,
}
