//! How this node's copy of a file stands to its Addon. Pure.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use super::catalog::{Catalog, CatalogSlot};
use crate::addon::record::{Ledger, Rollback};
use crate::manifest::{Object, RelPath};
use crate::nodes::copies::{Copies, NodeCopy, Stance};
use crate::ownership::{Sight, TrialKind};
use crate::site::desired::{Condition, File, FileRevision};
use crate::site::source::Layout;

pub(super) struct Situation<'a> {
    catalog: &'a Catalog,
    path: &'a RelPath,
    pub me: &'a str,
    pub slot: &'a CatalogSlot,
    /// `None` also if it is disabled.
    pub file: Option<&'a File>,
    pub ledger: Option<&'a Ledger>,
    /// This node's entry in the ledger.
    pub own_copy: Option<&'a NodeCopy>,
    is_disabled: bool,
    pub is_skipped: bool,
}

impl<'a> Situation<'a> {
    pub fn of(catalog: &'a Catalog, path: &'a RelPath, me: &'a str) -> Option<Self> {
        let slot = catalog.slots.get(path)?;
        let ledger = catalog.ledger(path);
        let is_disabled = catalog.disabled_by(path, me).is_some();
        Some(Self {
            catalog,
            path,
            me,
            slot,
            file: slot.file.as_ref().filter(|_| !is_disabled),
            ledger,
            own_copy: ledger.and_then(|ledger| ledger.copies.nodes.get(me)),
            is_disabled,
            is_skipped: catalog.layout.skipped_by(path).is_some(),
        })
    }

