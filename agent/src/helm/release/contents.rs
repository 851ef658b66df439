//! The objects in a release's manifest.

use futures::future::try_join_all;
use serde_json::Value;

use super::Release;
use super::record::{Body, Hook};
use crate::cluster::discovery::{resolve, resolve_any_version};
use crate::cluster::{Resource, fields};
use crate::helm::render::rewrite::{append, document_of, split};
use crate::manifest::{Object, ObjectId, Room, group_of, object_of, removed_api};
use crate::objects::ApplyTarget;
use crate::ownership::{Credentials, Entry};
use crate::runtime::{Failure, Result, RetryClass, StatusReason};
use crate::text::brief;

/// One rendered object.
#[derive(Clone)]
pub struct Item {
    pub id: ObjectId,
    /// Its kind, at its own version if that is served, else at another. `None` if the kind is gone.
    pub resource: Option<Resource>,
    pub object: Value,
    /// For a Secret of a stored revision: it may hold the generated password of a volume.
    pub credentials: Option<Credentials>,
    /// As helm rendered it, if it was a document of its own.
    text: Option<String>,
}

/// A hook with its objects. It has none if it leaves their names to the server.
#[derive(Clone)]
pub struct RenderedHook {
    pub hook: Hook,
    pub items: Vec<Item>,
}

impl RenderedHook {
    /// Helm fails on a hook whose API is no longer served.
    pub fn can_run(&self) -> bool {
        self.items.iter().all(Item::is_served)
    }
}

impl Item {
    #[cfg(test)]
    pub fn for_test(object: Value) -> Self {
        let [api_version, kind] = ["apiVersion", "kind"].map(|key| object[key].as_str().unwrap());
        let resource = Resource::namespaced(api_version, kind, "tests");
        Self {
            id: resource.id_of_live(&object),
            resource: Some(resource),
            object,
            credentials: None,
            text: None,
        }
    }

    pub fn path(&self) -> Option<String> {
        Some(self.resource.as_ref()?.path_of(&self.id))
    }

    /// As the object layer takes it, in the namespace where it lands.
    pub fn declared(&self) -> Option<Object> {
        Some(Object { namespace: self.id.namespace.clone(), ..object_of(&self.object).ok()? })
    }

    /// `object` is what `declared` returned.
    pub fn target<'a>(&self, object: &'a Object) -> Option<ApplyTarget<'a>> {
        let resource = self.resource.clone().filter(|_| self.is_served())?;
        Some(ApplyTarget { object, resource, id: self.id.clone(), entry: Entry::default(), inherits: false })
    }

    pub fn set(&mut self, field: &str, value: Value) {
        (self.object[field], self.text) = (value, None);
    }

    /// Whether the server still has its apiVersion.
    pub fn is_served(&self) -> bool {
        self.resource.as_ref().is_some_and(|resource| self.object["apiVersion"] == *resource.api_version)
    }

    /// For a stored manifest. An apiVersion that was removed becomes one that helm can look up.
    fn document(&self) -> Option<String> {
        let resource = self.resource.as_ref()?;
        self.text.clone().filter(|_| self.is_served()).or_else(|| {
            let mut object = self.object.clone();
            object["apiVersion"] = (*resource.api_version).into();
            Some(document_of(&object))
        })
    }
}

#[derive(Clone, Default)]
pub struct Contents {
    pub items: Vec<Item>,
    /// Documents that could not be read here. They are passed on as they are.
    opaque: Vec<String>,
    /// The kind and name of an object that has no apiVersion.
    versionless: Option<String>,
}

impl Contents {
    pub fn contains(&self, id: &ObjectId) -> bool {
        self.items.iter().any(|item| item.id == *id)
    }

    pub fn is_complete(&self) -> bool {
        self.opaque.is_empty()
    }

    /// Adds the objects that are not here yet.
    pub fn include(&mut self, other: Self) {
        let known: std::collections::HashSet<_> = self.items.iter().map(|item| item.id.clone()).collect();
        self.items.extend(other.items.into_iter().filter(|item| !known.contains(&item.id)));
    }

    /// A manifest of the objects whose kinds exist.
    pub fn manifest(&self) -> String {
        let mut manifest = String::new();
        for document in self.items.iter().filter_map(Item::document).chain(self.opaque.iter().cloned()) {
            append(&mut manifest, &document);
        }
        manifest
    }
}

