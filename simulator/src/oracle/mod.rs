//! Judges every write to the cluster by what the operator has done. It shares no code with the agent, and reads
//! none of its ledgers.

mod deleting;
mod forms;
mod history;
mod matching;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};
use tokio::time::Instant;

pub use history::State;
use history::{History, Owner};

use crate::api::{Actor, ApiServer, Key, Write, text};
use crate::site::render::{self, PATCH_STAMP, STAMP};
use crate::site::{File, Site, Stamp, Thing};

/// How long after a deploy a request that was decided before it can still arrive.
const IN_FLIGHT: Duration = Duration::from_secs(10);
/// A write that lands this soon after another server's can have been sent before it.
const AT_ONCE: Duration = Duration::from_millis(crate::network::SLOWEST_TRIP_MS);

/// How long an agent without faults can take to read a change: a directory that was missing is found by a rescan.
const READING: Duration = Duration::from_secs(5);

/// Which promise was broken.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Breach {
    DeletedWanted,
    DeletedHeld,
    DeletedInDoubt,
    DeletedOnTrial,
    Unpatched,
    Superseded,
    AheadOfDependency,
    RollbackUndone,
    FalseReady,
    NeverMatches,
    NeverRests,
    Unforeseen,
    Panic,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Violation {
    pub breach: Breach,
    pub message: String,
}

impl Violation {
    pub fn new(breach: Breach, message: impl Into<String>) -> Self {
        Self { breach, message: message.into() }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.breach, self.message)
    }
}

/// States are named by their number in the history.
pub struct Oracle {
    api: ApiServer,
    prunes_removed_files: bool,
    history: History,
    /// Each content that was deployed, by the SHA-256 that an Addon gives for it.
    contents: BTreeMap<String, File>,
    /// Those that an Addon has named.
    applied: BTreeSet<String>,
    /// The state that each server has on its disk.
    disks: Vec<usize>,
    /// The same as of the last rest, for a server that had been left out then.
    left_behind_at: Vec<Option<usize>>,
    /// When each server got its state, and when the next began to replace it.
    deployed_at: Vec<Instant>,
    replaced_at: Vec<Option<Instant>>,
    /// The states that a server lost before it could read them, while another kept them.
    unread_states: BTreeSet<usize>,
    /// The server that got its files last.
    last_deployed: usize,
    /// The newest state that some server has whole.
    newest_complete: usize,
    completed_at: BTreeMap<usize, Instant>,
    /// Every agent has had the time to learn of this state.
    last_rest: usize,
    /// There has been a fault since the last rest.
    is_troubled: bool,
    /// A server has lost its store since the last rest.
    has_lost_store: bool,
    /// And then its files. It knows only of those Patches that the cluster shows.
    is_blind: bool,
    /// The objects that existed when the cluster last matched.
    proven_uids: BTreeSet<String>,
    /// Whose version created each live object.
    makers: BTreeMap<Thing, Owner>,
    /// Also of objects that are gone.
    last_stamps: BTreeMap<Thing, Stamp>,
    /// The UIDs that `prune` has listed, and the charts whose HelmChart it has.
    ordered: BTreeSet<String>,
    ordered_charts: BTreeSet<u8>,
    /// The UIDs that `prune` has said it keeps, as it removed their chart.
    left_by_order: BTreeSet<String>,
    /// The forms that a rollback in force has replaced.
    set_aside: BTreeMap<Thing, Stamp>,
    tampered: BTreeSet<Thing>,
    last_writers: BTreeMap<Thing, (usize, Instant)>,
    /// When one server last wrote an older form over that of another.
    crossed_at: BTreeMap<Thing, Instant>,
}

impl Oracle {
    pub fn new(api: ApiServer, servers: usize, prunes_removed_files: bool) -> Self {
        Self {
            api,
            prunes_removed_files,
            history: History::default(),
            contents: BTreeMap::new(),
            applied: BTreeSet::new(),
            disks: vec![0; servers],
            left_behind_at: vec![None; servers],
            deployed_at: vec![Instant::now(); servers],
            replaced_at: vec![None; servers],
            unread_states: BTreeSet::new(),
            last_deployed: 0,
            newest_complete: 0,
            completed_at: BTreeMap::new(),
            last_rest: 0,
            is_troubled: false,
            has_lost_store: false,
            is_blind: false,
            proven_uids: BTreeSet::new(),
            makers: BTreeMap::new(),
            last_stamps: BTreeMap::new(),
            ordered: BTreeSet::new(),
            ordered_charts: BTreeSet::new(),
            left_by_order: BTreeSet::new(),
            set_aside: BTreeMap::new(),
            tampered: BTreeSet::new(),
            last_writers: BTreeMap::new(),
            crossed_at: BTreeMap::new(),
        }
    }

