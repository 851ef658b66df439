//! What the operator has confirmed with `manifestd prune`.

use std::collections::BTreeSet;

use manifestd_manifest::ObjectId;
use serde::{Deserialize, Serialize};

/// It names what was listed, and lifts the holds that were shown with that. It is spent once.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Order {
    pub objects: Ordered,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub overrides: BTreeSet<Override>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ordered {
    /// All of a file that is gone or of a release that is uninstalled. Those cannot grow.
    All,
    /// Each as `Kind namespace/name`.
    Only(BTreeSet<String>),
}

impl Default for Ordered {
    fn default() -> Self {
        Self::Only(BTreeSet::new())
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Override {
    /// The doubts of this file or chart.
    Doubts(String),
    /// The trial of this file's change.
    Trial(String),
    VendorUpgrade,
    Patch(String),
}

impl Order {
    pub fn is_for_all(&self) -> bool {
        self.objects == Ordered::All
    }

    /// An order for all names nothing of an owner that stays.
    pub(crate) fn names(&self, id: &ObjectId, is_removal: bool) -> bool {
        match &self.objects {
            Ordered::All => is_removal,
            Ordered::Only(names) => names.contains(&id.to_string()),
        }
    }
}
