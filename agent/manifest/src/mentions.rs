//! The names that stand in a text, which need not parse.

use std::hash::{DefaultHasher, Hash, Hasher};

/// Hashes of the words, so that it is small and holds no secret.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Mentions(Box<[u64]>);

impl Mentions {
    pub fn of(text: &str) -> Self {
        let mut hashes: Vec<_> = words(text).collect::<std::collections::HashSet<_>>().into_iter().collect();
        hashes.sort_unstable();
        Self(hashes.into())
    }

    /// A name such as `system:basic-user` counts if each of its words does.
    pub fn has(&self, name: &str) -> bool {
        words(name).all(|word| self.0.binary_search(&word).is_ok())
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
