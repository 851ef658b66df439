//! Lays a revision over the directories: the site gets its files where the disk has those that it sets aside.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tokio::time::Instant;

use super::recipe::Unusable;
use super::{Condition, Reading, Site, Text};
use crate::manifest::RelPath;
use crate::manifest::kustomize::Bundle;
use crate::manifest::variables::{Filler, Values, VariableValue};
use crate::site::revisions::{Cover, OnDisk, Overlay, Part, RevisionId, Shelf, SiteRevision, Why};
use crate::site::source::{Content, Directory, Layout};

type Place = (usize, RelPath);

#[derive(Clone)]
pub(super) struct Covers {
    pub revision: RevisionId,
    pub why: Why,
    /// The revision's, if they are not those of the flags.
    pub vars: Option<BTreeMap<String, String>>,
    files: BTreeMap<Place, Covered>,
    /// By rank and mark, whether the revision has it.
    marks: BTreeMap<(usize, String), bool>,
    /// Those of them that the copy of an undone deploy has yet to change on the disk.
    coming_marks: BTreeSet<(usize, String)>,
    /// False after a restart, until the directories have been read.
    knows_the_disk: bool,
}

#[derive(Clone)]
struct Covered {
    cover: Cover,
    instead: Option<Text>,
    on_disk: Option<Text>,
}

/// What the directories hold, whatever lies over them.
pub(super) struct Disks {
    pub layout: Arc<Layout>,
    pub texts: BTreeMap<Place, Text>,
    pub directories: Vec<Arc<Directory>>,
}

fn state_of(text: Option<&Text>) -> OnDisk {
    text.map_or(OnDisk::Nothing, |text| text.sha256.map_or(OnDisk::Unknown, OnDisk::Bytes))
}

impl Covered {
    fn is_hidden(&self) -> bool {
        self.cover.hides(state_of(self.on_disk.as_ref()))
    }

    fn has_caught_up(&self) -> bool {
        state_of(self.on_disk.as_ref()) == self.cover.goal()
    }

    fn in_force(&self) -> Option<Text> {
        if self.is_hidden() { self.instead.clone() } else { self.on_disk.clone() }
    }
}

impl Covers {
    /// Covers each path at which `revision` differs from the disk. `before` is what lay over it until now. Blocks.
    pub fn plan(
        (id, revision): (RevisionId, &SiteRevision),
        why: Why,
        disks: &Disks,
        before: Option<&Self>,
        (shelf, reading): (&Shelf, &Reading),
    ) -> Result<Self, String> {
        let layout = &disks.layout;
        let mut places: BTreeSet<Place> = disks.texts.keys().cloned().collect();
        // The copy of a deploy that is undone may still be running, and what it brings is no edit.
        let before = before.filter(|before| before.why == Why::Deploy && why == Why::Rollback);
        places.extend(before.iter().flat_map(|before| before.files.keys().cloned()));
        let mut marks = BTreeMap::new();
        for (rank, (layer, _)) in layout.0.iter().enumerate() {
            let list = revision.layer(&layer.id).cloned().unwrap_or_default();
            places.extend(list.files.into_keys().map(|path| (rank, path)));
            for mark in list.skips.symmetric_difference(&disks.directories[rank].skips) {
                marks.insert((rank, mark.clone()), list.skips.contains(mark));
            }
        }
        let mut coming_marks = BTreeSet::new();
        for (place @ (rank, mark), is_brought) in before.iter().flat_map(|before| &before.marks) {
            let has = revision.layer(&layout.0[*rank].0.id).is_some_and(|list| list.skips.contains(mark));
            if has != *is_brought && marks.insert(place.clone(), has).is_none() {
                coming_marks.insert(place.clone());
            }
        }
        let sealed = match why {
            Why::Deploy => parts_of_changed_builds(revision, disks, &places, shelf),
            Why::Rollback => BTreeSet::new(),
        };
        places.extend(sealed.iter().cloned());
        let vars = (revision.vars != reading.vars).then(|| revision.vars.clone());
        let mut files = BTreeMap::new();
        for place in places {
            let (rank, path) = &place;
            let layer = &layout.0[*rank].0.id;
            let on_disk = disks.texts.get(&place).cloned();
            let part =
                |content| Part { vars: vars.clone(), ..Part::new(path.clone(), layer.clone(), content) };
            let mut cover = Cover {
                over: vec![state_of(on_disk.as_ref())],
                instead: revision.file(layer, path).map(part),
                is_sealed: sealed.contains(&place),
            };
            cover.over.extend(before.and_then(|before| before.files.get(&place)).map(|it| it.cover.goal()));
            let is_filled_anew =
                cover.instead.as_ref().is_some_and(|part| differs_by_variables(part, shelf, reading));
            if cover.over.iter().all(|state| *state == cover.goal()) && !is_filled_anew && !cover.is_sealed {
                continue;
            }
            if cover.instead.is_none() && cover.over == [OnDisk::Unknown] && why == Why::Rollback {
                // No revision lists a folder or a link that cannot be read, and its doubt must stay.
                continue;
            }
            let is_encrypted = on_disk.iter().flat_map(|text| &text.original).any(|it| it.is_encrypted);
            let instead = match cover.instead.as_ref().map(|part| stored_text(part, why, shelf, reading)) {
                None => None,
                Some(Ok(text)) => Some(text),
                // Its plain contents have been erased.
                Some(Err(Unusable::Missing)) if is_encrypted => continue,
                Some(Err(cause)) => return Err(format!("{path} of revision {id} cannot be read: {cause}")),
            };
            files.insert(place, Covered { cover, instead, on_disk });
        }
        Ok(Self { revision: id, why, vars, files, marks, coming_marks, knows_the_disk: true })
    }

