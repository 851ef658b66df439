//! Lists the directory, following links without looping.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use tokio::time::Instant;

use super::builds::{self, Builds};
use super::ignore::{self, Rules};
use super::{Content, Directory, Folder, read};
use crate::machine::{Disk, Machine, Metadata};
use crate::manifest::RelPath;
use crate::manifest::kustomize::{FILE_NAMES, Inputs, is_kustomization};

/// Links between folders can multiply the paths without ever forming a loop.
const MOST_FOLDERS: usize = 100_000;

pub(super) type Inode = (u64, u64);

/// A manifest's metadata, or why it cannot be read.
pub(super) type Found = Result<Metadata, Obstacle>;

pub(super) enum Obstacle {
    Unreadable(String),
    /// A link that leads nowhere, and is not named like a manifest.
    Dangling(String),
}

#[derive(Default)]
pub(super) struct Listing {
    pub files: BTreeMap<RelPath, Found>,
    pub directory: Directory,
    /// The `.manifestdignore` of each folder that has one.
    pub rule_files: BTreeMap<String, Metadata>,
    /// The files with the name of a kustomization.
    pub kustomizations: BTreeSet<String>,
}

/// Whether a file of this name is read.
pub(super) fn is_manifest_name(name: &OsStr) -> bool {
    let name = name.as_bytes().to_ascii_lowercase();
    !name.starts_with(b".") && [&b".yaml"[..], b".yml", b".json"].iter().any(|ending| name.ends_with(ending))
}

/// What the agent would take at one path.
pub enum Listed {
    File,
    /// The content of a kustomize folder.
    Build(Vec<u8>),
    /// Why it would not open it.
    Obstacle(String),
}

impl Listed {
    fn build(root: &Path, inputs: &Inputs) -> Self {
        match read_build(root, inputs) {
            Content::Whole { bytes, .. } => Self::Build(bytes),
            Content::Partial(_) => Self::Obstacle("is still being written".into()),
            Content::Unreadable(cause) | Content::Dangling(cause) => Self::Obstacle(cause),
        }
    }
}

fn read_build(root: &Path, inputs: &Inputs) -> Content {
    builds::content(inputs, false, |file| read_file(&root.join(file)))
}

/// For a command. The listing is without what belongs to the builds.
fn walk_once(root: &Path) -> (Listing, Builds) {
    let disk = Disk::default();
    let mut listing = walk(&disk, root, &mut |_, _| {});
    let builds = Builds::find(&disk, root, &listing.kustomizations, &BTreeSet::new());
    builds.take_from(&mut listing.files, &mut listing.directory);
    (listing, builds)
}

/// The files and kustomize folders that the agent would take from `root`.
pub fn list(root: &Path) -> Result<Vec<(RelPath, Listed)>, String> {
    let (Listing { files, directory, .. }, builds) = walk_once(root);
    let is_taken = |path: &RelPath| directory.skipped_by(path).is_none();
    let listed = |(path, found)| match found {
        Found::Ok(meta) if meta.is_file() => Some((path, Listed::File)),
        Ok(_) => Some((path, Listed::Obstacle(read::IRREGULAR.into()))),
        Err(Obstacle::Unreadable(cause)) => Some((path, Listed::Obstacle(cause))),
        Err(Obstacle::Dangling(_)) => None,
    };
    let mut taken: BTreeMap<_, _> =
        files.into_iter().filter(|(path, _)| is_taken(path)).filter_map(listed).collect();
    let built = builds.addons.iter().filter(|(path, _)| is_taken(path));
    taken.extend(built.map(|(path, inputs)| (path.clone(), Listed::build(root, inputs))));
    directory.failure.map_or(Ok(taken.into_iter().collect()), Err)
}

/// Every real file below `root` that is a manifest, or that a kustomization reads.
pub fn files_on_disk(root: &Path) -> Result<Vec<RelPath>, String> {
    let disk = Disk::default();
    let Listing { files, directory, kustomizations, .. } = walk(&disk, root, &mut |_, _| {});
    let builds = Builds::find(&disk, root, &kustomizations, &BTreeSet::new());
    let inputs = builds.consulted.iter().filter(|(_, meta)| meta.is_some_and(|meta| meta.is_file()));
    let manifests = files.into_iter().filter(|(_, found)| found.is_ok()).map(|(path, _)| path);
    let all: BTreeSet<_> = manifests.chain(inputs.map(|(path, _)| path.as_str().into())).collect();
    directory.failure.map_or(Ok(all.into_iter().collect()), Err)
}

