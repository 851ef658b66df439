//! Whether a deploy is still going on. Deleting waits until it is over.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// Directories that never come to rest must not keep everything for ever.
pub const LONGEST_WAIT: Duration = Duration::from_secs(5 * 60);

#[derive(Clone)]
pub struct Quiet {
    delay: Duration,
    deploy: Arc<Mutex<Deploy>>,
}

/// Changes that follow each other within the delay.
struct Deploy {
    began: Instant,
    ends: Instant,
}

impl Quiet {
    /// The start counts as a change, as one may be under way.
    pub fn new(delay: Duration) -> Self {
        let delay = delay.min(LONGEST_WAIT);
        let now = Instant::now();
        Self { delay, deploy: Arc::new(Mutex::new(Deploy { began: now, ends: now + delay })) }
    }

    /// Says that a directory has changed, here or on another server.
    pub fn disturb(&self) {
        let (mut deploy, now) = (self.deploy.lock(), Instant::now());
        *deploy =
            Deploy { began: if deploy.ends <= now { now } else { deploy.began }, ends: now + self.delay };
    }

    pub fn end_deploy(&self) {
        let mut deploy = self.deploy.lock();
        deploy.ends = deploy.ends.min(Instant::now());
    }

    /// When the latest deploy began.
    pub fn began(&self) -> Instant {
        self.deploy.lock().began
    }

    /// The end of the wait for one who has waited `since` then. `None` if it is over.
    pub fn pending(&self, since: Instant) -> Option<Instant> {
        Some(self.deploy.lock().ends.min(since + LONGEST_WAIT)).filter(|end| *end > Instant::now())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn each_change_extends_the_wait_up_to_a_limit() {
        let (delay, start) = (Duration::from_secs(10), Instant::now());
        let quiet = Quiet::new(delay);
        while quiet.pending(start).is_some() {
            tokio::time::advance(delay / 2).await;
            quiet.disturb();
        }
        assert_eq!((start.elapsed(), quiet.began()), (LONGEST_WAIT, start));
        assert_eq!(quiet.pending(Instant::now()), Some(Instant::now() + delay));
        quiet.end_deploy();
        assert_eq!(quiet.pending(Instant::now()), None);
        quiet.disturb();
        assert_eq!(quiet.began(), Instant::now());
    }
}
