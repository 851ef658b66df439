//! The commands and their arguments. The doc comments here are the `--help` text.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueHint};

use super::deploy_options::DeployOptions;
use super::diff_options::DiffOptions;
use super::format::{Format, FormatOption};
use super::options::{AgeKey, ChartOptions, Daemon, LayerOptions, RunOptions, Vars, duration};
use crate::settings::Settings;

pub const EXIT_STATUS: &str = "Exit status: 0 for success, 1 for a finding or a failure, 2 for misuse.";

/// Applies a directory of Kubernetes manifests and Helm charts, and keeps the cluster that way
#[derive(Parser)]
#[command(name = "manifestd", version, after_help = EXIT_STATUS, max_term_width = 110)]
pub struct Cli {
    /// YAML file whose keys are the flags of `run` [default: /etc/manifestd/config.yaml]
    #[arg(long, global = true, env = "MANIFESTD_CONFIG", value_name = "FILE", display_order = 100)]
    pub config: Option<PathBuf>,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Watch the manifests directory and keep the cluster matching it
    ///
    /// Flags win over MANIFESTD_* variables, and those over the config file. SIGHUP reads every manifest
    /// again. SIGTERM stops the agent and leaves the cluster as it is.
    Run(Box<RunOptions>),
    /// Show every addon and chart with its state, or one in detail
    ///
    /// Exits with 1 unless all is Ready. When the daemon is down, shows the last known state.
    Status {
        /// An addon's name, file or folder, a chart's name, addon/NAME or helmchart/NAMESPACE/NAME
        #[arg(value_parser = name)]
        name: Option<String>,
        /// Show only what needs attention
        #[arg(long)]
        failed: bool,
        /// Show the health of each workload now, and exit with 1 if one is not healthy
        #[arg(long, conflicts_with = "watch")]
        health: bool,
        /// Keep running, and print each change; with -o json, one item a line
        #[arg(short, long)]
        watch: bool,
        #[command(flatten)]
        client: ClientOptions,
    },
    /// Validate files without a cluster
    ///
    /// Errors and warnings go to stderr as file:line:column. Warnings alone exit with 0. With -o json, each
    /// object is printed as it was read, one a line, with secrets and chart values masked.
    Check(Box<CheckOptions>),
    /// Show what dropping these files would create, change, replace and prune
    ///
    /// The daemon asks the API server for a dry run, and renders charts. A draft stands for the addon with the
    /// same path or file name. Secrets are masked. Exits with 1 if there is a difference.
    /// With --kubeconfig it needs no daemon, and takes the flags of `run` in place of the daemon's settings.
    Diff(Box<DiffOptions>),
    /// Print the final objects of some files, with patches applied and charts rendered
    ///
    /// Needs no cluster. Hooks and crds/ are included, and secrets are masked. Exits with 1 if a file or chart had
    /// to be left out.
    Render(Box<RenderOptions>),
    /// Download the charts that some files name, for a node without a network
    ///
    /// A node with DIR as a static directory installs the unchanged files from there. Credentials come from the
    /// Secrets in the files, and from --registries. It is safe to interrupt and to repeat.
    Bundle(Box<BundleOptions>),
    /// Make a directory the site as one unit, and go back if it does not become healthy
    ///
    /// Checks the change, puts all of it in force at once, and copies it into the manifests directory. Nothing that it
    /// drops is deleted until all that it changed is Ready and healthy. The daemon runs that trial, so it outlasts this
    /// command. Exits with 0 once the trial has passed.
    Deploy {
        #[command(flatten)]
        options: DeployOptions,
        #[command(flatten)]
        client: ClientOptions,
    },
    /// Wait until the files, as they are on disk now, are Ready
    ///
    /// An addon includes its charts. Exits with 1 on a timeout, or as soon as waiting cannot help.
    Wait {
        /// Addons or charts, named as for `status` [default: all]
        #[arg(value_name = "NAME", value_parser = name)]
        names: Vec<String>,
        /// Also wait until their workloads are healthy now, and outwait any failure that can pass
        #[arg(long)]
        healthy: bool,
        /// Only the addons of the vendor layers and the server's, with their charts
        #[arg(long, requires = "healthy", conflicts_with = "names")]
        vendor: bool,
        #[command(flatten)]
        patience: Patience,
        #[command(flatten)]
        client: ClientOptions,
    },
    /// Pause an addon with its charts, or one chart, on all nodes and across restarts
    Suspend {
        #[command(flatten)]
        scope: Scope,
        /// Resume by itself after this long, such as 2h
        #[arg(long = "for", value_name = "TIME", value_parser = duration)]
        period: Option<Duration>,
        /// Shown in the status
        #[arg(long, value_name = "TEXT", value_parser = reason)]
        reason: Option<String>,
        #[command(flatten)]
        client: ClientOptions,
    },
    /// Continue with a suspended addon or chart, or end a rollback
    Resume {
        #[command(flatten)]
        scope: ResumeScope,
        #[command(flatten)]
        client: ClientOptions,
    },
    /// Retry an addon or chart now, and compare all its objects
    Reconcile {
        /// An addon or chart, named as for `status`
        #[arg(value_parser = name)]
        name: String,
        /// Make this node's copy of the file win over those of other nodes
        #[arg(long)]
        take: bool,
        #[command(flatten)]
        client: ClientOptions,
    },
    /// Delete what a removed file left behind, or what a hold keeps from being pruned
    ///
    /// Lists the objects and asks first. Protected kinds, and objects that someone else made, stay.
    Prune {
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
        #[command(flatten)]
        patience: Patience,
        #[command(flatten)]
        addon: TargetArgs,
    },
    /// List this node's revisions of the site, or the contents of one file that became Ready
    History {
        /// A file, named as for `status` [default: the whole site]
        #[arg(value_parser = name)]
        name: Option<String>,
        #[command(flatten)]
        client: ClientOptions,
    },
    /// Put an earlier content of a file, a folder or the site in force, on all nodes
    ///
    /// No file is written, no CRD is narrowed, and no protected kind deleted. A file's rollback lasts until it changes
    /// or `resume` names it, and the site's until the next `deploy` or `resume --site`. Exits with 1 if the earlier
    /// content does not become Ready.
    Rollback {
        #[command(flatten)]
        scope: RollbackScope,
        /// From `history`: a file's number, or a revision's ID or label [default: the last one that was Ready]
        #[arg(long, value_name = "ID")]
        to: Option<String>,
        #[command(flatten)]
        patience: Patience,
        #[command(flatten)]
        client: ClientOptions,
    },
    /// Tell what would break on this site under other files, another release or another Kubernetes
    ///
    /// Renders every chart with the site's values and patches, and changes nothing. Exits with 1 on a finding. What
    /// would be replaced or pruned is listed, and is no finding.
    Preflight(PreflightOptions),
    /// List each variable with its value and where it is set
    ///
    /// Asks the daemon. With paths it reads those files instead, with the flags given here. Secrets are masked. Exits
    /// with 1 if a variable clashes, or is used and not set.
    #[command(name = "vars", mut_arg("paths", |paths| paths.required_unless_present(clap::builder::Resettable::Reset)))]
    ListVars {
        #[command(flatten)]
        files: FileOptions,
        #[command(flatten)]
        client: ClientOptions,
    },
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man,
    /// The entry point of the job image
    #[command(hide = true)]
    JobEntry {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<String>,
    },
}

