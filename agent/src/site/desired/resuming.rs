//! Tells a new `Site` what an earlier run knew. Pure.

use super::FileRevision;
use super::commit::Committed;
use super::filling::Source;
use super::patching::Offered;
use super::site::Site;
use super::suspect::Suspect;
use crate::manifest::RelPath;
use crate::site::revisions::SiteRevision;
use crate::site::source::LayerId;
use std::sync::Arc;

impl Site {
    /// From an earlier run.
    pub(super) fn set_last_commit(&mut self, revision: SiteRevision) {
        self.committed = Committed::new(&self.layout, revision);
    }

    /// Goes on from the earlier run, once the layers have been listed and its last good contents set. What that run had
    /// committed as gone stays so. What has gone since counts until the next commit.
    pub(super) fn resume(&mut self) {
        self.find_disabled();
        let committed = &self.committed;
        let has_commit = committed.paths().next().is_some();
        for (path, stack) in &mut self.stacks {
            let rank = stack.carried().and_then(|original| self.layout.rank(&original.layer));
            // Only a patched content stays stored once it is gone. Any other came and went between two commits.
            let is_patched = stack.last_good.as_ref().is_some_and(|last| !last.hits.is_empty());
            if has_commit && is_patched && rank.is_none_or(|rank| committed.file(rank, path).is_none()) {
                stack.let_go_if_gone(path, &self.layout);
            }
        }
        for (path, stack) in &self.stacks {
            let Some(original) = stack.carried() else { continue };
            let Some(rank) = self.layout.rank(&original.layer) else { continue };
            if committed.was_skipped(path) || self.is_disabled(path) || original.layer == LayerId::Server {
                continue;
            }
            if let Some(content) = &original.declared {
                self.refills.declarations.recall(Source {
                    rank,
                    path: path.clone(),
                    content: content.clone(),
                });
            }
            let present = stack.text_at(rank).and_then(|text| text.sha256);
            if present.is_none() || present != committed.file(rank, path) {
                Offered::all(original).for_each(|by| self.offers.recall(rank, &by));
            }
        }
        // A file that is held can have a patch that was lifted long ago.
        let was_on_offer = |by: &Offered, rank| {
            let (file, _) = by.identity();
            let last = self.stacks.get(file).and_then(|stack| stack.carried());
            let has_had_it = last.is_some_and(|last| Offered::all(last).any(|own| own.is_same_as(by)));
            let is_off = committed.was_skipped(file) || self.is_disabled(file);
            !is_off && (has_had_it || committed.file(rank, file) == Some(by.from.sha256))
        };
        let applied = self.stacks.values().flat_map(|stack| &stack.last_good).flat_map(|last| last.patches());
        let ranked = applied.filter_map(|by| Some((self.layout.rank(&by.from.layer)?, by.clone())));
        let recalled: Vec<_> = ranked.filter(|(rank, by)| was_on_offer(by, *rank)).collect();
        for (rank, by) in recalled {
            self.offers.recall(rank, &by);
            self.dirty.insert(by.identity().0.clone());
        }

        self.refills.is_outdated = true;
        self.strays.found_at_start(self.stacks.keys().cloned());
        let paths: Vec<_> = self.dirty.iter().chain(self.committed.paths()).cloned().collect();
        paths.iter().for_each(|path| self.committed.note_change(path));
    }

    /// From an earlier run.
    pub(super) fn set_last_good(&mut self, path: &RelPath, revision: FileRevision) {
        self.stack(path).last_good = Some(Arc::new(FileRevision { is_from_store: true, ..revision }));
    }

    /// Says that `file` had patches for the files `targets` in an earlier run.
    pub(super) fn set_was_for(&mut self, file: &RelPath, targets: &[RelPath]) {
        let texts = targets.iter().flat_map(|path| self.texts(path));
        let originals = texts.filter_map(|(_, text)| text.original.as_ref());
        let suspect = Suspect::of_objects(originals.flat_map(|original| original.objects.iter()));
        self.stack(file).was_for = Some(suspect.into());
    }
}
