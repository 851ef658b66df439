//! Whether a deploy is still going on. It is over once the site has been committed, and deleting waits for that.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

/// Directories that never come to rest must not keep everything for ever.
pub const LONGEST_WAIT: Duration = Duration::from_secs(5 * 60);
/// How soon to ask again while a commit is being made.
const COMMITTING: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub struct Quiet {
    delay: Duration,
    deploy: Arc<Mutex<Deploy>>,
    opened: Arc<Notify>,
    cut_short: Arc<Notify>,
}

/// Changes that follow each other within the delay.
struct Deploy {
    began: Instant,
    ends: Instant,
    /// Counts the changes.
    changes: Changes,
    committed: Changes,
    /// The latest change that may have dropped an object.
    last_removal: Changes,
    /// The commits of the commands that are waiting.
    vouched: Vec<(Changes, Instant)>,
}

/// How many changes there had been at some moment.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Changes(u64);

/// A command's word that the deploy is over. It counts until it is dropped.
pub struct Vouched(Quiet, (Changes, Instant));

impl Quiet {
    /// The start counts as a change, as one may be under way.
    pub fn new(delay: Duration) -> Self {
        let quiet = Self { delay: delay.min(LONGEST_WAIT), ..Self::without_directories() };
        quiet.disturb();
        quiet
    }

    /// No deploy is ever going on.
    pub fn without_directories() -> Self {
        let now = Instant::now();
        let none = Changes::default();
        let deploy = Deploy {
            began: now,
            ends: now,
            changes: none,
            committed: none,
            last_removal: none,
            vouched: vec![],
        };
        Self {
            delay: Duration::ZERO,
            deploy: Arc::new(deploy.into()),
            opened: Arc::default(),
            cut_short: Arc::default(),
        }
    }

    /// Says that something has changed, here or on another server, which may drop objects.
    pub fn disturb(&self) {
        self.extend();
        self.note_removal();
    }

    /// Starts the delay again, for a file that has yet to be understood.
    pub fn extend(&self) {
        let now = Instant::now();
        let mut deploy = self.deploy.lock();
        if deploy.ends <= now {
            deploy.began = now;
        }
        deploy.ends = now + self.delay;
        drop(deploy);
        self.ask_for_commit();
    }

    /// Says that the site has news which may drop objects.
    pub fn note_removal(&self) {
        self.ask_for_commit();
        let mut deploy = self.deploy.lock();
        deploy.last_removal = deploy.changes;
    }

    /// Says that the site has something to commit, without starting the delay again.
    pub fn ask_for_commit(&self) {
        self.deploy.lock().changes.0 += 1;
        self.opened.notify_one();
    }

    pub fn end_deploy(&self) {
        let mut deploy = self.deploy.lock();
        deploy.ends = deploy.ends.min(Instant::now());
        self.cut_short.notify_one();
    }

    /// Returns once a command has ended a deploy, perhaps a while ago.
    pub async fn cut_short(&self) {
        self.cut_short.notified().await;
    }

    pub fn has_ended(&self) -> bool {
        self.deploy.lock().ends <= Instant::now()
    }

    /// Waits until there is something to commit, and says when that is due.
    pub async fn next_end(&self) -> Instant {
        loop {
            if let Some(end) = self.deploy.lock().end() {
                return end;
            }
            self.opened.notified().await;
        }
    }

    /// Says that the site has just been committed. A deploy that has begun meanwhile goes on.
    pub fn committed(&self) {
        let mut deploy = self.deploy.lock();
        if deploy.ends <= Instant::now() {
            deploy.committed = deploy.changes;
        }
    }

    pub fn vouch(&self) -> Vouched {
        let mut deploy = self.deploy.lock();
        let commit = (deploy.changes, Instant::now());
        deploy.vouched.push(commit);
        Vouched(self.clone(), commit)
    }

    /// When the latest deploy began.
    pub fn began(&self) -> Instant {
        self.deploy.lock().began
    }

    /// When to ask again about a change that was made `since` then. `None` if it is committed.
    pub fn pending(&self, since: Instant) -> Option<Instant> {
        let deploy = self.deploy.lock();
        let now = Instant::now();
        let is_vouched_for = deploy.vouched.iter().any(|(_, time)| since < *time);
        if is_vouched_for || since + LONGEST_WAIT <= now {
            return None;
        }
        let end = deploy.end()?;
        Some(if end > now { end.min(since + LONGEST_WAIT) } else { now + COMMITTING })
    }

    /// The same for a drop that has waited `since` then. A chart drops objects long after the change that made it do
    /// so, so a command vouches for all drops until the next change that may have made one.
    pub fn pending_drop(&self, since: Instant) -> Option<Instant> {
        let deploy = self.deploy.lock();
        if deploy.vouched.iter().any(|(changes, _)| *changes >= deploy.last_removal) {
            return None;
        }
        drop(deploy);
        self.pending(since)
    }
}

impl Deploy {
    /// `None` if all is committed.
    fn end(&self) -> Option<Instant> {
        (self.committed < self.changes).then_some(self.ends)
    }
}

impl Drop for Vouched {
    fn drop(&mut self) {
        let vouched = &mut self.0.deploy.lock().vouched;
        if let Some(place) = vouched.iter().position(|commit| *commit == self.1) {
            vouched.swap_remove(place);
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    const DELAY: Duration = Duration::from_secs(10);

    #[tokio::test(start_paused = true)]
    async fn each_change_extends_the_wait_up_to_a_limit() {
        let start = Instant::now();
        let quiet = Quiet::new(DELAY);
        while quiet.pending(start).is_some() {
            advance(DELAY / 2).await;
            quiet.disturb();
        }
        assert_eq!((start.elapsed(), quiet.began()), (LONGEST_WAIT, start));
        assert_eq!(quiet.pending(Instant::now()), Some(Instant::now() + DELAY));
    }

    #[tokio::test(start_paused = true)]
    async fn time_alone_commits_nothing() {
        let start = Instant::now();
        let quiet = Quiet::new(DELAY);
        quiet.committed();
        advance(2 * DELAY).await;
        assert!(quiet.pending(start).is_some());
        quiet.committed();
        assert_eq!(quiet.pending(start), None);
    }

    #[tokio::test(start_paused = true)]
    async fn a_command_vouches_for_drops_until_another_may_have_come() {
        let quiet = Quiet::new(DELAY);
        let vouched = quiet.vouch();
        advance(DELAY / 2).await;
        quiet.extend();
        assert!(quiet.pending_drop(Instant::now()).is_none() && quiet.pending(Instant::now()).is_some());
        quiet.note_removal();
        assert!(quiet.pending_drop(Instant::now()).is_some());
        drop((vouched, quiet.vouch()));
        assert!(quiet.pending_drop(Instant::now()).is_some());
    }
}
