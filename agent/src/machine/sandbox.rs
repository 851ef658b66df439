//! A private folder, and a process confined to it.
//!
//! The folder sits inside one that only the daemon can enter. The process starts there and names its
//! files through `/proc/self/cwd`, so nobody else can reach them by any path.
//!
//! kustomize resolves every link in the path of its folder. So it gets a *reachable* one among the temporary files,
//! which its user alone can enter.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt, lchown, symlink};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Once, mpsc};

use landlock::{
    ABI, Access, AccessFs, AccessNet, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError, RulesetStatus,
    Scope, path_beneath_rules,
};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::Signal;
use nix::sys::{prctl, statvfs};
use nix::unistd::{self, Gid, Pid, Uid};
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{Child, Command};

/// In a range that neither distributions nor systemd give to accounts. Not `nobody`, whose other
/// processes could read helm's memory.
const UNPRIVILEGED: u32 = 65_529;
const MIB: u64 = 1 << 20;
/// Go reserves about 1.3 GiB of addresses that it never uses.
const SPARE_ADDRESSES: u64 = 2048 * MIB;
const LARGEST_FILE: u64 = 256 * MIB;
/// Programs and libraries, for a helm that is linked dynamically.
const PROGRAMS: [&str; 6] = ["/usr", "/bin", "/lib", "/lib64", "/nix/store", "/etc/ld.so.cache"];
/// What name resolution, TLS and the Go runtime read.
const SYSTEM_FILES: [&str; 13] = [
    "/etc/resolv.conf",
    "/etc/hosts",
    "/etc/nsswitch.conf",
    "/etc/host.conf",
    "/etc/gai.conf",
    "/etc/localtime",
    "/etc/ssl/certs",
    "/etc/ssl/cert.pem",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ca-certificates",
    "/etc/pki/tls/certs",
    "/etc/pki/ca-trust",
    "/dev/urandom",
];

pub struct Sandbox {
    outer: TempDir,
    /// Of the process.
    name: &'static str,
    /// The process can get there by its real path. It may open no TCP connection.
    is_reachable: bool,
    home: PathBuf,
    /// Who the process runs as, if not as the daemon.
    user: Option<u32>,
    files: Mutex<Vec<OwnedFd>>,
}

/// A process. It is killed when this is dropped, and when the daemon dies.
pub struct Confined {
    pub child: Child,
    _parent_thread: mpsc::Sender<()>,
}

impl Sandbox {
    /// Under `preferred`, or among the temporary files if that is full or read-only.
    pub fn new(preferred: &Path) -> io::Result<Self> {
        let prefix = Self::prefix(preferred);
        Self::under(preferred, &prefix, 64 * MIB).or_else(|_| Self::under(&std::env::temp_dir(), &prefix, 0))
    }

    /// Removes what a killed agent left, in both places.
    pub fn sweep(preferred: &Path) {
        std::fs::remove_dir_all(preferred).ok();
        Self::sweep_in(&std::env::temp_dir(), preferred);
    }

    /// For a program that only reads its files, and needs their real paths. `owner` tells whose it is.
    pub fn reachable(name: &'static str, owner: &Path) -> io::Result<Self> {
        Ok(Self { name, is_reachable: true, ..Self::under(&public_temp_dir(), &Self::prefix(owner), 0)? })
    }

    pub fn sweep_reachable(owner: &Path) {
        Self::sweep_in(&public_temp_dir(), owner);
    }

