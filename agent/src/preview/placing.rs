//! Puts drafts into a copy of the site, and finds the addons that would change.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use tokio::time::Instant;

use super::{Draft, Proposal, Tree};
use crate::addon::apply::plan;
use crate::addon::{Addons, Standing};
use crate::manifest::{Keys, Object, ObjectId, RelPath};
use crate::ownership::Inventory;
use crate::site::desired::{Condition, File, Locked, Reading, Site, Text};
use crate::site::source::{Content, Directory};
use crate::text::some_of;

/// A file as it would be, in the place that it would take.
pub struct Placed {
    pub path: RelPath,
    pub standing: Standing,
    /// `None` if it would be gone.
    pub file: Option<File>,
    pub objects: Arc<[Object]>,
    pub is_blank: bool,
    /// The file whose addon it would take along.
    pub from: Option<RelPath>,
    /// With what it would drop marked as dropped.
    pub inventory: Arc<Inventory>,
}

impl Placed {
    pub fn new(addons: &Addons, path: RelPath, file: Option<File>) -> Self {
        let revision = file.as_ref().and_then(|file| file.revision.as_ref());
        let is_blank = file.as_ref().is_none_or(|file| file.condition == Condition::Empty);
        let (objects, standing) =
            (revision.map(|it| it.objects.clone()).unwrap_or_default(), addons.standing(&path));
        let mut inventory = Inventory::clone(&standing.inventory);
        if revision.is_some() || is_blank {
            plan::mark_dropped(&objects, &mut inventory);
        }
        Self { path, standing, file, objects, is_blank, from: None, inventory: inventory.into() }
    }

    fn take_over(&mut self, old: &mut Self) {
        let mut inventory = Arc::unwrap_or_clone(std::mem::take(&mut old.standing.inventory));
        self.standing.inventory = Arc::new(inventory.clone());
        plan::mark_dropped(&self.objects, &mut inventory);
        (self.inventory, old.inventory) = (inventory.into(), Arc::default());
        (self.standing.addon, self.from) = (old.standing.addon.take(), Some(old.path.clone()));
    }
}

/// Each draft, or its name and what is wrong with it. Then the other files that would change or be gone.
pub fn place(addons: &Addons, proposal: &Proposal) -> Vec<Result<Placed, (String, String)>> {
    let (mut site, known, own) = (addons.stage().site(), addons.paths(), &*addons.stage().reading);
    let clients = proposal.keys.as_ref().map(|text| {
        let mut keys = Keys::default();
        keys.add("--age-key-file".as_ref(), Ok(text.as_bytes()));
        Reading::once(own.vars.clone(), keys, Locked::Fail)
    });
    let mut keyless = BTreeSet::new();
    let put = |draft: &Draft| {
        let mut put = |reading| put(&mut site, reading, &known, draft, proposal.tree.is_some());
        put(own).or_else(|error| {
            let path = clients.as_ref().and_then(|reading| put(reading).ok());
            keyless.extend(path.clone());
            path.ok_or((draft.name.clone(), error))
        })
    };
    let paths: Vec<_> = proposal.drafts.iter().map(put).collect();
    let mut others = BTreeSet::new();
    if let Some(tree) = &proposal.tree {
        let is_elsewhere = |path: &RelPath| proposal.is_for_all_nodes && addons.is_an_operators_file(path);
        others.extend(remove_the_rest(&mut site, tree, &known, is_elsewhere));
    }
    others.extend(site.settle(true).files.into_iter().map(|(path, _)| path));
    paths.iter().flatten().for_each(|path| _ = others.remove(path));
    let placed = |path: RelPath| {
        let mut placed = Placed::new(addons, path.clone(), site.file(&path).cloned());
        let (standing, tree) = (&mut placed.standing, proposal.tree.as_ref());
        let doubt = tree.filter(|_| placed.file.is_none()).and_then(|tree| tree.directory.doubt(&path, None));
        let lack = keyless.contains(&path).then(|| "the daemon has no key for it".into());
        standing.hold = addons.hold_in(site.layout(), &path).or(doubt).or(lack);
        placed
    };
    let mut all: Vec<_> =
        paths.into_iter().chain(others.into_iter().map(Ok)).map(|it| it.map(placed)).collect();
    follow_moves(all.iter_mut().flatten().collect());
    all
}

/// Makes the operator's layer that of `tree`. Returns the paths that it no longer has.
fn remove_the_rest(
    site: &mut Site,
    tree: &Tree,
    known: &[RelPath],
    is_elsewhere: impl Fn(&RelPath) -> bool,
) -> Vec<RelPath> {
    let top = site.layout().0.len() - 1;
    let is_here = |path: &RelPath| site.texts(path).iter().any(|(rank, _)| *rank == top);
    let all: BTreeSet<_> = site.files().map(|(path, _)| path).chain(known).collect();
    let lacks = |path: &&RelPath| !tree.names.contains(*path) && (is_here(path) || is_elsewhere(path));
    let gone: Vec<_> = all.into_iter().filter(lacks).cloned().collect();
    gone.iter().for_each(|path| site.set_text(top, path, None));
    // The tree stands for the content of the directory, and does not take its place.
    site.set_directory(top, Directory { inode: None, ..tree.directory.clone() }.into());
    gone
}

/// A new file takes the addon of one with the same name that is gone and had some of its objects.
fn follow_moves(all: Vec<&mut Placed>) {
    let (mut gone, present): (Vec<_>, Vec<_>) = all.into_iter().partition(|placed| placed.file.is_none());
    for new in present.into_iter().filter(|placed| placed.standing.inventory.0.is_empty()) {
        let had_some = |old: &Placed| {
            new.objects.iter().flat_map(ObjectId::in_either_scope).any(|id| old.inventory.0.contains_key(&id))
        };
        let Some(old) =
            gone.iter().position(|old| old.path.file_name() == new.path.file_name() && had_some(old))
        else {
            continue;
        };
        new.take_over(gone.swap_remove(old));
    }
}

/// A draft that lies in a layer stands for that layer's file, and any other for one of the operator's.
fn put(
    site: &mut Site,
    reading: &Reading,
    known: &[RelPath],
    draft: &Draft,
    is_in_tree: bool,
) -> Result<RelPath, String> {
    let bytes = STANDARD.decode(&draft.content).map_err(|_| "the request is malformed")?;
    let layers = &site.layout().0;
    let roots: Vec<_> = layers
        .iter()
        .map(|(it, _)| it.manifests.canonicalize().unwrap_or_else(|_| it.manifests.clone()))
        .collect();
    let around = roots.iter().rposition(|root| Path::new(&draft.path).starts_with(root));
    let rank = around.filter(|_| !is_in_tree).unwrap_or(roots.len() - 1);
    let path =
        if is_in_tree { RelPath::from(&*draft.name) } else { matching_path(draft, &roots[rank], known)? };
    let content = Content::Whole { bytes, settles_at: Instant::now(), is_skipped: false };
    let text = Text::read(content, &path, &layers[rank].0.id, reading);
    if let Condition::Broken(error) = &text.condition {
        return Err(error.to_string());
    }
    site.set_text(rank, &path, Some(text));
    Ok(path)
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