#[derive(Args)]
pub struct FileOptions {
    /// Files or folders; - is standard input
    #[arg(required_unless_present = "vendor_dir", value_name = "PATH", value_hint = ValueHint::AnyPath)]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    pub vars: Vars,
    #[command(flatten)]
    pub key: AgeKey,
    #[command(flatten)]
    pub layers: LayerOptions,
}

#[derive(Args)]
pub struct CheckOptions {
    /// Exit with 1 on a warning too
    #[arg(long)]
    pub strict: bool,
    /// With -o json, do not mask secrets
    #[arg(long)]
    pub show_secrets: bool,
    #[command(flatten)]
    pub files: FileOptions,
    #[command(flatten)]
    pub archives: ArchiveOptions,
    #[command(flatten)]
    pub format: FormatOption,
}

#[derive(Args)]
pub struct ArchiveOptions {
    /// Holds static archives or a bundle [default: /var/lib/manifestd/static]
    #[arg(long, env = "MANIFESTD_STATIC_DIR", value_name = "DIR", value_hint = ValueHint::DirPath)]
    static_dir: Option<PathBuf>,
    /// Download nothing, and fail for each chart that the static directories lack
    #[arg(long)]
    pub offline: bool,
}

impl ArchiveOptions {
    /// `settings`, with the static directories of all layers.
    pub fn apply(&self, layers: &LayerOptions, settings: Settings) -> Settings {
        let Settings { vendor_dirs, beside_dir, registries, .. } = layers.settings();
        Settings {
            registries: settings.registries.or(registries),
            static_dir: self.static_dir.clone().unwrap_or(settings.static_dir),
            vendor_dirs,
            beside_dir,
            ..settings
        }
    }
}

