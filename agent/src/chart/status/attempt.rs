//! Tells the index whether a chart is deployed at its inputs, and stores on the HelmChart how an attempt has ended.
//!
//! Every node compares the inputs with the release itself. Only the one that runs Helm knows that an attempt is over,
//! so it writes that down, and marks it once all the changes that the chart holds have recorded the failure.

use std::collections::BTreeSet;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::cluster::{Cluster, fields};
use crate::digest::Digest;
use crate::helm::helmchart::{WRITER, path_of};
use crate::helm::wanted::Wanted;
use crate::holds;
use crate::manifest::Directives;
use crate::nodes::Peers;
use crate::objects::Objects;
use crate::ownership::{Attempt, Owner, Reading, Ticket, is_false};
use crate::runtime::{Quiet, Requeue, Result, StatusReason};
use crate::subject::ChartName;

const ATTEMPT: &str = "manifestd.io/failed-attempt";
const AWAITS: &str = "manifestd.io/awaits";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct FailedAttempt {
    /// Of the HelmChart's and the config's generation and directives.
    inputs: Digest,
    /// That of the revision which it was to make. Empty if the values could not be read.
    hash: String,
    /// It has only waited for its turn, so the attempt proper is still to come.
    #[serde(skip_serializing_if = "is_false")]
    blocked: bool,
    #[serde(skip_serializing_if = "is_false")]
    marked: bool,
}

/// Since when the attempt at some inputs has stood as it does.
pub type Since = Option<(Digest, Instant)>;

/// What one pass knows of the attempt.
pub struct AttemptLog<'a> {
    cluster: &'a Cluster,
    objects: &'a Objects,
    name: &'a ChartName,
    uid: String,
    ticket: Ticket,
    stored: Option<FailedAttempt>,
    /// The failed charts that hold whatever this one is going to drop.
    awaits: BTreeSet<ChartName>,
    inputs: Digest,
    hash: String,
    is_deployed: bool,
}

fn annotation<T: DeserializeOwned>(chart: &Value, key: &str) -> Option<T> {
    serde_json::from_str(fields::annotation(chart, key)?).ok()
}

impl<'a> AttemptLog<'a> {
    /// `ticket` was taken before `chart` was read.
    pub fn new(
        cluster: &'a Cluster,
        objects: &'a Objects,
        name: &'a ChartName,
        chart: &Value,
        ticket: Ticket,
    ) -> Self {
        let awaits: BTreeSet<_> = annotation(chart, AWAITS).unwrap_or_default();
        objects.update_index(|index| index.set_awaits(name, awaits.clone()));
        let mut log = Self {
            cluster,
            objects,
            name,
            uid: fields::uid(chart).into(),
            ticket,
            stored: annotation(chart, ATTEMPT),
            awaits,
            inputs: Digest::default(),
            hash: String::new(),
            is_deployed: false,
        };
        log.note_config(chart, None);
        log
    }

    pub fn note_config(&mut self, chart: &Value, config: Option<&Value>) {
        let version = |object: &Value| {
            (
                fields::uid(object).to_owned(),
                fields::generation(object),
                Directives::checksum(&object["metadata"]),
            )
        };
        self.inputs = Digest::of_json(&(version(chart), config.map(version)));
    }

    pub fn note_wanted(&mut self, wanted: &Wanted) {
        self.hash.clone_from(&wanted.hash);
    }

    /// The index has to have the release's objects by now.
    pub fn publish(&self, reading: Reading) {
        if reading == Reading::Current {
            self.objects
                .set_deployed_archive(self.name, self.hash.split_once('-').map(|(_, archive)| archive));
        }
        self.objects.update_index(|index| {
            index.note_contents(self.name);
            index.set_reading(self.name, self.ticket, reading);
        });
    }

    fn undeployed(&self) -> Reading {
        Reading::Undeployed(match &self.stored {
            None => Attempt::UnderWay,
            Some(failed) if failed.marked => Attempt::Marked,
            Some(_) => Attempt::Failed,
        })
    }

    /// On a node that does not run Helm. `wanted` is `None` if the inputs cannot be read here.
    pub fn follow(mut self, wanted: Option<&Wanted>, is_deployed: bool, requeue: &mut Requeue) {
        let is_about_these = |failed: &FailedAttempt| {
            failed.inputs == self.inputs
                && (failed.hash.is_empty() || wanted.is_none_or(|wanted| wanted.has_hash(&failed.hash)))
        };
        self.stored = self.stored.clone().filter(is_about_these);
        let reading = if is_deployed && self.stored.is_none() { Reading::Current } else { self.undeployed() };
        self.publish(reading);
        // The index accepts the mark once this node's own changes have recorded the failure.
        let is_accepted = self.objects.index().reading(self.name) == Some(reading);
        if reading == Reading::Undeployed(Attempt::Marked) && !is_accepted {
            requeue.on(crate::runtime::Topic::Claims);
        }
    }

