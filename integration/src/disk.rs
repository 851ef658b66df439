//! A small file system that can be filled or made read-only, in a mount namespace of its own.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::process::Command;

use nix::fcntl::posix_fallocate;
use nix::sys::statvfs::statvfs;

use crate::{Cluster, Node, Options, Process, Scratch, eventually, is_root, run, wrapped};

pub struct Disk {
    holder: Process,
    mount_point: Scratch,
}

fn unshare() -> Command {
    let mut unshare = Command::new("unshare");
    unshare.arg("--mount").args((!is_root()).then_some("--map-root-user"));
    unshare
}

impl Disk {
    pub const NEEDS: &str = "needs root or user namespaces, to mount a tmpfs";

    pub fn is_possible() -> bool {
        unshare().arg("true").output().is_ok_and(|output| output.status.success())
    }

    pub fn mount() -> Self {
        let (mount_point, mut hold) = (Scratch::new("disk"), unshare());
        hold.args([
            "sh",
            "-ec",
            r#"mount -t tmpfs -o size=96m tmpfs "$0"; echo mounted; exec sleep infinity"#,
        ]);
        hold.arg(&*mount_point);
        let holder = Process::spawn(hold, &mount_point.join("holder.log"));
        eventually("the tmpfs to be mounted", || holder.log(), |log| log == "mounted\n");
        Self { holder, mount_point }
    }

    /// A path on it that works from outside the namespace.
    pub fn path(&self, name: &str) -> PathBuf {
        format!("/proc/{}/root{}/{name}", self.holder.id(), self.mount_point.display()).into()
    }

    /// A node of a new cluster, with its state on this disk.
    pub fn node(&self) -> Node {
        let mut node = Cluster::start_with(Options { audit: false, ..Options::default() }).node();
        node.state_dir = self.path("state");
        node
    }

    /// Starts the node's agent inside the namespace, with its state on this disk.
    pub fn start_agent(&self, node: &Node, flags: &[&str]) {
        let state = format!("--state-dir={}/state", self.mount_point.display());
        node.start_command(wrapped(self.enter(), &node.command(&[&["run", &state], flags].concat())));
    }

    fn enter(&self) -> Command {
        let mut enter = Command::new("nsenter");
        enter.args(["--mount", "--target", &self.holder.id().to_string()]);
        enter.args(if is_root() { &[][..] } else { &["--user", "--preserve-credentials"] });
        enter
    }

    pub fn fill(&self) {
        let room =
            statvfs(&self.path(".")).map(|disk| disk.blocks_available() * disk.fragment_size()).unwrap();
        let mut filler = File::options().create(true).append(true).open(self.path("filler")).unwrap();
        // Far quicker than writing. It fails if the agent has just taken some room.
        let _ = posix_fallocate(&filler, 0, room.cast_signed());
        assert_eq!(io::copy(&mut io::repeat(0), &mut filler).unwrap_err().kind(), ErrorKind::StorageFull);
    }

    pub fn free(&self) {
        fs::remove_file(self.path("filler")).unwrap();
    }

    /// `ro` or `rw`. The kernel refuses `ro` while a file is open for writing.
    pub fn remount(&self, mode: &str) {
        let mut mount = self.enter();
        mount
            .args(["mount", "--options-mode=ignore", "-o", &format!("remount,{mode}")])
            .arg(&*self.mount_point);
        eventually("the remount", || run(&mut mount), |output| output.code == Some(0));
    }
}
