//! Caps the helm processes, and keeps those that wait for something outside from filling the cap.

use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};

use crate::runtime::Shares;

/// What a process may hang on, besides the API server.
#[derive(Clone, Default, PartialEq)]
pub enum Awaits {
    #[default]
    Nothing,
    Hooks,
    /// It downloads from this host.
    Host(String),
}

pub struct ProcessLimits {
    all: Semaphore,
    /// For hooks and downloads together, so that they leave room for a process that awaits nothing.
    waiting: Semaphore,
    /// Less than `waiting`, so that hung hooks leave room for downloads.
    hooks: Semaphore,
    /// So that a dead host leaves room for other hosts and for hooks.
    hosts: Shares,
}

/// The right to run one process, until it is dropped.
pub struct ProcessPermit<'a> {
    _shared: Vec<SemaphorePermit<'a>>,
    _host: Option<OwnedSemaphorePermit>,
}

impl ProcessLimits {
    /// With a `cap` of 2 or more, a place is always left for a process that awaits nothing.
    pub fn new(cap: usize) -> Self {
        let twelfths = |count: usize| (cap.min(1 << 16) * count / 12).max(1);
        Self {
            all: Semaphore::new(twelfths(12)),
            waiting: Semaphore::new(twelfths(10)),
            hooks: Semaphore::new(twelfths(8)),
            hosts: Shares::of(twelfths(2)),
        }
    }

    /// The narrowest limit goes first, so that a process in its queue holds nothing that others need.
    pub async fn take(&self, awaits: &Awaits) -> ProcessPermit<'_> {
        let mut shared = Vec::new();
        let mut host = None;
        match awaits {
            Awaits::Nothing => {}
            Awaits::Hooks => shared.extend(self.hooks.acquire().await),
            Awaits::Host(name) => host = self.hosts.take(name).await,
        }
        if *awaits != Awaits::Nothing {
            shared.extend(self.waiting.acquire().await);
        }
        shared.extend(self.all.acquire().await);
        ProcessPermit { _shared: shared, _host: host }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    /// With `hung` processes that never end: how many of them run, and whether `other` gets a place.
    fn beside(cap: usize, hung: &[Awaits], other: &Awaits) -> (usize, bool) {
        let limits = ProcessLimits::new(cap);
        // Those that get no place stay queued, with what they hold so far.
        let mut asking: Vec<_> = hung.iter().map(|awaits| Box::pin(limits.take(awaits))).collect();
        let running: Vec<_> = asking.iter_mut().filter_map(|take| take.now_or_never()).collect();
        let got_a_place = limits.take(other).now_or_never().is_some();
        (running.len(), got_a_place)
    }

    #[test]
    fn what_hangs_leaves_room_for_the_rest() {
        let host = |name: &str| Awaits::Host(name.into());
        let hosts = |count: usize| Vec::from_iter((0..60).map(|number| host(&(number % count).to_string())));
        let [hooks, plain] = [Awaits::Hooks, Awaits::Nothing].map(|it| vec![it; 60]);
        let both = [hooks.clone(), hosts(60)].concat();
        for (cap, hung, other, expected) in [
            (12, &hosts(1), host("b"), (2, true)),
            (12, &hosts(4), host("b"), (8, true)),
            (12, &hosts(4), Awaits::Hooks, (8, true)),
            (12, &hosts(60), Awaits::Nothing, (10, true)),
            (12, &hooks, host("b"), (8, true)),
            (12, &both, Awaits::Nothing, (10, true)),
            (2, &both, Awaits::Nothing, (1, true)),
            (12, &plain, Awaits::Nothing, (12, false)),
        ] {
            assert_eq!(beside(cap, hung, &other), expected);
        }
    }
}
