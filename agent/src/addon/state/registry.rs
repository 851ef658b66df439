//! Keeps the catalog current, and tells the index, the board and the queue of each change to it.

use std::sync::Arc;

use parking_lot::Mutex;

use super::catalog::{Catalog, Orders};
use super::claims::claims;
use super::order::Untried;
use super::this_node::ThisNode;
use crate::addon::record::{Origin, Record};
use crate::manifest::RelPath;
use crate::objects::{Objects, Stage};
use crate::runtime::{Priority, Queue, Quiet, StatusReason, Topic};
use crate::site::desired::Condition;
use crate::status::{Board, Report, State};
use crate::subject::Subject;

pub struct Registry {
    /// Locked before the index of objects, where both are needed. So is `untried`.
    pub catalog: Mutex<Catalog>,
    pub untried: Mutex<Untried>,
    here: ThisNode,
    objects: Objects,
    board: Board,
    queue: Queue,
    quiet: Quiet,
}

impl Registry {
    pub fn new(here: ThisNode, objects: Objects, board: Board, queue: Queue, quiet: Quiet) -> Self {
        Self { catalog: Mutex::default(), untried: Mutex::default(), here, objects, board, queue, quiet }
    }

    /// Asked before each write, since a pass over a large file can outlast this node's right to it.
    pub fn is_in_charge_of(&self, addon: &str) -> bool {
        let me = Some(&self.here.settings.node_name);
        let drives = |record: &Arc<Record>| {
            !self.here.is_suspended(record)
                && record.ledger().is_some_and(|ledger| ledger.copies.driver.as_ref() == me)
        };
        self.here.presence.term().is_some() && self.catalog.lock().records.get(addon).is_some_and(drives)
    }

    /// Tells the index what `path` wants and holds now.
    pub fn publish_claims(&self, catalog: &Catalog, path: &RelPath) {
        let ThisNode { settings, peers, .. } = &self.here;
        if catalog.listed_in > 0 {
            let is_suspended = catalog.record(path).is_some_and(|record| self.here.is_suspended(record));
            self.objects.claim(
                &path.into(),
                claims(catalog, path, settings, is_suspended, |node| peers.liveness(node)),
            );
        }
    }

    /// Queues a pass, and shows the addon as unsettled until that pass has ended.
    pub fn touch(&self, catalog: &mut Catalog, path: &RelPath, priority: Priority) {
        let Some(slot) = catalog.slots.get_mut(path) else { return };
        slot.revision += 1;
        if let Some(name) = slot.name.clone() {
            let last = self.board.get(&Subject::Addon(name.clone())).unwrap_or_default();
            let layer = slot.file.as_ref().map(|file| file.layer.id.kind()).or(last.layer);
            let report = Report { name, file: Some(path.to_string()), layer, ..last };
            // An addon that is set aside affects no exit code, not even for a moment.
            self.board.publish(if self.stays_aside(catalog, path, &report) {
                Report { busy: true, ..report }
            } else {
                let reason = StatusReason::Applying;
                let message = "being checked".into();
                Report {
                    state: State::Pending,
                    reason,
                    message,
                    since: None,
                    permanent: false,
                    busy: true,
                    ..report
                }
            });
        }
        self.publish_claims(catalog, path);
        self.queue.add(path, priority);
    }

    /// Queues a pass for an operator's order. What has failed is retried at once.
    pub fn command(&self, path: &RelPath, order: impl FnOnce(&mut Orders)) {
        let mut catalog = self.catalog.lock();
        if let Some(slot) = catalog.slots.get_mut(path) {
            order(&mut slot.orders);
        }
        self.queue.retry_now(path, Priority::Fresh);
        self.touch(&mut catalog, path, Priority::Fresh);
    }

    pub fn tried_before(&self, path: &RelPath, stage: Stage) {
        if self.untried.lock().tried_before(path, stage) {
            self.queue.notify(Topic::Order);
        }
    }

