//! Charts and releases: archives, values, the helm process, and the steps that change a release. Knows no controller.
//!
//! A `spec` with all that it refers to is a `wanted` release, and `package` gets its archive. `release` observes what
//! is stored, `plan` decides what is to happen, and `execute` does it. That asks for helm's work by the verbs of
//! `program`, which `process` runs.

pub mod access;
pub mod apis;
pub mod carried;
pub mod execute;
pub mod helmchart;
pub mod inventory;
pub mod job_runs;
pub mod lapsed;
pub mod package;
pub mod plan;
pub mod process;
pub mod program;
pub mod provenance;
pub mod release;
pub mod render;
pub mod secrecy;
pub mod source;
pub mod spec;
pub mod template;
pub mod values;
pub mod wanted;
