//! Waiting on conditions.

use std::fmt::Debug;
use std::thread::sleep;
use std::time::{Duration, Instant};

/// How long a wait lasts. Generous, since tests share the machine and assert no speed.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Looks until what it sees is `wanted`, and returns that. A timeout prints what it saw last.
#[track_caller]
pub fn eventually<T: Debug>(what: &str, look: impl FnMut() -> T, wanted: impl FnMut(&T) -> bool) -> T {
    eventually_within(PATIENCE, what, look, wanted)
}

#[track_caller]
pub fn eventually_within<T: Debug>(
    limit: Duration,
    what: &str,
    mut look: impl FnMut() -> T,
    mut wanted: impl FnMut(&T) -> bool,
) -> T {
    let start = Instant::now();
    loop {
        let seen = look();
        if wanted(&seen) {
            return seen;
        }
        assert!(start.elapsed() < limit, "waited {limit:?} for {what}; last seen: {}", abridged(&seen));
        sleep((start.elapsed() / 8).clamp(Duration::from_millis(10), Duration::from_millis(250)));
    }
}

#[track_caller]
pub fn wait_until(what: &str, done: impl FnMut() -> bool) {
    eventually(what, done, |done| *done);
}

/// Asserts that what it sees stays as `wanted` for `period`: for things that must not happen.
#[track_caller]
pub fn holds_for<T: Debug>(
    period: Duration,
    what: &str,
    mut look: impl FnMut() -> T,
    mut wanted: impl FnMut(&T) -> bool,
) {
    let start = Instant::now();
    loop {
        let (elapsed, seen) = (start.elapsed(), look());
        assert!(wanted(&seen), "{what} stopped holding after {elapsed:?}; seen: {}", abridged(&seen));
        if elapsed >= period {
            return;
        }
        sleep(Duration::from_millis(100));
    }
}

fn abridged(seen: &impl Debug) -> String {
    format!("{seen:?}").chars().take(6000).collect()
}
