//! What the index keeps of each chart: how its release was last found, and whether that still counts.

use std::collections::BTreeSet;

use manifestd_manifest::ObjectId;
use manifestd_manifest::subject::ChartName;

use crate::{Attempt, Doubt};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(pub(super) u64);

/// How a pass has found a release.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Reading {
    #[default]
    Unread,
    Undeployed(Attempt),
    /// It is deployed at its inputs, or is another controller's.
    Current,
    /// Its HelmChart is being deleted.
    Ending,
}

/// Whether this server is only now getting a change of the chart that another has applied. If that has failed, its mark
/// counts here only once the rest of the deploy has recorded the failure.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum CatchingUp {
    #[default]
    No,
    Uncommitted,
    Committed,
}

#[derive(Clone, Default)]
pub(super) struct Chart {
    pub(super) ticket: Ticket,
    pub(super) reading: Reading,
    /// The ticket of the pass that made the reading.
    pub(super) read_with: Ticket,
    /// The ticket that the last edit of its inputs issued, and that of the last pass that has ended.
    pub(super) changed: Ticket,
    pub(super) finished: Ticket,
    pub(super) catching_up: CatchingUp,
    /// It is known which objects its release has.
    pub(super) has_contents: bool,
    /// The failed charts that hold whatever it is going to drop.
    pub awaits: BTreeSet<ChartName>,
    /// What its next revision drops, while another owner holds that revision up.
    pub(super) offered: BTreeSet<ObjectId>,
    /// Of the servers that have another static archive for it.
    pub(super) rival_archives: Vec<Doubt>,
}

impl Chart {
    /// As far as it still counts.
    pub fn reading(&self) -> Reading {
        match self.reading {
            reading if self.read_with == self.ticket => reading,
            Reading::Undeployed(_) => Reading::Undeployed(Attempt::UnderWay),
            _ => Reading::Unread,
        }
    }
}
