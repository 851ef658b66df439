//! The records of a release: one Secret or ConfigMap for each revision.

use std::collections::BTreeMap;
use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::bufread::GzDecoder;
use http::Method;
use manifestd::host::Driver;
use serde_json::{Value, json};

use super::process::{Abort, Handle, Process};
use crate::api::{JSON, items, members, text};

#[derive(Clone, Copy, PartialEq)]
pub enum Status {
    Deployed,
    Superseded,
    Failed,
    Uninstalled,
    Uninstalling,
    PendingInstall,
    PendingUpgrade,
    PendingRollback,
}

impl Status {
    pub fn word(self) -> &'static str {
        match self {
            Self::Deployed => "deployed",
            Self::Superseded => "superseded",
            Self::Failed => "failed",
            Self::Uninstalled => "uninstalled",
            Self::Uninstalling => "uninstalling",
            Self::PendingInstall => "pending-install",
            Self::PendingUpgrade => "pending-upgrade",
            Self::PendingRollback => "pending-rollback",
        }
    }
}

#[derive(Clone)]
pub struct Revision {
    pub body: Value,
    /// As they were read. Writing the revision puts these back, and drops any that were added since.
    pub labels: BTreeMap<String, Value>,
}

/// The release that a record holds. Like helm, it reads one that is not compressed too.
pub fn decode_record(record: &Value) -> Option<Value> {
    let mut packed = BASE64_STANDARD.decode(record["data"]["release"].as_str()?).ok()?;
    if record["type"].is_string() {
        packed = BASE64_STANDARD.decode(packed).ok()?;
    }
    if packed.starts_with(b"{") {
        return serde_json::from_slice(&packed).ok();
    }
    let mut json = Vec::new();
    GzDecoder::new(&packed[..]).read_to_end(&mut json).ok()?;
    serde_json::from_slice(&json).ok()
}

impl Revision {
    fn of(record: &Value) -> Option<Self> {
        let labels = members(&record["metadata"]["labels"]).map(|(key, value)| (key.clone(), value.clone()));
        Some(Self { body: decode_record(record)?, labels: labels.collect() })
    }

    pub fn number(&self) -> u64 {
        self.body["version"].as_u64().unwrap_or(0)
    }

    pub fn manifest(&self) -> &str {
        text(&self.body["manifest"])
    }

    pub fn is(&self, status: Status) -> bool {
        self.body["info"]["status"] == status.word()
    }

    pub fn is_pending(&self) -> bool {
        [Status::PendingInstall, Status::PendingUpgrade, Status::PendingRollback]
            .into_iter()
            .any(|it| self.is(it))
    }

    pub fn set_status(&mut self, status: Status) {
        self.body["info"]["status"] = status.word().into();
    }

    pub fn mark(&mut self, status: Status, description: &str) {
        self.set_status(status);
        self.body["info"]["description"] = description.into();
    }
}

impl Process {
    fn records(&self) -> String {
        let plural = if self.driver == Driver::Secret { "secrets" } else { "configmaps" };
        format!("/api/v1/namespaces/{}/{plural}", self.namespace)
    }

    fn record_name(&self, number: u64) -> String {
        format!("sh.helm.release.v1.{}.v{number}", self.name)
    }

    fn record_path(&self, number: u64) -> String {
        format!("{}/{}", self.records(), self.record_name(number))
    }

    /// It is not compressed, which saves the simulator time. It lacks the labels `createdAt` and `modifiedAt`.
    fn record(&self, revision: &Revision) -> Value {
        let mut record = json!({"apiVersion": "v1", "kind": "ConfigMap",
            "metadata": {"name": self.record_name(revision.number()), "labels": revision.labels}});
        let own = json!({"name": self.name, "owner": "helm", "status": revision.body["info"]["status"],
            "version": revision.number().to_string()});
        json_patch::merge(&mut record["metadata"]["labels"], &own);
        let mut release = BASE64_STANDARD.encode(serde_json::to_vec(&revision.body).unwrap_or_default());
        if self.driver == Driver::Secret {
            record["kind"] = "Secret".into();
            record["type"] = "helm.sh/release.v1".into();
            release = BASE64_STANDARD.encode(release);
        }
        record["data"]["release"] = release.into();
        record
    }

    /// Oldest first. A record that cannot be decoded is left out.
    pub async fn history(&self) -> Result<Vec<Revision>, Abort> {
        let path = format!("{}?labelSelector=name%3D{},owner%3Dhelm", self.records(), self.name);
        let list = self.get(&path).await.context("query: failed to query with labels")?.unwrap_or_default();
        let mut history: Vec<_> = items(&list["items"]).iter().filter_map(Revision::of).collect();
        history.sort_by_key(Revision::number);
        Ok(history)
    }

    /// First deletes the oldest revisions, but for the last deployed one, so that `history_max` remain.
    pub async fn create_record(&self, revision: &Revision, history_max: usize) -> Result<(), Abort> {
        if history_max > 0 {
            let history = self.history().await?;
            let deployed = history.iter().rfind(|it| it.is(Status::Deployed)).map(Revision::number);
            let excess = history.len().saturating_sub(history_max - 1);
            for old in history.iter().filter(|it| Some(it.number()) != deployed).take(excess) {
                self.delete_record(old).await?;
            }
        }
        let path = format!("{}?fieldManager=helm", self.records());
        let answer = self.send(Method::POST, &path, JSON, &self.record(revision)).await;
        match answer.context("create: failed to create")? {
            answer if answer.code == 409 => Err(Abort::Failed("release: already exists".into())),
            answer => answer.success().map(drop).context("create: failed to create"),
        }
    }

    /// Helm names no version, so it overwrites what others have written meanwhile.
    pub async fn update_record(&self, revision: &Revision) -> Result<(), Abort> {
        let path = format!("{}?fieldManager=helm", self.record_path(revision.number()));
        let answer = self.send(Method::PUT, &path, JSON, &self.record(revision)).await;
        answer.and_then(|answer| answer.success()).map(drop).context("update: failed to update")
    }

    /// Where helm only logs a failure, and goes on.
    pub async fn try_update_record(&self, revision: &Revision) -> Result<(), Abort> {
        self.update_record(revision).await.caught().map(drop)
    }

    pub async fn delete_record(&self, revision: &Revision) -> Result<(), Abort> {
        let path = self.record_path(revision.number());
        self.send(Method::DELETE, &path, JSON, &Value::Null).await?.success().map(drop)
    }
}
