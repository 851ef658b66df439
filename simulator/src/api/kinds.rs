//! The kinds that are served, and the discovery documents that list them.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use serde_json::{Value, json};

use super::refusal::Refusal;
use super::schema::Schema;
use super::{Key, VERSION, items, text};

pub const NAMESPACE: (&str, &str) = ("", "Namespace");
pub const CRD: (&str, &str) = ("apiextensions.k8s.io", "CustomResourceDefinition");
pub const DEPLOYMENT: (&str, &str) = ("apps", "Deployment");
pub const JOB: (&str, &str) = ("batch", "Job");
pub const LEASE: (&str, &str) = ("coordination.k8s.io", "Lease");
pub const SECRET: (&str, &str) = ("", "Secret");

static TABLE: LazyLock<Value> =
    LazyLock::new(|| serde_yaml::from_str(include_str!("kinds.yaml")).expect("kinds.yaml is valid"));
static METADATA: LazyLock<Schema> = LazyLock::new(|| Schema::of(&TABLE["metadata"]));
static BUILT_IN: LazyLock<Vec<Arc<Kind>>> =
    LazyLock::new(|| items(&TABLE["kinds"]).iter().map(|entry| Arc::new(Kind::built_in(entry))).collect());

/// One kind at one version.
pub struct Kind {
    pub api_version: String,
    /// The `apiVersion` that its objects are stored with.
    pub storage_version: String,
    pub group: String,
    pub name: String,
    pub plural: String,
    pub is_namespaced: bool,
    pub is_custom: bool,
    pub has_status: bool,
    pub has_generation: bool,
    pub schema: Schema,
}

impl Kind {
    fn built_in(entry: &Value) -> Self {
        let (api_version, fields) = (text(&entry["apiVersion"]), &entry["fields"]);
        let schema =
            if fields.is_null() { json!({}) } else { json!({"type": "object", "properties": fields}) };
        Self {
            api_version: api_version.into(),
            storage_version: api_version.into(),
            group: group_of(api_version).into(),
            name: text(&entry["kind"]).into(),
            plural: text(&entry["plural"]).into(),
            is_namespaced: entry["cluster"] != true,
            is_custom: false,
            has_status: !fields["status"].is_null(),
            has_generation: entry["generation"] == true,
            schema: Schema::of(&schema).with_metadata(&METADATA),
        }
    }

    fn custom(crd: &Value, version: &Value) -> Self {
        let (spec, group) = (&crd["spec"], text(&crd["spec"]["group"]));
        Self {
            api_version: format!("{group}/{}", text(&version["name"])),
            storage_version: format!("{group}/{}", text(storage_version(crd))),
            group: group.into(),
            name: text(&spec["names"]["kind"]).into(),
            plural: text(&spec["names"]["plural"]).into(),
            is_namespaced: spec["scope"] == "Namespaced",
            is_custom: true,
            has_status: version["subresources"]["status"].is_object(),
            has_generation: true,
            schema: Schema::of(&version["schema"]["openAPIV3Schema"]).with_metadata(&METADATA),
        }
    }

    pub fn id(&self) -> (&str, &str) {
        (&self.group, &self.name)
    }

    pub fn version(&self) -> &str {
        version_of(&self.api_version)
    }

    /// Such as `deployments.apps`. For a custom kind, this is the name of its CRD.
    pub fn resource(&self) -> String {
        self.qualified(&self.plural)
    }

    pub fn qualified(&self, word: &str) -> String {
        if self.group.is_empty() { word.into() } else { format!("{word}.{}", self.group) }
    }

    pub fn collection(&self, namespace: &str) -> String {
        let root = if self.group.is_empty() { "api" } else { "apis" };
        if namespace.is_empty() {
            format!("/{root}/{}/{}", self.api_version, self.plural)
        } else {
            format!("/{root}/{}/namespaces/{namespace}/{}", self.api_version, self.plural)
        }
    }
}

pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

fn version_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or(api_version, |(_, version)| version)
}

/// The name of the version that a CRD stores.
pub fn storage_version(crd: &Value) -> &Value {
    let stored = items(&crd["spec"]["versions"]).iter().find(|version| version["storage"] == true);
    stored.map_or(&Value::Null, |version| &version["name"])
}

