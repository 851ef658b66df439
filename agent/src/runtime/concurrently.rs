//! Bounds the requests of one pass.

use futures::stream::{FuturesUnordered, StreamExt};

/// Requests that one file or chart may have in flight, so that a large one leaves room for the others.
const AT_ONCE: usize = 12;

/// Runs `work` on a few items at a time, and returns the results in the order of the items.
pub async fn concurrently<'a, T, F: Future>(items: &'a [T], work: impl Fn(&'a T) -> F) -> Vec<F::Output> {
    let mut running = FuturesUnordered::new();
    let mut results = Vec::from_iter(items.iter().map(|_| None));
    let mut waiting = items.iter().enumerate();
    loop {
        for (index, item) in waiting.by_ref().take(AT_ONCE - running.len()) {
            let future = work(item);
            running.push(async move { (index, future.await) });
        }
        match running.next().await {
            Some((index, result)) => results[index] = Some(result),
            None => return results.into_iter().flatten().collect(),
        }
    }
}
