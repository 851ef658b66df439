//! The node-side agent of a lightweight Kubernetes distribution.

mod addon;
mod agent;
mod chart;
mod cli;
mod cluster;
mod context;
mod control;
mod helm;
mod holds;
#[doc(hidden)]
pub mod host;
mod keyring;
mod machine;
mod nodes;
mod objects;
mod preview;
mod redact;
mod runtime;
mod schemas;
mod service;
mod settings;
mod site;
mod status;
mod store;
mod suspension;

use manifestd_manifest::{self as manifest, digest, patch, subject, text};
use manifestd_ownership as ownership;

pub use agent::queries::{Change, Item, RequestError, Status};
pub use agent::{Agent, StartError};
pub use cli::main;
pub use control::{SiteState, SiteStatus};
pub use manifestd_manifest::DriftMode;
pub use preview::preflight::{Finding, Preflight, Reason, Remark};
pub use settings::{FileRemoval, HelmExecutor, Settings};
pub use status::{Kind, State};
