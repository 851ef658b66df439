//! One addon's file and Addon, as they were when its pass began.

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::time::Instant;

use super::catalog::{Catalog, Orders};
use super::this_node::ThisNode;
use crate::addon::earlier::Earlier;
use crate::addon::record::{Ledger, Record, Rollback};
use crate::addon::site_record::SiteRecord;
use crate::manifest::{RelPath, kinds};
use crate::nodes::arbiter::{Local, REMEMBERED_DIGITS, Role};
use crate::ownership::{Order, Ordered, PruneGate, PrunePolicy, Purpose};
use crate::site::desired::{Condition, File, FileRevision};
use crate::site::source::{LayerId, Layout};

/// Recorded for a file of a lower layer. An older agent, which sees no such layer, then doubts that the file is gone.
const NO_DEVICE: u64 = u32::MAX as u64;

/// Of an order in the ledger, which has to fit in an annotation.
const MOST_STORED_NAMES: usize = 500;

pub struct View {
    pub path: RelPath,
    pub file: Option<File>,
    pub earlier: Option<Arc<Result<Earlier, String>>>,
    pub record: Arc<Record>,
    pub layout: Arc<Layout>,
    pub site: Arc<SiteRecord>,
    /// Of its place in the catalog.
    pub serial: u64,
    pub changed: Instant,
    pub arrived_later: bool,
    pub is_overtaken: bool,
    pub passed_over: Vec<String>,
    /// Why the file's absence was in doubt at some time since it was last there.
    pub doubt: Option<String>,
    /// The entry of `--disable` that covers it.
    pub disabled_by: Option<String>,
    /// Those that pass it over, as they are for a lower layer.
    pub spared_by: BTreeSet<String>,
    pub orders: Orders,
}

impl View {
    /// What to call it in a command that the operator is advised to run.
    pub fn command_name(&self) -> String {
        crate::addon::naming::in_commands(&self.record.name, &self.path)
    }

    pub fn condition(&self) -> Option<&Condition> {
        self.file.as_ref().map(|file| &file.condition)
    }

    /// Whether the file has had no change and no order since.
    pub fn is_current(&self, catalog: &Catalog) -> bool {
        catalog.slots.get(&self.path).is_some_and(|slot| slot.revision == self.serial)
    }

    pub fn has_file(&self) -> bool {
        self.condition().is_some_and(|condition| *condition != Condition::Empty)
    }

    pub fn settles_at(&self) -> Instant {
        self.file.as_ref().map_or(self.changed, |file| file.settles_at)
    }

    pub fn has_settled(&self) -> bool {
        self.settles_at() <= Instant::now()
    }

    /// What is to be applied: this node's content, or what that is rolled back to.
    pub fn in_force(&self, ledger: &Ledger, me: &str) -> Option<&FileRevision> {
        let Some(rollback) = Rollback::in_force(ledger) else { return self.revision(ledger, me) };
        let earlier = self.earlier.as_deref()?.as_ref().ok()?;
        earlier.entry.is_of(&rollback.to).then_some(&earlier.revision)
    }

    /// This node's content.
    pub fn revision(&self, ledger: &Ledger, me: &str) -> Option<&FileRevision> {
        let recorded = ledger.copies.nodes.get(me).and_then(|copy| copy.checksum.as_ref());
        // The store can be behind the cluster, and must not roll it back.
        self.file
            .as_ref()?
            .revision
            .as_deref()
            .filter(|it| !it.is_from_store || recorded == Some(&it.checksum))
    }

    /// The layer that has the file, or had it last.
    pub fn layer(&self, ledger: &Ledger, me: &str) -> LayerId {
        let recorded = || ledger.copies.nodes.get(me).map(|copy| copy.layer.clone());
        self.file.as_ref().map(|file| file.layer.id.clone()).or_else(recorded).unwrap_or_default()
    }

    /// Why what that layer shows may not be meant.
    pub fn layer_doubt(&self, ledger: &Ledger, me: &str) -> Option<String> {
        if self.condition() == Some(&Condition::Empty) {
            return Some("a full disk can leave a file empty (to empty one, leave a comment in it)".into());
        }
        let layer = self.layer(ledger, me);
        let copy = ledger.copies.nodes.get(me);
        let device = copy.and_then(|copy| copy.device).filter(|device| *device != NO_DEVICE);
        self.layout.doubt(&layer, &self.path, device)
    }

    /// Whether this node has taken the file from the server, which no longer skips it.
    pub fn is_wanted_back(&self, ledger: &Ledger, me: &str) -> bool {
        let Some(copy) = ledger.copies.nodes.get(me) else { return false };
        match &self.file {
            Some(file) => file.is_wanted_back,
            None => {
                copy.layer == LayerId::Server
                    && self.layout.doubt(&LayerId::Server, &self.path, None).is_none()
                    && !self.layout.server_skips(&self.path)
            }
        }
    }

    /// Whether another node still applies the file. The last one to lose its mark hands it back.
    pub fn is_kept_by_others(&self, ledger: &Ledger, here: &ThisNode) -> bool {
        let mut nodes = ledger.copies.wanted_by(|node| here.peers.liveness(node));
        nodes.any(|node| *node != here.settings.node_name)
    }

    /// What to record of the file's folder.
    pub fn device(&self) -> Option<u64> {
        match self.file.as_ref().map(|file| &file.layer.id) {
            Some(LayerId::Operator) | None => self.layout.directory(&LayerId::Operator)?.device(&self.path),
            Some(_) => Some(NO_DEVICE),
        }
    }