    fn sweep_in(folder: &Path, owner: &Path) {
        let prefix = Self::prefix(owner);
        for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
            if entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()) {
                std::fs::remove_dir_all(entry.path()).ok();
            }
        }
    }

    /// Tells this agent's folders from those of others on the machine.
    fn prefix(preferred: &Path) -> String {
        format!(
            "manifestd-helm-{}-",
            crate::digest::Digest::of(preferred.as_os_str().as_encoded_bytes()).suffix()
        )
    }

    fn under(parent: &Path, prefix: &str, room: u64) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(parent)?;
        let disk = statvfs::statvfs(parent)?;
        if u128::from(disk.blocks_available()) * u128::from(disk.fragment_size()) < u128::from(room) {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let outer = tempfile::Builder::new()
            .prefix(prefix)
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(parent)?;
        let home = outer.path().join("home");
        DirBuilder::new().mode(0o700).create(&home)?;
        let mut user = Uid::effective().is_root().then_some(UNPRIVILEGED);
        match lchown(&home, user, user) {
            // Root of a user namespace with no other users, who is unprivileged outside it.
            Err(error) if error.raw_os_error() == Some(libc::EINVAL) => user = None,
            Err(error) => {
                let needs = "as root the daemon needs CAP_CHOWN, CAP_DAC_OVERRIDE, CAP_KILL, CAP_SETGID and CAP_SETUID";
                return Err(io::Error::other(format!("{error}; {needs}")));
            }
            Ok(()) => {}
        }
        Ok(Self { outer, name: "helm", is_reachable: false, home, user, files: Mutex::default() })
    }

    /// What the process calls the file `name`.
    pub fn path(name: &str) -> String {
        format!("/proc/self/cwd/{name}")
    }

    /// Adds a file, and returns what the process calls it.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> io::Result<String> {
        self.create(name)?.write_all(content.as_ref())?;
        Ok(Self::path(name))
    }

    /// Adds an empty file, before the process starts. It is a link to memory: values and credentials may have
    /// come from an encrypted file, and must reach no disk.
    pub fn create(&self, name: &str) -> io::Result<File> {
        let memory = memfd_create("manifestd", MFdFlags::MFD_CLOEXEC)?;
        symlink(format!("/proc/self/fd/{}", memory.as_raw_fd()), self.home.join(name))?;
        let file = memory.try_clone()?.into();
        self.files.lock().push(memory);
        Ok(file)
    }

    /// Adds a file with the folders above it. One that is secret stays in memory, which takes a descriptor.
    pub fn place(&self, path: &str, content: &[u8], is_secret: bool) -> io::Result<()> {
        for (end, _) in path.match_indices('/') {
            if !self.home.join(&path[..end]).exists() {
                self.make_folder(&path[..end])?;
            }
        }
        if is_secret {
            return self.write(path, content).map(drop);
        }
        let path = self.home.join(path);
        OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path)?.write_all(content)?;
        lchown(&path, self.user, self.user)
    }

    /// Of the folder, without any link.
    pub fn real_path(&self) -> io::Result<PathBuf> {
        self.home.canonicalize()
    }

    pub fn make_folder(&self, name: &str) -> io::Result<String> {
        let path = self.home.join(name);
        DirBuilder::new().mode(0o700).create(&path)?;
        lchown(&path, self.user, self.user)?;
        Ok(Self::path(name))
    }

    /// Adds a named pipe, and returns what the daemon calls it.
    pub fn make_pipe(&self, name: &str) -> io::Result<PathBuf> {
        let path = self.home.join(name);
        unistd::mkfifo(&path, nix::sys::stat::Mode::from_bits_truncate(0o600))?;
        lchown(&path, self.user, self.user)?;
        Ok(path)
    }

    /// Up to `limit` bytes of the file that the process left in `folder`.
    pub fn read_result(&self, folder: &str, limit: u64) -> io::Result<Vec<u8>> {
        let entry = fs::read_dir(self.home.join(folder))?.next().ok_or(io::ErrorKind::NotFound)??;
        let file = OpenOptions::new()
            .read(true)
            .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
            .open(entry.path())?;
        let mut content = Vec::new();
        file.take(limit).read_to_end(&mut content)?;
        Ok(content)
    }

    /// Starts `program` with no environment but `env`, and `memory` bytes. Of the node's files it can read
    /// only the system's programs and certificates.
    pub async fn spawn(
        &self,
        program: &Path,
        args: &[String],
        env: Vec<(String, String)>,
        memory: u64,
    ) -> io::Result<Confined> {
        // Through a descriptor, as the unprivileged user may not be able to enter the program's folder.
        // The link gives the process its name.
        let binary = File::open(program)?;
        let link = self.home.join(self.name);
        fs::remove_file(&link).ok();
        symlink(format!("/proc/self/fd/{}", binary.as_raw_fd()), &link)?;
        if self.is_reachable {
            // Only now, so that nobody else could put a link where the daemon was about to write.
            fs::set_permissions(self.outer.path(), Permissions::from_mode(0o711))?;
        }

        let mut command = Command::new(Self::path(self.name));
        command.arg0(self.name).args(args).env_clear().envs(env).process_group(0).kill_on_drop(true);
        command.env("HOME", Self::path("")).env("TMPDIR", Self::path(""));
        // Go then collects its garbage before it meets the limit.
        command.env("GOMEMLIMIT", (memory / 4 * 3).to_string());
        command.env("GOMAXPROCS", threads()).env("MALLOC_ARENA_MAX", "1");
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // The child would enter `current_dir` before the hook below runs, so still as the daemon's user.
        command.current_dir(&self.home);
        // If helm is a script, its interpreter opens it again.
        let inherited: Vec<_> =
            self.files.lock().iter().map(AsRawFd::as_raw_fd).chain([binary.as_raw_fd()]).collect();
        let (user, daemon) = (self.user, Pid::this());
        #[allow(unsafe_code)]
        // SAFETY: `give_up_privileges` only makes system calls: it neither allocates nor takes a lock.
        unsafe {
            command.pre_exec(move || give_up_privileges(user, &inherited, daemon, memory));
        }

        // Landlock binds the thread that asks for it, and the kernel kills the child when the thread that
        // forked it ends. So each child has a thread of its own.
        let (home, program, runtime) =
            (self.home.clone(), program.to_owned(), tokio::runtime::Handle::current());
        let is_offline = self.is_reachable;
        let (started, result) = tokio::sync::oneshot::channel();
        let (parent_thread, released) = mpsc::channel();
        std::thread::Builder::new().name(format!("{}-parent", self.name)).spawn(move || {
            let _runtime = runtime.enter();
            let child = restrict(&home, &program, is_offline)
                .map_err(io::Error::other)
                .and_then(|()| command.spawn());
            drop(binary);
            started.send(child).ok();
            released.recv().ok();
        })?;
        Ok(Confined { child: result.await.map_err(io::Error::other)??, _parent_thread: parent_thread })
    }
}

