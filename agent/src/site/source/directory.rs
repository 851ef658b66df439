//! What is known of the directory beyond its files: skip marks, and reasons to distrust an absence.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::manifest::RelPath;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Directory {
    /// Why the directory itself cannot be listed.
    pub failure: Option<String>,
    /// That is because it does not exist.
    pub is_missing: bool,
    /// Whether there is anything in it but folders.
    pub has_entries: bool,
    /// Folders that cannot be listed and links that lead nowhere, with the cause.
    pub blind_spots: BTreeMap<String, String>,
    /// Each `X` for which `X.skip` exists.
    pub skips: BTreeSet<String>,
    /// The manifests and folders that a `.manifestdignore` names.
    #[serde(default)]
    pub ignored: BTreeSet<String>,
    /// The files and folders that belong to a kustomization, each with that one's path. The root is "".
    #[serde(default)]
    pub parts: BTreeMap<String, RelPath>,
    /// Those of them that were applied on their own, and never committed. A listing alone cannot tell.
    #[serde(skip)]
    pub strays: BTreeSet<RelPath>,
    /// The device of each folder. The root is "".
    pub devices: BTreeMap<String, u64>,
    /// Which folder each one is. That means nothing on another machine.
    #[serde(skip)]
    pub folders: BTreeMap<String, Folder>,
    /// The folders that had something mounted on them, and no longer have. A listing alone cannot tell.
    #[serde(skip)]
    pub lost_mounts: BTreeSet<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Folder {
    pub device: u64,
    pub inode: u64,
    /// It is on another device than the folder above it.
    pub is_mount: bool,
    /// It has nothing but folders, at any depth.
    pub is_empty: bool,
}

impl Folder {
    pub fn is_same_as(&self, other: &Self) -> bool {
        (self.device, self.inode) == (other.device, other.inode)
    }
}

impl Directory {
    /// The file or folder whose `.skip` mark covers `path`.
    pub fn skipped_by<'a>(&self, path: &'a RelPath) -> Option<&'a str> {
        [path.as_str()].into_iter().chain(path.folders()).find(|part| self.skips.contains(*part))
    }

    /// The kustomization that `path` belongs to, so that it is no addon of its own.
    pub fn build_of(&self, path: &RelPath) -> Option<&RelPath> {
        let mut places = [path.as_str()].into_iter().chain(path.folders()).chain([""]);
        places.find_map(|place| self.parts.get(place)).filter(|build| *build != path)
    }

    /// The device of the nearest folder above `path` that exists.
    pub fn device(&self, path: &RelPath) -> Option<u64> {
        path.folders().chain([""]).find_map(|folder| self.devices.get(folder).copied())
    }

    /// Whether `path` lies in a folder that cannot be listed.
    pub fn hides(&self, path: &RelPath) -> bool {
        path.folders().any(|folder| self.blind_spots.contains_key(folder))
    }

    pub fn ignores(&self, path: &RelPath) -> bool {
        path.folders().chain([path.as_str()]).any(|part| self.ignored.contains(part))
    }

    /// Whether something may be at `path` that the listing does not show.
    pub fn conceals(&self, path: &RelPath) -> bool {
        self.doubt(path, None).is_some()
    }

    /// The same, where there is a sign of that. A new node's directory is merely empty.
    pub fn may_withhold(&self, path: &RelPath) -> bool {
        self.ignores(path) || self.hides(path) || self.lost_mount_above(path).is_some()
    }

    fn lost_mount_above<'a>(&self, path: &'a RelPath) -> Option<&'a str> {
        [path.as_str()]
            .into_iter()
            .chain(path.folders())
            .chain([""])
            .find(|it| self.lost_mounts.contains(*it))
    }

    /// Whether the nearest folder above `path` that exists has no file.
    pub fn is_bare_around(&self, path: &RelPath) -> bool {
        path.folders().chain([""]).find_map(|folder| self.folders.get(folder)).is_some_and(|it| it.is_empty)
    }

    /// Whether `doubt` has nothing to say of any path, devices and ignored files aside.
    pub fn is_sound(&self) -> bool {
        self.failure.is_none() && self.has_entries && self.blind_spots.is_empty()
    }

    /// Why what the directory shows at `path` may not be what the operator means.
    pub fn doubt(&self, path: &RelPath, device_before: Option<u64>) -> Option<String> {
        let blind_spot = path.folders().find_map(|folder| self.blind_spots.get_key_value(folder));
        if let Some(failure) = &self.failure {
            Some(failure.clone())
        } else if let Some((folder, cause)) = blind_spot {
            Some(format!("{folder} {cause}"))
        } else if self.ignores(path) {
            Some("a .manifestdignore names it".into())
        } else if !self.has_entries {
            Some("the manifests directory was wholly empty".into())
        } else if let Some(folder) = self.lost_mount_above(path) {
            Some(format!(
                "{} has lost its mount",
                if folder.is_empty() { "the manifests directory" } else { folder }
            ))
        } else if device_before.is_some() && device_before != self.device(path) {
            Some("the manifests directory is on another device than before".into())
        } else {
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_absence_is_believed_only_in_a_sound_directory() {
        let sound =
            Directory { has_entries: true, devices: [(String::new(), 1)].into(), ..Directory::default() };
        let blind = [("sub".to_owned(), "is a dangling link".to_owned())].into();
        for (directory, path, device, doubted) in [
            (sound.clone(), "sub/a.yaml", 1, false),
            (sound.clone(), "sub/a.yaml", 2, true),
            (Directory { has_entries: false, ..sound.clone() }, "a.yaml", 1, true),
            (Directory { failure: Some("missing".into()), ..sound.clone() }, "a.yaml", 1, true),
            (Directory { blind_spots: BTreeMap::clone(&blind), ..sound.clone() }, "sub/deep/a.yaml", 1, true),
            (Directory { blind_spots: blind, ..sound.clone() }, "subway/a.yaml", 1, false),
        ] {
            assert_eq!(
                directory.doubt(&path.into(), Some(device)).is_some(),
                doubted,
                "{path} in {directory:?}"
            );
        }
    }
}
