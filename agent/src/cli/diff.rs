//! `manifestd diff`: asks the daemon, or an agent of its own, what some drafts would do.

use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Args, ValueEnum, ValueHint};
use serde_json::json;

use super::args::{Format, FormatOption};
use super::changes::{Detail, print_file, totals};
use super::client::{ClientError, ask};
use super::options::RunOptions;
use super::output::{say, say_json};
use super::{Exit, Outcome, files, interruptibly};
use crate::agent::observer;
use crate::control::{Reply, Request};
use crate::keyring::Keyring;
use crate::preview::{Action, Draft, FileDiff, Proposal, Tree};
use crate::site::source;

/// Charts have to be fetched and rendered.
const PATIENCE: Duration = Duration::from_secs(15 * 60);
/// The flags of `run` that also count with a daemon, and those that never do.
const SHARED: [&str; 2] = ["state_dir", "age_key_file"];
const IDLE: [&str; 7] =
    ["once", "timeout", "node_name", "prune_delay", "job_image", "metrics_addr", "log_level"];

#[derive(Args)]
#[command(mut_args(arrange))]
pub struct DiffOptions {
    /// Files or folders
    #[arg(required_unless_present = "tree", value_name = "PATH", value_hint = ValueHint::AnyPath)]
    paths: Vec<PathBuf>,
    /// The whole new manifests directory, so that removed and moved files show too
    #[arg(long, conflicts_with = "paths", value_name = "DIR", value_hint = ValueHint::DirPath)]
    tree: Option<PathBuf>,
    /// Print one line an object
    #[arg(long, conflicts_with = "output")]
    summary: bool,
    /// Do not shorten long differences
    #[arg(long, conflicts_with = "summary")]
    full: bool,
    /// What makes it exit with 1
    #[arg(long, value_name = "WHAT", default_value = "changes")]
    fail_on: FailOn,
    #[command(flatten)]
    format: FormatOption,
    #[command(flatten, next_help_heading = "Without a daemon")]
    pub run: RunOptions,
}

fn arrange(flag: Arg) -> Arg {
    match flag.get_id().as_str() {
        // A variable that is meant for the daemon must not do away with it.
        "kubeconfig" => flag.env(None).long_help(None).help("Ask this cluster, and no daemon"),
        id if SHARED.contains(&id) => flag.help_heading(None),
        id if IDLE.contains(&id) => flag.hide(true),
        _ => flag,
    }
}

/// The daemon goes by its own settings, and would ignore these in silence.
pub fn refuse_idle_flags(all: &ArgMatches) -> Outcome {
    let Some(given) = all.subcommand_matches("diff") else { return Ok(()) };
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
enum FailOn {
    /// Any difference
    Changes,
    /// Only what would not apply
    Failures,
}

pub fn diff(options: &DiffOptions) -> Outcome {
    let ((mut proposal, mut diffs), settings) = (read(options)?, options.run.settings());
    if let Some(kubeconfig) = options.run.kubeconfig() {
        kubeconfig.metadata().map_err(|error| Exit::Misuse(format!("{}: {error}", kubeconfig.display())))?;
        diffs
            .extend(interruptibly(async { observer::diff(settings, proposal).await.map_err(Exit::Failed) })?);
    } else {
        proposal.keys = settings.age_key_file.as_deref().map(|file| Keyring::new(Some(file)).text());
        let Reply::Diff(answered) = ask(&settings.state_dir, &Request::Diff(proposal), PATIENCE)? else {
            return Err(ClientError::Garbled.into());
        };
        diffs.extend(answered);
    }
    match options.format.output {
        Format::Json => say_json(&json!({"files": diffs})),
        Format::Text => print(&diffs, options),
    }
    let counts = |action| action == Action::Fail || options.fail_on == FailOn::Changes;
    let is_finding =
        |diff: &FileDiff| diff.error.is_some() || diff.changes.iter().any(|it| counts(it.action));
    if diffs.iter().any(is_finding) { Err(Exit::Finding) } else { Ok(()) }
}

/// With what there is to say of the files that cannot be read.
fn read(options: &DiffOptions) -> Result<(Proposal, Vec<FileDiff>), Exit> {
    if let Some(other) = options.tree.as_ref().filter(|tree| !tree.is_dir()) {
        return Err(Exit::Misuse(format!("{} is no folder, which --tree takes", other.display())));
    }
    let inputs = files::expand(&[&options.paths[..], options.tree.as_slice()].concat())?;
    let names = inputs.iter().map(|input| input.name.as_str().into()).collect();
    let tree = options.tree.as_ref().map(|tree| Tree { directory: source::snapshot(tree).0, names });
    let (mut drafts, mut unread) = (Vec::new(), Vec::new());
    for input in inputs {
        match input.bytes() {
            Ok(bytes) => drafts.push(Draft {
                path: absolute(&input.path),
                name: input.name,
                content: STANDARD.encode(bytes),
            }),
            Err(error) => {
                unread.push(FileDiff { file: input.name, error: Some(error), ..FileDiff::default() })
            }
        }
    }
    Ok((Proposal { drafts, tree, ..Proposal::default() }, unread))
}

fn print(diffs: &[FileDiff], options: &DiffOptions) {
    let detail = match options {
        DiffOptions { summary: true, .. } => Detail::Summary,
        DiffOptions { full: true, .. } => Detail::Full,
        _ => Detail::Usual,
    };
    let differs = |diff: &FileDiff| diff.error.is_some() || !diff.changes.is_empty();
    let shows_patches = detail != Detail::Summary && diffs.iter().any(differs);
    let is_shown =
        |it: &&FileDiff| differs(it) || it.from.is_some() || (shows_patches && !it.patches.is_empty());
    diffs.iter().filter(is_shown).for_each(|diff| print_file(diff, detail));
    say(totals(diffs));
}

/// The file itself may be a link, and its own name is what counts.
fn absolute(path: &Path) -> String {
    let folder = std::path::absolute(path).ok().and_then(|path| path.parent()?.canonicalize().ok());
    folder.unwrap_or_default().join(path.file_name().unwrap_or_default()).to_string_lossy().into()
}
