//! The Variables documents that count, by file. Pure.
//!
//! A variable that its file no longer has counts until the commit, as the deploy may bring it back.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::filling::{Filling, Source};
use crate::manifest::variables::seems_declared_in;
use crate::manifest::{Encrypted, Mentions, RelPath};

/// Which variables a file that cannot be read might set.
#[derive(Debug, PartialEq)]
pub(super) enum MightSet {
    Any,
    /// It is encrypted whole, so only its keys show.
    Among(Mentions),
}

impl MightSet {
    /// `None` if nothing in it looks like Variables.
    pub fn of(text: &str) -> Option<Arc<Self>> {
        let words = Mentions::of(text);
        if seems_declared_in(&words) {
            Some(Self::Any.into())
        } else if Encrypted::hides_names(text) {
            Some(Self::Among(words).into())
        } else {
            None
        }
    }

    fn covers(&self, name: &str) -> bool {
        match self {
            Self::Any => true,
            Self::Among(words) => words.has(name),
        }
    }
}

/// What one path has to say of variables.
pub(super) enum Statement {
    Declares(Option<Source>),
    /// Its text cannot be read. With its last good content, and what the text might set.
    Unread(Option<Source>, Option<Arc<MightSet>>),
}

#[derive(Clone, Default)]
struct OfFile {
    current: Option<Source>,
    /// `current` is carried over from an earlier content.
    is_carried: bool,
    /// Earlier contents with variables that it no longer has, the newest first.
    vanished: Vec<Source>,
    /// It has never been read.
    might_set: Option<Arc<MightSet>>,
}

impl OfFile {
    /// All that decides its effect.
    fn gist(&self) -> impl PartialEq + use<> {
        let sources = self.current.iter().chain(&self.vanished).map(|it| (it.rank, it.content.sha256));
        (sources.collect::<Vec<_>>(), self.current.is_some(), self.is_carried, self.might_set.clone())
    }
}

#[derive(Clone, Default)]
pub(super) struct Declarations(BTreeMap<RelPath, OfFile>);

impl Declarations {
    /// What the file no longer has vanishes, or goes at once with `lets_go`. True if anything has changed.
    pub fn set(&mut self, path: &RelPath, statement: Statement, lets_go: bool) -> bool {
        let old = self.0.remove(path).unwrap_or_default();
        let mut new = match statement {
            Statement::Declares(current) => OfFile { current, ..OfFile::default() },
            Statement::Unread(last_good, might_set) => match old.current.clone().or(last_good) {
                Some(carried) => OfFile { current: Some(carried), is_carried: true, ..OfFile::default() },
                None => OfFile { might_set, ..OfFile::default() },
            },
        };
        if !lets_go {
            let mut names: HashSet<_> = new.current.iter().flat_map(names_in).collect();
            for earlier in old.current.iter().chain(&old.vanished) {
                let known = names.len();
                names.extend(names_in(earlier));
                if names.len() > known {
                    new.vanished.push(earlier.clone());
                }
            }
        }
        let has_changed = new.gist() != old.gist();
        if new.current.is_some() || !new.vanished.is_empty() || new.might_set.is_some() {
            self.0.insert(path.clone(), new);
        }
        has_changed
    }

    /// For a content that counted when an earlier run ended.
    pub fn recall(&mut self, source: Source) {
        self.0.entry(source.path.clone()).or_default().vanished.push(source);
    }

    pub fn has_vanished(&self, path: &RelPath) -> bool {
        self.0.get(path).is_some_and(|file| !file.vanished.is_empty())
    }

    /// The variables that the text at `path` has now.
    pub fn names_at(&self, path: &RelPath) -> impl Iterator<Item = &str> {
        let present = self.0.get(path).filter(|file| !file.is_carried).and_then(|file| file.current.as_ref());
        present.into_iter().flat_map(|source| &source.content.all).map(|it| it.name.as_str())
    }

    /// A file that has never been read, and might set `name`.
    pub fn might_set(&self, name: &str) -> Option<&RelPath> {
        let mut files = self.0.iter();
        files
            .find(|(_, file)| file.might_set.as_ref().is_some_and(|it| it.covers(name)))
            .map(|(path, _)| path)
    }

    /// A variable that is not there gives way to one of its name that is, in the same layer: it has moved.
    pub fn merge(&self, flags: &BTreeMap<String, String>) -> Filling {
        let currents = |is_carried| {
            self.0.values().filter(move |file| file.is_carried == is_carried).flat_map(|file| &file.current)
        };
        let mut all = Vec::new();
        let mut taken = HashSet::new();
        for source in currents(false) {
            taken.extend(names_in(source));
            all.extend(source.content.all.iter().map(|it| (source, it)));
        }
        for source in currents(true).chain(self.0.values().flat_map(|file| &file.vanished)) {
            let left = source.content.all.iter().filter(|it| taken.insert((source.rank, it.name.clone())));
            all.extend(left.map(|it| (source, it)));
        }
        Filling::of(flags, all)
    }
}

fn names_in(source: &Source) -> impl Iterator<Item = (usize, String)> {
    source.content.all.iter().map(|it| (source.rank, it.name.clone()))
}
