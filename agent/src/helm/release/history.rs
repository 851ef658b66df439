//! The revisions of a release, and what follows from them.

use super::cause::explain;
use super::record::{Record, Revision, RevisionStatus, TOOK_OVER_LABEL, TRIMMED_LABEL, WAS_DEPLOYED_LABEL};
use crate::helm::spec::ServerSide;
use crate::helm::wanted::Wanted;
use crate::runtime::{Failure, StatusReason};

/// How many revisions are kept.
pub const HISTORY: usize = 10;

#[derive(Default)]
pub struct History {
    /// Oldest first, without the latest.
    pub earlier: Vec<Revision>,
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

    pub fn next_number(&self) -> u64 {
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
        self.base().is_some_and(|base| base.is_marked(TRIMMED_LABEL))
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
    pub fn took_over(&self) -> bool {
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
