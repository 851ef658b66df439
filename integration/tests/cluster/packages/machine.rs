//! A minimal Debian in a container, with systemd as PID 1 and with rpm.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use manifestd_integration::*;

pub struct Machine {
    container: Process,
    _cgroup: Cgroup,
    init: u32,
    /// At `/share` inside.
    pub share: Scratch,
}

impl Machine {
    pub fn is_possible() -> bool {
        is_root() && programs::are_installed(&["mmdebstrap", "systemd-nspawn", "dpkg-deb", "rpmbuild"])
    }

    /// Does the part of [`boot`](Self::boot) that needs a network.
    pub fn prepare() {
        debian_root();
    }

    pub fn boot() -> Self {
        let (share, cgroup) = (Scratch::new("share"), Cgroup::new());
        let mut boot = Command::new(project_root().join("integration/tests/cluster/packages/boot.sh"));
        boot.env_clear().env("PATH", "/usr/sbin:/usr/bin").args([&debian_root(), &*share, &cgroup.0]);
        let container = Process::spawn(boot, &share.join("console.log"));
        let mut machine = Self { container, _cgroup: cgroup, init: 0, share };
        machine.wait_for_new_init();
        machine
    }

    pub fn reboot(&mut self) {
        // It can be killed by what it asks for.
        self.try_sh("systemctl reboot");
        self.wait_for_new_init();
    }

    fn wait_for_new_init(&mut self) {
        let find_init = || {
            assert!(self.container.is_running(), "the container ended:\n{}", self.container.log());
            let is_systemd =
                |id: &u32| fs::read(format!("/proc/{id}/comm")).is_ok_and(|name| name == b"systemd\n");
            // Below unshare, boot.sh and systemd-nspawn.
            let candidates = children(self.container.id()).into_iter().flat_map(children).flat_map(children);
            candidates.filter(is_systemd).find(|id| *id != self.init)
        };
        self.init = eventually("systemd to start", find_init, Option::is_some).unwrap();
        self.wait_output("systemctl is-system-running --wait", "running");
    }

    pub fn try_sh(&self, script: &str) -> Output {
        let mut enter = Command::new("nsenter");
        enter.env_clear().env("PATH", "/usr/local/bin:/usr/sbin:/usr/bin");
        run(enter.args(["--all", "--target", &self.init.to_string(), "sh", "-ec", script]))
    }

    /// Runs a script that must succeed, and returns what it printed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let output = self.try_sh(script);
        if output.code != Some(0) {
            eprintln!("{}", self.try_sh("journalctl --no-pager --lines 60").text());
        }
        output.success().stdout.trim().into()
    }

    #[track_caller]
    pub fn wait_output(&self, script: &str, text: &str) -> String {
        eventually(
            &format!("{text:?} from `{script}`"),
            || self.try_sh(script).text(),
            |said| said.contains(text),
        )
    }

    /// Writes a file that only root can read.
    pub fn write(&self, path: &str, content: &str) {
        self.share.write("upload", content);
        self.sh(&format!("install -D -m 600 /share/upload {path}"));
    }
}

/// Made once, and kept in the tool cache.
fn debian_root() -> PathBuf {
    let root = tools::cache().join("debian-12-rpm");
    fs::create_dir_all(tools::cache()).unwrap();
    let lock = File::create(root.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    if !root.exists() {
        let partial = root.with_extension("partial");
        let _ = fs::remove_dir_all(&partial);
        let mut bootstrap = programs::unrestricted("unshare");
        bootstrap.args([
            "--mount",
            "mmdebstrap",
            "--mode=root",
            "--variant=essential",
            "--include=systemd,dbus,rpm",
        ]);
        run(bootstrap.arg("bookworm").arg(&partial)).success();
        fs::rename(partial, &root).unwrap();
    }
    root
}

struct Cgroup(PathBuf);

impl Cgroup {
    fn new() -> Self {
        // The latest mount, as it may cover the others.
        let flags = ["-nft", "cgroup2", "--direction=backward", "-o", "TARGET"];
        let mount = run(Command::new("findmnt").args(flags)).success().stdout;
        let path = Path::new(mount.trim()).join(format!("manifestd-test-{:08x}", fastrand::u32(..)));
        fs::create_dir(&path).unwrap();
        Self(path)
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        // It is busy until the last process in it has died.
        let remove = r#"for _ in $(seq 100); do find "$0" -depth -type d -delete && break; sleep 0.1; done"#;
        run(Command::new("sh").args(["-c", remove]).arg(&self.0));
    }
}
