//! The file system of Linux, with inotify.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use jiff::Timestamp;
use notify::event::{AccessKind, AccessMode, ModifyKind, RenameMode};
use notify::{EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};

use super::disk::{
    Durability, FileEvent, FileKind, FileSystem, FolderWatcher, Metadata, OpenFile, PARTIAL_PREFIX,
};

pub struct RealDisk;

impl FileSystem for RealDisk {
    fn metadata(&self, path: &Path) -> io::Result<Metadata> {
        fs::metadata(path).map(convert)
    }

    fn is_link(&self, path: &Path) -> bool {
        path.is_symlink()
    }

    fn canonicalize(&self, path: &Path) -> io::Result<PathBuf> {
        fs::canonicalize(path)
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<PathBuf>> {
        fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect()
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn OpenFile>> {
        Ok(Box::new(
            OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?,
        ))
    }

    fn write(&self, path: &Path, content: &[u8], durability: Durability) -> io::Result<()> {
        // Always the same name, so that the next write takes over what a kill has left.
        let partial = path.with_file_name(format!("{PARTIAL_PREFIX}-partial"));
        let write = || {
            if let Some(folder) = path.parent() {
                DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            }
            let mut file =
                OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&partial)?;
            file.write_all(content)?;
            if durability == Durability::Synced {
                file.sync_all()?;
            }
            fs::rename(&partial, path)
        };
        write().inspect_err(|_| drop(fs::remove_file(&partial)))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn touch(&self, path: &Path) -> io::Result<()> {
        File::open(path)?.set_modified(SystemTime::now())
    }

    fn watcher(&self, report: Box<dyn Fn(FileEvent) + Send>) -> io::Result<Box<dyn FolderWatcher>> {
        // Opens are left out, or every scan would cause the next.
        let config =
            notify::Config::default().with_event_kinds(EventKindMask::CORE | EventKindMask::ACCESS_CLOSE);
        let forward = move |event| translate(event).into_iter().for_each(&report);
        Ok(Box::new(RecommendedWatcher::new(forward, config).map_err(io::Error::other)?))
    }
}

fn translate(event: notify::Result<notify::Event>) -> Vec<FileEvent> {
    let event = match event {
        Ok(event) if !event.need_rescan() => event,
        _ => return vec![FileEvent::Overflow],
    };
    let kind = match event.kind {
        EventKind::Access(AccessKind::Close(AccessMode::Write)) => FileEvent::Closed,
        EventKind::Access(_) | EventKind::Modify(ModifyKind::Name(RenameMode::Both)) => return Vec::new(),
        EventKind::Modify(ModifyKind::Data(_)) => FileEvent::Written,
        EventKind::Modify(ModifyKind::Name(RenameMode::To)) => FileEvent::RenamedIn,
        _ => FileEvent::Other,
    };
    event.paths.into_iter().map(kind).collect()
}

impl FolderWatcher for RecommendedWatcher {
    fn watch(&mut self, folder: &Path) -> io::Result<()> {
        Watcher::watch(self, folder, RecursiveMode::NonRecursive).map_err(|error| match error.kind {
            notify::ErrorKind::MaxFilesWatch => io::ErrorKind::QuotaExceeded.into(),
            _ => io::Error::other(error),
        })
    }

    fn unwatch(&mut self, folder: &Path) {
        Watcher::unwatch(self, folder).ok();
    }
}

fn convert(metadata: fs::Metadata) -> Metadata {
    let time = |seconds, nanoseconds: i64| {
        Timestamp::new(seconds, nanoseconds.try_into().unwrap_or_default()).unwrap_or_default()
    };
    let kind = if metadata.is_file() {
        FileKind::Regular
    } else if metadata.is_dir() {
        FileKind::Folder
    } else {
        FileKind::Other
    };
    Metadata {
        kind,
        device: metadata.dev(),
        inode: metadata.ino(),
        size: metadata.len(),
        modified: time(metadata.mtime(), metadata.mtime_nsec()),
        changed: time(metadata.ctime(), metadata.ctime_nsec()),
    }
}

impl OpenFile for File {
    fn metadata(&self) -> io::Result<Metadata> {
        File::metadata(self).map(convert)
    }

    fn has_writer(&self) -> Option<bool> {
        is_open_for_writing(self)
    }
}

/// The kernel refuses a read lease on a file that any process has open for writing. `None` if it will not
/// say: that takes the file's owner or `CAP_LEASE`, and a local file system.
#[expect(unsafe_code, reason = "no safe wrapper offers file leases")]
fn is_open_for_writing(file: &File) -> Option<bool> {
    use nix::sys::statfs::{FsType, NFS_SUPER_MAGIC, fstatfs};
    const F_SETSIG: libc::c_int = 10;
    const SMB: [FsType; 2] = [FsType(0xFF53_4D42_u32 as _), FsType(0xFE53_4D42_u32 as _)];
    // These refuse any lease that their server has not delegated.
    let system = fstatfs(file).ok()?.filesystem_type();
    if system == NFS_SUPER_MAGIC || SMB.contains(&system) {
        return None;
    }
    let fcntl = |command, value: libc::c_int| {
        // SAFETY: the descriptor is open for as long as `file` is borrowed, and both commands take an integer.
        nix::Error::result(unsafe { libc::fcntl(file.as_raw_fd(), command, value) })
    };
    // A writer that opens the file during the lease raises a signal: make it one that is ignored.
    fcntl(F_SETSIG, libc::SIGURG).ok()?;
    match fcntl(libc::F_SETLEASE, libc::F_RDLCK) {
        Ok(_) => fcntl(libc::F_SETLEASE, libc::F_UNLCK).ok().map(|_| false),
        Err(error) => (error == nix::Error::EAGAIN).then_some(true),
    }
}
