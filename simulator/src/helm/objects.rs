//! Creates, updates and deletes the objects of a manifest.

use http::Method;
use serde_json::{Value, json};

use super::manifest;
use super::process::{Abort, Handle, Process};
use crate::api::{APPLY, JSON, Key, MERGE_PATCH, items, members, text};

const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
const RELEASE_NAME: &str = "meta.helm.sh/release-name";
const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";

/// An object of a manifest whose kind is served.
#[derive(Clone)]
pub struct Object {
    pub key: Key,
    collection: String,
    pub body: Value,
}

impl Object {
    pub fn path(&self) -> String {
        format!("{}/{}", self.collection, self.key.name)
    }

    fn describe(&self) -> String {
        let Key { kind, name, namespace, .. } = &self.key;
        format!("{kind} \"{name}\" in namespace \"{namespace}\"")
    }

    fn describe_with_version(&self) -> String {
        let Key { group, kind, name, namespace } = &self.key;
        let version = text(&self.body["apiVersion"]).rsplit('/').next().unwrap_or_default();
        format!("{namespace}/{name} {group}/{version}, Kind={kind}")
    }
}

pub fn is_kept(object: &Value) -> bool {
    object["metadata"]["annotations"]["helm.sh/resource-policy"] == "keep"
}

fn fail_if_any(errors: &[String], separator: &str) -> Result<(), Abort> {
    if errors.is_empty() { Ok(()) } else { Err(errors.join(separator).into()) }
}

impl Process {
    /// Looks up the kind of each object.
    pub async fn build(&mut self, manifest: &str) -> Result<Vec<Object>, Abort> {
        self.build_all(manifest::objects(manifest)?).await
    }

    pub async fn build_all(&mut self, bodies: Vec<Value>) -> Result<Vec<Object>, Abort> {
        let (mut objects, mut errors) = (Vec::new(), Vec::new());
        for body in bodies {
            match self.place(body).await.caught()? {
                Ok(object) => objects.push(object),
                Err(error) => errors.push(error),
            }
        }
        if errors.len() > 1 {
            return Err(format!("[{}]", errors.join(", ")).into());
        }
        fail_if_any(&errors, "").map(|()| objects)
    }

    pub async fn place(&mut self, mut body: Value) -> Result<Object, Abort> {
        let (api_version, kind) = (text(&body["apiVersion"]), text(&body["kind"]));
        let (name, namespace) = (text(&body["metadata"]["name"]), text(&body["metadata"]["namespace"]));
        let (root, group) = match api_version.split_once('/') {
            Some((group, _)) => (format!("/apis/{api_version}"), group),
            None => (format!("/api/{api_version}"), ""),
        };
        if !self.discovery.contains_key(api_version) {
            let document = self.get(&root).await?.unwrap_or_default();
            self.discovery.insert(api_version.into(), document);
        }
        let is_it = |resource: &&Value| resource["kind"] == kind && !text(&resource["name"]).contains('/');
        let Some(resource) = items(&self.discovery[api_version]["resources"]).iter().find(is_it) else {
            return Err(Abort::Failed(format!(
                "resource mapping not found for name: \"{name}\" namespace: \"{namespace}\" from \"\": \
                 no matches for kind \"{kind}\" in version \"{api_version}\"\nensure CRDs are installed first"
            )));
        };
        let plural = text(&resource["name"]);
        if resource["namespaced"] != true {
            return Ok(Object {
                key: Key::new(group, kind, "", name),
                collection: format!("{root}/{plural}"),
                body,
            });
        }
        let key = Key::new(group, kind, if namespace.is_empty() { &self.namespace } else { namespace }, name);
        body["metadata"]["namespace"] = key.namespace.as_str().into();
        Ok(Object { collection: format!("{root}/namespaces/{}/{plural}", key.namespace), key, body })
    }

    /// Where each mark of ownership goes, its key and its value.
    fn marks(&self) -> [(&str, &str, &str); 3] {
        [
            ("labels", MANAGED_BY, "Helm"),
            ("annotations", RELEASE_NAME, &self.name),
            ("annotations", RELEASE_NAMESPACE, &self.namespace),
        ]
    }

    /// The stored manifest lacks these marks.
    pub fn mark_as_owned(&self, objects: &mut [Object]) {
        for object in objects {
            for (map, key, value) in self.marks() {
                object.body["metadata"][map][key] = value.into();
            }
        }
    }

