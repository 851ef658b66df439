//! What this node has stored of its last `deploy`, and of going back as a site. It is stored before each step that it
//! describes, so a restart finds all that it needs to go on.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::record::Ledger;
use super::record::trial::TrialMark;
use crate::digest::Checksum;
use crate::manifest::RelPath;
use crate::ownership::TrialKind;
use crate::site::desired::File;
use crate::site::revisions::RevisionId;
use crate::store::{Storage, Table};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SiteRecord {
    pub deploy: Option<Deploy>,
    pub going_back: Option<GoingBack>,
}

/// The flags of `manifestd deploy`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeployTerms {
    pub label: Option<String>,
    pub timeout: Duration,
    pub prunes: bool,
    pub rolls_back: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Deploy {
    pub revision: RevisionId,
    pub terms: DeployTerms,
    /// Names the trial in the ledgers. A deploy that takes a trial over keeps its name.
    pub change: String,
    /// The files on trial.
    pub paths: BTreeSet<RelPath>,
    /// The removed files whose objects go once the trial has passed.
    pub to_prune: BTreeSet<RelPath>,
    /// `None` if there was nothing before.
    pub way_back: Option<RevisionId>,
    pub phase: DeployPhase,
    /// Why the trial failed.
    pub cause: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum DeployPhase {
    /// Its revision is yet to be put in force.
    Starting,
    OnTrial,
    Passed,
    /// It stays in force, and so does all that it dropped.
    Failed,
    RolledBack,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct GoingBack {
    pub to: RevisionId,
    /// If only this folder has gone back.
    pub folder: Option<String>,
    pub why: String,
    pub is_in_force: bool,
    /// The files that it changes.
    pub paths: BTreeSet<RelPath>,
    /// Those of them that the earlier revision lacks.
    pub lacking: BTreeSet<RelPath>,
    /// What that has for the others. Some have the same text as before, and go back through a patch or a variable.
    pub contents: BTreeMap<RelPath, Checksum>,
    /// Going back once more must not return to these.
    pub set_aside: BTreeSet<RevisionId>,
}

impl Deploy {
    pub fn has_made(&self, mark: &TrialMark) -> bool {
        mark.kind == TrialKind::Deploy && mark.change.as_ref() == Some(&self.change)
    }
}

impl SiteRecord {
    /// Blocks.
    pub fn load(store: &dyn Storage) -> Self {
        store.get(Table::Trial, &[]).and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default()
    }

    /// Blocks until it is on disk. False if the disk does not take it; the store then catches up later.
    pub fn save(&self, store: &dyn Storage) -> bool {
        store.put(Table::Trial, Vec::new(), serde_json::to_vec(self).unwrap_or_default());
        store.flush()
    }

    /// The deploy whose trial has no outcome yet.
    pub fn running(&self) -> Option<&Deploy> {
        self.deploy.as_ref().filter(|it| matches!(it.phase, DeployPhase::Starting | DeployPhase::OnTrial))
    }

    /// Whether `deploy --prune` has just passed, for the file of `ledger`. The ledger keeps that once its mark is gone.
    pub fn prunes(&self, ledger: &Ledger) -> bool {
        self.deploy.as_ref().is_some_and(|deploy| {
            deploy.phase == DeployPhase::Passed
                && deploy.to_prune.contains(&ledger.path)
                && ledger.trials.iter().any(|mark| deploy.has_made(mark))
        })
    }

    pub fn is_trying(&self, path: &RelPath) -> bool {
        self.running().is_some_and(|deploy| deploy.paths.contains(path))
    }

    /// Whether some deploy may yet take its change of the file back.
    pub fn may_take_back(&self, ledger: &Ledger) -> bool {
        self.is_trying(&ledger.path) || ledger.trials.iter().any(|mark| mark.kind == TrialKind::Deploy)
    }

    /// Whether what the site has at `path`, which is `file`, is there because it went back.
    pub fn has_gone_back(&self, path: &RelPath, file: Option<&File>) -> bool {
        let going_back = self.going_back.as_ref();
        let Some(file) = file else { return going_back.is_some_and(|it| it.lacking.contains(path)) };
        let earlier = going_back.and_then(|it| it.contents.get(path));
        file.is_gone_back || file.revision.as_ref().is_some_and(|it| Some(&it.original.sha256) == earlier)
    }
}
