//! Takes owners off the queue and runs a pass for each.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::{Priority, Queue, Requeue, Turn};

/// Passes at once, for each priority.
const PLACES: usize = 12;
/// A pass that takes longer gives up its place, so that it holds up no others.
const SLOW_PASS: Duration = Duration::from_secs(2);
/// At shutdown. Lets a replacement finish; anything longer resumes at the next start.
const LAST_MOMENT: Duration = Duration::from_secs(3);
const AFTER_PANIC: Duration = Duration::from_secs(10);

/// Runs for the agent's life. Each priority has places of its own, so a backlog keeps no edit waiting.
pub async fn work(
    queue: Queue,
    priority: Priority,
    (tasks, shutdown): (TaskTracker, CancellationToken),
    pass: impl Fn(Turn) -> BoxFuture<'static, Requeue>,
) {
    let places = Arc::new(Semaphore::new(PLACES));
    while let Ok(place) = places.clone().acquire_owned().await {
        let turn = queue.next(priority).await;
        // Charts mostly wait for helm, which has limits of its own.
        let place = (!turn.owner.is_chart()).then_some(place);
        let owner = turn.owner.clone();
        let queue = queue.clone();
        let shutdown = shutdown.clone();
        let pass = AssertUnwindSafe(pass(turn)).catch_unwind();
        tasks.spawn(async move {
            let give_up = async {
                timeout(SLOW_PASS, shutdown.cancelled()).await.ok();
                drop(place);
                shutdown.cancelled().await;
                sleep(LAST_MOMENT).await;
            };
            let requeue = tokio::select! {
                ended = pass => ended.unwrap_or_else(|_| {
                    tracing::error!("a bug in manifestd stopped the work on {owner}; retrying");
                    Requeue::later(AFTER_PANIC)
                }),
                () = give_up => Requeue::default(),
            };
            queue.finish(&owner, requeue);
        });
    }
}
