//! The folder that has each content once, in a file named by its checksum.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use tracing::warn;

use super::Packed;
use super::state_dir::create_private;
use crate::digest::Checksum;

/// Past this many new files, one sync of the file system costs less than one for each.
const MOST_SINGLE_SYNCS: usize = 16;

pub struct ContentFiles(PathBuf);

impl ContentFiles {
    pub fn of_store(store: &Path) -> Self {
        Self(store.join("contents"))
    }

    /// With the size of each.
    pub fn list(&self) -> Vec<(Checksum, u64)> {
        let entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        let describe = |entry: fs::DirEntry| {
            Some((Checksum::from_hex(entry.file_name().to_str()?)?, entry.metadata().ok()?.len()))
        };
        entries.filter_map(describe).collect()
    }

    pub fn read(&self, checksum: Checksum) -> Option<Vec<u8>> {
        let file = self.file(checksum);
        let bytes = fs::read(&file).ok()?;
        if Checksum::of(&bytes) != checksum {
            warn!("{} is damaged: it fails its checksum", file.display());
            return None;
        }
        Some(bytes)
    }

    /// Returns once they are all on the disk. A file that is there and sound costs no write.
    pub fn write<'a>(&self, contents: impl Iterator<Item = (Checksum, &'a Packed)>) -> io::Result<()> {
        create_private(&self.0)?;
        let mut written = Vec::new();
        for (checksum, content) in contents {
            let file = self.file(checksum);
            let Some(mut bytes) = content.reader() else { continue };
            if File::open(&file).and_then(Checksum::of_stream).ok() != Some(checksum) {
                let copied = File::create(&file).and_then(|mut new| io::copy(&mut bytes, &mut new));
                copied.inspect_err(|_| drop(fs::remove_file(&file)))?;
                written.push(file);
            }
        }
        if written.len() > MOST_SINGLE_SYNCS {
            return Ok(nix::unistd::syncfs(File::open(&self.0)?)?);
        }
        if !written.is_empty() {
            written.push(self.0.clone());
        }
        written.iter().try_for_each(|path| File::open(path)?.sync_all())
    }

    pub fn remove(&self, checksum: Checksum) {
        fs::remove_file(self.file(checksum)).ok();
    }

    fn file(&self, checksum: Checksum) -> PathBuf {
        self.0.join(checksum.hex())
    }
}
