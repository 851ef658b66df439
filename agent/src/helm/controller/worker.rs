//! Takes charts off the queue and runs a pass for each.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures::FutureExt;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::pass::Pass;
use super::{Charts, Key};
use crate::queue::Turn;

/// How long a pass has to stop helm in good order, once the Lease is lost.
const WIND_DOWN: Duration = Duration::from_millis(800);

impl Charts {
    /// Each pass is a task, so a slow chart holds up no other.
    pub(super) async fn work(self) {
        loop {
            let turn = self.0.queue.next().await;
            let span = tracing::info_span!("chart", chart = %format_args!("{}/{}", turn.key.namespace, turn.key.name));
            self.0.context.tasks.spawn(self.clone().take(turn).instrument(span));
        }
    }

    async fn take(self, turn: Turn<Key>) {
        let (key, context) = (&turn.key, &self.0.context);
        let taken = self.0.known.lock().get_mut(key).map(|known| {
            known.touched = false;
            let mut memo = known.memo.take().unwrap_or_default();
            memo.retry_now |= std::mem::take(&mut known.retry_now);
            memo
        });
        let Some(mut memo) = taken else { return self.follow(key, &[]) };
        let (term, stop) = (context.leadership.term(), CancellationToken::new());
        let stopped = async {
            let lost = term.clone().unwrap_or_default();
            lost.run_until_cancelled(context.shutdown.cancelled()).await;
            stop.cancel();
            sleep(WIND_DOWN).await;
        };
        let pass = Pass::run(&self, key, &mut memo, term.is_some().then(|| stop.clone()));
        let again = tokio::select! {
            again = AssertUnwindSafe(pass).catch_unwind() => again.unwrap_or_else(|_| {
                tracing::error!("a fault in the agent ended the work on this chart; retrying in a minute");
                Some(Duration::from_secs(60))
            }),
            () = stopped => None,
        };
        // A memo that is not needed any more is dropped outside the lock, which its watches take.
        if let Some(known) = self.0.known.lock().get_mut(key) {
            known.memo = Some(memo);
        }
        if let Some(delay) = again {
            self.0.queue.add_after(key.clone(), delay);
        }
    }
}
