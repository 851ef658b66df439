//! All files and all Addons, and which belongs to which. Holds no connection.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use crate::addon::earlier::Earlier;
use crate::addon::naming::other_name;
use crate::addon::record::trial::Ruling;
use crate::addon::record::{Ledger, Origin, Record};
use crate::addon::site_record::SiteRecord;
use crate::manifest::RelPath;
use crate::ownership::Order;
use crate::patch::Patch;
use crate::site::desired::{Candidate, Condition, Disabling, File, Pin};
use crate::site::source::{Directory, Layout};

/// What the operator or an event asked of the next pass.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Orders {
    /// Fetch and compare every object.
    pub verify: bool,
    pub take: bool,
    pub prune: Option<Order>,
    pub ruling: Option<Ruling>,
}

/// One addon's path.
#[derive(Default)]
pub struct CatalogSlot {
    pub file: Option<File>,
    pub name: Option<String>,
    /// Grows with each change on disk and each order.
    pub revision: u64,
    /// The revision that the last finished pass saw.
    pub settled_revision: u64,
    /// When the file or its absence was last news.
    pub changed: Option<tokio::time::Instant>,
    pub arrived_later: bool,
    /// Another node's content has won since then, so that is the later change.
    pub is_overtaken: bool,
    /// The checksums that the file had since its last finished pass, as in an outage. The oldest first.
    pub passed_over: Vec<String>,
    /// Stays until the file is back, so that a pass sees it however late it runs.
    pub doubt: Option<String>,
    pub orders: Orders,
    /// What the site was last told of the Addon.
    pub pin: Pin,
    /// What the Addon is rolled back to, or why this node cannot apply that.
    pub earlier: Option<Arc<Result<Earlier, String>>>,
    /// `file` has gone back with the site, and has yet to be made safe for that.
    pub is_unguarded: bool,
    /// The `since` and the condition of the file whose faults were last logged.
    pub logged: Option<(tokio::time::Instant, Condition)>,
}

#[derive(Default)]
pub struct Catalog {
    /// The epoch of the connection in which the Addons were last listed. 0 before the first listing.
    pub listed_in: u64,
    pub layout: Arc<Layout>,
    pub disabling: Arc<Disabling>,
    pub site: Arc<SiteRecord>,
    /// The patches that have lost their target, by their file.
    pub orphans: BTreeMap<RelPath, Vec<Arc<Patch>>>,
    /// The untrustworthy states of the operator's directory before the Addons were first listed.
    pub early_doubts: Vec<Arc<Directory>>,
    pub slots: BTreeMap<RelPath, Box<CatalogSlot>>,
    pub records: HashMap<String, Arc<Record>>,
    /// The Addons that were seen or written since the last listing began.
    pub written: HashSet<String>,
    /// Names that their file has lost, and whose reports have yet to go.
    pub given_up: Vec<String>,
    /// Which path each name is given to, whether or not its Addon exists yet.
    named: HashMap<String, RelPath>,
    /// The Addons of other controllers. One becomes ours when its file appears.
    foreign: BTreeSet<String>,
}

impl Catalog {
    pub fn file(&self, path: &RelPath) -> Option<&File> {
        self.slots.get(path)?.file.as_ref()
    }

    pub fn record(&self, path: &RelPath) -> Option<&Arc<Record>> {
        self.records.get(self.slots.get(path)?.name.as_ref()?)
    }

    pub fn ledger(&self, path: &RelPath) -> Option<&Ledger> {
        self.record(path)?.ledger()
    }

    /// Whether the very record `seen` is still the one under `name`.
    pub fn still_has(&self, name: &str, seen: Option<&Arc<Record>>) -> bool {
        self.records.get(name).map(Arc::as_ptr) == seen.map(Arc::as_ptr)
    }

    pub fn path_named(&self, name: &str) -> Option<&RelPath> {
        self.named.get(name)
    }

    /// The Addons of other controllers that are not being taken over.
    pub fn foreign_addons(&self) -> BTreeSet<String> {
        self.foreign.iter().filter(|name| !self.named.contains_key(*name)).cloned().collect()
    }

    /// `me` is this node's name, here and below.
    pub fn candidate<'a>(&'a self, path: &'a RelPath, me: &str) -> Candidate<'a> {
        let copy = self.ledger(path).and_then(|ledger| ledger.copies.nodes.get(me));
        let layer = self.file(path).map(|file| &file.layer.id).or(copy.map(|copy| &copy.layer));
        let plain = Candidate::by_path(path, layer.is_none_or(|layer| layer.is_operators()));
        Candidate {
            addon: self.slots.get(path).and_then(|slot| slot.name.as_deref()).unwrap_or_default(),
            spared_by: copy.map_or(plain.spared_by, |copy| &copy.spared_by),
            ..plain
        }
    }

    /// The entry of `--disable` that covers `path`.
    pub fn disabled_by(&self, path: &RelPath, me: &str) -> Option<&str> {
        self.disabling.entry_for(&self.candidate(path, me))
    }

    /// The entries of `--disable` that pass `path` over, as they are for a lower layer.
    pub fn spared_by(&self, path: &RelPath, me: &str) -> BTreeSet<String> {
        self.disabling.sparing(&self.candidate(path, me))
    }

