//! Commits the site when its directories have come to rest, or when a command says that the deploy is over.

use tokio::time::{Instant, sleep_until};

use super::desired::Stage;
use super::source::Source;
use crate::machine::Threads;
use crate::runtime::{LONGEST_WAIT, Queue, Topic, Vouched};

#[derive(Clone)]
pub struct Committer {
    pub source: Source,
    pub stage: Stage,
    pub threads: Threads,
    pub queue: Queue,
}

impl Committer {
    pub async fn keep_committing(self) {
        let quiet = &self.source.quiet;
        loop {
            let end = quiet.next_end().await;
            if end <= Instant::now() {
                // An event may have been missed, or not have been handled yet.
                self.source.catch_up().await;
                if quiet.has_ended() {
                    self.commit().await;
                }
                continue;
            }
            let stage = self.stage.clone();
            let oldest = self.threads.blocking(move || stage.commit_overdue()).await.ok().flatten();
            sleep_until(oldest.map_or(end, |since| end.min(since + LONGEST_WAIT))).await;
        }
    }

    /// Commits what the directories hold now. While the result is kept, what that dropped may go, even if some file
    /// keeps changing.
    pub async fn end_deploy(&self) -> Vouched {
        self.source.catch_up().await;
        self.source.quiet.end_deploy();
        self.commit().await;
        let vouched = self.source.quiet.vouch();
        self.queue.notify(Topic::Quiet);
        vouched
    }

    async fn commit(&self) {
        let stage = self.stage.clone();
        self.threads.blocking(move || stage.commit()).await.ok();
        self.queue.notify(Topic::Quiet);
    }
}
