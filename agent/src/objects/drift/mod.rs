//! Notices and repairs changes to applied objects, for addons and Helm releases alike.
//!
//! A write that changes a field takes it from its manager, so the metadata alone shows whether anything
//! that a manifest sets was touched. Only then is the object fetched and compared.

mod compare;
mod examine;
mod fight;
mod fingerprint;
mod repair;
mod tracker;
mod watches;

pub(super) use compare::is_edited;
pub use fingerprint::Seen;
pub use repair::{Repair, inspect, repair};
use tracker::Response;
pub use tracker::{DriftTracker, Suspicion};
pub use watches::Watches;
