//! Bounds the work of trying patches on files. That is a product of two inputs, so it is reckoned before it is done.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Original;
use super::patching::{Offered, Trial};
use crate::manifest::RelPath;

const MOST_FOR_A_FILE: Cost = Cost { edits: 100_000, read: 256 << 20, added: 32 << 20 };
const MOST_FOR_THE_SITE: Cost = Cost { edits: 200_000, read: 1 << 30, added: 64 << 20 };
/// What may be done while other files wait.
const QUICK: Cost = Cost { edits: 10_000, read: 4 << 20, added: 4 << 20 };

#[derive(Debug, Clone, Copy, Default, PartialEq)]
struct Cost {
    /// One for each patch on each object that it names.
    edits: usize,
    /// The bytes of those objects.
    read: usize,
    added: usize,
}

/// A content, and the patches that may be for it.
#[derive(Clone)]
pub(super) struct Attempt {
    base: Arc<Original>,
    patches: Vec<Offered>,
    cost: Cost,
    /// Why it is not run.
    refusal: Option<String>,
}

/// What the patches of the whole site take.
#[derive(Clone, Default)]
pub(super) struct Budget {
    spent: Cost,
    /// Since the site was last asked to settle.
    spent_now: Cost,
    /// The files whose patches are tried on another thread.
    pub put_off: BTreeSet<RelPath>,
}

impl Cost {
    fn plus(self, other: Self) -> Self {
        Self {
            edits: self.edits + other.edits,
            read: self.read + other.read,
            added: self.added + other.added,
        }
    }

    /// The first limit of `most` that it passes.
    fn excess(self, most: Self) -> Option<String> {
        if self.edits > most.edits {
            Some(format!("{} edits, one for each Patch on each object", most.edits))
        } else if self.added > most.added {
            Some(format!("{} MiB that patches add", most.added >> 20))
        } else if self.read > most.read {
            Some(format!("{} MiB of objects, counted once for each Patch", most.read >> 20))
        } else {
            None
        }
    }
}

impl Attempt {
    /// `naming` are the patches that name an object of `base`. `None` if there are none.
    pub fn of<'a>(base: &Arc<Original>, naming: impl Iterator<Item = &'a Offered>) -> Option<Self> {
        let patches: Vec<_> = naming.cloned().collect();
        let mut cost = Cost::default();
        for by in &patches {
            for object in base.objects.iter().filter(|object| by.names(object)) {
                let read = object.json.len();
                cost = cost.plus(Cost { edits: 1, read, added: by.patch().growth(read) });
            }
        }
        (!patches.is_empty()).then(|| Self { base: base.clone(), patches, cost, refusal: None })
    }

    /// Whether it would have the outcome that `done` had.
    pub fn repeats(&self, done: &Self) -> bool {
        let is_same = |(a, b): (&Offered, &Offered)| Arc::ptr_eq(&a.from, &b.from) && a.is_same_as(b);
        Arc::ptr_eq(&self.base, &done.base)
            && (self.patches.len(), &self.refusal) == (done.patches.len(), &done.refusal)
            && self.patches.iter().zip(&done.patches).all(is_same)
    }

    pub fn run(&self) -> Option<Trial> {
        match &self.refusal {
            Some(why) => Some(Trial::refused(&self.base, &self.patches, why)),
            None => Trial::run(&self.base, &self.patches),
        }
    }
}

impl Budget {
    pub fn begin_settling(&mut self) {
        self.spent_now = Cost::default();
    }

    /// Gives back what `attempt` has taken.
    pub fn refund(&mut self, attempt: &Attempt) {
        self.spent.edits -= attempt.cost.edits;
        self.spent.read -= attempt.cost.read;
        self.spent.added -= attempt.cost.added;
    }

    /// Takes what `attempt` costs, or refuses it. A refused one takes nothing, and so stops no other file.
    pub fn admit(&mut self, attempt: &mut Attempt) {
        let for_the_file = attempt.cost.excess(MOST_FOR_A_FILE).map(|limit| ("its file", limit));
        let for_the_site =
            || self.spent.plus(attempt.cost).excess(MOST_FOR_THE_SITE).map(|limit| ("the site", limit));
        match for_the_file.or_else(for_the_site) {
            Some((what, limit)) => {
                attempt.refusal =
                    Some(format!("{what} passes the limit of {limit}; narrow or join the patches"));
                attempt.cost = Cost::default();
            }
            None => self.spent = self.spent.plus(attempt.cost),
        }
    }

    /// Whether there is still time for `attempt` while other files wait.
    pub fn has_time_for(&mut self, attempt: &Attempt) -> bool {
        let total = self.spent_now.plus(attempt.cost);
        let has_time = total.excess(QUICK).is_none();
        if has_time {
            self.spent_now = total;
        }
        has_time
    }
}
