//! What an owner itself has to say about deleting the objects that it has dropped.

use manifestd_manifest::ObjectId;

use crate::{Hold, Order, Trial};

#[derive(Debug, Clone, Default)]
pub struct PrunePolicy {
    pub purpose: Purpose,
    pub gate: PruneGate,
    pub trials: Vec<Trial>,
    pub order: Option<Order>,
    /// The owner allows it for protected kinds too.
    pub includes_protected: bool,
    /// The owner goes as a whole: its file is gone or declares nothing, or its release is uninstalled.
    pub is_removal: bool,
    /// Another server may have been in charge until a moment ago.
    pub has_other_writers: bool,
    /// The CRDs of an owner that goes as a whole, also those of `crds/`.
    pub crds: Vec<ObjectId>,
}

/// Whether the owner's own change has come far enough. No order opens it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum PruneGate {
    #[default]
    Open,
    /// Something is under way that ends by itself.
    Soon,
    Closed(Hold),
}

/// What a deletion is for. That decides what it waits for, and never what is kept.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Purpose {
    /// It waits for everything.
    #[default]
    Prune,
    /// To free what a renamed object needs. The owner's own change cannot succeed without it, so it waits for no trial
    /// and for none of the owner's own doubts.
    Free,
    /// A reinstall or a rollback. Like `Free`, and it waits for no chart, nor for the directory to be quiet.
    Recover,
    /// To remove a webhook that rejects the agent's writes. Like `Free`, and it waits for no chart, as none can deploy.
    Unlock,
    /// An uninstall has begun, its namespace is being deleted, or a hook is about to make the object again. Waiting
    /// would leave half a release.
    Finish,
}

impl PrunePolicy {
    pub fn new(purpose: Purpose) -> Self {
        Self { purpose, ..Self::default() }
    }

    /// The order, if it names `id`.
    pub fn order_for(&self, id: &ObjectId) -> Option<&Order> {
        self.order.as_ref().filter(|order| order.names(id, self.is_removal))
    }
}
