//! Helm in a Job, by the interface of klipper-helm: the objects that run it.

mod cause;
mod jobs;
mod network;
pub mod plan;

pub use self::cause::FailedRun;
pub use self::jobs::{Job, Jobs, Phase, Verb};
pub use self::network::unproxied;
pub use self::plan::{Plan, UNKNOWN_FLAG};