    /// News of an Addon. `writer` is the path whose own pass wrote it, and needs no other.
    pub fn set_record(&self, name: &str, record: Option<Arc<Record>>, writer: Option<&RelPath>) {
        let mut catalog = self.catalog.lock();
        let known = catalog.records.get(name);
        // The watch can bring a later write before the answer to ours is handled.
        if let Some((known, ours)) =
            known.and_then(|it| it.stored.as_ref()).zip(record.as_ref().and_then(|it| it.stored.as_ref()))
            && writer.is_some()
            && known.uid == ours.uid
            && !ours.is_at_least(&known.version)
        {
            return;
        }
        // A deploy on another server counts like one here.
        let others = |record: Option<&Arc<Record>>| {
            let copies = record.and_then(|it| it.ledger()).into_iter().flat_map(|it| &it.copies.nodes);
            let others = copies.filter(|(node, _)| **node != self.here.settings.node_name);
            others
                .map(|(node, copy)| (node.clone(), copy.stance, copy.checksum.clone(), copy.broken))
                .collect::<Vec<_>>()
        };
        if let before = others(known)
            && catalog.listed_in > 0
            && others(record.as_ref()).iter().any(|copy| !before.contains(copy))
        {
            self.quiet.disturb();
        }
        let winner = |record: Option<&Arc<Record>>| record?.ledger()?.copies.winner.clone();
        let has_new_winner =
            writer.is_none() && winner(record.as_ref()).is_some_and(|it| Some(it) != winner(known));
        if known.zip(record.as_ref()).is_some_and(|(known, new)| self.frees_a_name(known, new)) {
            self.quiet.disturb();
        }
        if record.is_some() {
            catalog.written.insert(name.into())
        } else {
            catalog.written.remove(name)
        };
        let concerned = catalog.set_record(name, record);
        for name in std::mem::take(&mut catalog.given_up)
            .into_iter()
            .filter(|name| catalog.path_named(name).is_none())
        {
            self.board.remove(&Subject::Addon(name));
        }
        for path in concerned {
            if has_new_winner && let Some(slot) = catalog.slots.get_mut(&path) {
                slot.is_overtaken = true;
            }
            self.publish_claims(&catalog, &path);
            if Some(&path) != writer && catalog.listed_in > 0 {
                self.queue.add(&path, Priority::Background);
            }
        }
        self.objects.index().foreign_addons = catalog.foreign_addons();
    }

    /// Whether a broken file on another server has been edited, and no longer holds something. It has no checksum to
    /// show that.
    fn frees_a_name(&self, known: &Record, new: &Record) -> bool {
        let Some((known, new)) = known.ledger().zip(new.ledger()) else { return false };
        new.copies.nodes.iter().any(|(node, copy)| {
            let held_more =
                known.copies.nodes.get(node).is_some_and(|before| !before.holds.is_subset(&copy.holds));
            node != self.here.name() && copy.broken && held_more
        })
    }

    /// Keeps what a deleted Addon said, so that it can come back whole if its file is still there.
    pub fn record_deleted(&self, name: &str) {
        let catalog = self.catalog.lock();
        let Some(known) = catalog.records.get(name).filter(|known| known.stored.is_some()) else { return };
        let mut remains = Record { stored: None, ..Record::clone(known) };
        let is_kept = catalog.path_named(name).is_some() && remains.ledger().is_some();
        // The objects of another controller's Addon are free now.
        let is_foreign = matches!(remains.origin, Origin::Foreign { .. });
        let ledgers = catalog.records.values().filter(|_| is_foreign).filter_map(|record| record.ledger());
        let unapplied = ledgers.filter(|ledger| ledger.objects.0.values().any(|entry| entry.pending));
        let unapplied: Vec<_> = unapplied.map(|ledger| ledger.path.clone()).collect();
        drop(catalog);
        if let Origin::Ours(ledger) = &mut remains.origin {
            ledger.shards.clear();
        }
        self.set_record(name, is_kept.then(|| remains.into()), None);
        unapplied.iter().for_each(|path| self.command(path, |_| {}));
    }

    /// Whether what set the addon aside in its `last` report still holds.
    fn stays_aside(&self, catalog: &Catalog, path: &RelPath, last: &Report) -> bool {
        match last.state {
            State::Suspended => catalog.record(path).is_some_and(|record| self.here.is_suspended(record)),
            State::Skipped => catalog.layout.skipped_by(path).is_some(),
            State::NoFile => catalog.file(path).is_none_or(|file| file.condition == Condition::Empty),
            State::Disabled => catalog.disabled_by(path, self.here.name()).is_some(),
            State::Ready | State::Pending | State::Failed | State::Superseded | State::Unmanaged => false,
        }
    }
}
