//! `manifestd diff`: asks the daemon, or an agent of its own, what some drafts would do.

use std::path::Path;
use std::time::Duration;

use serde_json::json;

use super::changes::{Detail, print_file, totals};
use super::client::{self, ClientError};
use super::diff_options::{DiffOptions, FailOn, Typed};
use super::exit::interruptibly;
use super::format::Format;
use super::output::{say, say_json};
use super::proposal::{self, Proposed};
use super::{Exit, Outcome};
use crate::agent::observer;
use crate::control::{Reply, Request};
use crate::keyring::Keyring;
use crate::preview::{Action, FileDiff, Proposal};
use crate::settings::Settings;

/// Charts have to be fetched and rendered.
const PATIENCE: Duration = Duration::from_secs(15 * 60);

pub fn diff(options: &DiffOptions) -> Outcome {
    let settings = options.run.settings();
    let proposed = Proposed {
        paths: &options.paths,
        tree: options.tree.as_deref(),
        archives: options.archives.as_deref(),
        ..Proposed::default()
    };
    let diffs = if let Some(kubeconfig) = options.run.kubeconfig() {
        kubeconfig.metadata().map_err(|error| Exit::Misuse(format!("{}: {error}", kubeconfig.display())))?;
        without_daemon(options, settings, proposal::read(&proposed)?)?
    } else {
        let Typed { vendor_dirs, vars } = &options.typed;
        let mut proposal = proposal::read(&Proposed { vendor_dirs, vars: vars.clone(), ..proposed })?;
        proposal.keys = settings.age_key_file.as_deref().map(|file| Keyring::new(Some(file)).text());
        ask(&settings.state_dir, proposal)?
    };
    let detail = match options {
        DiffOptions { summary: true, .. } => Detail::Summary,
        DiffOptions { full: true, .. } => Detail::Full,
        _ => Detail::Usual,
    };
    match options.format.output {
        Format::Json => say_json(&json!({"files": diffs})),
        Format::Text => print(&diffs, detail),
    }
    let counts = |action| action == Action::Fail || options.fail_on == FailOn::Changes;
    let is_finding =
        |diff: &FileDiff| diff.error.is_some() || diff.changes.iter().any(|it| counts(it.action));
    if diffs.iter().any(is_finding) { Err(Exit::Finding) } else { Ok(()) }
}

/// Asks the daemon.
pub fn ask(state_dir: &Path, mut proposal: Proposal) -> Result<Vec<FileDiff>, Exit> {
    let mut diffs = take_unreadable(&mut proposal);
    let request = if proposal.changes_settings() || !proposal.releases.is_empty() {
        Request::DiffChange(proposal)
    } else {
        Request::Diff(proposal)
    };
    let Reply::Diff(answered) = client::ask(state_dir, &request, PATIENCE)? else {
        return Err(ClientError::Garbled.into());
    };
    diffs.extend(answered);
    Ok(diffs)
}

fn without_daemon(
    options: &DiffOptions,
    settings: Settings,
    mut proposal: Proposal,
) -> Result<Vec<FileDiff>, Exit> {
    let typed = &options.typed.vendor_dirs;
    if let Some(absent) =
        typed.iter().find(|dir| !dir.join("manifests").is_dir() && !dir.join("static").is_dir())
    {
        let way_out = "a --vendor-dir holds the folders manifests and static";
        return Err(Exit::Misuse(format!("{} has no manifests; {way_out}", absent.display())));
    }
    // The config file's are compared only with a whole tree. Otherwise they lack the Patches in files that are not given.
    let is_named = !options.run.layers.vendor_dir.is_empty();
    proposal.has_new_vendors = !typed.is_empty() || (is_named && proposal.tree.is_some());
    let mut diffs = take_unreadable(&mut proposal);
    diffs.extend(interruptibly(async { observer::diff(settings, proposal).await.map_err(Exit::Failed) })?);
    Ok(diffs)
}

/// What there is to say of the files that cannot be read.
fn take_unreadable(proposal: &mut Proposal) -> Vec<FileDiff> {
    let unreadable = std::mem::take(&mut proposal.unreadable).into_iter();
    unreadable.map(|(file, error)| FileDiff { file, error: Some(error), ..FileDiff::default() }).collect()
}

pub fn print(diffs: &[FileDiff], detail: Detail) {
    let differs = |diff: &FileDiff| diff.error.is_some() || !diff.changes.is_empty();
    let shows_patches = detail != Detail::Summary && diffs.iter().any(differs);
    let is_shown =
        |it: &&FileDiff| differs(it) || it.from.is_some() || (shows_patches && !it.patches.is_empty());
    diffs.iter().filter(is_shown).for_each(|diff| print_file(diff, detail));
    say(totals(diffs));
}
