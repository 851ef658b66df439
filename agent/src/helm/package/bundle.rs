//! A folder of chart archives with an index, which a node reads in place of their repositories.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::Archive;
use super::origin::Origin;
use crate::digest::Checksum;
use crate::helm::source::read_file;
use crate::machine::Disk;
use crate::manifest;
use crate::runtime::{Failure, Result, StatusReason};

pub const INDEX: &str = "bundle.yaml";
const ARCHIVES: &str = "bundled";
const HEADER: &str = "# Written by `manifestd bundle`.\n";

#[derive(Default, Serialize, Deserialize)]
struct Index {
    #[serde(default)]
    charts: Vec<BundleEntry>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct BundleEntry {
    #[serde(flatten)]
    pub origin: Origin,
    /// What the request resolved to.
    pub version: String,
    pub digest: Checksum,
    /// Relative to the bundle.
    pub file: PathBuf,
}

pub struct Bundle {
    disk: Disk,
    dir: PathBuf,
    index: Index,
}

impl Bundle {
    /// A folder without an index is an empty bundle.
    pub fn open(disk: &Disk, dir: &Path) -> Result<Self> {
        let path = dir.join(INDEX);
        let index = match read_file(disk, &path) {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                Index::default()
            }
            Err(error) => return Err(damaged(&path, error)),
            Ok(bytes) => {
                serde_yaml::from_str(&manifest::text(&bytes)).map_err(|error| damaged(&path, error))?
            }
        };
        Ok(Self { disk: disk.clone(), dir: dir.into(), index })
    }

    /// What was bundled for this very request comes first.
    pub fn find(&self, origin: &Origin, pin: Option<Checksum>) -> Option<&BundleEntry> {
        let fits = |entry: &&BundleEntry| origin.is_met_by(&entry.origin, &entry.version);
        let rank = |entry: &&BundleEntry| (Some(entry.digest) == pin, entry.origin == *origin);
        self.index.charts.iter().filter(fits).max_by_key(rank)
    }

    pub fn is_empty(&self) -> bool {
        self.index.charts.is_empty()
    }

    /// Those that it has of the chart of `origin`.
    pub fn versions(&self, origin: &Origin) -> impl Iterator<Item = &str> {
        let is_same_chart =
            |it: &&BundleEntry| (&it.origin.repo, &it.origin.chart) == (&origin.repo, &origin.chart);
        self.index.charts.iter().filter(is_same_chart).map(|entry| entry.version.as_str())
    }

    pub fn read(&self, entry: &BundleEntry) -> Result<Bytes> {
        if !entry.file.components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(damaged(&self.dir.join(INDEX), "it names a file outside the bundle"));
        }
        let path = self.dir.join(&entry.file);
        let bytes = read_file(&self.disk, &path).map_err(|error| damaged(&path, error))?;
        if Checksum::of(&bytes) != entry.digest {
            return Err(damaged(&path, format!("it does not have the digest that {INDEX} gives")));
        }
        Ok(bytes)
    }

    /// Makes `dir`, and keeps other writers out of it until the result is dropped.
    pub fn lock(dir: &Path) -> io::Result<File> {
        fs::create_dir_all(dir.join(ARCHIVES))?;
        let lock = File::open(dir.join(ARCHIVES))?;
        lock.lock().map(|()| lock)
    }

    /// The archive is written before the index names it, so the bundle is whole at any moment. The archive
    /// that a range meant before stays, for files that name its version or digest.
    pub fn add(&mut self, origin: Origin, archive: &Archive) -> io::Result<BundleEntry> {
        let (version, digest) = (archive.version(), archive.digest);
        let name = format!("{:.100}-{version:.60}-{:.12}.tgz", archive.name(), digest.hex());
        let name = name.replace(|c: char| !c.is_ascii_alphanumeric() && !"+-._".contains(c), "_");
        let entry = BundleEntry { origin, version, digest, file: Path::new(ARCHIVES).join(name) };
        if self.read(&entry).is_err() {
            write_whole(&self.dir.join(&entry.file), archive.bytes())?;
        }
        if self.find(&entry.origin, None) != Some(&entry) {
            self.index.charts.retain(|other| *other != entry);
            self.index.charts.push(entry.clone());
            self.index.charts.sort_by(|one, other| one.origin.cmp(&other.origin));
            let text = serde_yaml::to_string(&self.index).map_err(io::Error::other)?;
            write_whole(&self.dir.join(INDEX), (HEADER.to_owned() + &text).as_bytes())?;
        }
        Ok(entry)
    }
}

/// Readers see the old file or the new. There is one writer for a folder, so a kill leaves one file behind
/// at most, which the next write takes over.
fn write_whole(path: &Path, content: &[u8]) -> io::Result<()> {
    let partial = path.with_file_name(".partial");
    let write = || {
        let mut file = File::create(&partial)?;
        file.write_all(content)?;
        file.sync_all()?;
        fs::rename(&partial, path)
    };
    write().inspect_err(|_| drop(fs::remove_file(&partial)))
}

fn damaged(path: &Path, cause: impl std::fmt::Display) -> Failure {
    let way_out = "copy the bundle again, or remove that file and run `manifestd bundle`";
    Failure::retry(StatusReason::BundleDamaged, format!("cannot use {}: {cause}; {way_out}", path.display()))
}
