//! What happened to the objects of one file, and the outcome that this adds up to.

use std::collections::BTreeSet;

use super::plan::Wait;
use crate::addon::record::status::{Outcome, summarize};
use crate::addon::state::view::View;
use crate::manifest::ObjectId;
use crate::objects::Stage;
use crate::runtime::{Failure, Note, RetryClass, StatusReason};
use crate::site::desired::FileRevision;
use crate::status::{Blocked, State};
use crate::text::count;

/// What keeps a file from being Ready.
#[derive(Default)]
pub struct Tally {
    pub faults: Vec<(Failure, Note)>,
    pub waits: BTreeSet<Wait>,
    /// The first stage in which an object lets other files go first.
    pub untried_from: Option<Stage>,
    pub blocked: Option<Blocked>,
    pub unhealthy: Vec<Note>,
    /// Those of the unhealthy whose controller has given up.
    pub failed: Vec<ObjectId>,
    /// Those of the failed that this pass has not changed, and that a change to another object can mend.
    pub failed_unchanged: Vec<ObjectId>,
    pub has_written: bool,
    pub notes: Vec<Note>,
}

impl Tally {
    /// Whether some object waits for what ends by itself.
    pub fn is_deferring(&self) -> bool {
        self.waits.iter().any(|wait| *wait > Wait::Dependency)
    }

    pub fn outcome(mut self, view: &View, revision: &FileRevision) -> Outcome {
        // What cannot succeed goes first: it needs the operator.
        self.faults.sort_by_key(|(failure, _)| {
            (!failure.is_permanent(), failure.retry_class == RetryClass::Waiting)
        });
        let only = |wanted| self.faults.iter().all(|(failure, _)| failure.retry_class == wanted);
        let (state, reason) = match self.blocked.as_ref().filter(|_| self.waits.contains(&Wait::Dependency)) {
            _ if self.faults.first().is_some_and(|(first, _)| first.reason == StatusReason::CrdDataLoss) => {
                (State::Failed, StatusReason::CrdDataLoss)
            }
            _ if !only(RetryClass::Waiting) => (State::Failed, StatusReason::ApplyManifestFailed),
            _ if !self.faults.is_empty() => (State::Pending, StatusReason::Waiting),
            Some(cycle @ Blocked::Cycle(_)) => {
                return Outcome::failed_for_good(StatusReason::DependencyCycle, cycle.to_string());
            }
            Some(blocked) => {
                return Outcome::new(State::Pending, StatusReason::DependencyNotReady, blocked.to_string());
            }
            None if self.is_deferring() => return Outcome::applying(),
            None if !self.failed.is_empty() => (State::Failed, StatusReason::Unhealthy),
            None if !self.unhealthy.is_empty() => (State::Pending, StatusReason::Progressing),
            None => {
                let objects = count(revision.objects.len(), "object");
                let message = match revision.original.patches.len() {
                    0 => format!("{objects} applied"),
                    1 => format!("{objects} and 1 patch applied"),
                    patches => format!("{objects} and {patches} patches applied"),
                };
                let message = match (
                    message.trim_start_matches("0 objects and "),
                    revision.original.declared_count(),
                ) {
                    (applied, 0) => applied.to_owned(),
                    ("0 objects applied", variables) => format!("{} set", count(variables, "variable")),
                    (applied, variables) => format!("{applied}, {} set", count(variables, "variable")),
                };
                return Outcome {
                    notes: self.notes,
                    ..Outcome::new(State::Ready, StatusReason::AppliedManifest, message)
                };
            }
        };
        let permanent = state == State::Failed
            && self.faults.iter().all(|(failure, _)| failure.is_permanent())
            && !self.is_deferring();
        let problems: Vec<_> = self.faults.into_iter().map(|(_, note)| note).chain(self.unhealthy).collect();
        let message = format!("{}: {}", view.path, summarize(&problems));
        Outcome { permanent, problems, notes: self.notes, ..Outcome::new(state, reason, message) }
    }
}
