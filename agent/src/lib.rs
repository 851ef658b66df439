//! The node-side agent of a lightweight Kubernetes distribution.

mod board;
mod digest;
mod manifest;
mod settings;
mod subject;

pub use settings::{DriftMode, FileRemoval, HelmExecutor, Settings};