    pub async fn set_deployed(&mut self) -> Result<()> {
        self.store(None).await?;
        self.is_deployed = true;
        self.publish(Reading::Current);
        Ok(())
    }

    /// Forgets how an attempt at other inputs has ended.
    pub async fn set_undeployed(&mut self) -> Result<()> {
        if self.stored.as_ref().is_some_and(|it| it.inputs != self.inputs || it.hash != self.hash) {
            self.store(None).await?;
        }
        self.publish(self.undeployed());
        Ok(())
    }

    /// Goes before helm runs. A retry of what has failed is no new attempt.
    pub async fn begin(&mut self) -> Result<()> {
        if self.stored.as_ref().is_some_and(|failed| failed.blocked) {
            self.store(None).await?;
        }
        self.set_undeployed().await
    }

    /// For a pass that ends with the status `reason`.
    pub async fn conclude(
        &mut self,
        reason: &StatusReason,
        quiet: &Quiet,
        peers: &Peers,
        since: &mut Since,
        requeue: &mut Requeue,
    ) -> Result<()> {
        use StatusReason::*;
        if self.is_deployed {
            *since = None;
            return Ok(());
        }
        self.set_undeployed().await?;
        let (inputs, now) = (Digest::of_json(&(self.inputs, &self.hash)), Instant::now());
        since.take_if(|(earlier, _)| *earlier != inputs);
        let (_, since) = since.get_or_insert((inputs, now));
        let mut failed = match self.stored.clone() {
            Some(failed) => failed,
            None if matches!(reason, JobRunning | Pruning | OperationInProgress | RollingBack) => {
                return Ok(());
            }
            // Until then, the rest of the deploy may yet bring what it lacks.
            None if !holds::is_committed(quiet, *since, requeue) => return Ok(()),
            None => {
                *since = now;
                let blocked = matches!(
                    reason,
                    DependencyNotReady | NamespaceMissing | AwaitingFile | Suspended | Pending
                );
                FailedAttempt { inputs: self.inputs, hash: self.hash.clone(), blocked, marked: false }
            }
        };
        if !failed.marked {
            failed.marked =
                holds::may_mark(self.objects, peers, &self.name.into(), self.name, *since, requeue);
        }
        self.store(Some(failed)).await?;
        self.publish(self.undeployed());
        Ok(())
    }

    async fn store(&mut self, failed: Option<FailedAttempt>) -> Result<()> {
        if failed != self.stored {
            self.annotate(ATTEMPT, failed.as_ref().map(|it| json!(it))).await?;
            self.stored = failed;
        }
        Ok(())
    }

    /// The charts that whatever the release has dropped by now has to wait for.
    pub fn awaited(&self) -> BTreeSet<ChartName> {
        let mut awaited = &self.awaits | &self.objects.index().failed_charts();
        awaited.remove(self.name);
        awaited
    }

    /// Records the failed charts that hold drops which the release's inventory does not show as held.
    pub async fn record_awaits(&mut self) -> Result<()> {
        let mut awaits = self.awaits.clone();
        {
            let (index, owner) = (self.objects.index(), Owner::from(self.name));
            let failed = index.failed_charts().into_iter();
            awaits.extend(failed.filter(|chart| !index.unrecorded_drops(&owner, chart).is_empty()));
        }
        self.store_awaits(awaits).await
    }

    /// Follows the saving of drops that have inherited `awaited`. If no change is left, nothing else is to inherit it.
    pub async fn clear_awaits(&mut self) -> Result<()> {
        let is_done = {
            let index = self.objects.index();
            index.reading(self.name) == Some(Reading::Current) && !index.is_behind(self.name)
        };
        if is_done { self.store_awaits(BTreeSet::new()).await } else { Ok(()) }
    }

    async fn store_awaits(&mut self, awaits: BTreeSet<ChartName>) -> Result<()> {
        if awaits != self.awaits {
            self.annotate(AWAITS, (!awaits.is_empty()).then(|| json!(awaits))).await?;
            self.objects.update_index(|index| index.set_awaits(self.name, awaits.clone()));
            self.awaits = awaits;
        }
        Ok(())
    }

    async fn annotate(&self, key: &str, value: Option<Value>) -> Result<()> {
        let text = value.map(|value| value.to_string());
        let patch = json!({"metadata": {"uid": self.uid, "annotations": {key: text}}});
        let patched = self.cluster.patch(&path_of(self.name), WRITER, &patch).await;
        patched.map(drop).map_err(crate::runtime::Failure::outage)
    }
}
