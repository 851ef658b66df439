//! What the Addon knows of a file's patches, variables and shadow when the site does not: the store is lost or behind,
//! or only another node has read them.

use std::collections::BTreeSet;

use crate::addon::record::status::Outcome;
use crate::addon::record::{Ledger, Record};
use crate::addon::state::catalog::Catalog;
use crate::addon::state::draft::Draft;
use crate::addon::state::view::View;
use crate::manifest::{ObjectId, RelPath};
use crate::nodes::copies::{Copies, NodeCopy, Stance};
use crate::objects::Objects;
use crate::ownership::Owner;
use crate::runtime::{Quiet, Requeue, StatusReason, Topic};
use crate::site::desired::{Condition, File, FileRevision, Original, lost_variable};
use crate::site::source::LayerId;
use crate::status::State;
use crate::subject::Subject;

/// A file that had a part in this node's copy, and has none now.
struct Missing {
    path: RelPath,
    layer: LayerId,
    /// Of its folder, when it was there.
    device: Option<u64>,
}

impl Missing {
    fn of(path: &RelPath, its_copy: Option<&NodeCopy>) -> Self {
        let layer = its_copy.map(|copy| copy.layer.clone()).unwrap_or_default();
        Self { path: path.clone(), layer, device: its_copy.and_then(|copy| copy.device) }
    }
}

/// The outcome for a file that must stay as it is, because what patched, shadowed or skipped it may only be away.
pub fn hold(
    quiet: &Quiet,
    objects: &Objects,
    draft: &Draft<'_>,
    view: &View,
    requeue: &mut Requeue,
) -> Option<Outcome> {
    let me = draft.here.name();
    let newcomer = NodeCopy::default();
    let copy = draft.ledger.copies.nodes.get(me).unwrap_or(&newcomer);
    let file = view.file.as_ref()?;
    let revision = file.revision.as_ref()?;
    let is_unchanged = copy.stance == Stance::Wanted && copy.checksum.as_ref() == Some(&revision.checksum);
    if view.orders.take || is_unchanged || view.layout.skipped_by(&view.path).is_some() {
        return None;
    }
    // On this node or another. Without it, the bare name would be written over the value.
    let copies = &draft.ledger.copies;
    let is_filled_somewhere = |name: &&String| {
        copies.nodes.contains_key(me)
            && copies
                .nodes
                .values()
                .any(|copy| copy.stance == Stance::Wanted && copy.variables.contains_key(*name))
    };
    if let Some(name) = revision.unfilled().find(is_filled_somewhere) {
        let message = format!("{}: {}", view.path, lost_variable(name));
        return Some(Outcome::failed_for_good(StatusReason::ParseManifestFailed, message));
    }
    let catalog = draft.registry.catalog.lock();
    let mut parts = Parts::of(copy, revision);
    if let Some(part) = lost_suspended_part(&catalog, draft, &parts) {
        requeue.on(Topic::Status(Subject::Addon(part.name.clone())));
        let message = format!(
            "{path} is left as it is: addon/{name}, whose patches or variables it has, is suspended, \
             and this node lacks its earlier content; run `manifestd resume {name}`",
            path = view.path,
            name = part.name
        );
        return Some(Outcome::failed_for_good(StatusReason::ReadManifestFailed, message));
    }
    parts.had.extend(patch_files_of_former_owners(&catalog, objects, draft, revision));
    let mut missing = missing_parts(&catalog, view, &parts, me);
    missing.extend(missing_overrides(view, file, revision, copy));
    missing.extend(missing_suspect(&catalog, file, copy, me));
    missing.extend(unread_parts(&catalog, view, revision, copies));
    let doubt = missing.iter().find_map(|part| doubt(&catalog, view, part));
    drop(catalog);
    if missing.is_empty() {
        return None;
    }
    let path = &view.path;
    if let Some(doubt) = doubt {
        requeue.on(Topic::Quiet);
        let message = format!(
            "{path} is left as it is: what changed it is now missing or empty, since {doubt}; restore that, or accept \
             the file as it is with `manifestd reconcile --take {}`",
            view.command_name()
        );
        return Some(Outcome::failed_for_good(StatusReason::ReadManifestFailed, message));
    }
    // The directory may be coming back file by file.
    requeue.at(quiet.pending(view.changed)?);
    requeue.on(Topic::Quiet);
    let message = format!(
        "{path} waits until the directory is quiet, or for `manifestd wait`: what changed it is missing"
    );
    Some(Outcome::new(State::Pending, StatusReason::Applying, message))
}