#[derive(Args)]
pub struct RenderOptions {
    #[command(flatten)]
    pub files: FileOptions,
    /// Print only the container images, one a line; needs no age key
    #[arg(long, conflicts_with = "output")]
    pub images: bool,
    /// Do not mask secrets
    #[arg(long)]
    pub show_secrets: bool,
    /// The Kubernetes version that templates see [default: the one that helm was built for]
    #[arg(long, value_name = "VERSION")]
    pub kube_version: Option<String>,
    /// APIs that templates see besides the built-in ones and the CRDs in the files, such as example.com/v1
    #[arg(long, value_name = "APIS", value_delimiter = ',')]
    pub api_versions: Vec<String>,
    #[command(flatten)]
    pub archives: ArchiveOptions,
    #[command(flatten)]
    charts: ChartOptions,
    #[command(flatten)]
    pub format: FormatOption,
}

impl RenderOptions {
    pub fn settings(&self) -> Settings {
        self.archives.apply(&self.files.layers, self.charts.settings())
    }
}

#[derive(Args)]
pub struct BundleOptions {
    #[command(flatten)]
    pub files: FileOptions,
    /// The folder to make or add to
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub into: PathBuf,
    #[command(flatten)]
    pub charts: ChartOptions,
    #[command(flatten)]
    pub format: FormatOption,
}

/// A path that begins with a dot is relative to where the command runs, which the daemon does not know.
fn name(text: &str) -> Result<String, String> {
    let path = Path::new(text);
    if !path.starts_with(".") && !path.starts_with("..") {
        return Ok(text.into());
    }
    // The file itself may be a link, or gone.
    let full = match path.parent().zip(path.file_name()) {
        Some((folder, file)) => folder.canonicalize().map(|folder| folder.join(file)),
        None => path.canonicalize(),
    };
    full.or_else(|_| std::path::absolute(path))
        .map(|it| it.to_string_lossy().into())
        .map_err(|it| it.to_string())
}

fn reason(text: &str) -> Result<String, String> {
    let limit = crate::suspension::LONGEST_REASON;
    if text.len() <= limit { Ok(text.into()) } else { Err(format!("keep it within {limit} bytes")) }
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct Scope {
    /// As for `status`
    #[arg(value_parser = name)]
    pub name: Option<String>,
    /// Every addon and chart, and the files that are yet to come
    #[arg(long)]
    all: bool,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct ResumeScope {
    /// As for `status`. This also ends the rollback of a file or folder
    #[arg(value_parser = name)]
    pub name: Option<String>,
    /// Everything that is suspended. This ends no rollback
    #[arg(long)]
    all: bool,
    /// End the rollback of the site, so that the directories count again
    #[arg(long)]
    pub site: bool,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct RollbackScope {
    /// A file or folder, named as for `status`
    #[arg(value_parser = name)]
    pub name: Option<String>,
    /// The whole site
    #[arg(long)]
    all: bool,
}

#[derive(Args)]
pub struct PreflightOptions {
    /// The whole new manifests directory. Only what it touches is checked, and only new findings count
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub tree: Option<PathBuf>,
    /// Static archives or a bundle that would be copied into the static directory
    #[arg(long = "static", value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub archives: Option<PathBuf>,
    /// A variable that the daemon would have besides its own, or in place of one; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = super::options::variable)]
    pub var: Vec<(String, String)>,
    /// The new release, in place of all the daemon's vendor directories; may be repeated
    // No variable or config key applies: those name the release that runs.
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub vendor_dir: Vec<PathBuf>,
    /// The new Kubernetes version, such as 1.34 [default: the cluster's]
    #[arg(long, value_name = "VERSION", value_parser = crate::preview::preflight::kube_version)]
    pub kube_version: Option<String>,
    /// Also tell what taking over helm-controller's charts would change
    #[arg(long)]
    pub adopt: bool,
    /// How long to wait, such as 90s or 10m
    #[arg(long, value_name = "TIME", default_value = "30m", value_parser = duration)]
    pub timeout: Duration,
    #[command(flatten)]
    pub client: ClientOptions,
}

#[derive(Args)]
pub struct TargetArgs {
    /// As for `status`
    #[arg(value_parser = name)]
    pub name: String,
    #[command(flatten)]
    pub client: ClientOptions,
}

#[derive(Args)]
pub struct ClientOptions {
    #[command(flatten)]
    daemon: Daemon,
    #[command(flatten)]
    format: FormatOption,
}

impl ClientOptions {
    pub fn state_dir(&self) -> &Path {
        &self.daemon.state_dir
    }

    pub fn format(&self) -> Format {
        self.format.output
    }
}

#[derive(Args)]
pub struct Patience {
    /// How long to wait, such as 90s or 10m
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = duration)]
    pub timeout: Duration,
}
