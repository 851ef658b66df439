//! What becomes of a dropped object, and how that is told.

use std::fmt;

use manifestd_manifest::ObjectId;
use serde::{Deserialize, Serialize};

use crate::{Cause, Doubt, FileTrouble, Override, Owner};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    /// It is gone, or no longer this owner's.
    Forget,
    HandedOver(Owner),
    /// Take the marks off, and leave it to whoever else has it.
    Disown,
    /// For as long as the object is as it is.
    Keep(Keep),
    /// For a reason outside the object, which can pass.
    Hold(Hold),
    /// Its deletion is under way. With what that waits for.
    Terminating(String),
    /// It is judged again in a moment, without anyone's help.
    Deferred(Deferral),
    Delete,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Deferral {
    NotQuiet,
    /// The owner's own change, or the object, is in motion.
    Changing,
    /// With what is still being read.
    Unread(String),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Hold {
    FileGone,
    FileBroken,
    FileHeld,
    FileBeingWritten,
    FileNotApplied,
    /// Why what the file's folder shows is not believed.
    FolderInDoubt {
        why: String,
        addon: String,
    },
    OnTrial(Trial),
    GoingBack(Owner, Spared),
    Declared(Owner),
    /// The record of a Job that has run moves with it, or its next file would run it again.
    JobMoves(Owner),
    MightBeWanted(Owner, Doubt),
    /// With what would go down with this Namespace or CRD.
    Needed(String),
    Dependent(Owner, ObjectId),
    Resource(ObjectId),
}

/// Why going back leaves an object.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Spared {
    TakenOver,
    Protected,
    /// It is a HelmChart, whose release has taken an object over.
    HasTakenOver,
}

/// What has put a file's change on trial.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TrialKind {
    /// The file has `on-failure: rollback`.
    OnFailure,
    VendorUpgrade,
    Deploy,
}

/// A change that has yet to prove itself, and may be taken back.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Trial {
    /// The change of this file.
    File(Owner, TrialKind),
    /// With an addon or chart of the vendor's that is not Ready, and whether that can still end by itself.
    VendorUpgrade { laggard: String, is_passing: bool },
    /// No server that has a chart's file has committed. With one of them, and whether that can still end by itself.
    Uncommitted { node: String, is_passing: bool },
    /// The operator has a patch for the object.
    Patch { patch: String, addon: String },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Keep {
    SignedBy(String),
    UnclearAnnotations(String),
    Annotated(WayOut),
    Protected(WayOut),
    Credentials,
}

/// How the operator gets rid of an object that is kept.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct WayOut {
    /// A file goes on tracking what it keeps.
    pub is_tracked: bool,
    /// Why deleting it by hand is no good advice.
    pub in_use: Option<String>,
}

impl Hold {
    /// What an order has to name to lift it. `None` if no order does.
    pub fn lifted_by(&self) -> Option<Override> {
        match self {
            // Nothing is wrong with that file, and it is about to take the object.
            Self::MightBeWanted(_, doubt) if doubt.cause == Cause::File(FileTrouble::Uncommitted) => None,
            Self::MightBeWanted(owner, _) => Some(Override::Doubts(owner.to_string())),
            Self::GoingBack(owner, _) => Some(Override::Trial(owner.to_string())),
            Self::OnTrial(Trial::File(file, _)) => Some(Override::Trial(file.to_string())),
            Self::OnTrial(Trial::VendorUpgrade { .. }) => Some(Override::VendorUpgrade),
            Self::OnTrial(Trial::Uncommitted { node, .. }) => Some(Override::Trial(format!("node {node}"))),
            Self::OnTrial(Trial::Patch { patch, .. }) => Some(Override::Patch(patch.clone())),
            _ => None,
        }
    }

    /// Whether it waits for other deletions, which are going ahead.
    pub fn awaits_its_turn(&self) -> bool {
        matches!(self, Self::Dependent(..) | Self::Resource(_))
    }

