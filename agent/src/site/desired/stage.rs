//! Reads each changed file for the site, commits the site, and puts revisions in force.

mod builders;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::mpsc::{Sender, channel};
use tokio::sync::watch;
use tokio::time::Instant;
use tracing::{info, warn};

use self::builders::{BUILDERS, Builders, STALL_PAUSE};
use super::covers::{Covers, Disks};
use super::keeper::{Keeper, archives_named_in};
use super::opener::KeyVersion;
use super::refill::Place;
use super::{Condition, History, Pin, Reading, Site, Text, Update};
use crate::digest::Checksum;
use crate::machine::Machine;
use crate::manifest::kustomize::Bundle;
use crate::manifest::{self, Encrypted, RelPath};
use crate::runtime::{LONGEST_WAIT, Quiet};
use crate::settings::ArchiveCover;
use crate::site::archives::{Archives, StaticChart};
use crate::site::revisions::{Commit, Overlay, Record, RevisionId, Shelf, SiteRevision, Why};
use crate::site::source::{Content, Directory, LayerId, Reader};
use crate::store::Packed;

/// What the covers are for, to be read without the lock on the site.
type InForce = Arc<Mutex<Option<(RevisionId, Why)>>>;

/// Its calls block, unless they say otherwise.
#[derive(Clone)]
pub struct Stage {
    state: Arc<Mutex<State>>,
    shelf: Arc<Shelf>,
    archives: Archives,
    in_force: InForce,
    pub reading: Arc<Reading>,
    building: watch::Receiver<Option<Instant>>,
}

struct State {
    site: Site,
    keeper: Keeper,
    archives: Archives,
    quiet: Quiet,
    reading: Arc<Reading>,
    /// As they are on disk, by rank.
    directories: Vec<Arc<Directory>>,
    /// The revision that is in force in place of the directories.
    covers: Option<Covers>,
    in_force: InForce,
    /// Only the newest content of each large file, by rank and path. They take turns on a thread of their own, so
    /// that they delay no others and bound the memory.
    waiting: BTreeMap<(usize, RelPath), Content>,
    /// The files that other keys might open, with the keys that did not.
    locked: BTreeMap<(usize, RelPath), KeyVersion>,
    /// The keys that did not open all that the store has.
    store_is_locked_to: Option<KeyVersion>,
    /// The ranks of the layers that have not been listed yet. Until then nothing is handed on.
    unlisted: Vec<usize>,
    deliver: Box<dyn FnMut(Update) + Send>,
    /// Wakes the thread that reads large files and tries slow patches.
    slow_work: Sender<()>,
    builders: Builders<State>,
}

/// Gathers one layer's batch of changes.
pub struct LayerReader {
    stage: Stage,
    rank: usize,
    layer: LayerId,
    /// With the content of a large file.
    batch: Vec<(RelPath, Option<Text>, Option<Content>)>,
}

impl Stage {
    /// Calls `deliver` with every file, and then with each change.
    pub fn start(
        mut site: Site,
        reading: Reading,
        (shelf, archives): (Arc<Shelf>, Archives),
        (machine, quiet): (&Machine, Quiet),
        deliver: impl FnMut(Update) + Send + 'static,
    ) -> std::io::Result<Self> {
        let reading = Arc::new(reading);
        let keeper = Keeper::open(shelf.clone(), machine.clock.clone(), &mut site);
        let overlay = shelf.record::<Option<Overlay>>(Record::Overlay).flatten();
        let covers = overlay.map(|overlay| Covers::load(overlay, site.layout(), &shelf, &reading));
        covers.iter().for_each(|covers| covers.lay_over(&mut site));
        let in_force = InForce::new(covers.as_ref().map(|covers| (covers.revision, covers.why)).into());
        let layers = site.layout().0.len();
        let (slow_work, mut signals) = channel(1);
        site.refills.puts_off = true;
        let (latest_build, building) = watch::channel(None);
        let state = Arc::new_cyclic(|state| {
            Mutex::new(State {
                builders: Builders::new(state.clone(), machine.threads.clone(), latest_build),
                unlisted: (0..layers).collect(),
                directories: vec![Arc::default(); layers],
                reading: reading.clone(),
                waiting: BTreeMap::new(),
                locked: BTreeMap::new(),
                store_is_locked_to: None,
                deliver: Box::new(deliver),
                site,
                keeper,
                slow_work,
                archives: archives.clone(),
                quiet,
                covers,
                in_force: in_force.clone(),
            })
        });
        // The state has the sender, so this must not keep it alive.
        let shared = Arc::downgrade(&state);
        machine.threads.start_loop("parse", async move {
            while signals.recv().await.is_some()
                && let Some(shared) = shared.upgrade()
            {
                while read_next(&shared).is_some() || try_slow_patches(&shared) {}
            }
        })?;
        Ok(Self { state, shelf, archives, in_force, reading, building })
    }

