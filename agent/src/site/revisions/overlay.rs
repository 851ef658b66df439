//! A revision that is in force in place of what the directories hold. Pure.
//!
//! It lies over them path by path, for as long as the disk has at a path what it had when the revision was put in
//! force. So a file that is edited applies alone, and a copy that has come halfway changes nothing.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Part, RevisionId};
use crate::digest::Checksum;
use crate::manifest::RelPath;
use crate::site::source::LayerId;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Why {
    /// Its files are being copied in.
    Deploy,
    Rollback,
}

/// What a layer's directory has at a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnDisk {
    Nothing,
    Bytes(Checksum),
    /// It cannot be read, or is being written.
    Unknown,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Overlay {
    pub revision: RevisionId,
    pub why: Why,
    /// The revision's, if they are not those of the flags.
    pub vars: Option<BTreeMap<String, String>>,
    /// By layer and path. Only where the revision differs from the disk.
    pub files: Vec<((LayerId, RelPath), Cover)>,
    /// The `.skip` marks in which it differs, and whether the revision has each.
    pub marks: Vec<(LayerId, String, bool)>,
    /// Those of them that the copy of an undone deploy has yet to change on the disk.
    #[serde(default)]
    pub coming_marks: Vec<(LayerId, String)>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cover {
    /// What is set aside.
    pub over: Vec<OnDisk>,
    /// `None` if the revision has no such file.
    pub instead: Option<Part>,
    /// It is part of a kustomization that a deploy is copying. Half of that can look like anything, so it sets aside
    /// whatever the disk has.
    #[serde(default)]
    pub is_sealed: bool,
}

impl Cover {
    pub fn hides(&self, on_disk: OnDisk) -> bool {
        self.is_sealed || on_disk == OnDisk::Unknown || self.over.contains(&on_disk)
    }

    /// What the disk has once it has caught up.
    pub fn goal(&self) -> OnDisk {
        self.instead.as_ref().map_or(OnDisk::Nothing, |part| OnDisk::Bytes(part.content))
    }
}
