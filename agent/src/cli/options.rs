//! The flags that the environment and the config file can also set. The doc comments are the `--help` text.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{BoolishValueParser, NonEmptyStringValueParser};
use clap::{Args, ValueEnum, ValueHint};
use tracing::level_filters::LevelFilter;

use crate::keyring::Keyring;
use crate::machine::system_files::Unreadable;
use crate::manifest::DriftMode;
use crate::manifest::variables::is_name;
use crate::service::Distro;
use crate::settings::{FileRemoval, HelmExecutor, Settings};

#[derive(Args)]
pub struct RunOptions {
    /// Watched recursively, never written to [default: /var/lib/manifestd/manifests]
    #[arg(long, env = "MANIFESTD_MANIFESTS_DIR", value_name = "DIR", value_hint = ValueHint::DirPath)]
    manifests_dir: Option<PathBuf>,
    #[command(flatten)]
    daemon: Daemon,
    /// Serves https://%{KUBERNETES_API}%/static/... chart URLs [default: /var/lib/manifestd/static]
    #[arg(long, env = "MANIFESTD_STATIC_DIR", value_name = "DIR", value_hint = ValueHint::DirPath)]
    static_dir: Option<PathBuf>,
    #[command(flatten)]
    pub layers: LayerOptions,
    /// Waited for if absent, reloaded when it changes [default: KUBECONFIG, in-cluster, then the k3s, RKE2, k0s
    /// and kubeadm admin files]
    #[arg(long, env = "MANIFESTD_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Tells this server from the others [default: the host name]
    #[arg(long, env = "MANIFESTD_NODE_NAME", value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    node_name: Option<String>,
    /// Converge, charts included, then exit: 0 if all is Ready, else 1 with the reasons
    #[arg(long, env = "MANIFESTD_ONCE", value_parser = BoolishValueParser::new())]
    pub once: bool,
    /// How long --once may take, such as 90s or 10m
    #[arg(long, env = "MANIFESTD_TIMEOUT", value_name = "TIME", default_value = "5m", value_parser = duration)]
    pub timeout: Duration,
    /// Remove these addons, given by name, file stem or folder
    #[arg(long, env = "MANIFESTD_DISABLE", value_name = "NAMES", value_delimiter = ',')]
    disable: Vec<String>,
    /// What becomes of the objects of a removed file
    #[arg(long, env = "MANIFESTD_ON_FILE_REMOVAL", value_name = "ACTION", default_value = "keep")]
    on_file_removal: FileRemoval,
    /// Delete nothing until the directory has not changed for this long; `manifestd wait` ends that early
    #[arg(long, env = "MANIFESTD_PRUNE_DELAY", value_name = "TIME", default_value = "10s", value_parser = prune_delay)]
    prune_delay: Duration,
    /// What to do when a live object departs from its manifest
    #[arg(long, env = "MANIFESTD_DRIFT", value_name = "MODE", default_value = "correct")]
    drift: DriftMode,
    #[command(flatten)]
    vars: Vars,
    #[command(flatten)]
    key: AgeKey,
    #[command(flatten)]
    charts: ChartOptions,
    /// The image of the Job executor
    #[arg(long, env = "MANIFESTD_JOB_IMAGE", value_name = "IMAGE", default_value = Settings::default().job_image)]
    job_image: String,
    /// What runs helm
    #[arg(long, env = "MANIFESTD_HELM_EXECUTOR", value_name = "EXECUTOR", default_value = "local")]
    helm_executor: HelmExecutor,
    /// Take over helm-controller's charts and upgrade the published CRDs
    #[arg(long, env = "MANIFESTD_ADOPT", value_parser = BoolishValueParser::new())]
    adopt: bool,
    /// Take this distribution's place: presets its paths and kubeconfig, and implies --adopt
    #[arg(long, env = "MANIFESTD_DISTRO", value_name = "NAME")]
    pub distro: Option<Distro>,
    /// Serve /metrics, /healthz and /readyz here, such as 127.0.0.1:9464
    #[arg(long, env = "MANIFESTD_METRICS_ADDR", value_name = "IP:PORT", value_parser = address)]
    metrics_addr: Option<SocketAddr>,
    /// The least severe messages to log
    #[arg(long, env = "MANIFESTD_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    pub log_level: LogLevel,
    /// With json, one object a line on stderr, also under systemd
    #[arg(long, env = "MANIFESTD_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    pub log_format: crate::cli::format::Format,
}

