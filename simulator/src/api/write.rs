//! Create, update, patch and apply. Each works out the new object, and then all take the same way to storage.

use std::sync::Arc;

use bytes::Bytes;
use serde_json::{Value, json};

use super::edit::{Edit, check_config, check_identity, edited, undecodable};
use super::fields::Difference;
use super::kinds::{CRD, DEPLOYMENT, Kind, NAMESPACE};
use super::ownership::{Manager, Operation, Ownership};
use super::refusal::{Cause, Refusal};
use super::request::Call;
use super::store::{Author, State, Stored};
use super::{Actor, Key, admission, delete};
use super::{is_terminating, members, put, take, text};

/// The metadata that a client cannot change.
const SET_BY_SERVER: [&str; 6] = [
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
];
const MODIFIED: &str =
    "the object has been modified; please apply your changes to the latest version and try again";

/// An object on its way to storage, apart from its `managedFields`.
struct Draft {
    object: Value,
    ownership: Ownership,
}

impl State {
    pub(super) fn serve_write(
        &mut self,
        actor: &Actor,
        mut call: Call,
        request: &http::Request<Bytes>,
    ) -> Result<(u16, Bytes), Refusal> {
        let mut edit = Edit::of(request)?;
        if let Edit::Create(object) = &mut edit {
            call.key.name = self.name_for(&call, object)?;
        }
        let code = if self.objects.contains_key(&call.key) { 200 } else { 201 };
        Ok((code, self.write(actor, &call, edit)?.json(&call.kind, call.form)))
    }

    fn name_for(&mut self, call: &Call, object: &mut Value) -> Result<String, Refusal> {
        if call.kind.is_namespaced && call.key.namespace.is_empty() {
            return Err(Refusal::method_not_allowed());
        }
        let metadata = &object["metadata"];
        match (text(&metadata["name"]), text(&metadata["generateName"])) {
            ("", "") => Err(Refusal::invalid(&call.kind, "", &[Cause::required("metadata.name".into())])),
            ("", prefix) => {
                let name = format!("{prefix}{:05x}", self.next_serial());
                object["metadata"]["name"] = name.as_str().into();
                Ok(name)
            }
            (name, _) => Ok(name.into()),
        }
    }

    /// Returns the object as it then is, or would be after a dry run.
    pub(super) fn write(&mut self, actor: &Actor, call: &Call, edit: Edit) -> Result<Arc<Stored>, Refusal> {
        let Call { kind, key, query, .. } = call;
        let is_create = matches!(edit, Edit::Create(_));
        let stored = self.objects.get(key).filter(|_| !is_create).cloned();
        let live = stored.as_ref().map(|stored| &*stored.value);
        let manager = Manager {
            name: query.manager.as_deref().unwrap_or(default_manager(actor)).into(),
            operation: if matches!(edit, Edit::Apply(_)) { Operation::Apply } else { Operation::Update },
            is_status: call.is_status,
        };
        let Draft { mut object, ownership } = match edit {
            Edit::Apply(config) => self.draft_applied(call, &manager, live, config)?,
            edit => self.draft_updated(call, &manager, live, edited(call, live, edit)?)?,
        };
        match live {
            Some(live) => prepare_update(call, live, &mut object)?,
            None => self.prepare_creation(call, &mut object)?,
        }
        put(&mut object["metadata"], "managedFields", &ownership.encode());
        admission::validate(kind, key, live, &object)?;
        if let Some(taken) = self.objects.get(key).filter(|_| is_create) {
            return Err(Refusal::already_exists(kind, &key.name, is_terminating(&taken.value)));
        }
        if let Some(stored) = stored.filter(|stored| *stored.value == object) {
            return Ok(stored);
        }
        if query.dry_run {
            return Ok(Stored::new(object));
        }
        let author = Author::direct(actor);
        if is_terminating(&object) && !delete::is_held(key, &object) {
            self.commit(&author, key, None);
            return Ok(Stored::new(object));
        }
        Ok(self.commit(&author, key, Some(object)).expect("an object was stored"))
    }

    fn draft_updated(
        &self,
        call: &Call,
        manager: &Manager,
        live: Option<&Value>,
        mut object: Value,
    ) -> Result<Draft, Refusal> {
        let kind = &call.kind;
        if let Some(misfit) = kind.schema.misfit(&object, call.query.is_strict) {
            return Err(undecodable(call, &misfit));
        }
        check_identity(call, &mut object)?;
        let blank = json!({"metadata": {}});
        let old = live.unwrap_or(&blank);
        // A client may edit the entries, but not through a subresource. `[{}]` clears them.
        let sent = take(&mut object["metadata"], "managedFields");
        let keeps_entries = call.is_status || sent.is_null();
        let mut ownership =
            Ownership::decode(if keeps_entries { &old["metadata"]["managedFields"] } else { &sent });
        admission::normalize(kind, &mut object);
        keep_other_part(call, old, &mut object);
        // Once an object has no entries, only an apply starts them again.
        if live.is_none() || !ownership.is_empty() {
            let difference = Difference::between(old, &object, &kind.schema);
            if ownership.update(manager, &kind.api_version, difference) {
                ownership.set_time(manager, self.timestamp());
            }
        }
        Ok(Draft { object, ownership })
    }

