//! The work of the node in charge of a file: plan, apply, prune.

pub mod applier;
pub mod context;
mod health;
pub mod layers;
mod objects_first;
pub mod plan;
mod reach;
pub mod rescue;
pub mod rollback;
pub mod steps;
mod tally;
