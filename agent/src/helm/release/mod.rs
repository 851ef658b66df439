//! One Helm release: observe it, decide, act. The local executor and the job image both work through this.

mod cause;
mod contents;
mod decide;
mod deploy;
mod prepare;
mod record;
mod remove;

use std::time::Duration;

use self::cause::Cause;
pub use self::cause::{MISSING_KIND, explain};
pub use self::contents::{Contents, Item, MANAGER, Owner};
pub use self::decide::{Action, Policy};
use self::decide::{Observed, decide};
pub use self::deploy::MISSING_NAMESPACE;
pub use self::record::{DECLARED_IN_LABEL, Record, Status};
use self::record::{Revision, WAS_DEPLOYED_LABEL};
pub use self::remove::Removal;
use super::failure::{Failure, Outlook, Result};
use super::process::{Helm, Run, Sandbox};
use super::spec::{Driver, ServerSide, word};
use super::wanted::Wanted;
use crate::cluster::{Cluster, Filter, fields};
use crate::redact::Redactor;

/// How many revisions are kept.
const HISTORY: usize = 10;
/// How long an operation that someone else began is left alone.
const COURTESY: Duration = Duration::from_secs(15);
/// The time that helm gets besides its waits for hooks.
const WORKING_TIME: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Release {
    pub cluster: Cluster,
    pub helm: Helm,
    pub name: String,
    pub namespace: String,
    pub driver: Driver,
}

#[derive(Default)]
pub struct History {
    /// Oldest first, without the latest.
    earlier: Vec<Revision>,
    pub latest: Option<Record>,
}

impl History {
    fn revisions(&self) -> impl DoubleEndedIterator<Item = &Revision> {
        self.earlier.iter().chain(self.latest.iter().map(|record| &record.revision))
    }

    pub fn number(&self) -> Option<u64> {
        self.latest.as_ref().map(|record| record.revision.number)
    }

    fn last_deployed(&self) -> Option<&Revision> {
        self.revisions().rfind(|revision| revision.status == Status::Deployed)
    }

    /// The revision that helm compares an upgrade with.
    fn base(&self) -> Option<&Revision> {
        self.last_deployed().or(self.revisions().next_back())
    }

    fn ever_deployed(&self) -> bool {
        self.revisions().any(|revision| {
            matches!(revision.status, Status::Deployed | Status::Superseded)
                || revision.label(WAS_DEPLOYED_LABEL).is_some()
        })
    }

    /// Whether Helm 4 is to apply the next revision server-side.
    pub fn is_server_side(&self, wanted: &Wanted) -> bool {
        match wanted.server_side {
            ServerSide::Auto => {
                self.latest.as_ref().is_none_or(|latest| latest.body.is_applied_server_side())
            }
            chosen => chosen == ServerSide::True,
        }
    }

    pub fn is_deployed_at(&self, wanted: &Wanted) -> bool {
        let latest = self.revisions().next_back();
        latest.is_some_and(|latest| latest.status == Status::Deployed && wanted.has_hash(latest.hash()))
    }

    /// Helm's account of why the wanted inputs failed, if they were the last to be tried.
    pub fn failure(&self, wanted: &Wanted) -> Option<Failure> {
        let Record { revision, body } = self.latest.as_ref()?;
        let reason = if self.ever_deployed() { "UpgradeFailed" } else { "InstallFailed" };
        let failed = revision.status == Status::Failed && wanted.has_hash(revision.hash());
        failed.then(|| explain(Failure::retry(reason, body.description())))
    }
}

impl Release {
    pub async fn history(&self) -> Result<History> {
        let mut earlier = self.revisions().await?;
        let latest = match earlier.pop() {
            Some(latest) => Some(self.read(&latest).await?),
            None => None,
        };
        Ok(History { earlier, latest })
    }

    pub async fn exists(&self) -> Result<bool> {
        Ok(!self.revisions().await?.is_empty())
    }

    async fn revisions(&self) -> Result<Vec<Revision>> {
        let filter = Filter { labels: Some(format!("owner=helm,name={}", self.name)), ..Filter::metadata() };
        let listed =
            self.cluster.list(&self.driver.resource().collection(Some(&self.namespace)), &filter).await?;
        let mut revisions: Vec<_> = listed.into_iter().filter_map(Revision::of).collect();
        revisions.sort_by_key(|revision| revision.number);
        Ok(revisions)
    }

    fn path(&self, revision: &Revision) -> String {
        self.driver.resource().path(Some(&self.namespace), fields::name(&revision.object))
    }

    async fn read(&self, revision: &Revision) -> Result<Record> {
        Record::decode(self.cluster.read(&self.path(revision)).await?, self.driver).ok_or_else(|| {
            let record = self.driver.resource().id_of_live(&revision.object);
            Failure::retry("DamagedRelease", format!("the release record {record} is damaged; delete it"))
        })
    }

