//! Keeps each file's objects in the cluster. One addon is one file, and one pass is one look at it.

mod adopt;
mod arbiter;
mod claims;
mod converge;
pub mod diff;
mod engine;
mod execute;
mod fault;
mod inventory;
mod memory;
mod naming;
mod order;
mod pass;
mod plan;
mod prune;
mod put;
mod record;
mod registry;
mod replace;
mod status;
mod takeover;
mod telling;
mod triggers;
mod verdict;
mod worker;
mod world;

use std::sync::Arc;
use std::time::Duration;

use engine::{BULK_PASSES, Engine};
use memory::Remembered;

use crate::cluster::{ApiError, ObjectId};
use crate::context::Context;
use crate::queue::Priority;
use crate::source::{Condition, RelPath, Source};

/// Every request has a deadline, so a pass that takes longer than this is stuck.
const STUCK: Duration = Duration::from_secs(60 * 60);

/// Why a command cannot be carried out.
#[derive(Debug, thiserror::Error)]
pub enum CommandError {
    #[error("there is no addon {0}; `manifestd status` lists them")]
    Unknown(String),
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Request(#[from] ApiError),
}

/// A handle on the running engine.
#[derive(Clone)]
pub struct Addons(Arc<Engine>);

impl Addons {
    /// Blocks while it reads the store.
    pub fn start(context: &Context) -> std::io::Result<Self> {
        let engine = Arc::new(Engine::new(context.clone(), Remembered::load_all(&context.store)));
        let receiver = Arc::downgrade(&engine);
        let deliver = move |update| {
            if let Some(engine) = receiver.upgrade() {
                engine.deliver(update);
            }
        };
        let source = Source::start(context.settings.clone(), context.store.clone(), deliver)?;
        engine.source.get_or_init(|| source.clone());
        let shutdown = context.shutdown.clone();
        context.tasks.spawn(async move {
            shutdown.cancelled().await;
            source.stop();
        });
        context.spawn_vital("Addon watch", engine.clone().follow_addons());
        context.spawn_vital("node watch", engine.clone().follow_peers());
        context.spawn_vital("kind watch", engine.clone().follow_surface());
        context.spawn_vital("dependency watch", engine.clone().follow_dependencies());
        // Separate lanes, so that neither a backlog nor files that wait for a CRD can keep other work from starting.
        for (lowest, width) in [(Priority::Urgent, 8), (Priority::Normal, 16), (Priority::Idle, BULK_PASSES)]
        {
            context.spawn_vital("work loop", engine.clone().lane(lowest, width));
        }
        Ok(Self(engine))
    }

    /// Reads every file again, and retries whatever failed.
    pub fn rescan(&self) {
        self.0.source().reread();
        self.0.retry_where(|_| true);
    }

    /// Returns once the board shows as pending every file that differs from what was applied.
    pub async fn catch_up(&self) {
        self.0.source().catch_up().await;
    }

    pub async fn is_healthy(&self) -> bool {
        self.0.source().ping().await && self.0.queue.longest_turn() < STUCK
    }

    /// How many addons are due or being worked on.
    pub fn queue_depth(&self) -> usize {
        self.0.queue.depth()
    }

    /// Why the manifests directory cannot be read, if it cannot.
    pub fn directory_failure(&self) -> Option<String> {
        self.0.world.lock().directory.failure.clone()
    }

    /// Retries now, and compares every object. With `take`, this node's copy of the file wins.
    pub fn reconcile(&self, name: &str, take: bool) -> Result<(), CommandError> {
        let path = self.path_of(name)?;
        if take && self.0.world.lock().manifest(&path).is_none() {
            return Err(CommandError::Refused(format!("this node has no good copy of {path} to take")));
        }
        self.0.command(&path, Priority::Normal, |orders| {
            (orders.retry, orders.verify) = (true, true);
            orders.take |= take;
        });
        Ok(())
    }

    /// Holds for all nodes, and across restarts.
    pub async fn set_suspended(&self, name: &str, suspended: bool) -> Result<(), CommandError> {
        let path = self.path_of(name)?;
        let record = match registry::set_suspended(&self.0.context.cluster, name, suspended).await {
            Err(error) if error.is_not_found() => {
                return Err(CommandError::Refused(format!("{path} has no Addon: it was never applied")));
            }
            written => written?,
        };
        self.0.set_record(name, Some(Arc::new(record)), Some(&path));
        self.0.command(&path, Priority::Normal, |orders| orders.retry = true);
        Ok(())
    }

    /// What `prune` would consider. Protected kinds, and objects that others made, are among it but stay.
    pub fn leftovers(&self, name: &str) -> Result<Vec<ObjectId>, CommandError> {
        let path = self.path_of(name)?;
        let refuse = |why: String| Err(CommandError::Refused(why));
        let (world, context) = (self.0.world.lock(), &self.0.context);
        let Some(record) = world.record(&path) else { return Ok(Vec::new()) };
        let Some(ledger) = record.ledger() else { return Ok(Vec::new()) };
        let file = world.places.get(&path).and_then(|place| place.file.as_ref());
        let is_wanted_here = file.is_some_and(|file| file.condition != Condition::Empty)
            && naming::disabled_by(&context.settings.disable, &path, name).is_none();
        let wants = |(node, copy): &(&String, &arbiter::NodeCopy)| {
            **node != context.settings.node_name
                && copy.stance >= arbiter::Stance::Skipped
                && context.peers.liveness(node) != crate::lease::Liveness::Gone
        };
        let left: Vec<_> = ledger
            .objects
            .0
            .iter()
            .filter(|(_, entry)| entry.dropped || !is_wanted_here)
            .map(|(id, _)| id.clone())
            .collect();
        match ledger.copies.nodes.iter().find(wants) {
            _ if record.suspended => refuse(format!("{name} is suspended; resume it first")),
            _ if world.directory.skipped_by(&path).is_some() => {
                refuse(format!("{name} is skipped; remove the .skip file first"))
            }
            _ if is_wanted_here && left.is_empty() => {
                refuse(format!("{name} still has its file; remove {path} first"))
            }
            Some((node, _)) if !is_wanted_here => {
                refuse(format!("node {node} still has {path}; remove it there first"))
            }
            _ => Ok(left),
        }
    }

    /// Starts deleting the leftovers. The addon's report shows the progress, and goes when nothing is left.
    pub fn prune(&self, name: &str) -> Result<(), CommandError> {
        self.leftovers(name)?;
        self.0.command(&self.path_of(name)?, Priority::Normal, |orders| {
            (orders.prune, orders.retry) = (true, true)
        });
        Ok(())
    }

    fn path_of(&self, name: &str) -> Result<RelPath, CommandError> {
        self.0.world.lock().path_named(name).cloned().ok_or_else(|| CommandError::Unknown(name.into()))
    }
}
