//! A deterministic simulator: the real agent against models of all that it touches. See docs/internals/simulator.md.
//!
//! A `story` says what happens to a `site`. `run` plays it on some `server`s, each with a `machine` and a `network`
//! to the `api` server, and a model of `helm`. The `oracle` judges every write.

pub mod api;
pub mod arrival;
pub mod faults;
pub mod helm;
mod machine;
mod network;
pub mod oracle;
pub mod previews;
pub mod run;
mod server;
mod site;
pub mod story;
pub mod trace;
