//! What the parts of a running agent share.

use std::sync::Arc;

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::board::Board;
use crate::cluster::crds::Crds;
use crate::cluster::{Cluster, Events, Surface};
use crate::drift::Watches;
use crate::lease::{Leadership, Peers};
use crate::metrics::Metrics;
use crate::settings::Settings;
use crate::store::Store;

#[derive(Clone)]
pub struct Context {
    pub settings: Arc<Settings>,
    pub store: Store,
    pub cluster: Cluster,
    pub crds: Crds,
    pub surface: Surface,
    pub events: Events,
    pub watches: Watches,
    pub board: Board,
    pub metrics: Metrics,
    pub peers: Peers,
    /// Of this node's own Lease. Other nodes count on it only while that is held.
    pub presence: Leadership,
    /// Of the Helm Lease.
    pub leadership: Leadership,
    /// Work that must end before the Leases are released. It watches `shutdown`.
    pub tasks: TaskTracker,
    pub shutdown: CancellationToken,
    pub failure: Failure,
}

impl Context {
    /// Runs a loop until shutdown, when it is dropped. If it ends sooner, the agent fails.
    pub fn spawn_vital(&self, name: &'static str, work: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.failure.guard(name, self.shutdown.clone(), work));
    }
}

/// The name of the vital task that died, if one has.
#[derive(Clone, Default)]
pub struct Failure(watch::Sender<Option<&'static str>>);

impl Failure {
    pub async fn happened(&self) -> &'static str {
        self.0.subscribe().wait_for(Option::is_some).await.ok().and_then(|name| *name).unwrap_or_default()
    }

    pub fn has_happened(&self) -> bool {
        self.0.borrow().is_some()
    }

    /// Runs `work` until `stop`, and records a failure if it ends or panics before.
    pub fn guard<F: Future<Output = ()>>(
        &self,
        name: &'static str,
        stop: CancellationToken,
        work: F,
    ) -> impl Future<Output = ()> + use<F> {
        let failure = self.0.clone();
        let work = futures::FutureExt::catch_unwind(std::panic::AssertUnwindSafe(work));
        async move {
            if stop.run_until_cancelled(work).await.is_some() && !stop.is_cancelled() {
                failure.send_replace(Some(name));
            }
        }
    }
}
