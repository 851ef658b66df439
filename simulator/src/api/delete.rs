//! Deletion: preconditions, and the finalizers that hold it up.

use std::sync::Arc;

use bytes::Bytes;
use serde_json::{Value, json};

use super::kinds::{CRD, NAMESPACE};
use super::refusal::{self, Refusal};
use super::request::Call;
use super::store::{Author, State, Stored};
use super::{Actor, Key, is_terminating, items, text};

/// Holds a CRD until its objects are gone.
pub const CRD_FINALIZER: &str = "customresourcecleanup.apiextensions.k8s.io";

/// Whether a finalizer keeps `object` from going.
pub fn is_held(key: &Key, object: &Value) -> bool {
    !items(&object["metadata"]["finalizers"]).is_empty()
        || (key.is(NAMESPACE) && !items(&object["spec"]["finalizers"]).is_empty())
}

impl State {
    pub(super) fn serve_delete(&mut self, actor: &Actor, call: &Call, body: &[u8]) -> Result<Bytes, Refusal> {
        let Call { kind, key, .. } = call;
        let options: Value = if body.is_empty() {
            Value::Null
        } else {
            serde_json::from_slice(body).map_err(Refusal::bad_request)?
        };
        if !matches!(text(&options["propagationPolicy"]), "" | "Background") {
            return Err(Refusal::bad_request("the model deletes dependents only in the background"));
        }
        if key.is(NAMESPACE) && matches!(&*key.name, "default" | "kube-system" | "kube-public") {
            return Err(Refusal::forbidden(kind, &key.name, "this namespace may not be deleted"));
        }
        let live = self.find(call)?;
        check_preconditions(call, &options["preconditions"], &live.value["metadata"])?;
        let held = if call.query.dry_run || !items(&options["dryRun"]).is_empty() {
            self.terminating(key, &live.value).map(Stored::new)
        } else {
            self.delete(&Author::direct(actor), key)
        };
        if let Some(held) = held {
            return Ok(held.json(kind, call.form));
        }
        let mut details = refusal::details(&kind.group, &kind.plural, &key.name);
        details["uid"] = live.value["metadata"]["uid"].clone();
        let status = json!({"kind": "Status", "apiVersion": "v1", "metadata": {},
            "status": "Success", "details": details});
        Ok(status.to_string().into())
    }

    /// Returns the object if something holds it.
    pub(super) fn delete(&mut self, author: &Author, key: &Key) -> Option<Arc<Stored>> {
        let live = self.objects.get(key)?.clone();
        if is_terminating(&live.value) {
            return Some(live);
        }
        let terminating = self.terminating(key, &live.value);
        if terminating.is_some() {
            self.deleters.insert(key.clone(), author.clone());
        }
        self.commit(author, key, terminating)
    }

    /// What deleting makes of `live`. `None` if it goes at once.
    fn terminating(&self, key: &Key, live: &Value) -> Option<Value> {
        if !is_held(key, live) && !key.is(CRD) {
            return None;
        }
        let mut object = live.clone();
        if is_terminating(live) {
            return Some(object);
        }
        object["metadata"]["deletionTimestamp"] = self.timestamp();
        if key.is(NAMESPACE) {
            object["status"]["phase"] = "Terminating".into();
        } else if key.is(CRD) {
            push(&mut object["metadata"]["finalizers"], CRD_FINALIZER.into());
            let condition = json!({"type": "Terminating", "status": "True", "reason": "InstanceDeletionPending",
                "message": "CustomResourceDefinition marked for deletion; CustomResource deletion will begin soon"});
            push(&mut object["status"]["conditions"], condition);
        } else {
            object["metadata"]["deletionGracePeriodSeconds"] = 0.into();
            if let Some(generation) = live["metadata"]["generation"].as_u64() {
                object["metadata"]["generation"] = (generation + 1).into();
            }
        }
        Some(object)
    }
}

fn push(list: &mut Value, item: Value) {
    *list = items(list).iter().cloned().chain([item]).collect();
}

fn check_preconditions(call: &Call, preconditions: &Value, metadata: &Value) -> Result<(), Refusal> {
    for (field, word, hint) in
        [("uid", "UID", "deleted and then recreated"), ("resourceVersion", "ResourceVersion", "modified")]
    {
        if let Some(expected) = preconditions[field].as_str().filter(|expected| metadata[field] != *expected)
        {
            let why = format!(
                "the {word} in the precondition ({expected}) does not match the {word} in record ({}). \
                 The object might have been {hint}",
                text(&metadata[field])
            );
            return Err(Refusal::precondition_failed(&call.kind, &call.key.name, &why));
        }
    }
    Ok(())
}
