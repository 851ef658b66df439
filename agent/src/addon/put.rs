//! Brings one object to what its file says: creates, adopts, updates or replaces it.

use std::time::Duration;

use serde_json::{Value, json};

use super::adopt::{self, Adoption};
use super::engine::Engine;
use super::fault::{Fault, Severity};
use super::inventory::Entry;
use super::replace;
use crate::cluster::crds::Schemas;
use crate::cluster::{ApiError, Cluster, MANAGER, ONLY_IF_ABSENT, ObjectId, Resource, fields, normalize};
use crate::drift::{may_yield, yield_to_others};
use crate::manifest::{Object, kinds};
use crate::marks;

/// Someone else can write between a fetch and the write that is based on it.
pub const ATTEMPTS: usize = 4;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Deed {
    Created,
    Updated,
    Adopted(Adoption),
    /// With the fields that could not be changed.
    Replaced(String),
    /// A `create-only` object that exists, or a Job that has run.
    LeftAlone,
}

pub struct Done {
    pub deed: Deed,
    /// At least its metadata. `None` for a Job that has run and is gone.
    pub live: Option<Value>,
    pub borrowed: bool,
}

pub enum Update {
    Applied(Value),
    /// These fields are immutable. Replacing is allowed, and the replacement is valid.
    Replace(String),
}

pub enum Failure {
    Request(ApiError),
    Fault(Fault),
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        Self::Request(error)
    }
}

pub struct Put<'a> {
    pub cluster: &'a Cluster,
    pub addon: &'a str,
    pub resource: &'a Resource,
    pub id: &'a ObjectId,
    pub object: &'a Object,
    pub entry: &'a Entry,
    pub engine: &'a Engine,
    pub schemas: Schemas,
}

/// Whether the cluster removes this object by itself once it has run.
pub fn cleans_up_after_itself(object: &Object) -> bool {
    object.is(kinds::JOB) && object.value()["spec"]["ttlSecondsAfterFinished"].is_number()
}

