//! The last contents of each file that became Ready, by the name of its addon.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::recipe::{contents_of, follow, read_part, recipe_of};
use super::{FileRevision, Original, Reading};
use crate::digest::{Checksum, Digest};
use crate::machine::Clock;
use crate::manifest::RelPath;
use crate::settings::FileRollback;
use crate::site::archives::{Archives, Listing, StaticChart};
use crate::site::revisions::{HistoryEntry, Part, Recipe, Shelf, erase_from_older_stores};
use crate::subject::ChartName;

pub struct History {
    pub(super) shelf: Arc<Shelf>,
    pub(super) clock: Clock,
    pub(super) archives: Archives,
}

impl History {
    /// The oldest first.
    pub fn of(&self, addon: &str) -> Vec<HistoryEntry> {
        self.shelf.history(Digest::of(addon))
    }

    pub fn find(&self, addon: &str, checksum: &str) -> Option<HistoryEntry> {
        self.of(addon).into_iter().rfind(|entry| entry.is_of(checksum))
    }

    pub fn ends_with(&self, addon: &str, checksum: &str) -> bool {
        self.of(addon).last().is_some_and(|entry| entry.is_of(checksum))
    }

    /// Whether the addon's last content has static archives.
    pub fn ends_with_archives(&self, addon: &str) -> bool {
        self.last(Digest::of(addon)).is_some_and(|(_, recipe)| !recipe.archives.is_empty())
    }

    fn last(&self, addon: Digest) -> Option<(HistoryEntry, Recipe)> {
        let entry = self.shelf.history(addon).pop()?;
        let recipe = self.shelf.recipe(addon, &entry)?;
        Some((entry, recipe))
    }

    /// Blocks.
    pub fn add(&self, addon: &str, path: &RelPath, revision: &FileRevision) {
        let Some(checksum) = Checksum::from_hex(&revision.checksum) else { return };
        let addon = Digest::of(addon);
        let number = self.shelf.history(addon).last().map_or(1, |last| last.number + 1);
        // This comes first, so that after a kill it is done again.
        if revision.original.is_encrypted {
            self.erase_plain_contents(addon, path, &revision.original);
        }
        let entry = HistoryEntry { number, checksum, time: self.clock.now() };
        self.shelf.add_to_history(addon, entry, &recipe_of(path, revision), contents_of(revision));
    }

    /// Blocks. Keeps with the addon's last content the archives that its charts are deployed with, each given by the
    /// start of its digest.
    pub fn set_archives(&self, addon: &str, deployed: &[(StaticChart, String)]) {
        let addon = Digest::of(addon);
        let Some((entry, before)) = self.last(addon) else { return };
        let mut listing = Listing { list: before.archives.clone(), ..Listing::default() };
        for (StaticChart { name, path }, digest) in deployed {
            let is_it = |bytes: &[u8]| Digest::of(bytes).suffix() == *digest;
            let stored = || before.archives.get(path).and_then(|checksum| self.shelf.content(*checksum));
            if let Some(bytes) = self.archives.read(Some(name), path).filter(|bytes| is_it(bytes)) {
                listing.add(path, &bytes, &before.archives);
            } else if !stored().is_some_and(|bytes| is_it(&bytes)) {
                // Another server's archive has won.
                listing.list.remove(path);
            }
        }
        if listing.list != before.archives {
            let recipe = Recipe { archives: listing.list.clone(), ..before };
            self.shelf.amend_history(addon, &entry, &recipe, listing.contents());
        }
    }

    /// Blocks. Takes from the addon's last content each archive that the disk has replaced, unless the start of its digest
    /// is among those that are still `deployed`.
    pub fn forget_replaced_archives(&self, addon: &str, deployed: &[String]) {
        let addon = Digest::of(addon);
        let Some((entry, before)) = self.last(addon) else { return };
        let mut archives = before.archives.clone();
        archives.retain(|path, checksum| {
            let is_deployed = |bytes| deployed.contains(&Digest::of(bytes).suffix());
            self.archives.on_disk(path).is_none_or(|bytes| Checksum::of(bytes) == *checksum)
                || self.shelf.content(*checksum).is_some_and(is_deployed)
        });
        if archives != before.archives {
            self.shelf.amend_history(addon, &entry, &Recipe { archives, ..before }, std::iter::empty());
        }
    }

    /// Blocks. Puts the archives of `entry` in force for `charts`.
    pub fn go_back_to_archives(&self, addon: &str, entry: &HistoryEntry, charts: BTreeSet<ChartName>) {
        let list =
            self.shelf.recipe(Digest::of(addon), entry).map(|recipe| recipe.archives).unwrap_or_default();
        self.archives.go_back(FileRollback { addon: addon.into(), content: entry.checksum, charts }, &list);
    }

    /// For an addon that is not rolled back.
    pub fn uncover_archives(&self, addon: &str) {
        self.archives.end_rollbacks(|it| it == addon);
    }

    /// A file that has been encrypted must not stay on the disk as it was. What it shadows is another file.
    fn erase_plain_contents(&self, addon: Digest, path: &RelPath, original: &Original) {
        let is_plain = |part: &Part| {
            part.layer == original.layer
                && self.shelf.content(part.content).is_some_and(|bytes| original.hides_what_is_in(&bytes))
        };
        let plain = self.shelf.earlier_contents(addon, path, is_plain);
        let is_an_older_one = |part: &Part, bytes: &[u8]| {
            part.path == *path && part.layer == original.layer && original.hides_what_is_in(bytes)
        };
        if !plain.is_empty() {
            erase_from_older_stores(&self.shelf, &plain, is_an_older_one);
            self.shelf.erase(&plain);
        }
    }

    /// Blocks. `path` is where the addon's file is now.
    pub fn load(
        &self,
        addon: &str,
        entry: &HistoryEntry,
        path: &RelPath,
        reading: &Reading,
    ) -> Result<FileRevision, String> {
        let recipe = self.shelf.recipe(Digest::of(addon), entry).ok_or("it is no longer stored")?;
        let recipe = recipe.moved_to(path);
        let revision = follow(&recipe, |part| read_part(part, &self.shelf, reading))?;
        self.archives.check(&recipe.archives)?;
        // Store format 1 has no variables.
        let is_filled_anew =
            revision.original.filled.is_some() && recipe.parts.iter().all(|part| part.vars.is_none());
        if is_filled_anew && !entry.is_of(&revision.checksum) {
            return Err("its variables had other values then, which are not on record".into());
        }
        Ok(revision)
    }

    /// Blocks. Says that the addon is rolled back to `entry`.
    pub fn keep_in_force(&self, addon: &str, entry: &HistoryEntry) {
        self.shelf.go_back_to(Digest::of(addon), entry);
    }

    /// Blocks.
    pub fn remove(&self, addon: &str) {
        let gone = Digest::of(addon);
        self.uncover_archives(addon);
        self.shelf.forget_histories(|addon| addon == gone);
    }

    /// Blocks.
    pub fn keep_only<'a>(&self, addons: impl IntoIterator<Item = &'a String>) {
        let wanted: HashSet<_> = addons.into_iter().map(Digest::of).collect();
        self.archives.end_rollbacks(|addon| !wanted.contains(&Digest::of(addon)));
        self.shelf.forget_histories(|addon| !wanted.contains(&addon));
    }
}
