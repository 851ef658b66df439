//! What the files and charts of a change give each other: kinds, namespaces and values.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;

use crate::cluster::{Cluster, MANAGER, Resource, discovery};
use crate::helm::template::Api;
use crate::manifest::{Object, ObjectId, kinds};

pub struct Definition {
    pub crd: Object,
    pub apis: Vec<Api>,
}

impl Definition {
    /// At any version.
    fn defines(&self, id: &ObjectId) -> bool {
        self.apis.iter().any(|api| api.group() == &*id.group && api.kind == *id.kind)
    }

    pub fn serves(&self, api_version: &str) -> bool {
        self.apis.iter().any(|api| api.api_version == api_version)
    }
}

/// It only ever grows.
#[derive(Default)]
pub struct Provided(Mutex<Stock>);

#[derive(Default)]
struct Stock {
    definitions: BTreeMap<Arc<str>, Arc<Definition>>,
    /// Those of the `definitions` that the cluster does not serve yet.
    coming: BTreeSet<Api>,
    namespaces: BTreeSet<Arc<str>>,
    inputs: BTreeMap<ObjectId, Object>,
}

impl Provided {
    /// `objects` would be in the cluster. A chart reads its values only from those that are `is_input`.
    pub async fn add(&self, cluster: &Cluster, objects: &[Object], is_input: impl Fn(&Object) -> bool) {
        for object in objects {
            if object.is(kinds::CRD) {
                let apis = apis_of(object);
                let coming = unserved(cluster, &apis).await;
                let mut stock = self.0.lock();
                stock.coming.extend(coming);
                stock
                    .definitions
                    .insert(object.name.clone(), Arc::new(Definition { crd: object.clone(), apis }));
            } else if object.is(kinds::NAMESPACE) {
                self.add_namespace(&object.name);
            } else if matches!(&*object.kind, "Secret" | "ConfigMap") && is_input(object) {
                self.0.lock().inputs.entry(ObjectId::as_written(object)).or_insert_with(|| object.clone());
            }
        }
    }

    pub fn add_namespace(&self, name: &str) {
        self.0.lock().namespaces.insert(name.into());
    }

    pub fn has_namespace(&self, name: &str) -> bool {
        self.0.lock().namespaces.contains(name)
    }

    /// The APIs that the cluster would serve, and does not yet.
    pub fn coming(&self) -> Vec<Api> {
        self.0.lock().coming.iter().cloned().collect()
    }

    /// The Secrets and ConfigMaps.
    pub fn inputs(&self) -> Vec<Object> {
        self.0.lock().inputs.values().cloned().collect()
    }

    pub fn count_of_inputs(&self) -> usize {
        self.0.lock().inputs.len()
    }

    pub fn has_definitions(&self) -> bool {
        !self.0.lock().definitions.is_empty()
    }

    /// The CRD of the kind of `id`.
    pub fn definition_of(&self, id: &ObjectId) -> Option<Arc<Definition>> {
        self.0.lock().definitions.values().find(|definition| definition.defines(id)).cloned()
    }

    /// Whether `id` would be validated against another schema than the cluster has now. `cluster` is on a dry run.
    pub async fn changes_schema_of(&self, cluster: &Cluster, id: &ObjectId) -> bool {
        let Some(definition) = self.definition_of(id) else { return false };
        let path = Resource::crds().path(None, &definition.crd.name);
        let Ok(Some(live)) = cluster.get(&path).await else { return false };
        // The server fills in defaults, so only its own two forms can be compared.
        let versions = |crd: &Value| crd["spec"]["versions"].clone();
        let applied = cluster.apply(&path, MANAGER, &definition.crd.value()).await;
        applied.is_ok_and(|applied| versions(&applied) != versions(&live))
    }
}

/// None, unless `object` is a CRD.
pub fn apis_of(object: &Object) -> Vec<Api> {
    if object.is(kinds::CRD) { Api::served_by(&object.value()) } else { Vec::new() }
}

pub async fn unserved(cluster: &Cluster, apis: &[Api]) -> Vec<Api> {
    let mut unserved = Vec::new();
    for api in apis {
        if matches!(discovery::resolve(cluster, &api.api_version, &api.kind).await, Ok(None)) {
            unserved.push(api.clone());
        }
    }
    unserved
}
