//! What is stored of the nodes' copies of a file or a static archive.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Liveness;
use crate::manifest::RelPath;
use crate::ownership::{Order, Unknown, is_false};
use crate::site::source::LayerId;

/// What a node asks for an addon. Of several live nodes, one that asks for a later variant is in charge.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stance {
    /// The file is gone, and its objects stay.
    #[default]
    Kept,
    /// The file is gone, and its objects go.
    Removed,
    Disabled,
    Skipped,
    Wanted,
}

/// One node's copy of the file.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeCopy {
    pub stance: Stance,
    /// Of the last content that the node wanted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checksum: Option<String>,
    /// The start of the SHA-256 of the file alone, before patches and variables made `checksum` of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// Content that came with a new node and was never seen before.
    #[serde(skip_serializing_if = "is_false")]
    pub candidate: bool,
    /// It changed while it was superseded, and wins once that node commits. A later bid has a higher number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bid: Option<u32>,
    /// The file is rolled back to a content that this node does not have.
    #[serde(skip_serializing_if = "is_false")]
    pub lacks_earlier: bool,
    /// This copy is superseded, but the node has the content that the file is rolled back to.
    #[serde(skip_serializing_if = "is_false")]
    pub stands_in: bool,
    #[serde(skip_serializing_if = "is_false")]
    pub broken: bool,
    /// The file is there with no content, and that is its `doubt`.
    #[serde(skip_serializing_if = "is_false")]
    pub empty: bool,
    #[serde(skip_serializing_if = "LayerId::is_operators")]
    pub layer: LayerId,
    /// It is from a lower layer, and the operator's directory patches or skips it.
    #[serde(skip_serializing_if = "is_false")]
    pub overridden: bool,
    /// The files whose patches it has.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub patched_by: BTreeSet<RelPath>,
    /// The file that cannot be read, seems to have a Patch for it, and so holds its new content.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held_by: Option<RelPath>,
    /// The variables that it has filled, each with its file. `None` is for a flag.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub variables: BTreeMap<String, Option<RelPath>>,
    /// The entries of `--disable` that were for a lower layer's file. They pass this one over even once that is gone.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub spared_by: BTreeSet<String>,
    /// Of the file's folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device: Option<u64>,
    /// Why the file's absence is not believed. Stays until the file is back or the operator prunes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub doubt: Option<String>,
    /// The operator ran `prune`.
    #[serde(skip_serializing_if = "is_false")]
    pub confirmed: bool,
    /// An order that was given on this node, until the node in charge has carried it out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub order: Option<Order>,
    /// It changes a chart, and nothing else on the Addon shows that yet.
    #[serde(skip_serializing_if = "is_false")]
    pub changes_charts: bool,
    /// The names of others' objects that this copy might want, and that are therefore not pruned.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub holds: BTreeSet<Arc<str>>,
    /// Those are of a content that the node cannot enter yet, as when the addon is suspended.
    #[serde(skip_serializing_if = "is_false")]
    pub has_waiting_change: bool,
    #[serde(flatten)]
    pub unknown: Unknown,
}

impl NodeCopy {
    /// Takes back what `prune` has confirmed of a removal. The node's next pass finds its stance anew.
    pub(super) fn forget_order(&mut self) {
        if self.confirmed {
            self.confirmed = false;
            self.order = None;
            self.stance = Stance::Kept;
        }
    }
}

/// The copies of all nodes. Stored on the Addon.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Copies {
    pub nodes: BTreeMap<String, NodeCopy>,
    /// The checksum of the content in force.
    pub winner: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub former_winners: Vec<String>,
    /// The one node that writes the addon's objects, inventory and status.
    pub driver: Option<String>,
    /// The changes that have come while the addon is suspended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub aside: Option<Box<Aside>>,
}

/// How the contest would stand by now, had there been no suspension.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Aside {
    /// The winner in force. An older agent changes that and leaves this as it is, which voids it.
    pub(super) in_force: Option<String>,
    pub(super) winner: Option<String>,
    pub(super) former_winners: Vec<String>,
    /// Only the part of each copy that is about its content.
    pub(super) nodes: BTreeMap<String, NodeCopy>,
}

impl Copies {
    /// The nodes that have the file, skipped or not, and are not gone.
    pub fn wanted_by(&self, liveness: impl Fn(&str) -> Liveness) -> impl Iterator<Item = &String> {
        let wants = move |(node, copy): &(&String, &NodeCopy)| {
            copy.stance >= Stance::Skipped && liveness(node) != Liveness::Gone
        };
        self.nodes.iter().filter(wants).map(|(node, _)| node)
    }

    pub fn holds_winner(&self, copy: &NodeCopy) -> bool {
        copy.stance == Stance::Wanted && copy.checksum == self.winner
    }

    /// Whether the winner is the last content of `copy`, whose file may have been removed since.
    pub fn has_had_winner(&self, copy: &NodeCopy) -> bool {
        self.holds_winner(copy)
            || (matches!(copy.stance, Stance::Removed | Stance::Kept)
                && copy.checksum.is_some()
                && copy.checksum == self.winner)
    }

    pub fn is_bidding(&self, node: &str) -> bool {
        self.nodes.get(node).is_some_and(|copy| copy.bid.is_some())
    }

    /// Whether any other node has a copy. A sole node's changes have no order to lose.
    pub fn has_rivals(&self, me: &str) -> bool {
        self.nodes.keys().any(|node| node != me)
    }

    /// Whether the content of `copy` is or has been in force, as far as is remembered.
    pub fn has_ever_won(&self, copy: &NodeCopy) -> bool {
        let Some(checksum) = &copy.checksum else { return false };
        copy.checksum == self.winner || self.former_winners.iter().any(|former| checksum.starts_with(former))
    }

    /// The nodes whose directories ask for what is in force. Once no node wants the file, that is all of them.
    pub fn backers(&self) -> BTreeSet<String> {
        let is_removed = self.nodes.values().all(|copy| copy.stance < Stance::Skipped);
        let backers = self.nodes.iter().filter(|(_, copy)| is_removed || self.holds_winner(copy));
        backers.map(|(node, _)| node.clone()).collect()
    }
}
