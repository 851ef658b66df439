//! When to try again.

use jiff::Timestamp;
use tokio::time::Instant;

use super::{Failure, RetryClass};
use crate::digest::Digest;
use crate::machine::Clock;

/// The last of some failures in a row, and when the next attempt is due.
#[derive(Debug, Clone)]
pub struct Backoff {
    pub failure: Failure,
    pub due: Instant,
    /// `due`, for a status.
    pub next_retry: Timestamp,
    /// Of what was tried. Anything else is tried at once.
    inputs: Digest,
    pace: RetryClass,
    attempts: u32,
}

impl Backoff {
    /// Backs off at the pace of `pace`: the failure's own class, or a slower one where attempts are costly.
    pub fn after(
        earlier: Option<&Self>,
        failure: Failure,
        inputs: Digest,
        pace: RetryClass,
        clock: &Clock,
    ) -> Self {
        let same = earlier.filter(|earlier| earlier.inputs == inputs && earlier.pace == pace);
        let attempts = same.map_or(0, |earlier| earlier.attempts);
        let delay = pace.delay(attempts);
        let due = Instant::now() + delay;
        let next_retry = clock.now() + delay;
        Self { failure, due, next_retry, inputs, pace, attempts: attempts.saturating_add(1) }
    }

    /// Whether an attempt at `inputs` has to wait.
    pub fn holds_back(&self, inputs: Digest, now: Instant) -> bool {
        self.inputs == inputs && now < self.due
    }

    /// Something has changed that may help.
    pub fn reset(&mut self) {
        self.attempts = 0;
        self.due = Instant::now();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    #[tokio::test(start_paused = true)]
    async fn backs_off_up_to_the_limit_until_the_inputs_change() {
        let fail = |earlier: Option<&Backoff>, inputs| {
            Backoff::after(
                earlier,
                Failure::retry(crate::runtime::StatusReason::Waiting, "no"),
                Digest::of(inputs),
                RetryClass::Retry,
                &Clock::default(),
            )
        };
        let (mut last, now) = (None, Instant::now());
        for full in [0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 30.0, 30.0] {
            let next = fail(last.as_ref(), "a");
            let backoff = last.insert(next);
            let waited = (backoff.due - now).as_secs_f64();
            assert!((full * 0.8..=full).contains(&waited), "{waited} for {full}");
            assert!(backoff.holds_back(Digest::of("a"), now) && !backoff.holds_back(Digest::of("b"), now));
        }
        assert!(fail(last.as_ref(), "b").due - now <= Duration::from_millis(250));
    }
}
