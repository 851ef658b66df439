//! The agents under test: this checkout's, its examples, and the released one.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use serde_json::Value;

use crate::{project_root, run};

/// The commit of the last release.
const RELEASE: &str = "895b1f1291edf75332291cb4994e6635d9c40a04";

/// `$MANIFESTD_BIN`, or else the debug binary of this checkout, which cargo brings up to date first.
pub fn agent_binary() -> &'static Path {
    static BINARY: LazyLock<PathBuf> = LazyLock::new(|| match env::var_os("MANIFESTD_BIN") {
        Some(path) => {
            fs::canonicalize(&path).unwrap_or_else(|error| panic!("MANIFESTD_BIN={path:?}: {error}"))
        }
        None => build(&["--bin", "manifestd"]),
    });
    &BINARY
}

/// A program in `agent/examples`, brought up to date.
pub fn example_binary(name: &str) -> PathBuf {
    // With the whole workspace, it shares the tests' build of the dependencies.
    build(&["--workspace", "--example", name])
}

/// Whether the checkout has the history that [`released_binary`] needs.
pub fn has_release() -> bool {
    let found = command("git").args(["cat-file", "-e", RELEASE]).output();
    found.is_ok_and(|output| output.status.success())
}

/// The released agent, built from the history on first use.
pub fn released_binary() -> &'static Path {
    static BINARY: LazyLock<PathBuf> = LazyLock::new(|| {
        let script = project_root().join("integration/build-released");
        run(command(script).arg(RELEASE)).success().stdout.trim_end().into()
    });
    &BINARY
}

fn build(target: &[&str]) -> PathBuf {
    let mut cargo = command(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.args(["build", "--message-format=json-render-diagnostics"]).args(target);
    let messages = run(&mut cargo).success().stdout;
    let executable =
        |line| serde_json::from_str::<Value>(line).ok()?["executable"].as_str().map(PathBuf::from);
    messages.lines().find_map(executable).expect("cargo names the binary")
}

fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.current_dir(project_root());
    // Cargo set these for us. Build scripts that watch them would run again, and rebuild half the tree.
    for (name, _) in env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    command
}
