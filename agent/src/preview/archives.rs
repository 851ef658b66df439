//! The node's disk as it would be with a proposal's static archives. They stay in memory.

use std::collections::BTreeMap;
use std::io::{self, Cursor, Read};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;

use super::shipped::Shipped;
use crate::helm::source::read_file;
use crate::machine::{Disk, Durability, FileEvent, FileKind, FileSystem, FolderWatcher, Metadata, OpenFile};

pub struct ProposedArchives {
    disk: Disk,
    /// What the disk has below these counts as gone.
    emptied: Vec<PathBuf>,
    files: BTreeMap<PathBuf, Bytes>,
}

impl ProposedArchives {
    pub fn over(disk: &Disk) -> Self {
        Self { disk: disk.clone(), emptied: Vec::new(), files: BTreeMap::new() }
    }

    pub fn empty(&mut self, dir: &Path) {
        self.emptied.push(dir.into());
    }

    /// One that the client could not read is missed by the chart that names it.
    pub fn add(&mut self, dir: &Path, archives: Vec<Shipped>) {
        for (name, bytes) in archives.into_iter().map(Shipped::bytes) {
            let name = Path::new(name.as_str());
            let Ok(bytes) = bytes else { continue };
            if !name.components().all(|part| matches!(part, Component::Normal(_))) {
                continue;
            }
            let path = dir.join(name);
            let is_there = !self.is_gone(&path) && read_file(&self.disk, &path).is_ok_and(|old| old == bytes);
            if !is_there {
                self.files.insert(path, bytes.into());
            }
        }
    }

    /// `None` if it would be as it is.
    pub fn into_disk(self) -> Option<Disk> {
        if self.emptied.is_empty() && self.files.is_empty() { None } else { Some(Disk::new(Arc::new(self))) }
    }

    fn is_gone(&self, path: &Path) -> bool {
        self.emptied.iter().any(|dir| path.starts_with(dir))
    }
}

impl FileSystem for ProposedArchives {
    fn metadata(&self, path: &Path) -> io::Result<Metadata> {
        match self.files.get(path) {
            Some(bytes) => Ok(metadata_of(bytes)),
            None if self.is_gone(path) => Err(io::ErrorKind::NotFound.into()),
            None => self.disk.metadata(path),
        }
    }

    fn is_link(&self, path: &Path) -> bool {
        !self.files.contains_key(path) && !self.is_gone(path) && self.disk.is_link(path)
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn OpenFile>> {
        match self.files.get(path) {
            Some(bytes) => Ok(Box::new(InMemory(Cursor::new(bytes.clone())))),
            None if self.is_gone(path) => Err(io::ErrorKind::NotFound.into()),
            None => self.disk.open(path),
        }
    }

    // Archives are only ever opened by name, so the rest is about other files.

    fn canonicalize(&self, path: &Path) -> io::Result<PathBuf> {
        self.disk.canonicalize(path)
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<PathBuf>> {
        self.disk.list(folder)
    }

    fn write(&self, path: &Path, content: &[u8], durability: Durability) -> io::Result<()> {
        self.disk.write(path, content, durability)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.disk.remove(path)
    }

    fn touch(&self, path: &Path) -> io::Result<()> {
        self.disk.touch(path)
    }

    fn watcher(&self, report: Box<dyn Fn(FileEvent) + Send>) -> io::Result<Box<dyn FolderWatcher>> {
        self.disk.watcher(report)
    }
}

struct InMemory(Cursor<Bytes>);

impl Read for InMemory {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl OpenFile for InMemory {
    fn metadata(&self) -> io::Result<Metadata> {
        Ok(metadata_of(self.0.get_ref()))
    }

    fn has_writer(&self) -> Option<bool> {
        Some(false)
    }
}

fn metadata_of(bytes: &[u8]) -> Metadata {
    let time = jiff::Timestamp::UNIX_EPOCH;
    let size = bytes.len() as u64;
    Metadata { kind: FileKind::Regular, device: 0, inode: 0, size, modified: time, changed: time }
}
