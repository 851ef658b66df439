//! All files and all Addons, with the indices that decisions across files need. Holds no connection.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use super::inventory::Entry;
use super::naming::{k3s_name, other_name};
use super::record::{Ledger, Origin, Record};
use crate::cluster::{Need, ObjectId};
use crate::manifest::Object;
use crate::source::{Directory, File, Manifest, RelPath};

/// What the operator or an event asked of the next pass.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Orders {
    /// Retry what failed, whatever its backoff.
    pub retry: bool,
    /// Fetch and compare every object.
    pub verify: bool,
    pub take: bool,
    pub prune: bool,
}

/// One addon's path.
#[derive(Default)]
pub struct Place {
    pub file: Option<File>,
    pub name: Option<String>,
    /// Grows with each change on disk and each order.
    pub revision: u64,
    /// The revision that the last finished pass saw.
    pub settled_revision: u64,
    /// When the file or its absence was last news.
    pub changed: Option<tokio::time::Instant>,
    pub arrived_later: bool,
    /// Stays until the file is back, so that a pass sees it however late it runs.
    pub doubt: Option<String>,
    pub orders: Orders,
    /// What its failing objects might be waiting for.
    pub needs: BTreeSet<Need>,
    /// The `since` of the file whose faults were last logged.
    pub logged: Option<tokio::time::Instant>,
}

/// Kind, name, group, namespace and file: the objects of one name sort together, whatever their scope.
type Declaration = (Arc<str>, Arc<str>, Arc<str>, Arc<str>, RelPath);

#[derive(Default)]
pub struct World {
    pub root: PathBuf,
    pub directory: Arc<Directory>,
    /// The untrustworthy states of the directory before the Addons were first listed.
    pub early_doubts: Vec<Arc<Directory>>,
    pub places: BTreeMap<RelPath, Place>,
    pub records: HashMap<String, Arc<Record>>,
    /// The Addons that were seen or written since the last listing began.
    pub written: HashSet<String>,
    /// Which path each name is given to, whether or not its Addon exists yet.
    named: HashMap<String, RelPath>,
    /// The Addons of other controllers. One becomes ours when its file appears.
    foreign: BTreeSet<String>,
    declarations: BTreeSet<Declaration>,
    /// The Addons whose inventories have each object.
    holders: HashMap<ObjectId, Vec<RelPath>>,
}

impl World {
    pub fn new(root: PathBuf) -> Self {
        Self { root, ..Self::default() }
    }

    pub fn manifest(&self, path: &RelPath) -> Option<&Arc<Manifest>> {
        self.places.get(path)?.file.as_ref()?.manifest.as_ref()
    }

    pub fn record(&self, path: &RelPath) -> Option<&Arc<Record>> {
        self.records.get(self.places.get(path)?.name.as_ref()?)
    }

    pub fn ledger(&self, path: &RelPath) -> Option<&Ledger> {
        self.record(path)?.ledger()
    }

    pub fn path_named(&self, name: &str) -> Option<&RelPath> {
        self.named.get(name)
    }

    /// Whether `name` is an Addon of another controller that is not being taken over.
    pub fn is_foreign(&self, name: &str) -> bool {
        self.foreign.contains(name) && !self.named.contains_key(name)
    }

    pub fn set_file(&mut self, path: &RelPath, file: Option<File>) {
        let place = self.places.entry(path.clone()).or_default();
        let declared = |file: &Option<File>| file.as_ref().and_then(|file| file.manifest.clone());
        let (before, after) = (declared(&place.file), declared(&file));
        place.doubt = place.doubt.take().filter(|_| file.is_none());
        place.file = file;
        if before.as_ref().map(Arc::as_ptr) == after.as_ref().map(Arc::as_ptr) {
            return;
        }
        let declaration = |object: &Object| {
            let namespace = object.namespace_or_default().into();
            (object.kind.clone(), object.name.clone(), object.group().into(), namespace, path.clone())
        };
        for object in before.iter().flat_map(|manifest| &manifest.objects) {
            self.declarations.remove(&declaration(object));
        }
        self.declarations.extend(after.iter().flat_map(|manifest| &manifest.objects).map(declaration));
    }

    /// Notes on every path without a file why `directory` is not to be believed, if it is not.
    pub fn latch_doubts(&mut self, directory: &Directory) {
        for (path, place) in
            self.places.iter_mut().filter(|(_, place)| place.file.is_none() && place.doubt.is_none())
        {
            place.doubt = directory.doubt(path, None);
        }
    }

    /// The local files that declare `id`.
    pub fn declarers<'a>(&'a self, id: &'a ObjectId) -> impl Iterator<Item = &'a RelPath> {
        let first = (
            id.kind.clone(),
            id.name.clone(),
            id.group.clone(),
            id.namespace.clone().unwrap_or_default(),
            "".into(),
        );
        let same = move |(kind, name, group, namespace, _): &&Declaration| {
            (kind, name, group) == (&id.kind, &id.name, &id.group)
                && id.namespace.as_ref().is_none_or(|ours| ours == namespace)
        };
        self.declarations.range(first..).take_while(same).map(|(.., path)| path)
    }

