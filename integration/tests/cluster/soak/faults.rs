//! The faults of the soak test. Each begins, has files edited under it, and ends.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;

use crate::common::files_under;
use manifestd_integration::*;
use nix::sys::signal::kill;
use nix::unistd::Pid;

use super::files::Kind;
use super::site::Part;
use super::{PRUNE_DELAY, Soak};

/// Returns whether the fault met the agent. One that did not is not counted.
pub type Inject = fn(&mut Soak) -> bool;

/// With how often each comes in a long run: the cheap ones more often.
pub const FAULTS: [(&str, usize, Inject); 22] = [
    ("SIGKILL of the daemon", 2, kill_daemon),
    ("SIGKILL of helm", 1, kill_helm),
    ("API server restart", 1, restart_api_server),
    ("429", 3, |soak| through_proxy(soak, Fault::Status(429))),
    ("500", 3, |soak| through_proxy(soak, Fault::Status(500))),
    ("timeout", 3, |soak| through_proxy(soak, Fault::Timeout)),
    ("expired watch", 3, |soak| through_proxy(soak, Fault::ExpireWatches)),
    ("cut connection", 3, |soak| through_proxy(soak, Fault::Cut)),
    ("lost answer", 3, |soak| through_proxy(soak, Fault::LoseAnswer)),
    ("rejecting webhook", 3, reject),
    ("full state directory", 1, fill_disk),
    ("read-only state directory", 1, make_disk_read_only),
    ("damaged state directory", 1, damage_state),
    ("inotify overflow", 1, overflow_inotify),
    ("vanished manifests directory", 1, hide_manifests),
    ("slow deploy", 2, deploy_slowly),
    ("wipe and refill", 1, wipe_and_refill),
    ("vendor upgrade", 1, upgrade_vendor),
    ("failed vendor upgrade and its rollback", 1, fail_vendor_upgrade),
    ("rollback of a patch", 1, roll_back_patch),
    ("emptied repository", 1, empty_repository),
    ("SIGKILL in a history write", 1, kill_in_history),
];

/// Whether the fault of this name starts the daemon anew.
pub fn restarts(name: &str) -> bool {
    name.ends_with("state directory")
        || ["SIGKILL of the daemon", "SIGKILL in a history write"].contains(&name)
}

impl Soak {
    fn edit(&mut self) {
        for _ in 0..self.rng.u8(1..=2) {
            self.files.edit(&self.node);
        }
        self.files.edit_one(&self.node, Kind::ConfigMap);
    }

    fn pause(&mut self, most_milliseconds: u64) {
        sleep(Duration::from_millis(self.rng.u64(..most_milliseconds)));
    }

    /// Pauses briefly, or now and then for longer than a prune waits.
    fn linger(&mut self) {
        let most = if self.rng.u8(..4) == 0 { PRUNE_DELAY.as_millis() as u64 + 600 } else { 200 };
        self.pause(most);
    }

    fn kill_agent(&self) {
        assert!(self.node.is_running(), "the agent has ended");
        self.node.kill();
    }

    pub fn start_agent(&self) {
        self.disk.start_agent(&self.node, &["--on-file-removal=prune"]);
    }

    /// Edits, and says whether the edit arrives while the fault lasts.
    fn applies_meanwhile(&mut self) -> bool {
        self.edit();
        let newest = self.files.items().filter(|item| item.kind == Kind::ConfigMap);
        let newest = newest.max_by_key(|item| item.value[1..].parse::<usize>().unwrap()).unwrap();
        let object = format!("ConfigMap default/{}", newest.name);
        soon(|| self.node.cluster.field(&object, "/data/key") == newest.value)
    }
}

/// Whether something happens within ten seconds.
fn soon(mut happened: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while start.elapsed() < Duration::from_secs(10) {
        if happened() {
            return true;
        }
        sleep(Duration::from_millis(30));
    }
    false
}

fn kill_daemon(soak: &mut Soak) -> bool {
    soak.edit();
    soak.linger();
    soak.kill_agent();
    soak.edit();
    soak.start_agent();
    true
}

