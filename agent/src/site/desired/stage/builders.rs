//! Keeps account of the threads that do the site's slow readings, which are mostly builds. They run only while there are some.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Weak;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::machine::Threads;
use crate::site::desired::Site;
use crate::site::desired::refill::Place;

/// So many builds run at once.
pub(super) const BUILDERS: usize = 2;
/// The least time after which a build that could not run is tried again.
pub(super) const STALL_PAUSE: Duration = Duration::from_secs(5);

/// `S` is the state that the threads share.
pub(super) struct Builders<S> {
    pub state: Weak<Mutex<S>>,
    pub threads: Threads,
    pub running: usize,
    pub under_way: BTreeSet<Place>,
    /// One thread waits to try the stalled builds again.
    pub has_timer: bool,
    /// Since when each text has waited for its build.
    unfinished: BTreeMap<Place, Instant>,
    /// The latest of those times.
    latest: watch::Sender<Option<Instant>>,
}

impl<S> Builders<S> {
    pub fn new(state: Weak<Mutex<S>>, threads: Threads, latest: watch::Sender<Option<Instant>>) -> Self {
        Self {
            state,
            threads,
            running: 0,
            under_way: BTreeSet::new(),
            has_timer: false,
            unfinished: BTreeMap::new(),
            latest,
        }
    }

    pub fn note_unfinished(&mut self, site: &Site) {
        let is_due =
            |(rank, path): &&Place| site.texts(path).iter().any(|(at, text)| at == rank && text.is_due());
        let since =
            |place: &Place| (place.clone(), self.unfinished.get(place).copied().unwrap_or_else(Instant::now));
        self.unfinished = site.refills.due().chain(&self.under_way).filter(is_due).map(since).collect();
        self.latest.send_replace(self.unfinished.values().max().copied());
    }
}
