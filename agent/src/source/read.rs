//! Reads one file, unless someone is still writing it.

use std::fs::{File, Metadata, OpenOptions};
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use crate::manifest::MAX_FILE_BYTES;

pub(super) const IRREGULAR: &str = "is not a regular file; remove it or rename it";

/// Changes with any write, even one that sets the mtime back: nothing can set a ctime.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Stamp(u64, u64, u64, [i64; 4]);

impl Stamp {
    pub fn of(meta: &Metadata) -> Self {
        Self(
            meta.dev(),
            meta.ino(),
            meta.len(),
            [meta.ctime(), meta.ctime_nsec(), meta.mtime(), meta.mtime_nsec()],
        )
    }
}

/// `None` while the file is being written. `seen_writing` decides where the kernel will not say.
pub(super) fn finished(path: &Path, meta: &Metadata, seen_writing: bool) -> Result<Option<Vec<u8>>, String> {
    // Even opening a device or a FIFO can have effects.
    if !meta.is_file() {
        return Err(IRREGULAR.into());
    }
    if meta.len() > MAX_FILE_BYTES as u64 {
        return Err(format!("is larger than the limit of {} MiB; split it", MAX_FILE_BYTES >> 20));
    }
    let attempt = || -> io::Result<_> {
        let file = open(path)?;
        if is_open_for_writing(&file).unwrap_or(seen_writing) {
            return Ok(None);
        }
        let bytes = bounded(&file)?;
        Ok((Stamp::of(&file.metadata()?) == Stamp::of(meta)).then_some(bytes))
    };
    match attempt() {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::WouldBlock) => Ok(None),
        other => other.map_err(|error| format!("cannot be read: {error}")),
    }
}

/// Whatever can be read of a regular file, finished or not.
pub(super) fn as_it_is(path: &Path) -> Vec<u8> {
    let file = path.is_file().then(|| open(path).ok()).flatten();
    file.and_then(|file| bounded(&file).ok()).unwrap_or_default()
}

fn open(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)
}

fn bounded(file: &File) -> io::Result<Vec<u8>> {
    let limit = MAX_FILE_BYTES as u64;
    let mut bytes = Vec::with_capacity(usize::try_from(file.metadata()?.len().min(limit)).unwrap_or(0) + 1);
    file.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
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