/// Every thread's stack counts against the limits.
fn threads() -> String {
    std::thread::available_parallelism().map_or(1, |cores| cores.get().min(4)).to_string()
}

/// The folder of temporary files, if every user can get there.
fn public_temp_dir() -> PathBuf {
    let is_open = |folder: &Path| folder.metadata().is_ok_and(|meta| meta.permissions().mode() & 0o001 != 0);
    let own = std::env::temp_dir().canonicalize().ok();
    own.filter(|own| !Uid::effective().is_root() || own.ancestors().all(is_open))
        .unwrap_or_else(|| "/tmp".into())
}

/// The first `limit` bytes of what a process prints.
pub async fn read_up_to(pipe: Option<impl AsyncRead + Unpin>, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        pipe.take(limit).read_to_end(&mut bytes).await?;
    }
    Ok(bytes)
}

fn restrict(home: &Path, program: &Path, is_offline: bool) -> Result<(), RulesetError> {
    let abi = ABI::V6;
    let mut rules = Ruleset::default().handle_access(AccessFs::from_all(abi))?;
    if is_offline {
        rules = rules.handle_access(AccessNet::from_all(abi))?;
    }
    let status = rules
        .scope(Scope::from_all(abi))?
        .create()?
        .add_rules(path_beneath_rules(
            PROGRAMS.map(Path::new).into_iter().chain([program]),
            AccessFs::from_read(abi),
        ))?
        .add_rules(path_beneath_rules(SYSTEM_FILES, AccessFs::ReadFile | AccessFs::ReadDir))?
        .add_rules(path_beneath_rules(
            [home, Path::new("/dev/null")],
            AccessFs::from_all(abi) & !AccessFs::Execute,
        ))?
        .restrict_self()?;
    if status.ruleset == RulesetStatus::NotEnforced {
        static SAID: Once = Once::new();
        SAID.call_once(|| {
            tracing::warn!(
                "Landlock is not available, so helm and kustomize can read every file that their user can"
            );
        });
    }
    Ok(())
}

