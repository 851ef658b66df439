//! A revision: all that decides the cluster on this node, as a list of checksums.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::digest::Checksum;
use crate::manifest::RelPath;
use crate::site::source::LayerId;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SiteRevision {
    /// The lowest first.
    pub layers: Vec<LayerList>,
    /// The static archives that the files name, by their path below a static directory.
    pub archives: BTreeMap<String, Checksum>,
    /// Those that a deploy replaces though no file names them. A chart from elsewhere may read one, so they go back
    /// with the site. They have no part in the ID.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub unnamed_archives: BTreeMap<String, Checksum>,
    /// From the flags and the config file.
    pub vars: BTreeMap<String, String>,
    pub disable: BTreeSet<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct LayerList {
    pub id: LayerId,
    pub files: BTreeMap<RelPath, Checksum>,
    /// Each `X` for which `X.skip` exists.
    pub skips: BTreeSet<String>,
}

/// The checksum of a revision's list.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct RevisionId(Checksum);

/// A revision that has been in force on this node.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Commit {
    pub id: RevisionId,
    /// When it last came into force.
    pub time: Timestamp,
    /// What was in force when it first came to be. The list is in another order once the site has gone back.
    #[serde(default)]
    pub follows: Option<RevisionId>,
    #[serde(default)]
    pub label: Option<String>,
    #[serde(default)]
    pub was_ready: bool,
    /// A trial may have to return to it, so it is never dropped.
    #[serde(default)]
    pub is_way_back: bool,
}

impl SiteRevision {
    /// Equal sites have equal IDs, wherever their directories are and however many of those are empty.
    pub fn id(&self) -> RevisionId {
        let layers: Vec<_> = self.used_layers().map(|it| (it.id.kind(), &it.files, &it.skips)).collect();
        let list = (layers, &self.archives, &self.vars, &self.disable);
        RevisionId(Checksum::of(serde_json::to_vec(&list).unwrap_or_default()))
    }

    pub fn layer(&self, id: &LayerId) -> Option<&LayerList> {
        self.layers.iter().find(|layer| layer.id == *id)
    }

    pub fn file(&self, layer: &LayerId, path: &RelPath) -> Option<Checksum> {
        self.layer(layer)?.files.get(path).copied()
    }

    /// The paths at which some layer of the two has another file, or none.
    pub fn changed_paths(&self, other: &Self) -> BTreeSet<RelPath> {
        let mut paths = BTreeSet::new();
        for (one, other) in [(self, other), (other, self)] {
            for layer in &one.layers {
                let changed =
                    layer.files.iter().filter(|(path, it)| other.file(&layer.id, path) != Some(**it));
                paths.extend(changed.map(|(path, _)| path.clone()));
            }
        }
        paths
    }

    pub fn all_archives(&self) -> BTreeMap<String, Checksum> {
        self.archives.clone().into_iter().chain(self.unnamed_archives.clone()).collect()
    }

    pub(super) fn contents(&self) -> impl Iterator<Item = Checksum> {
        let files = self.layers.iter().flat_map(|layer| layer.files.values());
        files.chain(self.archives.values()).chain(self.unnamed_archives.values()).copied()
    }

    fn used_layers(&self) -> impl Iterator<Item = &LayerList> {
        self.layers.iter().filter(|layer| !layer.files.is_empty() || !layer.skips.is_empty())
    }
}

impl RevisionId {
    pub fn hex(self) -> String {
        self.0.hex()
    }
}

impl fmt::Display for RevisionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.hex()[..12])
    }
}
