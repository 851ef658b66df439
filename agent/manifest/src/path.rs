//! The path of a manifest within its layer.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// A path below the manifests directory, as printable text. The identity of an addon.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RelPath(Arc<str>);

impl RelPath {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn file_name(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }

    /// Without the extension of a manifest. The path of a kustomize folder has none.
    pub fn without_extension(&self) -> &str {
        let is_known = |extension: &str| ["yaml", "yml", "json"].contains(&&*extension.to_ascii_lowercase());
        self.0.rsplit_once('.').filter(|(_, extension)| is_known(extension)).map_or(&self.0, |(rest, _)| rest)
    }

    /// The file's name without its extension.
    pub fn stem(&self) -> &str {
        self.without_extension().rsplit('/').next().unwrap_or_default()
    }

    /// k3s's name for the file, if that is valid: the file name up to its first dot.
    pub fn k3s_name(&self) -> Option<&str> {
        self.file_name().split('.').next().filter(|name| crate::text::is_dns_subdomain(name))
    }

    /// Whether this is `other`, or lies in the folder `other`.
    pub fn is_within(&self, other: &Self) -> bool {
        self == other || self.folders().any(|folder| folder == other.as_str())
    }

    /// The folders that hold this path, nearest first, without the root.
    pub fn folders(&self) -> impl Iterator<Item = &str> {
        self.0.rmatch_indices('/').map(|(end, _)| &self.0[..end])
    }
}

impl From<&str> for RelPath {
    fn from(path: &str) -> Self {
        Self(crate::text::printable(path).into())
    }
}

impl fmt::Display for RelPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
