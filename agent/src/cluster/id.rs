//! Names of kinds and objects, and their API paths.

use std::fmt;
use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::manifest::{Object, ObjectId, group_of};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b':');

/// Escapes one segment of a path, or one value of a query.
pub fn escape(text: &str) -> impl fmt::Display {
    utf8_percent_encode(text, RESERVED)
}

/// A kind at one version, as the server serves it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Resource {
    pub api_version: Arc<str>,
    pub group: Arc<str>,
    pub kind: Arc<str>,
    pub plural: Arc<str>,
    pub namespaced: bool,
    pub watchable: bool,
}

impl Resource {
    /// A namespaced kind that needs no discovery.
    pub fn namespaced(api_version: &str, kind: &str, plural: &str) -> Self {
        Self {
            api_version: api_version.into(),
            group: group_of(api_version).into(),
            kind: kind.into(),
            plural: plural.into(),
            namespaced: true,
            watchable: true,
        }
    }

    /// A cluster-scoped kind that needs no discovery.
    pub fn global(api_version: &str, kind: &str, plural: &str) -> Self {
        Self { namespaced: false, ..Self::namespaced(api_version, kind, plural) }
    }

    pub fn crds() -> Self {
        Self::global("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions")
    }

    pub fn config_maps() -> Self {
        Self::namespaced("v1", "ConfigMap", "configmaps")
    }

    pub fn namespaces() -> Self {
        Self::global("v1", "Namespace", "namespaces")
    }

    pub fn id_of(&self, object: &Object) -> ObjectId {
        let namespace = || object.namespace.clone().unwrap_or_else(|| object.namespace_or_default().into());
        ObjectId::new(
            self.group.clone(),
            self.kind.clone(),
            self.namespaced.then(namespace),
            object.name.clone(),
        )
    }

    /// The identity of an object that the server sent.
    pub fn id_of_live(&self, live: &serde_json::Value) -> ObjectId {
        let namespace = live["metadata"]["namespace"].as_str().map(Into::into);
        ObjectId::new(self.group.clone(), self.kind.clone(), namespace, super::fields::name(live).into())
    }

    /// The path of all such objects in `namespace`, or in the cluster.
    pub fn collection(&self, namespace: Option<&str>) -> String {
        let root = api_root(&self.api_version);
        match namespace {
            Some(namespace) if self.namespaced => {
                format!("{root}/namespaces/{}/{}", escape(namespace), self.plural)
            }
            _ => format!("{root}/{}", self.plural),
        }
    }

    pub fn path(&self, namespace: Option<&str>, name: &str) -> String {
        format!("{}/{}", self.collection(namespace), escape(name))
    }

    pub fn path_of(&self, id: &ObjectId) -> String {
        self.path(id.namespace.as_deref(), &id.name)
    }
}

pub(super) fn api_root(api_version: &str) -> String {
    match api_version.split_once('/') {
        Some((group, version)) => format!("/apis/{}/{}", escape(group), escape(version)),
        None => format!("/api/{}", escape(api_version)),
    }
}
