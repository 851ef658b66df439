//! Files that the operating system provides. One that cannot be read is an error, never empty text.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Disk;

const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";
const UPTIME: &str = "/proc/uptime";
const MACHINE_ID: &str = "/etc/machine-id";
/// Each of the three is one short line.
const LONGEST: u64 = 4096;

#[derive(Debug, thiserror::Error)]
#[error("cannot read {}: {cause}; {}", path.display(), self.way_out())]
pub struct Unreadable {
    path: PathBuf,
    cause: io::Error,
}

impl Unreadable {
    pub fn new(path: impl Into<PathBuf>, cause: io::Error) -> Self {
        Self { path: path.into(), cause }
    }

    pub fn is_denied(&self) -> bool {
        self.cause.kind() == io::ErrorKind::PermissionDenied
    }

    fn way_out(&self) -> &'static str {
        if self.cause.kind() == io::ErrorKind::InvalidData {
            "correct it"
        } else if self.path.starts_with("/proc") {
            "mount all of /proc for the agent, as with ProcSubset=all in its systemd unit"
        } else {
            "make it readable for the agent"
        }
    }
}

/// The outcome of reading `path`, where it need not exist. Every other failure stays one.
pub fn if_present<T>(path: &Path, outcome: io::Result<T>) -> Result<Option<T>, Unreadable> {
    match outcome {
        Ok(content) => Ok(Some(content)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(Unreadable::new(path, error)),
    }
}

/// The kernel draws it anew at each boot, so it also differs between clones of one image.
pub fn boot_id(disk: &Disk) -> Result<String, Unreadable> {
    match line(disk, BOOT_ID) {
        Ok(id) if id.is_empty() => Err(Unreadable::new(BOOT_ID, io::Error::other("it is empty"))),
        Ok(id) => Ok(id),
        Err(error) => Err(Unreadable::new(BOOT_ID, error)),
    }
}

/// Cut to the second.
pub fn uptime(disk: &Disk) -> Result<Duration, Unreadable> {
    let text = line(disk, UPTIME).map_err(|error| Unreadable::new(UPTIME, error))?;
    match text.split('.').next().and_then(|seconds| seconds.parse::<u32>().ok()) {
        Some(seconds) => Ok(Duration::from_secs(seconds.into())),
        None => Err(Unreadable::new(UPTIME, io::Error::other("it does not begin with a number"))),
    }
}

/// Containers and systems without systemd often have none.
pub fn machine_id(disk: &Disk) -> Result<Option<String>, Unreadable> {
    let id = if_present(Path::new(MACHINE_ID), line(disk, MACHINE_ID))?;
    Ok(id.filter(|id| !id.is_empty()))
}

fn line(disk: &Disk, path: &str) -> io::Result<String> {
    let bytes = disk.open(Path::new(path))?.read_up_to(LONGEST)?;
    Ok(String::from_utf8_lossy(&bytes).trim().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_missing_file_counts_as_absent() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("file"), "text").unwrap();
        let read = |name| {
            let path = folder.path().join(name);
            if_present(&path, std::fs::read(&path)).map_err(|error| error.to_string())
        };
        assert_eq!(read("file"), Ok(Some("text".into())));
        assert_eq!(read("missing"), Ok(None));
        let error = read(".").unwrap_err();
        assert!(error.contains(folder.path().to_str().unwrap()) && error.contains("directory"), "{error}");
    }
}
