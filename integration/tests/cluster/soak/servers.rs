//! Three servers, and the ways in which a change reaches them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::thread::sleep;

use fastrand::Rng;
use manifestd_integration::*;

use super::site::Site;
use super::{PRUNE_DELAY, set_prune_delay};
use crate::layers::Vendor;

const FLAGS: &[&str] = &["--on-file-removal=prune"];

/// Ends with all servers running and up to date. On the way it may have the cluster judged, on a running node.
pub type Deploy = fn(&mut Servers, &mut dyn FnMut(&Node));

pub const DEPLOYS: [(&str, Deploy); 3] = [
    ("rolling", |servers, _| servers.roll()),
    ("one killed", |servers, _| servers.roll_and_kill_one()),
    ("one down", |servers, judge| servers.roll_while_one_is_down(judge)),
];

pub struct Servers {
    pub nodes: [Node; 3],
    source: PathBuf,
    /// The vendor directory that each gets along with the files.
    pub release: PathBuf,
    rng: Rng,
}

impl Servers {
    /// Each starts with a copy of the directory of `source`.
    pub fn start(source: &Node, site: &Site, rng: Rng) -> Self {
        let nodes = [(); 3].map(|()| {
            let node = source.cluster.node();
            set_prune_delay(&node);
            site.configure(&node);
            Vendor::of(&node).switch_to(site.release());
            node.copy_in(&source.manifests_dir, ".");
            node.start(FLAGS);
            node
        });
        let servers =
            Self { nodes, source: source.manifests_dir.clone(), release: site.release().into(), rng };
        servers.wait_agreed();
        servers
    }

    /// Waits until all say Ready. One may rightly report a clash until it has heard from the others.
    pub fn wait_agreed(&self) {
        for node in &self.nodes {
            let wait = || node.cli(&["wait", "--timeout", "30s"]);
            eventually(&format!("{} to be Ready", node.name), wait, |output| output.code == Some(0));
        }
    }

    /// The first server may be ahead of the others for longer than the prune delay.
    fn roll(&mut self) {
        self.rng.shuffle(&mut self.nodes);
        self.sync(0);
        sleep(PRUNE_DELAY.mul_f32(2.0 * self.rng.f32()));
        self.sync(1);
        self.sync(2);
    }

    /// The victim is the one that is applying the change, or one that has yet to get it.
    fn roll_and_kill_one(&mut self) {
        self.rng.shuffle(&mut self.nodes);
        let victim = self.rng.usize(..2);
        self.sync(0);
        self.nodes[victim].kill();
        self.sync(1);
        self.sync(2);
        self.nodes[victim].start(FLAGS);
    }

    /// The others must manage without it. It gets its files before it returns.
    fn roll_while_one_is_down(&mut self, judge: &mut dyn FnMut(&Node)) {
        self.rng.shuffle(&mut self.nodes);
        if self.rng.bool() {
            self.nodes[2].stop()
        } else {
            self.nodes[2].kill()
        }
        self.sync(0);
        self.sync(1);
        judge(&self.nodes[0]);
        self.sync(2);
        self.nodes[2].start(FLAGS);
    }

    /// Writes and removes the files that differ, one by one and in any order.
    fn sync(&mut self, server: usize) {
        let node = &self.nodes[server];
        let (wanted, present) = (read_tree(&self.source), read_tree(&node.manifests_dir));
        let changed = wanted.keys().filter(|path| present.get(*path) != wanted.get(*path));
        let mut paths: Vec<_> =
            changed.chain(present.keys().filter(|it| !wanted.contains_key(*it))).collect();
        self.rng.shuffle(&mut paths);
        Vendor::of(node).switch_to(&self.release);
        for path in paths {
            sleep(PRUNE_DELAY.mul_f32(self.rng.f32() / 8.0));
            match wanted.get(path) {
                Some(content) => node.write(path, content),
                None => node.remove(path),
            }
        }
    }
}

/// The content of each file, by its path under `root`.
fn read_tree(root: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let read = |path: PathBuf| (path.strip_prefix(root).unwrap().into(), fs::read(&path).unwrap());
    crate::common::files_under(root).into_iter().map(read).collect()
}
