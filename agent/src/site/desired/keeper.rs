//! Stores what the site must not forget, and tells a new run of it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tokio::sync::watch;
use tracing::info;

use super::layer_history::LayerHistory;
use super::recipe::{Unusable, contents_of, follow, read_part, recipe_of};
use super::{Reading, Site};
use crate::machine::Clock;
use crate::manifest::RelPath;
use crate::site::archives::Archives;
use crate::site::revisions::{Part, Record, Shelf, SiteRevision};

pub(super) struct Keeper {
    pub shelf: Arc<Shelf>,
    pub clock: Clock,
    pub commits: watch::Sender<()>,
    stored_layer_history: LayerHistory,
    /// The files whose last good content could not be read yet. `None` before the first attempt.
    unloaded: Option<Vec<RelPath>>,
    /// The stored archives have been compared with the disk's in this run.
    has_checked_archives: bool,
}

impl Keeper {
    /// Blocks.
    pub fn open(shelf: Arc<Shelf>, clock: Clock, site: &mut Site) -> Self {
        site.layer_history = shelf.record(Record::Layers).unwrap_or_default();
        if let Some(last) = shelf.commits().last().and_then(|commit| shelf.revision(commit.id)) {
            site.set_last_commit(last);
        }
        Self {
            stored_layer_history: site.layer_history.clone(),
            commits: watch::Sender::new(()),
            unloaded: None,
            has_checked_archives: false,
            shelf,
            clock,
        }
    }

    /// Tells the site the last good contents of the run before, where it has none. False if some cannot be read yet.
    /// Blocks.
    pub fn load_last_good(&mut self, site: &mut Site, reading: &Reading) -> bool {
        let mut parsed = Vec::<(Part, Result<_, _>)>::new();
        let mut unloaded = Vec::new();
        // For each file that cannot be decrypted or has yet to be built, those that it had a part in.
        let mut sealed = BTreeMap::<_, Vec<_>>::new();
        // This is done again after each build, so it must not go through the whole site then.
        let stored: Box<dyn Iterator<Item = _>> = match &self.unloaded {
            None => Box::new(self.shelf.all_last_good()),
            Some(paths) => {
                Box::new(paths.iter().filter_map(|path| Some((path.clone(), self.shelf.last_good(path)?))))
            }
        };
        for (path, recipe) in stored {
            if site.last_good(&path).is_some() {
                continue;
            }
            // The build of the present text will serve for both, and is not to be waited for here.
            let is_to_be_built = |part: &Part| {
                let mut texts = site.texts(&part.path).iter();
                texts.any(|(_, text)| {
                    (text.is_due() || text.is_stalled()) && text.sha256 == Some(part.content)
                })
            };
            if recipe.parts.iter().any(is_to_be_built) {
                unloaded.push(path.clone());
                for part in recipe.parts.iter().skip(1).filter(|part| is_to_be_built(part)) {
                    sealed.entry(part.path.clone()).or_default().push(path.clone());
                }
                continue;
            }
            let mut locked = None;
            let read = |part: &Part| {
                // Most files are as they were, and need no second reading.
                let mut present =
                    site.texts(&part.path).iter().filter_map(|(_, text)| text.original.as_ref());
                if let Some(original) = present.find(|it| it.is_of(part)) {
                    return Ok(original.clone());
                }
                // A file with patches is a part of many.
                let known =
                    parsed.iter().find(|(known, _)| known == part).map(|(_, original)| original.clone());
                let original = known.unwrap_or_else(|| {
                    let original = read_part(part, &self.shelf, reading);
                    if recipe.parts.len() > 1 {
                        parsed.push((part.clone(), original.clone()));
                    }
                    original
                });
                if matches!(original, Err(Unusable::Unreadable { may_pass: true, .. })) {
                    locked = Some(part.path.clone());
                }
                original
            };
            match (follow(&recipe, read), locked) {
                (Ok(revision), _) => site.set_last_good(&path, revision),
                // It stays in the store, as its key may yet come.
                (Err(_), Some(file)) if !site.texts(&path).is_empty() => {
                    unloaded.push(path.clone());
                    sealed.entry(file).or_default().push(path)
                }
                (Err(_), _) => drop(site.unsaved.insert(path, None)),
            }
        }
        sealed.iter().for_each(|(file, targets)| site.set_was_for(file, targets));
        self.unloaded.insert(unloaded).is_empty()
    }

    pub fn save(&mut self, site: &mut Site) {
        for (path, replaced) in std::mem::take(&mut site.unsaved) {
            let revision = site.last_good(&path);
            let recipe = revision.map(|revision| recipe_of(&path, revision));
            // What it replaces is the way back, and this is the last chance to mend a damaged copy of that.
            let contents = revision.into_iter().chain(&replaced).flat_map(|revision| contents_of(revision));
            self.shelf.set_last_good(&path, recipe.as_ref(), contents);
        }
        if site.layer_history != self.stored_layer_history {
            self.stored_layer_history = site.layer_history.clone();
            self.shelf.set_record(Record::Layers, &self.stored_layer_history);
        }
    }

    /// A deploy is about to replace the archives at `to_replace`.
    pub fn save_commit(&mut self, site: &mut Site, archives: &Archives, to_replace: &BTreeSet<String>) {
        let before = site.revision();
        if !self.has_checked_archives {
            archives.mend(&before.all_archives());
            self.has_checked_archives = true;
        }
        let named = archives_named_in(site, before);
        let replaced = &archives.covered() | to_replace;
        let listing =
            Archives::list(&mut site.committed.revision, &named, replaced, |path| archives.read(None, path));
        let originals = std::mem::take(&mut site.committed.unsaved);
        let contents =
            originals.iter().map(|original| (original.sha256, &original.bytes)).chain(listing.contents());
        if let Some(id) = self.shelf.commit(site.revision(), contents, self.clock.now()) {
            info!("revision {id} is in force");
            self.commits.send_replace(());
        }
    }

    /// Has each content of the site compared with its stored copy, and stored again if that is damaged.
    pub fn mend(&self, site: &Site) {
        self.shelf.mend(site.originals().map(|original| (original.sha256, &original.bytes)));
    }
}

/// The static archives that are named by those contents of `site` which `revision` lists.
pub(super) fn archives_named_in(site: &Site, revision: &SiteRevision) -> BTreeSet<String> {
    let mut named = BTreeSet::new();
    for (path, content) in revision.layers.iter().flat_map(|layer| &layer.files) {
        let present = site.texts(path).iter().filter_map(|(_, text)| text.original.as_ref());
        let mut originals = present.chain(site.last_good(path).map(|last| &last.original));
        if let Some(original) = originals.find(|original| original.sha256 == *content) {
            named.extend(original.archives());
        }
    }
    named
}
