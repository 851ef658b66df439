//! One Helm release: observe it, decide, act. The local executor and the job image both work through this.

mod access;
mod author;
mod cause;
pub mod contents;
mod corrections;
mod crds;
mod credentials;
mod decide;
mod deploy;
mod generated;
mod hooks;
pub mod identity;
mod invoke;
mod passwords;
mod plain;
mod prepare;
mod received;
mod record;
mod remove;
mod revisions;
mod rollback;
mod tidy;
mod unblock;

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

pub use self::access::ReleaseAccess;
pub use self::author::Author;
pub use self::cause::needs_other_kubernetes;
use self::cause::{Cause, explain};
pub use self::contents::{Contents, Item};
pub use self::corrections::foresee;
pub use self::crds::{apply_bundled, as_bundled, bundled, read_bundled};
pub use self::decide::{Action, Policy, Rejection};
use self::decide::{Observed, decide};
pub use self::deploy::{deploy, render};
pub use self::hooks::{AwaitedHook, awaited_hook};
pub use self::prepare::hide_from_helm;
pub use self::received::values_lost;
pub use self::record::{Body, DECLARED_IN_LABEL, Record, Revision, RevisionStatus};
use self::record::{TOOK_OVER_LABEL, WAS_DEPLOYED_LABEL};
pub use self::remove::{Removal, obstacles, ready_for_helm_uninstall, running_hook, sweep, uninstall};
pub use self::revisions::all_records;
pub use self::rollback::roll_back;
pub use self::unblock::forget_failures;
use super::package::Supply;
use super::program::{Helm, Target};
use super::spec::{Driver, ServerSide, word};
use super::wanted::Wanted;
use crate::cluster::{Cluster, Resource, fields};
use crate::objects::Signature;
use crate::objects::marks::HELM;
use crate::runtime::{Failure, Result, RetryClass, StatusReason};

