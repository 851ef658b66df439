//! Child processes that never outlive the one that started them.

use std::fs::{self, OpenOptions};
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{LazyLock, mpsc};
use std::thread;

use nix::sys::signal::{SigHandler, Signal, kill, signal};
use nix::unistd::Pid;
use serde_json::Value;

use crate::eventually;
use crate::programs::assert_declared;

/// A running program. Dropping it kills it.
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    /// Starts `command`, appending both its outputs to `log`.
    #[track_caller]
    pub fn spawn(mut command: Command, log: &Path) -> Self {
        assert_declared(&command);
        let open = || OpenOptions::new().create(true).append(true).open(log).expect("the log is writable");
        // In a group of its own, so that Ctrl-C reaches only us and we choose the order of stopping.
        command.stdin(Stdio::null()).stdout(open()).stderr(open()).process_group(0);
        make_stoppable(&mut command);
        let program = command.get_program().to_owned();
        let (reply, spawned) = mpsc::channel();
        SPAWNER.send((command, reply)).expect("the spawning thread lives");
        let child = spawned.recv().expect("the spawning thread lives");
        Self {
            child: child.unwrap_or_else(|error| panic!("cannot start {program:?}: {error}")),
            log: log.into(),
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&mut self, signal: Signal) {
        assert!(self.is_running(), "cannot send {signal}: the process has ended\n{}", self.log());
        kill(Pid::from_raw(self.id().cast_signed()), signal).expect("our own child takes signals");
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().expect("waitpid").is_none()
    }

    /// Waits for it to end by itself.
    pub fn wait(&mut self) -> ExitStatus {
        let ended =
            eventually("the process to end", || self.child.try_wait().expect("waitpid"), Option::is_some);
        ended.expect("it has ended")
    }

    pub fn log(&self) -> String {
        read_log(&self.log)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub(crate) fn read_log(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

/// The ids of a process's children.
pub fn children(parent: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten();
    let lists: Vec<_> = threads.map(|thread| read_log(&thread.path().join("children"))).collect();
    lists.iter().flat_map(|list| list.split_whitespace()).filter_map(|id| id.parse().ok()).collect()
}

type Spawn = (Command, mpsc::Sender<io::Result<Child>>);

/// The kernel sends the death signal when the parent *thread* ends, so one that never does starts all.
static SPAWNER: LazyLock<mpsc::Sender<Spawn>> = LazyLock::new(|| {
    let (sender, requests) = mpsc::channel::<Spawn>();
    thread::spawn(move || {
        for (mut command, reply) in requests {
            let _ = reply.send(command.spawn());
        }
    });
    sender
});

#[expect(unsafe_code, reason = "the standard library has no safe way to set a child's death signal")]
pub(crate) fn make_stoppable(command: &mut Command) {
    // SAFETY: signal and prctl are async-signal-safe, no handler is installed, and the closure allocates nothing.
    unsafe {
        command.pre_exec(|| {
            // Tests that a script runs in the background ignore SIGINT, and the child would inherit that.
            signal(Signal::SIGINT, SigHandler::SigDfl)?;
            Ok(nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?)
        })
    };
}

/// What a finished command printed.
#[derive(Debug, Clone)]
pub struct Output {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    pub command: String,
}

/// Runs a command to its end.
#[track_caller]
pub fn run(command: &mut Command) -> Output {
    assert_declared(command);
    let words = [command.get_program()].into_iter().chain(command.get_args());
    let line = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
    let output = match command.output() {
        Ok(output) => output,
        Err(error) => panic!("cannot run {line}: {error}"),
    };
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Output {
        code: output.status.code(),
        stdout: text(&output.stdout),
        stderr: text(&output.stderr),
        command: line,
    }
}

impl Output {
    #[track_caller]
    pub fn success(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert!(
            self.code == Some(code),
            "`{}` exited with {:?}, not {code}:\n{}",
            self.command,
            self.code,
            self.text()
        );
        self
    }

    /// Asserts that one of the two outputs contains `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.text().contains(text), "`{}` did not say {text:?}:\n{}", self.command, self.text());
        self
    }

    /// Standard output, then standard error.
    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.stdout) {
            Ok(value) => value,
            Err(error) => panic!("`{}` printed no JSON ({error}):\n{}", self.command, self.text()),
        }
    }
}

/// `inner` as the last arguments of `outer`, with the environment of `inner` alone.
pub fn wrapped(mut outer: Command, inner: &Command) -> Command {
    outer.env_clear().envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
    outer.arg(inner.get_program()).args(inner.get_args());
    outer
}

/// False for a zombie too.
pub fn is_running(process: u32) -> bool {
    fs::read_to_string(format!("/proc/{process}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}