    fn draft_applied(
        &self,
        call: &Call,
        manager: &Manager,
        live: Option<&Value>,
        mut config: Value,
    ) -> Result<Draft, Refusal> {
        let Call { kind, key, .. } = call;
        if live.is_none() && call.is_status {
            return Err(Refusal::not_found(kind, &key.name));
        }
        check_config(call, &mut config)?;
        if live.is_none()
            && let Some(uid) = config["metadata"]["uid"].as_str()
        {
            let why = format!(
                "uid mismatch: the provided object specified uid {uid}, and no existing object was found"
            );
            return Err(Refusal::conflict(kind, &key.name, why));
        }
        let blank = json!({"metadata": {}});
        let mut old = live.unwrap_or(&blank).clone();
        let mut ownership = Ownership::decode(&take(&mut old["metadata"], "managedFields"));
        if live.is_some() && ownership.is_empty() {
            let earlier =
                Manager { name: "before-first-apply".into(), operation: Operation::Update, is_status: false };
            ownership.update(&earlier, &kind.api_version, Difference::between(&blank, &old, &kind.schema));
            ownership.set_time(&earlier, self.timestamp());
        }
        if call.is_status {
            take(&mut config, "spec");
        } else if kind.has_status {
            take(&mut config, "status");
        }
        let mut object = ownership.apply(manager, &old, config, &kind.schema, call.query.force)?;
        admission::normalize(kind, &mut object);
        keep_other_part(call, &old, &mut object);
        if object != old {
            ownership.set_time(manager, self.timestamp());
        }
        Ok(Draft { object, ownership })
    }

    fn prepare_creation(&mut self, call: &Call, object: &mut Value) -> Result<(), Refusal> {
        let Call { kind, key, .. } = call;
        self.check_home(call)?;
        let metadata = &mut object["metadata"];
        for field in SET_BY_SERVER {
            take(metadata, field);
        }
        metadata["uid"] = format!("00000000-0000-4000-8000-{:012}", self.next_serial()).into();
        metadata["creationTimestamp"] = self.timestamp();
        if kind.has_generation {
            metadata["generation"] = 1.into();
        }
        admission::complete(kind, key, None, object);
        Ok(())
    }

    /// A new object needs a namespace and a CRD that are not on their way out.
    fn check_home(&self, Call { kind, key, .. }: &Call) -> Result<(), Refusal> {
        if kind.is_namespaced {
            let name = &key.namespace;
            let Some(namespace) = self.objects.get(&Key::new(NAMESPACE.0, NAMESPACE.1, "", name)) else {
                let namespaces = self.kinds.named(NAMESPACE).expect("namespaces are built in");
                return Err(Refusal::not_found(&namespaces, name));
            };
            if is_terminating(&namespace.value) {
                let why = format!(
                    "unable to create new content in namespace {name} because it is being terminated"
                );
                let cause = format!("namespace {name} is being terminated");
                let refusal = Refusal::forbidden(kind, &key.name, &why);
                return Err(refusal.because("NamespaceTerminating", "metadata.namespace", &cause));
            }
        }
        if kind.is_custom
            && let Some(crd) = self.objects.get(&Key::new(CRD.0, CRD.1, "", &kind.resource()))
            && is_terminating(&crd.value)
        {
            let why = "create not allowed while custom resource definition is terminating";
            return Err(Refusal::forbidden(kind, &key.name, why));
        }
        Ok(())
    }
}

/// The real server takes it from the client's name.
fn default_manager(actor: &Actor) -> &'static str {
    match actor {
        Actor::Agent(_) => "manifestd",
        Actor::Helm(_) => "helm",
        Actor::Operator => "kubectl",
        Actor::Kubernetes => "kube-controller-manager",
    }
}

/// Where the status is a subresource, a write changes either it or the rest.
fn keep_other_part(call: &Call, old: &Value, object: &mut Value) {
    if call.is_status {
        let mut sent = std::mem::replace(object, old.clone());
        put(object, "status", &sent["status"]);
        take(&mut object["metadata"], "managedFields");
        for precondition in ["uid", "resourceVersion"] {
            put(&mut object["metadata"], precondition, &take(&mut sent["metadata"], precondition));
        }
    } else if call.kind.has_status {
        put(object, "status", &old["status"]);
    }
}

fn prepare_update(Call { kind, key, .. }: &Call, live: &Value, object: &mut Value) -> Result<(), Refusal> {
    let (old, new) = (&live["metadata"], &object["metadata"]);
    let differs = |field| !text(&new[field]).is_empty() && new[field] != old[field];
    if differs("resourceVersion") {
        return Err(Refusal::conflict(kind, &key.name, MODIFIED));
    }
    if differs("uid") {
        return Err(Refusal::invalid(kind, &key.name, &[Cause::immutable("metadata.uid", &new["uid"])]));
    }
    for field in SET_BY_SERVER {
        put(&mut object["metadata"], field, &old[field]);
    }
    admission::complete(kind, key, Some(live), object);
    if kind.has_generation && starts_generation(kind, live, object) {
        object["metadata"]["generation"] = (old["generation"].as_u64().unwrap_or(0) + 1).into();
    }
    Ok(())
}

fn starts_generation(kind: &Kind, old: &Value, new: &Value) -> bool {
    let counts =
        |name: &str| !matches!(name, "metadata" | "apiVersion") && (name != "status" || !kind.has_status);
    let [old_content, new_content] =
        [old, new].map(|object| members(object).filter(|(name, _)| counts(name)));
    !old_content.eq(new_content)
        || (kind.id() == DEPLOYMENT && old["metadata"]["annotations"] != new["metadata"]["annotations"])
}
