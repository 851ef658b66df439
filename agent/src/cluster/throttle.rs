//! Bounds the requests in flight, and sends fewer when the server asks for that.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;

pub(super) const MOST_IN_FLIGHT: usize = 24;
/// A 429 takes one slot away for a while, but never the last of them.
const FEWEST_IN_FLIGHT: usize = 2;
/// A request that hangs, on a dead webhook for instance, moves to a slot of its own so that others pass.
pub(super) const STRAGGLES_AFTER: Duration = Duration::from_secs(1);
const MOST_STRAGGLERS: usize = 128;
const MOST_EXPRESS: usize = 2;
/// More requests in flight than this are bulk work.
pub(super) const FEW_IN_FLIGHT: usize = 8;

pub(super) struct Throttle {
    slots: Semaphore,
    straggler_slots: Semaphore,
    express_slots: Semaphore,
    resting: Mutex<Vec<Instant>>,
    last_bulk: Mutex<Option<Instant>>,
}

impl Throttle {
    pub fn new() -> Self {
        Self {
            slots: Semaphore::new(MOST_IN_FLIGHT),
            straggler_slots: Semaphore::new(MOST_STRAGGLERS),
            express_slots: Semaphore::new(MOST_EXPRESS),
            resting: Mutex::default(),
            last_bulk: Mutex::default(),
        }
    }

    /// Runs `request` in a slot. The slot comes back with the answer, unless the request straggled.
    pub async fn run<T>(&self, request: impl Future<Output = T>) -> (T, Option<SemaphorePermit<'_>>) {
        {
            let mut resting = self.resting.lock();
            let before = resting.len();
            resting.retain(|until| *until > Instant::now());
            self.slots.add_permits(before - resting.len());
        }
        let slot = self.slots.acquire().await.ok();
        if self.in_flight() > FEW_IN_FLIGHT {
            *self.last_bulk.lock() = Some(Instant::now());
        }
        let mut request = std::pin::pin!(request);
        let straggling = async {
            tokio::time::sleep(STRAGGLES_AFTER).await;
            self.straggler_slots.acquire().await
        };
        tokio::select! {
            answer = &mut request => (answer, slot),
            _straggler_slot = straggling => {
                drop(slot);
                (request.await, None)
            }
        }
    }

    /// A slot apart from the others, if one is free and the server has not asked for fewer requests.
    pub fn express_slot(&self) -> Option<SemaphorePermit<'_>> {
        if !self.resting.lock().is_empty() {
            return None;
        }
        self.express_slots.try_acquire().ok()
    }

    /// Takes the slot of a refused request out of use for `pause`.
    pub fn rest(&self, slot: Option<SemaphorePermit<'_>>, pause: Duration) {
        let mut resting = self.resting.lock();
        if let Some(slot) = slot.filter(|_| resting.len() < MOST_IN_FLIGHT - FEWEST_IN_FLIGHT) {
            slot.forget();
            resting.push(Instant::now() + pause);
        }
    }

    pub fn is_crowded(&self) -> bool {
        self.in_flight() > MOST_IN_FLIGHT / 2
    }

    /// Whether no bulk work has been sent for `time`.
    pub fn has_been_calm_for(&self, time: Duration) -> bool {
        self.last_bulk.lock().is_none_or(|last| last.elapsed() >= time)
    }

    fn in_flight(&self) -> usize {
        MOST_IN_FLIGHT.saturating_sub(self.slots.available_permits() + self.resting.lock().len())
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use futures::future::join_all;

    use super::*;

    /// How many of a flood of requests that never end are sent within `time`.
    async fn sent_within(throttle: &Throttle, time: Duration) -> usize {
        let sent = Cell::new(0);
        let request = || async {
            sent.set(sent.get() + 1);
            std::future::pending::<()>().await;
        };
        tokio::time::timeout(time, join_all((0..200).map(|_| throttle.run(request())))).await.unwrap_err();
        sent.get()
    }

    #[tokio::test(start_paused = true)]
    async fn requests_are_bounded_even_when_they_hang() {
        let throttle = Throttle::new();
        assert_eq!(sent_within(&throttle, STRAGGLES_AFTER / 2).await, MOST_IN_FLIGHT);
        assert_eq!(sent_within(&throttle, STRAGGLES_AFTER * 60).await, MOST_IN_FLIGHT + MOST_STRAGGLERS);
    }

    #[tokio::test]
    async fn express_slots_are_few_and_close_after_a_refusal() {
        let throttle = Throttle::new();
        assert_eq!(Vec::from_iter((0..100).filter_map(|_| throttle.express_slot())).len(), MOST_EXPRESS);
        assert!(throttle.express_slot().is_some());
        let ((), slot) = throttle.run(async {}).await;
        throttle.rest(slot, Duration::from_secs(4));
        assert!(throttle.express_slot().is_none());
    }

    #[tokio::test(start_paused = true)]
    async fn refusals_narrow_the_flow_for_a_while() {
        let (throttle, pause) = (Throttle::new(), Duration::from_secs(4));
        for _ in 0..100 {
            let ((), slot) = throttle.run(async {}).await;
            throttle.rest(slot, pause);
        }
        assert_eq!(sent_within(&throttle, STRAGGLES_AFTER / 2).await, FEWEST_IN_FLIGHT);
        tokio::time::advance(pause).await;
        assert_eq!(sent_within(&throttle, STRAGGLES_AFTER / 2).await, MOST_IN_FLIGHT);
    }
}
