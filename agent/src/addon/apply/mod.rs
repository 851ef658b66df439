//! The work of the node in charge of a file: plan, apply, prune.

pub mod converge;
pub mod layers;
pub mod order;
pub mod plan;
pub mod rescue;
pub mod run;
