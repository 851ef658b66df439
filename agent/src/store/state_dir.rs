//! The state directory, which one daemon holds at a time.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Holds the lock until it is dropped.
#[derive(Debug)]
pub struct StateDir {
    path: PathBuf,
    _lock: File,
}

#[derive(Debug, thiserror::Error)]
pub enum LockError {
    #[error("another manifestd is already running on the state directory {}; stop it, or pass another --state-dir", .0.display())]
    Taken(PathBuf),
    #[error("cannot open the state directory {}: {cause}; pass a --state-dir that this user can write to", .path.display())]
    Unusable { path: PathBuf, cause: io::Error },
}

impl StateDir {
    /// The lock is on the directory itself, so it needs no space and no write access.
    pub fn lock(path: impl AsRef<Path>) -> Result<Self, LockError> {
        let path = path.as_ref();
        let unusable = |cause| LockError::Unusable { path: path.into(), cause };
        fs::create_dir_all(path).map_err(unusable)?;
        let lock = File::open(path).map_err(unusable)?;
        // A directory with content may be shared with others, so its mode is not ours to change. All that the
        // agent puts there is private by its own mode.
        if fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none()) {
            lock.set_permissions(Permissions::from_mode(0o700)).ok();
        }
        // A child of the previous holder shares the lock between its fork and its exec.
        for _ in 0..20 {
            match lock.try_lock() {
                Ok(()) => return Ok(Self { path: path.into(), _lock: lock }),
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(10)),
                Err(TryLockError::Error(cause)) => return Err(unusable(cause)),
            }
        }
        Err(LockError::Taken(path.into()))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

pub(super) fn create_private(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}
