//! What the agent asks of kustomize. `process` carries it out with the real program.

use crate::manifest::kustomize::Prepared;

pub trait KustomizeProgram: Send + Sync {
    /// Returns what `kustomize build` printed. Blocks.
    fn build(&self, inputs: &Prepared) -> Result<Vec<u8>, BuildError>;
}

pub enum BuildError {
    /// kustomize's error, which can quote values. The same files would fail again.
    Refused(String),
    /// It did not run to its end, which may pass. With the cause and the way out.
    NotRun(String),
}
