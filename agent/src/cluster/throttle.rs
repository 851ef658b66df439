//! Bounds the requests in flight, and sends fewer when the server asks for that.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;

const MOST_IN_FLIGHT: usize = 24;
/// A 429 takes one slot away for a while, but never the last of them.
const FEWEST_IN_FLIGHT: usize = 2;
/// A request that hangs, on a dead webhook for instance, moves to a slot of its own so that others pass.
const STRAGGLES_AFTER: Duration = Duration::from_secs(1);
const MOST_STRAGGLERS: usize = 64;

pub(super) struct Throttle {
    slots: Semaphore,
    straggler_slots: Semaphore,
    resting: Mutex<Vec<Instant>>,
}

impl Throttle {
    pub fn new() -> Self {
        Self {
            slots: Semaphore::new(MOST_IN_FLIGHT),
            straggler_slots: Semaphore::new(MOST_STRAGGLERS),
            resting: Mutex::default(),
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

    /// Takes the slot of a refused request out of use for `pause`.
    pub fn rest(&self, slot: Option<SemaphorePermit<'_>>, pause: Duration) {
        let mut resting = self.resting.lock();
        if let Some(slot) = slot.filter(|_| resting.len() < MOST_IN_FLIGHT - FEWEST_IN_FLIGHT) {
            slot.forget();
            resting.push(Instant::now() + pause);
        }
    }

    pub fn is_crowded(&self) -> bool {
        self.slots.available_permits() + self.resting.lock().len() < MOST_IN_FLIGHT / 2
    }
}