/// Runs between fork and exec.
#[allow(unsafe_code)]
fn give_up_privileges(user: Option<u32>, inherited: &[RawFd], daemon: Pid, memory: u64) -> io::Result<()> {
    for (resource, limit) in [
        (Resource::RLIMIT_DATA, memory),
        (Resource::RLIMIT_AS, memory.saturating_add(SPARE_ADDRESSES)),
        (Resource::RLIMIT_FSIZE, LARGEST_FILE),
        (Resource::RLIMIT_CORE, 0),
    ] {
        let limit = limit.min(getrlimit(resource)?.0);
        setrlimit(resource, limit, limit)?;
    }
    // SAFETY: these calls take no pointers. One that an old kernel lacks fails and does nothing.
    unsafe {
        libc::prctl(libc::PR_CAP_AMBIENT, libc::PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0);
        for descriptor in inherited {
            libc::fcntl(*descriptor, libc::F_SETFD, 0);
        }
    }
    if let Some(user) = user {
        unistd::setgroups(&[])?;
        unistd::setgid(Gid::from_raw(user))?;
        unistd::setuid(Uid::from_raw(user))?;
    }
    prctl::set_no_new_privs()?;
    // Last, as a change of user clears it.
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    if Pid::parent() == daemon { Ok(()) } else { Err(io::Error::from_raw_os_error(libc::ESRCH)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn shell(sandbox: &Sandbox, script: &str) -> (bool, String) {
        let args = ["-c".into(), script.into()];
        let confined = sandbox.spawn(Path::new("/bin/sh"), &args, Vec::new(), 1024 * MIB).await.unwrap();
        let output = confined.child.wait_with_output().await.unwrap();
        (output.status.success(), String::from_utf8(output.stdout).unwrap())
    }

    #[tokio::test]
    async fn a_process_gets_its_own_files_a_clean_environment_and_limits() {
        let parent = tempfile::tempdir().unwrap();
        let sandbox = Sandbox::new(parent.path()).unwrap();
        let given = sandbox.write("given", "text").unwrap();
        assert_eq!(shell(&sandbox, &format!("/bin/cat {given}")).await, (true, "text".into()));
        assert!(sandbox.home.join("given").is_symlink());
        assert_eq!(shell(&sandbox, "echo $CARGO_PKG_NAME; ulimit -d").await.1, "\n1048576\n");
        assert_ne!(shell(&sandbox, "/usr/bin/id -u").await.1, "0\n");
        drop(sandbox);
        assert_eq!(fs::read_dir(parent.path()).unwrap().count(), 0);
    }

    #[tokio::test]
    async fn landlock_hides_files_that_everyone_may_read() {
        let probe = || Ruleset::default().handle_access(AccessFs::ReadFile)?.create()?.restrict_self();
        if std::thread::spawn(probe).join().unwrap().unwrap().ruleset == RulesetStatus::NotEnforced {
            return eprintln!("skipped: this kernel has no Landlock");
        }
        let public = tempfile::NamedTempFile::new().unwrap();
        fs::set_permissions(&public, Permissions::from_mode(0o666)).unwrap();
        let sandbox = Sandbox::new(&std::env::temp_dir()).unwrap();
        for script in ["/bin/cat", "echo x >"] {
            assert!(!shell(&sandbox, &format!("{script} {}", public.path().display())).await.0, "{script}");
        }
    }

    #[tokio::test]
    async fn a_reachable_sandbox_has_real_paths_and_no_tcp() {
        let owner = tempfile::tempdir().unwrap();
        let sandbox = Sandbox::reachable("bash", owner.path()).unwrap();
        sandbox.place("a/b/plain", b"plain ", false).unwrap();
        sandbox.place("a/secret", b"secret", true).unwrap();
        assert!(sandbox.home.join("a/secret").is_symlink());
        let home = sandbox.real_path().unwrap();
        let script = format!("/bin/cat {0}/a/b/plain {0}/a/secret", home.display());
        assert_eq!(shell(&sandbox, &script).await, (true, "plain secret".into()));

        let probe = || Ruleset::default().handle_access(AccessNet::ConnectTcp)?.create()?.restrict_self();
        if std::thread::spawn(probe).join().unwrap().unwrap().ruleset == RulesetStatus::NotEnforced {
            return eprintln!("skipped: this kernel has no Landlock for TCP");
        }
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let connect =
            format!("/bin/bash -c ': </dev/tcp/127.0.0.1/{}'", listener.local_addr().unwrap().port());
        assert!(shell(&Sandbox::new(owner.path()).unwrap(), &connect).await.0);
        assert!(!shell(&sandbox, &connect).await.0);
    }

    #[test]
    fn a_sweep_removes_only_this_agents_leftovers() {
        let [ours, theirs] = [(); 2].map(|()| tempfile::NamedTempFile::new().unwrap());
        // No folder can be made below a file, so both fall back to the temporary files.
        let [left, running] = [&ours, &theirs].map(|file| Sandbox::new(&file.path().join("helm")).unwrap());
        Sandbox::sweep(&ours.path().join("helm"));
        assert_eq!([left.home.exists(), running.home.exists()], [false, true]);
    }
}
