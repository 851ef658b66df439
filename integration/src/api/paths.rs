//! From kinds and names to API paths, by discovery.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Api;

/// The resources of each group version, by its path.
#[derive(Default)]
pub(super) struct Kinds(BTreeMap<String, Vec<Resource>>);

#[derive(Clone)]
struct Resource {
    /// `/api/v1` or `/apis/GROUP/VERSION`.
    root: String,
    preferred: bool,
    kind: String,
    plural: String,
    namespaced: bool,
}

impl Resource {
    fn collection(&self, namespace: Option<&str>) -> String {
        match namespace.filter(|_| self.namespaced) {
            Some(namespace) => format!("{}/namespaces/{namespace}/{}", self.root, self.plural),
            None => format!("{}/{}", self.root, self.plural),
        }
    }
}

impl Api {
    #[track_caller]
    pub(super) fn object_path(&self, object: &str) -> Option<String> {
        if object.starts_with('/') {
            return Some(object.into());
        }
        let Some((kind, name)) = object.split_once(' ') else {
            panic!("{object:?} is not `Kind namespace/name`")
        };
        let resource = self.resource_named(kind)?;
        Some(match name.split_once('/').filter(|_| resource.namespaced) {
            Some((namespace, name)) => format!("{}/{name}", resource.collection(Some(namespace))),
            None if resource.namespaced => panic!("{object:?} needs a namespace"),
            None => format!("{}/{name}", resource.collection(None)),
        })
    }

    pub(super) fn collection_path(&self, collection: &str) -> Option<String> {
        if collection.starts_with('/') {
            return Some(collection.into());
        }
        let (collection, query) = collection.split_once('?').unwrap_or((collection, ""));
        let mut words = collection.split_whitespace();
        Some(format!("{}?{query}", self.resource_named(words.next()?)?.collection(words.next())))
    }

    /// Where `object` is created. Waits for its kind, whose CRD may be new.
    #[track_caller]
    pub(super) fn collection_of(&self, object: &Value) -> String {
        let version = object["apiVersion"].as_str().unwrap_or_default();
        let root = format!("/{}/{version}", if version.contains('/') { "apis" } else { "api" });
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or("default");
        let find = || self.resource(|resource| resource.root == root && object["kind"] == resource.kind);
        let what = format!("{} to be served at {root}", object["kind"]);
        let path = crate::eventually(&what, || Some(find()?.collection(Some(namespace))), Option::is_some);
        path.unwrap_or_default()
    }

    pub(crate) fn forget_kinds(&self) {
        self.kinds.lock().0.clear();
    }

    fn resource_named(&self, kind: &str) -> Option<Resource> {
        let (kind, root) = match kind.split_once('.') {
            Some((kind, group)) => (kind, format!("/apis/{group}/")),
            None => (kind, String::new()),
        };
        self.resource(|resource| resource.kind == kind && resource.root.starts_with(&root))
    }

    fn resource(&self, wanted: impl Fn(&Resource) -> bool) -> Option<Resource> {
        let known = || {
            let kinds = self.kinds.lock();
            kinds.0.values().flatten().filter(|it| wanted(it)).min_by_key(|it| !it.preferred).cloned()
        };
        known().or_else(|| self.discover("/api/v1", true).and_then(|()| known())).or_else(|| {
            for group in self.get("/apis")?["groups"].as_array()? {
                for version in group["versions"].as_array()? {
                    let root = format!("/apis/{}", version["groupVersion"].as_str()?);
                    self.discover(&root, *version == group["preferredVersion"]);
                }
            }
            known()
        })
    }

    /// `None` if there is nothing new to learn about `root`.
    fn discover(&self, root: &str, preferred: bool) -> Option<()> {
        let built_in = !root.contains('.') || root.contains(".k8s.io/");
        if built_in && self.kinds.lock().0.contains_key(root) {
            return None;
        }
        let list = self.request("GET", root, &Value::Null).body;
        let resources = list["resources"].as_array()?.iter().filter_map(|resource| {
            Some(Resource {
                root: root.into(),
                preferred,
                kind: resource["kind"].as_str()?.into(),
                plural: resource["name"].as_str().filter(|name| !name.contains('/'))?.into(),
                namespaced: resource["namespaced"] == true,
            })
        });
        self.kinds.lock().0.insert(root.into(), resources.collect());
        Some(())
    }
}
