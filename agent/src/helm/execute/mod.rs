//! Changes a release. The local executor and the job image both work through this.
//!
//! An `operation` renders the next revision with a dry run. `survey` reads the facts and has them planned, and a preview
//! ends there. `deploy` goes on: `prepare` and `corrections` come before helm, and `tidy` after it.

mod author;
mod corrections;
mod crds;
mod credentials;
mod deploy;
mod foresee;
mod generated;
mod invoke;
mod operation;
mod plain;
mod prepare;
mod remove;
mod rollback;
mod survey;
mod tidy;
mod unblock;

pub use self::author::Author;
pub use self::crds::{apply_bundled, as_bundled, bundled, read_bundled};
pub use self::deploy::deploy;
pub use self::operation::Operation;
pub use self::prepare::hide_from_helm;
pub use self::remove::{Removal, obstacles, ready_for_helm_uninstall, sweep, uninstall};
pub use self::rollback::roll_back;
pub use self::survey::{Planned, plan_deploy, plan_uninstall};
pub use self::unblock::forget_failures;