/// The group and kind that a CRD defines.
pub fn defined_by(crd: &Value) -> (&str, &str) {
    (text(&crd["spec"]["group"]), text(&crd["spec"]["names"]["kind"]))
}

pub struct Kinds {
    served: Vec<Arc<Kind>>,
    /// By path.
    documents: BTreeMap<String, Bytes>,
}

impl Kinds {
    pub fn new() -> Self {
        Self { served: BUILT_IN.clone(), documents: BTreeMap::new() }
    }

    pub fn at(&self, group: &str, version: &str, plural: &str) -> Option<Arc<Kind>> {
        let is_it =
            |kind: &&Arc<Kind>| kind.plural == plural && kind.group == group && kind.version() == version;
        self.served.iter().find(is_it).cloned()
    }

    /// At any version.
    pub fn named(&self, id: (&str, &str)) -> Option<Arc<Kind>> {
        self.served.iter().find(|kind| kind.id() == id).cloned()
    }

    pub fn of(&self, key: &Key) -> Option<Arc<Kind>> {
        self.named((&key.group, &key.kind))
    }

    pub fn add(&mut self, crd: &Value) {
        let versions = items(&crd["spec"]["versions"]).iter().filter(|version| version["served"] == true);
        self.served.extend(versions.map(|version| Arc::new(Kind::custom(crd, version))));
        self.documents.clear();
    }

    pub fn remove(&mut self, crd: &Value) {
        self.served.retain(|kind| !kind.is_custom || kind.id() != defined_by(crd));
        self.documents.clear();
    }

    pub fn document(&mut self, path: &str) -> Result<Bytes, Refusal> {
        if let Some(document) = self.documents.get(path) {
            return Ok(document.clone());
        }
        let document = Bytes::from(self.describe(path).ok_or_else(Refusal::no_such_path)?.to_string());
        self.documents.insert(path.into(), document.clone());
        Ok(document)
    }

    fn describe(&self, path: &str) -> Option<Value> {
        match path.trim_matches('/').split_once('/').unwrap_or((path.trim_matches('/'), "")) {
            ("version", "") => Some(json!({"major": "1", "minor": "34", "gitVersion": VERSION})),
            ("api", "") => Some(json!({"kind": "APIVersions", "versions": ["v1"]})),
            ("apis", "") => {
                let mut groups: Vec<_> = self.served.iter().map(|kind| kind.group.as_str()).collect();
                groups.sort_unstable();
                groups.dedup();
                groups.retain(|group| !group.is_empty());
                let groups: Vec<_> = groups.into_iter().filter_map(|group| self.group(group)).collect();
                Some(json!({"kind": "APIGroupList", "apiVersion": "v1", "groups": groups}))
            }
            ("apis", group) if !group.contains('/') => self.group(group),
            ("api" | "apis", api_version) => self.resources(api_version),
            _ => None,
        }
    }

    fn group(&self, group: &str) -> Option<Value> {
        let mut versions = Vec::new();
        for kind in self.served.iter().filter(|kind| kind.group == group) {
            let version = json!({"groupVersion": kind.api_version, "version": kind.version()});
            if !versions.contains(&version) {
                versions.push(version);
            }
        }
        let preferred = versions.first()?;
        Some(json!({"kind": "APIGroup", "apiVersion": "v1", "name": group, "versions": versions,
            "preferredVersion": preferred}))
    }

    fn resources(&self, api_version: &str) -> Option<Value> {
        let mut resources = Vec::new();
        for kind in self.served.iter().filter(|kind| kind.api_version == api_version) {
            resources.push(json!({"name": kind.plural, "kind": kind.name, "namespaced": kind.is_namespaced,
                "verbs": ["create", "delete", "get", "list", "patch", "update", "watch"]}));
            if kind.has_status {
                resources.push(json!({"name": format!("{}/status", kind.plural), "kind": kind.name,
                    "namespaced": kind.is_namespaced, "verbs": ["get", "patch", "update"]}));
            }
        }
        if resources.is_empty() {
            return None;
        }
        Some(json!({"kind": "APIResourceList", "groupVersion": api_version, "resources": resources}))
    }
}