    pub fn reader(&self, rank: usize) -> LayerReader {
        let layer = self.state.lock().site.layout().0[rank].0.id.clone();
        LayerReader { stage: self.clone(), rank, layer, batch: Vec::new() }
    }

    pub fn history(&self) -> History {
        History {
            shelf: self.shelf.clone(),
            archives: self.archives.clone(),
            clock: self.state.lock().keeper.clock.clone(),
        }
    }

    /// A copy to try changes on.
    pub fn site(&self) -> Site {
        let state = self.state.lock();
        let mut site = state.site.clone();
        // It does its own builds when it settles, also those that are under way here.
        site.refills.puts_off = false;
        site.refills.try_again(state.builders.under_way.iter().cloned());
        site
    }

    /// When the newest of the unfinished builds became due. Does not block.
    pub fn latest_build(&self) -> watch::Receiver<Option<Instant>> {
        self.building.clone()
    }

    pub fn pin(&self, path: &RelPath, pin: Pin) {
        let mut state = self.state.lock();
        if state.site.set_pin(path, pin) {
            state.publish();
        }
    }

    /// Says which of the server's files have an Addon in the cluster.
    pub fn set_server_addons(&self, paths: BTreeSet<RelPath>) {
        let mut state = self.state.lock();
        state.site.set_server_addons(paths);
        state.publish();
    }

    /// Commits all that has been read.
    pub fn commit(&self) {
        self.state.lock().commit();
    }

    /// Commits each change that has waited too long for the others. Says since when the next has waited.
    pub fn commit_overdue(&self) -> Option<Instant> {
        let mut state = self.state.lock();
        let is_overdue = |since| since + LONGEST_WAIT <= Instant::now();
        if state.unlisted.is_empty() && state.site.oldest_change().is_some_and(is_overdue) {
            let update = state.site.commit_some(is_overdue);
            state.hand_on(update);
            state.save_commit();
        }
        state.site.oldest_change()
    }

    /// Changes whenever another revision is in force.
    pub fn on_commit(&self) -> watch::Receiver<()> {
        self.state.lock().keeper.commits.subscribe()
    }

    /// The oldest first. The last is in force. Does not block.
    pub fn commits(&self) -> Vec<Commit> {
        self.shelf.commits()
    }

    pub fn revision(&self, id: RevisionId) -> Option<SiteRevision> {
        self.shelf.revision(id)
    }

    pub fn amend(&self, id: RevisionId, change: impl FnOnce(&mut Commit)) {
        self.shelf.amend(id, change);
    }

