//! The directories that hold manifests, each over the ones before it.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Directory;
use crate::manifest::RelPath;
use crate::settings::{FileRemoval, Settings};

/// Whose files a layer holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LayerKind {
    /// A k3s or RKE2 server that runs beside the agent.
    Server,
    Vendor,
    Operator,
}

impl fmt::Display for LayerKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Server => "server",
            Self::Vendor => "vendor",
            Self::Operator => "operator",
        })
    }
}

/// Names a layer across restarts.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LayerId {
    Server,
    /// With its `--vendor-dir`.
    Vendor(Arc<str>),
    #[default]
    Operator,
}

impl LayerId {
    pub fn kind(&self) -> LayerKind {
        match self {
            Self::Server => LayerKind::Server,
            Self::Vendor(_) => LayerKind::Vendor,
            Self::Operator => LayerKind::Operator,
        }
    }

    pub fn is_operators(&self) -> bool {
        *self == Self::Operator
    }

    pub fn is_vendors(&self) -> bool {
        matches!(self, Self::Vendor(_))
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Layer {
    pub id: LayerId,
    pub manifests: PathBuf,
    pub archives: PathBuf,
}

impl Layer {
    /// The lowest first. The operator's is the last.
    pub fn all(settings: &Settings) -> Vec<Self> {
        let below =
            |id, dir: &PathBuf| Self { id, manifests: dir.join("manifests"), archives: dir.join("static") };
        let vendors = settings.vendor_dirs.iter().enumerate();
        let vendors = vendors.filter(|(place, dir)| !settings.vendor_dirs[place + 1..].contains(dir));
        let manifests = settings.manifests_dir.clone();
        let archives = settings.static_dir.clone();
        (settings.beside_dir.iter().map(|dir| below(LayerId::Server, dir)))
            .chain(vendors.map(|(_, dir)| below(LayerId::Vendor(dir.to_string_lossy().into()), dir)))
            .chain([Self { id: LayerId::Operator, manifests, archives }])
            .collect()
    }

    pub fn file(&self, path: &RelPath) -> PathBuf {
        self.manifests.join(path.as_str())
    }
}

/// Where to look for a static archive, in order.
pub fn static_dirs(settings: &Settings) -> Vec<PathBuf> {
    Layer::all(settings).into_iter().rev().map(|layer| layer.archives).collect()
}

/// Every layer, the lowest first, with what is known of its directory.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Layout(pub Vec<(Arc<Layer>, Arc<Directory>)>);

impl Layout {
    pub fn new(layers: Vec<Layer>) -> Self {
        Self(layers.into_iter().map(|layer| (Arc::new(layer), Arc::default())).collect())
    }

    /// `None` for a layer that is no longer configured, which is below all others.
    pub fn rank(&self, id: &LayerId) -> Option<usize> {
        self.0.iter().position(|(layer, _)| layer.id == *id)
    }

    pub fn directory(&self, id: &LayerId) -> Option<&Arc<Directory>> {
        self.rank(id).map(|rank| &self.0[rank].1)
    }

    pub fn layer(&self, id: &LayerId) -> Option<&Arc<Layer>> {
        self.rank(id).map(|rank| &self.0[rank].0)
    }

    /// The file or folder whose `.skip` mark covers `path`. A server's marks are meant for that server.
    pub fn skipped_by<'a>(&self, path: &'a RelPath) -> Option<&'a str> {
        let mut ours = self.0.iter().filter(|(layer, _)| layer.id != LayerId::Server);
        ours.find_map(|(_, directory)| directory.skipped_by(path))
    }

    /// k3s and RKE2 go by the bare file name, in whatever folder the mark lies.
    pub fn server_skips(&self, path: &RelPath) -> bool {
        let mut marks = self.directory(&LayerId::Server).into_iter().flat_map(|directory| &directory.skips);
        marks.any(|mark| mark.rsplit('/').next() == Some(path.file_name()))
    }

    /// Whether `path` lies in a folder that cannot be listed, in any layer.
    pub fn hides(&self, path: &RelPath) -> bool {
        self.0.iter().any(|(_, directory)| directory.hides(path))
    }

    /// Why what the layer `id` shows at `path` may not be meant. Only the operator's has to stay on its device.
    pub fn doubt(&self, id: &LayerId, path: &RelPath, device_before: Option<u64>) -> Option<String> {
        let Some((layer, directory)) = self.rank(id).map(|rank| &self.0[rank]) else {
            return Some(match id {
                LayerId::Vendor(dir) => format!("{dir} is no longer a --vendor-dir"),
                _ => "the agent no longer runs --beside the server that had it".into(),
            });
        };
        match id {
            LayerId::Operator => directory.doubt(path, device_before),
            _ if directory.is_missing || (directory.failure.is_none() && !directory.has_entries) => {
                Some(format!("{} is missing or empty", layer.manifests.display()))
            }
            _ => directory.doubt(path, None),
        }
    }

    /// Whether the objects of a file go, now that the layer `id` has no addon at `path`.
    pub fn prunes_absent(&self, id: &LayerId, path: &RelPath, on_removal: FileRemoval) -> bool {
        match self.directory(id).filter(|directory| directory.build_of(path).is_some()) {
            // Nobody has removed a file that has become part of a build.
            Some(directory) => directory.strays.contains(path),
            None => id.is_vendors() || on_removal == FileRemoval::Prune,
        }
    }

    /// Why layers cannot be read. Only the operator's has to exist.
    pub fn failures(&self) -> impl Iterator<Item = String> {
        let counts =
            self.0.iter().filter(|(layer, directory)| layer.id.is_operators() || !directory.is_missing);
        counts.filter_map(|(_, directory)| directory.failure.clone())
    }
}
