//! The chart that a pass is about, and its way to the cluster.

use std::sync::Arc;

use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::chart::executor::job::Jobs;
use crate::chart::status::attempt::AttemptLog;
use crate::cluster::Cluster;
use crate::helm::helmchart::{configs, path_of};
use crate::helm::release::{Release, Releases};
use crate::helm::spec::Driver;
use crate::objects::drift::DriftTracker;
use crate::objects::{Objects, Signature, Writer};
use crate::ownership::{Owner, Ticket};
use crate::runtime::{Result, RetryClass};
use crate::settings::Settings;
use crate::subject::ChartName;
use crate::suspension::GlobalSuspend;

pub struct PassContext<'a> {
    pub name: &'a ChartName,
    pub cluster: &'a Cluster,
    pub objects: &'a Objects,
    pub settings: &'a Arc<Settings>,
    pub global_suspend: &'a GlobalSuspend,
    /// Their helm ends at `stop`.
    pub releases: Releases,
    /// Taken before anything was read.
    pub ticket: Ticket,
    /// Ends helm, and the pass soon after.
    pub stop: CancellationToken,
    /// Cancelled when the HelmChart is deleted.
    pub deleted: CancellationToken,
}

impl<'a> PassContext<'a> {
    pub fn release(&self, namespace: &str, driver: Driver) -> Release {
        self.releases.open(&self.name.name, namespace, driver)
    }

    pub async fn read_chart(&self) -> Result<Option<Value>> {
        Ok(self.cluster.get(&path_of(self.name)).await?)
    }

    pub async fn read_config(&self) -> Result<Option<Value>> {
        Ok(self.cluster.get(&configs().path(Some(&self.name.namespace), &self.name.name)).await?)
    }

    pub fn attempt_log(&self, chart: &Value) -> AttemptLog<'a> {
        AttemptLog::new(self.cluster, self.objects, self.name, chart, self.ticket)
    }

    pub fn jobs(&self) -> Jobs<'a> {
        Jobs::of(self.cluster, self.name)
    }

    pub fn writer<'w>(
        &'w self,
        owner: &'w Owner,
        signature: &'w Signature,
        tracker: &'w DriftTracker,
    ) -> Writer<'w> {
        Writer { drift: self.settings.drift, ..self.objects.writer(self.cluster, owner, signature, tracker) }
    }
}

/// Any other failure is for the node that runs Helm to report.
pub fn unless_outage<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(failure) if failure.retry_class == RetryClass::Outage => Err(failure),
        result => Ok(result.ok()),
    }
}
