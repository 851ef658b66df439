//! The objects that an owner tracks, and their stored form.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use litemap::LiteMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::digest::Digest;
use crate::manifest::{ObjectId, group_of};
use crate::subject::ChartName;

/// The fields that a newer agent added. They are written back unchanged.
pub type Unknown = BTreeMap<String, serde_json::Value>;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    #[serde(skip)]
    pub api_version: Arc<str>,
    /// A file's proof of ownership. `None` until the first write has returned, and for a chart, which goes by its marks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid: Option<Arc<str>>,
    /// Of the object as it was last applied. `None` if it never was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<Digest>,
    /// A write may have been sent, and its result is not recorded.
    #[serde(skip_serializing_if = "is_false")]
    pub pending: bool,
    /// Someone else made it.
    #[serde(skip_serializing_if = "is_false")]
    pub borrowed: bool,
    /// Its file last said `prune: "false"`, which may never have reached the live object.
    #[serde(skip_serializing_if = "is_false")]
    pub pinned: bool,
    /// No longer declared, so another owner may take it.
    #[serde(skip_serializing_if = "is_false")]
    pub dropped: bool,
    /// Was healthy since it was last applied. Only for `manifestd.io/wait`.
    #[serde(skip_serializing_if = "is_false")]
    pub healthy: bool,
    /// From a chart's `crds/`: wanted, but never owned.
    #[serde(skip_serializing_if = "is_false")]
    pub bundled: bool,
    /// The charts that changed when it was dropped, and may yet turn out to want it.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub awaits: BTreeSet<ChartName>,
    #[serde(flatten)]
    pub unknown: Unknown,
}

pub fn is_false(flag: &bool) -> bool {
    !flag
}

/// A sorted vector, as most files have a few objects, and a B-tree would take room for eleven.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Inventory(pub LiteMap<ObjectId, Entry>);

impl Inventory {
    /// The same `id`, which takes no memory of its own if it is on record.
    pub fn shared(&self, id: ObjectId) -> ObjectId {
        let known = self.0.find_index(&id).ok().and_then(|at| self.0.get_indexed(at));
        known.map_or(id, |(known, _)| known.clone())
    }

    pub fn entries_mut(&mut self) -> impl Iterator<Item = &mut Entry> {
        self.0.iter_mut().map(|(_, entry)| entry)
    }

    pub fn dropped(&self) -> impl Iterator<Item = (&ObjectId, &Entry)> {
        self.0.iter().filter(|(_, entry)| entry.dropped)
    }
}

/// apiVersion, then kind, then namespace ("" if there is none), then name.
type Stored<E> = BTreeMap<Arc<str>, BTreeMap<Arc<str>, BTreeMap<Arc<str>, BTreeMap<Arc<str>, E>>>>;

impl Serialize for Inventory {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut stored = Stored::new();
        for (id, entry) in &self.0 {
            let namespaces =
                stored.entry(entry.api_version.clone()).or_default().entry(id.kind.clone()).or_default();
            namespaces
                .entry(id.namespace.clone().unwrap_or_default())
                .or_default()
                .insert(id.name.clone(), entry);
        }
        stored.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Inventory {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut entries = Vec::new();
        for (api_version, kinds) in Stored::<Entry>::deserialize(deserializer)? {
            let group: Arc<str> = group_of(&api_version).into();
            for (kind, namespaces) in kinds {
                for (namespace, names) in namespaces {
                    let namespace = (!namespace.is_empty()).then_some(namespace);
                    entries.extend(names.into_iter().map(|(name, entry)| {
                        let id = ObjectId::new(group.clone(), kind.clone(), namespace.clone(), name);
                        (id, Entry { api_version: api_version.clone(), ..entry })
                    }));
                }
            }
        }
        Ok(Self(entries.into_iter().collect()))
    }
}