    /// The addons whose inventories have `id`.
    pub fn holders<'a>(&'a self, id: &'a ObjectId) -> impl Iterator<Item = (&'a RelPath, &'a Entry)> {
        let entry = |path| Some((path, self.ledger(path)?.objects.0.get(id)?));
        self.holders.get(id).into_iter().flatten().filter_map(entry)
    }

    /// Every object that some addon tracks.
    pub fn tracked(&self) -> impl Iterator<Item = &ObjectId> {
        self.holders.keys()
    }

    /// Sets or drops the Addon `name`. Returns the paths that should take another look, its own first.
    pub fn set_record(&mut self, name: &str, record: Option<Arc<Record>>) -> Vec<RelPath> {
        let before = match &record {
            Some(record) => self.records.insert(name.into(), record.clone()),
            None => self.records.remove(name),
        };
        if record.as_ref().is_some_and(|record| matches!(record.origin, Origin::Foreign { .. })) {
            self.foreign.insert(name.into());
        } else {
            self.foreign.remove(name);
        }
        let mut concerned = record.as_ref().map(|record| self.link(record)).unwrap_or_default();
        concerned.extend(self.named.get(name).cloned());
        let (old, new) =
            (before.as_ref().and_then(|it| it.ledger()), record.as_ref().and_then(|it| it.ledger()));
        for (id, path) in old.iter().flat_map(|ledger| ledger.objects.0.keys().map(|id| (id, &ledger.path))) {
            if let Some(paths) = self.holders.get_mut(id) {
                paths.retain(|holder| holder != path);
                if paths.is_empty() {
                    self.holders.remove(id);
                }
            }
        }
        for (id, path) in new.iter().flat_map(|ledger| ledger.objects.0.keys().map(|id| (id, &ledger.path))) {
            self.holders.entry(id.clone()).or_insert_with(|| Vec::with_capacity(1)).push(path.clone());
        }
        let claim = |ledger: Option<&Ledger>, id| {
            ledger?.objects.0.get(id).map(|entry| (entry.dropped, entry.pending))
        };
        let ids = old.into_iter().chain(new).flat_map(|ledger| ledger.objects.0.keys());
        let mut others = BTreeSet::new();
        for id in ids.filter(|id| claim(old, id) != claim(new, id)) {
            others.extend(self.declarers(id).chain(self.holders.get(id).into_iter().flatten()).cloned());
        }
        concerned.extend(others);
        concerned
    }

    /// Gives a record's name to its path. Returns a path that had counted on that name and lost it.
    fn link(&mut self, record: &Record) -> Vec<RelPath> {
        let is_foreign = self.foreign.contains(&record.name);
        let has_file = |path: &RelPath| self.places.get(path).is_some_and(|place| place.file.is_some());
        let is_vacant = |path: &RelPath| {
            self.record(path).is_none_or(|other| other.name == record.name || other.stored.is_none())
        };
        let path = record.path(&self.root).filter(|path| (!is_foreign || has_file(path)) && is_vacant(path));
        let loser = self.named.get(&record.name).filter(|holder| Some(*holder) != path.as_ref()).cloned();
        if let Some(place) = loser.as_ref().and_then(|loser| self.places.get_mut(loser)) {
            place.name = None;
            self.named.remove(&record.name);
        }
        if let Some(path) = path {
            self.give_name(&path, record.name.clone());
        }
        loser.into_iter().collect()
    }

    fn give_name(&mut self, path: &RelPath, name: String) {
        let before = self.places.entry(path.clone()).or_default().name.replace(name.clone());
        before.map(|before| self.named.remove(&before));
        self.named.insert(name, path.clone());
    }

    /// Names the files among `paths` that have no name. `earlier` is the name that a file had in an earlier run.
    pub fn assign_names(&mut self, paths: &[RelPath], earlier: impl Fn(&RelPath) -> Option<String>) {
        let is_nameless = |world: &Self, path: &RelPath| {
            world.places.get(path).is_some_and(|place| place.name.is_none() && place.file.is_some())
        };
        if !paths.iter().any(|path| is_nameless(self, path)) {
            return;
        }
        let foreign = self.foreign.iter().filter_map(|name| self.records.get(name));
        for record in foreign.cloned().collect::<Vec<_>>() {
            self.link(&record);
        }
        let is_free =
            |world: &Self, name: &str| !world.named.contains_key(name) && !world.records.contains_key(name);
        // In rounds, so that a derived name never takes one that another file has a better right to.
        for round in 0..3 {
            for path in paths {
                let name = match round {
                    _ if !is_nameless(self, path) => None,
                    0 => earlier(path),
                    1 => k3s_name(path).map(String::from),
                    _ => Some(other_name(path, |name| is_free(self, name))),
                };
                if let Some(name) = name.filter(|name| is_free(self, name)) {
                    self.give_name(path, name);
                }
            }
        }
    }

    /// Forgets a path that has neither a file nor an Addon. Returns its name.
    pub fn forget(&mut self, path: &RelPath) -> Option<String> {
        let name = self.places.remove(path)?.name?;
        self.named.remove(&name);
        if self.records.get(&name).is_some_and(|record| record.stored.is_none()) {
            self.set_record(&name, None);
        }
        Some(name)
    }
}
