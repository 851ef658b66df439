//! Starts real control planes and agents for the tests, the benchmarks and the demo.
//!
//! ```no_run
//! use manifestd_integration::*;
//!
//! let cluster = Cluster::start();
//! let node = cluster.node();
//! node.start(&[]);
//! node.write("app.yaml", config_map("app", "one"));
//! assert_eq!(cluster.wait_for("ConfigMap default/app")["data"]["key"], "one");
//! cluster.wait_ready("Addon kube-system/app");
//! ```
//!
//! Everything here panics on failure, which prints the logs of the agents that the thread has used.

mod api;
mod binaries;
mod chart;
mod cluster;
mod disk;
mod kubelet;
mod net;
mod node;
mod process;
pub mod programs;
mod registry;
mod report;
mod scratch;
mod shared;
mod sops;
pub mod tools;
mod trace;
mod wait;

pub use api::{Api, Reply, Watch, condition};
pub use binaries::{RELEASE_199F3BE, RELEASE_895B1F1, Release, agent_binary, example_binary};
pub use chart::{Chart, ChartRepo};
pub use cluster::{Audited, Cluster, Options, Snapshot};
pub use disk::Disk;
pub use kubelet::Kubelet;
pub use net::http::{Connection, Request, Response, Server};
pub use net::pki::{Identity, Pki};
pub use net::port::Port;
pub use net::proxy::{Fault, Proxy};
pub use net::webhook::Webhook;
pub use nix::sys::signal::Signal;
pub use node::Node;
pub use process::{Output, Process, children, is_running, run, wrapped};
pub use registry::Registry;
pub use report::{is_root, reference, show_on_failure, skipped, unmet};
pub use scratch::{Scratch, project_root};
pub use serde_json::{Value, json};
pub use shared::Shared;
pub use sops::AgeKey;
pub use trace::{can_trace, kill_after_changes};
pub use wait::{PATIENCE, eventually, eventually_within, holds_for, wait_until};

/// A document with the ConfigMap `default/NAME`, whose `data.key` is `value`. Documents can be joined with `+`.
pub fn config_map(name: &str, value: &str) -> String {
    format!(
        "---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n  namespace: default\ndata:\n  key: {}\n",
        json!(value)
    )
}
