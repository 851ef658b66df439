//! Finds the programs that the agent runs.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Tells a binary from the one that replaced it: device, inode and change time.
pub type Identity = (u64, u64, i64);

/// The `configured` program, else the `name` that the packages bring, else the one on `PATH`. The error says where
/// there is none.
pub fn locate(name: &str, configured: Option<&Path>) -> Result<(PathBuf, Identity), String> {
    let on_path = |name: &Path| -> Vec<_> {
        let path = std::env::var_os("PATH").unwrap_or_default();
        std::env::split_paths(&path).filter(|dir| dir.is_absolute()).map(|dir| dir.join(name)).collect()
    };
    let bundled = || Some(std::env::current_exe().ok()?.parent()?.join("../lib/manifestd").join(name));
    let (candidates, missing) = match configured {
        Some(name) if name.parent() == Some(Path::new("")) => (on_path(name), format!("no {name:?} on PATH")),
        Some(path) => (vec![path.into()], format!("no program at {path:?}")),
        None => (bundled().into_iter().chain(on_path(name.as_ref())).collect(), format!("no {name} on PATH")),
    };
    let program = |path: PathBuf| {
        let file = path.metadata().ok().filter(|file| file.is_file() && file.mode() & 0o111 != 0)?;
        Some((path, (file.dev(), file.ino(), file.ctime())))
    };
    candidates.into_iter().find_map(program).ok_or_else(|| format!("there is {missing}"))
}
