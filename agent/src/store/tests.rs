use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Instant;

use tempfile::tempdir;

use super::format_1::{OldStore, OldTable};
use super::formats::{FORMAT, copy_tree};
use super::*;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stores");

fn open(root: &Path) -> Store {
    Store::open(&StateDir::lock(root).unwrap())
}

/// Small values and ones that get a file.
fn samples() -> Vec<(Vec<u8>, Vec<u8>)> {
    (0..40u8)
        .map(|n| (format!("key-{n:02}").into_bytes(), vec![n; if n % 10 == 0 { 5000 } else { 300 }]))
        .collect()
}

fn fill(root: &Path) {
    let store = open(root);
    samples().into_iter().for_each(|(key, value)| store.put(Table::LastGood, key, value));
}

fn files(path: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let Ok(entries) = fs::read_dir(path) else { return [(path.into(), fs::read(path).unwrap())].into() };
    entries.flat_map(|entry| files(&entry.unwrap().path())).collect()
}

fn until(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60));
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn changes_are_seen_at_once_and_after_a_restart() {
    let root = tempdir().unwrap();
    fill(root.path());
    let store = open(root.path());
    store.put(Table::Addons, b"key-01".into(), b"other table".into());
    store.put(Table::LastGood, b"key-01".into(), vec![7; 64 << 20]);
    store.remove(Table::LastGood, b"key-00".into());
    let check = |store: Store| {
        assert_eq!(store.get(Table::LastGood, b"key-00"), None);
        assert_eq!(store.get(Table::LastGood, b"key-01").unwrap().len(), 64 << 20);
        assert_eq!(store.entries(Table::LastGood)[1..], samples()[2..]);
        assert_eq!(store.entries(Table::Addons), [(b"key-01".into(), b"other table".into())]);
    };
    check(store);
    check(open(root.path()));
}

#[test]
fn the_directory_is_private_and_has_one_holder() {
    let root = tempdir().unwrap();
    let path = root.path().join("a/state");
    let first = StateDir::lock(&path).unwrap();
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o700);
    assert!(StateDir::lock(&path).unwrap_err().to_string().contains("already running"));
    drop(first);
    StateDir::lock(&path).unwrap();
}

#[test]
fn damage_never_gives_a_wrong_or_partial_answer() {
    let pristine = tempdir().unwrap();
    for (key, value) in samples() {
        open(pristine.path()).put(Table::LastGood, key, value);
    }
    let (mut random, mut detected) = (fastrand::Rng::with_seed(1), 0);
    for round in 0..40 {
        let root = tempdir().unwrap();
        copy_tree(pristine.path(), root.path()).unwrap();
        let victims = files(&root.path().join("store-2/sled"));
        let (path, mut bytes) = random.choice(victims).unwrap();
        let place = random.choice((0..bytes.len()).filter(|&i| bytes[i] != 0).collect::<Vec<_>>()).unwrap();
        match round % 3 {
            0 => bytes[place] ^= random.u8(1..),
            1 => bytes.truncate(place),
            _ => random.fill(&mut bytes),
        }
        fs::write(path, bytes).unwrap();

        let store = open(root.path());
        let is_set_aside = root.path().join("store-2.damaged").exists();
        detected += usize::from(is_set_aside);
        assert!(
            store.entries(Table::LastGood) == if is_set_aside { vec![] } else { samples() },
            "round {round}"
        );
        assert!(!store.is_degraded(), "round {round}");
    }
    assert!(detected > 10);
}

#[test]
fn a_damaged_large_value_is_absent_until_it_is_put_again() {
    let root = tempdir().unwrap();
    fill(root.path());
    for path in files(&root.path().join("store-2/values")).keys() {
        fs::write(path, "noise").unwrap();
    }
    assert_eq!(open(root.path()).get(Table::LastGood, b"key-10"), None);
    fill(root.path());
    assert_eq!(open(root.path()).entries(Table::LastGood), samples());
}

#[test]
fn an_unusable_directory_degrades_the_store_until_it_returns() {
    let parent = tempdir().unwrap();
    let root = parent.path().join("state");
    let store = open(&root);
    fs::remove_dir_all(&root).unwrap();
    fs::write(&root, "in the way").unwrap();
    store.put(Table::Addons, b"a".into(), b"1".into());
    until(|| store.is_degraded());
    assert_eq!(store.get(Table::Addons, b"a").unwrap(), b"1");

    fs::remove_file(&root).unwrap();
    until(|| !store.is_degraded());
    store.close();
    assert_eq!(open(&root).get(Table::Addons, b"a").unwrap(), b"1");
}

