//! What crosses the control socket: one request, then replies, each a line of JSON.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::addon::{DeployPhase, DeployTerms, Listed};
use crate::manifest::RelPath;
use crate::ownership::Order;
use crate::preview::preflight::{Preflight, Question};
use crate::preview::{FileDiff, Proposal};
use crate::runtime::Note;
use crate::site::desired::ListedVariable;
use crate::status::Report;
use crate::suspension::Suspension;

/// The order for each addon and chart of a prune, by its subject.
pub type Orders = BTreeMap<String, Order>;

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    Status,
    /// The reports on this name, with their objects.
    Detail {
        name: String,
    },
    /// Is answered with `Progress` for ever.
    Watch,
    /// No names means everything.
    Wait {
        names: Vec<String>,
    },
    /// Not a field of `Wait`, which an older daemon would pass over.
    WaitHealthy {
        names: Vec<String>,
        vendor: bool,
    },
    /// The reports on this name, or all, with the health of their workloads.
    Health {
        name: Option<String>,
    },
    Suspend {
        name: String,
        suspended: bool,
    },
    /// Unlike `Suspend`, a daemon that knows no terms refuses it. No name means everything, no terms to resume.
    SuspendOn {
        name: Option<String>,
        terms: Option<Suspension>,
    },
    Reconcile {
        name: String,
        take: bool,
    },
    Leftovers {
        name: String,
    },
    History {
        name: String,
    },
    Rollback {
        name: String,
        to: Option<u64>,
    },
    Vars,
    Preflight(Question),
    /// For more than other releases. An older daemon would pass over the rest, and find nothing.
    PreflightChange(Question),
    Prune {
        name: String,
        /// From the `Leftovers` that the operator has confirmed. Without it, the daemon lists them now.
        #[serde(default)]
        order: Option<Orders>,
    },
    Diff(Proposal),
    Directories,
    Deploy(DeployOrder),
    /// The command has copied the files of this revision.
    AwaitDeploy {
        revision: String,
    },
    Revisions,
    /// For a folder, or with no name for the whole site. `to` names a revision.
    GoBack {
        name: Option<String>,
        to: Option<String>,
    },
    ResumeSite,
    /// For more than files, for the same reason.
    DiffChange(Proposal),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    /// What a wait is waiting for. More replies follow.
    Progress(Overview),
    Status(Overview),
    /// With the subjects that it was done to.
    Done(Vec<String>),
    /// The objects that a prune would delete, and those it would not, with the reason.
    Leftovers {
        addon: String,
        delete: Vec<String>,
        keep: Vec<Note>,
        /// The delete hooks of the releases that it would uninstall.
        #[serde(default)]
        run: Vec<Note>,
        /// The holds that it would lift.
        #[serde(default)]
        overrides: Vec<Note>,
        #[serde(default)]
        order: Option<Orders>,
    },
    Diff(Vec<FileDiff>),
    History {
        addon: String,
        entries: Vec<Listed>,
    },
    Vars(Vec<ListedVariable>),
    /// How far a preflight has come. More replies follow.
    Step(String),
    Preflight(Preflight),
    Directories {
        manifests: PathBuf,
        archives: PathBuf,
    },
    /// A deploy is in force, and has changed this many files.
    OnTrial {
        revision: String,
        files: usize,
    },
    Revisions(Vec<ListedRevision>),
    Refused(String),
}

/// The whole new manifests directory. Contents are in base64.
#[derive(Debug, Serialize, Deserialize)]
pub struct DeployOrder {
    pub files: Vec<(RelPath, String)>,
    pub skips: BTreeSet<String>,
    /// By their path below the static directory. Those that are on disk already come without content.
    pub archives: Vec<(String, Option<String>)>,
    pub terms: DeployTerms,
    pub is_forced: bool,
}

/// A line of `manifestd history` without a name.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ListedRevision {
    pub revision: String,
    pub time: Timestamp,
    pub label: Option<String>,
    pub was_ready: bool,
    pub in_force: bool,
    pub summary: String,
}

/// The revision of the site that is in force on this node.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct SiteStatus {
    /// Its ID, in 12 hex digits. Equal sites have equal IDs.
    pub revision: String,
    /// From `manifestd deploy --label`.
    pub label: Option<String>,
    /// How it is doing.
    pub state: SiteState,
    /// For people: what a trial waits for, or why it failed. Empty if the addons and charts say it all.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
}

/// How the site as a whole is doing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum SiteState {
    /// No addon or chart is Pending or Failed.
    Ready,
    /// Some addon or chart is Pending.
    #[default]
    Pending,
    /// Some addon or chart is Failed, or a deploy has failed its trial and stays.
    Failed,
    /// A deploy or a vendor's upgrade has yet to pass its trial.
    OnTrial,
    /// An earlier revision is in force in place of the directories.
    RolledBack,
}

/// This node's last deploy.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeployStatus {
    pub revision: String,
    pub label: Option<String>,
    pub phase: DeployPhase,
    /// How many it has changed.
    pub files: usize,
    /// Why its trial failed.
    pub cause: String,
}

/// The output of `status -o json`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Overview {
    /// False for the last known state of a daemon that is down.
    pub running: bool,
    pub node: String,
    pub time: Timestamp,
    pub helm_leader: Option<String>,
    /// What keeps the agent as a whole from its work.
    pub obstacles: Vec<String>,
    pub manifests_dir: String,
    /// Remarks on the settings.
    pub notes: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub site: Option<SiteStatus>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deploy: Option<DeployStatus>,
    pub items: Vec<Arc<Report>>,
    /// The addons and charts had all been listed before `items` was taken.
    #[serde(skip)]
    pub is_complete: bool,
}

impl Overview {
    pub fn is_ready(&self) -> bool {
        self.running
            && self.obstacles.is_empty()
            && !self.items.iter().any(|report| report.state.is_finding())
    }
}
