//! The static archives of the site: which ones its files name, what is in force at each path, and going back to a
//! stored one. Everything here blocks.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;

use super::revisions::{Record, Shelf, SiteRevision, Why};
use super::source::static_dirs;
use crate::digest::Checksum;
use crate::manifest::{Object, kinds};
use crate::settings::{ArchiveCover, FileRollback, Settings};
use crate::store::Packed;
use crate::subject::ChartName;

pub const URL: &str = "https://%{KUBERNETES_API}%/static/";
/// The size of an archive, packed.
pub const LARGEST: u64 = 32 << 20;

/// Archives by their path below the static directories.
pub type List = BTreeMap<String, Checksum>;

/// What follows [`URL`], as a path. `None` if it leads out of the static directory.
pub fn path_of(rest: &str) -> Option<PathBuf> {
    let path = PathBuf::from(&*percent_encoding::percent_decode_str(rest).decode_utf8_lossy());
    path.components().all(|part| matches!(part, Component::Normal(_))).then_some(path)
}

/// The archives that a HelmChart names, or a Patch on one.
pub fn named_by(document: &Object) -> impl Iterator<Item = String> {
    let urls = document.json.match_indices(URL).map(|(start, _)| &document.json[start + URL.len()..]);
    let paths = urls.filter_map(|rest| path_of(rest.split(['"', '\\']).next()?.trim_end()));
    paths.map(|path| key_of(&path)).filter(|path| !path.is_empty())
}

fn key_of(path: &Path) -> String {
    path.components().collect::<PathBuf>().to_string_lossy().into()
}

/// The archive that is in force at `path`, for `chart` or for the site. Fails with the place that it is missing from.
pub fn read(
    settings: &Settings,
    chart: Option<&ChartName>,
    path: &Path,
) -> Result<Bytes, (PathBuf, io::Error)> {
    let mut found = read_from_disk(settings, path);
    let key = key_of(path);
    let mut covers: Vec<_> =
        settings.archive_covers.lock().iter().filter(|it| it.path == key).cloned().collect();
    covers.retain(|it| {
        it.of_file.as_ref().is_none_or(|file| chart.is_some_and(|chart| file.charts.contains(chart)))
    });
    // A file's rollback goes on top of the site's.
    covers.sort_by_key(|cover| cover.of_file.is_some());
    for cover in covers {
        if found.as_ref().ok().is_none_or(|bytes| cover.over.contains(&Checksum::of(bytes))) {
            let damaged =
                || io::Error::other("it is set aside for an earlier one, whose stored copy is damaged");
            found = cover.bytes.ok_or_else(|| (settings.static_dir.join(path), damaged()));
        }
    }
    found
}

/// From the highest layer that has one. A file that is too large is cut off just past the limit.
fn read_from_disk(settings: &Settings, path: &Path) -> Result<Bytes, (PathBuf, io::Error)> {
    let disk = &settings.machine.disk;
    let mut places = static_dirs(settings).into_iter().map(|dir| dir.join(path));
    // One that cannot be looked at must not give way to another chart below it.
    let is_absent = |place: &PathBuf| {
        !disk.is_link(place) && disk.metadata(place).is_err_and(|it| it.kind() == ErrorKind::NotFound)
    };
    let place = places.find(|place| !is_absent(place)).unwrap_or_else(|| settings.static_dir.join(path));
    disk.read_up_to(&place, LARGEST + 1).map(Bytes::from).map_err(|error| (place, error))
}

/// A chart of a file, and the static archive that it names.
pub struct StaticChart {
    pub name: ChartName,
    pub path: String,
}

impl StaticChart {
    pub fn all_of(objects: &[Object]) -> Vec<Self> {
        objects.iter().filter_map(Self::of).collect()
    }

    pub fn of(object: &Object) -> Option<Self> {
        if !object.is(kinds::HELM_CHART) {
            return None;
        }
        let path = named_by(object).next()?;
        Some(Self { name: ChartName::new(object.namespace_or_default(), &object.name), path })
    }
}

/// A list, and the bytes of those on it that may not be stored yet.
#[derive(Default)]
pub struct Listing {
    pub list: List,
    pub contents: Vec<(Checksum, Packed)>,
}