/// The files whose patches or variables a copy had, and those that its present content has.
struct Parts {
    had: BTreeSet<RelPath>,
    has: BTreeSet<RelPath>,
}

impl Parts {
    fn of(copy: &NodeCopy, revision: &FileRevision) -> Self {
        let mut had = copy.patched_by.clone();
        had.extend(copy.variables.values().flatten().cloned());
        let mut has = revision.patch_files();
        has.extend(revision.variables().into_values().flatten());
        Self { had, has }
    }

    fn all(&self) -> impl Iterator<Item = &RelPath> {
        self.had.union(&self.has)
    }
}

/// An object that moves here from another file is meant to keep its patches.
fn patch_files_of_former_owners(
    catalog: &Catalog,
    objects: &Objects,
    draft: &Draft<'_>,
    revision: &FileRevision,
) -> BTreeSet<RelPath> {
    let index = objects.index();
    let ids = revision.objects.iter().flat_map(ObjectId::in_either_scope);
    let mut owners = BTreeSet::new();
    for id in ids.filter(|id| !draft.ledger.objects.0.contains_key(id)) {
        for (owner, _) in index.holders(&id) {
            if let Owner::File(path) = owner {
                owners.insert(path);
            }
        }
    }
    owners
        .into_iter()
        .filter_map(|path| catalog.ledger(path))
        .flat_map(Ledger::patch_files)
        .cloned()
        .collect()
}

/// The Addon of a part that should count as it was when it was suspended, and of which this node has another content.
fn lost_suspended_part<'a>(catalog: &'a Catalog, draft: &Draft<'_>, parts: &Parts) -> Option<&'a Record> {
    if draft.here.is_suspended(&draft.saved) {
        return None;
    }
    let own_copies = &draft.ledger.copies;
    let winners = own_copies.nodes.values().filter(|copy| own_copies.holds_winner(copy));
    parts.all().chain(winners.flat_map(|copy| &copy.patched_by)).find_map(|path| {
        let record = catalog.record(path).filter(|record| draft.here.is_suspended(record))?;
        let copies = &record.ledger().filter(|ledger| ledger.rollback.is_none())?.copies;
        let own = copies.nodes.get(draft.here.name());
        let winner = own.into_iter().chain(copies.nodes.values()).find(|copy| copies.holds_winner(copy));
        let suspended = winner.or(own)?;
        let in_use = catalog.slots.get(path)?.pin.patches.as_ref()?;
        (!is_recorded(suspended, in_use)).then_some(&**record)
    })
}

/// Whether `copy` was made of `original`. An older agent has not recorded that.
fn is_recorded(copy: &NodeCopy, original: &Original) -> bool {
    copy.text.as_ref().is_none_or(|text| original.sha256.hex().starts_with(text))
}

fn missing_parts(catalog: &Catalog, view: &View, parts: &Parts, me: &str) -> Vec<Missing> {
    let mut missing = Vec::new();
    for path in parts.all().filter(|path| **path != view.path) {
        let its_copy = copy_of(catalog, path, me);
        let is_missing = match catalog.file(path).and_then(|file| file.revision.as_ref()) {
            // The store can be behind the cluster, as after a full disk.
            Some(part) => part.is_from_store && its_copy.is_some_and(|it| !is_recorded(it, &part.original)),
            None => !parts.has.contains(path),
        };
        if is_missing {
            missing.push(Missing::of(path, its_copy));
        }
    }
    missing
}

