//! Finds the kustomize folders of a layer, and reads all that one build needs as one content.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use tokio::time::Instant;

use super::directory::Directory;
use super::read;
use super::reader::Content;
use crate::machine::{Disk, Metadata};
use crate::manifest::kustomize::{self, Bundle, Entry, Inputs, Role, Tree, addon_path, is_within};
use crate::manifest::{MAX_FILE_BYTES, RelPath};

#[derive(Default)]
pub(super) struct Builds {
    pub addons: BTreeMap<RelPath, Inputs>,
    /// As in `Directory`.
    pub parts: BTreeMap<String, RelPath>,
    /// The files with the name of a kustomization.
    pub candidates: BTreeSet<String>,
    /// The files that have the name of a kustomization, and are none.
    pub namesakes: BTreeSet<String>,
    /// Every path that this depends on, with what was there.
    pub consulted: BTreeMap<String, Option<Metadata>>,
}

struct OnDisk<'a> {
    disk: &'a Disk,
    root: &'a Path,
    /// Where a link may lead: into the layer, or into the kustomization's own folder, which may itself be a link.
    bounds: [Option<PathBuf>; 2],
    consulted: &'a mut BTreeMap<String, Option<Metadata>>,
}

impl Tree for OnDisk<'_> {
    fn entry(&mut self, path: &str) -> Entry {
        let full = self.root.join(path);
        let meta = self.disk.metadata(&full);
        self.consulted.entry(path.into()).or_insert(meta.as_ref().ok().copied());
        let is_inside = |real: PathBuf| self.bounds.iter().flatten().any(|bound| real.starts_with(bound));
        match meta {
            Ok(_) if !self.disk.canonicalize(&full).is_ok_and(is_inside) => Entry::Outside,
            Ok(meta) if meta.is_folder() => Entry::Folder,
            Err(error) if is_absence(error.kind()) && !self.disk.is_link(&full) => Entry::Missing,
            // Reading it will tell what is wrong.
            Ok(_) | Err(_) => Entry::File,
        }
    }

    fn read(&mut self, path: &str) -> Option<Vec<u8>> {
        Some(read::as_it_is(self.disk, &self.root.join(path)))
    }
}

fn is_absence(error: ErrorKind) -> bool {
    matches!(
        error,
        ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::InvalidInput | ErrorKind::InvalidFilename
    )
}

pub(super) fn folder_of(file: &str) -> &str {
    file.rsplit_once('/').map_or("", |(folder, _)| folder)
}

impl Builds {
    /// `candidates` are the files with the name of a kustomization. One of `former_namesakes` stays what it was while
    /// it is empty, as it is when it is being written.
    pub fn find(
        disk: &Disk,
        root: &Path,
        candidates: &BTreeSet<String>,
        former_namesakes: &BTreeSet<String>,
    ) -> Self {
        let mut builds = Self { candidates: candidates.clone(), ..Self::default() };
        let mut folders = BTreeSet::new();
        for file in candidates {
            let full = root.join(file);
            builds.consulted.insert(file.clone(), disk.metadata(&full).ok());
            let bytes = read::as_it_is(disk, &full);
            if (bytes.is_empty() && former_namesakes.contains(file)) || !kustomize::is_kustomization(&bytes) {
                builds.namesakes.insert(file.clone());
            } else {
                folders.insert(folder_of(file));
            }
        }
        let mut all = Vec::new();
        for folder in folders {
            let bounds = [root.to_owned(), root.join(folder)].map(|bound| disk.canonicalize(&bound).ok());
            all.push(Inputs::of(
                folder,
                &mut OnDisk { disk, root, bounds, consulted: &mut builds.consulted },
            ));
        }
        let addons: BTreeSet<_> = kustomize::addons(&all).into_iter().map(|it| it.folder.clone()).collect();
        // Where several have a part, an addon is the one to name.
        all.sort_by_key(|inputs| addons.contains(&inputs.folder));
        for inputs in all {
            let path = addon_path(&inputs.folder);
            for part in inputs.parts() {
                if *part == inputs.folder || !addons.contains(part) {
                    builds.parts.insert(part.clone(), path.clone());
                }
            }
            if addons.contains(&inputs.folder) {
                builds.addons.insert(path, inputs);
            }
        }
        builds
    }

    /// Takes what belongs to a build out of a listing.
    pub fn take_from<T>(&self, files: &mut BTreeMap<RelPath, T>, directory: &mut Directory) {
        if self.parts.is_empty() {
            return;
        }
        directory.parts.clone_from(&self.parts);
        files.retain(|path, _| directory.build_of(path).is_none() && !self.addons.contains_key(path));
        for (path, inputs) in &self.addons {
            let is_own = |file: &&String| folder_of(file) == inputs.folder;
            let mut own = inputs
                .files
                .iter()
                .filter(|(_, role)| **role == Role::Kustomization)
                .map(|(file, _)| file)
                .filter(is_own);
            if own.any(|file| directory.skips.contains(file)) {
                directory.skips.insert(path.to_string());
            }
        }
    }

    /// For a command that names one folder. No layer bounds it.
    pub fn one(disk: &Disk, folder: &str) -> Inputs {
        let root = Path::new("/");
        Inputs::of(
            folder,
            &mut OnDisk { disk, root, bounds: [Some(root.into()), None], consulted: &mut BTreeMap::new() },
        )
    }

    /// Whether all that was consulted looks as it did.
    pub fn is_current(&self, disk: &Disk, root: &Path) -> bool {
        let gist = |meta: Option<Metadata>| meta.map(|meta| meta.is_file().then_some(meta).ok_or(meta.inode));
        self.consulted.iter().all(|(path, known)| gist(disk.metadata(&root.join(path)).ok()) == gist(*known))
    }

    /// Whether a change at `path` can change a build.
    pub fn depends_on(&self, path: &str) -> bool {
        let mut at_or_below = self.consulted.range(path.to_owned()..).map(|(consulted, _)| consulted);
        !path.is_empty()
            && at_or_below.by_ref().take_while(|it| it.starts_with(path)).any(|it| is_within(it, path))
    }
}

/// The bundle of a build. `read` gives the content of one of its files.
pub(super) fn content(inputs: &Inputs, is_skipped: bool, mut read: impl FnMut(&str) -> Content) -> Content {
    let mut files = BTreeMap::new();
    let mut settles_at = Instant::now();
    let mut is_whole = true;
    let mut size = 0;
    for path in inputs.files.keys() {
        let bytes = match read(path) {
            Content::Whole { bytes, settles_at: its_own, .. } => {
                settles_at = settles_at.max(its_own);
                bytes
            }
            Content::Partial(bytes) => {
                is_whole = false;
                bytes
            }
            Content::Unreadable(cause) | Content::Dangling(cause) => {
                let file = crate::text::brief(&inputs.shown(path), 200);
                return Content::Unreadable(format!("needs {file}, which {cause}"));
            }
        };
        size += path.len() + bytes.len() + Bundle::OVERHEAD;
        if size > MAX_FILE_BYTES {
            let limit = MAX_FILE_BYTES >> 20;
            return Content::Unreadable(format!("reads more than the limit of {limit} MiB; split it"));
        }
        files.insert(path.as_str(), bytes);
    }
    let bytes = Bundle::pack(inputs, &files);
    if is_whole { Content::Whole { bytes, settles_at, is_skipped } } else { Content::Partial(bytes) }
}
