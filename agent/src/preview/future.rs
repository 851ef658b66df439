//! Puts a proposal into a copy of the site, and finds the files that it touches.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use tokio::time::Instant;

use super::archives::ProposedArchives;
use super::proposal::{Draft, Proposal, Tree};
use super::shipped::{Shipped, VendorRelease};
use crate::addon::Addons;
use crate::context::Context;
use crate::digest::Checksum;
use crate::manifest::kustomize::{Bundle, addon_path};
use crate::manifest::{Keys, ParseError, RelPath, kinds};
use crate::settings::{FileRemoval, Settings};
use crate::site::desired::{Condition, File, Locked, Reading, Site, Text};
use crate::site::source::{Content, Directory};
use crate::text::some_of;

pub struct Future {
    /// As it is now.
    pub present: Site,
    pub site: Site,
    /// The daemon's, with the settings that it would have then.
    pub context: Context,
    /// Its static archives are not those on the disk.
    pub has_archives: bool,
    /// The path of each draft, or why it has none.
    pub drafts: Vec<Result<RelPath, String>>,
    /// The files that would be new, other or gone, and those whose charts may have another archive.
    pub touched: BTreeSet<RelPath>,
    /// With a tree, the files that have dropped something earlier which is yet to go. The change may free that.
    pub waiting: Vec<RelPath>,
    /// The drafts that only the client's keys open.
    pub keyless: BTreeSet<RelPath>,
    /// Of the tree, if there is one.
    pub directory: Option<Directory>,
}

impl Future {
    pub async fn of(context: &Context, addons: &Addons, proposal: Proposal) -> Result<Self, String> {
        let work = {
            let context = context.clone();
            let addons = addons.clone();
            move || Self::build(context, &addons, proposal)
        };
        context.threads().blocking(work).await.map_err(|error| error.to_string())?
    }

    fn build(context: Context, addons: &Addons, proposal: Proposal) -> Result<Self, String> {
        let Proposal { drafts, tree, unreadable, releases, archives, vars, keys, .. } = proposal;
        let mut settings = Settings::clone(&context.settings);
        settings.vars.extend(vars);
        if proposal.prunes_removed {
            settings.on_file_removal = FileRemoval::Prune;
        }
        let present = addons.stage().site();
        let mut edit = Edit {
            site: present.clone(),
            reading: addons.stage().reading.clone(),
            known: addons.paths(),
            archives: ProposedArchives::over(&settings.machine.disk),
            keyless: BTreeSet::new(),
        };
        if settings.vars != context.settings.vars {
            edit.site.set_flag_vars(settings.vars.clone());
        }
        edit.replace_vendors(releases)?;
        edit.archives.add(&settings.static_dir, archives);
        let drafts = edit.put_drafts(&settings, &drafts, tree.is_some(), keys.as_deref());
        edit.put_unreadable(unreadable);

        let mut touched = BTreeSet::new();
        if let Some(tree) = &tree {
            let is_elsewhere =
                |path: &RelPath| proposal.is_for_all_nodes && addons.is_an_operators_file(path);
            touched.extend(edit.remove_the_rest(tree, is_elsewhere));
        }
        let Edit { mut site, archives, keyless, .. } = edit;
        site.settle(true);
        touched.extend(changed(&present, &site));
        let mut waiting = Vec::new();
        if tree.is_some() {
            waiting = addons.paths();
            waiting.retain(|path| has_held_drops(&context, path));
        }
        if proposal.has_new_vendors {
            touched.extend(vendors_paths(addons, &site, tree.is_some()));
        }
        let disk = archives.into_disk();
        let has_archives = disk.is_some();
        if let Some(disk) = disk {
            settings.machine.disk = disk;
            touched.extend(site.files().filter(|(_, file)| has_chart(file)).map(|(path, _)| path.clone()));
        }
        let context = Context { settings: Arc::new(settings), ..context };
        let directory = tree.map(|tree| tree.directory);
        Ok(Self { present, site, context, has_archives, drafts, touched, waiting, keyless, directory })
    }
}

/// A copy of the site, while the proposal is put into it.
struct Edit {
    site: Site,
    reading: Arc<Reading>,
    /// The paths that have an addon.
    known: Vec<RelPath>,
    archives: ProposedArchives,
    keyless: BTreeSet<RelPath>,
}

impl Edit {
    fn top(&self) -> usize {
        self.site.layout().0.len() - 1
    }

    fn read(&self, rank: usize, path: &RelPath, content: Content, reading: &Reading) -> Text {
        Text::read(content, path, &self.site.layout().0[rank].0.id, reading)
    }

    fn put(&mut self, rank: usize, path: &RelPath, content: Content) {
        let text = Text::read_for_site(content, path, &self.site.layout().0[rank].0.id, &self.reading);
        self.site.set_text(rank, path, Some(text));
    }

