//! Notices and repairs changes to applied objects, for addons and Helm releases alike.
//!
//! A write that changes a field takes it from its manager, so the metadata alone shows whether anything
//! that a manifest sets was touched. Only then is the object fetched and compared.

mod compare;
mod examine;
mod lag;
mod repair;

pub use self::repair::{Repair, inspect, repair};
pub use super::tracking::fingerprint::Seen;
pub use super::tracking::tracker::{DriftTracker, Suspicion};
pub use super::tracking::watches::Watches;
