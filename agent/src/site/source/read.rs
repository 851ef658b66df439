//! Reads one file, unless someone is still writing it.

use std::io;
use std::path::Path;

use crate::machine::{Disk, Metadata};
use crate::manifest::MAX_FILE_BYTES;

pub(super) const IRREGULAR: &str = "is not a regular file; remove it or rename it";

/// `None` while the file is being written. `seen_writing` decides where the kernel will not say.
pub(super) fn finished(
    disk: &Disk,
    path: &Path,
    meta: &Metadata,
    seen_writing: bool,
) -> Result<Option<Vec<u8>>, String> {
    // Even opening a device or a FIFO can have effects.
    if !meta.is_file() {
        return Err(IRREGULAR.into());
    }
    if meta.size > MAX_FILE_BYTES as u64 {
        return Err(format!("is larger than the limit of {} MiB; split it", MAX_FILE_BYTES >> 20));
    }
    let attempt = || -> io::Result<_> {
        let mut file = disk.open(path)?;
        if file.has_writer().unwrap_or(seen_writing) {
            return Ok(None);
        }
        let bytes = file.read_up_to(MAX_FILE_BYTES as u64)?;
        Ok((file.metadata()? == *meta).then_some(bytes))
    };
    match attempt() {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::WouldBlock) => Ok(None),
        other => other.map_err(|error| format!("cannot be read: {error}")),
    }
}

/// Whatever can be read of a regular file, finished or not.
pub(super) fn as_it_is(disk: &Disk, path: &Path) -> Vec<u8> {
    if !disk.metadata(path).is_ok_and(|meta| meta.is_file()) {
        return Vec::new();
    }
    disk.read_up_to(path, MAX_FILE_BYTES as u64).unwrap_or_default()
}
