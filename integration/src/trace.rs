//! Kills a program at an exact point of its work on a folder, by stopping it at each system call.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Instant, SystemTime};

use nix::sys::ptrace::{self, Options};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

use crate::PATIENCE;

/// The condition for `require!`. From 2 on, Yama keeps a process from tracing its own child.
pub fn can_trace() -> bool {
    !fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").is_ok_and(|scope| scope.trim() >= "2")
}

/// Runs `command`, and sends it SIGKILL as soon as it has changed `folder` so many times. Returns false if it made
/// the file `end` before that, and was killed there.
pub fn kill_after_changes(mut command: Command, folder: &Path, changes: usize, end: &Path) -> bool {
    let (mut before, mut seen, started) = (listing(folder), 0, Instant::now());
    let program = spawn_traced(&mut command);
    loop {
        let (thread, signal) = match next_event() {
            WaitStatus::Exited(thread, _) | WaitStatus::Signaled(thread, ..) => {
                assert_ne!(thread, program, "{command:?} ended by itself");
                continue;
            }
            // A new thread starts with SIGSTOP, which is meant for the tracer.
            WaitStatus::Stopped(thread, signal) if signal != Signal::SIGSTOP => (thread, Some(signal)),
            other => (other.pid().expect("waitpid has blocked"), None),
        };
        let now = listing(folder);
        if now != before {
            seen += 1;
            before = now;
        }
        let has_ended = end.exists();
        if has_ended || seen == changes {
            kill(program, Signal::SIGKILL).expect("our own child takes signals");
            while !matches!(next_event(), WaitStatus::Signaled(thread, ..) if thread == program) {}
            return !has_ended;
        }
        assert!(started.elapsed() < PATIENCE, "{command:?} has not made {}", end.display());
        // This fails only for a thread that has just ended.
        ptrace::syscall(thread, signal).ok();
    }
}

#[expect(unsafe_code, reason = "the standard library has no safe way to start a traced child")]
fn spawn_traced(command: &mut Command) -> Pid {
    // SAFETY: ptrace is a plain system call, and the closure allocates nothing.
    unsafe { command.pre_exec(|| Ok(ptrace::traceme()?)) };
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let program = Pid::from_raw(command.spawn().expect("the program starts").id().cast_signed());
    waitpid(program, None).expect("a traced program stops at its start");
    let options = Options::PTRACE_O_TRACECLONE | Options::PTRACE_O_TRACESYSGOOD | Options::PTRACE_O_EXITKILL;
    ptrace::setoptions(program, options).expect("it is stopped");
    ptrace::syscall(program, None).expect("it is stopped");
    program
}

/// Of any thread of the traced program. `__WNOTHREAD` leaves the children of other tests alone.
fn next_event() -> WaitStatus {
    waitpid(None, Some(WaitPidFlag::__WALL | WaitPidFlag::__WNOTHREAD))
        .expect("the program has a thread left")
}

/// The size and time of all that is in a folder, at any depth.
fn listing(folder: &Path) -> Vec<(PathBuf, u64, Option<SystemTime>)> {
    let mut all = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let Ok(metadata) = entry.metadata() else { continue };
        all.push((entry.path(), metadata.len(), metadata.modified().ok()));
        if metadata.is_dir() {
            all.extend(listing(&entry.path()));
        }
    }
    all
}
