//! One server's folders and its agent.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::sys::signal::Signal;
use parking_lot::Mutex;

use crate::process::{make_stoppable, read_log};
use crate::scratch::write_with_parents;
use crate::{
    Audited, Cluster, Output, Process, Proxy, Scratch, agent_binary, eventually, programs, run,
    show_on_failure, tools,
};

/// A node with folders and a user of its own. Dropping it kills its agent.
pub struct Node {
    daemon: Mutex<Option<Process>>,
    pub cluster: Cluster,
    /// Its `--node-name`, and the name of its user.
    pub name: String,
    pub manifests_dir: PathBuf,
    /// Made by the agent.
    pub state_dir: PathBuf,
    pub static_dir: PathBuf,
    pub kubeconfig: PathBuf,
    /// Holds all of the above, and whatever else a test needs.
    pub dir: Scratch,
    env: Mutex<Vec<(String, OsString)>>,
    binary: Mutex<Option<PathBuf>>,
}

impl Node {
    pub(crate) fn new(cluster: Cluster, name: String) -> Self {
        let dir = Scratch::new(&name);
        let node = Self {
            daemon: Mutex::default(),
            cluster,
            name,
            manifests_dir: dir.join("manifests"),
            state_dir: dir.join("state"),
            static_dir: dir.join("static"),
            kubeconfig: dir.join("kubeconfig"),
            dir,
            // The default of ten seconds would slow every test that prunes.
            env: Mutex::new(vec![("MANIFESTD_PRUNE_DELAY".into(), "1s".into())]),
            binary: Mutex::default(),
        };
        for folder in [&node.manifests_dir, &node.static_dir] {
            fs::create_dir(folder).expect("the temporary folder is writable");
        }
        node.cluster.logs.lock().push(node.log_path());
        node.connect();
        node
    }

    /// Rewrites the kubeconfig with the cluster's own address and the current token.
    pub fn connect(&self) {
        self.connect_to(self.cluster.url());
    }

    pub fn connect_through(&self, proxy: &Proxy) {
        self.connect_to(proxy.url());
    }

    fn connect_to(&self, server: &str) {
        self.dir.write_private(
            "kubeconfig",
            self.cluster.kubeconfig_text(server, &self.cluster.token(&self.name)),
        );
    }

    /// Sets a variable for the commands and daemons that start from now on.
    pub fn set_env(&self, name: &str, value: impl Into<OsString>) {
        self.env.lock().push((name.into(), value.into()));
    }

    /// Sets the agent for the commands and daemons that start from now on.
    pub fn set_binary(&self, binary: &Path) {
        *self.binary.lock() = Some(binary.into());
    }

    /// The path of a file in the manifests directory.
    pub fn path(&self, file: impl AsRef<Path>) -> PathBuf {
        self.manifests_dir.join(file)
    }

    /// Renames a whole file into the manifests directory, creating its folders.
    pub fn write(&self, file: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        move_file(&self.dir.write(format!("staged-{:x}", fastrand::u64(..)), content), &self.path(file));
    }

    /// Truncates the file and writes it, as a shell's `>` does.
    pub fn write_in_place(&self, file: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        write_with_parents(&self.path(file), content.as_ref());
    }

    /// Copies a file or folder to `to` in the manifests directory, which may be `.`.
    pub fn copy_in(&self, from: &Path, to: &str) {
        crate::scratch::copy_tree(from, &self.path(to));
    }

    pub fn rename(&self, from: &str, to: &str) {
        move_file(&self.path(from), &self.path(to));
    }

