//! What a test tells its reader beyond pass and fail: that it was skipped, and the logs behind a failure.

use std::cell::RefCell;
use std::fs::OpenOptions;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::{env, panic, thread};

use crate::process::read_log;

/// Ends the test as skipped unless the machine meets a condition. With `$MANIFESTD_TEST_STRICT`, as in CI,
/// the test fails instead.
#[macro_export]
macro_rules! require {
    ($condition:expr, $reason:expr) => {
        if !$condition {
            return $crate::unmet($reason);
        }
    };
}

/// The path of something under `../shared`, such as `reference/crds`. Ends the test as skipped without it.
#[macro_export]
macro_rules! shared_path {
    ($path:expr) => {
        match $crate::reference($path) {
            Some(path) => path,
            None => return $crate::skipped(&format!("../shared/{} is absent", $path)),
        }
    };
}

/// The path of something under `../shared`, if it is there.
pub fn reference(path: &str) -> Option<PathBuf> {
    crate::project_root().join("../shared").join(path).canonicalize().ok()
}

#[doc(hidden)]
#[track_caller]
pub fn unmet(reason: &str) {
    assert!(env::var_os("MANIFESTD_TEST_STRICT").is_none(), "this test may not be skipped here: {reason}");
    skipped(reason);
}

/// Reports the running test as skipped, on the terminal and in the summary of `integration/test`.
pub fn skipped(reason: &str) {
    let line = format!("SKIPPED {}: {reason}\n", thread::current().name().unwrap_or("a test"));
    // Not `eprint!`, which the test runner hides for a test that passes.
    let _ = io::stderr().write_all(line.as_bytes());
    if let Some(path) = env::var_os("MANIFESTD_TEST_SKIPS") {
        let _ =
            OpenOptions::new().append(true).open(path).and_then(|mut file| file.write_all(line.as_bytes()));
    }
}

pub fn is_root() -> bool {
    nix::unistd::geteuid().is_root()
}

thread_local! {
    static LOGS: RefCell<Vec<PathBuf>> = const { RefCell::new(Vec::new()) };
}

/// Prints the end of `log` if this thread panics.
pub fn show_on_failure(log: &Path) {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            for log in LOGS.take().iter().filter(|log| log.exists()) {
                eprintln!("---- the end of {} ----\n{}\n----", log.display(), tail(&read_log(log), 80));
            }
            report(info);
        }));
    });
    LOGS.with_borrow_mut(|logs| {
        if !logs.iter().any(|known| known == log) {
            logs.push(log.into());
        }
    });
}

pub(crate) fn tail(text: &str, count: usize) -> String {
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}
