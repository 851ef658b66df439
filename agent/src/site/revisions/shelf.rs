//! All that is kept of the site, within its bounds. A content is stored for as long as a revision, a file's last good
//! content or its history refers to it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::contents::{Contents, Hold};
use super::older_agent::OlderAgent;
use super::{Commit, HistoryEntry, Overlay, Part, Recipe, RevisionId, SiteRevision};
use crate::digest::{Checksum, Digest};
use crate::manifest::RelPath;
use crate::store::{Packed, Storage, Table};

const KEPT_COMMITS: usize = 20;
const KEPT_OF_A_FILE: usize = 10;
/// For all contents together. Only what is in force, and the way back from it, can take more.
const MOST_BYTES: u64 = 128 << 20;

/// The single records of the table `Site`.
#[derive(Clone, Copy)]
pub enum Record {
    Commits,
    Layers,
    Overlay,
    ArchiveCovers,
    Migrated,
}

impl Record {
    fn key(self) -> Vec<u8> {
        let name = match self {
            Self::Commits => "commits",
            Self::Layers => "layers",
            Self::Overlay => "overlay",
            Self::ArchiveCovers => "archive-covers",
            Self::Migrated => "migrated",
        };
        name.into()
    }
}

/// Reading blocks. Writing never waits for the disk.
pub struct Shelf {
    pub(super) store: Arc<dyn Storage>,
    pub(super) older_agent: Option<OlderAgent>,
    pub(super) most_bytes: u64,
    kept: Mutex<Kept>,
}

struct Kept {
    contents: Contents,
    /// The oldest first.
    commits: Vec<Commit>,
    revisions: HashMap<RevisionId, Hold>,
    /// The revision that is about to be put in force, or lies over the directories.
    proposed: Option<RevisionId>,
    last_good: HashMap<RelPath, Hold>,
    /// By a digest of the addon's name, which stays when its file moves. The oldest first.
    histories: BTreeMap<Digest, Vec<(HistoryEntry, Hold)>>,
    /// The entry that each addon was last rolled back to.
    gone_back_to: HashMap<Digest, u64>,
}

/// Something that can be given up for room.
#[derive(Clone, Copy)]
enum Spare {
    Commit(RevisionId),
    Entry(Digest, u64),
}

impl Shelf {
    pub fn open(store: Arc<dyn Storage>, older_agent: Option<OlderAgent>) -> Self {
        let mut contents = Contents::open(store.clone());
        let mut revisions = HashMap::new();
        for (_, revision) in decoded::<SiteRevision>(&*store, Table::Revisions) {
            revisions.insert(revision.id(), contents.hold(revision.contents()));
        }
        let mut last_good = HashMap::new();
        for (path, recipe) in decoded::<Recipe>(&*store, Table::LastGood) {
            last_good.insert(RelPath::from(&*path), contents.hold(recipe.contents()));
        }
        let mut histories = BTreeMap::<_, Vec<_>>::new();
        for (_, (addon, entry, recipe)) in decoded::<(Digest, HistoryEntry, Recipe)>(&*store, Table::History)
        {
            let history = histories.entry(addon).or_insert_with(|| Vec::with_capacity(1));
            history.push((entry, contents.hold(recipe.contents())));
        }
        let mut commits: Vec<Commit> = get(&*store, Table::Site, &Record::Commits.key()).unwrap_or_default();
        commits.retain(|commit| revisions.contains_key(&commit.id));
        let proposed =
            get::<Overlay>(&*store, Table::Site, &Record::Overlay.key()).map(|overlay| overlay.revision);
        let gone_back_to = HashMap::new();
        let kept = Kept { contents, commits, revisions, proposed, last_good, histories, gone_back_to };
        Self { store, older_agent, most_bytes: MOST_BYTES, kept: kept.into() }
    }

    pub fn record<T: DeserializeOwned>(&self, record: Record) -> Option<T> {
        get(&*self.store, Table::Site, &record.key())
    }

    pub fn set_record(&self, record: Record, value: &impl Serialize) {
        self.put(Table::Site, record.key(), value);
    }

    /// Blocks until all is on the disk. False if that does not take it.
    pub fn flush(&self) -> bool {
        self.store.flush()
    }

    /// `None` if it is damaged or erased.
    pub fn content(&self, checksum: Checksum) -> Option<Vec<u8>> {
        self.store.content(checksum)
    }