/// The build of `folder`, if that is a kustomization. Its bases may lie anywhere.
pub fn build_at(folder: &Path) -> Option<Listed> {
    let disk = Disk::default();
    let is_one = |name: &&str| {
        disk.exists(&folder.join(name)) && is_kustomization(&read::as_it_is(&disk, &folder.join(name)))
    };
    let name = FILE_NAMES.into_iter().find(is_one)?;
    let has_rules = disk.exists(&folder.join(ignore::FILE_NAME));
    if has_rules && !walk(&disk, folder, &mut |_, _| {}).kustomizations.contains(name) {
        return None;
    }
    let folder = disk.canonicalize(folder).ok()?;
    Some(Listed::build(Path::new("/"), &Builds::one(&disk, folder.to_str()?.trim_start_matches('/'))))
}

/// What the agent would find in `root` right now. Each file is read when its turn comes.
pub fn snapshot(root: &Path) -> (Directory, impl Iterator<Item = (RelPath, Content)> + use<'_>) {
    let machine = Machine::default();
    let (Listing { files, directory, .. }, builds) = walk_once(root);
    let read = move |(path, found): (RelPath, Found)| {
        let content = content(&machine, &root.join(path.as_str()), found, Activity::RenamedIn, false);
        (path, content)
    };
    let built = builds.addons.into_iter().map(|(path, inputs)| (path, read_build(root, &inputs)));
    (directory, files.into_iter().map(read).chain(built))
}

pub fn read_file(path: &Path) -> Content {
    let machine = Machine::default();
    let found =
        machine.disk.metadata(path).map_err(|error| Obstacle::Unreadable(format!("cannot be read: {error}")));
    crate::site::source::walk::content(&machine, path, found, Activity::RenamedIn, false)
}

/// Calls `entering` before it lists a folder, so that a watch set there misses nothing.
pub(super) fn walk(disk: &Disk, root: &Path, entering: &mut dyn FnMut(&Path, Inode)) -> Listing {
    // A link to a folder above the root is a loop too.
    let above = disk.canonicalize(root).unwrap_or_default();
    let above = above.ancestors().skip(1).filter_map(|folder| disk.metadata(folder).ok());
    let mut trail: Vec<_> = above.map(|meta| inode(&meta)).collect();
    trail.reverse();
    let mut walk =
        Walk { disk, listing: Listing::default(), trail, files_seen: 0, rules: Vec::new(), entering };
    if let Err(error) = disk.metadata(root).and_then(|meta| walk.folder(root, "", &meta)) {
        let failure = format!("the manifests directory {} cannot be read: {error}", root.display());
        walk.listing = Listing::default();
        walk.listing.directory.failure = Some(failure);
        walk.listing.directory.is_missing = error.kind() == io::ErrorKind::NotFound;
    }
    walk.listing
}

struct Walk<'a> {
    disk: &'a Disk,
    listing: Listing,
    /// The folders above, the nearest last.
    trail: Vec<Inode>,
    /// Of any name.
    files_seen: usize,
    rules: Vec<Rules>,
    entering: &'a mut dyn FnMut(&Path, Inode),
}

