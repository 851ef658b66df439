//! Takes paths off the queue and runs a pass for each.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::sync::Semaphore;
use tokio::time::Instant;
use tracing::{Instrument, error, info_span, warn};

use super::engine::{BACKLOG, Engine};
use super::memory::Memory;
use super::naming::disabled_by;
use super::order::Stage;
use super::pass::{Pass, Stop, View, Wishes};
use super::plan::chart_of;
use super::record::Record;
use super::world::Orders;
use crate::board::Report;
use crate::cluster::MANAGER;
use crate::drift::Guard;
use crate::queue::{Backoff, Priority, Turn};
use crate::source::RelPath;
use crate::store::Table;
use crate::subject::Subject;

/// For a pass that could not read or write its Addon.
const RETRY: Backoff = Backoff { first: Duration::from_millis(100), limit: Duration::from_secs(8) };
/// A pass that takes longer gives up its place in the lane, so that slow files hold up no others.
const SLOW_PASS: Duration = Duration::from_secs(2);
/// At shutdown. Lets a replacement finish; anything longer resumes at the next start.
const LAST_MOMENT: Duration = Duration::from_secs(3);

impl Engine {
    /// Runs up to `width` passes at once, for keys of priority `lowest` or better.
    pub async fn lane(self: Arc<Self>, lowest: Priority, width: usize) {
        let places = Arc::new(Semaphore::new(width));
        while let Ok(place) = places.clone().acquire_owned().await {
            self.await_ready().await;
            let turn = self.queue.next_down_to(lowest).await;
            if !self.is_ready() {
                self.queue.add_as(turn.key.clone(), turn.priority);
                continue;
            }
            let engine = self.clone();
            self.context.tasks.spawn(async move {
                let give_up = async {
                    tokio::time::timeout(SLOW_PASS, engine.context.shutdown.cancelled()).await.ok();
                    drop(place);
                    engine.context.shutdown.cancelled().await;
                    tokio::time::sleep(LAST_MOMENT).await;
                };
                tokio::select! {
                    done = AssertUnwindSafe(Box::pin(engine.take_turn(&turn))).catch_unwind() => if done.is_err() {
                        error!(file = %turn.key, "a bug in manifestd stopped the work on {}; retrying", turn.key);
                        engine.queue.retry(turn.key.clone(), RETRY);
                    },
                    () = give_up => {}
                }
            });
        }
    }

    /// Nothing is decided on Addons from before a reconnect, or while other nodes may take this one for dead.
    pub fn is_ready(&self) -> bool {
        let link = self.context.cluster.link();
        link.outage.is_none() && *self.listed.borrow() == link.epoch && self.context.presence.term().is_some()
    }

    async fn await_ready(&self) {
        while !self.is_ready() {
            let epoch = self.context.cluster.connected_after(0).await.epoch;
            self.listed.subscribe().wait_for(|listed| *listed >= epoch).await.ok();
            self.context.presence.await_term().await;
        }
    }

    async fn take_turn(&self, turn: &Turn<RelPath>) {
        let path = &turn.key;
        let Some((view, record)) = self.begin(path, turn.priority) else {
            return self.order.tried(path, Stage::Webhooks);
        };
        if self.queue.depth() > BACKLOG {
            self.context.events.yield_to_backlog();
        }
        let name = record.name.clone();
        let mut memory = self.memory_for(&view);
        let mut wishes = Wishes::default();
        let span = info_span!("addon", addon = %name, file = %path);
        let result = Pass::run(self, &view, record, &mut memory, &mut wishes).instrument(span).await;
        if !matches!(result, Err(Stop::Overtaken | Stop::Intending)) {
            self.order.tried(path, Stage::Webhooks);
        }
        if let Some(when) = wishes.again_at.into_iter().chain(wishes.retry_at).min() {
            self.queue.add_after(path.clone(), when.saturating_duration_since(Instant::now()));
        }
        match &result {
            Ok(_) => self.queue.reset_backoff(path),
            Err(Stop::Undecided | Stop::Intending) => {}
            Err(Stop::Deferred) => self.queue.add_as(path.clone(), Priority::Idle),
            Err(Stop::Overtaken) => {
                self.queue.retry(path.clone(), Backoff { first: Duration::from_millis(2), ..RETRY });
            }
            Err(Stop::Request(error)) => {
                wishes.retry_at = Some(Instant::now() + self.queue.retry(path.clone(), RETRY));
                let said = crate::digest::Digest::of(error.to_string());
                if std::mem::replace(&mut memory.said, said) != said
                    && self.context.cluster.link().outage.is_none()
                {
                    warn!(addon = %name, file = %path, "cannot update the Addon {name}; retrying: {error}");
                }
            }
        }
        self.end(&view, &name, result, wishes, memory);
    }

