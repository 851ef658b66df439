//! Which of the machine's programs a test may run, so that the tests pass on a fresh machine.
//!
//! A program is one of [`BASIC`], or [`tools`] fetches it, or the test asks [`are_installed`] and is skipped without
//! it. Nothing else is on the `PATH` of the tests, even where the machine has more.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use crate::tools;

/// What every general-purpose Linux has, and Rust.
pub const BASIC: [&str; 4] = [
    "sh bash awk cmp diff find grep gzip ldd sed tar xargs",
    // coreutils
    "base64 basename cat chmod chown cp cut date dd df dirname du echo env false head id install ln ls mkdir mkfifo \
     mktemp mv nproc od printf readlink realpath rm rmdir seq sha256sum sleep sort stat tail tee test timeout touch tr \
     true uname uniq wc",
    // util-linux
    "findmnt flock mount nsenter prlimit setpriv umount unshare",
    "cargo rustc",
];

/// `integration/test` keeps the user's `PATH` here, and gives the tests another.
const MACHINE_PATH: &str = "MANIFESTD_TEST_MACHINE_PATH";

thread_local! {
    /// The programs that the running test has asked for.
    static ASKED: RefCell<BTreeSet<String>> = const { RefCell::new(BTreeSet::new()) };
}

/// The condition for `require!`. It lets this test run these programs with [`optional`].
pub fn are_installed(programs: &[&str]) -> bool {
    ASKED.with_borrow_mut(|asked| asked.extend(programs.iter().map(ToString::to_string)));
    programs.iter().all(|program| find(program).is_some())
}

/// A program that the test is skipped without.
#[track_caller]
pub fn optional(program: &str) -> Command {
    assert!(
        ASKED.with_borrow(|asked| asked.contains(program)),
        "a fresh machine may lack {program}; begin the test with require!(programs::are_installed(&[{program:?}]), ..)"
    );
    unrestricted(program)
}

/// A command with the machine's whole `PATH`: for builds, and for rigs that have checked what they need.
pub fn unrestricted(program: impl AsRef<OsStr>) -> Command {
    let program = program.as_ref();
    let mut command = Command::new(find(program).unwrap_or_else(|| program.into()));
    command.env("PATH", machine_path());
    command
}

/// A folder with the [`BASIC`] programs and nothing else.
pub fn basic_folder() -> &'static Path {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| folder_of(basic().filter_map(find).collect()));
    &FOLDER
}

/// The `PATH` that `integration/test` gives to the tests.
pub fn test_path() -> OsString {
    let fetched = folder_of(vec![tools::rsync(), tools::openssl()]);
    env::join_paths([basic_folder(), &fetched]).expect("the tool cache has no colon in its path")
}

/// Whether this process has the [`test_path`].
pub fn is_restricted() -> bool {
    env::var_os(MACHINE_PATH).is_some()
}

/// Catches what `PATH` cannot: a command without that variable looks in `/usr/bin`.
#[track_caller]
pub(crate) fn assert_declared(command: &Command) {
    let program = command.get_program().to_string_lossy();
    let is_fetched = matches!(&*program, "rsync" | "openssl");
    assert!(
        program.contains('/') || is_fetched || basic().any(|name| name == program),
        "a fresh machine may lack {program}; fetch it in integration/src/tools.rs, or use programs::optional"
    );
}

/// Looks on the user's `PATH`, and where Debian keeps programs for root.
pub(crate) fn find(program: impl AsRef<OsStr>) -> Option<PathBuf> {
    let folders = env::split_paths(&machine_path()).collect::<Vec<_>>();
    let found = folders.iter().map(|folder| folder.join(program.as_ref())).find(|path| path.is_file())?;
    std::path::absolute(found).ok()
}

fn machine_path() -> OsString {
    let mut path = env::var_os(MACHINE_PATH).or_else(|| env::var_os("PATH")).unwrap_or_default();
    path.push(":/usr/sbin:/sbin");
    path
}

fn basic() -> impl Iterator<Item = &'static str> {
    BASIC.into_iter().flat_map(str::split_whitespace)
}

/// A folder of links to these programs, in the tool cache. Its name follows from them, so processes can share it.
fn folder_of(programs: Vec<PathBuf>) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    programs.hash(&mut hasher);
    let folder = tools::cache().join(format!("programs/{:016x}", hasher.finish()));
    fs::create_dir_all(&folder).expect("the tool cache is writable");
    for program in programs {
        let link = folder.join(program.file_name().expect("a program has a name"));
        if let Err(error) = std::os::unix::fs::symlink(&program, &link) {
            assert!(link.is_symlink(), "cannot make {}: {error}", link.display());
        }
    }
    folder
}
