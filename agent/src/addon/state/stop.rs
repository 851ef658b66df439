//! Why a pass ends early.

use crate::cluster::ApiError;

/// Why a pass ended early.
#[derive(Debug)]
pub enum Stop {
    /// What it was based on has changed. The next pass starts from the new state.
    Overtaken,
    /// It lacks facts that are on their way, and is woken by them.
    Undecided,
    /// The Addon could not be read or written.
    Request(ApiError),
}

impl From<ApiError> for Stop {
    fn from(error: ApiError) -> Self {
        Self::Request(error)
    }
}