    /// Takes in what the disk has come to have since the plan was made. That counts as an edit after it.
    pub fn catch_up(&mut self, disks: &Disks) {
        for (place, covered) in &mut self.files {
            covered.on_disk = disks.texts.get(place).cloned();
        }
    }

    /// From an earlier run. The directories have not been read yet. Blocks.
    pub fn load(overlay: Overlay, layout: &Layout, shelf: &Shelf, reading: &Reading) -> Self {
        let mut files = BTreeMap::new();
        for ((layer, path), cover) in overlay.files {
            let Some(rank) = layout.rank(&layer) else { continue };
            let instead = cover.instead.as_ref().map(|part| match stored_text(part, overlay.why, shelf, reading) {
                Ok(text) => text,
                Err(cause) => Text::bare(Condition::Unreadable(format!(
                    "is set aside for its content in revision {}, which cannot be read: {cause}; deploy again, or \
                     run `manifestd resume --site`",
                    overlay.revision
                ))),
            });
            files.insert((rank, path), Covered { cover, instead, on_disk: None });
        }
        let marks = overlay.marks.into_iter();
        let marks =
            marks.filter_map(|(layer, mark, has)| Some(((layout.rank(&layer)?, mark), has))).collect();
        let coming_marks = overlay.coming_marks.into_iter();
        let coming_marks =
            coming_marks.filter_map(|(layer, mark)| Some((layout.rank(&layer)?, mark))).collect();
        Self {
            revision: overlay.revision,
            why: overlay.why,
            vars: overlay.vars,
            files,
            marks,
            coming_marks,
            knows_the_disk: false,
        }
    }