pub async fn of(release: &Release, manifest: &str) -> Result<Contents> {
    within(release, manifest, &mut Room::default()).await
}

/// For one of several manifests that are held together.
pub async fn within(release: &Release, manifest: &str, room: &mut Room) -> Result<Contents> {
    let mut contents = Contents::default();
    for text in split(manifest) {
        let read = room.documents(text);
        if room.is_exceeded() {
            let limit = Room::MEBIBYTES;
            let message = format!("the chart's objects take over {limit} MiB in memory; split the chart");
            return Err(Failure::invalid(StatusReason::InvalidChart, message));
        }
        let Ok(read) = read else {
            contents.opaque.push(text.into());
            continue;
        };
        let is_alone = matches!(&read[..], [only] if !only["items"].is_array());
        for object in read.into_iter().flat_map(flatten) {
            if let (Some(kind), None | Some("")) = (object["kind"].as_str(), object["apiVersion"].as_str()) {
                contents.versionless = Some(brief(&format!("{kind} {}", fields::name(&object)), 300));
            }
            let item = item(release, object, is_alone.then(|| text.into())).await?;
            contents.items.extend(item);
        }
    }
    Ok(contents)
}

/// The objects of a revision that is about to be deployed.
pub async fn of_next(release: &Release, rendered: &Body) -> Result<Contents> {
    let contents = of(release, &rendered.manifest()).await?;
    // Helm would fail only halfway, and without naming the cause.
    if let Some(object) = &contents.versionless {
        let message = format!("{object}: apiVersion not set; correct the chart or its values");
        return Err(Failure::new(RetryClass::Refused, StatusReason::InvalidChart, message));
    }
    Ok(contents)
}

/// All hooks of `revision`, in its order.
pub async fn hooks(release: &Release, revision: &Body) -> Result<Vec<RenderedHook>> {
    let mut room = Room::default();
    let mut hooks = Vec::new();
    for hook in revision.hooks() {
        let items = within(release, &hook.manifest, &mut room).await?.items;
        hooks.push(RenderedHook { hook, items });
    }
    Ok(hooks)
}

pub async fn of_hooks(release: &Release, hooks: impl IntoIterator<Item = &Hook>) -> Result<Contents> {
    let mut manifest = String::new();
    for hook in hooks {
        append(&mut manifest, &hook.manifest);
    }
    of(release, &manifest).await
}

async fn item(release: &Release, object: Value, text: Option<String>) -> Result<Option<Item>> {
    let (Some(api_version), Some(kind)) = (object["apiVersion"].as_str(), object["kind"].as_str()) else {
        return Ok(None);
    };
    if fields::name(&object).is_empty() {
        return Ok(None);
    }
    let mut resource = resolve_any_version(&release.cluster, api_version, kind).await?;
    if resource.is_none()
        && let Some(successor) = removed_api(api_version, kind).and_then(|removed| removed.replacement)
    {
        resource = resolve(&release.cluster, successor, kind).await?;
    }
    let namespace = object["metadata"]["namespace"].as_str().filter(|namespace| !namespace.is_empty());
    let is_namespaced = resource.as_ref().is_none_or(|resource| resource.namespaced);
    let id = ObjectId::new(
        resource.as_ref().map_or_else(|| group_of(api_version).into(), |known| known.group.clone()),
        kind.into(),
        is_namespaced.then(|| namespace.unwrap_or(&release.namespace).into()),
        fields::name(&object).into(),
    );
    Ok(Some(Item { id, resource, object, credentials: None, text }))
}

/// Those of `items` that exist, each with what is in the cluster.
pub async fn live<'a>(release: &Release, items: &'a [Item]) -> Result<Vec<(&'a Item, Value)>> {
    let mut reads = Vec::new();
    for (item, path) in items.iter().filter_map(|item| Some((item, item.path()?))) {
        reads.push(async move { release.cluster.get(&path).await.map(|live| Some((item, live?))) });
    }
    Ok(try_join_all(reads).await?.into_iter().flatten().collect())
}

fn flatten(mut object: Value) -> Vec<Value> {
    let is_list = object["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
    match object.get_mut("items") {
        Some(Value::Array(items)) if is_list => std::mem::take(items).into_iter().flat_map(flatten).collect(),
        _ => vec![object],
    }
}