    pub fn state(&self) -> &State {
        self.history.now()
    }

    pub fn are_disks_alike(&self) -> bool {
        self.disks.iter().all(|state| self.history.states[*state].site == self.state().site)
    }

    pub fn begin_deploy(&mut self, site: Site) {
        for (slot, file) in site.files.iter().filter(|(_, file)| !file.is_in_doubt()) {
            self.contents.insert(checksum_of(&slot.path, file), file.clone());
        }
        // A rollback ends when its file changes, or a Patch on it.
        let before = &self.history.now().site;
        let patches =
            |site: &Site| Vec::from_iter(site.tops().map(|(_, file)| (file.patches.clone(), file.trouble)));
        self.set_aside.retain(|thing, _| {
            let file = |site: &Site| {
                site.tops().find(|(_, it)| it.things.contains_key(thing)).map(|(_, it)| it.clone())
            };
            file(before) == file(&site) && patches(before) == patches(&site)
        });
        self.history.push(State { site, ..self.state().clone() });
    }

    /// Any file may go back now. The deploy itself checks what is left when it has.
    pub fn begin_trial(&mut self, site: Site) {
        let slots = self.state().site.files.keys().chain(site.files.keys());
        let paths: Vec<_> = slots.map(|slot| slot.path.clone()).collect();
        self.change_state(|state| state.rolled_back.extend(paths));
        self.begin_deploy(site);
    }

    /// Of each object that a file or chart has made.
    pub fn uids(&self) -> BTreeMap<String, String> {
        let is_made = |key: &Key| {
            Thing::of(key).is_some() || (key.name.starts_with(render::EXTRA) && key.kind != "Event")
        };
        let made = self.api.all().into_iter().filter(|(key, _)| is_made(key));
        made.map(|(key, live)| (key.to_string(), uid_of(&live).into())).collect()
    }

    pub fn begin_copy(&mut self, server: usize, wipes: bool) {
        self.replaced_at[server] = Some(Instant::now());
        self.is_blind |= wipes && self.has_lost_store;
        // This server was left out of a deploy that another has only just got.
        for (other, state) in self.disks.iter().enumerate() {
            let is_between = self.disks[server] < *state && *state < self.history.newest();
            if is_between && self.deployed_at[other].elapsed() < AT_ONCE && !self.was_applied(*state) {
                self.unread_states.insert(*state);
            }
        }
    }

    pub fn deployed_on(&mut self, server: usize) {
        let replaced = std::mem::replace(&mut self.disks[server], self.history.newest());
        let since = std::mem::replace(&mut self.deployed_at[server], Instant::now());
        let until = self.replaced_at[server].take().unwrap_or_else(Instant::now);
        if until - since < READING && self.disks.contains(&replaced) && !self.was_applied(replaced) {
            self.unread_states.insert(replaced);
        }
        self.last_deployed = server;
        self.complete();
    }

    /// Whether each file of that state has been some Addon's content. Then all servers know it for an earlier one.
    fn was_applied(&self, state: usize) -> bool {
        let mut files = self.history.states[state].site.tops().filter(|(_, file)| !file.is_in_doubt());
        files.all(|(slot, file)| self.applied.contains(&checksum_of(&slot.path, file)))
    }

    /// For a command that changes what the agents are to do.
    pub fn change_state(&mut self, change: impl FnOnce(&mut State)) {
        let (mut state, before) = (self.state().clone(), self.history.newest());
        change(&mut state);
        self.history.push(state);
        for disk in self.disks.iter_mut().filter(|disk| **disk == before) {
            *disk += 1;
        }
        self.complete();
    }

    fn complete(&mut self) {
        self.newest_complete = self.history.newest();
        self.completed_at.entry(self.newest_complete).or_insert_with(Instant::now);
    }

    pub fn note_fault(&mut self) {
        self.is_troubled = true;
    }

    pub fn note_lost_store(&mut self) {
        self.has_lost_store = true;
    }

    pub fn note_tampering(&mut self, thing: Thing) {
        self.tampered.insert(thing);
    }

    /// All agents have run without faults for long enough to know their files.
    pub fn note_rest(&mut self) {
        (self.is_troubled, self.has_lost_store, self.is_blind) = (false, false, false);
        // A server's change of a file that is in doubt wins only later, and perhaps over a newer one.
        let may_bid_later = |state: &State| state.site.files.values().any(File::is_in_doubt);
        if self.are_disks_alike() || !self.history.states[self.last_rest..].iter().any(may_bid_later) {
            self.last_rest = self.history.newest();
        }
        let is_behind = |state: usize| self.history.states[state].site != self.history.now().site;
        self.left_behind_at = self.disks.iter().map(|state| is_behind(*state).then_some(*state)).collect();
        if self.mismatch().is_none() {
            let live = self.api.all();
            self.proven_uids = live.iter().map(|(_, object)| uid_of(object).into()).collect();
            self.ordered.clear();
            self.ordered_charts.clear();
            self.tampered.clear();
        }
    }

