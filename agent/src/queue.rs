//! A work queue of keys. Duplicates collapse, a key never runs twice at once, and each has its own backoff.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

/// Delays that double from `first` to `limit`, with jitter.
#[derive(Debug, Clone, Copy)]
pub struct Backoff {
    pub first: Duration,
    pub limit: Duration,
}

impl Backoff {
    /// The delay after `failures` earlier failures in a row.
    pub fn delay(self, failures: u32) -> Duration {
        let full = self.first.saturating_mul(1 << failures.min(24)).min(self.limit);
        full.mul_f64(0.8 + fastrand::f64() * 0.2)
    }
}

/// Which of two keys that are both due goes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    Urgent,
    Normal,
    Bulk,
    Idle,
}

#[derive(Debug, Clone, Copy)]
enum Slot {
    Due(Priority, i64),
    Later(Instant, i64),
}

struct Inner<K> {
    due: BTreeMap<(Priority, i64), K>,
    later: BTreeMap<(Instant, i64), K>,
    slots: HashMap<K, Slot>,
    /// With the priority at which to run again, for a key that was added meanwhile.
    running: HashMap<K, (Instant, Option<Priority>)>,
    failures: HashMap<K, u32>,
    sequence: i64,
}

impl<K: Clone + Eq + Hash> Inner<K> {
    fn place(&mut self, key: K, slot: impl FnOnce(i64) -> Slot) {
        self.sequence += 1;
        let slot = slot(self.sequence);
        self.unplace(&key);
        self.slots.insert(key.clone(), slot);
        match slot {
            Slot::Due(priority, n) => self.due.insert((priority, n), key),
            Slot::Later(when, n) => self.later.insert((when, n), key),
        };
    }

    fn unplace(&mut self, key: &K) {
        match self.slots.remove(key) {
            Some(Slot::Due(priority, n)) => self.due.remove(&(priority, n)),
            Some(Slot::Later(when, n)) => self.later.remove(&(when, n)),
            None => None,
        };
    }

    fn add(&mut self, key: K, priority: Priority) {
        if let Some((_, again)) = self.running.get_mut(&key) {
            *again = Some(again.map_or(priority, |earlier| earlier.min(priority)));
            self.unplace(&key);
        } else if !matches!(self.slots.get(&key), Some(Slot::Due(queued, _)) if *queued <= priority) {
            self.place(key, |n| Slot::Due(priority, n));
        }
    }
}

pub struct Queue<K> {
    inner: Arc<Mutex<Inner<K>>>,
    changed: Arc<Notify>,
}

impl<K> Clone for Queue<K> {
    fn clone(&self) -> Self {
        Self { inner: self.inner.clone(), changed: self.changed.clone() }
    }
}

impl<K> Default for Queue<K> {
    fn default() -> Self {
        let inner = Inner {
            due: BTreeMap::new(),
            later: BTreeMap::new(),
            slots: HashMap::new(),
            running: HashMap::new(),
            failures: HashMap::new(),
            sequence: 0,
        };
        Self { inner: Arc::new(Mutex::new(inner)), changed: Arc::default() }
    }
}

impl<K: Clone + Eq + Hash> Queue<K> {
    /// Runs `key` as soon as possible.
    pub fn add(&self, key: K) {
        self.add_as(key, Priority::Normal);
    }

    pub fn add_as(&self, key: K, priority: Priority) {
        self.inner.lock().add(key, priority);
        self.changed.notify_waiters();
    }

    /// Puts a key that is due ahead of the others of its priority.
    pub fn move_to_front(&self, key: K) {
        let mut inner = self.inner.lock();
        if let Some(&Slot::Due(priority, _)) = inner.slots.get(&key) {
            inner.place(key, |n| Slot::Due(priority, -n));
        }
    }

    /// Runs `key` after `delay`, unless it is due sooner.
    pub fn add_after(&self, key: K, delay: Duration) {
        let when = Instant::now() + delay;
        let mut inner = self.inner.lock();
        match inner.slots.get(&key) {
            Some(Slot::Due(..)) => {}
            Some(Slot::Later(sooner, _)) if *sooner <= when => {}
            _ => inner.place(key, |n| Slot::Later(when, n)),
        }
        self.changed.notify_waiters();
    }

    /// Counts a failure and runs `key` again after its backoff, which is returned.
    pub fn retry(&self, key: K, backoff: Backoff) -> Duration {
        let delay = {
            let mut inner = self.inner.lock();
            let failures = inner.failures.entry(key.clone()).or_default();
            *failures = failures.saturating_add(1);
            backoff.delay(*failures - 1)
        };
        self.add_after(key, delay);
        delay
    }

