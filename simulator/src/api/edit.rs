//! What the body of a write asks for, and the checks that it makes sense for its URL.

use bytes::Bytes;
use http::Method;
use http::header::CONTENT_TYPE;
use serde_json::Value;

use super::kinds::{CRD, LEASE};
use super::refusal::{Cause, Refusal};
use super::request::Call;
use super::schema::Misfit;
use super::{APPLY, JSON_PATCH, MERGE_PATCH, items, take, text};

pub enum Edit {
    Create(Value),
    Replace(Value),
    MergePatch(Value),
    JsonPatch(json_patch::Patch),
    Apply(Value),
}

impl Edit {
    pub fn of(request: &http::Request<Bytes>) -> Result<Self, Refusal> {
        let body = request.body();
        let json = || serde_json::from_slice::<Value>(body).map_err(Refusal::bad_request);
        let content_type = request.headers().get(CONTENT_TYPE).and_then(|it| it.to_str().ok());
        match (request.method(), content_type.unwrap_or_default()) {
            (&Method::POST, _) => json().map(Self::Create),
            (&Method::PUT, _) => json().map(Self::Replace),
            (_, MERGE_PATCH) => json().map(Self::MergePatch),
            (_, JSON_PATCH) => {
                serde_json::from_slice(body).map(Self::JsonPatch).map_err(Refusal::bad_request)
            }
            (_, APPLY) => json()
                .or_else(|_| serde_yaml::from_slice(body).map_err(Refusal::bad_request))
                .map(Self::Apply),
            (_, other) => {
                Err(Refusal::new(415, "UnsupportedMediaType", format!("the model cannot read {other}")))
            }
        }
    }
}

/// The whole object that an edit other than an apply asks for.
pub fn edited(call: &Call, live: Option<&Value>, edit: Edit) -> Result<Value, Refusal> {
    let Call { kind, key, .. } = call;
    let copy_of_live = || {
        let mut object = live.ok_or_else(|| Refusal::not_found(kind, &key.name))?.clone();
        object["apiVersion"] = kind.api_version.as_str().into();
        Ok::<_, Refusal>(object)
    };
    match edit {
        Edit::Create(object) if !text(&object["metadata"]["resourceVersion"]).is_empty() => {
            Err(Refusal::new(500, "", "resourceVersion should not be set on objects to be created"))
        }
        Edit::Create(object) | Edit::Apply(object) => Ok(object),
        Edit::Replace(object) => check_replacement(call, live, &object).map(|()| object),
        Edit::MergePatch(patch) => {
            let mut object = copy_of_live()?;
            json_patch::merge(&mut object, &patch);
            Ok(object)
        }
        Edit::JsonPatch(patch) => {
            let mut object = copy_of_live()?;
            let why = "the server rejected our request due to an error in our request";
            json_patch::patch(&mut object, &patch).map_err(|_| Refusal::new(422, "Invalid", why))?;
            Ok(object)
        }
    }
}

/// In a PUT, the UID is a precondition.
fn check_replacement(call: &Call, live: Option<&Value>, object: &Value) -> Result<(), Refusal> {
    let Call { kind, key, .. } = call;
    let (uid, live_uid) =
        (text(&object["metadata"]["uid"]), live.map_or("", |it| text(&it["metadata"]["uid"])));
    if !uid.is_empty() && uid != live_uid {
        let why = format!(
            "StorageError: invalid object, Code: 4, AdditionalErrorMsg: Precondition failed: \
             UID in precondition: {uid}, UID in object meta: {live_uid}"
        );
        return Err(Refusal::conflict(kind, &key.name, why));
    }
    if live.is_none() {
        return if key.is(LEASE) { Ok(()) } else { Err(Refusal::not_found(kind, &key.name)) };
    }
    let needs_version = kind.is_custom || key.is(CRD) || key.is(LEASE);
    if needs_version && text(&object["metadata"]["resourceVersion"]).is_empty() {
        let cause = Cause::invalid("metadata.resourceVersion", &0.into(), "must be specified for an update");
        return Err(Refusal::invalid(kind, &key.name, &[cause]).naming_resource(kind));
    }
    Ok(())
}

pub fn undecodable(Call { kind, key, .. }: &Call, Misfit { path, why }: &Misfit) -> Refusal {
    let field = path.trim_start_matches('.');
    if kind.is_custom {
        return Refusal::invalid(kind, &key.name, &[Cause::invalid(field, &Value::Null, why)]);
    }
    let (name, version) = (&kind.name, kind.version());
    Refusal::bad_request(format!(
        "{name} in version \"{version}\" cannot be handled as a {name}: {field}: {why}"
    ))
}

pub fn check_config(call: &Call, config: &mut Value) -> Result<(), Refusal> {
    let Call { kind, key, query, .. } = call;
    if query.manager.is_none() {
        let why = "PatchOptions.meta.k8s.io \"\" is invalid: fieldManager: Required value: is required for apply patch";
        return Err(Refusal::new(422, "Invalid", why));
    }
    if let Some(Misfit { path, why }) = kind.schema.misfit(config, true) {
        let [namespace, name] = ["namespace", "name"].map(|field| text(&config["metadata"][field]));
        let what = format!("{namespace}/{name}; {}/{}, Kind={}", kind.group, kind.version(), kind.name);
        return Err(Refusal::new(
            500,
            "",
            format!("failed to create typed patch object ({what}): {path}: {why}"),
        ));
    }
    if !items(&config["metadata"]["managedFields"]).is_empty() {
        return Err(Refusal::bad_request("metadata.managedFields must be nil"));
    }
    if config["apiVersion"].is_null() || config["kind"].is_null() {
        return Err(Refusal::bad_request("invalid object type: /, Kind="));
    }
    if config["metadata"]["name"].is_null() {
        config["metadata"]["name"] = key.name.as_str().into();
    }
    check_identity(call, config)
}

/// The body must name the same object as the URL. It may leave out the type and the namespace.
pub fn check_identity(Call { kind, key, .. }: &Call, object: &mut Value) -> Result<(), Refusal> {
    let name = text(&object["metadata"]["name"]);
    if name != key.name {
        let why =
            format!("the name of the object ({name}) does not match the name on the URL ({})", key.name);
        return Err(Refusal::bad_request(why));
    }
    for (field, expected) in [("apiVersion", &kind.api_version), ("kind", &kind.name)] {
        if object[field].is_null() {
            object[field] = expected.as_str().into();
        } else if object[field] != *expected {
            return Err(Refusal::bad_request(format!("the {field} in the data does not match {expected}")));
        }
    }
    let namespace = take(&mut object["metadata"], "namespace");
    if kind.is_namespaced {
        if !text(&namespace).is_empty() && namespace != key.namespace {
            let why = "the namespace of the provided object does not match the namespace sent on the request";
            return Err(Refusal::bad_request(why));
        }
        object["metadata"]["namespace"] = key.namespace.as_str().into();
    }
    Ok(())
}
