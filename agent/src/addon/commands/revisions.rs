//! Names, compares and combines revisions of the site. Pure.

use crate::manifest::RelPath;
use crate::site::revisions::{Commit, RevisionId, SiteRevision};
use crate::site::source::LayerId;
use std::collections::{BTreeMap, BTreeSet};

pub(super) fn named(commits: &[Commit], name: &str) -> Result<RevisionId, String> {
    if let Some(labelled) = commits.iter().rfind(|it| it.label.as_deref() == Some(name)) {
        return Ok(labelled.id);
    }
    let start = name.to_ascii_lowercase();
    let fitting: BTreeSet<_> =
        commits.iter().map(|it| it.id).filter(|id| id.hex().starts_with(&start)).collect();
    match fitting.first() {
        Some(id) if fitting.len() == 1 && start.len() >= 4 => Ok(*id),
        Some(_) => {
            Err(format!("{name:?} is too short to name a revision; copy its ID from `manifestd history`"))
        }
        None => Err(format!("this node has no revision {name}; `manifestd history` lists them")),
    }
}

pub(super) fn operators_paths(revision: &SiteRevision) -> impl Iterator<Item = &RelPath> {
    revision.layer(&LayerId::Operator).into_iter().flat_map(|layer| layer.files.keys())
}

pub(super) fn has_file(revision: &SiteRevision, path: &RelPath) -> bool {
    revision.layers.iter().any(|layer| layer.files.contains_key(path))
}

pub(super) fn is_within(path: &str, folder: &str) -> bool {
    std::path::Path::new(path).starts_with(folder)
}

/// The files that only one of the two skips, and those that neither skips and that differ.
pub(super) fn changed_paths(old: &SiteRevision, new: &SiteRevision) -> BTreeSet<RelPath> {
    let skips = |revision: &SiteRevision| -> BTreeSet<String> {
        revision.layers.iter().flat_map(|layer| layer.skips.clone()).collect()
    };
    let [old_marks, new_marks] = [old, new].map(skips);
    let is_skipped =
        |path: &RelPath, marks: &BTreeSet<String>| marks.iter().any(|mark| is_within(path.as_str(), mark));
    let all = new.layers.iter().flat_map(|layer| layer.files.keys());
    let mut paths = old.changed_paths(new);
    paths.extend(all.filter(|path| is_skipped(path, &old_marks) != is_skipped(path, &new_marks)).cloned());
    paths.retain(|path| !(is_skipped(path, &old_marks) && is_skipped(path, &new_marks)));
    paths
}

/// The files whose text has the path of one of `archives`.
pub(super) fn naming_any(
    files: &[(RelPath, Vec<u8>)],
    archives: &BTreeMap<String, Option<Vec<u8>>>,
) -> BTreeSet<RelPath> {
    let names_one = |bytes: &[u8]| {
        archives.keys().any(|archive| String::from_utf8_lossy(bytes).contains(&format!("/static/{archive}")))
    };
    files.iter().filter(|(_, bytes)| names_one(bytes)).map(|(path, _)| path.clone()).collect()
}

/// `current`, with the operator's `folder` as it is in `earlier`.
pub(super) fn with_folder(current: &SiteRevision, earlier: &SiteRevision, folder: &str) -> SiteRevision {
    let mut mixed = current.clone();
    let then = earlier.layer(&LayerId::Operator).cloned().unwrap_or_default();
    for layer in mixed.layers.iter_mut().filter(|layer| layer.id.is_operators()) {
        layer.files.retain(|path, _| !is_within(path.as_str(), folder));
        layer.skips.retain(|mark| !is_within(mark, folder));
        let files = then.files.iter().filter(|(path, _)| is_within(path.as_str(), folder));
        layer.files.extend(files.map(|(path, checksum)| (path.clone(), *checksum)));
        layer.skips.extend(then.skips.iter().filter(|mark| is_within(mark, folder)).cloned());
    }
    mixed
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::digest::Checksum;
    use crate::site::revisions::LayerList;

    /// Each word is `PATH=CONTENT`, or a path that is skipped.
    fn site(words: &str) -> SiteRevision {
        let mut layer = LayerList::default();
        for word in words.split(' ') {
            match word.split_once('=') {
                Some((path, content)) => drop(layer.files.insert(path.into(), Checksum::of(content))),
                None => drop(layer.skips.insert(word.into())),
            }
        }
        SiteRevision { layers: vec![layer], ..SiteRevision::default() }
    }

    #[test]
    fn a_folder_goes_back_alone() {
        let earlier = site("a/x=1 a/gone=1 ab/x=1 top=1 a/off");
        let current = site("a/x=2 a/new=2 ab/x=2 top=2 other");
        assert_eq!(with_folder(&current, &earlier, "a"), site("a/x=1 a/gone=1 ab/x=2 top=2 a/off other"));
    }

    #[test]
    fn a_mark_changes_the_files_that_it_covers() {
        let changed = changed_paths(&site("a/x=1 ab=1 c=1 d=1 a f"), &site("a/x=1 ab=1 c=2 e=1 f=1 f"));
        assert_eq!(Vec::from_iter(changed.iter().map(RelPath::as_str)), ["a/x", "c", "d", "e"]);
    }

    #[test]
    fn a_revision_is_named_by_its_label_or_the_start_of_its_id() {
        let commit = |words: &str, label: &str| Commit {
            id: site(words).id(),
            time: Default::default(),
            follows: None,
            label: Some(label.into()),
            was_ready: true,
            is_way_back: false,
        };
        let commits = [commit("a=1", "v1"), commit("a=2", "v2"), commit("a=3", "v2")];
        let first = commits[0].id;
        assert_eq!(named(&commits, "v2"), Ok(commits[2].id));
        assert_eq!(named(&commits, &first.to_string().to_uppercase()), Ok(first));
        assert!(named(&commits, &first.hex()[..2]).unwrap_err().contains("too short"));
        assert!(named(&commits, "").is_err() && named(&commits, "v3").is_err());
    }
}