    /// Those of `objects` that exist. Fails for one that is not the release's, unless it is to be taken.
    pub async fn adoptable(&self, objects: Vec<&Object>, take_ownership: bool) -> Result<Vec<Object>, Abort> {
        let mut existing = Vec::new();
        for object in objects {
            let lead = format!("could not get information about the resource {}", object.describe());
            let Some(live) = self.get(&object.path()).await.context(&lead)? else { continue };
            let mut faults = String::new();
            for (map, key, value) in self.marks() {
                let what = map.trim_end_matches('s');
                match live["metadata"][map][key].as_str() {
                    Some(found) if found == value => {}
                    Some(found) => {
                        faults += &format!("; {what} validation error: key \"{key}\" must equal \"{value}\"");
                        faults += &format!(": current value is \"{found}\"");
                    }
                    None => {
                        faults += &format!(
                            "; {what} validation error: missing key \"{key}\": must be set to \"{value}\""
                        )
                    }
                }
            }
            if !take_ownership && !faults.is_empty() {
                return Err(Abort::Failed(format!(
                    "{} exists and cannot be imported into the current release: invalid ownership metadata{faults}",
                    object.describe()
                )));
            }
            existing.push(object.clone());
        }
        Ok(existing)
    }

    /// Tries all, whether or not one fails. Helm sends those of one kind at the same time.
    pub async fn create_all(&self, objects: &[Object]) -> Result<(), Abort> {
        let mut errors = Vec::new();
        for object in objects {
            errors.extend(self.create(object, false).await.caught()?.err());
        }
        fail_if_any(&errors, "\n")
    }

    pub async fn create(&self, object: &Object, force: bool) -> Result<(), Abort> {
        if self.method.server_side {
            return self.apply(object, force).await;
        }
        let path = format!("{}?fieldManager=helm", object.collection);
        self.send(Method::POST, &path, JSON, &object.body).await?.success().map(drop)
    }

    async fn apply(&self, object: &Object, force: bool) -> Result<(), Abort> {
        let path = format!("{}?fieldManager=helm&force={force}", object.path());
        let answer = self.send(Method::PATCH, &path, APPLY, &object.body).await;
        let what = object.describe_with_version();
        let lead = match &answer {
            Ok(answer) if answer.code == 409 => format!("conflict occurred while applying object {what}"),
            _ => format!("server-side apply failed for object {what}"),
        };
        answer.and_then(|answer| answer.success()).map(drop).context(&lead)
    }

    /// Brings the cluster from `originals` to `targets`. It deletes only if all else has worked.
    pub async fn update_all(&self, originals: &[Object], targets: &[Object]) -> Result<(), Abort> {
        let (force, mut errors) = (self.method.force_conflicts, Vec::new());
        for target in targets {
            let live =
                self.get(&target.path()).await.context("could not get information about the resource")?;
            if live.is_none() {
                self.create(target, force).await.context("failed to create resource")?;
                continue;
            }
            let Some(original) = originals.iter().find(|original| original.key == target.key) else {
                let Key { kind, name, .. } = &target.key;
                return Err(format!("original object {kind} with the name \"{name}\" not found").into());
            };
            let updated = if self.method.server_side {
                self.apply(target, force).await
            } else {
                self.patch(original, target).await
            };
            errors.extend(updated.caught()?.err());
        }
        fail_if_any(&errors, " && ")?;
        for dropped in
            originals.iter().filter(|original| targets.iter().all(|target| target.key != original.key))
        {
            // Helm looks at nothing but the policy: not at who owns the object by now.
            let live = self.get(&dropped.path()).await.caught()?.ok().flatten();
            if live.is_some_and(|live| !is_kept(&live)) {
                let lead = format!("failed to delete resource {}", dropped.key.name);
                errors.extend(self.delete(dropped).await.context(&lead).caught()?.err());
            }
        }
        fail_if_any(&errors, " && ")
    }

    /// A client-side apply.
    async fn patch(&self, original: &Object, target: &Object) -> Result<(), Abort> {
        let path = format!("{}?fieldManager=helm", target.path());
        let answer =
            self.send(Method::PATCH, &path, MERGE_PATCH, &merge_patch(&original.body, &target.body)).await;
        let lead = format!("cannot patch \"{}\" with kind {}", target.key.name, target.key.kind);
        answer.and_then(|answer| answer.success()).map(drop).context(&lead)
    }

    pub async fn delete(&self, object: &Object) -> Result<(), Abort> {
        let options = json!({"propagationPolicy": "Background"});
        self.send(Method::DELETE, &object.path(), JSON, &options).await?.unless_absent().map(drop)
    }
}

/// Sets all of `target`, and removes what only `original` has.
fn merge_patch(original: &Value, target: &Value) -> Value {
    let mut patch = target.clone();
    if let Some(patch) = patch.as_object_mut() {
        for (name, old) in members(original) {
            patch.insert(name.clone(), merge_patch(old, &target[name]));
        }
    }
    patch
}
