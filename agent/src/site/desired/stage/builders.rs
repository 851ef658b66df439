//! The threads that do the site's slow readings, which are mostly builds. They run only while there are some.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Weak;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;
use tracing::{info, warn};

use super::State;
use crate::machine::Threads;
use crate::site::desired::refill::Place;

/// So many builds run at once.
const BUILDERS: usize = 2;
/// The least time after which a build that could not run is tried again.
pub(super) const STALL_PAUSE: Duration = Duration::from_secs(5);

pub(super) struct Builders {
    state: Weak<Mutex<State>>,
    threads: Threads,
    running: usize,
    pub under_way: BTreeSet<Place>,
    /// One thread waits to try the stalled builds again.
    has_timer: bool,
    /// Since when each text has waited for its build.
    unfinished: BTreeMap<Place, Instant>,
    /// The latest of those times.
    latest: watch::Sender<Option<Instant>>,
}

impl Builders {
    pub fn new(state: Weak<Mutex<State>>, threads: Threads, latest: watch::Sender<Option<Instant>>) -> Self {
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
}

impl State {
    fn note_builds(&mut self) {
        let Self { site, builders, .. } = self;
        let is_due =
            |(rank, path): &&Place| site.texts(path).iter().any(|(at, text)| at == rank && text.is_due());
        let since = |place: &Place| {
            (place.clone(), builders.unfinished.get(place).copied().unwrap_or_else(Instant::now))
        };
        builders.unfinished =
            site.refills.due().chain(&builders.under_way).filter(is_due).map(since).collect();
        builders.latest.send_replace(builders.unfinished.values().max().copied());
    }

    pub(super) fn start_builders(&mut self) {
        self.note_builds();
        let builders = &mut self.builders;
        while builders.running < BUILDERS && self.site.refills.has_jobs(&builders.under_way) {
            let state = builders.state.clone();
            match builders.threads.start_loop("build", async move { _ = build(&state) }) {
                Ok(()) => builders.running += 1,
                Err(error) => return warn!("no thread can be started for a build, which waits: {error}"),
            }
        }
    }

    pub(super) fn try_stalled_after(&mut self, pause: Duration) {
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
        state.note_builds();
    }
}
