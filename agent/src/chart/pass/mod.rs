//! The steps of one pass over one chart, on the node that runs Helm.
//!
//! `reconcile` takes a chart that is wanted through `observe`, `deploy`, `repair` and `prune`. `uninstall` takes one that
//! is deleted.

pub mod apis;
pub mod attempts;
pub mod context;
pub mod deploy;
pub mod hook_watch;
pub mod inquiry;
pub mod k3s;
pub mod observe;
pub mod prune;
pub mod reconcile;
pub mod repair;
pub mod state;
pub mod static_archive;
pub mod suspended;
pub mod target;
pub mod trial;
pub mod uninstall;
pub mod workloads;
