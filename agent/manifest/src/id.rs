//! The identity of an object.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use crate::Object;
use crate::kinds::{self, GroupKind};
use crate::subject::ChartName;

/// The group of an apiVersion. Empty for the core group.
pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// An object's identity: no version, and no namespace on a cluster-scoped kind. The key of many tables, so it is one
/// pointer wide.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ObjectId(Arc<IdParts>);

#[derive(Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct IdParts {
    pub group: Arc<str>,
    pub kind: Arc<str>,
    pub namespace: Option<Arc<str>>,
    pub name: Arc<str>,
}

impl Deref for ObjectId {
    type Target = IdParts;

    fn deref(&self) -> &IdParts {
        &self.0
    }
}

impl ObjectId {
    pub fn new(group: Arc<str>, kind: Arc<str>, namespace: Option<Arc<str>>, name: Arc<str>) -> Self {
        Self(Arc::new(IdParts { group, kind, namespace, name }))
    }

    /// For an object whose scope is not known, as its kind is not served.
    pub fn as_written(object: &Object) -> Self {
        Self::placed(object, object.namespace.clone())
    }

    fn placed(object: &Object, namespace: Option<Arc<str>>) -> Self {
        Self::new(object.group().into(), object.kind.clone(), namespace, object.name.clone())
    }

    /// The two that it may be, where discovery is not at hand: cluster-scoped, and namespaced.
    pub fn in_either_scope(object: &Object) -> [Self; 2] {
        [None, Some(object.namespace_or_default().into())].map(|namespace| Self::placed(object, namespace))
    }

    pub fn is(&self, GroupKind { group, kind }: GroupKind) -> bool {
        &*self.group == group && &*self.kind == kind
    }

    pub fn of_chart(ChartName { namespace, name }: &ChartName) -> Self {
        let GroupKind { group, kind } = kinds::HELM_CHART;
        Self::new(group.into(), kind.into(), Some((**namespace).into()), (**name).into())
    }

    /// The chart that this HelmChart or HelmChartConfig is for.
    pub fn chart(&self) -> Option<ChartName> {
        let is_input = self.is(kinds::HELM_CHART) || self.is(kinds::HELM_CHART_CONFIG);
        is_input.then(|| ChartName::new(self.namespace.as_deref().unwrap_or("default"), &self.name))
    }

    /// Kinds whose deletion takes data or other objects along.
    pub fn is_protected(&self) -> bool {
        matches!(
            (&*self.group, &*self.kind),
            ("", "Namespace" | "PersistentVolumeClaim" | "PersistentVolume")
                | ("apiextensions.k8s.io", "CustomResourceDefinition")
        )
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = crate::text::printable(&self.name);
        match &self.namespace {
            Some(namespace) => write!(f, "{} {namespace}/{name}", self.kind),
            None => write!(f, "{} {name}", self.kind),
        }
    }
}
