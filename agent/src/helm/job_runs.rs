//! How the Jobs of a release ended that their TTL removes. An annotation of the HelmChart holds that.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::helmchart::{WRITER, name_of, path_of};
use crate::cluster::{Cluster, fields};
use crate::manifest::{ObjectId, kinds};
use crate::ownership::JobRun;
use crate::runtime::Result;

const KEY: &str = "manifestd.io/jobs";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct JobRuns {
    /// The UID of the release record. For each revision, helm makes a Job that is gone anew.
    pub record: String,
    /// By `Job NAMESPACE/NAME`.
    pub jobs: BTreeMap<String, JobRun>,
}

impl JobRuns {
    pub fn of(chart: &Value) -> Self {
        fields::annotation(chart, KEY).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    pub fn get(&self, id: &ObjectId) -> Option<Box<JobRun>> {
        if !id.is(kinds::JOB) {
            return None;
        }
        self.jobs.get(&id.to_string()).cloned().map(Box::new)
    }

    pub async fn save(&self, cluster: &Cluster, chart: &Value) -> Result<()> {
        let text = if self.jobs.is_empty() { None } else { Some(json!(self).to_string()) };
        if text.as_deref() != fields::annotation(chart, KEY) {
            let patch = json!({"metadata": {"uid": fields::uid(chart), "annotations": {KEY: text}}});
            cluster.patch(&path_of(&name_of(chart)), WRITER, &patch).await?;
        }
        Ok(())
    }
}