    /// Stores these again where their copies are damaged or missing.
    pub fn mend<'a>(&self, contents: impl Bytes<'a>) {
        let mut kept = self.kept.lock();
        contents.into_iter().for_each(|(checksum, bytes)| kept.contents.put(checksum, bytes));
    }

    /// The oldest first. The last is in force.
    pub fn commits(&self) -> Vec<Commit> {
        self.kept.lock().commits.clone()
    }

    pub fn revision(&self, id: RevisionId) -> Option<SiteRevision> {
        get(&*self.store, Table::Revisions, id.hex().as_bytes())
    }

    /// Records that `revision` is in force. `contents` are those that may not be stored yet. `None` if it was already.
    pub fn commit<'a>(
        &self,
        revision: &SiteRevision,
        contents: impl Bytes<'a>,
        time: Timestamp,
    ) -> Option<RevisionId> {
        let mut kept = self.kept.lock();
        let id = self.add_revision(&mut kept, revision, contents);
        let is_news = kept.commits.last().is_none_or(|last| last.id != id);
        if is_news {
            let earlier = kept.commits.extract_if(.., |commit| commit.id == id).next();
            let follows = kept.commits.last().map(|last| last.id);
            let first = Commit { id, time, follows, label: None, was_ready: false, is_way_back: false };
            kept.commits.push(Commit { time, ..earlier.unwrap_or(first) });
            while kept.commits.len() > KEPT_COMMITS
                && let Some(oldest) = kept.commits.iter().position(|commit| !commit.is_way_back)
                && oldest + 1 < kept.commits.len()
            {
                kept.commits.remove(oldest);
            }
            self.set_record(Record::Commits, &kept.commits);
        }
        self.trim(&mut kept);
        is_news.then_some(id)
    }

    /// Keeps a revision that is not in force yet, until the next is proposed.
    pub fn propose<'a>(&self, revision: &SiteRevision, contents: impl Bytes<'a>) -> RevisionId {
        let mut kept = self.kept.lock();
        let id = self.add_revision(&mut kept, revision, contents);
        kept.proposed = Some(id);
        id
    }

    pub fn amend(&self, id: RevisionId, change: impl FnOnce(&mut Commit)) {
        let mut kept = self.kept.lock();
        if let Some(commit) = kept.commits.iter_mut().find(|commit| commit.id == id) {
            change(commit);
            self.set_record(Record::Commits, &kept.commits);
        }
    }

    pub fn all_last_good(&self) -> impl Iterator<Item = (RelPath, Recipe)> + use<> {
        decoded(&*self.store, Table::LastGood).map(|(path, recipe)| (RelPath::from(&*path), recipe))
    }

    pub fn last_good(&self, path: &RelPath) -> Option<Recipe> {
        get(&*self.store, Table::LastGood, path.as_str().as_bytes())
    }

    pub fn set_last_good<'a>(&self, path: &RelPath, recipe: Option<&Recipe>, contents: impl Bytes<'a>) {
        let mut kept = self.kept.lock();
        contents.into_iter().for_each(|(checksum, bytes)| kept.contents.put(checksum, bytes));
        if let Some(recipe) = recipe {
            let hold = kept.contents.hold(recipe.contents());
            kept.last_good.insert(path.clone(), hold);
            self.put(Table::LastGood, path.as_str().into(), recipe);
        } else if kept.last_good.remove(path).is_some() {
            self.store.remove(Table::LastGood, path.as_str().into());
        }
    }

    /// The oldest first.
    pub fn history(&self, addon: Digest) -> Vec<HistoryEntry> {
        let kept = self.kept.lock();
        kept.histories.get(&addon).into_iter().flatten().map(|(entry, _)| entry.clone()).collect()
    }

    pub fn recipe(&self, addon: Digest, entry: &HistoryEntry) -> Option<Recipe> {
        let stored = get(&*self.store, Table::History, &history_key(addon, entry.number));
        stored.map(|(_, _, recipe): (Digest, HistoryEntry, Recipe)| recipe)
    }

    /// The entry gets the next number, if its own is not higher. An earlier one of the same content goes.
    pub fn add_to_history<'a>(
        &self,
        addon: Digest,
        entry: HistoryEntry,
        recipe: &Recipe,
        contents: impl Bytes<'a>,
    ) {
        let mut kept = self.kept.lock();
        contents.into_iter().for_each(|(checksum, bytes)| kept.contents.put(checksum, bytes));
        let hold = kept.contents.hold(recipe.contents());
        let history = kept.histories.entry(addon).or_default();
        let next = history.last().map_or(1, |(last, _)| last.number + 1);
        let entry = HistoryEntry { number: entry.number.max(next), ..entry };
        self.put(Table::History, history_key(addon, entry.number), &(addon, &entry, recipe));
        let mut gone: Vec<_> = history.extract_if(.., |(old, _)| old.checksum == entry.checksum).collect();
        history.reserve_exact(1);
        history.push((entry, hold));
        gone.extend(history.drain(..history.len().saturating_sub(KEPT_OF_A_FILE)));
        for (entry, _) in gone {
            self.store.remove(Table::History, history_key(addon, entry.number));
        }
        kept.gone_back_to.remove(&addon);
    }

    /// Gives `entry` another recipe. It keeps its number and its time.
    pub fn amend_history<'a>(
        &self,
        addon: Digest,
        entry: &HistoryEntry,
        recipe: &Recipe,
        contents: impl Bytes<'a>,
    ) {
        let mut kept = self.kept.lock();
        contents.into_iter().for_each(|(checksum, bytes)| kept.contents.put(checksum, bytes));
        let hold = kept.contents.hold(recipe.contents());
        let mut history = kept.histories.get_mut(&addon).into_iter().flatten();
        if let Some((_, held)) = history.find(|(it, _)| it == entry) {
            *held = hold;
            self.put(Table::History, history_key(addon, entry.number), &(addon, entry, recipe));
        }
    }

    /// Says that `entry` is put in force, so that it is not dropped, and an older agent finds it too. Blocks.
    pub fn go_back_to(&self, addon: Digest, entry: &HistoryEntry) {
        self.kept.lock().gone_back_to.insert(addon, entry.number);
        if let Some(older_agent) = &self.older_agent
            && let Some(recipe) = self.recipe(addon, entry)
        {
            older_agent.add_to_history(addon, entry, &recipe, |checksum| self.content(checksum));
        }
    }

    /// Blocks.
    pub fn forget_histories(&self, is_gone: impl Fn(Digest) -> bool) {
        let mut kept = self.kept.lock();
        let gone: Vec<_> = kept.histories.extract_if(.., |addon, _| is_gone(*addon)).collect();
        drop(kept);
        for (addon, history) in &gone {
            for (entry, _) in history {
                self.store.remove(Table::History, history_key(*addon, entry.number));
            }
        }
        if let Some(older_agent) = &self.older_agent
            && !gone.is_empty()
        {
            older_agent.forget_histories(is_gone);
        }
    }

    /// The contents that the file has had, in any revision or in the addon's history. Blocks.
    pub fn earlier_contents(
        &self,
        addon: Digest,
        path: &RelPath,
        is_in: impl Fn(&Part) -> bool,
    ) -> BTreeSet<Checksum> {
        let own = self.history(addon).into_iter().filter_map(|entry| self.recipe(addon, &entry));
        let own: Vec<_> = own.filter_map(|recipe| recipe.parts.into_iter().next()).filter(&is_in).collect();
        let paths: BTreeSet<_> = own.iter().map(|part| &part.path).chain([path]).collect();
        let mut contents: BTreeSet<_> = own.iter().map(|part| part.content).collect();
        for (_, revision) in decoded::<SiteRevision>(&*self.store, Table::Revisions) {
            for layer in revision.layers {
                for (path, content) in paths.iter().filter_map(|path| layer.files.get_key_value(*path)) {
                    let part = Part::new(path.clone(), layer.id.clone(), *content);
                    if !contents.contains(content) && is_in(&part) {
                        contents.insert(*content);
                    }
                }
            }
        }
        contents
    }

    /// Takes contents off the disk, with the entries of any history that need them. A revision keeps their checksums.
    /// Blocks.
    pub fn erase(&self, contents: &BTreeSet<Checksum>) {
        let mut kept = self.kept.lock();
        for (addon, history) in &mut kept.histories {
            let needs_one = |(_, hold): &mut (_, Hold)| hold.checksums().any(|it| contents.contains(&it));
            for (entry, _) in history.extract_if(.., needs_one) {
                self.store.remove(Table::History, history_key(*addon, entry.number));
            }
        }
        contents.iter().for_each(|checksum| kept.contents.erase(*checksum));
        kept.contents.sweep();
    }

    fn add_revision<'a>(
        &self,
        kept: &mut Kept,
        revision: &SiteRevision,
        contents: impl Bytes<'a>,
    ) -> RevisionId {
        contents.into_iter().for_each(|(checksum, bytes)| kept.contents.put(checksum, bytes));
        let id = revision.id();
        let hold = kept.contents.hold(revision.contents());
        kept.revisions.insert(id, hold);
        self.put(Table::Revisions, id.hex().into(), revision);
        id
    }

    /// Removes what nothing refers to, and then gives up what is spare until the rest fits.
    fn trim(&self, kept: &mut Kept) {
        loop {
            let is_listed = |id: &RevisionId| kept.commits.iter().any(|commit| commit.id == *id);
            for (id, _) in kept.revisions.extract_if(|id, _| !is_listed(id) && kept.proposed != Some(*id)) {
                self.store.remove(Table::Revisions, id.hex().into());
            }
            kept.contents.sweep();
            if kept.contents.bytes() <= self.most_bytes {
                return;
            }
            match kept.costliest_spare() {
                Some(Spare::Commit(id)) => {
                    kept.commits.retain(|commit| commit.id != id);
                    self.set_record(Record::Commits, &kept.commits);
                }
                Some(Spare::Entry(addon, number)) => {
                    kept.histories.entry(addon).or_default().retain(|(entry, _)| entry.number != number);
                    self.store.remove(Table::History, history_key(addon, number));
                }
                None => return,
            }
        }
    }

    fn put(&self, table: Table, key: Vec<u8>, value: &impl Serialize) {
        self.store.put(table, key, serde_json::to_vec(value).unwrap_or_default());
    }
}

