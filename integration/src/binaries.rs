//! The agents under test: this checkout's, its examples, and the released ones.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, OnceLock};
use std::{env, fs};

use serde_json::Value;

use crate::{programs, project_root, run};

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

/// A release whose stored data and interface every later agent has to keep.
pub struct Release {
    commit: &'static str,
    binary: OnceLock<PathBuf>,
}

/// Files and charts.
pub static RELEASE_895B1F1: Release = Release::at("895b1f1291edf75332291cb4994e6635d9c40a04");
/// Adds layers, patches, rollbacks, the chart cache and encrypted files.
pub static RELEASE_199F3BE: Release = Release::at("199f3be1d90fe3a50ae59251aa8a3f731d0edd90");

impl Release {
    pub const NEEDS: &str = "needs git and the history, to build the released agent";

    const fn at(commit: &'static str) -> Self {
        Self { commit, binary: OnceLock::new() }
    }

    /// The start of its commit. Versions do not tell the first two releases apart.
    pub fn name(&self) -> &'static str {
        &self.commit[..7]
    }

    pub fn is_in_history(&self) -> bool {
        let found = command("git").args(["cat-file", "-e", self.commit]).output();
        found.is_ok_and(|output| output.status.success())
    }

    /// Its agent, built from the history on first use.
    pub fn binary(&self) -> &Path {
        self.binary.get_or_init(|| {
            let script = project_root().join("integration/build-released");
            run(command(script).arg(self.commit)).success().stdout.trim_end().into()
        })
    }

    /// Writes its source tree into `folder`.
    pub fn check_out(&self, folder: &Path) {
        let archive = folder.join("source.tar");
        run(command("git").args(["archive", self.commit, "--output"]).arg(&archive)).success();
        run(Command::new("tar").arg("-xf").arg(&archive).current_dir(folder)).success();
    }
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
    let mut command = programs::unrestricted(program);
    command.current_dir(project_root());
    // Cargo set these for us. Build scripts that watch them would run again, and rebuild half the tree.
    for (name, _) in env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    command
}
