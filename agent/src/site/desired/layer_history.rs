//! What the layers were like before: their folders and marks, and when a file was first shadowed.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Text;
use crate::manifest::RelPath;
use crate::site::source::{Directory, Folder, LayerId, Layout};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct LayerHistory {
    layers: Vec<LastSeen>,
    shadows: BTreeMap<RelPath, Baseline>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct LastSeen {
    layer: LayerId,
    folders: BTreeMap<String, Folder>,
    /// The marks that count.
    skips: BTreeSet<String>,
}

/// The checksums of a file, and of what it shadowed when it was last edited.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Baseline {
    above: String,
    below: String,
}

impl LayerHistory {
    /// Adds to a layer's directory which of its folders have lost their mount, and the `.skip` marks that still
    /// count though they are gone. `lacks_a_file` says whether a file that was below a folder is missing.
    pub fn complete(
        &mut self,
        layer: &LayerId,
        mut directory: Directory,
        is_commit: bool,
        lacks_a_file: impl Fn(&str) -> bool,
    ) -> Directory {
        if !self.has_seen(layer) && directory.has_entries {
            self.layers.push(LastSeen { layer: layer.clone(), ..LastSeen::default() });
        }
        let Some(seen) = self.layers.iter_mut().find(|seen| seen.layer == *layer) else { return directory };
        for (path, now) in &directory.folders {
            let has_lost_its_mount = seen.folders.get(path).is_some_and(|then| {
                (now.is_empty && !then.is_same_as(now))
                    || (then.is_mount && !now.is_mount && lacks_a_file(path))
            });
            if has_lost_its_mount {
                directory.lost_mounts.insert(path.clone());
            } else {
                seen.folders.insert(path.clone(), *now);
            }
        }
        let is_in_doubt = |path: &str| directory.doubt(&path.into(), None).is_some();
        if is_commit {
            seen.folders.retain(|path, _| directory.folders.contains_key(path) || is_in_doubt(path));
        }
        // A server's marks are meant for that server, which waits for no commit.
        if is_commit || *layer == LayerId::Server {
            seen.skips.retain(|mark| directory.conceals(&mark.as_str().into()));
        }
        seen.skips.extend(directory.skips.iter().cloned());
        Directory { skips: seen.skips.clone(), ..directory }
    }

    fn has_seen(&self, layer: &LayerId) -> bool {
        self.layers.iter().any(|seen| seen.layer == *layer)
    }

    /// An edit of the file above counts as having seen the change.
    pub fn has_shadowed_changed(
        &mut self,
        path: &RelPath,
        above: Option<&(usize, Text)>,
        below: Option<&(usize, Text)>,
        layout: &Layout,
    ) -> bool {
        let checksum = |text: Option<&(usize, Text)>| Some(text?.1.original.as_ref()?.sha256.hex());
        // A file that is gone for a moment, amid an upgrade, keeps its baseline.
        if above.is_none_or(|(rank, _)| !layout.0[..*rank].iter().any(|(layer, _)| self.has_seen(&layer.id)))
        {
            self.shadows.remove(path);
        }
        let Some((above, below)) = checksum(below).and_then(|below| Some((checksum(above)?, below))) else {
            return false;
        };
        match self.shadows.get(path) {
            Some(baseline) if baseline.above == above => baseline.below != below,
            _ => {
                self.shadows.insert(path.clone(), Baseline { above, below });
                false
            }
        }
    }
}
