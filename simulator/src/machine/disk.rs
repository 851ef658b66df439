//! Folders and files in memory, with mounts, inotify, a full disk and power cuts. It has no links.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Cursor, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use manifestd::host::{
    Clock, Durability, FileEvent, FileKind, FileSystem, FolderWatcher, Metadata, OpenFile,
};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::faults::{Life, Struck};

/// Linux writes a file back after about this time.
const WRITEBACK: Duration = Duration::from_secs(30);
const ROOT_DEVICE: u64 = 1;

#[derive(Clone)]
struct Entry {
    metadata: Metadata,
    content: Bytes,
    has_writer: bool,
    /// Until then a power cut damages it.
    unsynced_until: Option<Instant>,
}

struct Watches {
    /// By inode, as a watch follows the folder and not its path.
    folders: BTreeSet<u64>,
    report: Box<dyn Fn(FileEvent) + Send>,
}

#[derive(Default)]
struct State {
    entries: BTreeMap<PathBuf, Entry>,
    /// The entries of each folder that has lost its mount.
    unmounted: BTreeMap<PathBuf, Vec<(PathBuf, Entry)>>,
    watchers: Vec<Weak<Mutex<Watches>>>,
    last_inode: u64,
    full_until: Option<Instant>,
    has_refused_a_write: bool,
    /// How many of the next events are lost.
    events_to_lose: u32,
}

/// The disk as the operator and the faults use it. It outlasts the agent.
#[derive(Clone)]
pub struct ModelDisk {
    state: Arc<Mutex<State>>,
    clock: Clock,
}

impl ModelDisk {
    pub fn new(clock: Clock) -> Self {
        Self { state: Arc::default(), clock }
    }

    pub fn make_folder(&self, path: &Path) {
        if self.state.lock().entries.contains_key(path) {
            return;
        }
        if let Some(parent) = path.parent() {
            self.make_folder(parent);
        }
        self.insert(path, FileKind::Folder, Bytes::new());
        self.tell(path, FileEvent::Other);
    }

    /// Makes a folder that lies on a device of its own.
    pub fn make_mount(&self, path: &Path, device: u64) {
        self.make_folder(path);
        if let Some(entry) = self.state.lock().entries.get_mut(path) {
            entry.metadata.device = device;
        }
    }

    /// As `rsync` does it.
    pub fn rename_in(&self, path: &Path, content: Bytes) {
        self.make_folder(path.parent().unwrap_or(path));
        self.insert(path, FileKind::Regular, content);
        self.tell(path, FileEvent::RenamedIn);
    }

    /// As `cp` does it. The file stays open until `close`.
    pub fn write_in_place(&self, path: &Path, content: Bytes) {
        self.make_folder(path.parent().unwrap_or(path));
        let before = self.state.lock().entries.get(path).map(|entry| entry.metadata.inode);
        self.insert(path, FileKind::Regular, content);
        if let Some(entry) = self.state.lock().entries.get_mut(path) {
            entry.metadata.inode = before.unwrap_or(entry.metadata.inode);
            entry.has_writer = true;
        }
        self.tell(path, FileEvent::Written);
    }

    pub fn close(&self, path: &Path) {
        if let Some(entry) = self.state.lock().entries.get_mut(path) {
            entry.has_writer = false;
        }
        self.tell(path, FileEvent::Closed);
    }

    /// A file, or a folder with all that is in it. False if there is none.
    pub fn remove(&self, path: &Path) -> bool {
        let existed = !self.take_tree(path).is_empty();
        if existed {
            self.tell(path, FileEvent::Other);
        }
        existed
    }

    /// The regular files at and below `folder`.
    pub fn files_in(&self, folder: &Path) -> BTreeMap<PathBuf, Bytes> {
        let state = self.state.lock();
        let files = state.below(folder).filter(|(_, entry)| entry.metadata.is_file());
        files.map(|(path, entry)| (path.clone(), entry.content.clone())).collect()
    }

    /// Leaves an empty folder of the parent's device in its place.
    pub fn unmount(&self, folder: &Path) {
        let hidden = self.take_tree(folder);
        self.state.lock().unmounted.insert(folder.into(), hidden);
        self.insert(folder, FileKind::Folder, Bytes::new());
    }

    /// Like the kernel, it sends no event.
    pub fn mount_again(&self, folder: &Path) {
        let mut state = self.state.lock();
        let hidden = state.unmounted.remove(folder).unwrap_or_default();
        state.entries.extend(hidden);
    }

    pub fn fill_for(&self, time: Duration) {
        let mut state = self.state.lock();
        state.full_until = Some(Instant::now() + time);
        state.has_refused_a_write = false;
    }

    pub fn is_full(&self) -> bool {
        self.state.lock().full_until.is_some_and(|end| Instant::now() < end)
    }

    /// A full disk counts as one fault, when the agent first meets it.
    pub fn refuse_write(&self, life: &Life) {
        if !std::mem::replace(&mut self.state.lock().has_refused_a_write, true) {
            life.count(Struck::FullDisk);
        }
    }

    /// They are reported as an overflow.
    pub fn lose_events(&self, count: u32) {
        self.state.lock().events_to_lose = count;
    }

    /// Empties or zeroes what was not synced.
    pub fn cut_power(&self) {
        for entry in self.state.lock().entries.values_mut() {
            if entry.unsynced_until.take().is_some_and(|until| Instant::now() < until) {
                entry.content = vec![0; if fastrand::bool() { 0 } else { entry.content.len() }].into();
                entry.metadata.size = entry.content.len() as u64;
            }
        }
    }