    /// Its cause, without the way out.
    pub fn cause(&self) -> String {
        match self {
            Self::FileGone => "its file is gone".into(),
            Self::FileBroken => "the file is broken".into(),
            Self::FileHeld => "the file is held".into(),
            Self::FileBeingWritten => "the file is being written".into(),
            Self::FileNotApplied => "the rest of the file has not applied".into(),
            Self::FolderInDoubt { why, .. } => why.clone(),
            Self::OnTrial(Trial::File(_, TrialKind::VendorUpgrade)) => {
                "the vendor's upgrade is on trial, until all that it changed is Ready and healthy".into()
            }
            Self::OnTrial(Trial::File(_, TrialKind::Deploy)) => {
                "the deploy is on trial, until all that it changed is Ready and healthy".into()
            }
            Self::OnTrial(Trial::File(file, TrialKind::OnFailure)) => {
                format!("the change is not Ready yet, and may be rolled back, as {file} asks")
            }
            Self::OnTrial(Trial::VendorUpgrade { laggard, .. }) => {
                format!("the vendor's upgrade is not complete, as {laggard} is not Ready")
            }
            Self::OnTrial(Trial::Uncommitted { node, .. }) => {
                format!("node {node}, which has the chart's file, has not committed the change")
            }
            Self::OnTrial(Trial::Patch { patch, .. }) => format!("{patch} has lost its target"),
            Self::GoingBack(_, Spared::TakenOver) => {
                "it was there before the change that is rolled back".into()
            }
            Self::GoingBack(_, Spared::Protected) => "a rollback deletes no protected kind".into(),
            Self::GoingBack(_, Spared::HasTakenOver) => {
                "its release has an object that was there before the change that is rolled back".into()
            }
            Self::Declared(other) => format!("{other} declares it, and takes it over once that applies"),
            Self::JobMoves(other) => format!("it has run, and moves to {other}"),
            Self::MightBeWanted(owner, doubt) => doubt.describe(owner),
            Self::Needed(dependent) => format!("{dependent} needs it"),
            Self::Dependent(owner, id) => format!("{owner}, which depends on it, has yet to delete {id}"),
            Self::Resource(id) => format!("{id} is being deleted, and its finalizer may need this"),
        }
    }
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cause = self.cause();
        match self {
            Self::JobMoves(_) => f.write_str(&cause),
            Self::FolderInDoubt { addon, .. } => {
                write!(f, "not pruned: {cause}; confirm with `manifestd prune {addon}`")
            }
            Self::OnTrial(Trial::Patch { addon, .. }) => {
                write!(f, "not pruned: {cause}; remove that, or run `manifestd prune {addon}`")
            }
            Self::MightBeWanted(..) if self.lifted_by().is_some() => {
                write!(f, "not pruned while {cause}; `manifestd prune` overrides that")
            }
            Self::MightBeWanted(..) | Self::Needed(_) | Self::Dependent(..) | Self::Resource(_) => {
                write!(f, "not pruned while {cause}")
            }
            _ => write!(f, "not pruned: {cause}"),
        }
    }
}

impl fmt::Display for Keep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SignedBy(other) => write!(f, "kept, as {other} has it now"),
            Self::UnclearAnnotations(cause) => write!(f, "kept, as its annotations are unclear: {cause}"),
            Self::Annotated(way_out) => write!(f, "kept, as its annotation asks for that{way_out}"),
            Self::Protected(way_out) => {
                write!(f, "kept, as its kind is protected unless it has manifestd.io/prune: \"true\"{way_out}")
            }
            Self::Credentials => f.write_str(
                "kept, as it may hold the generated password of a volume that stays; delete it by hand, with the claim",
            ),
        }
    }
}

impl fmt::Display for WayOut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const FORGET: &str = "remove its annotation manifestd.io/addon to forget it";
        match (self.is_tracked, &self.in_use) {
            (false, Some(in_use)) => write!(f, ", and {in_use}"),
            (false, None) => write!(f, "; delete it by hand"),
            (true, Some(in_use)) => write!(f, ", and {in_use}; {FORGET}"),
            (true, None) => write!(f, "; delete it yourself, or {FORGET}"),
        }
    }
}
