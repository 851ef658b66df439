//! A vendor directory that the client has read, since the service may not see it, and the site that it would give.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use tokio::time::Instant;

use crate::machine::system_files::if_present;
use crate::manifest::RelPath;
use crate::settings::Settings;
use crate::site::desired::{Site, Stage, Text};
use crate::site::source::{self, Content, Directory};

/// All of it is in the daemon's memory for a moment.
const LARGEST_RELEASE: usize = 128 << 20;
/// Links between folders can form a loop.
const DEEPEST: usize = 8;
const MOST_ARCHIVES: usize = 10_000;

#[derive(Serialize, Deserialize)]
pub struct VendorRelease {
    pub directory: Directory,
    pub manifests: Vec<Shipped>,
    pub archives: Vec<Shipped>,
}

impl std::fmt::Debug for VendorRelease {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("VendorRelease")
    }
}

#[derive(Serialize, Deserialize)]
pub struct Shipped {
    pub path: RelPath,
    /// In base64, or why it cannot be read.
    pub content: Result<String, String>,
}

impl Shipped {
    fn bytes(self) -> (RelPath, Result<Vec<u8>, String>) {
        (
            self.path,
            self.content.and_then(|it| STANDARD.decode(it).map_err(|_| "was garbled on its way".into())),
        )
    }
}

/// Blocks.
pub fn read_releases(dirs: &[PathBuf]) -> Result<Vec<VendorRelease>, String> {
    let mut room = LARGEST_RELEASE;
    dirs.iter().map(|dir| read(dir, &mut room)).collect()
}

fn read(dir: &Path, room: &mut usize) -> Result<VendorRelease, String> {
    let root = dir.join("manifests");
    let (directory, contents) = source::snapshot(&root);
    let mut ship = |path, content| {
        let bytes = match content {
            Content::Whole { bytes, .. } => Ok(bytes),
            Content::Partial(_) => Err("is still being written".into()),
            Content::Unreadable(cause) | Content::Dangling(cause) => Err(cause),
        };
        *room = room.checked_sub(bytes.as_ref().map_or(0, Vec::len)).ok_or_else(|| {
            format!(
                "{} is larger than the limit of {} MiB; keep images out of it",
                dir.display(),
                LARGEST_RELEASE >> 20
            )
        })?;
        Ok::<_, String>(Shipped { path, content: bytes.map(|bytes| STANDARD.encode(bytes)) })
    };
    let manifests = contents.map(|(path, content)| ship(path, content)).collect::<Result<Vec<_>, _>>()?;
    if manifests.is_empty() {
        let why = directory.failure.unwrap_or_else(|| format!("{} has no manifests", root.display()));
        return Err(format!("{why}; a --vendor-dir holds the folders manifests and static"));
    }
    let (mut archives, mut folders) = (Vec::new(), vec![(String::new(), 0)]);
    while let Some((folder, depth)) = folders.pop() {
        let full = dir.join("static").join(&folder);
        let entries = fs::read_dir(&full).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        for entry in if_present(&full, entries).map_err(|error| error.to_string())?.unwrap_or_default() {
            let (name, path) = (format!("{folder}{}", entry.file_name().display()), entry.path());
            if path.is_file() {
                archives.push(ship(name.as_str().into(), source::read_file(&path))?);
            } else if path.is_dir() && depth < DEEPEST && archives.len() + folders.len() < MOST_ARCHIVES {
                folders.push((name + "/", depth + 1));
            }
        }
    }
    Ok(VendorRelease { directory, manifests, archives })
}

pub struct Future {
    pub site: Site,
    /// Its vendor directories have the new static archives.
    pub settings: Settings,
    pub changed: BTreeSet<RelPath>,
    pub has_archives: bool,
    _archives: Option<TempDir>,
}

/// Blocks. The last release takes the place of the last vendor layer, and so on downwards.
pub fn unpack(releases: Vec<VendorRelease>, stage: &Stage, settings: &Settings) -> Result<Future, String> {
    let (mut site, mut settings) = (stage.site(), settings.clone());
    let layout = site.layout().clone();
    let ranks: Vec<_> = (0..layout.0.len()).filter(|rank| layout.0[*rank].0.id.is_vendors()).collect();
    let (mut archives, has_archives) = (None, releases.iter().any(|release| !release.archives.is_empty()));
    if !releases.is_empty() {
        let lowest = *ranks.first().ok_or("the daemon has no vendor layer that this could replace")?;
        let no_room = |error: io::Error| format!("cannot keep the static archives for a moment: {error}");
        let dir =
            archives.insert(tempfile::Builder::new().prefix("manifestd-").tempdir().map_err(no_room)?).path();
        settings.vendor_dirs = vec![dir.into()];
        let mut directories = vec![Directory { has_entries: true, ..Directory::default() }; layout.0.len()];
        ranks.iter().for_each(|rank| site.clear(*rank));
        let surplus = releases.len().cast_signed() - ranks.len().cast_signed();
        for (place, release) in releases.into_iter().enumerate() {
            let rank = lowest + place.saturating_add_signed(-surplus);
            for (path, bytes) in release.manifests.into_iter().map(Shipped::bytes) {
                let whole = |bytes| Content::Whole { bytes, settles_at: Instant::now(), is_skipped: false };
                let text = Text::read(
                    bytes.map_or_else(Content::Unreadable, whole),
                    &path,
                    &layout.0[rank].0.id,
                    &stage.reading,
                );
                site.set_text(rank, &path, Some(text));
            }
            directories[rank].skips.extend(release.directory.skips);
            directories[rank].blind_spots.extend(release.directory.blind_spots);
            release.archives.into_iter().try_for_each(|it| keep(it, &dir.join("static"))).map_err(no_room)?;
        }
        ranks.iter().for_each(|rank| site.set_directory(*rank, directories[*rank].clone().into()));
    }
    let changed = site.settle(true).files.into_iter().map(|(path, _)| path).collect();
    Ok(Future { site, settings, changed, has_archives, _archives: archives })
}

/// One that cannot be read is missed by the chart that names it.
fn keep(archive: Shipped, dir: &Path) -> io::Result<()> {
    let (path, bytes) = archive.bytes();
    let is_inside = Path::new(path.as_str()).components().all(|part| matches!(part, Component::Normal(_)));
    let (Ok(bytes), true) = (bytes, is_inside) else { return Ok(()) };
    let place = dir.join(path.as_str());
    fs::create_dir_all(place.parent().unwrap_or(dir))?;
    fs::write(place, bytes)
}