#[test]
fn ten_thousand_edits_do_not_grow_the_store() {
    let root = tempdir().unwrap();
    let mut database = formats::open(root.path()).unwrap();
    let mut size_after = |edits: std::ops::Range<usize>| {
        for first in edits.step_by(10) {
            let value = |n: usize| {
                format!("{n:05}").repeat(if n.is_multiple_of(50) { 2000 } else { 200 }).into_bytes()
            };
            let edit = |n: usize| (Table::LastGood.key(&[(n % 100) as u8]), Some(Arc::new(value(n))));
            database.commit(&(first..first + 10).map(edit).collect()).unwrap();
        }
        files(root.path()).values().map(Vec::len).sum::<usize>()
    };
    let (early, late) = (size_after(0..2000), size_after(2000..12_000));
    // sled's file moves by segments of 512 KiB.
    assert!(late <= early + (3 << 19), "from {early} to {late} bytes");
}

#[test]
fn a_damaged_content_is_absent_until_it_is_put_again() {
    let root = tempdir().unwrap();
    let bytes = b"kind: ConfigMap\n".repeat(1000);
    let checksum = Checksum::of(&bytes);
    let file = root.path().join("store-2/contents").join(checksum.hex());
    let store = open(root.path());
    for damage in [vec![0; bytes.len()], Vec::new(), bytes[1..].to_vec()] {
        store.put_content(checksum, Packed::of(&bytes));
        assert_eq!(store.content(checksum).as_ref(), Some(&bytes));
        assert!(store.flush());
        assert_eq!(fs::read(&file).unwrap(), bytes);
        assert_eq!(store.contents(), [(checksum, bytes.len() as u64)]);
        fs::write(&file, damage).unwrap();
        assert_eq!(store.content(checksum), None);
    }
    store.remove_content(checksum);
    assert!(store.flush() && !file.exists());
}

#[test]
fn a_newer_store_is_left_untouched() {
    let root = tempdir().unwrap();
    fill(root.path());
    let newer = root.path().join("store-99");
    fs::rename(root.path().join("store-2"), &newer).unwrap();
    let before = files(&newer);
    assert_eq!(open(root.path()).entries(Table::LastGood), []);
    fill(root.path());
    assert!(files(&newer) == before);
}

fn unpack(fixture: &str) -> tempfile::TempDir {
    let root = tempdir().unwrap();
    let archive = fs::File::open(format!("{FIXTURES}/{fixture}.tar.gz")).unwrap();
    tar::Archive::new(flate2::read::GzDecoder::new(archive)).unpack(root.path()).unwrap();
    root
}

#[test]
fn the_fixture_of_format_1_is_read_whole_and_left_as_it_is() {
    let root = unpack("format-1");
    let before = files(root.path());
    let mut entries = Vec::new();
    OldStore::within(root.path())
        .read(|entry| entries.push((entry.table, (entry.key, entry.value))))
        .unwrap();
    assert_eq!(entries, Vec::from_iter(samples().into_iter().map(|sample| (OldTable::Contents, sample))));
    assert!(files(root.path()) == before);
}

#[test]
fn what_is_erased_from_format_1_is_in_none_of_its_files() {
    let root = unpack("format-1");
    let old = OldStore::within(root.path());
    let has =
        |byte: u8| files(root.path()).values().any(|file| file.windows(300).any(|it| it == [byte; 300]));
    assert!(has(10) && has(11));
    old.erase(|entry| [10, 11].contains(&entry.value[0]));
    assert!(!has(10) && !has(11) && has(12) && has(20));
    let mut left = 0;
    old.read(|_| left += 1).unwrap();
    assert_eq!(left, samples().len() - 2);
}

#[test]
fn the_fixture_of_this_format_opens() {
    let root = unpack(&format!("format-{FORMAT}"));
    let store = open(root.path());
    assert_eq!(store.entries(Table::LastGood), samples());
    assert_eq!(store.content(Checksum::of("a content")).unwrap(), b"a content");
}

#[test]
#[ignore = "writes the fixture of a new format"]
fn write_fixture() {
    let root = tempdir().unwrap();
    fill(root.path());
    open(root.path()).put_content(Checksum::of("a content"), Packed::of(b"a content"));
    let file = fs::File::create_new(format!("{FIXTURES}/format-{FORMAT}.tar.gz")).unwrap();
    let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(file, flate2::Compression::best()));
    archive.mode(tar::HeaderMode::Deterministic);
    archive.sparse(false);
    archive.append_dir_all(".", root.path()).unwrap();
    archive.into_inner().unwrap().finish().unwrap();
}