    /// Whether `path` is disabled, if the site cannot tell that from the paths alone.
    pub fn disabling_pin(&self, path: &RelPath, me: &str) -> Option<bool> {
        let known = self.candidate(path, me);
        let is_disabled = self.disabling.entry_for(&known).is_some();
        let by_path = self.disabling.entry_for(&Candidate::by_path(path, known.is_operators)).is_some();
        (is_disabled != by_path || !self.disabling.sparing(&known).is_empty()).then_some(is_disabled)
    }

    /// The checksum in force, if the file has patches and an older agent has recorded it. That names no patches.
    pub fn applied_by_older_agent(&self, path: &RelPath) -> Option<&String> {
        let has_patches = !self.file(path)?.revision.as_ref()?.patch_files().is_empty();
        let copies = &self.ledger(path)?.copies;
        let is_older =
            copies.nodes.values().any(|copy| copies.holds_winner(copy) && copy.patched_by.is_empty());
        if has_patches && is_older { copies.winner.as_ref() } else { None }
    }

    pub fn idle_disables(&self, me: &str) -> Vec<String> {
        let idle = self.disabling.idle(self.slots.keys().map(|path| self.candidate(path, me)));
        idle.iter().map(|entry| format!("--disable {entry} matches no addon, file or folder")).collect()
    }

    /// Notes on every path without a file why `directory` is not to be believed, if it is not.
    pub fn latch_doubts(&mut self, directory: &Directory) {
        for (path, slot) in
            self.slots.iter_mut().filter(|(_, slot)| slot.file.is_none() && slot.doubt.is_none())
        {
            slot.doubt = directory.doubt(path, None);
        }
    }

    /// Sets or drops the Addon `name`. Returns the paths that should take another look.
    pub fn set_record(&mut self, name: &str, record: Option<Arc<Record>>) -> Vec<RelPath> {
        match &record {
            Some(record) => self.records.insert(name.into(), record.clone()),
            None => self.records.remove(name),
        };
        if record.as_ref().is_some_and(|record| matches!(record.origin, Origin::Foreign { .. })) {
            self.foreign.insert(name.into());
        } else {
            self.foreign.remove(name);
        }
        let mut concerned = record.as_ref().map(|record| self.link(record)).unwrap_or_default();
        concerned.extend(self.named.get(name).cloned());
        concerned
    }

    /// Gives a record's name to its path. Returns a path that had counted on that name and lost it.
    fn link(&mut self, record: &Record) -> Vec<RelPath> {
        let is_foreign = self.foreign.contains(&record.name);
        let has_file = |path: &RelPath| self.slots.get(path).is_some_and(|slot| slot.file.is_some());
        let is_vacant = |path: &RelPath| {
            // A file that has moved leaves the empty Addon that it had got meanwhile.
            let has_objects =
                |record: &Record| record.ledger().is_none_or(|ledger| !ledger.objects.0.is_empty());
            let yields = |other: &Record| {
                other.stored.is_none() || (!is_foreign && has_objects(record) && !has_objects(other))
            };
            self.record(path).is_none_or(|other| other.name == record.name || yields(other))
        };
        let path =
            record.path(&self.layout).filter(|path| (!is_foreign || has_file(path)) && is_vacant(path));
        let loser = self.named.get(&record.name).filter(|holder| Some(*holder) != path.as_ref()).cloned();
        if let Some(slot) = loser.as_ref().and_then(|loser| self.slots.get_mut(loser)) {
            slot.name = None;
            self.named.remove(&record.name);
            self.given_up.push(record.name.clone());
        }
        if let Some(path) = path {
            self.give_name(&path, record.name.clone());
        }
        loser.into_iter().collect()
    }

    fn give_name(&mut self, path: &RelPath, name: String) {
        let before = self.slots.entry(path.clone()).or_default().name.replace(name.clone());
        if let Some(before) = before.filter(|before| *before != name) {
            self.named.remove(&before);
            self.given_up.push(before);
        }
        self.named.insert(name, path.clone());
    }

    /// Names the files among `paths` that have no name. `earlier` is the name that a file had in an earlier run.
    pub fn assign_names(&mut self, paths: &[RelPath], earlier: impl Fn(&RelPath) -> Option<String>) {
        let is_nameless = |world: &Self, path: &RelPath| {
            world.slots.get(path).is_some_and(|slot| slot.name.is_none() && slot.file.is_some())
        };
        if !paths.iter().any(|path| is_nameless(self, path)) {
            return;
        }
        let foreign = self.foreign.iter().filter_map(|name| self.records.get(name));
        for record in foreign.cloned().collect::<Vec<_>>() {
            self.link(&record);
        }
        let is_free =
            |world: &Self, name: &str| !world.named.contains_key(name) && !world.records.contains_key(name);
        // In rounds, so that a derived name never takes one that another file has a better right to.
        for round in 0..3 {
            for path in paths {
                let name = match round {
                    _ if !is_nameless(self, path) => None,
                    0 => earlier(path),
                    1 => path.k3s_name().map(String::from),
                    _ => Some(other_name(path, |name| is_free(self, name))),
                };
                if let Some(name) = name.filter(|name| is_free(self, name)) {
                    self.give_name(path, name);
                }
            }
        }
    }

    /// Forgets a path that has neither a file nor an Addon. Returns its name.
    pub fn forget(&mut self, path: &RelPath) -> Option<String> {
        let name = self.slots.remove(path)?.name?;
        self.named.remove(&name);
        if self.records.get(&name).is_some_and(|record| record.stored.is_none()) {
            self.set_record(&name, None);
        }
        Some(name)
    }
}
