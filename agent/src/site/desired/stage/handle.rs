//! Starts the stage, commits the site, and says what has been committed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::mpsc::channel;
use tokio::sync::watch;
use tokio::time::Instant;

use super::builders::Builders;
use super::state::{InForce, State, read_next, try_slow_patches};
use crate::machine::Machine;
use crate::manifest::RelPath;
use crate::runtime::{LONGEST_WAIT, Quiet};
use crate::site::archives::Archives;
use crate::site::desired::covers::Covers;
use crate::site::desired::keeper::Keeper;
use crate::site::desired::{History, Pin, Reading, Site, Update};
use crate::site::revisions::{Commit, Overlay, Record, RevisionId, Shelf, SiteRevision};

/// Its calls block, unless they say otherwise.
#[derive(Clone)]
pub struct Stage {
    pub(super) state: Arc<Mutex<State>>,
    pub(super) shelf: Arc<Shelf>,
    pub(super) archives: Archives,
    pub(super) in_force: InForce,
    pub reading: Arc<Reading>,
    pub(super) building: watch::Receiver<Option<Instant>>,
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

    pub fn history(&self) -> History {
        History {
            shelf: self.shelf.clone(),
            archives: self.archives.clone(),
            clock: self.state.lock().keeper.clock.clone(),
        }
    }

    /// A copy to try changes on.
    pub fn site(&self) -> Site {
        self.state.lock().copy_of_site()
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
}
