//! This node among the others.

use std::sync::Arc;

use crate::addon::record::Record;
use crate::machine::Clock;
use crate::nodes::{Leadership, Peers};
use crate::settings::Settings;
use crate::suspension::GlobalSuspend;

#[derive(Clone)]
pub struct ThisNode {
    pub settings: Arc<Settings>,
    pub peers: Peers,
    /// Of this node's own Lease.
    pub presence: Leadership,
    pub global_suspend: GlobalSuspend,
}

impl ThisNode {
    pub fn name(&self) -> &String {
        &self.settings.node_name
    }

    pub fn clock(&self) -> &Clock {
        &self.settings.machine.clock
    }

    /// Whether the addon is suspended, by itself or along with everything.
    pub fn is_suspended(&self, record: &Record) -> bool {
        record.suspended.is_some() || self.global_suspend.terms().is_some()
    }
}
