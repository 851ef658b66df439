//! One good content of a file, with its patches applied.

use std::sync::Arc;

use super::Original;
use super::filling::Source;
use super::patching::{Hit, Offered, Trial};
use crate::digest::sha256;
use crate::manifest::{Object, ObjectId, RelPath, kinds};
use crate::runtime::Note;
use std::collections::{BTreeMap, BTreeSet, HashMap};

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
        let mut changes: String = patched
            .filter(|(new, old)| new.json != old.json)
            .map(|(new, _)| new.digest.to_string())
            .collect();
        if objects.len() != original.objects.len() {
            changes += "without a config";
        }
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
            && self.sources().eq(other.sources())
            && self.hits.len() == other.hits.len()
            && self.hits.iter().zip(&other.hits).all(is_same)
    }

    pub(super) fn are_alike(a: &Option<Arc<Self>>, b: &Option<Arc<Self>>) -> bool {
        a.as_ref().zip(b.as_ref()).map_or(a.is_some() == b.is_some(), |(a, b)| a.is_like(b))
    }

    /// Whether going from `old` to this may drop an object, of the file or of a chart.
    pub(super) fn may_drop_from(&self, old: &Self) -> bool {
        const INPUTS: [kinds::GroupKind; 3] = [kinds::HELM_CHART, kinds::HELM_CHART_CONFIG, kinds::SECRET];
        if self.checksum == old.checksum {
            return false;
        }
        let mut before: HashMap<_, _> =
            old.objects.iter().map(|it| (ObjectId::as_written(it), it.digest)).collect();
        let changes_an_input = self.objects.iter().any(|object| {
            let is_changed = before.remove(&ObjectId::as_written(object)) != Some(object.digest);
            is_changed && INPUTS.iter().any(|kind| object.is(*kind))
        });
        changes_an_input || !before.is_empty()
    }

    pub(super) fn has_dependencies(&self) -> bool {
        self.objects.iter().any(|object| !object.directives.depends_on.is_empty())
    }

    /// Its own, and those of its patches.
    pub(super) fn originals(&self) -> impl Iterator<Item = &Arc<Original>> {
        [&self.original].into_iter().chain(self.patches().map(|by| &by.from))
    }

    fn sources(&self) -> impl Iterator<Item = &Source> {
        self.originals().flat_map(|original| &original.filled).flat_map(|filled| filled.sources.values())
    }

    /// The variables that were filled into it or its patches, each with its file. `None` is for a flag.
    pub fn variables(&self) -> BTreeMap<String, Option<RelPath>> {
        let mut all = BTreeMap::new();
        for filled in self.originals().flat_map(|original| &original.filled) {
            for name in filled.usage.filled.keys() {
                all.insert(name.clone(), filled.sources.get(name).map(|source| source.path.clone()));
            }
        }
        all
    }

    /// The variables that are left in it or its patches, for want of a value.
    pub fn unfilled(&self) -> impl Iterator<Item = &String> {
        self.originals().flat_map(|original| &original.unfilled)
    }

    /// The files whose patches it has.
    pub fn patch_files(&self) -> BTreeSet<RelPath> {
        self.hits.iter().map(|hit| hit.by.identity().0.clone()).collect()
    }

    /// Whether it has this version of a lower layer's HelmChartConfig in its own.
    pub fn has_merged(&self, config: &Object) -> bool {
        self.patches().any(|by| by.document().digest == config.digest)
    }

    /// Its HelmChartConfigs that a higher layer's file declares for it.
    pub fn configs_left_out(&self) -> impl Iterator<Item = &Object> {
        let configs = self.original.configs.iter().map(|(_, place)| &self.original.objects[*place]);
        configs.filter(|config| {
            let id = ObjectId::as_written(config);
            !self.objects.iter().any(|object| ObjectId::as_written(object) == id)
        })
    }

    /// Which patch touched which object.
    pub fn touches(&self) -> impl Iterator<Item = Note> {
        self.hits.iter().filter_map(|Hit { by, object, .. }| {
            if !by.patch().is_config {
                return Some(Note::new(by.label(), format!("patches {object}")));
            }
            let is_own = by.from.layer == self.original.layer;
            (!is_own).then(|| Note::new(by.label(), "merges with this file's, and the higher layer wins"))
        })
    }

    /// Whether the operator's directory has a part in it.
    pub fn is_operators_work(&self) -> bool {
        self.original.layer.is_operators() || self.hits.iter().any(|hit| hit.by.from.layer.is_operators())
    }
}
