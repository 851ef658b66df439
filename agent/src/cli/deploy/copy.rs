//! Copies a directory in two steps. The first writes hidden files, and is the one that can run out of room. The second
//! only renames and removes.

use std::collections::BTreeSet;
use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};

use crate::digest::Digest;

/// Begins the name of a staged file. The agent reads no name with a dot in front.
const STAGED_PREFIX: &str = ".manifestd-deploy-";

/// Dropping it removes what was staged and not put in place.
pub struct Copy {
    from: PathBuf,
    to: PathBuf,
    /// The files that differ, each by its path below both directories.
    staged: Vec<PathBuf>,
    to_remove: BTreeSet<PathBuf>,
}

impl Copy {
    pub fn new(from: &Path, to: &Path) -> Self {
        Self { from: from.into(), to: to.into(), staged: Vec::new(), to_remove: BTreeSet::new() }
    }

    pub fn changed(&self) -> &[PathBuf] {
        &self.staged
    }

    /// Removes what a killed command has staged in `folders`.
    pub fn sweep<'a>(&self, folders: impl IntoIterator<Item = &'a Path>) {
        let entries = folders.into_iter().filter_map(|it| fs::read_dir(self.to.join(it)).ok()).flatten();
        for entry in entries.flatten() {
            if entry.file_name().as_bytes().starts_with(STAGED_PREFIX.as_bytes()) {
                fs::remove_file(entry.path()).ok();
            }
        }
    }

    /// Does nothing if the file is there already, as it is.
    pub fn stage(&mut self, path: &Path) -> Result<(), String> {
        let source = self.from.join(path);
        let target = self.to.join(path);
        let unreadable = |error: io::Error| format!("cannot read {}: {error}", source.display());
        let metadata = fs::metadata(&source).map_err(unreadable)?;
        let present = fs::metadata(&target).ok();
        if present.as_ref().is_some_and(Metadata::is_dir) {
            return Err(format!(
                "{} is a folder, and a file is to take its place; remove it",
                target.display()
            ));
        }
        // Only the name of a mark counts, so it may be anything.
        let content = if metadata.is_file() { fs::read(&source).map_err(unreadable)? } else { Vec::new() };
        let is_as_long = present.as_ref().is_some_and(|it| it.is_file() && it.len() == content.len() as u64);
        if is_as_long && fs::read(&target).is_ok_and(|it| it == content) {
            return Ok(());
        }
        let mode = present.map_or((metadata.mode() & 0o644) | 0o600, |present| present.mode() & 0o777);
        self.staged.push(path.into());
        self.write(&staged_name(&target), &content, mode)
            .map_err(|error| format!("cannot write {}: {error}", target.display()))
    }

    fn write(&self, file: &Path, content: &[u8], mode: u32) -> io::Result<()> {
        let folders = file.ancestors().skip(1);
        let new_folders: Vec<_> = folders.take_while(|folder| !folder.exists()).collect();
        fs::create_dir_all(file.parent().unwrap_or(&self.to))?;
        fs::remove_file(file).ok();
        let mut open = OpenOptions::new().write(true).create_new(true).mode(0o600).open(file)?;
        open.write_all(content)?;
        open.set_permissions(fs::Permissions::from_mode(mode))?;
        // The daemon may run as the directory's owner, and the command as root.
        let root = fs::metadata(&self.to)?;
        for path in new_folders.into_iter().chain([file]) {
            chown(path, Some(root.uid()), Some(root.gid())).ok();
        }
        open.sync_all()
    }

    /// A folder that is a link goes as a link: what it leads to is someone else's.
    pub fn remove(&mut self, path: &Path) {
        let is_lacking_link =
            |folder: &&Path| !self.from.join(folder).exists() && self.to.join(folder).is_symlink();
        let link = path.ancestors().filter(is_lacking_link).last();
        self.to_remove.insert(link.unwrap_or(path).into());
    }

    /// Puts the staged files in place now, but for those that have to `wait`.
    pub fn put_ahead(&mut self, waits: impl Fn(&Path) -> bool) -> Result<(), String> {
        let (waiting, ahead): (Vec<_>, Vec<_>) = self.staged.iter().cloned().partition(|path| waits(path));
        self.rename(&ahead)?;
        self.staged = waiting;
        Ok(())
    }

    pub fn read_staged(&self, path: &Path) -> Result<Vec<u8>, String> {
        let staged = staged_name(&self.to.join(path));
        fs::read(&staged).map_err(|error| format!("cannot read {}: {error}", staged.display()))
    }

    pub fn finish(mut self) -> Result<(), String> {
        self.rename(&self.staged)?;
        self.staged.clear();
        for path in &self.to_remove {
            let target = self.to.join(path);
            match fs::remove_file(&target) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    return Err(format!("cannot remove {}: {error}", target.display()));
                }
                _ => {}
            }
        }
        self.sync_folders(&self.to_remove);
        self.to_remove.iter().for_each(|path| self.remove_empty_folders(path));
        Ok(())
    }

    fn rename(&self, paths: &[PathBuf]) -> Result<(), String> {
        for path in paths {
            let target = self.to.join(path);
            fs::rename(staged_name(&target), &target)
                .map_err(|error| format!("cannot write {}: {error}", target.display()))?;
        }
        self.sync_folders(paths);
        Ok(())
    }

    fn sync_folders<'a>(&self, paths: impl IntoIterator<Item = &'a PathBuf>) {
        let folders: BTreeSet<_> = paths.into_iter().flat_map(|path| path.ancestors().skip(1)).collect();
        for folder in folders {
            File::open(self.to.join(folder)).and_then(|open| open.sync_all()).ok();
        }
    }

    fn remove_empty_folders(&self, path: &Path) {
        let folders = path.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty());
        for folder in folders {
            if fs::remove_dir(self.to.join(folder)).is_err() {
                return;
            }
        }
    }
}

