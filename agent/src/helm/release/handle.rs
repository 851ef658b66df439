//! Names one release, and reads and writes its records.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::history::History;
use super::record::{HASH_LABEL, Record, Revision};
use crate::cluster::{Cluster, Resource, fields};
use crate::helm::package::Supply;
use crate::helm::program::{Helm, Target};
use crate::helm::spec::Driver;
use crate::helm::wanted::Wanted;
use crate::objects::Signature;
use crate::objects::marks::HELM;
use crate::runtime::{Failure, Result, RetryClass, StatusReason};

/// Opens the releases of one cluster.
#[derive(Clone)]
pub struct Releases {
    pub cluster: Cluster,
    pub helm: Helm,
    pub supply: Arc<Supply>,
}

impl Releases {
    /// The same releases, whose helm ends when `stop` is cancelled.
    pub fn until(&self, stop: &CancellationToken) -> Self {
        Self { helm: self.helm.until(stop.clone()), ..self.clone() }
    }

    pub fn open(&self, name: &str, namespace: &str, driver: Driver) -> Release {
        let Self { cluster, helm, supply } = self.clone();
        Release { cluster, helm, supply, name: name.into(), namespace: namespace.into(), driver }
    }
}

#[derive(Clone)]
pub struct Release {
    pub cluster: Cluster,
    pub helm: Helm,
    pub supply: Arc<Supply>,
    pub name: String,
    pub namespace: String,
    pub driver: Driver,
}

impl Release {
    pub fn path(&self, revision: &Revision) -> String {
        self.driver.resource().path(Some(&self.namespace), fields::name(&revision.object))
    }

    pub async fn read(&self, revision: &Revision) -> Result<Record> {
        // A Job can delete it at any moment.
        let gone = || Failure::new(RetryClass::Outage, StatusReason::Pending, "the release just changed");
        self.decode(revision, self.cluster.get(&self.path(revision)).await?.ok_or_else(gone)?)
    }

    pub fn decode(&self, revision: &Revision, object: Value) -> Result<Record> {
        Record::decode(object, self.driver).ok_or_else(|| {
            let record = self.driver.resource().id_of_live(&revision.object);
            Failure::retry(
                StatusReason::DamagedRelease,
                format!("the release record {record} is damaged; delete it"),
            )
        })
    }

    pub async fn write(&self, record: &Record) -> Result<()> {
        let written = self.cluster.replace(&self.path(&record.revision), &record.encode(self.driver)?).await;
        written
            .map(drop)
            .map_err(|error| Failure::from(error).during(format!("cannot update {}", record.name())))
    }

    /// Labels the latest revision as made from `hash`, for a job image that does not.
    pub async fn vouch_for(&self, latest: &Record, hash: &str) -> Result<()> {
        self.label(&latest.revision, HASH_LABEL, hash).await
    }

    pub async fn label(&self, revision: &Revision, key: &str, value: &str) -> Result<()> {
        self.amend(revision, serde_json::json!({"labels": {key: value}})).await
    }

    /// Merges `metadata` into that of a record.
    pub async fn amend(&self, revision: &Revision, metadata: Value) -> Result<()> {
        let patch = serde_json::json!({"metadata": metadata});
        Ok(self.cluster.patch(&self.path(revision), HELM, &patch).await.map(drop)?)
    }

    pub async fn delete_record(&self, revision: &Revision) -> Result<()> {
        Ok(self.cluster.delete(&self.path(revision), fields::uid(&revision.object), None).await.map(drop)?)
    }

    pub fn signature(&self) -> Signature {
        Signature::Release { namespace: self.namespace.clone(), name: self.name.clone() }
    }

    /// The record of `revision`, which `history` may have already.
    pub async fn record_in(&self, history: &History, revision: &Revision) -> Result<Record> {
        match history.latest.as_ref().filter(|latest| latest.revision.number == revision.number) {
            Some(latest) => Ok(latest.clone()),
            None => self.read(revision).await,
        }
    }

    pub async fn check_namespace(&self, wanted: &Wanted) -> Result<()> {
        let name = &self.namespace;
        let wait = |why| {
            Err(Failure::waiting(StatusReason::NamespaceMissing, format!("the namespace {name} {why}")))
        };
        match self.cluster.get(&Resource::namespaces().path(None, name)).await? {
            Some(live) if fields::is_terminating(&live) => wait("is being deleted"),
            None if !wanted.create_namespace => {
                wait("does not exist; create it, or set spec.createNamespace")
            }
            _ => Ok(()),
        }
    }

    /// This release, for a verb of helm.
    pub fn target(&self, timeout: Duration, hooks: usize) -> Result<Target<'_>> {
        let kubeconfig = self.cluster.credentials()?.kubeconfig.clone();
        Ok(Target {
            name: &self.name,
            namespace: &self.namespace,
            driver: self.driver,
            kubeconfig,
            timeout,
            hooks,
        })
    }
}

/// Whether a namespace is being deleted, or is gone.
pub async fn namespace_is_going(cluster: &Cluster, namespace: &str) -> Result<bool> {
    let live = cluster.get(&Resource::namespaces().path(None, namespace)).await?;
    Ok(live.is_none_or(|live| fields::is_terminating(&live)))
}
