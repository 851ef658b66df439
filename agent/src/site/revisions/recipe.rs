//! What a file's patched content was made of.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::digest::Checksum;
use crate::manifest::RelPath;
use crate::site::source::LayerId;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recipe {
    /// The file itself comes first, and then the files of its patches.
    pub parts: Vec<Part>,
    /// In order, each by its part and its name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub patches: Vec<(usize, String)>,
    /// In a history, the static archives that its charts were last Ready with.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub archives: BTreeMap<String, Checksum>,
}

/// A stored content, with all else that it takes to read it as it was read then.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    pub path: RelPath,
    #[serde(default, skip_serializing_if = "LayerId::is_operators")]
    pub layer: LayerId,
    pub content: Checksum,
    /// The values that it had from flags. `None` if it has no variables, or their values are not on record. Today's
    /// then count.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vars: Option<BTreeMap<String, String>>,
    /// Where each of its other variables was declared.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub declared_in: BTreeMap<String, DeclaredIn>,
}

/// A stored content with a Variables document.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeclaredIn {
    pub path: RelPath,
    pub content: Checksum,
}

impl Part {
    /// With no variables on record.
    pub fn new(path: RelPath, layer: LayerId, content: Checksum) -> Self {
        Self { path, layer, content, vars: None, declared_in: BTreeMap::new() }
    }
}

/// One content of a file that became Ready.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct HistoryEntry {
    /// Counts up, and is never used again.
    pub number: u64,
    /// Of the content with its variables and patches.
    pub checksum: Checksum,
    pub time: Timestamp,
}

impl Recipe {
    pub fn moved_to(mut self, path: &RelPath) -> Self {
        let former = self.parts.first().map(|part| part.path.clone());
        for part in self.parts.iter_mut().filter(|part| Some(&part.path) == former.as_ref()) {
            part.path = path.clone();
        }
        self
    }

    pub(super) fn contents(&self) -> impl Iterator<Item = Checksum> {
        self.parts
            .iter()
            .flat_map(|part| part.declared_in.values().map(|it| it.content).chain([part.content]))
            .chain(self.archives.values().copied())
    }
}

impl HistoryEntry {
    pub fn is_of(&self, checksum: &str) -> bool {
        Checksum::from_hex(checksum) == Some(self.checksum)
    }
}
