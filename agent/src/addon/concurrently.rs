//! Bounds the requests of one file.

use futures::stream::{FuturesUnordered, StreamExt};

/// Requests that one file may have in flight, so that a large one leaves room for the others.
const AT_ONCE: usize = 12;

/// Runs `futures`, a few at a time, and returns their results in their order.
pub async fn concurrently<F: Future>(futures: Vec<F>) -> Vec<F::Output> {
    let (mut running, mut results) = (FuturesUnordered::new(), Vec::new());
    for (index, future) in futures.into_iter().enumerate() {
        if running.len() == AT_ONCE {
            results.extend(running.next().await);
        }
        running.push(async move { (index, future.await) });
    }
    results.extend(running.collect::<Vec<_>>().await);
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
