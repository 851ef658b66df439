//! Prints the plans and verdicts that a pass would carry out, and decides nothing. Every write here is a dry run.
//!
//! A `proposal` is put into a copy of the site, its `future`. The files that this touches are `placing`'s drafts, and
//! the `scene` is the cluster with those in force. `foresee` plans each `file` and `chart` there. `diff` prints the
//! changes, and `preflight` picks the findings from them.

mod archives;
mod change;
mod chart;
mod contrast;
mod decrypted;
pub mod dependencies;
mod diff;
mod fates;
mod file;
mod findings;
mod foresee;
mod future;
pub mod leftovers;
mod mask;
mod placing;
pub mod preflight;
mod proposal;
mod provided;
mod release;
mod rendered;
mod restarts;
mod scene;
pub mod shipped;
mod shown;

pub use self::change::{Action, FileDiff, PlannedChange};
pub use self::diff::diff;
pub use self::proposal::{Draft, Proposal, Tree};
pub use self::shown::masked;