    /// Stores the last commit with these files and marks as its operator's layer, and with `archives` laid over the
    /// static directories.
    pub fn propose(
        &self,
        files: Vec<(RelPath, Vec<u8>)>,
        skips: BTreeSet<String>,
        archives: &BTreeMap<String, Bytes>,
    ) -> RevisionId {
        let mut revision = self.state.lock().site.revision_with_flags();
        let stored: BTreeSet<_> =
            revision.layers.iter().flat_map(|layer| layer.files.values().copied()).collect();
        let mut listed = BTreeMap::new();
        let mut contents = Vec::new();
        let mut changed = Vec::new();
        for (path, bytes) in files {
            let checksum = Checksum::of(&bytes);
            listed.insert(path.clone(), checksum);
            if !stored.contains(&checksum) {
                contents.push((checksum, Packed::of(&bytes)));
            }
            if revision.file(&LayerId::Operator, &path) != Some(checksum) {
                changed.push((path, bytes));
            }
        }
        if let Some(operators) = revision.layers.last_mut() {
            operators.files = listed;
            operators.skips = skips;
        }
        let named = self
            .site_with(&revision, changed)
            .map(|site| archives_named_in(&site, &revision))
            .unwrap_or_default();
        let find = |path: &str| archives.get(path).cloned().or_else(|| self.archives.on_disk(path));
        let listing = Archives::list(named, &revision.archives, find);
        revision.archives.clone_from(&listing.list);
        self.shelf.propose(
            &revision,
            contents.iter().map(|(checksum, bytes)| (*checksum, bytes)).chain(listing.contents()),
        )
    }

    /// Lists the archives for `mixed`, which is the last commit with some files of `earlier`. What those files name is
    /// as it was then.
    pub fn list_archives(
        &self,
        mixed: &mut SiteRevision,
        earlier: &SiteRevision,
        goes_back: impl Fn(&RelPath) -> bool,
    ) {
        if mixed.archives.is_empty() && earlier.archives.is_empty() {
            return;
        }
        let last = self.state.lock().site.revision().clone();
        let content =
            |path: RelPath| Some((path.clone(), self.shelf.content(mixed.file(&LayerId::Operator, &path)?)?));
        let changed = last.changed_paths(mixed).into_iter().filter_map(content).collect();
        let Some(site) = self.site_with(mixed, changed) else { return };
        let named = archives_named_in(&site, mixed);
        mixed.archives.retain(|path, _| named.contains(path));
        let mut part = mixed.clone();
        for layer in &mut part.layers {
            layer.files.retain(|path, _| layer.id.is_operators() && goes_back(path));
        }
        for path in archives_named_in(&site, &part) {
            mixed.archives.extend(earlier.archives.get(&path).map(|checksum| (path, *checksum)));
        }
    }

    /// The files whose charts have another static archive in `new` than in `old`.
    pub fn files_with_other_archives(&self, old: &SiteRevision, new: &SiteRevision) -> BTreeSet<RelPath> {
        let differs = |chart: &StaticChart| {
            new.archives.get(&chart.path).is_some_and(|it| old.archives.get(&chart.path) != Some(it))
        };
        let state = self.state.lock();
        let files = state.site.files().filter(|(_, file)| {
            file.revision.iter().any(|revision| StaticChart::all_of(&revision.objects).iter().any(differs))
        });
        files.map(|(path, _)| path.clone()).collect()
    }

    /// The site as `revision` would make it, unless that can name no archive. `changed` are the files that the last
    /// commit lacks.
    fn site_with(&self, revision: &SiteRevision, changed: Vec<(RelPath, Vec<u8>)>) -> Option<Site> {
        // The URL of an archive has a `%{`, and so has a variable that stands for one.
        let may_name_one = |bytes: &[u8]| {
            let text = manifest::text(bytes);
            text.contains("%{") || Encrypted::seems(&text)
        };
        if revision.archives.is_empty() && !changed.iter().any(|(_, bytes)| may_name_one(bytes)) {
            return None;
        }
        let mut site = self.site();
        let top = site.layout().0.len() - 1;
        let before = site.revision().layer(&LayerId::Operator).cloned().unwrap_or_default();
        for path in before.files.keys().filter(|path| revision.file(&LayerId::Operator, path).is_none()) {
            site.set_text(top, path, None);
        }
        for (path, bytes) in changed {
            let content = Content::Whole { bytes, settles_at: Instant::now(), is_skipped: false };
            site.set_text(top, &path, Some(Text::read(content, &path, &LayerId::Operator, &self.reading)));
        }
        site.settle(true);
        Some(site)
    }

