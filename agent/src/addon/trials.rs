//! What the judge of trials may read of the ledgers, and how its rulings reach them.

use std::sync::Arc;

use super::Addons;
use super::record::trial::{MarkedFile, Ruling};
use super::site_record::SiteRecord;
use crate::manifest::RelPath;
use crate::runtime::Priority;

impl Addons {
    pub fn site_record(&self) -> Arc<SiteRecord> {
        self.0.registry.catalog.lock().site.clone()
    }

    /// The files whose ledgers say that they are on trial.
    pub fn marked_files(&self) -> Vec<MarkedFile> {
        let catalog = self.0.registry.catalog.lock();
        let ledgers = catalog.records.values().filter_map(|record| record.ledger());
        let marked = ledgers.filter(|ledger| !ledger.trials.is_empty()).map(|ledger| MarkedFile {
            path: ledger.path.clone(),
            marks: ledger.trials.clone(),
            winner: ledger.copies.winner.clone(),
            changed: catalog.slots.get(&ledger.path).and_then(|slot| slot.changed),
            has_own_copy: ledger.copies.nodes.contains_key(self.0.here.name()),
        });
        let mut marked: Vec<_> = marked.collect();
        marked.sort_by(|a, b| a.path.cmp(&b.path));
        marked
    }

    /// The file's next pass writes it to the ledger.
    pub fn rule_on(&self, path: &RelPath, ruling: Ruling) {
        if let Some(slot) = self.0.registry.catalog.lock().slots.get_mut(path) {
            slot.orders.ruling = Some(ruling);
            self.0.context.queue.add(path, Priority::Fresh);
        }
    }
}
