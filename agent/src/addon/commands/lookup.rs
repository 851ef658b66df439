//! Finds the addon that a command names, or says why the command cannot be carried out.

use crate::addon::Addons;
use crate::cluster::ApiError;
use crate::manifest::RelPath;

/// Why a command cannot be carried out.
#[derive(Debug, thiserror::Error)]
pub enum CommandError {
    #[error("there is no addon {0}; `manifestd status` lists them")]
    Unknown(String),
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Request(#[from] ApiError),
}

pub fn path_of(addons: &Addons, name: &str) -> Result<RelPath, CommandError> {
    addons
        .0
        .registry
        .catalog
        .lock()
        .path_named(name)
        .cloned()
        .ok_or_else(|| CommandError::Unknown(name.into()))
}