    /// Stores a revision whose contents are all stored.
    pub fn propose_revision(&self, revision: SiteRevision) -> RevisionId {
        self.shelf.propose(&revision, [])
    }

    /// Puts a stored revision in force as a whole, and commits it. No manifest is written.
    ///
    /// A deploy is refused unless it can be stored, since a restart amid its copying would find a mix. Going back
    /// is not.
    pub fn put_in_force(&self, id: RevisionId, why: Why) -> Result<(), String> {
        let revision = self.revision(id).ok_or_else(|| format!("revision {id} is no longer stored"))?;
        let mut state = self.state.lock();
        if !state.unlisted.is_empty() {
            return Err("the directories have not been read yet".into());
        }
        state.keeper.mend(&state.site);
        let layout = state.site.layout().clone();
        let covers = Covers::plan(
            (id, &revision),
            why,
            &state.disks(),
            state.covers.as_ref(),
            (&self.shelf, &self.reading),
        )?;
        let undoes_a_deploy =
            why == Why::Rollback && state.covers.as_ref().is_some_and(|it| it.why == Why::Deploy);
        let archive_covers = self.archives.plan_for_site(&revision.archives, why, undoes_a_deploy);
        let archive_covers = archive_covers.map_err(|why| format!("revision {id} cannot be read: {why}"))?;
        self.shelf.propose(&revision, []);
        self.shelf.set_record(Record::Overlay, &Some(covers.to_store(&layout)));
        if !self.shelf.flush() && why == Why::Deploy {
            state.save_covers();
            return Err("the state directory takes no writes; free some space, or make it writable".into());
        }
        state.set_covers(Some(covers), archive_covers);
        Ok(())
    }

    /// The directories count again.
    pub fn lift(&self) {
        let mut state = self.state.lock();
        state.set_covers(None, Vec::new());
        state.save_covers();
    }

    /// The revision that was put in force, while it lies over the directories. Does not block.
    pub fn overlay(&self) -> Option<(RevisionId, Why)> {
        *self.in_force.lock()
    }
}

impl Reader for LayerReader {
    fn changed(&mut self, path: RelPath, content: Option<Content>) {
        let (text, large) = match content {
            Some(content) if is_slow_build(&content) => {
                (Some(Text::for_later(content, &self.stage.reading)), None)
            }
            Some(content) if can_wait(&content) => (Some(Text::bare(Condition::Unfinished)), Some(content)),
            content => (content.map(|it| Text::read(it, &path, &self.layer, &self.stage.reading)), None),
        };
        self.batch.push((path, text, large));
    }

    fn publish(&mut self, directory: Arc<Directory>) {
        let mut state = self.stage.state.lock();
        let rank = self.rank;
        for (path, text, large) in std::mem::take(&mut self.batch) {
            state.set_text(rank, &path, text);
            match large {
                Some(content) => state.waiting.insert((rank, path), content),
                None => state.waiting.remove(&(rank, path)),
            };
        }
        let is_last_to_be_listed = state.unlisted == [rank];
        if state.directories[rank] != directory || state.unlisted.contains(&rank) {
            state.directories[rank] = directory;
            state.show_directory(rank);
        }
        if is_last_to_be_listed {
            state.load();
            state.site.resume();
            state.keeper.mend(&state.site);
        } else if state.store_is_locked_to.is_some_and(|keys| keys != state.reading.opener.key_version()) {
            state.load();
        }
        state.unlisted.retain(|other| *other != rank);
        state.publish();
        if !state.waiting.is_empty() {
            state.slow_work.try_send(()).ok();
        }
    }

    fn retries(&mut self) -> Option<Vec<RelPath>> {
        let state = self.stage.state.lock();
        let locked = state.locked.iter().filter(|((rank, _), _)| *rank == self.rank);
        let locked: Vec<_> = locked.map(|((_, path), tried)| (path.clone(), *tried)).collect();
        drop(state);
        let (keys, _) = (!locked.is_empty()).then(|| self.stage.reading.opener.look_at_keys())?;
        Some(locked.into_iter().filter(|(_, tried)| *tried != keys).map(|(path, _)| path).collect())
    }
}

