//! The commands and their arguments. The doc comments here are the `--help` text.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum, ValueHint};

use super::options::{RunOptions, Vars};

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
    /// Validate files without a cluster
    ///
    /// Errors and warnings go to stderr as file:line:column. Warnings alone exit with 0. With -o json, each
    /// object is printed as it was read, one a line.
    Check {
        /// Files or folders; - is standard input
        #[arg(required = true, value_name = "PATH", value_hint = ValueHint::AnyPath)]
        paths: Vec<PathBuf>,
        #[command(flatten)]
        vars: Vars,
        #[command(flatten)]
        format: FormatOption,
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
pub struct FormatOption {
    /// Text for people, or JSON for scripts
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    pub output: Format,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Text,
    Json,
}
