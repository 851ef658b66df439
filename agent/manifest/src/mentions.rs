//! The names that stand in a text, which need not parse.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::fill::has_stand_in;

/// Hashes of the words, so that it is small and holds no secret.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Mentions {
    words: Box<[u64]>,
    renaming: Option<Box<Renaming>>,
}

/// What kustomize adds to names, besides a hash.
#[derive(Debug, PartialEq, Eq)]
struct Renaming {
    prefixes: Vec<String>,
    suffixes: Vec<String>,
}

impl Mentions {
    pub fn of(text: &str) -> Self {
        let mut hashes: Vec<_> = words(text).collect::<std::collections::HashSet<_>>().into_iter().collect();
        hashes.sort_unstable();
        Self { words: hashes.into(), renaming: None }
    }

    /// For the text of a kustomization's files.
    pub(super) fn renamed_by(self, prefixes: Vec<String>, suffixes: Vec<String>) -> Self {
        Self { renaming: Some(Renaming { prefixes, suffixes }.into()), ..self }
    }

    /// A name such as `system:basic-user` counts if each of its words does.
    pub fn has(&self, name: &str) -> bool {
        let is_written = |name: &str| words(name).all(|word| self.words.binary_search(&word).is_ok());
        is_written(name) || self.renaming.iter().flat_map(|it| it.originals(name)).any(is_written)
    }
}

impl Renaming {
    /// What `name` may have been before.
    fn originals<'a>(&self, name: &'a str) -> BTreeSet<&'a str> {
        const HASH_LENGTH: usize = 10;
        let unhashed =
            name.rsplit_once('-').filter(|(_, hash)| hash.len() == HASH_LENGTH).map(|(rest, _)| rest);
        let mut pending: Vec<_> = unhashed.into_iter().chain([name]).collect();
        let mut found = BTreeSet::new();
        while let Some(name) = pending.pop() {
            if name.is_empty() || !found.insert(name) {
                continue;
            }
            // An affix with a variable in it may be any text.
            if self.prefixes.iter().any(|prefix| has_stand_in(prefix)) {
                pending.extend(name.get(1..));
            }
            if self.suffixes.iter().any(|suffix| has_stand_in(suffix)) {
                pending.extend(name.get(..name.len() - 1));
            }
            pending.extend(self.prefixes.iter().filter_map(|prefix| name.strip_prefix(prefix.as_str())));
            pending.extend(self.suffixes.iter().filter_map(|suffix| name.strip_suffix(suffix.as_str())));
        }
        found
    }
}

fn words(text: &str) -> impl Iterator<Item = u64> {
    let words = text.split(|c: char| !c.is_alphanumeric() && !matches!(c, '-' | '.' | '_'));
    words.filter(|word| !word.is_empty()).map(|word| {
        let mut hasher = DefaultHasher::new();
        word.trim_end_matches('.').hash(&mut hasher);
        hasher.finish()
    })
}