    /// Removes a file, link or folder.
    #[track_caller]
    pub fn remove(&self, file: impl AsRef<Path>) {
        let path = self.path(file);
        fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)).expect("the file can be removed");
    }

    /// Writes a file in the static directory.
    pub fn write_static(&self, file: &str, content: impl AsRef<[u8]>) {
        move_file(
            &self.dir.write(format!("staged-{:x}", fastrand::u64(..)), content),
            &self.static_dir.join(file),
        );
    }

    /// `manifestd ARGS`, with a clean environment and the pinned helm and kustomize on `PATH`. `run` gets this node's
    /// folders, kubeconfig and name, and the daemon's clients its state directory, unless `args` has them.
    pub fn command(&self, args: &[&str]) -> Command {
        show_on_failure(&self.log_path());
        let mut command = Command::new(self.binary.lock().as_deref().unwrap_or_else(|| agent_binary()));
        let [helm, kustomize] = [tools::helm(), tools::kustomize()].map(|program| program.with_file_name(""));
        let path =
            format!("{}:{}:{}", helm.display(), kustomize.display(), programs::basic_folder().display());
        command.env_clear().env("PATH", path).env("HOME", self.dir.join("home")).current_dir(&*self.dir);
        command.env("KUBECONFIG", &self.kubeconfig).envs(self.env.lock().iter().cloned()).args(args);
        let defaults = [
            ("--state-dir", self.state_dir.as_os_str()),
            ("--manifests-dir", self.manifests_dir.as_os_str()),
            ("--static-dir", self.static_dir.as_os_str()),
            ("--kubeconfig", self.kubeconfig.as_os_str()),
            ("--node-name", self.name.as_ref()),
        ];
        let taken = match args.first().copied() {
            Some("run") => defaults.len(),
            Some(
                "status" | "diff" | "wait" | "suspend" | "resume" | "reconcile" | "prune" | "history"
                | "vars" | "rollback" | "preflight" | "deploy",
            ) => 1,
            _ => 0,
        };
        for (flag, value) in &defaults[..taken] {
            if !args.iter().any(|arg| arg.split('=').next() == Some(flag)) {
                command.arg(flag).arg(value);
            }
        }
        command
    }

    /// Runs a subcommand to its end. Follow with `.success()` or `.exits(1)`.
    #[track_caller]
    pub fn cli(&self, args: &[&str]) -> Output {
        let mut command = self.command(args);
        make_stoppable(&mut command);
        run(&mut command)
    }

    /// `manifestd run --once FLAGS`, with a timeout of two minutes unless they set one.
    #[track_caller]
    pub fn once(&self, flags: &[&str]) -> Output {
        let bounded = flags.iter().any(|flag| flag.starts_with("--timeout"));
        let timeout: &[&str] = if bounded { &[] } else { &["--timeout", "120s"] };
        self.cli(&[&["run", "--once"], flags, timeout].concat())
    }

    /// Starts `manifestd run FLAGS`, and does not wait for it.
    pub fn start(&self, flags: &[&str]) {
        self.start_command(self.command(&[&["run"], flags].concat()));
    }

    /// Starts a daemon from a [`command`](Self::command) that the test has changed or wrapped.
    pub fn start_command(&self, command: Command) {
        assert!(!self.is_running(), "the agent of {} is running already", self.name);
        *self.daemon.lock() = Some(Process::spawn(command, &self.log_path()));
    }

    /// Waits until the daemon answers and the files, as they are now, are Ready.
    #[track_caller]
    pub fn settle(&self) {
        self.wait_listening();
        self.cli(&["wait", "--timeout", "120s"]).success();
    }

    /// Waits until the daemon accepts connections on a socket in its state directory.
    #[track_caller]
    pub fn wait_listening(&self) {
        crate::wait_until("the daemon to listen", || {
            assert!(self.is_running(), "the agent of {} has ended", self.name);
            let mut entries = fs::read_dir(&self.state_dir).into_iter().flatten().flatten();
            entries.any(|entry| std::os::unix::net::UnixStream::connect(entry.path()).is_ok())
        });
    }

    /// Sends SIGTERM and asserts a clean exit.
    #[track_caller]
    pub fn stop(&self) {
        self.signal(Signal::SIGTERM);
        assert_eq!(self.wait_exit(), Some(0), "the exit code after SIGTERM");
    }

    /// Sends SIGKILL.
    pub fn kill(&self) {
        *self.daemon.lock() = None;
    }

    #[track_caller]
    pub fn restart(&self, flags: &[&str]) {
        self.stop();
        self.start(flags);
    }

    /// Waits for the daemon to end, and returns its exit code.
    #[track_caller]
    pub fn wait_exit(&self) -> Option<i32> {
        let daemon = self.daemon.lock().take();
        daemon.expect("the agent was started").wait().code()
    }

    #[track_caller]
    pub fn signal(&self, signal: Signal) {
        self.daemon.lock().as_mut().expect("the agent was started").signal(signal);
    }

    pub fn is_running(&self) -> bool {
        self.daemon.lock().as_mut().is_some_and(Process::is_running)
    }

    #[track_caller]
    pub fn pid(&self) -> u32 {
        self.daemon.lock().as_ref().expect("the agent was started").id()
    }

    /// The process ids of the daemon's children, which are helm.
    pub fn children(&self) -> Vec<u32> {
        crate::children(self.pid())
    }

    pub fn log_path(&self) -> PathBuf {
        self.dir.join("agent.log")
    }

    /// All that its daemons have printed.
    pub fn log(&self) -> String {
        show_on_failure(&self.log_path());
        read_log(&self.log_path())
    }

    /// Waits for a line of the log that contains `text`, and returns it.
    #[track_caller]
    pub fn wait_log(&self, text: &str) -> String {
        let find = || self.log().lines().find(|line| line.contains(text)).map(str::to_owned);
        eventually(&format!("{text:?} in the log"), find, Option::is_some).unwrap_or_default()
    }

    /// All requests so far by its agents and their helm, oldest first.
    pub fn requests(&self) -> Vec<Audited> {
        self.cluster.requests().into_iter().filter(|request| request.user == self.name).collect()
    }

    /// The requests that it makes while `action` runs. Events about what happened before do not count.
    pub fn requests_during(&self, action: impl FnOnce()) -> Vec<Audited> {
        let start = jiff::Timestamp::now();
        action();
        self.requests().into_iter().filter(|request| request.cause_time() >= start).collect()
    }

    /// The [writes](Audited::is_write) that it makes while `action` runs.
    pub fn writes_during(&self, action: impl FnOnce()) -> Vec<Audited> {
        self.requests_during(action).into_iter().filter(Audited::is_write).collect()
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.cluster.logs.lock().retain(|log| *log != self.log_path());
    }
}

fn move_file(from: &Path, to: &Path) {
    to.parent()
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| fs::rename(from, to))
        .unwrap_or_else(|error| panic!("cannot rename {} to {}: {error}", from.display(), to.display()));
}
