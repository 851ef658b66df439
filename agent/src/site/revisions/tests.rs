use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use jiff::Timestamp;
use tempfile::{TempDir, tempdir};

use super::*;
use crate::digest::{Checksum, Digest};
use crate::manifest::RelPath;
use crate::site::source::LayerId;
use crate::store::{Packed, StateDir, Storage, Store, Table};

fn store(root: &Path) -> Store {
    Store::open(&StateDir::lock(root).unwrap())
}

fn open(root: &Path) -> Shelf {
    Shelf::open(Arc::new(store(root)), Some(OlderAgent::within(root)))
}

fn stored_bytes(shelf: &Shelf) -> u64 {
    assert!(shelf.flush());
    shelf.store.contents().iter().map(|(_, size)| size).sum()
}

fn recipe(path: &str, text: &str) -> Recipe {
    let part = Part::new(path.into(), LayerId::Operator, Checksum::of(text));
    Recipe { parts: vec![part], patches: Vec::new(), archives: Default::default() }
}

/// Each file becomes Ready, and the site is committed.
fn deploy(shelf: &Shelf, files: &BTreeMap<&str, String>) -> RevisionId {
    let mut list = LayerList::default();
    for (path, text) in files {
        let checksum = Checksum::of(text);
        let packed = Packed::of(text.as_bytes());
        shelf.set_last_good(&(*path).into(), Some(&recipe(path, text)), [(checksum, &packed)]);
        if shelf.history(Digest::of(path)).last().is_none_or(|last| last.checksum != checksum) {
            let entry = HistoryEntry { number: 1, checksum, time: Timestamp::UNIX_EPOCH };
            shelf.add_to_history(Digest::of(path), entry, &recipe(path, text), []);
        }
        list.files.insert((*path).into(), checksum);
    }
    let revision = SiteRevision { layers: vec![list], ..SiteRevision::default() };
    shelf.commit(&revision, [], Timestamp::UNIX_EPOCH);
    revision.id()
}

#[test]
fn equal_sites_have_equal_ids_wherever_they_lie() {
    let layer = |id, text: &str| LayerList {
        id,
        files: [("a.yaml".into(), Checksum::of(text))].into(),
        skips: BTreeSet::new(),
    };
    let vendor = |dir: &str, text| layer(LayerId::Vendor(dir.into()), text);
    let id = |layers| SiteRevision { layers, ..SiteRevision::default() }.id();
    let empty = LayerList { id: LayerId::Vendor("/none".into()), ..LayerList::default() };
    assert_eq!(id(vec![vendor("/one", "a")]), id(vec![empty, vendor("/other", "a")]));
    assert_ne!(id(vec![vendor("/one", "a")]), id(vec![vendor("/one", "b")]));
    assert_ne!(id(vec![vendor("/one", "a")]), id(vec![layer(LayerId::Operator, "a")]));
    let with_variable = SiteRevision { vars: [("A".into(), "1".into())].into(), ..SiteRevision::default() };
    assert_ne!(with_variable.id(), id(vec![]));
}

#[test]
fn it_keeps_20_revisions_10_contents_of_a_file_and_nothing_else() {
    let root = tempdir().unwrap();
    let shelf = open(root.path());
    let version = |number: usize| [("a.yaml", format!("{number:03}"))].into();
    let way_back = deploy(&shelf, &version(0));
    shelf.amend(way_back, |commit| commit.is_way_back = true);
    let ids: Vec<_> = (1..50).map(|number| deploy(&shelf, &version(number))).collect();
    drop(shelf);

    let shelf = open(root.path());
    let kept: Vec<_> = shelf.commits().iter().map(|commit| commit.id).collect();
    assert_eq!(kept, [&[way_back], &ids[30..]].concat());
    let numbers: Vec<_> = shelf.history(Digest::of("a.yaml")).iter().map(|entry| entry.number).collect();
    assert_eq!(numbers, Vec::from_iter(41..=50));
    assert_eq!((stored_bytes(&shelf), shelf.store.entries(Table::Revisions).len()), (20 * 3, 20));
}

#[test]
fn it_stays_within_its_bytes_and_a_large_file_spares_the_small() {
    let root = tempdir().unwrap();
    let mut shelf = open(root.path());
    shelf.most_bytes = 10_000;
    let mut random = fastrand::Rng::with_seed(13);
    let mut files = BTreeMap::new();
    for number in 0..200 {
        let (path, size) = if random.bool() { ("small", 10) } else { ("large", random.usize(1000..3000)) };
        files.insert(path, format!("{number:size$}"));
        let id = deploy(&shelf, &files);
        assert_eq!(shelf.commits().last().unwrap().id, id);
        assert!(files.values().all(|text| shelf.content(Checksum::of(text)).is_some()));
        assert!(number % 10 != 0 || stored_bytes(&shelf) <= shelf.most_bytes);
    }
    assert_eq!(shelf.history(Digest::of("small")).len(), 10);
    for commit in shelf.commits() {
        assert!(shelf.revision(commit.id).unwrap().contents().all(|it| shelf.content(it).is_some()));
    }
}

