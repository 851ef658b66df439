//! What an owner says about objects.

use std::collections::BTreeSet;
use std::sync::Arc;

use manifestd_manifest::subject::Dependency;
use manifestd_manifest::{Object, ObjectId};

use crate::{Inventory, Owner, TrialKind, Wants};

/// All that one owner has to say about objects. By default, nobody knows what it wants.
#[derive(Debug, Clone, Default)]
pub struct Claims {
    /// For a chart, the index adds the doubts that follow from its [`Reading`].
    pub wants: Wants,
    /// What it has on record in the cluster.
    pub tracked: Arc<Inventory>,
    /// What is on record and not dropped, though the file no longer has it.
    pub leaving: BTreeSet<ObjectId>,
    /// Some live node has the file, or the HelmChart exists.
    pub is_wanted: bool,
    /// This node is going to apply what it declares.
    pub applies_here: bool,
    /// The file has changed, and its pass has not finished.
    pub is_unsettled: bool,
    /// The file has changed here to what another node has put in force, and the Addon does not show that yet.
    pub is_catching_up: bool,
    /// A node has another content of the file, which wins when it commits.
    pub has_bid: bool,
    /// The file is gone, and its objects stay.
    pub keeps_all: bool,
    pub sight: Sight,
    /// The trials that the file's change has yet to pass.
    pub trials: BTreeSet<TrialKind>,
    /// The file's content is set aside, and an earlier one or none is in force.
    pub is_going_back: bool,
    pub is_vendors: bool,
    /// The servers whose copies of the file ask for what is in force.
    pub backers: BTreeSet<String>,
    /// The name of the file's Addon.
    pub addon: Option<String>,
    pub depends_on: BTreeSet<Dependency>,
    /// The objects that a chart reads its values from.
    pub inputs: Vec<ObjectId>,
}

/// Whether a file that seems gone may only be out of sight, as on a lost mount.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Sight {
    #[default]
    Clear,
    /// Some node has had reason to think so.
    Doubted,
    /// It is out of sight now, or only just back. It has dropped nothing, whatever its record says.
    Away,
}

impl Claims {
    /// Of an owner that is gone, or is no business of the agent's.
    pub fn none() -> Self {
        Self { wants: Wants::Known(Arc::default()), ..Self::default() }
    }

    pub fn declared(&self) -> &Arc<[Object]> {
        self.wants.objects()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.declared().is_empty()
            && self.wants.doubts().is_empty()
            && self.tracked.0.is_empty()
            && self.inputs.is_empty()
    }
}

/// What other owners say of an object that its owner has dropped.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum OtherClaims {
    None,
    /// This owner wants it, and has yet to take it.
    Declared(Owner),
    Taken(Owner),
}
