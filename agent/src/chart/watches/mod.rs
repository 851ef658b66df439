//! The watches that queue a chart for a pass.

pub mod follow;
pub mod triggers;