    /// `listed` is what `prune` has shown, as `Kind namespace/name`.
    pub fn note_order_to_prune(&mut self, listed: &[&str]) {
        for (key, live) in self.api.all().into_iter().filter(|(key, _)| listed.contains(&&*key.to_string())) {
            self.ordered.insert(uid_of(&live).into());
            if let Some(Thing::Chart(number)) = Thing::of(&key) {
                self.ordered_charts.insert(number);
            }
        }
    }

    /// Nothing tracks `kept` once their release is gone, unless another owner does take them.
    pub fn note_left_by_order(&mut self, chart: Thing, kept: &[&str]) {
        if !self.api.get(&chart.key()).is_some_and(|live| is_terminating(&live)) {
            return;
        }
        let kept = self.api.all().into_iter().filter(|(key, _)| kept.contains(&&*key.to_string()));
        self.left_by_order.extend(kept.map(|(_, live)| uid_of(&live).to_owned()));
    }

    /// `rollback` has returned: the forms of the file that it has replaced must stay away.
    pub fn note_rollback(&mut self, path: &str) {
        let things = self.state().site.top(path).map(|file| file.things.clone()).unwrap_or_default();
        let is_replaced = |(thing, stamp): &(Thing, Stamp)| {
            self.api.get(&thing.key()).and_then(|live| stamp_of(&live)).is_some_and(|live| live != *stamp)
        };
        let replaced: Vec<_> = things.into_iter().filter(is_replaced).collect();
        self.set_aside.extend(replaced);
    }

    pub fn note_end_of_rollbacks(&mut self) {
        self.set_aside.clear();
    }

    /// The oldest state that an agent can still be acting on. Of several servers, one that was down can win late.
    fn floor(&self) -> usize {
        let is_past = |(_, at): &(&usize, &Instant)| self.disks.len() == 1 && at.elapsed() >= IN_FLIGHT;
        self.completed_at.iter().rfind(is_past).map_or(0, |(state, _)| *state).max(self.last_rest)
    }

    pub fn check(&mut self, write: &Write) -> Result<(), Violation> {
        let (Actor::Agent(server) | Actor::Helm(server)) = write.actor else { return Ok(()) };
        let (before, after) = (write.before.as_deref(), write.after.as_deref());
        if let Some(after) = after.filter(|_| matches!(&*write.key.kind, "Addon" | "HelmChart")) {
            self.applied.insert(text(&after["spec"]["checksum"]).into());
            self.check_status(&write.key, before, after)?;
        }
        let Some(thing) = Thing::of(&write.key) else { return Ok(()) };
        if let Some(live) = before.filter(|live| !is_terminating(live) && after.is_none_or(is_terminating)) {
            return self.check_deletion(server, thing, live);
        }
        let Some(after) = after else { return Ok(()) };
        let last = self.last_writers.insert(thing, (server, Instant::now()));
        let by_another = last.filter(|(other, _)| *other != server).map(|(_, at)| at);
        let is_vendors = |form: &Value| Some(self.history.origin(stamp_of(form)?)?.is_vendors);
        let crosses_a_shadow = by_another.is_some_and(|at| at.elapsed() < AT_ONCE)
            && (before.and_then(is_vendors), is_vendors(after)) == (Some(false), Some(true));
        if crosses_a_shadow || (by_another.is_some() && stamp_of(after) < before.and_then(stamp_of)) {
            self.crossed_at.insert(thing, Instant::now());
        }
        if let Some(stamp) = stamp_of(after) {
            self.last_stamps.insert(thing, stamp);
            if let Some(origin) = self.history.origin(stamp).filter(|_| before.is_none()) {
                self.makers.insert(thing, origin.owner.clone());
            }
        }
        self.check_write(server, thing, before, after, crosses_a_shadow)
    }
}

fn checksum_of(path: &str, file: &File) -> String {
    Sha256::digest(render::text(path, file)).iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn stamp_of(live: &Value) -> Option<Stamp> {
    text(&live["metadata"]["annotations"][STAMP]).parse().ok()
}

pub fn patch_stamp_of(live: &Value) -> Option<Stamp> {
    text(&live["metadata"]["annotations"][PATCH_STAMP]).parse().ok()
}

fn uid_of(live: &Value) -> &str {
    text(&live["metadata"]["uid"])
}

fn is_terminating(live: &Value) -> bool {
    live["metadata"]["deletionTimestamp"].is_string()
}
