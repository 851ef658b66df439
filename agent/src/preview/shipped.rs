//! Vendor directories and static archives as the client has read them, since the service may not see them.

use std::path::{Path, PathBuf};
use std::{fs, io};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};

use crate::machine::system_files::if_present;
use crate::manifest::RelPath;
use crate::site::source::{self, Content, Directory};

/// All of it is in the daemon's memory for a moment.
const LARGEST: usize = 128 << 20;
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
    pub(super) fn bytes(self) -> (RelPath, Result<Vec<u8>, String>) {
        (
            self.path,
            self.content.and_then(|it| STANDARD.decode(it).map_err(|_| "was garbled on its way".into())),
        )
    }
}

/// Reads what one request ships, up to a limit for all of it. Every call blocks.
pub struct Shipment {
    room: usize,
}

impl Default for Shipment {
    fn default() -> Self {
        Self { room: LARGEST }
    }
}

impl Shipment {
    pub fn releases(&mut self, dirs: &[PathBuf]) -> Result<Vec<VendorRelease>, String> {
        dirs.iter().map(|dir| self.release(dir)).collect()
    }

    fn release(&mut self, dir: &Path) -> Result<VendorRelease, String> {
        let root = dir.join("manifests");
        let (directory, contents) = source::snapshot(&root);
        let manifests: Vec<_> =
            contents.map(|(path, content)| self.ship(dir, path, content)).collect::<Result<_, _>>()?;
        if manifests.is_empty() {
            let why = directory.failure.unwrap_or_else(|| format!("{} has no manifests", root.display()));
            return Err(format!("{why}; a --vendor-dir holds the folders manifests and static"));
        }
        Ok(VendorRelease { directory, manifests, archives: self.archives(&dir.join("static"))? })
    }

    /// All files below `dir`, which need not exist.
    pub fn archives(&mut self, dir: &Path) -> Result<Vec<Shipped>, String> {
        let mut archives = Vec::new();
        let mut folders = vec![(String::new(), 0)];
        while let Some((folder, depth)) = folders.pop() {
            let full = dir.join(&folder);
            let entries = fs::read_dir(&full).and_then(Iterator::collect::<io::Result<Vec<_>>>);
            for entry in if_present(&full, entries).map_err(|error| error.to_string())?.unwrap_or_default() {
                let name = format!("{folder}{}", entry.file_name().display());
                let path = entry.path();
                if path.is_file() {
                    archives.push(self.ship(dir, name.as_str().into(), source::read_file(&path))?);
                } else if path.is_dir() && depth < DEEPEST && archives.len() + folders.len() < MOST_ARCHIVES {
                    folders.push((name + "/", depth + 1));
                }
            }
        }
        Ok(archives)
    }

    fn ship(&mut self, dir: &Path, path: RelPath, content: Content) -> Result<Shipped, String> {
        let bytes = match content {
            Content::Whole { bytes, .. } => Ok(bytes),
            Content::Partial(_) => Err("is still being written".into()),
            Content::Unreadable(cause) | Content::Dangling(cause) => Err(cause),
        };
        self.room = self.room.checked_sub(bytes.as_ref().map_or(0, Vec::len)).ok_or_else(|| {
            format!(
                "{} is larger than the limit of {} MiB; keep images out of it",
                dir.display(),
                LARGEST >> 20
            )
        })?;
        Ok(Shipped { path, content: bytes.map(|bytes| STANDARD.encode(bytes)) })
    }
}