fn copy_of<'a>(catalog: &'a Catalog, path: &RelPath, node: &str) -> Option<&'a NodeCopy> {
    catalog.ledger(path)?.copies.nodes.get(node)
}

/// The broken file that has held this one, unless it has been read since. No text of it is stored.
fn missing_suspect(catalog: &Catalog, file: &File, copy: &NodeCopy, me: &str) -> Option<Missing> {
    let path = copy.held_by.as_ref().filter(|_| file.held_by.is_none())?;
    let is_unread = catalog.file(path).is_none_or(is_unread);
    is_unread.then(|| Missing::of(path, copy_of(catalog, path, me)))
}

fn is_unread(file: &File) -> bool {
    matches!(file.condition, Condition::Empty | Condition::Broken(_) | Condition::Unreadable(_))
}

fn missing_overrides(view: &View, file: &File, revision: &FileRevision, copy: &NodeCopy) -> Vec<Missing> {
    let mut missing = Vec::new();
    // A shadow that is there and cannot be read leaves the lower layer's content in force too.
    let original = &revision.original;
    let layer = if is_recorded(copy, original) { &file.layer.id } else { &original.layer };
    if copy.checksum.is_some() && view.layout.rank(&copy.layer) > view.layout.rank(layer) {
        missing.push(Missing { path: view.path.clone(), layer: copy.layer.clone(), device: copy.device });
    }
    // A mark, or a patch of which an older agent has recorded no file.
    if copy.overridden && copy.patched_by.is_empty() && !revision.is_operators_work() {
        missing.push(Missing { path: view.path.clone(), layer: LayerId::Operator, device: None });
    }
    missing
}

/// The files that patch or shadow the winning copy, and that this node may have too but cannot read.
fn unread_parts(catalog: &Catalog, view: &View, revision: &FileRevision, copies: &Copies) -> Vec<Missing> {
    let mut missing = Vec::new();
    for (node, winner) in copies.nodes.iter().filter(|(_, copy)| copies.holds_winner(copy)) {
        let is_shadow = view.layout.rank(&winner.layer) > view.layout.rank(&revision.original.layer);
        if is_shadow && view.layout.directory(&winner.layer).is_some_and(|it| it.may_withhold(&view.path)) {
            missing.push(Missing { path: view.path.clone(), layer: winner.layer.clone(), device: None });
        }
        for path in winner.patched_by.difference(&revision.patch_files()) {
            let theirs = copy_of(catalog, path, node);
            let layer = theirs.map(|copy| copy.layer.clone()).unwrap_or_default();
            // The last good content can be another one than that which patches the winner.
            let has_their_patches = |own: &FileRevision| {
                !own.original.patches.is_empty() && theirs.is_none_or(|copy| is_recorded(copy, &own.original))
            };
            let is_unread = match catalog.file(path) {
                Some(file) => is_unread(file) && !file.revision.as_deref().is_some_and(has_their_patches),
                None => view.layout.directory(&layer).is_some_and(|directory| directory.may_withhold(path)),
            };
            if is_unread {
                missing.push(Missing { path: path.clone(), layer, device: None });
            }
        }
    }
    missing
}

fn doubt(catalog: &Catalog, view: &View, Missing { path, layer, device }: &Missing) -> Option<String> {
    let file = catalog.file(path).filter(|file| *path != view.path || file.layer.id == *layer);
    match file.map(|file| &file.condition) {
        Some(Condition::Empty) => return Some(format!("{path} is empty")),
        Some(Condition::Broken(_) | Condition::Unreadable(_)) => {
            return Some(format!("{path} cannot be read"));
        }
        _ => {}
    }
    // Devices get other numbers, so only a folder that is bare too has lost its mount.
    let is_bare = view.layout.directory(layer)?.is_bare_around(path);
    view.layout.doubt(layer, path, if is_bare { *device } else { None })
}
