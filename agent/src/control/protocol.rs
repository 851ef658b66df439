//! What crosses the control socket: one request, then replies, each a line of JSON.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::addon::Listed;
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
    Refused(String),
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
