//! What an agent has left on the disk.

use std::fs;
use std::path::{Path, PathBuf};

/// The regular files at any depth. It follows no link: those that a killed helm leaves lead to this process's own open
/// files. Nor does it list a pipe, as reading one would take helm's input away.
pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let files = |entry: fs::DirEntry| match entry.file_type() {
        Ok(kind) if kind.is_file() => vec![entry.path()],
        Ok(kind) if kind.is_dir() => files_under(&entry.path()),
        _ => Vec::new(),
    };
    fs::read_dir(folder).into_iter().flatten().flatten().flat_map(files).collect()
}