impl RunOptions {
    /// What clap cannot see where the config file has one of the two.
    pub fn contradiction(&self) -> Option<&'static str> {
        (self.distro.is_some() && self.layers.settings().beside_dir.is_some())
            .then_some("--distro takes a server's place, and --beside runs next to it; set only one")
    }

    /// Only what was given, and no preset.
    pub fn kubeconfig(&self) -> Option<&PathBuf> {
        self.kubeconfig.as_ref()
    }

    pub fn settings(&self) -> Settings {
        let preset = self.distro.map_or_else(|| self.layers.settings(), Distro::settings);
        let Settings { vendor_dirs, beside_dir, kustomize_binary, .. } = self.layers.settings();
        let disable = self.disable.iter().map(|name| name.trim()).filter(|name| !name.is_empty());
        Settings {
            in_memory: preset.in_memory,
            machine: Default::default(),
            archive_covers: Default::default(),
            manifests_dir: self.manifests_dir.clone().unwrap_or(preset.manifests_dir),
            state_dir: self.daemon.state_dir.clone(),
            static_dir: self.static_dir.clone().unwrap_or(preset.static_dir),
            vendor_dirs,
            beside_dir,
            kubeconfig: self.kubeconfig.clone().or(preset.kubeconfig),
            node_name: self.node_name.clone().unwrap_or(preset.node_name),
            disable: disable.map(Into::into).collect(),
            on_file_removal: self.on_file_removal,
            prune_delay: self.prune_delay,
            drift: self.drift,
            vars: self.vars.to_map(),
            age_key_file: self.key.age_key_file.clone(),
            helm_binary: self.charts.helm_binary.clone(),
            kustomize_binary,
            registries: self.charts.registries.clone().or(preset.registries),
            helm_memory: self.charts.helm_memory,
            helm_processes: self.charts.helm_processes.into(),
            job_image: self.job_image.clone(),
            helm_executor: self.helm_executor,
            adopt: self.adopt || preset.adopt,
            metrics_addr: self.metrics_addr,
        }
    }
}

#[derive(Args)]
pub struct LayerOptions {
    /// What a distribution ships, in DIR/manifests and DIR/static; may be repeated, and a later one wins [default:
    /// /usr/share/manifestd]
    #[arg(long, env = "MANIFESTD_VENDOR_DIR", value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub vendor_dir: Vec<PathBuf>,
    /// This server runs on the node: presets its kubeconfig, and lets a Patch change the files that it skips
    #[arg(long, env = "MANIFESTD_BESIDE", value_name = "NAME")]
    pub beside: Option<Distro>,
    /// Holds that server's manifests and static [default: server in the data-dir of its config.yaml, else in
    /// /var/lib/rancher/NAME]
    #[arg(long, env = "MANIFESTD_BESIDE_DIR", value_name = "DIR", value_hint = ValueHint::DirPath)]
    beside_dir: Option<PathBuf>,
    /// Builds the folders that have a kustomization.yaml [default: the bundled kustomize, else the one on PATH]
    #[arg(long, env = "MANIFESTD_KUSTOMIZE_BINARY", value_name = "FILE")]
    kustomize_binary: Option<PathBuf>,
}

impl LayerOptions {
    /// Fills in `--beside-dir` from the configuration of the server.
    pub fn find_server_dir(&mut self) -> Result<(), Unreadable> {
        if let (None, Some(distro)) = (&self.beside_dir, self.beside) {
            self.beside_dir = Some(distro.server_dir()?);
        }
        Ok(())
    }

    pub fn settings(&self) -> Settings {
        let mut settings = self.beside.map_or_else(Settings::default, Distro::settings_beside);
        settings.beside_dir = self.beside_dir.clone().or(settings.beside_dir);
        settings.kustomize_binary.clone_from(&self.kustomize_binary);
        if !self.vendor_dir.is_empty() {
            settings.vendor_dirs.clone_from(&self.vendor_dir);
        }
        settings
    }
}

#[derive(Args)]
pub struct Daemon {
    /// Holds the daemon's store and control socket
    #[arg(long, env = "MANIFESTD_STATE_DIR", value_name = "DIR", value_hint = ValueHint::DirPath)]
    #[arg(default_value = Settings::default().state_dir.into_os_string())]
    pub state_dir: PathBuf,
}