/// 199f3be wrote this store when it made the fixture `layered` of the cluster tests. The history is made here.
fn older_state() -> TempDir {
    let root = tempdir().unwrap();
    let archive =
        fs::File::open(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stores/199f3be.tar.gz")).unwrap();
    tar::Archive::new(flate2::read::GzDecoder::new(archive)).unpack(root.path()).unwrap();
    (3..6).for_each(|number| add_older_entry(root.path(), number, &format!("content {number}")));
    root
}

fn add_older_entry(root: &Path, number: u64, text: &str) {
    let entry = HistoryEntry { number, checksum: Checksum::of(text), time: Timestamp::UNIX_EPOCH };
    let content = |_| Some(text.into());
    OlderAgent::within(root).add_to_history(Digest::of("app"), &entry, &recipe("app.yaml", text), content);
}

/// The text of each part of each last good content.
type LastGood = BTreeMap<RelPath, Vec<String>>;

/// With the history of `app`.
fn all_of(shelf: &Shelf) -> (LastGood, Vec<(u64, String)>) {
    let texts = |recipe: Recipe| {
        let text = |checksum| String::from_utf8(shelf.content(checksum).unwrap()).unwrap();
        recipe.contents().map(text).collect::<Vec<_>>()
    };
    let app = Digest::of("app");
    let history = shelf.history(app).into_iter();
    let history = history.map(|entry| (entry.number, texts(shelf.recipe(app, &entry).unwrap()).concat()));
    (shelf.all_last_good().map(|(path, recipe)| (path, texts(recipe))).collect(), history.collect())
}

#[test]
fn all_that_199f3be_stored_is_taken_over() {
    let root = older_state();
    let shelf = open(root.path());
    migrate(&shelf);
    let (last_good, history) = all_of(&shelf);
    for (path, part, says) in [
        ("shadowed.yaml", 0, "the operator's"),
        ("sealed.yaml", 0, "ENC[AES256_GCM"),
        ("dns.yaml", 0, "cache 30"),
        ("dns.yaml", 1, "Patch"),
    ] {
        assert!(last_good[&path.into()][part].contains(says), "{path}");
    }
    assert_eq!(history, Vec::from_iter((3..6).map(|number| (number, format!("content {number}")))));
    assert!(shelf.store.get(Table::Addons, b"dns.yaml").is_some());
    assert!(
        shelf.record::<serde_json::Value>(Record::Layers).unwrap()["shadows"]["shadowed.yaml"].is_object()
    );
}

/// Takes only so many writes, as if the agent were then killed.
struct Dying(Store, AtomicUsize);

impl Dying {
    fn write(&self, write: impl FnOnce(&Store)) {
        if self.1.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(1)).is_ok() {
            write(&self.0);
        }
    }
}

impl Storage for Dying {
    fn get(&self, table: Table, key: &[u8]) -> Option<Vec<u8>> {
        self.0.get(table, key)
    }
    fn entries(&self, table: Table) -> Vec<(Vec<u8>, Vec<u8>)> {
        self.0.entries(table)
    }
    fn put(&self, table: Table, key: Vec<u8>, value: Vec<u8>) {
        self.write(|store| store.put(table, key, value));
    }
    fn remove(&self, table: Table, key: Vec<u8>) {
        self.write(|store| store.remove(table, key));
    }
    fn contents(&self) -> Vec<(Checksum, u64)> {
        self.0.contents()
    }
    fn content(&self, checksum: Checksum) -> Option<Vec<u8>> {
        self.0.content(checksum)
    }
    fn put_content(&self, checksum: Checksum, content: Packed) {
        self.write(|store| store.put_content(checksum, content));
    }
    fn remove_content(&self, checksum: Checksum) {
        self.write(|store| store.remove_content(checksum));
    }
    fn flush(&self) -> bool {
        self.0.flush()
    }
    fn is_degraded(&self) -> bool {
        false
    }
    fn close(&self) {}
}

#[test]
fn a_migration_that_is_killed_after_any_write_ends_the_same() {
    let whole = older_state();
    let shelf = open(whole.path());
    migrate(&shelf);
    let expected = all_of(&shelf);
    for writes in 0.. {
        let root = older_state();
        let dying = Arc::new(Dying(store(root.path()), writes.into()));
        migrate(&Shelf::open(dying.clone(), Some(OlderAgent::within(root.path()))));
        let has_ended = dying.1.load(Ordering::Relaxed) > 0;
        drop(dying);
        fs::create_dir_all(root.path().join("store-2.migrating/old/half")).unwrap();

        let shelf = open(root.path());
        migrate(&shelf);
        assert!(all_of(&shelf) == expected, "after {writes} writes");
        assert!(!root.path().join("store-2.migrating").exists());
        if has_ended {
            return assert!(writes > 30, "{writes}");
        }
    }
}

#[test]
fn what_each_agent_did_outlasts_an_os_rollback() {
    let root = older_state();
    let shelf = open(root.path());
    migrate(&shelf);
    let newer = recipe("app.yaml", "newer");
    let packed = Packed::of(b"newer");
    let entry = HistoryEntry { number: 1, checksum: Checksum::of("newer"), time: Timestamp::UNIX_EPOCH };
    shelf.add_to_history(Digest::of("app"), entry, &newer, [(Checksum::of("newer"), &packed)]);
    shelf.set_last_good(&"app.yaml".into(), Some(&newer), []);
    drop(shelf);

    // A mere restart takes nothing over again.
    let shelf = open(root.path());
    migrate(&shelf);
    assert_eq!(all_of(&shelf).0[&"app.yaml".into()], ["newer"]);
    drop(shelf);

    add_older_entry(root.path(), 6, "older again");
    OlderAgent::within(root.path()).store.erase(|entry| entry.key == b"shadowed.yaml");
    let shelf = open(root.path());
    migrate(&shelf);
    let (last_good, history) = all_of(&shelf);
    assert_eq!(history[3..], [(6, "newer".into()), (7, "older again".into())]);
    assert!(!last_good.contains_key(&"shadowed.yaml".into()) && last_good.contains_key(&"dns.yaml".into()));
}
