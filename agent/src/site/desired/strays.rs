//! Files that a copy has brought ahead of their kustomization, so that they were applied on their own. Pure.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::manifest::RelPath;
use crate::site::source::Directory;

/// This is not stored. After a restart their objects are kept, like those of any file that a build has taken over.
#[derive(Clone, Default)]
pub(super) struct Strays {
    /// By rank and path.
    known: BTreeSet<(usize, RelPath)>,
    /// They went before any commit had them, and may be strays.
    unsorted: Vec<(usize, RelPath)>,
    /// Until the first commit. An earlier run may have applied them for years.
    from_before: BTreeSet<RelPath>,
}

impl Strays {
    pub fn found_at_start(&mut self, paths: impl IntoIterator<Item = RelPath>) {
        self.from_before = paths.into_iter().collect();
    }

    pub fn went_uncommitted(&mut self, rank: usize, path: &RelPath) {
        if !self.from_before.contains(path) {
            self.unsorted.push((rank, path.clone()));
        }
    }

    pub fn is_back(&mut self, rank: usize, path: &RelPath) {
        self.unsorted.retain(|(at, other)| (*at, other) != (rank, path));
        self.known.remove(&(rank, path.clone()));
    }

    /// Keeps those that went because a build has them now. Returns the ranks that have new ones.
    pub fn sort_out(&mut self, directories: &[Arc<Directory>]) -> BTreeSet<usize> {
        let mut ranks = BTreeSet::new();
        for (rank, path) in self.unsorted.drain(..) {
            if directories[rank].build_of(&path).is_some() {
                ranks.insert(rank);
                self.known.insert((rank, path));
            }
        }
        ranks
    }

    pub fn in_layer(&self, rank: usize) -> BTreeSet<RelPath> {
        self.known.iter().filter(|(at, _)| *at == rank).map(|(_, path)| path.clone()).collect()
    }
}
