//! The node's files, as far as the daemon reads, watches and writes them. Every call blocks.

use std::io::{self, Read};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;

/// Begins the name of a file that is being written, or that a kill has left half written.
pub const PARTIAL_PREFIX: &str = ".tmp";

pub trait FileSystem: Send + Sync {
    /// Follows links.
    fn metadata(&self, path: &Path) -> io::Result<Metadata>;
    fn is_link(&self, path: &Path) -> bool;
    fn canonicalize(&self, path: &Path) -> io::Result<PathBuf>;
    /// The full paths of the entries, in any order.
    fn list(&self, folder: &Path) -> io::Result<Vec<PathBuf>>;
    /// For reading. A pipe in the file's place does not block.
    fn open(&self, path: &Path) -> io::Result<Box<dyn OpenFile>>;
    /// Makes the file and its folder, for the daemon's user alone. Readers see the old content or the new. A folder
    /// takes one write at a time.
    fn write(&self, path: &Path, content: &[u8], durability: Durability) -> io::Result<()>;
    fn remove(&self, path: &Path) -> io::Result<()>;
    /// Sets the time of the last modification to now.
    fn touch(&self, path: &Path) -> io::Result<()>;
    fn watcher(&self, report: Box<dyn Fn(FileEvent) + Send>) -> io::Result<Box<dyn FolderWatcher>>;
}

pub trait OpenFile: Read {
    fn metadata(&self) -> io::Result<Metadata>;
    /// Whether any process has it open for writing. `None` if the system will not say.
    fn has_writer(&self) -> Option<bool>;
}

/// Reports on the direct entries of folders.
pub trait FolderWatcher: Send {
    /// Fails with `QuotaExceeded` if the system is out of watches.
    fn watch(&mut self, folder: &Path) -> io::Result<()>;
    fn unwatch(&mut self, folder: &Path);
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum FileEvent {
    /// It was written to, and is still open.
    Written(PathBuf),
    /// Its writer has closed it.
    Closed(PathBuf),
    RenamedIn(PathBuf),
    /// It was made, removed, renamed away, or had its attributes changed.
    Other(PathBuf),
    /// Some events were lost.
    Overflow,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Durability {
    /// A power cut leaves the old content or the new.
    Synced,
    /// A power cut can also leave the file empty or zeroed.
    Unsynced,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileKind {
    Regular,
    Folder,
    Other,
}

/// Differs after any write, even one that sets `modified` back: nothing can set `changed`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Metadata {
    pub kind: FileKind,
    pub device: u64,
    pub inode: u64,
    pub size: u64,
    pub modified: Timestamp,
    pub changed: Timestamp,
}

impl Metadata {
    pub fn is_file(&self) -> bool {
        self.kind == FileKind::Regular
    }

    pub fn is_folder(&self) -> bool {
        self.kind == FileKind::Folder
    }
}

#[derive(Clone)]
pub struct Disk(Arc<dyn FileSystem>);

impl Disk {
    pub fn new(files: Arc<dyn FileSystem>) -> Self {
        Self(files)
    }

    pub fn exists(&self, path: &Path) -> bool {
        self.metadata(path).is_ok()
    }

    /// The first `limit` bytes of a regular file.
    pub fn read_up_to(&self, path: &Path, limit: u64) -> io::Result<Vec<u8>> {
        let mut file = self.open(path)?;
        if !file.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        file.read_up_to(limit)
    }

    /// For a file that the agent wrote.
    pub fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        self.read_up_to(path, u64::MAX)
    }
}

impl Deref for Disk {
    type Target = dyn FileSystem;

    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}

impl dyn OpenFile {
    pub fn read_up_to(&mut self, limit: u64) -> io::Result<Vec<u8>> {
        let expected = usize::try_from(self.metadata()?.size.min(limit)).unwrap_or(0);
        let mut bytes = Vec::new();
        // One more, so that finding the end does not double the buffer.
        bytes.try_reserve_exact(expected.saturating_add(1))?;
        self.take(limit).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}
