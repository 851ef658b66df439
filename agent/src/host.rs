//! The seams between the agent and what is around it. They serve the simulator, and are no stable interface.

pub use crate::chart::Driver;
pub use crate::chart::helm::{
    ApplyMethod, Deploy, Exit, HelmProgram, PostRenderer, Pull, Rollback, RunKind, Step, Target, Template,
};
pub use crate::chart::package::{Access, FETCH_FAILED, Source};
pub use crate::chart::process::HelmProcess;
pub use crate::runtime::Failure;