impl Listing {
    /// `before` is a list whose archives are stored.
    pub fn add(&mut self, path: &str, bytes: &[u8], before: &List) {
        let checksum = Checksum::of(bytes);
        self.list.insert(path.into(), checksum);
        if before.get(path) != Some(&checksum) {
            self.contents.push((checksum, Packed::of(bytes)));
        }
    }

    pub fn contents(&self) -> impl Iterator<Item = (Checksum, &Packed)> {
        self.contents.iter().map(|(checksum, bytes)| (*checksum, bytes))
    }
}

#[derive(Clone)]
pub struct Archives {
    settings: Arc<Settings>,
    shelf: Arc<Shelf>,
    /// Called when another archive may be in force, though no disk has changed.
    on_change: Arc<dyn Fn() + Send + Sync>,
}

impl Archives {
    /// Puts back in force what was so in the run before.
    pub fn open(
        settings: Arc<Settings>,
        shelf: Arc<Shelf>,
        on_change: impl Fn() + Send + Sync + 'static,
    ) -> Self {
        let mut covers: Vec<ArchiveCover> = shelf.record(Record::ArchiveCovers).unwrap_or_default();
        let archives = Self { settings, shelf, on_change: Arc::new(on_change) };
        for cover in &mut covers {
            cover.bytes = archives.content(&cover.path, cover.instead);
        }
        *archives.settings.archive_covers.lock() = covers;
        archives
    }

    pub fn read(&self, chart: Option<&ChartName>, path: &str) -> Option<Bytes> {
        read(&self.settings, chart, Path::new(path)).ok().filter(|bytes| bytes.len() as u64 <= LARGEST)
    }

    /// Lists anew in `revision` what `find` gives for each archive that its files have `named`, and for each that is
    /// or was `replaced`. A named one that is missing stays as it was: doubt is not absence.
    pub fn list(
        revision: &mut SiteRevision,
        named: &BTreeSet<String>,
        mut replaced: BTreeSet<String>,
        find: impl Fn(&str) -> Option<Bytes>,
    ) -> Listing {
        let before = revision.all_archives();
        replaced.extend(revision.unnamed_archives.keys().cloned());
        let mut listing = Listing::default();
        for path in named.union(&replaced) {
            if let Some(bytes) = find(path) {
                listing.add(path, &bytes, &before);
            } else if let Some(checksum) = before.get(path).filter(|_| named.contains(path)) {
                listing.list.insert(path.clone(), *checksum);
            }
        }
        (revision.archives, revision.unnamed_archives) =
            listing.list.clone().into_iter().partition(|(path, _)| named.contains(path));
        listing
    }

    /// The paths at which the site has put a stored archive in force.
    pub fn covered(&self) -> BTreeSet<String> {
        let covers = self.settings.archive_covers.lock();
        covers.iter().filter(|cover| cover.of_file.is_none()).map(|cover| cover.path.clone()).collect()
    }

    /// Stores again each archive of `list` whose copy is damaged, if it is still at hand.
    pub fn mend(&self, list: &List) {
        for (path, checksum) in list.iter().filter(|(_, checksum)| self.shelf.content(**checksum).is_none()) {
            if let Some(bytes) = self.on_disk(path).filter(|bytes| Checksum::of(bytes) == *checksum) {
                self.shelf.mend([(*checksum, &Packed::of(&bytes))]);
            }
        }
    }

    /// Fails unless each archive of `list` is stored or on the disk.
    pub fn check(&self, list: &List) -> Result<(), String> {
        for (path, checksum) in list {
            if self.content(path, *checksum).is_none() {
                return Err(format!("the stored copy of its static archive {path:?} is damaged or missing"));
            }
        }
        Ok(())
    }

    fn content(&self, path: &str, checksum: Checksum) -> Option<Bytes> {
        let on_disk = || self.on_disk(path).filter(|bytes| Checksum::of(bytes) == checksum);
        self.shelf.content(checksum).map(Bytes::from).or_else(on_disk)
    }

    /// Whatever is put in force over it.
    pub fn on_disk(&self, path: &str) -> Option<Bytes> {
        read_from_disk(&self.settings, Path::new(path)).ok().filter(|bytes| bytes.len() as u64 <= LARGEST)
    }

