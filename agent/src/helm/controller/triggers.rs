//! The loops that bring news to the chart controller. Each only puts charts on the queue.

use std::collections::HashSet;

use futures::StreamExt;
use serde_json::Value;
use tokio::sync::broadcast::error::RecvError;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{Charts, Key, Known, charts, claim, configs};
use crate::board::Kind;
use crate::cluster::{Change, Filter, fields};
use crate::subject::Subject;

impl Charts {
    pub(super) async fn watch_charts(self) {
        let context = &self.0.context;
        context.crds.installed().await;
        let mut changes = context.cluster.watch(charts(), Filter::metadata());
        // Passes wait for the end of a listing, as claims depend on all charts.
        let mut listed: Option<HashSet<Key>> = None;
        while let Some(change) = changes.next().await {
            match change {
                Change::Listing => listed = Some(HashSet::new()),
                Change::Present(chart) => {
                    let (key, news) = (Key::of(&chart), self.remember(&chart));
                    match &mut listed {
                        Some(listed) => drop(listed.insert(key)),
                        None if news => self.recheck_all(),
                        None => self.touch(&key),
                    }
                }
                Change::Deleted(chart) => self.forget(&Key::of(&chart)),
                Change::Listed => {
                    let present = listed.take().unwrap_or_default();
                    let gone: Vec<_> =
                        self.0.known.lock().keys().filter(|key| !present.contains(key)).cloned().collect();
                    gone.iter().for_each(|key| self.forget(key));
                    self.recheck_all();
                    context.board.set_listed(Kind::HelmChart);
                }
                Change::Broken => {}
            }
        }
    }

    /// Says whether helm-controller let go of the chart, which may free others.
    fn remember(&self, chart: &Value) -> bool {
        let held = fields::annotation(chart, claim::MANAGED_BY) == Some(claim::HELM_CONTROLLER);
        let mut known = self.0.known.lock();
        let known = known.entry(Key::of(chart)).or_insert_with(|| Known {
            first_seen: Instant::now(),
            held_by_helm_controller: held,
            touched: false,
            retry_now: false,
            deleted: CancellationToken::new(),
            memo: None,
        });
        if fields::is_terminating(chart) {
            known.deleted.cancel();
        } else if known.deleted.is_cancelled() {
            known.deleted = CancellationToken::new();
        }
        std::mem::replace(&mut known.held_by_helm_controller, held) && !held && !self.0.context.settings.adopt
    }

    fn forget(&self, key: &Key) {
        let forgotten = self.0.known.lock().remove(key);
        self.0.context.board.remove(&key.subject());
        // The pass finds nothing, and stops the chart's watches.
        self.0.queue.add(key.clone());
        if forgotten.is_some_and(|known| known.held_by_helm_controller) {
            self.recheck_all();
        }
        self.namesakes(key).iter().for_each(|other| self.touch(other));
    }

    pub(super) async fn watch_configs(self) {
        self.0.context.crds.installed().await;
        let mut changes = self.0.context.cluster.watch(configs(), Filter::metadata());
        while let Some(change) = changes.next().await {
            match change {
                Change::Present(config) | Change::Deleted(config) => self.touch(&Key::of(&config)),
                Change::Listed => self.recheck_all(),
                Change::Listing | Change::Broken => {}
            }
        }
    }

    /// Turns changes of leadership, dependencies and the API surface into passes.
    pub(super) async fn watch_agent(self) {
        let context = &self.0.context;
        let terms = async {
            loop {
                let term = context.leadership.await_term().await;
                self.recheck_all();
                term.cancelled().await;
                self.recheck_all();
            }
        };
        let leaders = async {
            let (mut changes, mut leader) = (context.peers.changes(), None);
            while changes.changed().await.is_ok() {
                if std::mem::replace(&mut leader, context.peers.helm_leader()) != leader {
                    self.recheck_all();
                }
            }
        };
        let dependencies = async {
            let mut wakeups = context.board.wakeups();
            loop {
                match wakeups.recv().await {
                    Ok(Subject::Chart { namespace, name }) => self.touch(&Key { namespace, name }),
                    Ok(Subject::Addon(_)) => {}
                    Err(RecvError::Lagged(_)) => self.recheck_all(),
                    Err(RecvError::Closed) => break,
                }
            }
        };
        let surface = async {
            let mut changes = context.surface.changes();
            while !matches!(changes.recv().await, Err(RecvError::Closed)) {
                let mut known = self.0.known.lock();
                let woken = known
                    .iter_mut()
                    .filter_map(|(key, k)| k.memo.as_mut()?.surface_changed().then(|| key.clone()));
                let woken: Vec<_> = woken.collect();
                drop(known);
                woken.iter().for_each(|key| self.touch(key));
            }
        };
        tokio::join!(terms, leaders, dependencies, surface);
    }
}