impl Kept {
    /// The oldest of those that hold the largest contents, so that a large file spares the history of the small.
    fn costliest_spare(&self) -> Option<Spare> {
        let mut needed: Vec<_> = self.last_good.values().collect();
        needed.extend(self.proposed.and_then(|id| self.revisions.get(&id)));
        let mut spares = Vec::new();
        for (place, commit) in self.commits.iter().enumerate() {
            let Some(hold) = self.revisions.get(&commit.id) else { continue };
            if commit.is_way_back || place + 1 == self.commits.len() {
                needed.push(hold);
            } else {
                spares.push((Spare::Commit(commit.id), hold));
            }
        }
        for (addon, history) in &self.histories {
            for (place, (entry, hold)) in history.iter().enumerate() {
                if place + 1 == history.len() || self.gone_back_to.get(addon) == Some(&entry.number) {
                    needed.push(hold);
                } else {
                    spares.push((Spare::Entry(*addon, entry.number), hold));
                }
            }
        }
        let needed: HashSet<_> = needed.into_iter().flat_map(Hold::checksums).collect();
        let magnitude = |hold: &Hold| {
            let own = hold.0.iter().filter(|stored| !needed.contains(&stored.checksum));
            own.filter_map(|stored| stored.size.checked_ilog10()).max()
        };
        let costs = spares.into_iter().rev().filter_map(|(spare, hold)| Some((spare, magnitude(hold)?)));
        costs.max_by_key(|(_, magnitude)| *magnitude).map(|(spare, _)| spare)
    }
}

/// Contents to store, each with its checksum.
pub trait Bytes<'a>: IntoIterator<Item = (Checksum, &'a Packed)> {}

impl<'a, T: IntoIterator<Item = (Checksum, &'a Packed)>> Bytes<'a> for T {}

/// Sorts by number.
fn history_key(addon: Digest, number: u64) -> Vec<u8> {
    format!("{addon}-{number:020}").into()
}

fn get<T: DeserializeOwned>(store: &dyn Storage, table: Table, key: &[u8]) -> Option<T> {
    serde_json::from_slice(&store.get(table, key)?).ok()
}

fn decoded<T: DeserializeOwned>(
    store: &dyn Storage,
    table: Table,
) -> impl Iterator<Item = (String, T)> + use<T> {
    let decode = |(key, value): (Vec<u8>, Vec<u8>)| {
        Some((String::from_utf8(key).ok()?, serde_json::from_slice(&value).ok()?))
    };
    store.entries(table).into_iter().filter_map(decode)
}
