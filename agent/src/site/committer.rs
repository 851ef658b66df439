//! Commits the site when its directories have come to rest, or when a command says that the deploy is over.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::desired::Stage;
use super::source::Source;
use crate::machine::Threads;
use crate::runtime::{LONGEST_WAIT, Queue, Topic, Vouched};

const SLOW_BUILD: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Committer {
    pub source: Source,
    pub stage: Stage,
    pub threads: Threads,
    pub queue: Queue,
    /// No event tells of a changed static archive, so each deploy looks at its start and at its end. Blocks.
    pub look_at_archives: Arc<dyn Fn() + Send + Sync>,
}

impl Committer {
    pub async fn keep_committing(self) {
        let quiet = &self.source.quiet;
        loop {
            let end = quiet.next_end().await;
            let look = self.look_at_archives.clone();
            self.threads.blocking(move || look()).await.ok();
            if end <= Instant::now() {
                // An event may have been missed, or not have been handled yet.
                self.source.catch_up().await;
                self.await_builds().await;
                if quiet.has_ended() {
                    self.commit().await;
                }
                continue;
            }
            let stage = self.stage.clone();
            let oldest = self.threads.blocking(move || stage.commit_overdue()).await.ok().flatten();
            // What is read late, as a large file is, must not wait for an end that a command has brought forward.
            timeout_at(oldest.map_or(end, |since| end.min(since + LONGEST_WAIT)), quiet.cut_short())
                .await
                .ok();
        }
    }

    /// Commits what the directories hold now. While the result is kept, what that dropped may go, even if some file
    /// keeps changing.
    pub async fn end_deploy(&self) -> Vouched {
        // A file that was written just before the command may patch what that waits for.
        self.source.catch_up_and_settle().await;
        self.await_builds().await;
        self.source.quiet.end_deploy();
        self.commit().await;
        let vouched = self.source.quiet.vouch();
        self.queue.notify(Topic::Quiet);
        vouched
    }

    /// A commit waits for the builds, so that a revision has all of a deploy. One that takes long is committed later.
    async fn await_builds(&self) {
        let mut latest = self.stage.latest_build();
        // Nor may a folder that keeps changing hold it up.
        let asked = Instant::now();
        loop {
            let Some(since) = *latest.borrow_and_update() else { return };
            if !matches!(timeout_at(since.min(asked) + SLOW_BUILD, latest.changed()).await, Ok(Ok(()))) {
                return;
            }
        }
    }

    async fn commit(&self) {
        let stage = self.stage.clone();
        self.threads.blocking(move || stage.commit()).await.ok();
        self.queue.notify(Topic::Quiet);
    }
}