#[derive(Args)]
pub struct Vars {
    /// Fills %{NAME}% in manifests, over any Variables document; may be repeated
    #[arg(long, env = "MANIFESTD_VAR", value_name = "NAME=VALUE", value_parser = variable)]
    #[arg(hide_env_values = true)]
    var: Vec<(String, String)>,
}

impl Vars {
    pub fn to_map(&self) -> BTreeMap<String, String> {
        self.var.iter().cloned().collect()
    }
}

#[derive(Args)]
pub struct AgeKey {
    /// The age keys for files that SOPS has encrypted [default: the systemd credential age-key, and
    /// /etc/manifestd/age-key]
    #[arg(long, env = "MANIFESTD_AGE_KEY_FILE", value_name = "FILE")]
    pub age_key_file: Option<PathBuf>,
}

impl AgeKey {
    pub fn keyring(&self) -> Keyring {
        Keyring::new(self.age_key_file.as_deref())
    }
}

#[derive(Args)]
pub struct ChartOptions {
    /// Helm 3.17 or later, or 4 [default: the bundled helm, else the one on PATH]
    #[arg(long, env = "MANIFESTD_HELM_BINARY", value_name = "FILE")]
    helm_binary: Option<PathBuf>,
    /// Mirrors, credentials and TLS for oci:// charts, in the format of k3s's registries.yaml
    #[arg(long, env = "MANIFESTD_REGISTRIES", value_name = "FILE")]
    registries: Option<PathBuf>,
    /// The most memory that one helm or kustomize process may use, such as 512Mi or 4Gi
    #[arg(long, env = "MANIFESTD_HELM_MEMORY", value_name = "SIZE", default_value = "2Gi", value_parser = memory)]
    helm_memory: u64,
    /// The most helm processes that run at once
    #[arg(long, env = "MANIFESTD_HELM_PROCESSES", value_name = "COUNT", default_value = "12")]
    #[arg(value_parser = clap::value_parser!(u16).range(2..))]
    helm_processes: u16,
}

impl ChartOptions {
    pub fn settings(&self) -> Settings {
        Settings {
            helm_binary: self.helm_binary.clone(),
            registries: self.registries.clone(),
            helm_memory: self.helm_memory,
            helm_processes: self.helm_processes.into(),
            ..Settings::default()
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LogLevel {
    Error,
    Warn,
    Info,
    Debug,
}

impl From<LogLevel> for LevelFilter {
    fn from(level: LogLevel) -> Self {
        match level {
            LogLevel::Error => Self::ERROR,
            LogLevel::Warn => Self::WARN,
            LogLevel::Info => Self::INFO,
            LogLevel::Debug => Self::DEBUG,
        }
    }
}

/// A bare number counts seconds.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
    let parsed = text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(text));
    parsed.map(|duration| duration.min(YEAR)).map_err(|_| "write it like 90s, 5m or 1h30m")
}

fn prune_delay(text: &str) -> Result<Duration, &'static str> {
    Some(duration(text)?).filter(|delay| *delay <= crate::runtime::LONGEST_WAIT).ok_or("it can be at most 5m")
}

/// As Kubernetes writes it, with or without a `B`.
fn memory(text: &str) -> Result<u64, &'static str> {
    let units = [("mi", 1 << 20), ("gi", 1 << 30), ("m", 1_000_000), ("g", 1_000_000_000)];
    let text = text.to_lowercase();
    let bytes = units.into_iter().find_map(|(unit, size)| {
        let number: f64 = text.strip_suffix('b').unwrap_or(&text).strip_suffix(unit)?.trim().parse().ok()?;
        number.is_finite().then_some((number * f64::from(size)) as u64)
    });
    match bytes.ok_or("write it like 512Mi or 4Gi")? {
        bytes if bytes < 256 << 20 => Err("helm needs at least 256Mi"),
        bytes => Ok(bytes.min(1 << 40)),
    }
}

/// `:9464` is every address, as in Go.
fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let full = match text.rsplit_once(':') {
        Some(("", port)) => format!("0.0.0.0:{port}"),
        Some(("localhost", port)) => format!("127.0.0.1:{port}"),
        _ => text.into(),
    };
    full.parse().map_err(|_| "write it like 127.0.0.1:9464, [::1]:9464 or :9464")
}

pub fn variable(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text
        .split_once('=')
        .filter(|(name, _)| is_name(name))
        .ok_or("write NAME=value, with a name of letters, digits, _, - and .")?;
    Ok((name.into(), value.into()))
}
