//! One addon's file and Addon, as they were when its pass began.

use std::sync::Arc;

use tokio::time::Instant;

use super::arbiter::{Local, Role};
use super::catalog::Orders;
use super::record::{Ledger, Record};
use crate::context::Context;
use crate::desired::{Condition, File, Revision};
use crate::objects::Leave;
use crate::owner::RelPath;
use crate::settings::FileRemoval;
use crate::source::Directory;

pub struct View {
    pub path: RelPath,
    pub file: Option<File>,
    pub record: Arc<Record>,
    pub directory: Arc<Directory>,
    /// Of its place in the catalog.
    pub serial: u64,
    pub changed: Instant,
    pub arrived_later: bool,
    /// Why the file's absence was in doubt at some time since it was last there.
    pub doubt: Option<String>,
    /// The entry of `--disable` that covers it.
    pub disabled_by: Option<String>,
    pub orders: Orders,
}

impl View {
    pub fn condition(&self) -> Option<&Condition> {
        self.file.as_ref().map(|file| &file.condition)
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

    /// The content in force on this node.
    pub fn revision(&self, ledger: &Ledger, me: &str) -> Option<&Revision> {
        let recorded = ledger.copies.nodes.get(me).and_then(|copy| copy.checksum.as_ref());
        // The store can be behind the cluster, and must not roll it back.
        self.file
            .as_ref()?
            .revision
            .as_deref()
            .filter(|it| !it.is_from_store || recorded == Some(&it.checksum))
    }

    /// For an addon that has nothing against a prune.
    pub fn leave(&self, ledger: &Ledger, me: &str) -> Leave {
        match ledger.copies.nodes.get(me) {
            copy if self.orders.prune || copy.is_some_and(|copy| copy.confirmed) => Leave::Ordered,
            _ if self.has_settled() => Leave::Granted,
            _ => Leave::Soon,
        }
    }

    /// Records this node's copy in `ledger`, and says what follows from it.
    pub fn arbitrate(&self, ledger: &mut Ledger, context: &Context) -> Role {
        let me = &context.settings.node_name;
        let local = if self.disabled_by.is_some() {
            Local::Disabled { has_file: self.has_file() || self.orders.prune }
        } else if self.directory.skipped_by(&self.path).is_some() {
            Local::Skipped
        } else if self.has_file() {
            Local::File {
                checksum: self.revision(ledger, me).map(|revision| revision.checksum.as_str()),
                broken: matches!(
                    self.condition(),
                    Some(Condition::Broken(_) | Condition::Unreadable(_) | Condition::Dangling(_))
                ),
                arrived_later: self.arrived_later,
                take: self.orders.take,
            }
        } else {
            let device = ledger.copies.nodes.get(me).and_then(|copy| copy.device);
            Local::Absent {
                prune: context.settings.on_file_removal == FileRemoval::Prune,
                doubt: self.doubt.clone().or_else(|| self.directory.doubt(&self.path, device)),
                confirmed: self.orders.prune,
            }
        };
        let role = ledger.copies.arbitrate(me, local, |node| context.peers.liveness(node));
        let mine = ledger.copies.nodes.get_mut(me);
        if let Some(copy) =
            mine.filter(|copy| self.has_file() && (copy.device.is_none() || self.orders.prune))
        {
            copy.device = self.directory.device(&self.path);
        }
        role
    }
}
