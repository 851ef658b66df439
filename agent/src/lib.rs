//! The node-side agent of a lightweight Kubernetes distribution.

mod addon;
mod agent;
mod board;
mod cli;
mod cluster;
mod context;
mod control;
mod digest;
mod drift;
mod health;
mod helm;
mod lease;
mod manifest;
mod marks;
mod metrics;
mod queue;
mod redact;
mod service;
mod settings;
mod source;
mod store;
mod subject;
mod text;

pub use agent::{Agent, StartError};
pub use cli::main;
pub use settings::{DriftMode, FileRemoval, HelmExecutor, Settings};
