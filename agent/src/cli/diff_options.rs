//! The flags of `manifestd diff`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Args, ValueEnum, ValueHint};

use super::format::FormatOption;
use super::options::RunOptions;
use super::{Exit, Outcome};

/// The flags of `run` that also count with a daemon, and those that never do.
const SHARED: [&str; 4] = ["state_dir", "age_key_file", "vendor_dir", "var"];
const IDLE: [&str; 7] =
    ["once", "timeout", "node_name", "prune_delay", "job_image", "metrics_addr", "log_level"];

#[derive(Args)]
#[command(mut_args(arrange))]
pub struct DiffOptions {
    /// Files or folders
    #[arg(required_unless_present_any = ["tree", "vendor_dir", "var", "archives"], value_name = "PATH", value_hint = ValueHint::AnyPath)]
    pub(super) paths: Vec<PathBuf>,
    /// The whole new manifests directory, so that removed and moved files show too
    #[arg(long, conflicts_with = "paths", value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub(super) tree: Option<PathBuf>,
    /// Static archives or a bundle that would be copied into the static directory
    #[arg(long = "static", value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub(super) archives: Option<PathBuf>,
    /// Print one line an object
    #[arg(long, conflicts_with = "output")]
    pub(super) summary: bool,
    /// Do not shorten long differences
    #[arg(long, conflicts_with = "summary")]
    pub(super) full: bool,
    /// What makes it exit with 1
    #[arg(long, value_name = "WHAT", default_value = "changes")]
    pub(super) fail_on: FailOn,
    #[command(flatten)]
    pub(super) format: FormatOption,
    #[command(flatten, next_help_heading = "Without a daemon")]
    pub run: RunOptions,
    #[arg(skip)]
    pub typed: Typed,
}

/// What the command line itself says. A variable or the config file names what the daemon runs with, which is no change.
#[derive(Default)]
pub struct Typed {
    pub vendor_dirs: Vec<PathBuf>,
    pub vars: BTreeMap<String, String>,
}

impl Typed {
    pub fn of(all: &ArgMatches) -> Result<Self, Exit> {
        let mut typed = Self::default();
        let Some(given) = all.subcommand_matches("diff") else { return Ok(typed) };
        refuse_idle_flags(given)?;
        let is_typed = |id: &str| given.value_source(id) == Some(ValueSource::CommandLine);
        if is_typed("vendor_dir") {
            typed.vendor_dirs.extend(given.get_many::<PathBuf>("vendor_dir").into_iter().flatten().cloned());
        }
        if is_typed("var") {
            typed.vars.extend(given.get_many::<(String, String)>("var").into_iter().flatten().cloned());
        }
        if !["paths", "tree", "vendor_dir", "var", "archives"].into_iter().any(is_typed) {
            return Err(Exit::Misuse("name the files to compare, or pass --tree or --vendor-dir".into()));
        }
        Ok(typed)
    }
}

fn arrange(flag: Arg) -> Arg {
    match flag.get_id().as_str() {
        // A variable that is meant for the daemon must not do away with it.
        "kubeconfig" => flag.env(None).long_help(None).help("Ask this cluster, and no daemon"),
        "vendor_dir" => {
            flag.help_heading(None).long_help(None).help("A new release, in place of all vendor directories")
        }
        id if SHARED.contains(&id) => flag.help_heading(None),
        id if IDLE.contains(&id) => flag.hide(true),
        _ => flag,
    }
}

/// The daemon goes by its own settings, and would ignore these in silence.
fn refuse_idle_flags(given: &ArgMatches) -> Outcome {
    let is_given = |id: &str| given.value_source(id) == Some(ValueSource::CommandLine);
    let flags = RunOptions::augment_args(clap::Command::new("run"));
    let refusal = flags.get_arguments().find_map(|flag| match (flag.get_id().as_str(), flag.get_long()?) {
        (id, _) if !is_given(id) || SHARED.contains(&id) => None,
        (id, name) if IDLE.contains(&id) => Some(format!("diff has no use for --{name}")),
        (_, name) => (!is_given("kubeconfig"))
            .then(|| format!("the daemon goes by its own --{name}; leave it out, or pass --kubeconfig too")),
    });
    refusal.map_or(Ok(()), |why| Err(Exit::Misuse(why)))
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum FailOn {
    /// Any difference
    Changes,
    /// Only what would not apply
    Failures,
}
