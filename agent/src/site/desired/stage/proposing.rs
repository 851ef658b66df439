//! Stores a revision that the directories do not hold, and puts it in force.

use super::handle::Stage;
use crate::digest::Checksum;
use crate::manifest::{self, Encrypted, RelPath};
use crate::site::archives::{Archives, StaticChart};
use crate::site::desired::covers::Covers;
use crate::site::desired::keeper::archives_named_in;
use crate::site::desired::{Site, Text};
use crate::site::revisions::{Record, RevisionId, SiteRevision, Why};
use crate::site::source::{Content, LayerId};
use crate::store::Packed;
use bytes::Bytes;
use parking_lot::MutexGuard;
use std::collections::{BTreeMap, BTreeSet};
use tokio::time::Instant;

impl Stage {
    /// Has the last commit keep the archives that a deploy is about to replace, so that they can come back.
    pub fn keep_archives(&self, to_replace: &BTreeSet<String>) {
        let state = &mut *self.state.lock();
        if state.unlisted.is_empty() && !to_replace.is_empty() {
            state.keeper.save_commit(&mut state.site, &self.archives, to_replace);
        }
    }

    /// Stores the last commit with these files and marks as its operator's layer, and with `archives` laid over the
    /// static directories.
    pub fn propose(
        &self,
        files: Vec<(RelPath, Vec<u8>)>,
        skips: BTreeSet<String>,
        archives: &BTreeMap<String, Bytes>,
    ) -> RevisionId {
        let mut revision = self.state.lock().site.revision_with_flags();
        let stored: BTreeSet<_> =
            revision.layers.iter().flat_map(|layer| layer.files.values().copied()).collect();
        let mut listed = BTreeMap::new();
        let mut contents = Vec::new();
        let mut changed = Vec::new();
        for (path, bytes) in files {
            let checksum = Checksum::of(&bytes);
            listed.insert(path.clone(), checksum);
            if !stored.contains(&checksum) {
                contents.push((checksum, Packed::of(&bytes)));
            }
            if revision.file(&LayerId::Operator, &path) != Some(checksum) {
                changed.push((path, bytes));
            }
        }
        if let Some(operators) = revision.layers.last_mut() {
            operators.files = listed;
            operators.skips = skips;
        }
        let named = self
            .site_with(&revision, changed)
            .map(|site| archives_named_in(&site, &revision))
            .unwrap_or_default();
        let find = |path: &str| archives.get(path).cloned().or_else(|| self.archives.on_disk(path));
        let listing = Archives::list(&mut revision, &named, archives.keys().cloned().collect(), find);
        self.shelf.propose(
            &revision,
            contents.iter().map(|(checksum, bytes)| (*checksum, bytes)).chain(listing.contents()),
        )
    }

    /// Lists the archives for `mixed`, which is the last commit with some files of `earlier`. What those files name is
    /// as it was then.
    pub fn list_archives(
        &self,
        mixed: &mut SiteRevision,
        earlier: &SiteRevision,
        goes_back: impl Fn(&RelPath) -> bool,
    ) {
        if mixed.archives.is_empty() && earlier.archives.is_empty() {
            return;
        }
        let last = self.state.lock().site.revision().clone();
        let content =
            |path: RelPath| Some((path.clone(), self.shelf.content(mixed.file(&LayerId::Operator, &path)?)?));
        let changed = last.changed_paths(mixed).into_iter().filter_map(content).collect();
        let Some(site) = self.site_with(mixed, changed) else { return };
        let named = archives_named_in(&site, mixed);
        mixed.archives.retain(|path, _| named.contains(path));
        let mut part = mixed.clone();
        for layer in &mut part.layers {
            layer.files.retain(|path, _| layer.id.is_operators() && goes_back(path));
        }
        for path in archives_named_in(&site, &part) {
            mixed.archives.extend(earlier.archives.get(&path).map(|checksum| (path, *checksum)));
        }
    }

