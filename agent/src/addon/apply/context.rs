//! What the steps that apply and prune need besides the file and its Addon.

use serde_json::Value;

use crate::manifest::ObjectId;
use crate::objects::Objects;
use crate::runtime::{Queue, Quiet};
use crate::site::desired::History;
use crate::status::{Board, Metrics};

pub struct ApplyContext<'a> {
    pub objects: &'a Objects,
    pub board: &'a Board,
    pub metrics: &'a Metrics,
    pub queue: &'a Queue,
    pub quiet: &'a Quiet,
    pub history: &'a History,
    /// The last edit of an object before it is sent.
    pub finish: &'a (dyn Fn(&ObjectId, &mut Value) + Sync),
}