    pub fn reset_backoff(&self, key: &K) {
        self.inner.lock().failures.remove(key);
    }

    /// The next key. It is not handed out again until the `Turn` is dropped. Cancel safe.
    pub async fn next(&self) -> Turn<K> {
        self.next_down_to(Priority::Idle).await
    }

    /// The next key of priority `lowest` or better.
    pub async fn next_down_to(&self, lowest: Priority) -> Turn<K> {
        loop {
            let changed = self.changed.notified();
            let wake_at = {
                let mut inner = self.inner.lock();
                let now = Instant::now();
                while let Some(entry) = inner.later.first_entry().filter(|entry| entry.key().0 <= now) {
                    let key = entry.remove();
                    inner.slots.remove(&key);
                    inner.add(key, Priority::Normal);
                }
                if let Some(entry) = inner.due.first_entry().filter(|entry| entry.key().0 <= lowest) {
                    let ((priority, _), key) = entry.remove_entry();
                    inner.slots.remove(&key);
                    inner.running.insert(key.clone(), (now, None));
                    return Turn { key, priority, queue: self.clone() };
                }
                inner.later.first_key_value().map(|((when, _), _)| *when)
            };
            match wake_at {
                Some(when) => drop(tokio::time::timeout_at(when, changed).await),
                None => changed.await,
            }
        }
    }

    /// How many keys are due or running.
    pub fn depth(&self) -> usize {
        let inner = self.inner.lock();
        inner.due.len() + inner.running.len()
    }

    /// Whether `key` is due or running.
    pub fn is_busy(&self, key: &K) -> bool {
        let inner = self.inner.lock();
        inner.running.contains_key(key) || matches!(inner.slots.get(key), Some(Slot::Due(..)))
    }

    /// For how long the oldest turn has run.
    pub fn longest_turn(&self) -> Duration {
        self.inner.lock().running.values().map(|(start, _)| start.elapsed()).max().unwrap_or_default()
    }
}

/// The right to work on one key.
pub struct Turn<K: Clone + Eq + Hash> {
    pub key: K,
    pub priority: Priority,
    queue: Queue<K>,
}

impl<K: Clone + Eq + Hash> Drop for Turn<K> {
    fn drop(&mut self) {
        let mut inner = self.queue.inner.lock();
        if let Some((_, Some(priority))) = inner.running.remove(&self.key) {
            inner.add(self.key.clone(), priority);
            self.queue.changed.notify_waiters();
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn duplicates_collapse_and_a_key_never_runs_twice_at_once() {
        let queue = Queue::default();
        queue.add("a");
        queue.add("a");
        let turn = queue.next().await;
        queue.add("a");
        assert!(queue.next().now_or_never().is_none());
        drop(turn);
        assert_eq!(queue.next().await.key, "a");
        assert_eq!(queue.depth(), 0);
    }

    #[tokio::test]
    async fn an_urgent_key_overtakes_a_backlog() {
        let queue = Queue::default();
        ["a", "b", "c"].into_iter().for_each(|key| queue.add_as(key, Priority::Bulk));
        queue.add_as("c", Priority::Urgent);
        assert_eq!([queue.next().await.key, queue.next().await.key, queue.next().await.key], ["c", "a", "b"]);
    }

    #[tokio::test]
    async fn the_key_moved_last_is_first() {
        let queue = Queue::default();
        ["a", "b", "c"].into_iter().for_each(|key| queue.add_as(key, Priority::Bulk));
        ["b", "c"].into_iter().for_each(|key| queue.move_to_front(key));
        assert_eq!([queue.next().await.key, queue.next().await.key, queue.next().await.key], ["c", "b", "a"]);
    }

    #[tokio::test(start_paused = true)]
    async fn each_key_backs_off_alone_up_to_the_limit() {
        let backoff = Backoff { first: Duration::from_secs(1), limit: Duration::from_secs(4) };
        let queue = Queue::default();
        for full in [1.0, 2.0, 4.0, 4.0] {
            let start = Instant::now();
            queue.retry("a", backoff);
            queue.next().await;
            let waited = start.elapsed().as_secs_f64();
            assert!((full * 0.8..=full + 0.01).contains(&waited), "{waited} for {full}");
        }
        assert!(queue.retry("b", backoff) <= backoff.first);
    }
}
