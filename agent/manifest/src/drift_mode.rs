//! The values of `--drift` and of the annotation `manifestd.io/drift`.

use serde::{Deserialize, Serialize};

/// What to do when a live object departs from its manifest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum DriftMode {
    /// Restore it
    Correct,
    /// Report it
    Warn,
    /// Ignore it
    Off,
}
