//! An object of any kind, kept as text while it waits in a page of a listing. Parsed, it is ten times as large.

use std::borrow::Cow;
use std::sync::OnceLock;

use kube::api::{ApiResource, ObjectMeta};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

#[derive(Debug, Clone)]
pub(super) struct Unparsed<const METADATA_ONLY: bool> {
    /// Holds only the version, from which kube's watcher resumes. It asks for that only outside a listing.
    metadata: OnceLock<Box<ObjectMeta>>,
    json: Box<RawValue>,
}

#[derive(Default, Deserialize)]
struct Head {
    metadata: Version,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Version {
    resource_version: Option<String>,
}

impl<const METADATA_ONLY: bool> Unparsed<METADATA_ONLY> {
    /// Fails only for an object that is nested too deeply.
    pub fn parse(&self) -> serde_json::Result<Value> {
        serde_json::from_str(self.json.get())
    }
}

impl<'de, const METADATA_ONLY: bool> Deserialize<'de> for Unparsed<METADATA_ONLY> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self { metadata: OnceLock::new(), json: Deserialize::deserialize(deserializer)? })
    }
}

impl<const METADATA_ONLY: bool> kube::Resource for Unparsed<METADATA_ONLY> {
    type DynamicType = ApiResource;
    type Scope = kube::core::DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        (&resource.kind).into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        (&resource.group).into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        (&resource.version).into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        (&resource.plural).into()
    }

    fn metadata_api() -> bool {
        METADATA_ONLY
    }

    fn meta(&self) -> &ObjectMeta {
        self.metadata.get_or_init(|| {
            let head: Head = serde_json::from_str(self.json.get()).unwrap_or_default();
            Box::new(ObjectMeta { resource_version: head.metadata.resource_version, ..Default::default() })
        })
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        self.meta();
        self.metadata.get_mut().expect("it has just been set")
    }
}