    /// For an addon that has nothing against a prune.
    pub fn policy(&self, ledger: &Ledger, purpose: Purpose) -> PrunePolicy {
        let stored = || ledger.copies.nodes.values().find_map(|copy| copy.order.clone());
        let order = self.orders.prune.clone().or_else(stored);
        let gate = if order.is_some() || self.has_settled() { PruneGate::Open } else { PruneGate::Soon };
        let is_removal = ledger.objects.0.values().all(|entry| entry.is_dropped());
        let crds = ledger.objects.0.keys().filter(|id| is_removal && id.is(kinds::CRD)).cloned().collect();
        let has_other_writers = ledger.copies.nodes.len() > 1;
        PrunePolicy { gate, order, is_removal, has_other_writers, crds, ..PrunePolicy::new(purpose) }
    }

    /// Records this node's copy in `ledger`, and says what follows from it.
    pub fn arbitrate(&self, ledger: &mut Ledger, here: &ThisNode) -> Role {
        let me = &here.settings.node_name;
        let is_wanted_back = self.is_wanted_back(ledger, me);
        // A node may have come back with the file since the order was given.
        let is_ordered = self.orders.prune.as_ref().is_some_and(Order::is_for_all)
            && !self.is_kept_by_others(ledger, here);
        let confirmed = is_ordered || self.site.prunes(ledger);
        let local = if is_wanted_back && self.is_kept_by_others(ledger, here) {
            Local::Absent { prune: false, doubt: None, confirmed: false }
        } else if self.disabled_by.is_some() {
            Local::Disabled { has_file: self.has_file() || confirmed }
        } else if self.layout.skipped_by(&self.path).is_some() {
            Local::Skipped
        } else if self.has_file() {
            Local::File {
                checksum: self.revision(ledger, me).map(|revision| revision.checksum.as_str()),
                broken: !matches!(
                    self.condition(),
                    Some(Condition::Good | Condition::Unfinished | Condition::Uncommitted(_))
                ),
                arrived_later: self.arrived_later,
                take: self.orders.take || is_wanted_back,
            }
        } else {
            let layer = self.layer(ledger, me);
            // An upgrade may empty a lower layer on its way, so doubt about that ends when it is back. Doubt about
            // an empty file ends with that file.
            if let Some(copy) = ledger.copies.nodes.get_mut(me)
                && (!layer.is_operators() || copy.empty)
            {
                copy.doubt = None;
            }
            let latched = if layer.is_operators() { self.doubt.clone() } else { None };
            Local::Absent {
                prune: self.layout.prunes_absent(&layer, &self.path, here.settings.on_file_removal)
                    || self.site.has_gone_back(&self.path, self.file.as_ref()),
                doubt: latched.or_else(|| self.layer_doubt(ledger, me)),
                confirmed,
            }
        };
        let checksum_before = ledger.copies.nodes.get(me).and_then(|copy| copy.checksum.clone());
        let role = ledger.copies.arbitrate(me, local, |node| here.peers.liveness(node));
        let (layer, revision) = (self.layer(ledger, me), self.revision(ledger, me));
        if self.file.is_some()
            && let Some(copy) = ledger.copies.nodes.get_mut(me)
        {
            let has_moved = std::mem::replace(&mut copy.layer, layer) != copy.layer;
            if has_moved || (self.has_file() && (copy.device.is_none() || self.orders.prune.is_some())) {
                copy.device = self.device();
            }
            let is_skipped = self
                .layout
                .directory(&LayerId::Operator)
                .is_some_and(|it| it.skipped_by(&self.path).is_some());
            // An upgrade of the agent alone writes no Addon.
            if let Some(revision) = revision
                && (copy.checksum != checksum_before
                    || !copy.patched_by.is_empty()
                    || !copy.variables.is_empty())
            {
                copy.patched_by = revision.patch_files();
                copy.variables = revision.variables();
            }
            if let Some(revision) = revision.filter(|_| copy.checksum != checksum_before) {
                copy.text = Some(revision.original.sha256.hex().chars().take(REMEMBERED_DIGITS).collect());
            }
            let is_patched = revision.map_or(copy.overridden, FileRevision::is_operators_work);
            copy.overridden = !copy.layer.is_operators() && (is_skipped || is_patched);
        }
        if let Some(copy) = ledger.copies.nodes.get_mut(me) {
            copy.spared_by.clone_from(&self.spared_by);
        }
        if let Some(copy) = ledger.copies.nodes.get_mut(me) {
            copy.empty = self.condition() == Some(&Condition::Empty);
            if let Some(file) = &self.file {
                copy.held_by.clone_from(&file.held_by);
            }
        }
        self.store_order(ledger, me, &role);
        // A deploy that goes back has to find the file rolled back as it was.
        if !self.site.may_take_back(ledger) {
            Rollback::forget_if_spent(ledger);
        }
        role
    }

    /// An order goes on record if it is for a removal, which a restart must not undo, or for another node to carry out.
    fn store_order(&self, ledger: &mut Ledger, me: &str, role: &Role) {
        let Some(copy) = ledger.copies.nodes.get_mut(me) else { return };
        let is_stored = |order: &Order| match &order.objects {
            Ordered::All => *role == Role::Remove,
            Ordered::Only(names) => *role == Role::Follow && names.len() <= MOST_STORED_NAMES,
        };
        copy.order = self.orders.prune.clone().or(copy.order.take()).filter(is_stored);
    }
}
