//! What lies behind the lock of the `Stage`, and the slow work that is done apart from it.

use super::builders::{BUILDERS, Builders, STALL_PAUSE};
use crate::manifest::RelPath;
use crate::runtime::Quiet;
use crate::settings::ArchiveCover;
use crate::site::archives::Archives;
use crate::site::desired::covers::{Covers, Disks};
use crate::site::desired::keeper::Keeper;
use crate::site::desired::opener::KeyVersion;
use crate::site::desired::refill::Place;
use crate::site::desired::stack::Stacks;
use crate::site::desired::{Reading, Site, Text, Update};
use crate::site::revisions::{Record, RevisionId, Why};
use crate::site::source::{Content, Directory};
use parking_lot::{Mutex, MutexGuard};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};
use std::time::Duration;
use tokio::sync::mpsc::Sender;
use tokio::time::Instant;
use tracing::{info, warn};

/// What the covers are for, to be read without the lock on the site.
pub(super) type InForce = Arc<Mutex<Option<(RevisionId, Why)>>>;

pub(super) struct State {
    pub(super) site: Site,
    pub(super) keeper: Keeper,
    pub(super) archives: Archives,
    pub(super) quiet: Quiet,
    pub(super) reading: Arc<Reading>,
    /// As they are on disk, by rank.
    pub(super) directories: Vec<Arc<Directory>>,
    /// The revision that is in force in place of the directories.
    pub(super) covers: Option<Covers>,
    pub(super) in_force: InForce,
    /// Only the newest content of each large file, by rank and path. They take turns on a thread of their own, so
    /// that they delay no others and bound the memory.
    pub(super) waiting: BTreeMap<(usize, RelPath), Content>,
    /// The files that other keys might open, with the keys that did not.
    pub(super) locked: BTreeMap<(usize, RelPath), KeyVersion>,
    /// The keys that did not open all that the store has.
    pub(super) store_is_locked_to: Option<KeyVersion>,
    /// The ranks of the layers that have not been listed yet. Until then nothing is handed on.
    pub(super) unlisted: Vec<usize>,
    pub(super) deliver: Box<dyn FnMut(Update) + Send>,
    /// Wakes the thread that reads large files and tries slow patches.
    pub(super) slow_work: Sender<()>,
    pub(super) builders: Builders<State>,
}

impl State {
    pub(super) fn set_text(&mut self, rank: usize, path: &RelPath, text: Option<Text>) {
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

    pub(super) fn show_directory(&mut self, rank: usize) {
        show_directory(&mut self.site, self.covers.as_ref(), rank, &self.directories[rank]);
    }

    /// A copy to try changes on. It does its own builds when it settles, also those that are under way here.
    pub(super) fn copy_of_site(&self) -> Site {
        let mut site = self.site.clone();
        site.refills.puts_off = false;
        site.refills.try_again(self.builders.under_way.iter().cloned());
        site
    }

    pub(super) fn disks(&self) -> Disks {
        let mut texts = self.site.all_texts().map(|(place, text)| (place, text.clone())).collect();
        self.covers.iter().for_each(|covers| covers.put_back_disks_texts(&mut texts));
        Disks { layout: self.site.layout().clone(), texts, directories: self.directories.clone() }
    }

    /// A copy of the site with `covers` in place of the present ones. It has yet to settle.
    pub(super) fn rehearsal(&self, covers: Option<&Covers>) -> Rehearsal {
        let mut site = self.copy_of_site();
        change_covers(&mut site, self.covers.clone(), covers, &self.directories);
        Rehearsal(site)
    }

    /// The revision comes into force as a whole, so its builds cannot come later. `rehearsed` has them.
    pub(super) fn set_covers(
        &mut self,
        covers: Option<Covers>,
        archive_covers: Vec<ArchiveCover>,
        rehearsed: Arc<Stacks>,
    ) {
        self.archives.set_for_site(archive_covers);
        let before = std::mem::replace(&mut self.covers, covers);
        change_covers(&mut self.site, before, self.covers.as_ref(), &self.directories);
        self.quiet.end_deploy();
        self.site.take_up(rehearsed);
        self.commit();
        self.site.refills.rehearsed = None;
        if self.site.all_texts().any(|(_, text)| text.is_stalled()) {
            self.try_stalled_after(STALL_PAUSE);
        }
    }

    /// It is flushed. A cover that came back after a kill would hide a later edit that restores the old content.
    pub(super) fn save_covers(&self) {
        let overlay = self.covers.as_ref().map(|covers| covers.to_store(self.site.layout()));
        self.keeper.shelf.set_record(Record::Overlay, &overlay);
        self.keeper.shelf.flush();
    }

    pub(super) fn load(&mut self) {
        let keys = self.reading.opener.key_version();
        let is_whole = self.keeper.load_last_good(&mut self.site, &self.reading);
        self.store_is_locked_to = (!is_whole).then_some(keys);
    }

    pub(super) fn publish(&mut self) {
        if self.unlisted.is_empty() {
            let update = self.site.settle(false);
            self.hand_on(update);
            if self.site.oldest_change().is_some() {
                self.quiet.ask_for_commit();
            }
        }
    }

    pub(super) fn commit(&mut self) {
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

    pub(super) fn save_commit(&mut self) {
        let gone_back_to = self.covers.as_ref().and_then(|covers| covers.vars.as_ref());
        self.site.list_flags(gone_back_to);
        self.keeper.save_commit(&mut self.site, &self.archives, &BTreeSet::new());
    }

    pub(super) fn hand_on(&mut self, update: Update) {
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

/// A change of the whole site, to be made on a copy first and without the lock.
pub(super) struct Rehearsal(Site);

impl Rehearsal {
    /// Does all builds, readings and patches that the change takes. Blocks.
    pub(super) fn run(mut self) -> Arc<Stacks> {
        self.0.settle(true);
        self.0.stacks.into()
    }
}

fn change_covers(
    site: &mut Site,
    before: Option<Covers>,
    after: Option<&Covers>,
    directories: &[Arc<Directory>],
) {
    if let Some(before) = before {
        before.lift(site);
    }
    if let Some(after) = after {
        after.lay_over(site);
    }
    for (rank, on_disk) in directories.iter().enumerate() {
        show_directory(site, after, rank, on_disk);
    }
}

fn show_directory(site: &mut Site, covers: Option<&Covers>, rank: usize, on_disk: &Arc<Directory>) {
    let covered = covers.map(|covers| Arc::new(covers.over_directory(rank, on_disk)));
    site.set_directory(rank, covered.unwrap_or_else(|| on_disk.clone()));
}

/// `None` if no large file is waiting.
pub(super) fn read_next(shared: &Mutex<State>) -> Option<()> {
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
pub(super) fn try_slow_patches(shared: &Mutex<State>) -> bool {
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
