//! What the layers were like before: when they could last be read, and when a file was first shadowed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Text;
use crate::manifest::RelPath;
use crate::site::source::{Directory, LayerId, Layout};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct LayerHistory {
    layers: Vec<LastSeen>,
    shadows: BTreeMap<RelPath, Baseline>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct LastSeen {
    layer: LayerId,
    device: Option<u64>,
    inode: Option<u64>,
    skips: BTreeSet<String>,
}

impl LastSeen {
    fn is_another_than(&self, directory: &Directory) -> bool {
        self.device != directory.devices.get("").copied()
            || self.inode.zip(directory.inode).is_some_and(|(then, now)| then != now)
    }
}

/// The checksums of a file, and of what it shadowed when it was last edited.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Baseline {
    above: String,
    below: String,
}

impl LayerHistory {
    fn last_seen(&self, layer: &LayerId) -> Option<&LastSeen> {
        self.layers.iter().find(|seen| seen.layer == *layer)
    }

    /// An operator may empty the directory, but another empty one in its place is a mount point without its mount.
    fn is_blind(&self, layer: &LayerId, directory: &Directory) -> bool {
        let has_moved = || self.last_seen(layer).is_some_and(|seen| seen.is_another_than(directory));
        directory.failure.is_some() || (!directory.has_entries && (!layer.is_operators() || has_moved()))
    }

    /// Adds the `.skip` marks that cannot be seen just now.
    pub fn complete(&mut self, layer: &LayerId, mut directory: Arc<Directory>) -> Arc<Directory> {
        let is_blind = self.is_blind(layer, &directory);
        let earlier = self.last_seen(layer).into_iter().flat_map(|seen| &seen.skips);
        let hidden: Vec<_> =
            earlier.filter(|mark| is_blind || directory.hides(&mark.as_str().into())).collect();
        if !hidden.is_empty() {
            Arc::make_mut(&mut directory).skips.extend(hidden.into_iter().cloned());
        }
        if !is_blind && (directory.has_entries || self.has_seen(layer)) {
            let device = directory.devices.get("").copied();
            let skips = directory.skips.clone();
            let seen = LastSeen { layer: layer.clone(), device, inode: directory.inode, skips };
            match self.layers.iter_mut().find(|seen| seen.layer == *layer) {
                Some(known) => *known = seen,
                None => self.layers.push(seen),
            }
        }
        directory
    }

    /// Why the layer of this rank may have `path` after all.
    pub fn blindness(&self, layout: &Layout, rank: usize, path: &RelPath) -> Option<String> {
        let (layer, directory) = &layout.0[rank];
        let is_blind = self.is_blind(&layer.id, directory) || directory.hides(path);
        is_blind.then(|| layout.doubt(&layer.id, path, None)).flatten()
    }

    pub fn has_seen(&self, layer: &LayerId) -> bool {
        self.last_seen(layer).is_some()
    }

    /// Whether the operator's directory may hold what this node knows nothing of.
    pub fn lacks_operators_layer(&self, layout: &Layout) -> bool {
        !self.has_seen(&LayerId::Operator)
            && layout.directory(&LayerId::Operator).is_some_and(|directory| !directory.has_entries)
    }

    /// An edit of the file above counts as having seen the change.
    pub fn has_shadowed_changed(
        &mut self,
        path: &RelPath,
        above: Option<&(usize, Text)>,
        below: Option<&(usize, Text)>,
        layout: &Layout,
    ) -> bool {
        let checksum = |text: Option<&(usize, Text)>| Some(text?.1.original.as_ref()?.sha256.clone());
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