    fn insert(&self, path: &Path, kind: FileKind, content: Bytes) {
        let mut state = self.state.lock();
        state.last_inode += 1;
        let parent = path.parent().and_then(|parent| state.entries.get(parent));
        let metadata = Metadata {
            kind,
            device: parent.map_or(ROOT_DEVICE, |parent| parent.metadata.device),
            inode: state.last_inode,
            size: content.len() as u64,
            modified: self.clock.now(),
            changed: self.clock.now(),
        };
        state
            .entries
            .insert(path.into(), Entry { metadata, content, has_writer: false, unsynced_until: None });
    }

    fn take_tree(&self, root: &Path) -> Vec<(PathBuf, Entry)> {
        self.state.lock().entries.extract_if(.., |path, _| path.starts_with(root)).collect()
    }

    fn tell(&self, path: &Path, event: fn(PathBuf) -> FileEvent) {
        let mut state = self.state.lock();
        let Some(folder) = path.parent().and_then(|parent| state.entries.get(parent)) else { return };
        let folder = folder.metadata.inode;
        state.watchers.retain(|watcher| watcher.strong_count() > 0);
        for watcher in state.watchers.clone().iter().filter_map(Weak::upgrade) {
            let watcher = watcher.lock();
            if !watcher.folders.contains(&folder) {
                continue;
            }
            if state.events_to_lose == 0 {
                (watcher.report)(event(path.into()));
            } else {
                state.events_to_lose -= 1;
                (watcher.report)(FileEvent::Overflow);
            }
        }
    }

    fn entry(&self, path: &Path) -> io::Result<Entry> {
        self.state.lock().entries.get(path).cloned().ok_or_else(|| ErrorKind::NotFound.into())
    }
}

impl State {
    fn below<'a>(&'a self, root: &'a Path) -> impl Iterator<Item = (&'a PathBuf, &'a Entry)> {
        self.entries.range(root.to_owned()..).take_while(move |(path, _)| path.starts_with(root))
    }
}

/// The disk as one run of the agent uses it. Once that run is killed, it changes nothing.
pub struct DiskAccess {
    pub disk: ModelDisk,
    pub life: Life,
}

impl DiskAccess {
    fn change(&self, change: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        if self.life.has_ended() {
            return Err(ErrorKind::Interrupted.into());
        }
        let outcome = change();
        self.life.step();
        outcome
    }
}

impl FileSystem for DiskAccess {
    fn metadata(&self, path: &Path) -> io::Result<Metadata> {
        Ok(self.disk.entry(path)?.metadata)
    }

    fn is_link(&self, _: &Path) -> bool {
        false
    }

    fn canonicalize(&self, path: &Path) -> io::Result<PathBuf> {
        self.metadata(path).map(|_| path.into())
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<PathBuf>> {
        self.metadata(folder)?;
        let state = self.disk.state.lock();
        let paths = state.below(folder).map(|(path, _)| path);
        Ok(paths.filter(|path| path.parent() == Some(folder)).cloned().collect())
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn OpenFile>> {
        let entry = self.disk.entry(path)?;
        Ok(Box::new(Opened { content: Cursor::new(entry.content.clone()), entry }))
    }

    fn write(&self, path: &Path, content: &[u8], durability: Durability) -> io::Result<()> {
        self.change(|| {
            if self.disk.is_full() {
                self.disk.refuse_write(&self.life);
                return Err(ErrorKind::StorageFull.into());
            }
            self.disk.rename_in(path, Bytes::copy_from_slice(content));
            if let Some(entry) = self.disk.state.lock().entries.get_mut(path)
                && durability == Durability::Unsynced
            {
                entry.unsynced_until = Some(Instant::now() + WRITEBACK);
            }
            Ok(())
        })
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.change(|| if self.disk.remove(path) { Ok(()) } else { Err(ErrorKind::NotFound.into()) })
    }

    fn touch(&self, path: &Path) -> io::Result<()> {
        self.change(|| {
            let mut state = self.disk.state.lock();
            state.entries.get_mut(path).ok_or(ErrorKind::NotFound)?.metadata.modified = self.disk.clock.now();
            Ok(())
        })
    }

    fn watcher(&self, report: Box<dyn Fn(FileEvent) + Send>) -> io::Result<Box<dyn FolderWatcher>> {
        let watches = Arc::new(Mutex::new(Watches { folders: BTreeSet::new(), report }));
        self.disk.state.lock().watchers.push(Arc::downgrade(&watches));
        Ok(Box::new(Watcher { disk: self.disk.clone(), watches, inodes: BTreeMap::new() }))
    }
}

struct Opened {
    entry: Entry,
    content: Cursor<Bytes>,
}

impl Read for Opened {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.content.read(buffer)
    }
}

impl OpenFile for Opened {
    fn metadata(&self) -> io::Result<Metadata> {
        Ok(self.entry.metadata)
    }

    fn has_writer(&self) -> Option<bool> {
        Some(self.entry.has_writer)
    }
}

struct Watcher {
    disk: ModelDisk,
    watches: Arc<Mutex<Watches>>,
    inodes: BTreeMap<PathBuf, u64>,
}

impl FolderWatcher for Watcher {
    fn watch(&mut self, folder: &Path) -> io::Result<()> {
        let inode = self.disk.entry(folder)?.metadata.inode;
        self.inodes.insert(folder.into(), inode);
        self.watches.lock().folders.insert(inode);
        Ok(())
    }

    fn unwatch(&mut self, folder: &Path) {
        if let Some(inode) = self.inodes.remove(folder) {
            self.watches.lock().folders.remove(&inode);
        }
    }
}