    fn begin(&self, path: &RelPath, priority: Priority) -> Option<(View, Arc<Record>)> {
        let mut world = self.world.lock();
        self.name(&mut world, std::slice::from_ref(path));
        let (directory, record) = (world.directory.clone(), world.record(path).cloned());
        let place = world.places.get_mut(path)?;
        let disabled =
            disabled_by(&self.context.settings.disable, path, place.name.as_deref().unwrap_or_default());
        if disabled.is_none() && directory.skipped_by(path).is_none() {
            self.log_findings(path, place);
        }
        let Some(name) = &place.name else {
            world.forget(path);
            return None;
        };
        let record = record.unwrap_or_else(|| Arc::new(Record::new(name, path)));
        let view = View {
            path: path.clone(),
            file: place.file.clone(),
            directory,
            revision: place.revision,
            changed: *place.changed.get_or_insert_with(Instant::now),
            arrived_later: place.arrived_later,
            doubt: place.doubt.clone(),
            orders: std::mem::take(&mut place.orders),
            is_bulk: priority == Priority::Bulk,
        };
        Some((view, record))
    }

    fn memory_for(&self, view: &View) -> Memory {
        let known = self.memories.lock().remove(&view.path);
        let mut memory = known.unwrap_or_else(|| {
            let (queue, path) = (self.queue.clone(), view.path.clone());
            let guard = Guard::new(&self.context.watches, MANAGER, move || queue.add(path.clone()));
            Memory::new(guard, self.remembered.lock().remove(&view.path).unwrap_or_default())
        });
        if std::mem::replace(&mut memory.epoch, *self.listed.borrow()) != memory.epoch {
            memory.unsaved.clear();
        }
        if view.orders.retry {
            memory
                .troubles
                .values_mut()
                .for_each(|trouble| (trouble.attempts, trouble.retry_at) = (0, Instant::now()));
        }
        if view.orders.verify {
            memory.seen_before.clear();
            memory.guard.doubt_all();
        }
        memory
    }

    fn end(
        &self,
        view: &View,
        name: &str,
        result: Result<Option<Report>, Stop>,
        wishes: Wishes,
        memory: Memory,
    ) {
        let (path, board, subject) = (&view.path, &self.context.board, Subject::Addon(name.into()));
        if wishes.waits_on_others {
            self.waiting.lock().insert(path.clone())
        } else {
            self.waiting.lock().remove(path)
        };
        let mut world = self.world.lock();
        let Some(place) = world.places.get_mut(path) else { return };
        let is_current = place.revision == view.revision;
        if is_current && matches!(result, Ok(None)) {
            world.forget(path);
            board.remove(&subject);
            return self.context.store.remove(Table::Addons, path.as_str().into());
        }
        self.memories.lock().insert(path.clone(), memory);
        place.needs = wishes.needs;
        if result.is_err() {
            let Orders { take, prune, .. } = view.orders;
            place.orders.take |= take;
            place.orders.prune |= prune;
        }
        if place.name.as_deref() != Some(name) {
            // Another node's Addon had a better right to the name, or this file has an Addon under another.
            if world.path_named(name).is_none() {
                board.remove(&subject);
            }
            return self.touch(&mut world, path, Priority::Normal);
        }
        let report = match result {
            Ok(Some(report)) if is_current => {
                place.settled_revision = view.revision;
                report
            }
            Err(Stop::Request(error)) if is_current => {
                let message = crate::text::brief(&format!("cannot update the Addon: {error}"), 600);
                Report { name: name.into(), reason: "Applying".into(), message, ..Report::default() }
            }
            _ => return,
        };
        let objects = view.file.iter().flat_map(|file| &file.manifest).flat_map(|manifest| &manifest.objects);
        let next_retry = wishes.retry_at.and_then(|when| {
            jiff::Timestamp::now().checked_add(when.saturating_duration_since(Instant::now())).ok()
        });
        let charts = objects.filter_map(chart_of).map(|chart| chart.to_string()).collect();
        board.publish(Report { file: Some(path.to_string()), charts, next_retry, ..report });
    }
}
