//! Kustomize folders, as far as they can be understood without running `kustomize`.
//!
//! `references` reads the paths in one kustomization, and `inputs` follows them to all that a build reads. `addons`
//! says which folders are built. A `Bundle` holds the inputs of one build as they are on disk, and is that addon's
//! content. `prepare` decrypts them and fills in their variables.

mod addons;
mod bundle;
mod inputs;
mod prepare;
mod references;
#[cfg(test)]
mod tests;

pub use self::addons::{addon_path, addons};
pub use self::bundle::Bundle;
pub use self::inputs::{Entry, Inputs, Tree, is_within};
pub use self::prepare::{Prepared, PreparedFile};
pub use self::references::{FILE_NAMES, Role, is_kustomization};
