//! Builds a kustomization with the real `kustomize`.

mod message;
mod process;
mod program;

pub use self::message::explain;
pub use self::process::KustomizeProcess;
pub use self::program::{BuildError, KustomizeProgram};