    /// The last release takes the place of the last vendor layer, and so on downwards.
    fn replace_vendors(&mut self, releases: Vec<VendorRelease>) -> Result<(), String> {
        if releases.is_empty() {
            return Ok(());
        }
        let layout = self.site.layout().clone();
        let ranks: Vec<_> = (0..layout.0.len()).filter(|rank| layout.0[*rank].0.id.is_vendors()).collect();
        let lowest = *ranks.first().ok_or("the daemon has no vendor layer that this could replace")?;
        for rank in &ranks {
            self.site.clear(*rank);
            self.archives.empty(&layout.0[*rank].0.archives);
        }
        let mut directories = vec![Directory { has_entries: true, ..Directory::default() }; layout.0.len()];
        let surplus = releases.len().cast_signed() - ranks.len().cast_signed();
        for (place, release) in releases.into_iter().enumerate() {
            let rank = lowest + place.saturating_add_signed(-surplus);
            for (path, bytes) in release.manifests.into_iter().map(Shipped::bytes) {
                self.put(rank, &path, bytes.map_or_else(Content::Unreadable, whole));
            }
            directories[rank].skips.extend(release.directory.skips);
            directories[rank].parts.extend(release.directory.parts);
            directories[rank].blind_spots.extend(release.directory.blind_spots);
            self.archives.add(&layout.0[rank].0.archives, release.archives);
        }
        for rank in ranks {
            self.site.set_directory(rank, directories[rank].clone().into());
        }
        Ok(())
    }

    /// A draft that lies in a layer stands for that layer's file, and any other for one of the operator's.
    fn put_drafts(
        &mut self,
        settings: &Settings,
        drafts: &[Draft],
        is_tree: bool,
        key_file: Option<&str>,
    ) -> Vec<Result<RelPath, String>> {
        let with_clients_keys = key_file.map(|text| {
            let mut keys = Keys::default();
            keys.add("--age-key-file".as_ref(), Ok(text.as_bytes()));
            Reading::once(settings, keys, Locked::Fail)
        });
        let resolved =
            |dir: &PathBuf| settings.machine.disk.canonicalize(dir).unwrap_or_else(|_| dir.clone());
        let roots: Vec<_> =
            self.site.layout().0.iter().map(|(layer, _)| resolved(&layer.manifests)).collect();
        let put = |draft: &Draft| -> Result<RelPath, String> {
            let bytes = STANDARD.decode(&draft.content).map_err(|_| "the request is malformed")?;
            let mut rank = self.top();
            let mut path = RelPath::from(&*draft.name);
            if !is_tree {
                rank =
                    roots.iter().rposition(|root| Path::new(&draft.path).starts_with(root)).unwrap_or(rank);
                path = matching_path(draft, &roots[rank], &self.known)?;
                let root = addon_path("");
                let stands_for_root =
                    path.as_str().is_empty() || (self.known.contains(&root) && !self.known.contains(&path));
                if Bundle::is_one(&bytes) && stands_for_root {
                    path = root;
                }
                if let Some(build) = self.site.layout().0[rank].1.build_of(&path) {
                    return Err(format!(
                        "it is part of the kustomization {build}; name that folder, or use --tree"
                    ));
                }
            }
            self.put_draft(rank, &path, bytes, with_clients_keys.as_ref());
            Ok(path)
        };
        drafts.iter().map(put).collect()
    }

    fn put_draft(
        &mut self,
        rank: usize,
        path: &RelPath,
        bytes: Vec<u8>,
        with_clients_keys: Option<&Reading>,
    ) {
        // Most files of a tree are as they were, and need no second reading.
        let known = self.site.texts(path).iter().find(|(at, _)| *at == rank);
        if known
            .and_then(|(_, text)| text.original.as_ref())
            .is_some_and(|it| it.sha256 == Checksum::of(&bytes))
        {
            return;
        }
        let Some(reading) = with_clients_keys else { return self.put(rank, path, whole(bytes)) };
        let mut text = self.read(rank, path, whole(bytes.clone()), &self.reading);
        if matches!(text.condition, Condition::Broken(_)) {
            let opened = self.read(rank, path, whole(bytes), reading);
            // It may still lack a variable, which another draft brings.
            if opened.original.is_some() || (opened.names_variables() && !text.names_variables()) {
                self.keyless.insert(path.clone());
                text = opened;
            }
        }
        self.site.set_text(rank, path, Some(text));
    }

    fn put_unreadable(&mut self, files: impl IntoIterator<Item = (String, String)>) {
        for (name, message) in files {
            let text = Text::bare(Condition::Broken(ParseError { position: None, message }));
            self.site.set_text(self.top(), &name.as_str().into(), Some(text));
        }
    }