fn is_slow_build(content: &Content) -> bool {
    matches!(content, Content::Whole { bytes, .. } if Bundle::is_one(bytes) && Text::is_slow(bytes))
}

fn can_wait(content: &Content) -> bool {
    let (Content::Whole { bytes, .. } | Content::Partial(bytes)) = content else { return false };
    !Bundle::is_one(bytes) && Text::is_slow(bytes)
}

/// `None` if no large file is waiting.
fn read_next(shared: &Mutex<State>) -> Option<()> {
    let mut state = shared.lock();
    let ((rank, path), content) = state.waiting.pop_first()?;
    let since =
        |state: &State| state.site.texts(&path).iter().find(|(at, _)| *at == rank).map(|(_, it)| it.since);
    let began = since(&state);
    let layer = state.site.layout().0[rank].0.clone();
    let reading = state.reading.clone();
    let text = MutexGuard::unlocked(&mut state, || Text::read(content, &path, &layer.id, &reading));
    if since(&state) == began {
        state.set_text(rank, &path, Some(text));
        state.publish();
    }
    Some(())
}

/// False if there are none.
fn try_slow_patches(shared: &Mutex<State>) -> bool {
    let attempts = shared.lock().site.put_off_attempts();
    if attempts.is_empty() {
        return false;
    }
    let trials: Vec<_> = attempts.iter().map(|(_, attempt)| attempt.run()).collect();
    let mut state = shared.lock();
    for ((path, attempt), trial) in attempts.iter().zip(trials) {
        state.site.finish_attempt(path, attempt, trial);
    }
    state.publish();
    true
}

impl State {
    fn set_text(&mut self, rank: usize, path: &RelPath, text: Option<Text>) {
        let place = (rank, path.clone());
        self.note_keys(&place, text.as_ref().and_then(|text| text.tried_keys));
        if text.as_ref().is_some_and(Text::is_stalled) {
            self.try_stalled_after(STALL_PAUSE);
        }
        match &mut self.covers {
            Some(covers) if covers.has(&place) => covers.set_on_disk(&mut self.site, &place, text),
            _ => self.site.set_text(rank, path, text),
        }
    }

    fn note_keys(&mut self, place: &Place, tried: Option<KeyVersion>) {
        match tried {
            Some(keys) => self.locked.insert(place.clone(), keys),
            None => self.locked.remove(place),
        };
    }

    fn show_directory(&mut self, rank: usize) {
        let on_disk = &self.directories[rank];
        let covered = self.covers.as_ref().map(|covers| Arc::new(covers.over_directory(rank, on_disk)));
        self.site.set_directory(rank, covered.unwrap_or_else(|| on_disk.clone()));
    }

    fn disks(&self) -> Disks {
        let mut texts = self.site.all_texts().map(|(place, text)| (place, text.clone())).collect();
        self.covers.iter().for_each(|covers| covers.put_back_disks_texts(&mut texts));
        Disks { layout: self.site.layout().clone(), texts, directories: self.directories.clone() }
    }

    fn set_covers(&mut self, covers: Option<Covers>, archive_covers: Vec<ArchiveCover>) {
        self.archives.set_for_site(archive_covers);
        if let Some(before) = std::mem::replace(&mut self.covers, covers) {
            before.lift(&mut self.site);
        }
        self.covers.iter().for_each(|covers| covers.lay_over(&mut self.site));
        (0..self.directories.len()).for_each(|rank| self.show_directory(rank));
        self.quiet.end_deploy();
        // The revision comes into force as a whole, so its builds cannot wait.
        self.site.refills.puts_off = false;
        self.commit();
        self.site.refills.puts_off = true;
    }

    fn save_covers(&self) {
        let overlay = self.covers.as_ref().map(|covers| covers.to_store(self.site.layout()));
        self.keeper.shelf.set_record(Record::Overlay, &overlay);
    }

    fn load(&mut self) {
        let keys = self.reading.opener.key_version();
        let is_whole = self.keeper.load_last_good(&mut self.site, &self.reading);
        self.store_is_locked_to = (!is_whole).then_some(keys);
    }