    /// The covers that put `list` in force for the site. With `undoes_a_deploy`, what that is still copying in is set
    /// aside too.
    pub fn plan_for_site(
        &self,
        list: &List,
        why: Why,
        undoes_a_deploy: bool,
    ) -> Result<Vec<ArchiveCover>, String> {
        let before = self.settings.archive_covers.lock().clone();
        let mut covers = Vec::new();
        for (path, instead) in list {
            let mut over = Vec::from_iter(self.on_disk(path).map(Checksum::of));
            // The list carries over what is missing, and a deploy is not going to copy that in.
            if over.is_empty() && why == Why::Deploy {
                continue;
            }
            let coming =
                before.iter().filter(|it| undoes_a_deploy && it.of_file.is_none() && it.path == *path);
            over.extend(coming.map(|it| it.instead));
            if over.is_empty() || over.iter().any(|checksum| checksum != instead) {
                covers.push(self.cover(path, over, *instead, None));
            }
        }
        self.check(&covers.iter().map(|cover| (cover.path.clone(), cover.instead)).collect())?;
        Ok(covers)
    }

    /// Puts the archives of a file's earlier content in force for its charts, unless they have been already.
    pub fn go_back(&self, rollback: FileRollback, list: &List) {
        let is_of_it = |file: &FileRollback| file.addon == rollback.addon && file.content == rollback.content;
        let mut covers = self.settings.archive_covers.lock().clone();
        covers.retain(|cover| cover.of_file.as_ref().is_some_and(is_of_it));
        if covers.is_empty() {
            for (path, instead) in list {
                // Also where the two are equal, so that a restart does not take a later change for the one that failed.
                let over = Vec::from_iter(self.read(None, path).map(Checksum::of));
                covers.push(self.cover(path, over, *instead, None));
            }
        }
        // Its charts can change hands meanwhile.
        for cover in &mut covers {
            cover.of_file = Some(rollback.clone());
        }
        self.replace(|it| it.of_file.as_ref().is_some_and(|file| file.addon == rollback.addon), covers);
    }

    fn cover(
        &self,
        path: &str,
        over: Vec<Checksum>,
        instead: Checksum,
        of_file: Option<FileRollback>,
    ) -> ArchiveCover {
        ArchiveCover { path: path.into(), over, instead, of_file, bytes: self.content(path, instead) }
    }

    pub fn set_for_site(&self, covers: Vec<ArchiveCover>) {
        self.replace(|cover| cover.of_file.is_none(), covers);
    }

    /// Does not block, unless there is one to end.
    pub fn end_rollbacks(&self, is_over: impl Fn(&str) -> bool) {
        self.replace(|cover| cover.of_file.as_ref().is_some_and(|file| is_over(&file.addon)), Vec::new());
    }

    /// At a commit, uncovers the site's archives where the disk has moved on. Says whether any is left.
    pub fn drop_spent(&self) -> bool {
        let mut covers = self.settings.archive_covers.lock().clone();
        covers.retain(|cover| {
            cover.of_file.is_none()
                && self.on_disk(&cover.path).is_none_or(|bytes| cover.over.contains(&Checksum::of(bytes)))
        });
        let is_any_left = !covers.is_empty();
        self.set_for_site(covers);
        is_any_left
    }

    fn replace(&self, is_replaced: impl Fn(&ArchiveCover) -> bool, new: Vec<ArchiveCover>) {
        let mut covers = self.settings.archive_covers.lock();
        if covers.iter().filter(|cover| is_replaced(cover)).eq(&new) {
            return;
        }
        covers.retain(|cover| !is_replaced(cover));
        covers.extend(new);
        self.shelf.set_record(Record::ArchiveCovers, &*covers);
        drop(covers);
        (self.on_change)();
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_document_names_the_archives_that_helm_would_read() {
        for (chart, expected) in [
            (format!("{URL}a.tgz"), Some("a.tgz")),
            (format!(" {URL}charts//a%2B1.tgz\n"), Some("charts/a+1.tgz")),
            (format!("{URL}../state/db"), None),
            (URL.into(), None),
            ("https://example.com/static/a.tgz".into(), None),
        ] {
            let document = json!({
                "apiVersion": "helm.cattle.io/v1", "kind": "HelmChart", "metadata": {"name": "a"}, "spec": {"chart": chart},
            });
            let named: Vec<_> = named_by(&crate::manifest::object_of(&document).unwrap()).collect();
            assert_eq!(named, Vec::from_iter(expected), "{chart}");
        }
    }
}