    /// Makes the operator's layer that of `tree`. Returns the paths that it no longer has.
    fn remove_the_rest(&mut self, tree: &Tree, is_elsewhere: impl Fn(&RelPath) -> bool) -> Vec<RelPath> {
        let top = self.top();
        let is_here = |path: &RelPath| self.site.texts(path).iter().any(|(rank, _)| *rank == top);
        // A client leaves out what is skipped and cannot be read.
        let is_in_tree =
            |path: &RelPath| tree.names.contains(path) || tree.directory.skipped_by(path).is_some();
        let all: BTreeSet<_> = self.site.files().map(|(path, _)| path).chain(&self.known).collect();
        let lacks = |path: &&RelPath| !is_in_tree(path) && (is_here(path) || is_elsewhere(path));
        let gone: Vec<_> = all.into_iter().filter(lacks).cloned().collect();
        for path in &gone {
            self.site.set_text(top, path, None);
        }
        self.site.set_directory(top, tree.directory.clone().into());
        gone
    }
}

fn whole(bytes: Vec<u8>) -> Content {
    Content::Whole { bytes, settles_at: Instant::now(), is_skipped: false }
}

fn has_held_drops(context: &Context, path: &RelPath) -> bool {
    let index = context.objects.index();
    let Some(claims) = index.claims(&path.into()) else { return false };
    !claims.keeps_all && claims.tracked.dropped().any(|(_, entry)| !entry.pinned)
}

fn has_chart(file: &File) -> bool {
    file.revision.iter().flat_map(|it| it.objects.iter()).any(|object| object.is(kinds::HELM_CHART))
}

/// The paths at which the two sites would apply something else, or say something else.
fn changed(old: &Site, new: &Site) -> BTreeSet<RelPath> {
    let is_alike = |path: &RelPath| {
        let (Some(a), Some(b)) = (old.file(path), new.file(path)) else { return false };
        a.revision.as_ref().map(|it| &it.checksum) == b.revision.as_ref().map(|it| &it.checksum)
            && (&a.condition, &a.layer, &a.shadows) == (&b.condition, &b.layer, &b.shadows)
            && a.findings == b.findings
            && old.layout().skipped_by(path) == new.layout().skipped_by(path)
    };
    old.files().chain(new.files()).map(|(path, _)| path).filter(|path| !is_alike(path)).cloned().collect()
}

/// The files of the vendor layers, and those that the cluster has from a vendor and they lack.
fn vendors_paths(addons: &Addons, site: &Site, sees_all_files: bool) -> Vec<RelPath> {
    let may_be_shadowed = |path: &RelPath| !sees_all_files && addons.is_an_operators_file(path);
    let shipped = site.files().filter(|(path, file)| file.layer.id.is_vendors() && !may_be_shadowed(path));
    let mut paths: Vec<_> = shipped.map(|(path, _)| path.clone()).collect();
    let mut vendors = site.layout().0.iter().filter(|(layer, _)| layer.id.is_vendors());
    // A directory that is missing here says nothing of what is gone.
    if vendors.all(|(_, directory)| directory.is_sound()) {
        let is_gone = |path: &RelPath| site.file(path).is_none() && addons.standing(path).layer.is_vendors();
        paths.extend(addons.paths().into_iter().filter(is_gone));
    }
    paths
}

/// By its path in the directory, else by the longest known path that its own ends with, else by file name.
fn matching_path(draft: &Draft, root: &Path, known: &[RelPath]) -> Result<RelPath, String> {
    let (path, own) = (PathBuf::from(&draft.path), RelPath::from(&*draft.name));
    if let Ok(inside) = path.strip_prefix(root) {
        return Ok(RelPath::from(&*inside.to_string_lossy()));
    }
    let is_in_folder = own.as_str() != own.file_name();
    let fits =
        |known: &&RelPath| path.ends_with(known.as_str()) && known.as_str().len() >= own.as_str().len();
    if let Some(longest) = known.iter().filter(fits).max_by_key(|known| known.as_str().len()) {
        return Ok(longest.clone());
    }
    match known
        .iter()
        .filter(|known| !is_in_folder && known.file_name() == own.file_name())
        .collect::<Vec<_>>()[..]
    {
        [] => Ok(own),
        [only] => Ok(only.clone()),
        ref several => Err(format!(
            "it could stand for {}; put the draft in a folder of the same name",
            some_of(several, 3)
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_draft_finds_its_addon() {
        let known = ["a.yaml", "x/a.yaml", "x/b.yaml", "x/c.yaml", "y/c.yaml"].map(RelPath::from);
        for (path, name, expected) in [
            ("/manifests/new/b.yaml", "b.yaml", Some("new/b.yaml")),
            ("/home/a.yaml", "a.yaml", Some("a.yaml")),
            ("/home/x/a.yaml", "a.yaml", Some("x/a.yaml")),
            ("/home/b.yaml", "b.yaml", Some("x/b.yaml")),
            ("/home/z/a.yaml", "z/a.yaml", Some("z/a.yaml")),
            ("/home/d.yaml", "d.yaml", Some("d.yaml")),
            ("/home/c.yaml", "c.yaml", None),
        ] {
            let draft = Draft { path: path.into(), name: name.into(), content: String::new() };
            assert_eq!(
                matching_path(&draft, Path::new("/manifests"), &known).ok(),
                expected.map(RelPath::from),
                "{path}"
            );
        }
    }
}
