//! An object of any kind, kept as text while it waits in a page of a listing. Parsed, it is ten times as large.

use std::borrow::Cow;
use std::sync::OnceLock;

use kube::api::{ApiResource, ObjectMeta};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::fields;

#[derive(Debug, Clone)]
pub(super) struct Unparsed<const METADATA_ONLY: bool> {
    /// From which kube's watcher resumes.
    version: Box<str>,
    /// Holds only the version. It is larger than most objects, and kube asks for it only outside a listing.
    metadata: OnceLock<Box<ObjectMeta>>,
    json: Box<str>,
}

impl<const METADATA_ONLY: bool> Unparsed<METADATA_ONLY> {
    pub fn parse(&self) -> Value {
        // The text came out of serde_json, at a depth that it reads back.
        serde_json::from_str(&self.json).unwrap_or_default()
    }
}

impl<'de, const METADATA_ONLY: bool> Deserialize<'de> for Unparsed<METADATA_ONLY> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let object = Value::deserialize(deserializer)?;
        let version = fields::version(&object).into();
        Ok(Self { version, metadata: OnceLock::new(), json: object.to_string().into() })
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
        let of_version =
            || ObjectMeta { resource_version: Some(self.version.to_string()), ..Default::default() };
        self.metadata.get_or_init(|| of_version().into())
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        self.meta();
        self.metadata.get_mut().expect("it has just been set")
    }
}