impl Walk<'_> {
    fn folder(&mut self, path: &Path, relative: &str, meta: &Metadata) -> io::Result<()> {
        if self.listing.directory.devices.len() >= MOST_FOLDERS {
            return Err(io::Error::other(format!("the directory has more than {MOST_FOLDERS} folders")));
        }
        (self.entering)(path, inode(meta));
        let entries = self.disk.list(path)?;
        let outer_rules = self.rules.len();
        if let Some(file) = entries.iter().find(|entry| entry.ends_with(ignore::FILE_NAME)) {
            self.listing.rule_files.extend(self.disk.metadata(file).ok().map(|meta| (relative.into(), meta)));
            self.rules.push(Rules::read(self.disk, file, relative)?);
        }
        self.listing.directory.devices.insert(relative.into(), meta.device);
        let is_mount = self.trail.last().is_some_and(|(device, _)| *device != meta.device);
        let files_before = self.files_seen;
        self.trail.push(inode(meta));
        for entry in entries {
            self.entry(&entry, relative);
        }
        self.trail.pop();
        let is_empty = self.files_seen == files_before;
        let folder = Folder { device: meta.device, inode: meta.inode, is_mount, is_empty };
        self.listing.directory.folders.insert(relative.into(), folder);
        self.rules.truncate(outer_rules);
        Ok(())
    }

    fn entry(&mut self, path: &Path, folder: &str) {
        let name = path.file_name().unwrap_or_default();
        let text = name.to_str().filter(|text| crate::text::printable(text) == *text);
        let shown = text.map_or_else(|| name.as_bytes().escape_ascii().to_string(), String::from);
        let relative = if folder.is_empty() { shown } else { format!("{folder}/{shown}") };
        let found = match self.disk.metadata(path) {
            // Removed since the folder was listed.
            Err(error) if error.kind() == io::ErrorKind::NotFound && !self.disk.is_link(path) => return,
            Err(error) if self.disk.is_link(path) => {
                Err(format!("is a link that cannot be followed: {error}; repair or remove it"))
            }
            other => other.map_err(|error| format!("cannot be read: {error}")),
        };
        let is_folder = found.as_ref().is_ok_and(Metadata::is_folder);
        let directory = &mut self.listing.directory;
        directory.has_entries |= !is_folder;
        self.files_seen += usize::from(!is_folder);
        if name.as_bytes().starts_with(b".") {
            return;
        }
        if let Some(skipped) = relative.strip_suffix(".skip") {
            directory.skips.insert(skipped.into());
            return;
        }
        if ignore::ignores(&self.rules, &relative, is_folder) {
            directory
                .ignored
                .extend((is_folder || found.is_err() || is_manifest_name(name)).then_some(relative));
            return;
        }
        if !is_folder && text.is_some_and(|name| FILE_NAMES.contains(&name)) {
            self.listing.kustomizations.insert(relative.clone());
        }
        if let Err(cause) = &found {
            // It may be a folder. Under a manifest's name it is reported as one below.
            self.listing.files.insert(relative.as_str().into(), Err(Obstacle::Dangling(cause.clone())));
        }
        let found = match found {
            _ if text.is_none() => Err("has a name that is not plain UTF-8 text; rename it".into()),
            Ok(meta) if is_folder && self.trail.contains(&inode(&meta)) => {
                Err("links to a folder that holds it, and is not followed".into())
            }
            Ok(meta) if is_folder => match self.folder(path, &relative, &meta) {
                Ok(()) => return,
                // Removed since it was found.
                Err(error) if error.kind() == io::ErrorKind::NotFound && !self.disk.exists(path) => return,
                Err(error) => {
                    let cause = format!("is a folder that cannot be listed: {error}");
                    self.listing
                        .files
                        .insert(relative.as_str().into(), Err(Obstacle::Unreadable(cause.clone())));
                    Err(cause)
                }
            },
            other => other,
        };
        if let Err(cause) = &found {
            self.listing.directory.blind_spots.insert(relative.clone(), cause.clone());
        }
        if is_manifest_name(name) {
            self.listing.files.insert(relative.as_str().into(), found.map_err(Obstacle::Unreadable));
        }
    }
}

pub(super) fn inode(meta: &Metadata) -> Inode {
    (meta.device, meta.inode)
}

/// A script may write a file in several steps, and close it between them.
const WRITTEN_IN_PLACE: Duration = Duration::from_secs(1);

/// What the events say of a file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Activity {
    Unknown,
    RenamedIn,
    /// It was written, and not closed since.
    Open,
    /// It was touched a moment ago, and is not to be read yet.
    Settling,
}

pub(super) fn content(
    machine: &Machine,
    path: &Path,
    found: Found,
    activity: Activity,
    is_skipped: bool,
) -> Content {
    let meta = match found {
        Ok(meta) => meta,
        Err(Obstacle::Unreadable(cause)) => return Content::Unreadable(cause),
        Err(Obstacle::Dangling(cause)) => return Content::Dangling(cause),
    };
    let finished = match activity {
        Activity::Settling => Ok(None),
        _ => read::finished(&machine.disk, path, &meta, activity == Activity::Open),
    };
    let age = machine.clock.now().duration_since(meta.modified).try_into().unwrap_or_default();
    let hold =
        if activity == Activity::RenamedIn { Duration::ZERO } else { WRITTEN_IN_PLACE.saturating_sub(age) };
    match finished {
        Ok(Some(bytes)) => Content::Whole { bytes, settles_at: Instant::now() + hold, is_skipped },
        Ok(None) => Content::Partial(read::as_it_is(&machine.disk, path)),
        Err(cause) => Content::Unreadable(cause),
    }
}
