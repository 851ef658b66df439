//! Charts and releases: archives, values, the helm process, and the steps that change a release. Knows no controller.
//!
//! A `spec` with all that it refers to is a `wanted` release. `package` gets its archive, and `release` observes,
//! decides and acts. It asks for helm's work by the verbs of `program`, which `process` runs.

pub mod carried;
pub mod helmchart;
pub mod inventory;
pub mod lapsed;
pub mod package;
pub mod process;
pub mod program;
pub mod release;
pub mod render;
pub mod secrecy;
pub mod spec;
pub mod values;
pub mod wanted;
