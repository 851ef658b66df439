//! The node-side agent of a lightweight Kubernetes distribution.

mod addon;
mod agent;
mod chart;
mod cli;
mod cluster;
mod context;
mod control;
mod desired;
mod digest;
#[doc(hidden)]
pub mod host;
mod keyring;
mod machine;
mod manifest;
mod nodes;
mod objects;
mod owner;
mod patch;
mod preview;
mod redact;
mod runtime;
mod schemas;
mod service;
mod settings;
mod source;
mod status;
mod store;
mod subject;
mod suspension;
mod text;

pub use agent::queries::{Change, Item, RequestError, Status};
pub use agent::{Agent, StartError};
pub use cli::main;
pub use preview::preflight::{Finding, Preflight, Reason, Remark};
pub use settings::{DriftMode, FileRemoval, HelmExecutor, Settings};
pub use status::{Kind, State};