impl Drop for Copy {
    fn drop(&mut self) {
        for path in &self.staged {
            fs::remove_file(staged_name(&self.to.join(path))).ok();
        }
    }
}

/// Beside `target`, which may be on another file system than the directory's root. A digest keeps the name short.
fn staged_name(target: &Path) -> PathBuf {
    let name = Digest::of(target.file_name().unwrap_or_default().as_bytes());
    target.with_file_name(format!("{STAGED_PREFIX}{name}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folder(files: &[(&str, &str)]) -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        for (path, content) in files {
            let path = folder.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }
        folder
    }

    fn names(folder: &Path) -> Vec<String> {
        let names = fs::read_dir(folder).unwrap().map(|it| it.unwrap().file_name().into_string().unwrap());
        Vec::from_iter(names.collect::<BTreeSet<_>>())
    }

    #[test]
    fn nothing_shows_before_the_end_and_a_refusal_leaves_nothing_behind() {
        let from = folder(&[("same.yaml", "1"), ("a.yaml", "new")]);
        let to = folder(&[("same.yaml", "1"), ("a.yaml", "old"), ("sub/gone.yaml", "")]);
        fs::set_permissions(to.path().join("a.yaml"), fs::Permissions::from_mode(0o600)).unwrap();
        let prepare = || {
            let mut copy = Copy::new(from.path(), to.path());
            ["same.yaml", "a.yaml"].iter().for_each(|name| copy.stage(Path::new(name)).unwrap());
            copy.remove(Path::new("sub/gone.yaml"));
            assert_eq!(copy.changed(), [PathBuf::from("a.yaml")]);
            assert_eq!(fs::read_to_string(to.path().join("a.yaml")).unwrap(), "old");
            copy
        };
        drop(prepare());
        assert_eq!(names(to.path()), ["a.yaml", "same.yaml", "sub"]);
        prepare().finish().unwrap();
        assert_eq!(names(to.path()), ["a.yaml", "same.yaml"]);
        assert_eq!(fs::read_to_string(to.path().join("a.yaml")).unwrap(), "new");
        assert_eq!(fs::metadata(to.path().join("a.yaml")).unwrap().mode() & 0o777, 0o600);
    }

    #[test]
    fn what_a_link_leads_to_is_neither_removed_nor_overwritten() {
        let from = folder(&[("a.yaml", "new")]);
        let elsewhere = folder(&[("x.yaml", "theirs")]);
        let to = folder(&[]);
        std::os::unix::fs::symlink(elsewhere.path(), to.path().join("linked")).unwrap();
        std::os::unix::fs::symlink(elsewhere.path().join("x.yaml"), to.path().join("a.yaml")).unwrap();
        let mut copy = Copy::new(from.path(), to.path());
        copy.stage(Path::new("a.yaml")).unwrap();
        copy.remove(Path::new("linked/x.yaml"));
        copy.finish().unwrap();
        assert_eq!(names(to.path()), ["a.yaml"]);
        assert_eq!(fs::read_to_string(elsewhere.path().join("x.yaml")).unwrap(), "theirs");
    }
}
