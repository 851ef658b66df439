//! Chart archives on disk, each named by its digest, and an index of where they came from and who needs them.
//!
//! Nothing here fails: an archive that cannot be written or read is fetched again.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::PathBuf;

use bytes::Bytes;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::origin::Origin;
use crate::digest::Checksum;
use crate::helm::source::read_file;
use crate::machine::{Disk, Durability};
use crate::subject::ChartName;

const INDEX: &str = "index.json";
/// Where an older agent left what it was writing when it was killed.
const PARTIAL: &str = ".partial";
/// Of the archives that no release needs, the most recently used are kept, up to these bounds.
const SPARE_ARCHIVES: usize = 32;
const SPARE_BYTES: u64 = 64 << 20;

/// The terms on which an archive was fetched.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CacheTerms {
    /// Names the credentials, and holds none.
    pub login: Option<String>,
    /// The server's certificate was not checked.
    pub unverified: bool,
}

impl CacheTerms {
    /// Whether a chart with these terms may have what was fetched on the terms `then`.
    fn cover(&self, then: &Self) -> bool {
        (then.login.is_none() || then.login == self.login) && (self.unverified || !then.unverified)
    }
}

/// One download.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CacheEntry {
    pub origin: Origin,
    pub terms: CacheTerms,
    pub version: String,
    pub digest: Checksum,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Index {
    /// Oldest first.
    fetched: Vec<CacheEntry>,
    /// By HelmChart, the archives of its release's revisions.
    needed: BTreeMap<String, BTreeSet<Checksum>>,
}

pub struct Cache {
    disk: Disk,
    dir: PathBuf,
    writing: Mutex<()>,
    is_read_only: bool,
}

impl Cache {
    pub fn new(disk: Disk, dir: PathBuf) -> Self {
        Self { disk, dir, writing: Mutex::default(), is_read_only: false }
    }

    pub fn read_only(self) -> Self {
        Self { is_read_only: true, ..self }
    }

    /// The downloads that would do for `origin` and that a chart with these terms may have, newest first.
    pub fn entries(&self, origin: &Origin, terms: &CacheTerms) -> Vec<CacheEntry> {
        let fits =
            |entry: &CacheEntry| origin.is_met_by(&entry.origin, &entry.version) && terms.cover(&entry.terms);
        self.index().fetched.into_iter().rev().filter(fits).collect()
    }

    /// The digest of a kept archive that begins with these hex digits.
    pub fn complete(&self, prefix: &str) -> Option<Checksum> {
        self.archives().into_iter().map(|(digest, ..)| digest).find(|digest| digest.hex().starts_with(prefix))
    }

    pub fn read(&self, digest: Checksum) -> Option<Bytes> {
        let path = self.path(digest);
        let bytes = read_file(&self.disk, &path).ok()?;
        if self.is_read_only {
            return (Checksum::of(&bytes) == digest).then_some(bytes);
        } else if Checksum::of(&bytes) != digest {
            tracing::warn!("the cached chart {} is damaged, and is dropped", path.display());
            self.disk.remove(&path).ok();
            return None;
        }
        self.disk.touch(&path).ok();
        Some(bytes)
    }

    pub fn add(&self, entry: CacheEntry, bytes: &[u8]) {
        self.update(Some((entry.digest, bytes)), |index| {
            index.fetched.retain(|other| *other != entry);
            index.fetched.push(entry);
        });
    }

    /// Keeps `archive`, and those of the `earlier` ones that are here, in place of what `chart` needed before.
    pub fn keep_for(&self, chart: &ChartName, archive: Option<(Checksum, &[u8])>, earlier: &[Checksum]) {
        let needed = earlier.iter().copied().chain(archive.map(|(digest, _)| digest)).collect();
        self.update(archive, |index| drop(index.needed.insert(chart.to_string(), needed)));
    }

    /// Erases the archives that are kept only for `chart`, and were not downloaded.
    pub fn erase_own_of(&self, chart: &ChartName) {
        self.update(None, |index| drop(index.needed.remove(&chart.to_string())));
    }

