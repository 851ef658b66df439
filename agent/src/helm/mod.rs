//! HelmCharts.
//!
//! `controller` runs a pass for each chart that something touched. `inputs` turns the chart into a `Wanted`
//! release, and `release` observes, decides and acts, through `process` on this node or `job` in the cluster.

mod chart;
mod controller;
mod diff;
mod failure;
mod inputs;
mod job;
mod process;
mod release;
mod spec;
mod values;
mod wanted;

pub use controller::{Charts, charts, prepare_for_apply};
pub use job::job_entry;
