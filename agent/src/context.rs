//! What the parts of a running agent share.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::cluster::{Cluster, Events};
use crate::machine::{Clock, Threads};
use crate::nodes::{Leadership, Peers};
use crate::objects::Objects;
use crate::runtime::{Queue, Vitals};
use crate::schemas::Crds;
use crate::settings::Settings;
use crate::site::source::Source;
use crate::status::{Board, Metrics};
use crate::store::Storage;
use crate::suspension::GlobalSuspend;

#[derive(Clone)]
pub struct Context {
    pub settings: Arc<Settings>,
    pub store: Arc<dyn Storage>,
    pub source: Source,
    pub cluster: Cluster,
    pub crds: Crds,
    pub events: Events,
    pub objects: Objects,
    pub queue: Queue,
    pub board: Board,
    pub global_suspend: GlobalSuspend,
    pub metrics: Metrics,
    pub peers: Peers,
    /// Of this node's own Lease. Other nodes count on it only while that is held.
    pub presence: Leadership,
    /// Of the Helm Lease.
    pub leadership: Leadership,
    /// Work that must end before the Leases are released. It watches `shutdown`.
    pub tasks: TaskTracker,
    pub shutdown: CancellationToken,
    pub vitals: Vitals,
}

impl Context {
    pub fn clock(&self) -> &Clock {
        &self.settings.machine.clock
    }

    pub fn threads(&self) -> &Threads {
        &self.settings.machine.threads
    }

    /// Runs a loop until shutdown, when it is dropped. If it ends sooner, the agent fails.
    pub fn spawn_vital(&self, name: &'static str, work: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.vitals.guard(name, self.shutdown.clone(), work));
    }
}