    fn publish(&mut self) {
        if self.unlisted.is_empty() {
            let update = self.site.settle(false);
            self.hand_on(update);
            if self.site.oldest_change().is_some() {
                self.quiet.ask_for_commit();
            }
        }
    }

    fn commit(&mut self) {
        if !self.unlisted.is_empty() {
            return;
        }
        let covers_archives = self.archives.drop_spent();
        if let Some(covers) = &mut self.covers
            && (covers.drop_spent(self.site.layout(), &self.directories) || covers.is_empty())
        {
            self.covers.take_if(|covers| covers.is_empty() && !covers_archives);
            self.save_covers();
            (0..self.directories.len()).for_each(|rank| self.show_directory(rank));
        }
        *self.in_force.lock() = self.covers.as_ref().map(|covers| (covers.revision, covers.why));
        let update = self.site.settle(true);
        self.hand_on(update);
        self.save_commit();
        self.quiet.committed();
    }

    fn save_commit(&mut self) {
        let gone_back_to = self.covers.as_ref().and_then(|covers| covers.vars.as_ref());
        self.site.list_flags(gone_back_to);
        self.keeper.save_commit(&mut self.site, &self.archives);
    }

    fn hand_on(&mut self, update: Update) {
        if update.may_drop_objects {
            self.quiet.note_removal();
        }
        (self.deliver)(update);
        self.keeper.save(&mut self.site);
        self.reading.set_filling(self.site.refills.filling.clone());
        self.start_builders();
        if self.site.has_put_off_attempts() {
            self.slow_work.try_send(()).ok();
        }
    }

    fn start_builders(&mut self) {
        self.builders.note_unfinished(&self.site);
        let builders = &mut self.builders;
        while builders.running < BUILDERS && self.site.refills.has_jobs(&builders.under_way) {
            let state = builders.state.clone();
            match builders.threads.start_loop("build", async move { _ = build(&state) }) {
                Ok(()) => builders.running += 1,
                Err(error) => return warn!("no thread can be started for a build, which waits: {error}"),
            }
        }
    }

    fn try_stalled_after(&mut self, pause: Duration) {
        if self.builders.has_timer {
            return;
        }
        let shared = self.builders.state.clone();
        let timer = async move {
            tokio::time::sleep(pause).await;
            let Some(shared) = shared.upgrade() else { return };
            let mut state = shared.lock();
            state.builders.has_timer = false;
            let stalled: Vec<_> =
                state.site.all_texts().filter(|(_, it)| it.is_stalled()).map(|(place, _)| place).collect();
            state.site.refills.try_again(stalled);
            state.start_builders();
        };
        self.builders.has_timer = self.builders.threads.start_loop("build-retry", timer).is_ok();
    }
}

/// Does slow readings until there are none.
fn build(shared: &Weak<Mutex<State>>) -> Option<()> {
    loop {
        let job = {
            let shared = shared.upgrade()?;
            let State { site, builders, .. } = &mut *shared.lock();
            let job = site.take_job(&builders.under_way);
            match &job {
                Some(job) => drop(builders.under_way.insert(job.place.clone())),
                None => builders.running -= 1,
            }
            job?
        };
        let path = &job.place.1;
        if !job.text.is_stalled() {
            info!(file = %path, "building {path}");
        }
        // A build that hangs does not keep the state of a stopped agent alive.
        let started = Instant::now();
        let text = job.run();
        let shared = shared.upgrade()?;
        let mut state = shared.lock();
        state.builders.under_way.remove(&job.place);
        if text.is_stalled() {
            state.try_stalled_after(STALL_PAUSE.max(started.elapsed() * 10));
        }
        let tried_keys = text.tried_keys;
        if state.site.finish_job(&job, text) {
            state.note_keys(&job.place, tried_keys);
            if state.store_is_locked_to.is_some() {
                state.load();
            }
            state.publish();
        }
        let State { site, builders, .. } = &mut *state;
        builders.note_unfinished(site);
    }
}
