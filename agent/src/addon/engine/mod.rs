//! The state that all passes share, and the one way in for each kind of news.

pub mod catalog;
pub mod claims;
pub mod pins;
pub mod triggers;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

use self::catalog::{Catalog, Orders};
use self::claims::claims;
use super::apply::order::Untried;
use super::history::History;
use super::pass::state::{AddonState, StoredAddon};
use super::record::{Origin, Record};
use crate::context::Context;
use crate::manifest::{ObjectId, RelPath};
use crate::objects::Stage;
use crate::objects::drift::DriftTracker;
use crate::ownership::Listing;
use crate::runtime::{Priority, StatusReason, Topic};
use crate::site::desired::{self, Condition, File, Update};
use crate::site::source::{LayerId, Layout};
use crate::status::{Kind, Report, State};
use crate::store::Table;
use crate::subject::Subject;

const EARLY_DOUBTS: usize = 32;

/// The last edit of an object before it is applied. The chart controller readies its own kinds with it.
pub type PrepareForApply = fn(&ObjectId, &mut serde_json::Value, &Context);

pub struct Engine {
    pub prepare_for_apply: PrepareForApply,
    pub context: Context,
    /// Locked before the catalog, which it delivers to.
    pub stage: desired::Stage,
    pub history: History,
    /// Locked before the index of objects, where both are needed. So is `untried`.
    pub catalog: Mutex<Catalog>,
    pub untried: Mutex<Untried>,
    pub addon_states: Mutex<HashMap<RelPath, Box<(DriftTracker, AddonState)>>>,
    /// From the store, for addons that have had no pass yet.
    pub stored_addons: Mutex<HashMap<RelPath, StoredAddon>>,
}

impl Engine {
    /// Blocks while it reads the store.
    pub fn new(context: Context, stage: desired::Stage, prepare_for_apply: PrepareForApply) -> Self {
        let history =
            History::open(context.settings.machine.clone(), context.settings.state_dir.join("history"));
        let stored_addons = Mutex::new(StoredAddon::load_all(&*context.store));
        Self {
            prepare_for_apply,
            context,
            stage,
            history,
            catalog: Mutex::default(),
            untried: Mutex::default(),
            addon_states: Mutex::default(),
            stored_addons,
        }
    }

    pub fn is_suspended(&self, record: &Record) -> bool {
        record.suspended.is_some() || self.context.global_suspend.terms().is_some()
    }

    /// Asked before each write, since a pass over a large file can outlast this node's right to it.
    pub fn is_in_charge_of(&self, addon: &str) -> bool {
        let me = Some(&self.context.settings.node_name);
        let drives = |record: &Arc<Record>| {
            !self.is_suspended(record)
                && record.ledger().is_some_and(|ledger| ledger.copies.driver.as_ref() == me)
        };
        self.context.presence.term().is_some() && self.catalog.lock().records.get(addon).is_some_and(drives)
    }

    /// News from the layers.
    pub fn deliver(&self, Update { files, layout }: Update) {
        let mut catalog = self.catalog.lock();
        let is_member = catalog.listed_in > 0;
        let before = std::mem::replace(&mut catalog.layout, layout.clone());
        let directory = layout.directory(&LayerId::Operator).cloned().unwrap_or_default();
        let mut changed = Vec::new();
        if before != layout {
            let standing = |layout: &Layout, path| {
                let trust =
                    layout.0.iter().map(|(layer, it)| (layout.doubt(&layer.id, path, None), it.device(path)));
                (layout.skipped_by(path).is_some(), layout.server_skips(path), trust.collect::<Vec<_>>())
            };
            let concerned =
                catalog.slots.keys().filter(|path| standing(&before, path) != standing(&layout, path));
            changed.extend(concerned.map(|path| (path.clone(), Priority::Background)));
        }
        let mut foundations = Vec::new();
        for (path, file) in files {
            let revision = file
                .as_ref()
                .filter(|it| it.condition == Condition::Good)
                .and_then(|it| it.revision.as_ref());
            let has_foundations = revision.is_some_and(|it| self.untried.lock().announce(&path, &it.objects));
            self.note_orphans(&mut catalog, &path, file.as_ref());
            let slot = catalog.slots.entry(path.clone()).or_default();
            slot.arrived_later = if slot.file.is_none() { is_member } else { slot.arrived_later };
            slot.doubt.take_if(|_| file.is_some());
            slot.file = file;
            if has_foundations { &mut foundations } else { &mut changed }.push((path, Priority::Fresh));
        }
        // The last to be queued is the first to run.
        changed.extend(foundations);
        if !directory.is_sound() {
            catalog.latch_doubts(&directory);
            if !is_member
                && catalog.early_doubts.len() < EARLY_DOUBTS
                && !catalog.early_doubts.contains(&directory)
            {
                catalog.early_doubts.push(directory.clone());
            }
        }
        if is_member {
            let mut paths: Vec<_> = changed.iter().map(|(path, _)| path.clone()).collect();
            paths.sort();
            self.name(&mut catalog, &paths);
            for (path, priority) in changed {
                catalog.slots.entry(path.clone()).and_modify(|slot| slot.changed = Some(Instant::now()));
                self.touch(&mut catalog, &path, priority);
            }
        }
    }

