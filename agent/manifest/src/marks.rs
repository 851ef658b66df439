//! Places in a JSON tree, as pointers. They say where secrets are, and hold none.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A marked place stands for all that is below it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Marks(BTreeSet<String>);

impl Marks {
    pub fn everything() -> Self {
        Self::from_iter([String::new()])
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn insert(&mut self, pointer: String) {
        self.0.insert(pointer);
    }

    pub fn remove(&mut self, pointer: &str) {
        self.0.remove(pointer);
    }

    /// Whether this place is marked, or one above it.
    pub fn cover(&self, pointer: &str) -> bool {
        self.0.contains(pointer)
            || pointer.match_indices('/').any(|(end, _)| self.0.contains(&pointer[..end]))
    }

    /// The marks for the tree at `pointer`.
    pub fn below(&self, pointer: &str) -> Self {
        if self.cover(pointer) {
            return Self::everything();
        }
        let inner = self.0.iter().filter_map(|mark| mark.strip_prefix(pointer));
        inner.filter(|rest| rest.starts_with('/')).map(String::from).collect()
    }

    /// At most `most` marks that cover all of these, and more if they have to.
    pub fn coarsened(mut self, most: usize) -> Self {
        while self.0.len() > most {
            let deepest = self.0.iter().map(|mark| mark.matches('/').count()).max().unwrap_or(0);
            let shorten = |mark: &String| match mark.rsplit_once('/') {
                Some((parent, _)) if mark.matches('/').count() == deepest => parent.to_owned(),
                _ => mark.clone(),
            };
            self = self.0.iter().map(shorten).collect();
        }
        self
    }
}

impl FromIterator<String> for Marks {
    fn from_iter<T: IntoIterator<Item = String>>(pointers: T) -> Self {
        Self(pointers.into_iter().collect())
    }
}

/// The pointer to `key` in the map at `parent`.
pub fn pointer_to(parent: &str, key: &str) -> String {
    format!("{parent}/{}", key.replace('~', "~0").replace('/', "~1"))
}

/// Every string, number and boolean in `tree`, with its pointer.
pub fn leaves(tree: &Value) -> Vec<(String, &Value)> {
    fn collect<'a>(value: &'a Value, pointer: String, found: &mut Vec<(String, &'a Value)>) {
        match value {
            Value::Object(map) => {
                for (key, inner) in map {
                    collect(inner, pointer_to(&pointer, key), found);
                }
            }
            Value::Array(items) => {
                for (index, inner) in items.iter().enumerate() {
                    collect(inner, format!("{pointer}/{index}"), found);
                }
            }
            Value::Null => {}
            leaf => found.push((pointer, leaf)),
        }
    }
    let mut found = Vec::new();
    collect(tree, String::new(), &mut found);
    found
}

/// A string as it is, and anything else as JSON.
pub fn leaf_text(leaf: &Value) -> String {
    leaf.as_str().map_or_else(|| leaf.to_string(), String::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn marks(pointers: &[&str]) -> Marks {
        pointers.iter().map(|pointer| pointer.to_string()).collect()
    }

    #[test]
    fn a_mark_covers_what_is_below_it_and_no_longer_key() {
        let marked = marks(&["/a/b", "/l/1"]);
        for (pointer, is_covered) in [("/a/b", true), ("/a/b/c", true), ("/a/bc", false), ("/a", false)] {
            assert_eq!(marked.cover(pointer), is_covered, "{pointer}");
            assert!(Marks::everything().cover(pointer));
        }
        assert_eq!(marked.below("/a"), marks(&["/b"]));
        assert_eq!(marked.below("/a/b/c"), Marks::everything());
        assert!(marks(&["/l/10"]).below("/l/1").is_empty());
    }

    #[test]
    fn fewer_marks_cover_no_less() {
        assert_eq!(marks(&["/a/b/1", "/a/b/2", "/a/c", "/d"]).coarsened(3), marks(&["/a/b", "/a/c", "/d"]));
        assert_eq!(marks(&["/a/b", "/d"]).coarsened(1), Marks::everything());
    }
}
