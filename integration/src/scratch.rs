//! Temporary folders that go away even when the process is killed.

use std::ops::Deref;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{env, fs};

/// The root of this checkout.
pub fn project_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the crate is inside the workspace")
}

/// A folder that is removed on drop, unless `$MANIFESTD_TEST_KEEP` is set.
pub struct Scratch(PathBuf);

static ON_DISK: LazyLock<Root> = LazyLock::new(|| Root::new(&env::temp_dir()));
static IN_MEMORY: LazyLock<Option<Root>> = LazyLock::new(|| {
    let space = nix::sys::statvfs::statvfs("/dev/shm").ok()?;
    // Containers often have 64 MB there, which is less than one etcd preallocates.
    (space.blocks_available() * space.fragment_size() > 2 << 30).then(|| Root::new(Path::new("/dev/shm")))
});

impl Scratch {
    pub fn new(label: &str) -> Self {
        ON_DISK.folder(label)
    }

    /// On tmpfs where there is room, so that fsync costs nothing.
    pub fn in_memory(label: &str) -> Self {
        IN_MEMORY.as_ref().unwrap_or_else(|| &ON_DISK).folder(label)
    }

    /// Writes a file in the folder, creating its parents, and returns its path.
    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.join(name);
        write_with_parents(&path, content.as_ref());
        path
    }

    /// Replaces a file in one step with one that only its owner can read.
    pub fn write_private(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let (staged, path) = (self.write(format!(".{name}.new"), content), self.join(name));
        fs::set_permissions(&staged, fs::Permissions::from_mode(0o600)).expect("chmod");
        fs::rename(staged, &path).expect("rename");
        path
    }
}

pub(crate) fn write_with_parents(path: &Path, content: &[u8]) {
    path.parent()
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| fs::write(path, content))
        .unwrap_or_else(|error| panic!("cannot write {}: {error}", path.display()));
}

/// Copies a file or a folder, following links. The copy is writable.
pub(crate) fn copy_tree(from: &Path, to: &Path) {
    crate::run(Command::new("cp").args(["-RLT", "--no-preserve=mode"]).arg(from).arg(to)).success();
}

impl Deref for Scratch {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if !keep() {
            let _ = fs::remove_dir_all(&self.0);
        }
    }
}

fn keep() -> bool {
    env::var_os("MANIFESTD_TEST_KEEP").is_some()
}

struct Root {
    path: PathBuf,
    folders: AtomicUsize,
    /// Removes `path` when its standard input closes, which is when this process ends.
    _janitor: Option<Child>,
}

impl Root {
    fn new(parent: &Path) -> Self {
        let path = parent.join(format!("manifestd-{:08x}", fastrand::u32(..)));
        fs::create_dir(&path).expect("the temporary folder is writable");
        let janitor = (!keep()).then(|| {
            let mut shell = Command::new("sh");
            shell.args(["-c", r#"read -r _; sleep 1; rm -rf "$0""#]).arg(&path).process_group(0);
            shell
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .expect("sh starts")
        });
        Self { path, folders: AtomicUsize::new(0), _janitor: janitor }
    }

    fn folder(&self, label: &str) -> Scratch {
        let path = self.path.join(format!("{label}-{}", self.folders.fetch_add(1, Ordering::Relaxed)));
        fs::create_dir(&path).expect("the temporary folder is writable");
        Scratch(path)
    }
}
