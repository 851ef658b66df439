//! The work queue. Duplicates collapse, and an owner never has two passes at once.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::ownership::Owner;
use crate::subject::Subject;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// Edits, repairs and commands. The newest goes first, or it would wait for a whole copied folder.
    Fresh,
    /// Rechecks and retries, in order.
    Background,
}

/// News that a pass can ask to be woken by.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Topic {
    /// The kinds of an API group changed.
    Group(Arc<str>),
    Namespace(Arc<str>),
    /// Any group or namespace changed.
    Api,
    /// Any group changed. Unlike `Api`, it is no reason to retry what has failed.
    Kinds,
    /// What some owner wants or holds changed.
    Claims,
    /// The operator declared the deploy complete.
    Quiet,
    /// Another file has had its turn at what goes first.
    Order,
    /// The last owner that was due has begun its pass.
    Lull,
    /// This node may work again.
    Presence,
    Status(Subject),
}

/// When a pass wants the next one, besides the changes that bring one anyway.
#[derive(Debug, Default)]
pub struct Requeue {
    at: Option<Instant>,
    topics: BTreeSet<Topic>,
}

impl Requeue {
    pub fn later(delay: Duration) -> Self {
        Self { at: Some(Instant::now() + delay), ..Self::default() }
    }

    pub fn at(&mut self, when: Instant) {
        self.at = Some(self.at.map_or(when, |sooner| sooner.min(when)));
    }

    pub fn after(&mut self, delay: Duration) {
        self.at(Instant::now() + delay);
    }

    pub fn on(&mut self, topic: Topic) {
        self.topics.insert(topic);
    }
}

/// The right to work on one owner, until [`Queue::finish`].
pub struct Turn {
    pub owner: Owner,
    /// What failed is to be tried now, whatever its backoff.
    pub retry_now: bool,
}

#[derive(Debug, Clone, Copy)]
enum Slot {
    Due(Priority, i64),
    Later(Instant, i64),
}

struct Running {
    since: Instant,
    /// It was added meanwhile.
    again: Option<Priority>,
    /// The news that it may have missed.
    heard: HashSet<Topic>,
}

#[derive(Default)]
struct Inner {
    due: BTreeMap<(Priority, i64), Owner>,
    later: BTreeMap<(Instant, i64), Owner>,
    slots: HashMap<Owner, Slot>,
    running: HashMap<Owner, Running>,
    listening: HashMap<Topic, HashSet<Owner>>,
    retry_now: HashSet<Owner>,
    sequence: i64,
}

impl Inner {
    fn place(&mut self, owner: Owner, slot: impl FnOnce(i64) -> Slot) {
        self.sequence += 1;
        let slot = slot(self.sequence);
        match self.slots.insert(owner.clone(), slot) {
            Some(Slot::Due(priority, n)) => self.due.remove(&(priority, n)),
            Some(Slot::Later(when, n)) => self.later.remove(&(when, n)),
            None => None,
        };
        match slot {
            Slot::Due(priority, n) => self.due.insert((priority, n), owner),
            Slot::Later(when, n) => self.later.insert((when, n), owner),
        };
    }

    fn add(&mut self, owner: Owner, priority: Priority) {
        if let Some(Running { again, .. }) = self.running.get_mut(&owner) {
            *again = Some(again.map_or(priority, |earlier| earlier.min(priority)));
        } else if priority == Priority::Fresh {
            self.place(owner, |n| Slot::Due(priority, -n));
        } else if !matches!(self.slots.get(&owner), Some(Slot::Due(..))) {
            self.place(owner, |n| Slot::Due(priority, n));
        }
    }

    fn tell(&mut self, owner: Owner, topic: &Topic) {
        if matches!(topic, Topic::Group(_) | Topic::Namespace(_) | Topic::Api) {
            self.retry_now.insert(owner.clone());
        }
        self.add(owner, Priority::Background);
    }

    /// True if it woke an owner.
    fn notify(&mut self, topic: &Topic) -> bool {
        for running in self.running.values_mut() {
            running.heard.insert(topic.clone());
        }
        let Some(owners) = self.listening.remove(topic) else { return false };
        for owner in owners {
            self.tell(owner, topic);
        }
        true
    }
}

#[derive(Clone, Default)]
pub struct Queue {
    inner: Arc<Mutex<Inner>>,
    changed: Arc<Notify>,
}

impl Queue {
    pub fn add(&self, owner: impl Into<Owner>, priority: Priority) {
        self.inner.lock().add(owner.into(), priority);
        self.changed.notify_waiters();
    }

    /// Like `add`, and ends the backoff of what has failed.
    pub fn retry_now(&self, owner: impl Into<Owner>, priority: Priority) {
        let owner = owner.into();
        self.inner.lock().retry_now.insert(owner.clone());
        self.add(owner, priority);
    }

    /// Wakes the owners that asked for `topic`.
    pub fn notify(&self, topic: Topic) {
        if self.inner.lock().notify(&topic) {
            self.changed.notify_waiters();
        }
    }

    /// Cancel safe.
    pub async fn next(&self, priority: Priority) -> Turn {
        loop {
            let changed = self.changed.notified();
            let wake_at = {
                let (mut inner, now) = (self.inner.lock(), Instant::now());
                while let Some(entry) = inner.later.first_entry().filter(|entry| entry.key().0 <= now) {
                    let owner = entry.remove();
                    inner.add(owner, Priority::Background);
                }
                let first =
                    inner.due.extract_if((priority, i64::MIN)..=(priority, i64::MAX), |_, _| true).next();
                if let Some((_, owner)) = first {
                    inner.slots.remove(&owner);
                    inner
                        .running
                        .insert(owner.clone(), Running { since: now, again: None, heard: HashSet::new() });
                    let retry_now = inner.retry_now.remove(&owner);
                    if inner.due.is_empty() && inner.notify(&Topic::Lull) {
                        self.changed.notify_waiters();
                    }
                    return Turn { owner, retry_now };
                }
                inner.later.first_key_value().map(|((when, _), _)| *when)
            };
            match wake_at {
                Some(when) => drop(tokio::time::timeout_at(when, changed).await),
                None => changed.await,
            }
        }
    }