    async fn write(&self, record: &Record) -> Result<()> {
        let written = self.cluster.replace(&self.path(&record.revision), &record.encode(self.driver)?).await;
        written
            .map(drop)
            .map_err(|error| Failure::from(error).during(format!("cannot update {}", record.name())))
    }

    /// The history, and what to do next. An operation that died is unlocked on the way.
    pub async fn plan(&self, wanted: &Wanted) -> Result<(History, Action)> {
        loop {
            let mut history = self.history().await?;
            let action = decide(self.observe(&history, wanted).await?, wanted.policy);
            let (Action::Unlock, Some(record)) = (action, &mut history.latest) else {
                return Ok((history, action));
            };
            let (number, status) = (record.revision.number, record.revision.status);
            tracing::info!("revision {number} was left {}; resuming", word(status));
            if matches!(status, Status::Uninstalling | Status::PendingUpgrade | Status::PendingRollback) {
                record.set_label(WAS_DEPLOYED_LABEL, "true");
            }
            record.set_status(Status::Failed, "the operation was interrupted");
            self.write(record).await?;
        }
    }

    async fn observe(&self, history: &History, wanted: &Wanted) -> Result<Option<Observed>> {
        let Some(Record { revision, body }) = &history.latest else { return Ok(None) };
        let (status, ever_deployed) = (revision.status, history.ever_deployed());
        let could_be_reinstalled = status == Status::Failed && !ever_deployed;
        Ok(Some(Observed {
            status,
            at_wanted_inputs: wanted.has_hash(revision.hash())
                && !(wanted.undo_foreign_revisions && revision.is_foreign()),
            cause: Cause::of(&body.description()),
            // Only the holder of the Lease runs helm, so a revision of ours is not being worked on.
            may_be_running: (!revision.is_ours() || status == Status::Uninstalling)
                && revision.age() < COURTESY,
            ever_deployed,
            took_over_objects: wanted.take_ownership
                || (could_be_reinstalled && self.holds_older_objects(history, &body.manifest()).await?),
            can_roll_back: history.last_deployed().is_some(),
        }))
    }

    /// Whether any of its objects, or any revision, was there before the agent first tried to install.
    async fn holds_older_objects(&self, history: &History, manifest: &str) -> Result<bool> {
        let Some(first) = history.revisions().next().filter(|first| first.is_ours()) else { return Ok(true) };
        let contents = self.contents(manifest).await?;
        Ok(self
            .live(&contents.items)
            .await?
            .iter()
            .any(|(_, live)| fields::created(live) < fields::created(&first.object)))
    }

    /// For errors of an operation on `history`, which can quote the old values as well as the new.
    pub async fn redactor(&self, history: &History, wanted: &Wanted) -> Redactor {
        let mut redactor = wanted.redactor();
        if let Some(base) = history.base()
            && let Ok(record) = self.read(base).await
        {
            redactor.add_values(&record.body.values());
        }
        redactor
    }

    /// Labels the latest revision as made from `hash`, for a job image that does not.
    pub async fn vouch_for(&self, latest: &Record, hash: &str) -> Result<()> {
        let label = serde_json::json!({"metadata": {"labels": {record::HASH_LABEL: hash}}});
        Ok(self.cluster.patch(&self.path(&latest.revision), MANAGER, &label).await.map(drop)?)
    }

    /// A helm command on this release. It gets the cluster's credentials and no proxy.
    fn command(&self, sandbox: &Sandbox, verb: &str, timeout: Duration, hooks: usize) -> Result<Run> {
        let reason = match verb {
            "install" => "InstallFailed",
            "upgrade" => "UpgradeFailed",
            "rollback" => "RollbackFailed",
            _ => "UninstallFailed",
        };
        // The timeout is for each hook, of which a template can make several.
        let waits = u32::try_from(hooks).unwrap_or(u32::MAX).clamp(1, 50);
        let mut run = Run::new(reason, timeout * waits + WORKING_TIME, &[verb]);
        // As a flag, so that helm fails rather than fall back to any other cluster.
        run.flag("kubeconfig", sandbox.write("kubeconfig", &self.cluster.credentials()?.kubeconfig)?);
        run.flag("namespace", &self.namespace).flag("timeout", format!("{}ms", timeout.as_millis().max(1)));
        run.env.push(("HELM_DRIVER".into(), word(self.driver)));
        Ok(run)
    }
}

impl Action {
    /// Why a release stays as it is, for the two actions that do nothing and are no success.
    pub fn standstill(self, history: &History, wanted: &Wanted) -> Option<Failure> {
        match self {
            Self::Wait => {
                Some(Failure::waiting("OperationInProgress", "another helm operation has just begun"))
            }
            Self::Abort => history.failure(wanted).map(|mut failure| {
                failure.message += "; failurePolicy is abort, so edit the chart or run `manifestd reconcile`";
                Failure { outlook: Outlook::Invalid, ..failure }
            }),
            _ => None,
        }
    }
}