fn kill_helm(soak: &mut Soak) -> bool {
    soak.files.edit_one(&soak.node, Kind::HelmChart);
    let delay = Duration::from_millis(soak.rng.u64(..300));
    soon(|| !soak.node.children().is_empty());
    sleep(delay);
    let helm = soak.node.children().first().map(|id| Pid::from_raw(id.cast_signed()));
    helm.is_some_and(|helm| kill(helm, Signal::SIGKILL).is_ok())
}

fn restart_api_server(soak: &mut Soak) -> bool {
    soak.edit();
    soak.pause(200);
    soak.node.cluster.stop_api_server();
    soak.edit();
    soak.node.cluster.start_api_server();
    true
}

/// For all requests, for writes alone, or for every other request.
fn through_proxy(soak: &mut Soak, fault: Fault) -> bool {
    let (before, turn) = (soak.proxy.hits(), AtomicBool::new(false));
    match soak.rng.u8(..3) {
        0 if fault != Fault::ExpireWatches => soak.proxy.inject_when(fault, Request::is_write),
        1 if fault != Fault::ExpireWatches => {
            soak.proxy.inject_when(fault, move |_| !turn.fetch_not(Ordering::Relaxed))
        }
        _ => soak.proxy.inject(fault),
    }
    soak.edit();
    let met = soon(|| soak.proxy.hits() > before);
    soak.linger();
    soak.proxy.heal();
    met
}

fn reject(soak: &mut Soak) -> bool {
    let met = Arc::new(AtomicBool::new(false));
    let noted = met.clone();
    soak.webhook.reject_when(move |_| {
        noted.store(true, Ordering::Relaxed);
        Some("not now".into())
    });
    soak.edit();
    let met = soon(|| met.load(Ordering::Relaxed));
    soak.linger();
    soak.webhook.admit_all();
    met
}

fn fill_disk(soak: &mut Soak) -> bool {
    soak.disk.fill();
    if soak.rng.bool() {
        soak.kill_agent();
        soak.start_agent();
    }
    let met = soak.applies_meanwhile();
    soak.linger();
    soak.disk.free();
    met
}

fn make_disk_read_only(soak: &mut Soak) -> bool {
    soak.kill_agent();
    soak.disk.remount("ro");
    soak.start_agent();
    let met = soak.applies_meanwhile();
    soak.linger();
    soak.disk.remount("rw");
    met
}

fn damage_state(soak: &mut Soak) -> bool {
    soak.edit();
    soak.pause(200);
    soak.kill_agent();
    // A generator of its own, since the files found differ from run to run.
    let (mut rng, mut met) = (soak.rng.fork(), false);
    for path in files_under(&soak.node.state_dir) {
        // A helm may not have died yet, and may still remove its own files.
        let Ok(mut bytes) = fs::read(&path) else { continue };
        let Some(place) = rng.choice(0..bytes.len()) else { continue };
        match rng.u8(..6) {
            0 => bytes[place] ^= 0xff,
            1 => bytes.truncate(place),
            2 => rng.fill(&mut bytes),
            3 => bytes.clear(),
            _ => continue,
        }
        let removes = bytes.is_empty() && rng.bool();
        met |= if removes { fs::remove_file(&path) } else { fs::write(&path, bytes) }.is_ok();
    }
    soak.edit();
    soak.start_agent();
    met
}

/// Fills the kernel's queue while the agent is stopped, so that the events of the edits are dropped.
fn overflow_inotify(soak: &mut Soak) -> bool {
    let limit = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap();
    let descriptors = format!("/proc/{}/fdinfo", soak.node.pid());
    let watches = |path: &PathBuf| fs::read_to_string(path).is_ok_and(|info| info.contains("inotify wd:"));
    let met = soon(|| fs::read_dir(&descriptors).unwrap().flatten().any(|entry| watches(&entry.path())));
    soak.node.signal(Signal::SIGSTOP);
    // Two files in turn, as the kernel merges equal events that follow each other.
    let noise = [".noise-1", ".noise-2"].map(|name| File::create(soak.node.path(name)).unwrap());
    for event in 0..limit.trim().parse::<usize>().unwrap() + 1000 {
        std::os::unix::fs::FileExt::write_all_at(&noise[event % 2], b"x", 0).unwrap();
    }
    soak.edit();
    soak.node.signal(Signal::SIGCONT);
    met
}

