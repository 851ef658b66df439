//! Prints the plans and verdicts that a pass would carry out, and decides nothing. Every write here is a dry run.

mod change;
mod chart;
mod contrast;
mod decrypted;
mod diff;
mod fates;
mod file;
pub mod leftovers;
mod mask;
mod placing;
pub mod preflight;
mod proposal;
mod release;
mod rendered;
mod scene;
mod shown;

pub use self::change::{Action, FileDiff, PlannedChange};
pub use self::diff::diff;
pub use self::proposal::{Draft, Proposal, Tree};
pub use self::shown::masked;
