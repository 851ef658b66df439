//! A file of the future site, beside what its addon has now.

use std::sync::Arc;

use crate::addon::apply::plan;
use crate::addon::{Addons, Standing};
use crate::manifest::{Object, ObjectId, RelPath};
use crate::ownership::Inventory;
use crate::site::desired::{Condition, File, Site};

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
    /// None of it would be applied. It only counts for what others may delete.
    pub is_set_aside: bool,
}

impl Placed {
    fn new(addons: &Addons, path: RelPath, file: Option<File>) -> Self {
        let revision = file.as_ref().and_then(|file| file.revision.as_ref());
        let is_blank = file.as_ref().is_none_or(|file| file.condition == Condition::Empty);
        let (objects, standing) =
            (revision.map(|it| it.objects.clone()).unwrap_or_default(), addons.standing(&path));
        let mut inventory = Inventory::clone(&standing.inventory);
        if revision.is_some() || is_blank {
            plan::mark_dropped(&objects, &mut inventory);
        }
        Self {
            path,
            standing,
            file,
            objects,
            is_blank,
            from: None,
            inventory: inventory.into(),
            is_set_aside: false,
        }
    }

    pub fn set_aside(&mut self) {
        self.is_set_aside = true;
        self.inventory = self.standing.inventory.clone();
    }

    fn take_over(&mut self, old: &mut Self) {
        let mut inventory = Arc::unwrap_or_clone(std::mem::take(&mut old.standing.inventory));
        self.standing.inventory = Arc::new(inventory.clone());
        plan::mark_dropped(&self.objects, &mut inventory);
        (self.inventory, old.inventory) = (inventory.into(), Arc::default());
        (self.standing.addon, self.from) = (old.standing.addon.take(), Some(old.path.clone()));
    }
}

/// The files at `paths`, as `site` has them.
pub fn place(addons: &Addons, site: &Site, paths: impl IntoIterator<Item = RelPath>) -> Vec<Placed> {
    let placed = |path: RelPath| {
        let mut placed = Placed::new(addons, path.clone(), site.file(&path).cloned());
        placed.standing.hold = addons.hold_in(site, &path);
        placed
    };
    let mut all: Vec<_> = paths.into_iter().map(placed).collect();
    follow_moves(all.iter_mut().collect());
    all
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