    pub fn copies(&self) -> &'a Copies {
        static NONE: LazyLock<Copies> = LazyLock::new(Copies::default);
        self.ledger.map_or(&NONE, |ledger| &ledger.copies)
    }

    fn drivers_copy(&self) -> Option<&'a NodeCopy> {
        self.copies().nodes.get(self.copies().driver.as_ref()?)
    }

    pub fn revision(&self) -> Option<&'a FileRevision> {
        self.file?.revision.as_deref()
    }

    fn checksum(&self) -> Option<&'a String> {
        self.revision().map(|revision| &revision.checksum)
    }

    /// This node's entry, if that is about the content which it has now.
    fn current_copy(&self) -> Option<&'a NodeCopy> {
        self.own_copy.filter(|copy| copy.checksum.as_ref() == self.checksum())
    }

    fn has_stance(&self, stance: Stance) -> bool {
        self.own_copy.is_some_and(|copy| copy.stance == stance)
    }

    pub fn is_unsettled(&self) -> bool {
        self.slot.settled_revision != self.slot.revision
    }

    pub fn is_superseded(&self) -> bool {
        self.current_copy().is_some_and(|copy| !self.copies().holds_winner(copy) && !copy.stands_in)
    }

    /// Whether the file has just got the winning content, which this node's entry does not show yet.
    pub fn is_catching_up(&self) -> bool {
        let has_winner = self.checksum().is_some() && self.copies().winner.as_ref() == self.checksum();
        has_winner && self.own_copy.is_some() && self.current_copy().is_none()
    }

    fn is_in_force(&self) -> bool {
        let is_given_back = self.file.is_some_and(|file| file.is_wanted_back)
            && (self.has_stance(Stance::Kept) || self.ledger.is_some_and(|ledger| ledger.is_returning));
        !self.is_skipped && !is_given_back && !self.is_superseded()
    }

    pub fn applies_here(&self) -> bool {
        self.is_in_force() && self.catalog.record(self.path).is_none_or(|record| record.suspended.is_none())
    }

    fn rollback(&self) -> Option<&'a Rollback> {
        Rollback::in_force(self.ledger?)
    }

    /// This node's content, if the file is rolled back from it.
    pub fn set_aside(&self) -> Option<&'a FileRevision> {
        let from = &self.rollback()?.from;
        self.revision().filter(|revision| revision.checksum == *from)
    }

    fn applies_earlier(&self) -> bool {
        let stands_in = self.current_copy().is_some_and(|copy| copy.stands_in);
        self.set_aside().is_some() || (stands_in && self.rollback().is_some())
    }

    /// What this node applies in place of its own content, once that is loaded.
    pub fn earlier(&self) -> Option<&'a FileRevision> {
        let earlier = self.slot.earlier.as_deref().filter(|_| self.applies_earlier())?;
        earlier.as_ref().ok().map(|earlier| &earlier.revision)
    }

    pub fn is_going_back(&self) -> bool {
        let is_anywhere = self.copies().nodes.values().any(|copy| copy.stance >= Stance::Skipped);
        (is_anywhere && self.rollback().is_some())
            || self.catalog.site.has_gone_back(self.path, self.slot.file.as_ref())
    }

    pub fn declared(&self) -> Arc<[Object]> {
        self.earlier().or(self.revision()).map(|revision| revision.objects.clone()).unwrap_or_default()
    }

    /// Whether what is `declared` is what the ledger is going to come to, now or once the addon is resumed.
    pub fn has_say(&self) -> bool {
        if !self.is_in_force() {
            return false;
        }
        match self.revision() {
            Some(_) if self.applies_earlier() => self.earlier().is_some(),
            Some(revision) => !revision.is_from_store || self.current_copy().is_some(),
            None => {
                self.has_stance(Stance::Wanted)
                    && self.file.is_none_or(|file| file.condition == Condition::Empty)
            }
        }
    }

    /// Whether the file may say something else than this node can tell.
    pub fn is_unread(&self) -> bool {
        match self.file {
            Some(file) => file.condition != Condition::Good && (self.revision().is_none() || !self.has_say()),
            None => {
                !self.is_disabled
                    && self
                        .own_copy
                        .is_some_and(|copy| is_out_of_sight(copy, &self.catalog.layout, self.path))
            }
        }
    }

    pub fn carried_holds(&self) -> Option<&'a BTreeSet<Arc<str>>> {
        let copy = self.own_copy.filter(|_| !self.is_disabled)?;
        carried_holds(copy, self.file, &self.catalog.layout, self.path)
    }

    pub fn keeps_all(&self) -> bool {
        self.drivers_copy().is_some_and(|copy| copy.stance == Stance::Kept)
    }

    pub fn sight(&self) -> Sight {
        let was_doubted =
            self.own_copy.is_some_and(|copy| copy.stance == Stance::Kept && copy.doubt.is_some());
        let is_away = match self.file {
            // It is only just back.
            Some(file) => was_doubted && file.revision.is_some() && file.condition != Condition::Empty,
            None => self.is_unread(),
        };
        if is_away && self.keeps_all() {
            Sight::Away
        } else if self.copies().nodes.values().any(|copy| copy.doubt.is_some()) {
            Sight::Doubted
        } else {
            Sight::Clear
        }
    }

    pub fn is_vendors(&self) -> bool {
        let layer = self.drivers_copy().map(|copy| &copy.layer).or(self.file.map(|file| &file.layer.id));
        layer.is_some_and(|layer| layer.is_vendors())
    }

    pub fn trials(&self) -> BTreeSet<TrialKind> {
        let mut trials = self.ledger.map(Ledger::trial_kinds).unwrap_or_default();
        // A chart can get a pass before the file has marked its ledger.
        if self.catalog.site.is_trying(self.path) {
            trials.insert(TrialKind::Deploy);
        }
        trials
    }
}

/// For a file that is missing: whether it may still be there, as on a lost mount.
fn is_out_of_sight(copy: &NodeCopy, layout: &Layout, path: &RelPath) -> bool {
    layout.directory(&copy.layer).is_some_and(|it| it.conceals(path) && !it.ignores(path))
}

/// What a file held when its text was last read, for as long as that text is in doubt. The last good content that
/// stands in for it does not have the names of a later, broken text.
pub fn carried_holds<'a>(
    copy: &'a NodeCopy,
    file: Option<&File>,
    layout: &Layout,
    path: &RelPath,
) -> Option<&'a BTreeSet<Arc<str>>> {
    let is_in_doubt = match file {
        Some(file) => matches!(file.condition, Condition::Empty | Condition::Unreadable(_)),
        None => is_out_of_sight(copy, layout, path),
    };
    (is_in_doubt && !copy.confirmed && !copy.holds.is_empty()).then_some(&copy.holds)
}