    pub fn finish(&self, owner: &Owner, Requeue { at, topics }: Requeue) {
        let mut inner = self.inner.lock();
        let Some(Running { again, heard, .. }) = inner.running.remove(owner) else { return };
        inner.listening.retain(|_, owners| !(owners.remove(owner) && owners.is_empty()));
        if let Some(when) = at {
            inner.place(owner.clone(), |n| Slot::Later(when, n));
        }
        if let Some(priority) = again {
            inner.add(owner.clone(), priority);
        }
        for topic in topics {
            if heard.contains(&topic) {
                inner.tell(owner.clone(), &topic);
            }
            inner.listening.entry(topic).or_default().insert(owner.clone());
        }
        self.changed.notify_waiters();
    }

    /// Resolves when a pass ends, among other things.
    pub fn next_change(&self) -> impl Future<Output = ()> {
        self.changed.notified()
    }

    /// Whether an owner is due, and has yet to begin its pass.
    pub fn has_backlog(&self) -> bool {
        !self.inner.lock().due.is_empty()
    }

    /// Resolves when no owner is due or being worked on.
    pub async fn idle(&self) {
        loop {
            let changed = self.changed.notified();
            {
                let inner = self.inner.lock();
                if inner.due.is_empty() && inner.running.is_empty() {
                    return;
                }
            }
            changed.await;
        }
    }

    /// The owners that are due or being worked on.
    pub fn busy(&self) -> HashSet<Owner> {
        let inner = self.inner.lock();
        inner.due.values().chain(inner.running.keys()).cloned().collect()
    }

    /// For how long the oldest pass over a file has run.
    pub fn longest_file_pass(&self) -> Duration {
        let inner = self.inner.lock();
        let files = inner.running.iter().filter(|(owner, _)| !owner.is_chart());
        files.map(|(_, running)| running.since.elapsed()).max().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::Priority::{Background, Fresh};
    use super::*;

    fn file(name: &str) -> Owner {
        Owner::File(name.into())
    }

    /// Takes and finishes all that is due.
    fn drain(queue: &Queue, priority: Priority) -> Vec<String> {
        let turns = std::iter::from_fn(|| queue.next(priority).now_or_never());
        turns
            .inspect(|turn| queue.finish(&turn.owner, Requeue::default()))
            .map(|turn| turn.owner.to_string())
            .collect()
    }

    #[tokio::test]
    async fn duplicates_collapse_and_a_key_never_runs_twice_at_once() {
        let queue = Queue::default();
        queue.add(file("a"), Fresh);
        queue.add(file("a"), Fresh);
        let turn = queue.next(Fresh).await;
        queue.add(file("a"), Fresh);
        assert!(drain(&queue, Fresh).is_empty());
        queue.finish(&turn.owner, Requeue::default());
        assert_eq!(drain(&queue, Fresh), ["a"]);
        assert!(queue.busy().is_empty());
    }

    #[tokio::test]
    async fn fresh_keys_overtake_a_backlog_and_the_newest_is_first() {
        let queue = Queue::default();
        ["a", "b", "c", "d"].into_iter().for_each(|name| queue.add(file(name), Background));
        ["c", "d"].into_iter().for_each(|name| queue.add(file(name), Fresh));
        assert_eq!([drain(&queue, Fresh), drain(&queue, Background)], [["d", "c"], ["a", "b"]]);
    }

    #[tokio::test]
    async fn who_waits_for_a_lull_comes_behind_both_priorities() {
        let (queue, mut requeue) = (Queue::default(), Requeue::default());
        ["a", "b", "c"].into_iter().for_each(|name| queue.add(file(name), Fresh));
        let turn = queue.next(Fresh).await;
        assert!(queue.has_backlog());
        requeue.on(Topic::Lull);
        queue.finish(&turn.owner, requeue);
        assert!(drain(&queue, Background).is_empty());
        assert_eq!(drain(&queue, Fresh), ["b", "a"]);
        assert_eq!(drain(&queue, Background), ["c"]);
        assert!(!queue.has_backlog());
    }

    #[tokio::test]
    async fn it_is_idle_once_the_last_pass_has_ended_though_a_retry_is_planned() {
        let queue = Queue::default();
        queue.add(file("a"), Fresh);
        let mut idle = std::pin::pin!(queue.idle());
        assert!(idle.as_mut().now_or_never().is_none());
        let turn = queue.next(Fresh).await;
        assert!(queue.idle().now_or_never().is_none());
        queue.finish(&turn.owner, Requeue::later(Duration::from_secs(60)));
        assert!(idle.now_or_never().is_some());
    }

    #[tokio::test]
    async fn news_during_or_after_a_pass_wakes_only_who_asked() {
        for (is_during, news, woken) in
            [(true, Topic::Quiet, 1), (false, Topic::Quiet, 1), (false, Topic::Api, 0)]
        {
            let (queue, mut requeue) = (Queue::default(), Requeue::default());
            queue.add(file("a"), Fresh);
            let turn = queue.next(Fresh).await;
            requeue.on(Topic::Quiet);
            if is_during {
                queue.notify(news.clone());
            }
            queue.finish(&turn.owner, requeue);
            if !is_during {
                queue.notify(news);
            }
            assert_eq!(drain(&queue, Background).len(), woken);
        }
    }
}