/// It may leave an empty folder behind, as an unmount does, and may return as a copy.
fn hide_manifests(soak: &mut Soak) -> bool {
    soak.edit();
    soak.pause(200);
    let (home, away, copy) =
        (soak.node.manifests_dir.clone(), soak.node.dir.join("away"), soak.node.dir.join("copy"));
    fs::rename(&home, &away).unwrap();
    soak.judge.directory_vanished = true;
    if soak.rng.bool() {
        fs::create_dir(&home).unwrap();
    }
    soak.pause(2000);
    if soak.rng.bool() {
        run(Command::new("cp").arg("-R").args([&away, &copy])).success();
        fs::remove_dir_all(&away).unwrap();
        fs::rename(&copy, &away).unwrap();
    }
    fs::rename(&away, &home).unwrap();
    soak.edit();
    true
}

/// The files of one change arrive one by one, each well within the prune delay of the last.
fn deploy_slowly(soak: &mut Soak) -> bool {
    soak.files.slowness = PRUNE_DELAY / 2;
    soak.files.move_through_chart(&soak.node);
    soak.files.edit(&soak.node);
    soak.files.slowness = Duration::ZERO;
    true
}

fn wipe_and_refill(soak: &mut Soak) -> bool {
    soak.edit();
    soak.files.slowness = PRUNE_DELAY / 3;
    soak.files.wipe_and_refill(&soak.node);
    soak.files.slowness = Duration::ZERO;
    // An empty directory is doubted like a missing one.
    soak.judge.directory_vanished = true;
    true
}

fn upgrade_vendor(soak: &mut Soak) -> bool {
    soak.files.site.upgrade(&soak.node);
    soak.edit();
    true
}

fn fail_vendor_upgrade(soak: &mut Soak) -> bool {
    let met = soak.files.site.try_bad_release(&soak.node, |happened| soon(happened));
    soak.edit();
    soak.linger();
    soak.files.site.go_back(&soak.node);
    met
}

fn roll_back_patch(soak: &mut Soak) -> bool {
    let met = soak.node.cli(&["rollback", "patch", "--timeout=10s"]).code == Some(0);
    soak.linger();
    if soak.rng.bool() {
        soak.node.cli(&["resume", "patch"]);
    }
    soak.files.site.edit(&soak.node, Part::Patch);
    met
}

/// It has met the agent if the cache served meanwhile.
fn empty_repository(soak: &mut Soak) -> bool {
    soak.files.site.repo.withdraw_all();
    let value = soak.files.site.edit(&soak.node, Part::Pinned);
    let met = soon(|| soak.node.cluster.field("ConfigMap default/pinned", "/data/key") == value);
    soak.files.site.publish_chart();
    met
}

fn kill_in_history(soak: &mut Soak) -> bool {
    let met = kill_while_history_is_written(&soak.node, &mut soak.rng);
    soak.start_agent();
    met
}

/// The agent is killed in any case. Says whether that was just as a new content came to the store.
pub fn kill_while_history_is_written(node: &Node, rng: &mut Rng) -> bool {
    let names = || {
        let entries = fs::read_dir(node.state_dir.join("store-2/contents")).into_iter().flatten().flatten();
        entries.map(|entry| entry.file_name().into_string().unwrap()).collect::<BTreeSet<_>>()
    };
    // It does not compress, so writing it takes a moment.
    let noise: String = std::iter::repeat_with(|| rng.alphanumeric()).take(1 << 20).collect();
    let (before, start) = (names(), Instant::now());
    node.write("ballast.yaml", format!("# {noise}\n"));
    while names() == before && start.elapsed() < Duration::from_secs(5) {
        sleep(Duration::from_micros(100));
    }
    node.kill();
    names().difference(&before).next().is_some()
}
