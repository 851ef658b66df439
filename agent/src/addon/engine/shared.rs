//! The state that outlives a pass, and how news from the layers enters it.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::addon::site_record::SiteRecord;
use crate::addon::state::addon_state::{AddonState, StoredAddon};
use crate::addon::state::catalog::Catalog;
use crate::addon::state::registry::Registry;
use crate::addon::state::this_node::ThisNode;
use crate::context::Context;
use crate::manifest::{ObjectId, RelPath};
use crate::objects::drift::DriftTracker;
use crate::ownership::Listing;
use crate::runtime::{Priority, Topic};
use crate::site::desired::History;
use crate::site::desired::{self, Condition, File, Update};
use crate::site::source::{LayerId, Layout};
use crate::status::Kind;
use crate::store::Table;

const EARLY_DOUBTS: usize = 32;
const PASSED_OVER: usize = 8;

/// The last edit of an object before it is applied. The chart controller readies its own kinds with it.
pub type PrepareForApply = fn(&ObjectId, &mut serde_json::Value, &Context);

pub struct Engine {
    pub prepare_for_apply: PrepareForApply,
    pub context: Context,
    /// Locked before the catalog, which it delivers to.
    pub stage: desired::Stage,
    pub history: Arc<History>,
    pub here: ThisNode,
    pub registry: Registry,
    /// Held while the site as a whole is changed. Locked before the stage.
    pub site_turn: Mutex<()>,
    pub addon_states: Mutex<HashMap<RelPath, Box<(DriftTracker, AddonState)>>>,
    /// From the store, for addons that have had no pass yet.
    pub stored_addons: Mutex<HashMap<RelPath, StoredAddon>>,
}

impl Engine {
    /// Blocks while it reads the store.
    pub fn new(context: Context, stage: desired::Stage, prepare_for_apply: PrepareForApply) -> Self {
        let history = stage.history();
        let stored_addons = Mutex::new(StoredAddon::load_all(&*context.store));
        let here = ThisNode {
            settings: context.settings.clone(),
            peers: context.peers.clone(),
            presence: context.presence.clone(),
            global_suspend: context.global_suspend.clone(),
        };
        let registry = Registry::new(
            here.clone(),
            context.objects.clone(),
            context.board.clone(),
            context.queue.clone(),
            context.source.quiet.clone(),
        );
        registry.catalog.lock().site = Arc::new(SiteRecord::load(&*context.store));
        Self {
            site_turn: Mutex::default(),
            prepare_for_apply,
            context,
            stage,
            history: Arc::new(history),
            here,
            registry,
            addon_states: Mutex::default(),
            stored_addons,
        }
    }

    /// News from the layers.
    pub fn deliver(&self, Update { files, layout, disabling, .. }: Update) {
        let mut catalog = self.registry.catalog.lock();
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
        if catalog.disabling != disabling {
            let me = self.here.name();
            let standing = |catalog: &Catalog, path: &RelPath| {
                (catalog.disabled_by(path, me).map(String::from), catalog.disabling_pin(path, me))
            };
            let before: Vec<_> =
                catalog.slots.keys().map(|path| (path.clone(), standing(&catalog, path))).collect();
            catalog.disabling = disabling;
            let concerned = before.into_iter().filter(|(path, before)| *before != standing(&catalog, path));
            changed.extend(concerned.map(|(path, _)| (path, Priority::Background)));
        }
        let mut foundations = Vec::new();
        for (path, file) in files {
            let revision = file
                .as_ref()
                .filter(|it| it.condition == Condition::Good)
                .and_then(|it| it.revision.as_ref());
            let has_foundations =
                revision.is_some_and(|it| self.registry.untried.lock().announce(&path, &it.objects));
            self.note_orphans(&mut catalog, &path, file.as_ref());
            let slot = catalog.slots.entry(path.clone()).or_default();
            if slot.file.is_none() {
                slot.arrived_later = is_member;
            }
            if file.is_some() {
                slot.doubt = None;
            }
            let checksum = |file: &Option<File>| Some(file.as_ref()?.revision.as_ref()?.checksum.clone());
            if checksum(&slot.file) != checksum(&file) {
                slot.is_overtaken = false;
                slot.passed_over.extend(checksum(&slot.file));
                slot.passed_over.drain(..slot.passed_over.len().saturating_sub(PASSED_OVER));
            }
            slot.is_unguarded = file.as_ref().is_some_and(|file| file.is_gone_back);
            slot.file = file;
            if has_foundations {
                foundations.push((path, Priority::Fresh));
            } else {
                changed.push((path, Priority::Fresh));
            }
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
                self.registry.touch(&mut catalog, &path, priority);
            }
        }
    }

    fn note_orphans(&self, catalog: &mut Catalog, path: &RelPath, file: Option<&File>) {
        let findings = file.into_iter().flat_map(|file| file.findings.iter());
        let orphans: Vec<_> = findings.filter(|it| it.is_orphaned()).map(|it| it.patch.clone()).collect();
        if catalog.orphans.remove(path).is_some() {
            self.context.queue.notify(Topic::Claims);
        }
        if !orphans.is_empty() {
            catalog.orphans.insert(path.clone(), orphans);
        }
    }

    pub fn name(&self, catalog: &mut Catalog, paths: &[RelPath]) {
        let stored_addons = self.stored_addons.lock();
        catalog.assign_names(paths, |path| {
            stored_addons.get(path).map(|it| it.name.clone()).filter(|name| !name.is_empty())
        });
        self.context.objects.index().foreign_addons = catalog.foreign_addons();
    }

    /// The Addons are all known, for the first time or after a reconnect.
    pub fn all_listed(&self, epoch: u64, verify: bool) {
        let mut catalog = self.registry.catalog.lock();
        let is_first = std::mem::replace(&mut catalog.listed_in, epoch) == 0;
        let paths: Vec<_> = catalog.slots.keys().cloned().collect();
        self.name(&mut catalog, &paths);
        for directory in std::mem::take(&mut catalog.early_doubts) {
            catalog.latch_doubts(&directory);
        }
        for path in &paths {
            if let Some(slot) = catalog.slots.get_mut(path) {
                slot.changed = Some(Instant::now());
                // What has won while this node was away may be older than its own change.
                slot.is_overtaken = false;
                slot.orders.verify |= verify;
            }
            let priority = if self.registry.untried.lock().has_foundations(path) {
                Priority::Fresh
            } else {
                Priority::Background
            };
            self.context.queue.retry_now(path, priority);
            self.registry.touch(&mut catalog, path, priority);
        }
        for (path, _) in self.stored_addons.lock().extract_if(|path, _| !catalog.slots.contains_key(path)) {
            self.context.store.remove(Table::Addons, path.as_str().into());
        }
        if is_first {
            catalog.idle_disables(self.here.name()).iter().for_each(|remark| tracing::info!("{remark}"));
        }
        self.history.keep_only(catalog.slots.values().filter_map(|slot| slot.name.as_ref()));
        self.context.objects.update_index(|index| index.set_listed(Listing::Addons, true));
        self.context.board.set_listed(Kind::Addon);
    }
}
