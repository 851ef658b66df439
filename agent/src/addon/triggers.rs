//! The loops that bring news from the cluster to the engine. Each only puts paths on the queue.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use serde_json::Value;
use tokio::sync::broadcast::error::RecvError;

use super::engine::Engine;
use super::record::addons;
use super::registry;
use crate::cluster::{Change, Filter, SYSTEM_NAMESPACE, Server, fields};
use crate::subject::Subject;

impl Engine {
    pub async fn follow_addons(self: Arc<Self>) {
        // An Addon seen before its file would be taken for one without a file.
        if !self.source().catch_up().await {
            return;
        }
        let cluster = &self.context.cluster;
        self.context.crds.installed().await;
        let (namespace, expected) = (Some(SYSTEM_NAMESPACE.into()), self.world.lock().places.len());
        let mut changes = cluster.watch(addons(), Filter { namespace, expected, ..Filter::default() });
        let (mut link, mut server, mut is_listing) = (cluster.link(), None::<Server>, false);
        while let Some(change) = changes.next().await {
            match change {
                Change::Listing => {
                    (link, is_listing) = (cluster.link(), true);
                    self.world.lock().written.clear();
                }
                Change::Present(addon) => self.note_addon(&addon, is_listing).await,
                Change::Deleted(addon) => {
                    let stored = self
                        .world
                        .lock()
                        .records
                        .get(fields::name(&addon))
                        .and_then(|record| record.stored.clone());
                    if stored.is_some_and(|stored| stored.uid == fields::uid(&addon)) {
                        self.record_deleted(fields::name(&addon));
                    }
                }
                Change::Listed => {
                    is_listing = false;
                    let has_reconnected = *self.listed.borrow() != link.epoch;
                    for name in self.unlisted() {
                        // After a reconnect this may be an older or another cluster, where the record means nothing.
                        if has_reconnected {
                            self.set_record(&name, None, None)
                        } else {
                            self.record_deleted(&name)
                        }
                    }
                    if has_reconnected {
                        self.recover_intents().await;
                        let is_other_server =
                            server.replace(link.server.clone()).is_some_and(|before| before != link.server);
                        self.all_listed(link.epoch, is_other_server);
                    }
                }
                Change::Broken => {}
            }
        }
    }

    fn unlisted(&self) -> Vec<String> {
        let world = self.world.lock();
        world.records.keys().filter(|name| !world.written.contains(*name)).cloned().collect()
    }

    async fn note_addon(&self, addon: &Value, is_listing: bool) {
        let (name, version) = (fields::name(addon), fields::version(addon));
        let is_known = || {
            let mut world = self.world.lock();
            // A listing is believed even if it goes back in time, unless this node wrote since it began.
            let may_be_restored = is_listing && world.written.insert(name.into());
            let stored = world.records.get(name).and_then(|record| record.stored.as_ref());
            stored.is_some_and(|stored| {
                if may_be_restored {
                    stored.version == version && stored.uid == fields::uid(addon)
                } else {
                    stored.is_at_least(version)
                }
            })
        };
        if is_known() {
            return;
        }
        let record = loop {
            match registry::load(&self.context.cluster, addon).await {
                Ok(record) => break record,
                Err(_) => tokio::time::sleep(Duration::from_secs(1)).await,
            }
        };
        if is_listing || !is_known() {
            self.set_record(name, Some(Arc::new(record)), None);
        }
    }

    pub async fn follow_peers(self: Arc<Self>) {
        let mut changes = self.context.peers.changes();
        while changes.changed().await.is_ok() {
            let world = self.world.lock();
            for ledger in world.records.values().filter_map(|record| record.ledger()) {
                if ledger.copies.nodes.keys().any(|node| *node != self.context.settings.node_name) {
                    self.queue.add(ledger.path.clone());
                }
            }
            self.waiting.lock().iter().for_each(|path| self.queue.add(path.clone()));
        }
    }

    pub async fn follow_surface(self: Arc<Self>) {
        let mut changes = self.context.surface.changes();
        loop {
            match changes.recv().await {
                Ok(need) => self.retry_where(|place| place.needs.contains(&need)),
                Err(RecvError::Lagged(_)) => self.retry_where(|place| !place.needs.is_empty()),
                Err(RecvError::Closed) => return,
            }
        }
    }

    pub async fn follow_dependencies(self: Arc<Self>) {
        let mut wakeups = self.context.board.wakeups();
        loop {
            match wakeups.recv().await {
                Ok(Subject::Addon(name)) => self
                    .world
                    .lock()
                    .path_named(&name)
                    .into_iter()
                    .for_each(|path| self.queue.add(path.clone())),
                Ok(Subject::Chart { .. }) => {}
                Err(RecvError::Lagged(_)) => self.retry_where(|_| true),
                Err(RecvError::Closed) => return,
            }
        }
    }
}
