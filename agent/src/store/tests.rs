use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Instant;

use tempfile::tempdir;

use super::formats::{KeyValue, MIGRATIONS, Migration, copy_tree};
use super::*;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stores");

fn open(root: &Path) -> Store {
    Store::open(&StateDir::lock(root).unwrap())
}

/// Small values and ones that get a file.
fn samples() -> Vec<KeyValue> {
    (0..40u8)
        .map(|n| (format!("key-{n:02}").into_bytes(), vec![n; if n % 10 == 0 { 5000 } else { 300 }]))
        .collect()
}

fn fill(root: &Path) {
    let store = open(root);
    samples().into_iter().for_each(|(key, value)| store.put(Table::Contents, key, value));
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
    store.put(Table::Contents, b"key-01".into(), vec![7; 64 << 20]);
    store.remove(Table::Contents, b"key-00".into());
    let check = |store: Store| {
        assert_eq!(store.get(Table::Contents, b"key-00"), None);
        assert_eq!(store.get(Table::Contents, b"key-01").unwrap().len(), 64 << 20);
        assert_eq!(store.entries(Table::Contents)[1..], samples()[2..]);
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
        open(pristine.path()).put(Table::Contents, key, value);
    }
    let (mut random, mut detected) = (fastrand::Rng::with_seed(1), 0);
    for round in 0..40 {
        let root = tempdir().unwrap();
        copy_tree(pristine.path(), root.path()).unwrap();
        let victims = files(&root.path().join("store-1/sled"));
        let (path, mut bytes) = random.choice(victims).unwrap();
        let place = random.choice((0..bytes.len()).filter(|&i| bytes[i] != 0).collect::<Vec<_>>()).unwrap();
        match round % 3 {
            0 => bytes[place] ^= random.u8(1..),
            1 => bytes.truncate(place),
            _ => random.fill(&mut bytes),
        }
        fs::write(path, bytes).unwrap();

        let store = open(root.path());
        let is_set_aside = root.path().join("store-1.damaged").exists();
        detected += usize::from(is_set_aside);
        assert!(
            store.entries(Table::Contents) == if is_set_aside { vec![] } else { samples() },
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
    for path in files(&root.path().join("store-1/values")).keys() {
        fs::write(path, "noise").unwrap();
    }
    assert_eq!(open(root.path()).get(Table::Contents, b"key-10"), None);
    fill(root.path());
    assert_eq!(open(root.path()).entries(Table::Contents), samples());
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
    let mut database = formats::open(root.path(), MIGRATIONS).unwrap();
    let mut size_after = |edits: std::ops::Range<usize>| {
        for first in edits.step_by(10) {
            let value = |n: usize| {
                format!("{n:05}").repeat(if n.is_multiple_of(50) { 2000 } else { 200 }).into_bytes()
            };
            let edit = |n: usize| (Table::Contents.key(&[(n % 100) as u8]), Some(Arc::new(value(n))));
            database.commit(&(first..first + 10).map(edit).collect()).unwrap();
        }
        files(root.path()).values().map(Vec::len).sum::<usize>()
    };
    let (early, late) = (size_after(0..2000), size_after(2000..12_000));
    // sled's file moves by segments of 512 KiB.
    assert!(late <= early + (3 << 19), "from {early} to {late} bytes");
}

const APPEND: Migration = |(key, value)| Ok(Some((key, [&value[..], b"+"].concat())));
const KEEP_LARGE: Migration = |(key, value)| Ok((value.len() == 5001).then_some((key, value)));

#[test]
fn migrations_run_in_order_on_a_copy() {
    let root = tempdir().unwrap();
    fill(root.path());
    let before = files(&root.path().join("store-1"));
    assert_eq!(formats::open(root.path(), &[APPEND, KEEP_LARGE]).unwrap().scan(&[]).count(), 4);
    let later = formats::open(root.path(), &[APPEND, KEEP_LARGE, APPEND]).unwrap();
    assert_eq!(later.scan(&[]).map(|(_, value)| value.len()).collect::<Vec<_>>(), [5002; 4]);
    assert!(files(&root.path().join("store-1")) == before);
}

#[test]
fn a_migration_that_is_killed_starts_over() {
    use nix::sys::signal::{Signal, raise};
    const VICTIMS_ROOT: &str = "MANIFESTD_TEST_MIGRATE";
    if let Some(root) = std::env::var_os(VICTIMS_ROOT) {
        let dies: Migration = |entry| {
            entry.0.ends_with(b"30").then(|| raise(Signal::SIGKILL));
            Ok(Some(entry))
        };
        return drop(formats::open(root.as_ref(), &[dies]));
    }
    let root = tempdir().unwrap();
    fill(root.path());
    let mut victim = std::process::Command::new(std::env::current_exe().unwrap());
    let end =
        victim.arg("a_migration_that_is_killed").env(VICTIMS_ROOT, root.path()).output().unwrap().status;
    assert_eq!(std::os::unix::process::ExitStatusExt::signal(&end), Some(Signal::SIGKILL as i32));
    assert!(root.path().join("store-2.migrating").exists() && !root.path().join("store-2").exists());
    assert_eq!(formats::open(root.path(), &[APPEND]).unwrap().scan(&[]).count(), samples().len());
    assert!(!root.path().join("store-2.migrating").exists());
}

#[test]
fn a_failed_migration_keeps_the_old_store_and_starts_empty() {
    let root = tempdir().unwrap();
    fill(root.path());
    assert_eq!(formats::open(root.path(), &[|_| Err("no".into())]).unwrap().scan(&[]).count(), 0);
    assert_eq!(open(root.path()).entries(Table::Contents), samples());
}

#[test]
fn a_newer_store_is_left_untouched() {
    let root = tempdir().unwrap();
    fill(root.path());
    let newer = root.path().join("store-99");
    fs::rename(root.path().join("store-1"), &newer).unwrap();
    let before = files(&newer);
    assert_eq!(open(root.path()).entries(Table::Contents), []);
    fill(root.path());
    assert!(files(&newer) == before);
}

fn unpack(fixture: &str) -> tempfile::TempDir {
    let root = tempdir().unwrap();
    let archive = fs::File::open(format!("{FIXTURES}/{fixture}.tar.gz")).unwrap();
    tar::Archive::new(flate2::read::GzDecoder::new(archive)).unpack(root.path()).unwrap();
    root
}

/// That agent wrote this store when it made the fixture `layered` of the cluster tests.
#[test]
fn every_table_of_199f3be_opens() {
    let root = unpack("199f3be");
    let store = open(root.path());
    for (table, key, part) in [
        (Table::Addons, "dns.yaml", r#""name":"dns""#),
        (Table::Contents, "shadowed.yaml", "the operator's"),
        (Table::Contents, "sealed.yaml", "ENC[AES256_GCM"),
        (Table::Recipes, "dns.yaml", r#""path":"patches.yaml""#),
        (Table::Layers, "", r#""shadowed.yaml""#),
    ] {
        let value = String::from_utf8(store.get(table, key.as_bytes()).unwrap_or_default()).unwrap();
        assert!(value.contains(part), "{table:?} has under {key:?}: {value}");
    }
}

#[test]
fn the_fixture_of_every_format_opens() {
    for format in 1..=MIGRATIONS.len() + 1 {
        let root = unpack(&format!("format-{format}"));
        assert_eq!(open(root.path()).entries(Table::Contents), samples(), "format {format}");
    }
}

#[test]
#[ignore = "writes the fixture of a new format"]
fn write_fixture() {
    let root = tempdir().unwrap();
    fill(root.path());
    let file = fs::File::create_new(format!("{FIXTURES}/format-{}.tar.gz", MIGRATIONS.len() + 1)).unwrap();
    let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(file, flate2::Compression::best()));
    archive.mode(tar::HeaderMode::Deterministic);
    archive.sparse(false);
    archive.append_dir_all(".", root.path()).unwrap();
    archive.into_inner().unwrap().finish().unwrap();
}
