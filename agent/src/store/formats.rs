//! Opens the store of this version's format, `store-N`, or makes it anew.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tracing::{info, warn};

use super::database::{Database, Fault};
use super::state_dir::create_private;

pub const FORMAT: usize = 2;
/// Enough for a new store: two of sled's segments.
const ROOM_BYTES: usize = 1 << 20;

pub fn current(root: &Path) -> PathBuf {
    directory(root, FORMAT)
}

pub fn open(root: &Path) -> Result<Database, Fault> {
    let path = current(root);
    if let Some(newer) = formats_in(root).into_iter().filter(|&format| format > FORMAT).max() {
        let newer = directory(root, newer);
        info!(
            "{} is from a newer manifestd and is left untouched; using {}",
            newer.display(),
            path.display()
        );
    }
    Database::open(&path).or_else(|fault| {
        blame_store(root, &fault)?;
        let aside = path.with_extension("damaged");
        discard(&aside);
        fs::rename(&path, &aside)?;
        warn!(
            "the store is damaged: {fault}. It is set aside as {}, and the state is rebuilt",
            aside.display()
        );
        Database::open(&path)
    })
}

/// After a failure. Leaves the store alone until the directory takes writes again.
pub fn reopen(root: &Path) -> Result<Database, Fault> {
    check_room(root)?;
    open(root)
}

/// Succeeds if `fault` is the store's own. A full or read-only disk is no reason to give one up.
pub fn blame_store(root: &Path, fault: &Fault) -> Result<(), Fault> {
    match fault {
        Fault::Busy => Err(Fault::Busy),
        Fault::Other(_) => Ok(check_room(root)?),
    }
}

fn check_room(root: &Path) -> io::Result<()> {
    create_private(root)?;
    tempfile::tempfile_in(root)?.write_all(&vec![1; ROOM_BYTES])
}

pub fn directory(root: &Path, format: usize) -> PathBuf {
    root.join(format!("store-{format}"))
}

fn formats_in(root: &Path) -> Vec<usize> {
    let names = fs::read_dir(root).into_iter().flatten().flatten().map(|entry| entry.file_name());
    names
        .filter_map(|name| name.to_str()?.strip_prefix("store-")?.parse().ok())
        .filter(|&format| format > 0)
        .collect()
}

pub fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    create_private(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let target = to.join(entry.file_name());
        if entry.file_type()?.is_dir() {
            copy_tree(&entry.path(), &target)?;
        } else {
            fs::copy(entry.path(), target)?;
        }
    }
    Ok(())
}

pub fn discard(path: &Path) {
    fs::remove_dir_all(path).or_else(|_| fs::remove_file(path)).ok();
}