    fn note_orphans(&self, catalog: &mut Catalog, path: &RelPath, file: Option<&File>) {
        let findings = file.into_iter().flat_map(|file| file.findings.iter());
        let orphans: Vec<_> = findings.filter(|it| it.is_orphaned()).map(|it| it.patch.clone()).collect();
        if catalog.orphans.remove(path).is_some() {
            self.context.queue.notify(Topic::Claims);
        }
        catalog.orphans.extend((!orphans.is_empty()).then(|| (path.clone(), orphans)));
    }

    pub fn name(&self, catalog: &mut Catalog, paths: &[RelPath]) {
        let stored_addons = self.stored_addons.lock();
        catalog.assign_names(paths, |path| {
            stored_addons.get(path).map(|it| it.name.clone()).filter(|name| !name.is_empty())
        });
        self.context.objects.index().foreign_addons = catalog.foreign_addons();
    }

    /// Tells the index what `path` wants and holds now.
    pub fn publish_claims(&self, catalog: &Catalog, path: &RelPath) {
        let Context { settings, peers, objects, .. } = &self.context;
        if catalog.listed_in > 0 {
            let is_suspended = catalog.record(path).is_some_and(|record| self.is_suspended(record));
            objects.claim(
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
            let last = self.context.board.get(&Subject::Addon(name.clone())).unwrap_or_default();
            let layer = slot.file.as_ref().map(|file| file.layer.id.kind()).or(last.layer);
            let report = Report { name, file: Some(path.to_string()), layer, ..last };
            // An addon that is set aside affects no exit code, not even for a moment.
            self.context.board.publish(if self.stays_aside(catalog, path, &report) {
                Report { busy: true, ..report }
            } else {
                let (reason, message) = (StatusReason::Applying, "being checked".into());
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
        self.context.queue.add(path, priority);
    }

    /// The operator's word: what failed is retried, too.
    pub fn command(&self, path: &RelPath, order: impl FnOnce(&mut Orders)) {
        let mut catalog = self.catalog.lock();
        if let Some(slot) = catalog.slots.get_mut(path) {
            order(&mut slot.orders);
        }
        self.context.queue.retry_now(path, Priority::Fresh);
        self.touch(&mut catalog, path, Priority::Fresh);
    }

    pub fn tried_before(&self, path: &RelPath, stage: Stage) {
        if self.untried.lock().tried_before(path, stage) {
            self.context.queue.notify(Topic::Order);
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
            let others = copies.filter(|(node, _)| **node != self.context.settings.node_name);
            others
                .map(|(node, copy)| (node.clone(), copy.stance, copy.checksum.clone(), copy.broken))
                .collect::<Vec<_>>()
        };
        if let before = others(known)
            && catalog.listed_in > 0
            && others(record.as_ref()).iter().any(|copy| !before.contains(copy))
        {
            self.context.source.quiet.disturb();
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
            self.context.board.remove(&Subject::Addon(name));
        }
        for path in concerned {
            self.publish_claims(&catalog, &path);
            if Some(&path) != writer && catalog.listed_in > 0 {
                self.context.queue.add(&path, Priority::Background);
            }
        }
        self.context.objects.index().foreign_addons = catalog.foreign_addons();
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

    /// The Addons are all known, for the first time or after a reconnect.
    pub fn all_listed(&self, epoch: u64, verify: bool) {
        let mut catalog = self.catalog.lock();
        let is_first = std::mem::replace(&mut catalog.listed_in, epoch) == 0;
        let paths: Vec<_> = catalog.slots.keys().cloned().collect();
        self.name(&mut catalog, &paths);
        for directory in std::mem::take(&mut catalog.early_doubts) {
            catalog.latch_doubts(&directory);
        }
        for path in &paths {
            if let Some(slot) = catalog.slots.get_mut(path) {
                (slot.changed, slot.orders.verify) = (Some(Instant::now()), slot.orders.verify || verify);
            }
            let priority = if self.untried.lock().has_foundations(path) {
                Priority::Fresh
            } else {
                Priority::Background
            };
            self.context.queue.retry_now(path, priority);
            self.touch(&mut catalog, path, priority);
        }
        for (path, _) in self.stored_addons.lock().extract_if(|path, _| !catalog.slots.contains_key(path)) {
            self.context.store.remove(Table::Addons, path.as_str().into());
        }
        if is_first {
            catalog
                .idle_disables(&self.context.settings.disable)
                .iter()
                .for_each(|remark| tracing::info!("{remark}"));
        }
        self.history.keep_only(catalog.slots.values().filter_map(|slot| slot.name.as_ref()));
        self.context.objects.update_index(|index| index.set_listed(Listing::Addons, true));
        self.context.board.set_listed(Kind::Addon);
    }

    /// Whether what set the addon aside in its `last` report still holds.
    fn stays_aside(&self, catalog: &Catalog, path: &RelPath, last: &Report) -> bool {
        match last.state {
            State::Suspended => catalog.record(path).is_some_and(|record| self.is_suspended(record)),
            State::Skipped => catalog.layout.skipped_by(path).is_some(),
            State::NoFile => catalog.file(path).is_none_or(|file| file.condition == Condition::Empty),
            State::Disabled => true,
            State::Ready | State::Pending | State::Failed | State::Superseded | State::Unmanaged => false,
        }
    }
}
