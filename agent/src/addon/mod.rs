//! Keeps each file's objects in the cluster. One addon is one file, and one pass is one look at it.

mod adopt;
mod arbiter;
mod claims;
mod commands;
mod concurrently;
mod converge;
pub mod diff;
mod engine;
mod examine;
mod execute;
mod fault;
mod intents;
mod inventory;
mod memory;
mod naming;
mod order;
mod pass;
mod plan;
mod prove;
mod prune;
mod put;
mod record;
mod registry;
mod replace;
mod saving;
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

use crate::context::Context;
use crate::queue::Priority;
use crate::source::Source;

/// Every request has a deadline, so a pass that takes longer than this is stuck.
const STUCK: Duration = Duration::from_secs(60 * 60);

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
        context.spawn_vital("intent writer", engine.clone().keep_writing_intents());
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
}
