//! Reads the directory that is deployed, and works out what has to be copied and removed.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;

use super::copy::Copy;
use crate::manifest::RelPath;
use crate::site::source::{Content, Directory, files_on_disk, snapshot};

/// As much as the daemon keeps of all revisions.
const MOST_BYTES: usize = 128 << 20;
/// With those, it still fits in one request.
const MOST_REPLACED_BYTES: usize = 32 << 20;
const IGNORE_FILE: &str = ".manifestdignore";

pub struct Tree {
    root: PathBuf,
    pub directory: Directory,
    /// In base64.
    pub files: Vec<(RelPath, String)>,
}

impl Tree {
    /// Fails unless all of it can be read, as what is missing would count as removed.
    pub fn read(root: &Path) -> Result<Self, String> {
        let (directory, contents) = snapshot(root);
        if directory.failure.is_some() {
            let cause = fs::read_dir(root).err().map_or("it cannot be listed".into(), |it| it.to_string());
            return Err(format!("cannot read {}: {cause}", root.display()));
        }
        if let Some((path, cause)) = directory.blind_spots.first_key_value() {
            return Err(format!("{} {cause}", root.join(path).display()));
        }
        let mut files = Vec::new();
        let mut size = 0;
        for (path, content) in contents {
            let shown = root.join(path.as_str());
            let bytes = match content {
                Content::Whole { bytes, .. } => bytes,
                Content::Partial(_) => return Err(format!("{} is still being written", shown.display())),
                Content::Unreadable(cause) | Content::Dangling(cause) => {
                    return Err(format!("{} {cause}", shown.display()));
                }
            };
            size += bytes.len();
            if size > MOST_BYTES {
                return Err(format!("{} has more than 128 MiB of manifests", root.display()));
            }
            files.push((path, STANDARD.encode(bytes)));
        }
        if files.is_empty() && directory.skips.is_empty() {
            return Err(format!(
                "{} has no manifests; to deploy an empty site, give it a file with only a comment",
                root.display()
            ));
        }
        Ok(Self { root: root.into(), directory, files })
    }

    /// Stages the manifests, marks and ignore rules that `target` lacks. Other files are no part of a site.
    pub fn stage_into(&self, target: &Path) -> Result<Copy, String> {
        let mut copy = Copy::new(&self.root, target);
        let (present, _) = snapshot(target);
        copy.sweep(present.devices.keys().map(Path::new));
        let manifests = files_on_disk(&self.root)?;
        let marks = self.directory.skips.iter().map(|name| PathBuf::from(format!("{name}.skip")));
        let rules = self.directory.devices.keys().map(|folder| Path::new(folder).join(IGNORE_FILE));
        let rules = rules.filter(|path| self.root.join(path).is_file());
        let paths: BTreeSet<_> =
            marks.chain(rules).chain(manifests.iter().map(|it| it.as_str().into())).collect();
        for path in &paths {
            copy.stage(path)?;
        }
        let old = if present.is_missing { Vec::new() } else { files_on_disk(target)? };
        for path in old.iter().map(|path| Path::new(path.as_str())) {
            // One that the new rules ignore is no manifest any more.
            if !paths.contains(path) && !self.root.join(path).exists() {
                copy.remove(path);
            }
        }
        Ok(copy)
    }
}

/// Stages every file below `from` that is not hidden. Nothing is removed, as earlier revisions may need it.
pub fn stage_archives(from: &Path, target: &Path) -> Result<Copy, String> {
    let mut copy = Copy::new(from, target);
    // The walk for manifests knows how to follow links without looping.
    let (directory, _) = snapshot(from);
    if directory.failure.is_some() {
        return Err(format!("cannot list {}; --static takes a folder", from.display()));
    }
    copy.sweep(directory.devices.keys().map(Path::new));
    for folder in directory.devices.keys().map(Path::new) {
        let unlisted = |error| format!("cannot list {}: {error}", from.join(folder).display());
        for entry in fs::read_dir(from.join(folder)).map_err(unlisted)? {
            let entry = entry.map_err(unlisted)?;
            if entry.path().is_file() && !entry.file_name().to_string_lossy().starts_with('.') {
                copy.stage(&folder.join(entry.file_name()))?;
            }
        }
    }
    Ok(copy)
}

/// Puts the staged files in place, as the charts need them at once. An archive that replaces another is a change of the
/// site, so it goes to the daemon instead, in base64, and is copied with the manifests.
pub fn bring_archives(copy: &mut Copy, target: &Path) -> Result<Vec<(String, Option<String>)>, String> {
    let replaces = |path: &Path| {
        path.extension().is_some_and(|it| it == "tgz" || it == "gz") && target.join(path).exists()
    };
    let mut archives = Vec::new();
    let mut size = 0;
    for path in copy.changed() {
        let content = if replaces(path) { Some(copy.read_staged(path)?) } else { None };
        size += content.as_ref().map_or(0, Vec::len);
        if size > MOST_REPLACED_BYTES {
            return Err("--static replaces more than 32 MiB of archives; give the new ones new names".into());
        }
        archives.push((path.to_string_lossy().into(), content.map(|bytes| STANDARD.encode(bytes))));
    }
    copy.put_ahead(replaces)?;
    Ok(archives)
}
