//! The objects that keep helm from running, each with its reason.

use std::fmt;

use serde_json::Value;

use crate::cluster::fields;
use crate::helm::release::Item;
use crate::manifest::ObjectId;
use crate::objects::{Signature, clash};
use crate::ownership::{Dispute, Owner};
use crate::runtime::{Concern, Failure, Note, Result, RetryClass, StatusReason};
use crate::text::some_of;

pub const TAKE: &str = "set spec.takeOwnership to take it";

#[derive(Debug, Clone, PartialEq)]
pub enum RefusalReason {
    /// Helm would adopt an object that is being deleted, and report success.
    Terminating { finalizers: String },
    /// This owner has it, and may be about to let go.
    AwaitsHandover(Owner),
    /// This owner has it and still wants it.
    Clash(Owner, Dispute),
    /// It carries the marks of this release, which no HelmChart answers for.
    OtherRelease(Signature),
    /// Someone made it by other means.
    Stranger,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Refusal {
    pub id: ObjectId,
    pub reason: RefusalReason,
    path: Option<String>,
}

impl RefusalReason {
    /// Whether it is a file or a chart that stands in the way.
    pub fn is_an_owner(&self) -> bool {
        matches!(self, Self::AwaitsHandover(_) | Self::Clash(..))
    }
}

impl fmt::Display for RefusalReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Terminating { finalizers } => {
                write!(f, "waiting for its deletion to finish ({finalizers})")
            }
            Self::AwaitsHandover(other) => write!(f, "waiting for {other} to hand it over"),
            Self::Clash(first, dispute) if first.is_chart() => {
                write!(f, "{}, or {TAKE}", clash(first, dispute))
            }
            Self::Clash(first, dispute) => f.write_str(&clash(first, dispute)),
            Self::OtherRelease(other) => write!(f, "belongs to {other}; {TAKE}"),
            Self::Stranger => write!(f, "exists and belongs to no release; {TAKE}"),
        }
    }
}

impl Refusal {
    pub fn new(item: &Item, reason: RefusalReason) -> Self {
        Self { id: item.id.clone(), reason, path: item.path() }
    }

    pub fn if_terminating(item: &Item, live: &Value) -> Option<Self> {
        if !fields::is_terminating(live) {
            return None;
        }
        Some(Self::new(item, RefusalReason::Terminating { finalizers: some_of(fields::finalizers(live), 3) }))
    }

    fn note(&self) -> Note {
        let note = Note::new(&self.id, &self.reason);
        if matches!(self.reason, RefusalReason::Clash(..)) { note.about(Concern::Clash) } else { note }
    }
}

/// Fails if there is any refusal. It names one kind at a time, as each is retried in its own way.
pub fn check(refusals: &[Refusal]) -> Result<()> {
    let those = |is_it: fn(&RefusalReason) -> bool| -> Vec<&Refusal> {
        refusals.iter().filter(|refusal| is_it(&refusal.reason)).collect()
    };
    let failure = |retry_class, status, refusals: &[&Refusal]| {
        Failure::of_objects(retry_class, status, refusals.iter().map(|refusal| refusal.note()).collect())
    };

    let going = those(|reason| matches!(reason, RefusalReason::Terminating { .. }));
    if !going.is_empty() {
        let terminating = going.iter().filter_map(|refusal| refusal.path.clone()).collect();
        return Err(Failure {
            terminating,
            ..failure(RetryClass::Waiting, StatusReason::AwaitingDeletion, &going)
        });
    }
    let withheld = those(RefusalReason::is_an_owner);
    if !withheld.is_empty() {
        let is_lasting = withheld.iter().any(|refusal| matches!(refusal.reason, RefusalReason::Clash(..)));
        let retry_class = if is_lasting { RetryClass::Invalid } else { RetryClass::Waiting };
        return Err(failure(retry_class, StatusReason::OwnershipConflict, &withheld));
    }
    if !refusals.is_empty() {
        return Err(failure(RetryClass::Refused, StatusReason::OwnershipConflict, &those(|_| true)));
    }
    Ok(())
}