    pub fn to_store(&self, layout: &Layout) -> Overlay {
        let layer = |rank: &usize| layout.0[*rank].0.id.clone();
        let files =
            self.files.iter().map(|((rank, path), it)| ((layer(rank), path.clone()), it.cover.clone()));
        let marks = self.marks.iter().map(|((rank, mark), has)| (layer(rank), mark.clone(), *has));
        Overlay {
            revision: self.revision,
            why: self.why,
            vars: self.vars.clone(),
            files: files.collect(),
            marks: marks.collect(),
            coming_marks: self.coming_marks.iter().map(|(rank, mark)| (layer(rank), mark.clone())).collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.marks.is_empty() && self.vars.is_none()
    }

    /// Gives the site what is in force at each covered path.
    pub fn lay_over(&self, site: &mut Site) {
        site.go_back_to_vars(self.vars.clone());
        self.files.iter().for_each(|(place, covered)| self.show(site, place, covered));
    }

    /// Gives the site the disk's files again.
    pub fn lift(self, site: &mut Site) {
        site.go_back_to_vars(None);
        for ((rank, path), covered) in self.files {
            site.set_gone_back(&path, false);
            site.set_text(rank, &path, covered.on_disk);
        }
    }

    pub fn has(&self, place: &Place) -> bool {
        self.files.contains_key(place)
    }

    /// Notes what the disk now has at a covered path.
    pub fn set_on_disk(&mut self, site: &mut Site, place: &Place, text: Option<Text>) {
        let Some(covered) = self.files.get_mut(place) else { return };
        let was_hidden = covered.is_hidden();
        covered.on_disk = text;
        if !(was_hidden && covered.is_hidden()) {
            self.show(site, place, &self.files[place]);
        }
        self.unseal_if_copied(site);
    }

    /// Uncovers the kustomizations, all at once, if the disk has them whole.
    fn unseal_if_copied(&mut self, site: &mut Site) {
        let mut sealed = self.files.values().filter(|it| it.cover.is_sealed);
        if !self.knows_the_disk || !sealed.all(Covered::has_caught_up) {
            return;
        }
        for ((rank, path), covered) in self.files.iter_mut().filter(|(_, it)| it.cover.is_sealed) {
            covered.cover.is_sealed = false;
            covered.cover.over.clear();
            site.set_text(*rank, path, covered.on_disk.clone());
        }
    }

    fn show(&self, site: &mut Site, (rank, path): &Place, covered: &Covered) {
        site.set_gone_back(path, self.why == Why::Rollback && covered.is_hidden());
        site.set_text(*rank, path, covered.in_force());
    }

    /// The directory with the revision's marks.
    pub fn over_directory(&self, rank: usize, directory: &Directory) -> Directory {
        let mut directory = directory.clone();
        for ((_, mark), has) in self.marks.iter().filter(|((its, _), _)| *its == rank) {
            if *has {
                directory.skips.insert(mark.clone())
            } else {
                directory.skips.remove(mark)
            };
        }
        directory
    }

    pub fn put_back_disks_texts(&self, texts: &mut BTreeMap<Place, Text>) {
        for (place, covered) in &self.files {
            match &covered.on_disk {
                Some(text) => texts.insert(place.clone(), text.clone()),
                None => texts.remove(place),
            };
        }
    }

    /// At a commit, uncovers each path where the disk has moved on. Says whether there was one.
    pub fn drop_spent(&mut self, layout: &Layout, directories: &[Arc<Directory>]) -> bool {
        let before = self.size();
        self.knows_the_disk = true;
        // The copy may have ended while the agent was down. The site has the same texts then.
        if self.files.values().filter(|it| it.cover.is_sealed).all(Covered::has_caught_up) {
            self.files.retain(|_, it| !it.cover.is_sealed);
        }
        let is_in_doubt = |rank: usize, path: &RelPath| layout.0[rank].1.conceals(path);
        self.files
            .retain(|(rank, path), it| it.is_hidden() || (it.on_disk.is_none() && is_in_doubt(*rank, path)));
        let is_on_disk = |(rank, mark): &(usize, String)| directories[*rank].skips.contains(mark);
        self.coming_marks.retain(|place| self.marks.get(place) == Some(&is_on_disk(place)));
        self.marks.retain(|place @ (rank, mark), has| {
            is_on_disk(place) != *has
                || self.coming_marks.contains(place)
                || (!*has && is_in_doubt(*rank, &mark.as_str().into()))
        });
        self.size() != before
    }

    fn size(&self) -> usize {
        self.files.len() + self.marks.len() + self.coming_marks.len()
    }
}

/// The kustomizations that differ between `revision` and the disk, with each file and folder that they reach before or
/// after. Half way through a copy, any of those can look like an addon. Blocks.
fn parts_of_changed_builds(
    revision: &SiteRevision,
    disks: &Disks,
    places: &BTreeSet<Place>,
    shelf: &Shelf,
) -> BTreeSet<Place> {
    let mut parts = BTreeSet::new();
    for place @ (rank, path) in places {
        let new = revision.file(&disks.layout.0[*rank].0.id, path);
        let old = disks.texts.get(place).and_then(|text| text.sha256);
        if old == new {
            continue;
        }
        for content in old.into_iter().chain(new).filter_map(|checksum| shelf.content(checksum)) {
            if let Some(bundle) = Bundle::unpack(&content) {
                parts.insert(place.clone());
                parts.extend(bundle.parts(path).iter().map(|part| (*rank, part.as_str().into())));
            }
        }
    }
    parts
}

/// One that names variables may be broken for now: the site fills it in anew, with those of the revision. A deploy
/// that is forced can bring any broken file. Blocks.
fn stored_text(part: &Part, why: Why, shelf: &Shelf, reading: &Reading) -> Result<Text, Unusable> {
    let bytes = shelf.content(part.content).ok_or(Unusable::Missing)?;
    let content = Content::Whole { bytes, settles_at: Instant::now(), is_skipped: false };
    let text = Text::read(content, &part.path, &part.layer, reading);
    match &text.condition {
        Condition::Broken(error) if !text.names_variables() && why == Why::Rollback => {
            Err(Unusable::Unreadable { message: error.message.clone(), may_pass: false })
        }
        _ => Ok(text),
    }
}

fn differs_by_variables(part: &Part, shelf: &Shelf, reading: &Reading) -> bool {
    let Some(vars) = &part.vars else { return false };
    let bytes = shelf.content(part.content).unwrap_or_default();
    let filled = |vars: &BTreeMap<String, String>| {
        let values: Values =
            vars.iter().map(|(name, text)| (name.clone(), VariableValue::plain(text))).collect();
        Filler::new(&values).text(&bytes)
    };
    filled(vars) != filled(&reading.vars)
}
