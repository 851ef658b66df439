//! Bounds the requests of one pass.

use futures::stream::{FuturesUnordered, StreamExt};

/// Requests that one file or chart may have in flight, so that a large one leaves room for the others.
const AT_ONCE: usize = 12;

/// Runs `work` on a few items at a time, and returns the results in the order of the items.
pub async fn concurrently<'a, T, F: Future>(items: &'a [T], work: impl Fn(&'a T) -> F) -> Vec<F::Output> {
    let mut running = FuturesUnordered::new();
    let mut results = Vec::new();
    for (index, item) in items.iter().enumerate() {
        if running.len() == AT_ONCE {
            results.extend(running.next().await);
        }
        let future = work(item);
        running.push(async move { (index, future.await) });
    }
    results.extend(running.collect::<Vec<_>>().await);
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