impl Put<'_> {
    pub async fn run(&self) -> Result<Done, Failure> {
        let mut outcome = self.unfetched().await;
        for _ in 0..ATTEMPTS {
            match outcome {
                Err(Failure::Request(error)) if error.is_conflict() => {}
                Ok(None) => {}
                Ok(Some(done)) => return Ok(done),
                Err(failure) => return Err(failure),
            }
            if !self.engine.is_in_charge_of(self.addon) {
                return Err(Failure::Fault(Fault::new(Severity::Outage, "this node is no longer in charge")));
            }
            outcome = self.fetched().await.map(Some);
        }
        outcome?.ok_or_else(|| Failure::Fault(Fault::new(Severity::Outage, "it keeps changing")))
    }

    /// The usual cases take one request, whose precondition fails if things are not as recorded.
    async fn unfetched(&self) -> Result<Option<Done>, Failure> {
        let Some(uid) = &self.entry.uid else {
            return self.create(Deed::Created, self.entry.borrowed).await.map(Some);
        };
        let mut body = self.body(self.entry.borrowed);
        let directives = &self.object.directives;
        if self.entry.digest.is_none()
            || directives.create_only
            || may_yield(self.id, &directives.drift_ignore, &body)
        {
            return Ok(None);
        }
        body["metadata"]["uid"] = (**uid).into();
        match self.cluster.apply_manifest(&self.path(), MANAGER, &body).await {
            Ok(live) if replace::stays_headless(self.id, &body, &live) || fields::is_terminating(&live) => {
                Ok(None)
            }
            Ok(live) => {
                Ok(Some(Done { deed: Deed::Updated, live: Some(live), borrowed: self.entry.borrowed }))
            }
            Err(error) if error.code() == Some(422) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    async fn fetched(&self) -> Result<Done, Failure> {
        let Some(live) = self.cluster.get(&self.path()).await? else {
            if self.has_run() {
                return Ok(Done { deed: Deed::LeftAlone, live: None, borrowed: self.entry.borrowed });
            }
            return self.create(Deed::Created, self.entry.borrowed).await;
        };
        if fields::is_terminating(&live) {
            return Err(Failure::Fault(Fault::new(
                Severity::Waiting,
                "it is being deleted, and is created again once it is gone",
            )));
        }
        let (live, adoption) = self.adopt(live).await?;
        let borrowed = self.is_borrowed(adoption);
        if self.object.directives.create_only {
            // It has moved here from another file.
            let live = match fields::annotation(&live, marks::ADDON) {
                Some(mark) if mark != self.addon => {
                    let patch = json!({"metadata": {"annotations": {marks::ADDON: self.addon}}});
                    self.cluster.patch(&self.path(), MANAGER, &patch).await?
                }
                _ => live,
            };
            return Ok(Done { deed: Deed::LeftAlone, live: Some(live), borrowed });
        }
        match self.update(&live, borrowed).await? {
            Update::Applied(applied) => {
                let adopted = adoption.filter(|adoption| *adoption != Adoption::Ours);
                Ok(Done { deed: adopted.map_or(Deed::Updated, Deed::Adopted), live: Some(applied), borrowed })
            }
            Update::Replace(changed) => self.replace(&live, changed, borrowed).await,
        }
    }

    /// Applies over `live`. Deletes nothing, so on a dry-run handle this previews the update.
    pub async fn update(&self, live: &Value, borrowed: bool) -> Result<Update, Failure> {
        let (directives, mut body) = (&self.object.directives, self.body(borrowed));
        if yield_to_others(self.cluster, MANAGER, self.id, &directives.drift_ignore, &mut body, live).await? {
            body["metadata"]["resourceVersion"] = fields::version(live).into();
        }
        body["metadata"]["uid"] = fields::uid(live).into();
        let refusal = |message: &str| Failure::Fault(Fault::new(Severity::Permanent, message));
        let changed = match self.cluster.apply_manifest(&self.path(), MANAGER, &body).await {
            Ok(applied) if !replace::stays_headless(self.id, &body, &applied) => {
                return Ok(Update::Applied(applied));
            }
            Ok(_) if directives.replace == Some(true) => "spec.clusterIP".into(),
            Ok(_) => {
                return Err(refusal(
                    "it stays headless, as clusterIP: None cannot be taken away; put that line back, or set \
                     manifestd.io/replace: \"true\"",
                ));
            }
            Err(error) => replace::immutable_fields(&error).ok_or(error)?,
        };
        replace::allowed(self.id, directives, borrowed, live)
            .map_err(|why| refusal(&format!("{changed} is immutable, and {why}")))?;
        let collection =
            format!("{}?fieldValidation=Strict", self.resource.collection(self.id.namespace.as_deref()));
        match self.cluster.dry_run().create(&collection, &self.body(borrowed)).await {
            Err(error) if !replace::only_old_object_is_in_the_way(&error, live) => Err(error.into()),
            _ => Ok(Update::Replace(changed)),
        }
    }

    /// Whose `live` is. `None` if the inventory has settled that.
    pub fn adoption(&self, live: &Value) -> Result<Option<Adoption>, Failure> {
        if self.entry.digest.is_some() && self.entry.uid.as_deref() == Some(fields::uid(live)) {
            return Ok(None);
        }
        if let Some(owner) = adopt::k3s_owner(live).filter(|owner| self.engine.world.lock().is_foreign(owner))
        {
            let message = format!(
                "clash: it belongs to the Addon {owner} of another controller; remove it from one of the two"
            );
            return Err(Failure::Fault(Fault::new(Severity::Permanent, message)));
        }
        Ok(Some(adopt::adoption(live)))
    }

    /// Takes over a predecessor's fields. Returns the object as it then is.
    pub async fn adopt(&self, live: Value) -> Result<(Value, Option<Adoption>), Failure> {
        let adoption = self.adoption(&live)?;
        if adoption != Some(Adoption::Inherited) || self.object.directives.create_only {
            return Ok((live, adoption));
        }
        let patch = adopt::inheritance(&live, &self.object.api_version);
        Ok((self.cluster.patch(&self.path(), MANAGER, &patch).await?, adoption))
    }

    pub fn is_borrowed(&self, adoption: Option<Adoption>) -> bool {
        adoption.map_or(self.entry.borrowed, |adoption| adoption == Adoption::Borrowed)
    }

    /// For an object that is absent: whether it is a Job that has run.
    pub fn has_run(&self) -> bool {
        self.entry.digest == Some(self.object.digest) && cleans_up_after_itself(self.object)
    }

    async fn replace(&self, live: &Value, changed: String, borrowed: bool) -> Result<Done, Failure> {
        let mut lingering = self.cluster.delete(&self.path(), fields::uid(live), None).await?;
        for pause in (0..8).map(|round| Duration::from_millis(10 << round)) {
            if lingering.is_none() {
                break;
            }
            tokio::time::sleep(pause).await;
            lingering = self.cluster.get(&self.path()).await?.filter(fields::is_terminating);
        }
        self.create(Deed::Replaced(changed), borrowed).await
    }

    async fn create(&self, deed: Deed, borrowed: bool) -> Result<Done, Failure> {
        let mut body = self.body(borrowed);
        body["metadata"]["resourceVersion"] = ONLY_IF_ABSENT.into();
        let live = self.cluster.metadata_only().apply(&self.path(), MANAGER, &body).await?;
        Ok(Done { deed, live: Some(live), borrowed })
    }

    /// What is sent.
    pub fn body(&self, borrowed: bool) -> Value {
        let mut body = self.object.value();
        normalize(&mut body, self.id);
        // Annotations of another type are left for the server to refuse.
        if let Some(metadata) = body["metadata"].as_object_mut()
            && let marked @ (Value::Null | Value::Object(_)) =
                metadata.entry("annotations").or_insert(Value::Null)
        {
            marked[marks::ADDON] = self.addon.into();
            marked[marks::CHECKSUM] = self.object.digest.to_string().into();
            if borrowed {
                marked[marks::BORROWED] = "true".into();
            }
        }
        if self.id.is(kinds::HELM_CHART) {
            crate::helm::prepare_for_apply(
                &mut body,
                &self.engine.context.settings,
                self.schemas.own_helm_chart,
            );
        }
        body
    }

    pub fn path(&self) -> String {
        self.resource.path_of(self.id)
    }

    pub fn explain(&self, failure: Failure) -> Fault {
        match failure {
            Failure::Fault(fault) => fault,
            Failure::Request(error) => {
                if error.is_not_found() && !error.missing_namespace() {
                    self.cluster.forget_group(&self.id.group);
                }
                Fault::of_request(&error, self.id, &self.object.value())
            }
        }
    }
}
