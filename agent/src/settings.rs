//! What an agent is told at start. The command line fills this in; an embedding program does it itself.

mod archive_covers;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub(crate) use self::archive_covers::{ArchiveCover, ArchiveCovers, FileRollback};
use crate::machine::Machine;
use crate::manifest::DriftMode;

/// Enough for a repository index of 60 MB.
pub(crate) const HELM_MEMORY: u64 = 2 << 30;
pub(crate) const HELM_PROCESSES: usize = 12;

/// The agent's configuration. Start from [`Settings::default`] and set fields.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Settings {
    /// Watched recursively, never written to.
    pub manifests_dir: PathBuf,
    /// Holds the store and the control socket.
    pub state_dir: PathBuf,
    /// Serves `https://%{KUBERNETES_API}%/static/...` chart URLs.
    pub static_dir: PathBuf,
    /// What a distribution ships, in `manifests` and `static` below each. A later one wins, and the two directories
    /// above win over all. They need not exist.
    pub vendor_dirs: Vec<PathBuf>,
    /// The `server` directory of a k3s or RKE2 that runs on this node. It is the lowest layer.
    pub beside_dir: Option<PathBuf>,
    /// `None` tries `KUBECONFIG`, the in-cluster account, then the k3s, RKE2, k0s and kubeadm admin files.
    pub kubeconfig: Option<PathBuf>,
    /// Tells this server from the others that manage the cluster.
    pub node_name: String,
    /// Addons to remove: names, file stems or folders.
    pub disable: Vec<String>,
    /// What becomes of the objects of a removed file.
    pub on_file_removal: FileRemoval,
    /// For how long the directory must not have changed before anything is deleted. At most five minutes.
    pub prune_delay: Duration,
    /// What to do about drift, where no annotation says otherwise.
    pub drift: DriftMode,
    /// Fills `%{NAME}%` in manifests, over what their Variables documents say.
    pub vars: BTreeMap<String, String>,
    /// The age keys for files that SOPS has encrypted. `None` takes the systemd credential `age-key` and
    /// `/etc/manifestd/age-key`.
    pub age_key_file: Option<PathBuf>,
    /// `None` takes the bundled helm, else the one on `PATH`.
    pub helm_binary: Option<PathBuf>,
    /// `None` takes the bundled kustomize, else the one on `PATH`.
    pub kustomize_binary: Option<PathBuf>,
    /// A `registries.yaml` as k3s reads it, for `oci://` charts. It need not exist.
    pub registries: Option<PathBuf>,
    /// How many bytes of memory each helm or kustomize process may use.
    pub helm_memory: u64,
    /// How many helm processes may run at once. At least 2.
    pub helm_processes: usize,
    /// The image of the Job executor.
    pub job_image: String,
    /// What runs helm, where no annotation says otherwise.
    pub helm_executor: HelmExecutor,
    /// Take over helm-controller's charts and upgrade the published CRDs.
    pub adopt: bool,
    /// Where to serve `/metrics`, `/healthz` and `/readyz`.
    pub metrics_addr: Option<SocketAddr>,
    pub(crate) in_memory: InMemory,
    /// The one that the paths above are on.
    pub(crate) machine: Machine,
    pub(crate) archive_covers: ArchiveCovers,
}

#[derive(Clone, Default)]
pub(crate) struct InMemory {
    pub kubeconfig: Option<Arc<str>>,
    pub vendor_files: BTreeMap<PathBuf, Arc<[u8]>>,
}

impl std::fmt::Debug for InMemory {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("InMemory")
    }
}

impl Settings {
    /// Uses this text in place of any kubeconfig file. The files that it names need full paths.
    pub fn set_kubeconfig(&mut self, yaml: &str) {
        self.in_memory.kubeconfig = Some(yaml.into());
    }

    /// Adds a file, such as `manifests/dns.yaml` or `static/charts/a.tgz`, to a vendor layer above all
    /// [`vendor_dirs`](Self::vendor_dirs). The agent keeps a copy of that layer in its state directory.
    pub fn add_vendor_file(&mut self, path: impl Into<PathBuf>, content: impl AsRef<[u8]>) {
        self.in_memory.vendor_files.insert(path.into(), content.as_ref().into());
    }
}

impl Default for Settings {
    fn default() -> Self {
        let host = nix::unistd::gethostname().unwrap_or_else(|_| "localhost".into());
        Self {
            manifests_dir: "/var/lib/manifestd/manifests".into(),
            state_dir: "/var/lib/manifestd/state".into(),
            static_dir: "/var/lib/manifestd/static".into(),
            vendor_dirs: vec!["/usr/share/manifestd".into()],
            beside_dir: None,
            kubeconfig: None,
            node_name: host.to_string_lossy().to_lowercase(),
            disable: Vec::new(),
            on_file_removal: FileRemoval::Keep,
            prune_delay: Duration::from_secs(10),
            drift: DriftMode::Correct,
            vars: BTreeMap::new(),
            age_key_file: None,
            helm_binary: None,
            kustomize_binary: None,
            registries: None,
            helm_memory: HELM_MEMORY,
            helm_processes: HELM_PROCESSES,
            job_image: "rancher/klipper-helm:v0.13.3-build20260727".into(),
            helm_executor: HelmExecutor::Local,
            adopt: false,
            metrics_addr: None,
            in_memory: InMemory::default(),
            machine: Machine::default(),
            archive_covers: ArchiveCovers::default(),
        }
    }
}

/// What becomes of the objects of a removed file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum FileRemoval {
    /// Leave them running, and say so
    Keep,
    /// Delete them, protected kinds aside
    Prune,
}

/// What runs helm.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum HelmExecutor {
    /// A confined process on this node
    Local,
    /// A Job in the cluster
    Job,
    /// Nothing: charts are left to another controller
    None,
}