    /// The files whose charts have another static archive in `new` than in `old`.
    pub fn files_with_other_archives(&self, old: &SiteRevision, new: &SiteRevision) -> BTreeSet<RelPath> {
        let [old, new] = [old, new].map(SiteRevision::all_archives);
        let differs =
            |chart: &StaticChart| new.get(&chart.path).is_some_and(|it| old.get(&chart.path) != Some(it));
        let state = self.state.lock();
        let files = state.site.files().filter(|(_, file)| {
            file.revision.iter().any(|revision| StaticChart::all_of(&revision.objects).iter().any(differs))
        });
        files.map(|(path, _)| path.clone()).collect()
    }

    /// The site as `revision` would make it, unless that can name no archive. `changed` are the files that the last
    /// commit lacks.
    fn site_with(&self, revision: &SiteRevision, changed: Vec<(RelPath, Vec<u8>)>) -> Option<Site> {
        // The URL of an archive has a `%{`, and so has a variable that stands for one.
        let may_name_one = |bytes: &[u8]| {
            let text = manifest::text(bytes);
            text.contains("%{") || Encrypted::seems(&text)
        };
        if revision.archives.is_empty() && !changed.iter().any(|(_, bytes)| may_name_one(bytes)) {
            return None;
        }
        let mut site = self.site();
        let top = site.layout().0.len() - 1;
        let before = site.revision().layer(&LayerId::Operator).cloned().unwrap_or_default();
        for path in before.files.keys().filter(|path| revision.file(&LayerId::Operator, path).is_none()) {
            site.set_text(top, path, None);
        }
        for (path, bytes) in changed {
            let content = Content::Whole { bytes, settles_at: Instant::now(), is_skipped: false };
            site.set_text(
                top,
                &path,
                Some(Text::read_for_site(content, &path, &LayerId::Operator, &self.reading)),
            );
        }
        site.settle(true);
        Some(site)
    }

    /// Stores a revision whose contents are all stored.
    pub fn propose_revision(&self, revision: SiteRevision) -> RevisionId {
        self.shelf.propose(&revision, [])
    }

    /// Puts a stored revision in force as a whole, and commits it. No manifest is written.
    ///
    /// A deploy is refused unless it can be stored, since a restart amid its copying would find a mix. Going back
    /// is not.
    pub fn put_in_force(&self, id: RevisionId, why: Why) -> Result<(), String> {
        let revision = self.revision(id).ok_or_else(|| format!("revision {id} is no longer stored"))?;
        let mut state = self.state.lock();
        if !state.unlisted.is_empty() {
            return Err("the directories have not been read yet".into());
        }
        state.keeper.mend(&state.site);
        let layout = state.site.layout().clone();
        let (disks, before) = (state.disks(), state.covers.clone());
        let plan =
            || Covers::plan((id, &revision), why, &disks, before.as_ref(), (&self.shelf, &self.reading));
        let mut covers = MutexGuard::unlocked(&mut state, plan)?;
        covers.catch_up(&state.disks());
        let rehearsal = state.rehearsal(Some(&covers));
        let rehearsed = MutexGuard::unlocked(&mut state, || rehearsal.run());
        covers.catch_up(&state.disks());
        let undoes_a_deploy =
            why == Why::Rollback && state.covers.as_ref().is_some_and(|it| it.why == Why::Deploy);
        let archive_covers = self.archives.plan_for_site(&revision.all_archives(), why, undoes_a_deploy);
        let archive_covers = archive_covers.map_err(|why| format!("revision {id} cannot be read: {why}"))?;
        self.shelf.propose(&revision, []);
        self.shelf.set_record(Record::Overlay, &Some(covers.to_store(&layout)));
        if !self.shelf.flush() && why == Why::Deploy {
            state.save_covers();
            return Err("the state directory takes no writes; free some space, or make it writable".into());
        }
        state.set_covers(Some(covers), archive_covers, rehearsed);
        Ok(())
    }

    /// The directories count again.
    pub fn lift(&self) {
        let mut state = self.state.lock();
        let rehearsal = state.rehearsal(None);
        let rehearsed = MutexGuard::unlocked(&mut state, || rehearsal.run());
        state.set_covers(None, Vec::new(), rehearsed);
        state.save_covers();
    }

    /// The revision that was put in force, while it lies over the directories. Does not block.
    pub fn overlay(&self) -> Option<(RevisionId, Why)> {
        *self.in_force.lock()
    }
}