/// How many revisions are kept.
const HISTORY: usize = 10;
/// How long an operation that someone else began is left alone.
const COURTESY: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub struct Release {
    pub cluster: Cluster,
    pub helm: Helm,
    pub supply: Arc<Supply>,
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
    /// Oldest first.
    pub fn revisions(&self) -> impl DoubleEndedIterator<Item = &Revision> {
        self.earlier.iter().chain(self.latest.iter().map(|record| &record.revision))
    }

    pub fn number(&self) -> Option<u64> {
        self.latest.as_ref().map(|record| record.revision.number)
    }

    fn next_number(&self) -> u64 {
        self.number().unwrap_or(0).saturating_add(1)
    }

    pub fn last_deployed(&self) -> Option<&Revision> {
        self.revisions().rfind(|revision| revision.status == RevisionStatus::Deployed)
    }

    /// The revision that helm compares an upgrade with.
    pub fn base(&self) -> Option<&Revision> {
        self.last_deployed().or(self.revisions().next_back())
    }

    /// Whether objects are taken out of a revision's manifest, as during an upgrade.
    pub fn hides_objects(&self) -> bool {
        self.base().is_some_and(|base| base.is_marked(record::TRIMMED_LABEL))
    }

    pub fn ever_deployed(&self) -> bool {
        self.revisions().any(|revision| {
            matches!(revision.status, RevisionStatus::Deployed | RevisionStatus::Superseded)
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
        self.deployed().is_some_and(|latest| latest.is_at(wanted))
    }

    /// The latest revision, if it is deployed.
    pub fn deployed(&self) -> Option<&Record> {
        self.latest.as_ref().filter(|latest| latest.revision.status == RevisionStatus::Deployed)
    }

    /// The latest revision, if it has failed.
    pub fn failed(&self) -> Option<&Record> {
        self.latest.as_ref().filter(|latest| latest.revision.status == RevisionStatus::Failed)
    }

    /// Whether the next revision is an upgrade that has earlier values to reuse.
    pub fn may_hold_values(&self) -> bool {
        let has_values = |record: &Record| record.body.values().as_object().is_some_and(|it| !it.is_empty());
        self.failed().is_some() || self.deployed().is_some_and(has_values)
    }

    /// Whether a revision since the last deployed one took over objects.
    fn took_over(&self) -> bool {
        let since = self.revisions().rev().take_while(|revision| revision.status != RevisionStatus::Deployed);
        since.into_iter().any(|revision| revision.is_marked(TOOK_OVER_LABEL))
    }

    /// Helm's account of why the wanted inputs failed, if they were the last to be tried.
    pub fn failure(&self, wanted: &Wanted) -> Option<Failure> {
        let Record { revision, body } = self.latest.as_ref()?;
        let reason =
            if self.ever_deployed() { StatusReason::UpgradeFailed } else { StatusReason::InstallFailed };
        let failed = revision.status == RevisionStatus::Failed && wanted.has_hash(revision.hash());
        failed.then(|| explain(Failure::retry(reason, body.description())))
    }
}

impl Release {
    pub async fn exists(&self) -> Result<bool> {
        Ok(!self.consistent_revisions().await?.is_empty())
    }

    fn path(&self, revision: &Revision) -> String {
        self.driver.resource().path(Some(&self.namespace), fields::name(&revision.object))
    }

    pub async fn read(&self, revision: &Revision) -> Result<Record> {
        // A Job can delete it at any moment.
        let gone = || Failure::new(RetryClass::Outage, StatusReason::Pending, "the release just changed");
        self.decode(revision, self.cluster.get(&self.path(revision)).await?.ok_or_else(gone)?)
    }

    fn decode(&self, revision: &Revision, object: Value) -> Result<Record> {
        Record::decode(object, self.driver).ok_or_else(|| {
            let record = self.driver.resource().id_of_live(&revision.object);
            Failure::retry(
                StatusReason::DamagedRelease,
                format!("the release record {record} is damaged; delete it"),
            )
        })
    }

    async fn write(&self, record: &Record) -> Result<()> {
        let written = self.cluster.replace(&self.path(&record.revision), &record.encode(self.driver)?).await;
        written
            .map(drop)
            .map_err(|error| Failure::from(error).during(format!("cannot update {}", record.name())))
    }

    pub async fn needs_nothing(&self, history: &History, wanted: &Wanted) -> Result<bool> {
        Ok(decide(self.observe(history, wanted).await?, wanted.policy) == Action::Nothing)
    }

    /// The history, and what to do next. An operation that died is unlocked on the way.
    pub async fn plan(&self, wanted: &Wanted) -> Result<(History, Action)> {
        loop {
            let mut history = self.history().await?;
            let mut action = decide(self.observe(&history, wanted).await?, wanted.policy);
            if matches!(action, Action::Reinstall | Action::Rollback) {
                history = self.consistent_history().await?;
                action = decide(self.observe(&history, wanted).await?, wanted.policy);
            }
            let (Action::Unlock, Some(record)) = (action, &mut history.latest) else {
                return Ok((history, action));
            };
            let (number, status) = (record.revision.number, record.revision.status);
            tracing::info!("revision {number} was left {}; resuming", word(status));
            if matches!(
                status,
                RevisionStatus::Uninstalling
                    | RevisionStatus::PendingUpgrade
                    | RevisionStatus::PendingRollback
            ) {
                record.set_label(WAS_DEPLOYED_LABEL, "true");
            }
            record.set_status(RevisionStatus::Failed, "the operation was interrupted");
            self.write(record).await?;
        }
    }

    /// Why a release stays as it is, for the actions that do nothing and are no success.
    pub async fn global_suspend(
        &self,
        history: &History,
        action: Action,
        wanted: &Wanted,
    ) -> Result<Option<Failure>> {
        Ok(match action {
            Action::Wait => Some(Failure::waiting(
                StatusReason::OperationInProgress,
                "another helm operation has just begun",
            )),
            Action::Abort => history.failure(wanted).map(|mut failure| {
                failure.message += "; failurePolicy is abort, so edit the chart or run `manifestd reconcile`";
                Failure { retry_class: RetryClass::Invalid, ..failure }
            }),
            Action::StayBack => self.why_rejected(history, wanted).await?,
            _ => None,
        })
    }

    async fn observe(&self, history: &History, wanted: &Wanted) -> Result<Option<Observed>> {
        let Some(latest @ Record { revision, body }) = &history.latest else { return Ok(None) };
        let (status, ever_deployed) = (revision.status, history.ever_deployed());
        let could_be_reinstalled = status == RevisionStatus::Failed && !ever_deployed;
        Ok(Some(Observed {
            status,
            at_wanted_inputs: latest.is_at(wanted)
                && !(wanted.undo_foreign_revisions && revision.is_foreign()),
            cause: Cause::of(&body.description()),
            // Only the holder of the Lease runs helm, so a revision of ours is not being worked on.
            may_be_running: (!revision.is_ours() || status == RevisionStatus::Uninstalling)
                && revision.age(self.cluster.server_time()) < COURTESY,
            ever_deployed,
            took_over_objects: wanted.take_ownership
                || history.took_over()
                || (could_be_reinstalled && self.holds_older_objects(history, &body.manifest()).await?),
            can_roll_back: history.last_deployed().is_some(),
            rejection: history.rejection(wanted),
        }))
    }

    /// Whether any of its objects, or any revision, was there before the agent first tried to install.
    async fn holds_older_objects(&self, history: &History, manifest: &str) -> Result<bool> {
        let Some(first) = history.revisions().next().filter(|first| first.is_ours()) else { return Ok(true) };
        let contents = contents::of(self, manifest).await?;
        Ok(contents::live(self, &contents.items)
            .await?
            .iter()
            .any(|(_, live)| fields::created(live) < fields::created(&first.object)))
    }

    /// Labels the latest revision as made from `hash`, for a job image that does not.
    pub async fn vouch_for(&self, latest: &Record, hash: &str) -> Result<()> {
        self.label(&latest.revision, record::HASH_LABEL, hash).await
    }

    async fn label(&self, revision: &Revision, key: &str, value: &str) -> Result<()> {
        self.amend(revision, serde_json::json!({"labels": {key: value}})).await
    }

    /// Merges `metadata` into that of a record.
    pub async fn amend(&self, revision: &Revision, metadata: Value) -> Result<()> {
        let patch = serde_json::json!({"metadata": metadata});
        Ok(self.cluster.patch(&self.path(revision), HELM, &patch).await.map(drop)?)
    }

    async fn delete_record(&self, revision: &Revision) -> Result<()> {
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

    /// The objects of the last deployed revision and of all that were tried since.
    pub async fn all_contents(&self, history: &History) -> Result<Contents> {
        // Helm supersedes that one before it marks the next as deployed.
        let superseded = || history.revisions().rfind(|it| it.status == RevisionStatus::Superseded);
        let since = history.last_deployed().or_else(superseded).map_or(0, |revision| revision.number);
        let mut all = Contents::default();
        let is_current =
            |revision: &&Revision| revision.number >= since && revision.status != RevisionStatus::Uninstalled;
        for revision in history.revisions().rev().filter(is_current).collect::<Vec<_>>() {
            all.include(self.contents_in(history, revision).await?);
        }
        Ok(all)
    }

    /// What helm would compare an upgrade with.
    pub async fn stored_contents(&self, history: &History) -> Result<Contents> {
        let Some(base) = history.base() else { return Ok(Contents::default()) };
        self.contents_in(history, base).await
    }

    async fn contents_in(&self, history: &History, revision: &Revision) -> Result<Contents> {
        let body = self.record_in(history, revision).await?.body;
        let mut contents = contents::of(self, &body.manifest()).await?;
        passwords::mark(&mut contents.items, &body);
        Ok(contents)
    }

    /// Helm cannot upgrade from a manifest that names a removed API, so those become served ones. Returns the objects.
    pub async fn make_upgradable(&self, history: &History) -> Result<Contents> {
        let contents = self.stored_contents(history).await?;
        if let Some(base) = history.base().filter(|_| !contents.items.iter().all(Item::is_served)) {
            let mut record = self.read(base).await?;
            record.body.set("manifest", contents.manifest());
            self.write(&record).await?;
        }
        Ok(contents)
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
    fn target(&self, timeout: Duration, hooks: usize) -> Result<Target<'_>> {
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
