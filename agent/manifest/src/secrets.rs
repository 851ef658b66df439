//! What an object knows of the encrypted file that it came from.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::{Marks, leaf_text, leaves};
use crate::digest::Digest;

/// On a HelmChart or a HelmChartConfig with values from an encrypted file: where they are, as a JSON list of pointers.
/// The server that runs Helm need not have that file, or its key.
pub const DECRYPTED: &str = "manifestd.io/decrypted";
/// In those pointers, this stands for the list in the annotation `manifestd.io/patches`.
pub const PATCHES_POINTER: &str = "/patches";
const MOST_MARKS: usize = 100;

/// What the annotation of `chart` says. One that is unclear marks everything.
pub fn decrypted_in(chart: &Value) -> Option<Marks> {
    let text = chart["metadata"]["annotations"][DECRYPTED].as_str()?;
    Some(serde_json::from_str(text).unwrap_or_else(|_| Marks::everything()))
}

/// Only a holder of an encrypted file's key can know it.
pub(super) type Salt = [u8; 32];

/// The values that were decrypted, to keep them out of all output.
pub struct Secrets {
    salt: Salt,
    values: BTreeSet<String>,
}

impl Secrets {
    /// A shorter value is masked only where it stands alone.
    pub const SHORTEST: usize = 4;

    /// `None` without values.
    pub fn new(salt: Salt, values: BTreeSet<String>) -> Option<Self> {
        (!values.is_empty()).then_some(Self { salt, values })
    }

    pub(super) fn salt_of(data_key: &[u8]) -> Salt {
        blake3::derive_key("manifestd checksum of a decrypted object", data_key)
    }

    /// For an object that has values from two files.
    pub(super) fn joined(&self, other: &Self) -> Self {
        Self {
            salt: blake3::keyed_hash(&self.salt, &other.salt).into(),
            values: &self.values | &other.values,
        }
    }

    /// Numbers and booleans as JSON spells them.
    pub fn values(&self) -> &BTreeSet<String> {
        &self.values
    }

    /// Whether a string, number or boolean is one of the values, or holds one.
    pub fn cover(&self, leaf: &Value) -> bool {
        let text = leaf.as_str().map_or_else(|| leaf.to_string().into(), Cow::Borrowed);
        self.values.contains(&*text)
            || self.values.iter().any(|it| it.len() >= Self::SHORTEST && text.contains(it))
    }

    /// The same and every field of `object` that holds one of the values, be it in base64. `None` if it holds none. A
    /// value of less than `shortest` bytes counts only where it stands alone.
    pub(super) fn found_in(&self, object: &Value, shortest: usize) -> Option<Self> {
        let holds_one = |text: &str| {
            self.values.contains(text)
                || self.values.iter().any(|it| it.len() >= shortest && text.contains(it))
        };
        let mut fields = BTreeSet::new();
        let mut is_in_a_key = false;
        for (pointer, leaf) in leaves(object) {
            if ["/apiVersion", "/kind", "/metadata/name", "/metadata/namespace"].contains(&&*pointer) {
                continue;
            }
            let text = leaf_text(leaf);
            // kustomize breaks long base64 into lines.
            let decoded = BASE64_STANDARD.decode(text.replace('\n', "")).unwrap_or_default();
            if holds_one(&text)
                || (object["kind"] == "Secret" && holds_one(&String::from_utf8_lossy(&decoded)))
            {
                fields.insert(text);
            }
            is_in_a_key |= self.values.iter().any(|it| it.len() >= Self::SHORTEST && pointer.contains(it));
        }
        (is_in_a_key || !fields.is_empty()).then(|| Self { salt: self.salt, values: &self.values | &fields })
    }

    /// The same, and what a patch has made of the secret values in `before`.
    pub fn after_edit(&self, before: &Value, after: &Value) -> Self {
        let mut values = self.values.clone();
        for (pointer, old) in leaves(before) {
            if let Some(new) = after.pointer(&pointer).filter(|new| new.is_string() && *new != old)
                && self.cover(old)
            {
                values.insert(leaf_text(new));
            }
        }
        Self { salt: self.salt, values }
    }

    /// Adds the places of these values to the annotation of `chart`.
    pub(super) fn mark_in(&self, chart: &mut Value) {
        let patches = chart["metadata"]["annotations"]["manifestd.io/patches"].as_str().unwrap_or("[]");
        let patches: Value = serde_json::from_str(patches).unwrap_or_default();
        let mut marks = decrypted_in(chart).unwrap_or_default();
        for (prefix, tree) in [("/spec", &chart["spec"]), (PATCHES_POINTER, &patches)] {
            for (pointer, _) in
                leaves(tree).into_iter().filter(|(_, leaf)| self.values.contains(&leaf_text(leaf)))
            {
                marks.insert(format!("{prefix}{pointer}"));
            }
        }
        let text = serde_json::json!(marks.coarsened(MOST_MARKS)).to_string();
        json_patch::merge(chart, &serde_json::json!({"metadata": {"annotations": {DECRYPTED: text}}}));
    }

    /// A checksum that is no help in guessing `text`.
    pub fn digest(&self, text: &str) -> Digest {
        Digest::of(blake3::keyed_hash(&self.salt, text.as_bytes()).as_bytes())
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secrets")
    }
}
