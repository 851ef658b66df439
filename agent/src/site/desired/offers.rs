//! The patches that are on offer, in the order in which they apply. Pure.
//!
//! A patch that its file no longer has stays on offer until the commit, as the deploy may bring it back.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::Original;
use super::patching::Offered;
use crate::manifest::RelPath;

#[derive(Clone, Default)]
pub(super) struct Offers(BTreeMap<RelPath, OfFile>);

#[derive(Clone)]
struct OfFile {
    rank: usize,
    patches: Vec<(Offered, Presence)>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Presence {
    Present,
    /// Its file cannot be seen, and is carried over.
    InDoubt,
    /// It is gone, and that is not committed yet.
    Vanished,
}

/// The content of a file whose patches count.
pub(super) struct PatchSource<'a> {
    pub rank: usize,
    pub original: &'a Arc<Original>,
    pub presence: Presence,
}

impl Offers {
    pub fn has(&self, path: &RelPath) -> bool {
        self.0.contains_key(path)
    }

    pub fn has_vanished(&self, path: &RelPath) -> bool {
        self.0.get(path).is_some_and(|file| file.patches.iter().any(|(_, it)| *it == Presence::Vanished))
    }

    /// Sets the patches of one file. Those that it had and now lacks vanish, or go at once with `lets_go`. Returns each
    /// that is new, changed or gone.
    pub fn set(&mut self, path: &RelPath, source: Option<PatchSource<'_>>, lets_go: bool) -> Vec<Offered> {
        let old = self.0.remove(path);
        let rank = source.as_ref().map(|it| it.rank).or(old.as_ref().map(|it| it.rank)).unwrap_or_default();
        let before = old.map(|it| it.patches).unwrap_or_default();
        let mut after = Vec::new();
        if let Some(source) = source {
            after.extend(Offered::all(source.original).map(|by| (by, source.presence)));
        }
        if !lets_go {
            keep_vanished(&before, &mut after);
        }
        let is_same = |((a, was), (b, is)): &(&(Offered, Presence), &(Offered, Presence))| {
            a.is_version(b) && a.from.layer == b.from.layer && was == is
        };
        let head = before.iter().zip(&after).take_while(is_same).count();
        let tail = before[head..].iter().rev().zip(after[head..].iter().rev()).take_while(is_same).count();
        let moved = [&before, &after].into_iter().flat_map(|all| &all[head..all.len() - tail]);
        let moved = moved.map(|(by, _)| by.clone()).collect();
        if !after.is_empty() {
            self.0.insert(path.clone(), OfFile { rank, patches: after });
        }
        moved
    }

    /// For a patch that was on offer when an earlier run ended. It vanishes unless its file turns out to have it.
    pub fn recall(&mut self, rank: usize, by: &Offered) {
        let file = self.0.entry(by.identity().0.clone()).or_insert(OfFile { rank, patches: Vec::new() });
        if !file.patches.iter().any(|(known, _)| known.is_same_as(by)) {
            file.patches.push((by.clone(), Presence::Vanished));
        }
    }

    /// By layer, path and place. A patch that is not there gives way to one that is: in the same layer, with the same
    /// name and target. That is the same patch in another file.
    pub fn all(&self) -> Vec<(Offered, Presence)> {
        let mut files: Vec<_> = self.0.values().collect();
        files.sort_by_key(|file| file.rank);
        let mut all: Vec<_> = files.into_iter().flat_map(|file| &file.patches).cloned().collect();
        if all.iter().any(|(_, presence)| *presence != Presence::Present) {
            let present = all.iter().filter(|(_, presence)| *presence == Presence::Present);
            let present: HashSet<_> = present.map(|(by, _)| likeness(by)).collect();
            all.retain(|(by, presence)| *presence == Presence::Present || !present.contains(&likeness(by)));
        }
        all
    }
}

/// Each goes behind the patch that it followed.
fn keep_vanished(before: &[(Offered, Presence)], after: &mut Vec<(Offered, Presence)>) {
    let names: HashSet<_> = after.iter().map(|(by, _)| by.patch().name.clone()).collect();
    let mut followed = None::<&Offered>;
    for (old, _) in before {
        if !names.contains(&old.patch().name) {
            let place = followed.and_then(|it| after.iter().position(|(by, _)| by.is_same_as(it)));
            after.insert(place.map_or(0, |place| place + 1), (old.clone(), Presence::Vanished));
        }
        followed = Some(old);
    }
}

fn likeness(by: &Offered) -> String {
    let patch = by.patch();
    format!("{:?}", (&by.from.layer, &patch.name, &patch.chart, &patch.target))
}