    /// What other charts than these needed becomes spare.
    pub fn keep_only_for<'a>(&self, charts: impl IntoIterator<Item = &'a ChartName>) {
        let charts: HashSet<_> = charts.into_iter().map(ToString::to_string).collect();
        self.update(None, |index| index.needed.retain(|chart, _| charts.contains(chart)));
        if !self.is_read_only {
            // Also where the index stays the same: an older agent kept the strays as spares.
            let _only_writer = self.writing.lock();
            self.erase_strays(&self.index());
            self.disk.remove(&self.dir.join(PARTIAL)).ok();
        }
    }

    fn path(&self, digest: Checksum) -> PathBuf {
        self.dir.join(format!("{}.tgz", digest.hex()))
    }

    fn index(&self) -> Index {
        serde_json::from_slice(&self.disk.read(&self.dir.join(INDEX)).unwrap_or_default()).unwrap_or_default()
    }

    /// Each with its size, most recently used first.
    fn archives(&self) -> Vec<(Checksum, u64, Timestamp)> {
        let archive = |file: PathBuf| {
            let (name, metadata) = (file.file_name()?, self.disk.metadata(&file).ok()?);
            let digest = Checksum::from_hex(name.to_str()?.strip_suffix(".tgz")?)?;
            Some((digest, metadata.size, metadata.modified))
        };
        let mut all: Vec<_> = self.disk.list(&self.dir).into_iter().flatten().filter_map(archive).collect();
        all.sort_by_key(|(.., used)| std::cmp::Reverse(*used));
        all
    }

    fn update(&self, archive: Option<(Checksum, &[u8])>, edit: impl FnOnce(&mut Index)) {
        if self.is_read_only {
            return;
        }
        let _only_writer = self.writing.lock();
        let before = self.index();
        let mut index = before.clone();
        edit(&mut index);
        let missing = archive.filter(|(digest, _)| self.read(*digest).is_none());
        if index == before && missing.is_none() {
            return;
        }
        let mut save = || {
            if let Some((digest, bytes)) = missing {
                self.disk.write(&self.path(digest), bytes, Durability::Synced)?;
            }
            self.evict(&mut index);
            self.disk.write(&self.dir.join(INDEX), &serde_json::to_vec(&index)?, Durability::Synced)
        };
        if let Err(error) = save() {
            let dir = self.dir.display();
            tracing::warn!("cannot write to the chart cache {dir}: {error}; the chart will be fetched again");
        }
    }

    /// An archive that was no download is never asked for again once no release needs it, and may have been encrypted.
    fn erase_strays(&self, index: &Index) {
        let known: HashSet<_> =
            index.needed.values().flatten().chain(index.fetched.iter().map(|entry| &entry.digest)).collect();
        for (digest, ..) in self.archives() {
            if !known.contains(&digest) {
                self.disk.remove(&self.path(digest)).ok();
            }
        }
    }

    fn evict(&self, index: &mut Index) {
        self.erase_strays(index);
        let needed: HashSet<_> = index.needed.values().flatten().collect();
        let (mut kept, mut count, mut bytes) = (HashSet::new(), 0, 0);
        for (digest, size, _) in self.archives() {
            if !needed.contains(&digest) {
                (count, bytes) = (count + 1, bytes + size);
                if count > SPARE_ARCHIVES || bytes > SPARE_BYTES {
                    self.disk.remove(&self.path(digest)).ok();
                    continue;
                }
            }
            kept.insert(digest);
        }
        index.fetched.retain(|entry| kept.contains(&entry.digest));
    }
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};
    use std::time::SystemTime;

    use super::*;

    fn origin() -> Origin {
        Origin { repo: "https://r.test".into(), chart: "a".into(), requested: "^1".into() }
    }

    fn add(cache: &Cache, content: &str, terms: CacheTerms) -> Checksum {
        let digest = Checksum::of(content);
        cache
            .add(CacheEntry { origin: origin(), terms, version: "1.0.0".into(), digest }, content.as_bytes());
        digest
    }

    fn cache() -> (tempfile::TempDir, Cache) {
        let dir = tempfile::tempdir().unwrap();
        let cache = Cache::new(Disk::default(), dir.path().join("charts"));
        (dir, cache)
    }

    #[test]
    fn what_a_release_needs_outlasts_the_bound() {
        let ((_dir, cache), chart) = (cache(), ChartName::new("default", "a"));
        let (needed, spare) =
            (add(&cache, "needed", CacheTerms::default()), add(&cache, "spare", CacheTerms::default()));
        cache.keep_for(&chart, None, &[needed]);
        for digest in [needed, spare] {
            File::open(cache.path(digest)).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        }
        (0..SPARE_ARCHIVES).for_each(|number| _ = add(&cache, &number.to_string(), CacheTerms::default()));
        assert!(cache.path(needed).exists() && !cache.path(spare).exists());
        assert_eq!(cache.entries(&origin(), &CacheTerms::default()).len(), SPARE_ARCHIVES + 1);
        cache.keep_only_for([]);
        assert!(!cache.path(needed).exists());
    }

    #[test]
    fn only_downloads_outlast_the_need_for_them() {
        let ((_dir, cache), chart) = (cache(), ChartName::new("default", "a"));
        let (download, own) = (add(&cache, "download", CacheTerms::default()), Checksum::of("own"));
        cache.keep_for(&chart, Some((own, b"own")), &[download]);
        let stray = cache.path(Checksum::of("stray"));
        fs::write(&stray, "stray").unwrap();
        cache.keep_only_for([&chart]);
        assert!(cache.path(own).exists() && !stray.exists());
        cache.erase_own_of(&chart);
        assert!(cache.path(download).exists() && !cache.path(own).exists());
    }

    #[test]
    fn damage_is_noticed_and_mended() {
        let (_dir, cache) = cache();
        let digest = add(&cache, "content", CacheTerms::default());
        fs::write(cache.path(digest), "damaged").unwrap();
        fs::write(cache.dir.join(INDEX), "{").unwrap();
        assert!(cache.read(digest).is_none());
        add(&cache, "content", CacheTerms::default());
        assert_eq!(cache.read(digest).unwrap(), "content");
        assert_eq!(cache.entries(&origin(), &CacheTerms::default()).len(), 1);
    }

    #[test]
    fn an_archive_goes_only_to_charts_that_could_have_fetched_it() {
        let login = |name: &str| CacheTerms { login: Some(name.into()), unverified: false };
        let (open, unverified) = (CacheTerms::default(), CacheTerms { login: None, unverified: true });
        for (then, now, is_given) in [
            (&open, &login("a"), true),
            (&open, &unverified, true),
            (&login("a"), &login("a"), true),
            (&login("a"), &login("b"), false),
            (&login("a"), &open, false),
            (&unverified, &open, false),
        ] {
            let (_dir, cache) = cache();
            add(&cache, "content", then.clone());
            assert_eq!(!cache.entries(&origin(), now).is_empty(), is_given, "{then:?} {now:?}");
        }
    }
}
