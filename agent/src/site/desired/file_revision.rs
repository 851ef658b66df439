//! One good content of a file, with its patches applied.

use std::sync::Arc;

use super::Original;
use super::patching::{Hit, Offered, Trial};
use crate::digest::sha256;
use crate::manifest::Object;
use crate::runtime::Note;

#[derive(Debug, Clone)]
pub struct FileRevision {
    pub original: Arc<Original>,
    pub objects: Arc<[Object]>,
    /// What nodes compare: that of the original, unless a patch changed an object.
    pub checksum: String,
    /// The last good content from an earlier run.
    pub is_from_store: bool,
    /// Each edit that was made, in order.
    pub(super) hits: Vec<Hit>,
}

impl FileRevision {
    pub(super) fn new(original: Arc<Original>, trial: Option<&Trial>) -> Self {
        let objects = trial.map_or(&original.objects, |trial| &trial.objects).clone();
        let patched = trial.into_iter().flat_map(|_| objects.iter().zip(original.objects.iter()));
        let changes: String = patched
            .filter(|(new, old)| new.json != old.json)
            .map(|(new, _)| new.digest.to_string())
            .collect();
        let checksum = &original.checksum;
        Self {
            checksum: if changes.is_empty() { checksum.clone() } else { sha256(changes + checksum) },
            hits: trial.iter().flat_map(|it| &it.hits).filter(|hit| hit.failure.is_none()).cloned().collect(),
            is_from_store: false,
            original,
            objects,
        }
    }

    /// In the order in which they were applied.
    pub(super) fn patches(&self) -> impl Iterator<Item = &Offered> {
        self.hits.chunk_by(|a, b| a.by.is_same_as(&b.by)).map(|hits| &hits[0].by)
    }

    /// Whether the two are made of the same parts.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        let is_same = |(a, b): (&Hit, &Hit)| a.by.is_version(&b.by) && a.object == b.object;
        (&self.checksum, &self.original.layer) == (&other.checksum, &other.original.layer)
            && self.hits.len() == other.hits.len()
            && self.hits.iter().zip(&other.hits).all(is_same)
    }

    /// Which patch touched which object.
    pub fn touches(&self) -> impl Iterator<Item = Note> {
        self.hits.iter().map(|hit| Note::new(hit.by.label(), format!("patches {}", hit.object)))
    }

    /// Whether the operator's directory has a part in it.
    pub fn is_operators_work(&self) -> bool {
        self.original.layer.is_operators() || self.hits.iter().any(|hit| hit.by.from.layer.is_operators())
    }
}
