//! Which files are on trial together. Pure: it reads only the marks in their ledgers.

use std::collections::{BTreeMap, BTreeSet};

use crate::addon::{MarkedFile, TrialMark};
use crate::manifest::RelPath;
use crate::ownership::TrialKind;

/// One change on trial.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct ChangeId {
    pub kind: TrialKind,
    pub name: String,
}

impl ChangeId {
    /// `release` names what this node's vendor layers hold. A mark that names no change belongs to that.
    pub fn of(mark: &TrialMark, release: &str) -> Self {
        Self { kind: mark.kind, name: mark.change.clone().unwrap_or_else(|| release.into()) }
    }
}

/// For each change, the files that have to prove themselves before it passes: its own, and those of each later change
/// that has taken one of them over.
pub fn files_by_change(files: &[MarkedFile], release: &str) -> BTreeMap<ChangeId, BTreeSet<RelPath>> {
    let mut own = BTreeMap::<_, BTreeSet<_>>::new();
    let mut successors = BTreeMap::<_, BTreeSet<_>>::new();
    for file in files {
        let changes: Vec<_> = file.marks.iter().map(|mark| ChangeId::of(mark, release)).collect();
        for (place, change) in changes.iter().enumerate() {
            own.entry(change.clone()).or_default().insert(file.path.clone());
            successors.entry(change.clone()).or_default().extend(changes[place + 1..].iter().cloned());
        }
    }
    let with_successors = |change: &ChangeId| {
        let mut seen = BTreeSet::from([change]);
        let mut next = vec![change];
        while let Some(change) = next.pop() {
            next.extend(successors[change].iter().filter(|later| seen.insert(*later)));
        }
        seen.into_iter().flat_map(|change| own[change].iter().cloned()).collect()
    };
    own.keys().map(|change| (change.clone(), with_successors(change))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each file is `PATH:CHANGE,CHANGE`, the earlier change first. `?` is one that is not committed.
    fn groups(files: &str) -> String {
        let mark = |change: &str| TrialMark {
            kind: TrialKind::VendorUpgrade,
            change: (change != "?").then(|| change.into()),
            node: "a".into(),
        };
        let file = |word: &str| {
            let (path, changes) = word.split_once(':').unwrap();
            let marks = changes.split(',').map(mark).collect();
            MarkedFile { path: path.into(), marks, winner: None, changed: None, has_own_copy: true }
        };
        let groups = files_by_change(&Vec::from_iter(files.split(' ').map(file)), "now");
        let words = groups.iter().map(|(change, paths)| {
            format!("{}={}", change.name, paths.iter().map(RelPath::as_str).collect::<String>())
        });
        words.collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_change_waits_for_its_own_files_and_for_those_who_took_them_over() {
        for (files, expected) in [
            ("a:1 b:1 c:2", "1=ab 2=c"),
            ("a:1 b:1,2 c:2", "1=abc 2=bc"),
            ("a:1 b:1,2 c:2,3 d:3", "1=abcd 2=bcd 3=cd"),
            ("a:1,2,1 b:2", "1=ab 2=ab"),
            ("a:now b:? c:1", "1=c now=ab"),
        ] {
            assert_eq!(groups(files), expected, "{files}");
        }
    }
}
