//! Caps the helm processes, and keeps those that wait for something outside from filling the cap.

use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit, watch};
use tokio::time::sleep;

use crate::runtime::Shares;

/// How many processes may be starting at once. One that has run for `STARTING` is waiting for a hook or
/// a server, and makes room.
const MOST_STARTING: usize = 4;
const STARTING: Duration = Duration::from_secs(2);

/// What a process may hang on, besides the API server.
#[derive(Clone, Default, PartialEq)]
pub enum Awaits {
    #[default]
    Nothing,
    Hooks,
    /// It downloads from this host, and so can be stopped and begun again.
    Host(String),
}

pub struct Places {
    all: Semaphore,
    starting: Semaphore,
    /// For hooks and downloads together.
    waiting: Semaphore,
    hooks: Semaphore,
    hosts: Shares,
    new_downloads: Semaphore,
    slow_downloads: Semaphore,
    /// How many wait for a place in `new_downloads`.
    queued: watch::Sender<usize>,
}

/// The right to run one process.
pub struct ProcessPermit<'a> {
    places: &'a Places,
    starting: Option<SemaphorePermit<'a>>,
    new_download: Option<SemaphorePermit<'a>>,
    held: Vec<SemaphorePermit<'a>>,
    _host: Option<OwnedSemaphorePermit>,
}

impl Places {
    /// With a `cap` of 2 or more, a place is always left for a process that awaits nothing.
    pub fn new(cap: usize) -> Self {
        let twelfths = |count: usize| (cap.min(1 << 16) * count / 12).max(1);
        Self {
            all: Semaphore::new(twelfths(12)),
            starting: Semaphore::new(MOST_STARTING),
            waiting: Semaphore::new(twelfths(10)),
            hooks: Semaphore::new(twelfths(8)),
            hosts: Shares::of(twelfths(2)),
            new_downloads: Semaphore::new(twelfths(3)),
            slow_downloads: Semaphore::new(twelfths(3)),
            queued: watch::Sender::new(0),
        }
    }

    /// The narrowest limit goes first, so that who waits for it holds nothing that others need.
    pub async fn take(&self, awaits: &Awaits) -> ProcessPermit<'_> {
        let mut permit =
            ProcessPermit { places: self, starting: None, new_download: None, held: Vec::new(), _host: None };
        match awaits {
            Awaits::Nothing => {}
            Awaits::Hooks => permit.held.extend(self.hooks.acquire().await),
            Awaits::Host(name) => {
                permit._host = self.hosts.take(name).await;
                let _queued = Queued::new(&self.queued);
                permit.new_download = self.new_downloads.acquire().await.ok();
            }
        }
        if *awaits != Awaits::Nothing {
            permit.held.extend(self.waiting.acquire().await);
        }
        permit.start().await
    }
}

impl ProcessPermit<'_> {
    async fn start(mut self) -> Self {
        self.held.extend(self.places.all.acquire().await);
        self.starting = self.places.starting.acquire().await.ok();
        self
    }

    /// For a download that was displaced. It keeps its share of the host, so a dead host sends no new ones.
    pub async fn among_the_slow(mut self) -> Self {
        (self.new_download, self.held) = (None, Vec::new());
        self.held.extend(self.places.slow_downloads.acquire().await);
        self.held.extend(self.places.waiting.acquire().await);
        self.start().await
    }

    /// Await it while the process runs. It ends only if a slow download has to make way for a new one.
    pub async fn displaced(&mut self) {
        sleep(STARTING).await;
        self.starting = None;
        if self.new_download.is_some() {
            let mut queued = self.places.queued.subscribe();
            tokio::select! {
                biased;
                slow = self.places.slow_downloads.acquire() => self.held.extend(slow),
                _ = queued.wait_for(|count| *count > 0) => return,
            }
            self.new_download = None;
        }
        std::future::pending().await
    }
}

struct Queued<'a>(&'a watch::Sender<usize>);

impl<'a> Queued<'a> {
    fn new(count: &'a watch::Sender<usize>) -> Self {
        count.send_modify(|count| *count += 1);
        Self(count)
    }
}

impl Drop for Queued<'_> {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use futures::future::join_all;
    use tokio::time::timeout;

    use super::*;

    /// With `hung` processes that never end: how many run at most, and whether `other` gets a place in `time`.
    async fn beside(cap: usize, hung: &[Awaits], other: Awaits, time: Duration) -> (usize, bool) {
        let (places, running, most) = (Places::new(cap), Cell::new(0), Cell::new(0));
        let hang = async |awaits| {
            let mut permit = places.take(awaits).await;
            loop {
                running.update(|count| count + 1);
                most.update(|most| most.max(running.get()));
                permit.displaced().await;
                running.update(|count| count - 1);
                permit = permit.among_the_slow().await;
            }
        };
        let later = async {
            sleep(STARTING * 5).await;
            timeout(time, places.take(&other)).await.is_ok()
        };
        tokio::select! {
            _ = join_all(hung.iter().map(hang)) => unreachable!(),
            got_a_place = later => (most.get(), got_a_place),
        }
    }

    #[tokio::test(start_paused = true)]
    async fn what_hangs_leaves_room_for_the_rest() {
        let host = |name: &str| Awaits::Host(name.into());
        let [one_host, hooks, plain] = [host("a"), Awaits::Hooks, Awaits::Nothing].map(|it| vec![it; 60]);
        let many_hosts: Vec<_> = (0..60).map(|number| host(&number.to_string())).collect();
        let both = [&hooks[..], &many_hosts].concat();
        for (cap, hung, other, seconds, expected) in [
            (12, &one_host, host("b"), 1, (2, true)),
            (12, &many_hosts, host("b"), 40, (6, true)),
            (12, &many_hosts, Awaits::Hooks, 3, (6, true)),
            (12, &hooks, host("b"), 1, (8, true)),
            (12, &both, Awaits::Nothing, 3, (10, true)),
            (2, &both, Awaits::Nothing, 1, (1, true)),
            (12, &plain, Awaits::Nothing, 600, (12, false)),
        ] {
            assert_eq!(beside(cap, hung, other, Duration::from_secs(seconds)).await, expected);
        }
    }
}
