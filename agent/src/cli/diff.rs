//! `manifestd diff`: asks the daemon, or an agent of its own, what some drafts would do.

use std::path::Path;
use std::time::Duration;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use super::changes::{Detail, print_file, totals};
use super::client::{ClientError, ask};
use super::diff_options::{DiffOptions, FailOn};
use super::exit::interruptibly;
use super::format::Format;
use super::output::{say, say_json};
use super::{Exit, Outcome, files};
use crate::agent::observer;
use crate::control::{Reply, Request};
use crate::keyring::Keyring;
use crate::preview::{Action, Draft, FileDiff, Proposal, Tree};
use crate::site::source;

/// Charts have to be fetched and rendered.
const PATIENCE: Duration = Duration::from_secs(15 * 60);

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
