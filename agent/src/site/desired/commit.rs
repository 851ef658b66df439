//! The last commit of the site, and what has changed since. Pure.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tokio::time::Instant;

use super::Original;
use super::stack::Stack;
use crate::digest::Checksum;
use crate::manifest::RelPath;
use crate::site::revisions::{LayerList, SiteRevision};
use crate::site::source::{LayerId, Layout};

#[derive(Clone, Default)]
pub(super) struct Committed {
    /// Has a list for each layer, by rank.
    pub revision: SiteRevision,
    /// Since when each path has had a change that is not committed.
    pub waiting: BTreeMap<RelPath, Instant>,
    /// The same for the directories, with their `.skip` marks.
    pub marks_waiting: Option<Instant>,
    /// The contents that have entered the list since it was last stored.
    pub unsaved: Vec<Arc<Original>>,
}

impl Committed {
    /// Goes on from `last`, in these layers.
    pub fn new(layout: &Layout, last: SiteRevision) -> Self {
        let empty = |id| LayerList { id, ..LayerList::default() };
        let layers = layout
            .0
            .iter()
            .map(|(it, _)| last.layer(&it.id).cloned().unwrap_or_else(|| empty(it.id.clone())));
        Self { revision: SiteRevision { layers: layers.collect(), ..last }, ..Self::default() }
    }

    pub fn file(&self, rank: usize, path: &RelPath) -> Option<Checksum> {
        self.revision.layers.get(rank)?.files.get(path).copied()
    }

    pub fn was_skipped(&self, path: &RelPath) -> bool {
        let ours = self.revision.layers.iter().filter(|layer| layer.id != LayerId::Server);
        ours.flat_map(|layer| &layer.skips)
            .any(|mark| path.as_str() == mark || path.folders().any(|it| it == mark))
    }

    pub fn paths(&self) -> impl Iterator<Item = &RelPath> {
        self.revision.layers.iter().flat_map(|layer| layer.files.keys())
    }

    pub fn note_change(&mut self, path: &RelPath) {
        self.waiting.entry(path.clone()).or_insert_with(Instant::now);
    }

    pub fn take_due(&mut self, is_due: impl Fn(Instant) -> bool) -> BTreeSet<RelPath> {
        self.waiting.extract_if(.., |_, since| is_due(*since)).map(|(path, _)| path).collect()
    }

    /// Lists what each layer has at `path`. Where that is broken, or its absence is in doubt, the list keeps what it had.
    pub fn enter(&mut self, path: &RelPath, stack: &Stack, layout: &Layout) {
        for (rank, layer) in self.revision.layers.iter_mut().enumerate() {
            let text = stack.text_at(rank);
            if text.is_none() && layout.doubt(&layer.id, path, None).is_none() {
                layer.files.remove(path);
                continue;
            }
            let last_good = stack.carried().filter(|original| original.layer == layer.id);
            if let Some(original) = text.and_then(|text| text.original.as_ref()).or(last_good)
                && layer.files.insert(path.clone(), original.sha256) != Some(original.sha256)
            {
                self.unsaved.push(original.clone());
            }
        }
    }
}
