//! Keeps each file's objects in the cluster. One addon is one file, and one pass is one look at it.
//!
//! To follow a pass, read in this order:
//! 1. `engine/triggers.rs` takes in news, and queues the file's path.
//! 2. `engine/dispatch.rs` takes a `View` of the file and its Addon, calls the pass, and publishes its report.
//! 3. `pass/` opens a `Draft` of the Addon, gives this node a role, and saves the outcome.
//! 4. On the node in charge, `apply/steps.rs` applies what the file declares, and prunes what it has dropped.
//!
//! Only `engine/`, the handle and `commands/` see the engine. A step gets what it needs as arguments.

pub mod apply;
pub mod commands;
mod earlier;
mod engine;
mod handle;
mod k3s;
mod naming;
mod pass;
mod record;
mod report;
mod site_record;
mod state;
mod trials;

pub use self::apply::applier::discover;
pub use self::commands::going_back::Listed;
pub use self::handle::{Addons, Standing};
pub use self::naming::likely_name;
pub use self::record::repository::path_of;
pub use self::record::trial::{MarkedFile, Ruling, TrialMark};
pub use self::site_record::{Deploy, DeployPhase, DeployTerms, SiteRecord};
pub use self::state::claims::doubt_of_file;
