//! What is to happen to the objects of a release. Pure: every fact comes as an argument.
//!
//! The daemon and the job image execute these plans. `diff`, `preflight` and `prune` print them.

mod access;
mod corrections;
mod deploy;
pub mod refusal;
#[cfg(test)]
mod tests;
pub mod uninstall;

pub use self::access::ReleaseAccess;
pub use self::corrections::Corrections;
pub use self::deploy::{AdoptReason, DeployFacts, DeployPlan};
pub use self::refusal::{Refusal, RefusalReason};
pub use self::uninstall::{UninstallFacts, UninstallPlan};
