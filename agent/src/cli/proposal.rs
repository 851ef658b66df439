//! Reads the change that `diff`, `preflight` and `deploy` ask about. The service may not see these files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;

use super::{Exit, files};
use crate::preview::shipped::Shipment;
use crate::preview::{Draft, Proposal, Tree};
use crate::site::source::{self, Content};

/// As the command line names it.
#[derive(Default)]
pub struct Proposed<'a> {
    /// Files or folders to drop in.
    pub paths: &'a [PathBuf],
    /// The whole new manifests directory.
    pub tree: Option<&'a Path>,
    /// In place of all vendor layers.
    pub vendor_dirs: &'a [PathBuf],
    /// A folder to lay over the static directory.
    pub archives: Option<&'a Path>,
    pub vars: BTreeMap<String, String>,
}

pub fn read(proposed: &Proposed<'_>) -> Result<Proposal, Exit> {
    for (flag, folder) in [("--tree", proposed.tree), ("--static", proposed.archives)] {
        if let Some(other) = folder.filter(|folder| !folder.is_dir()) {
            return Err(Exit::Misuse(format!("{} is no folder, which {flag} takes", other.display())));
        }
    }
    let mut shipment = Shipment::default();
    let mut proposal = Proposal { vars: proposed.vars.clone(), ..Proposal::default() };
    proposal.releases = shipment.releases(proposed.vendor_dirs).map_err(Exit::Misuse)?;
    if let Some(folder) = proposed.archives {
        proposal.archives = shipment.archives(folder).map_err(Exit::Misuse)?;
    }
    let mut inputs = files::expand(proposed.paths)?;
    if let Some(tree) = proposed.tree {
        inputs.extend(files::list(tree)?);
        let mut names: BTreeSet<_> = inputs.iter().map(|input| input.name.as_str().into()).collect();
        let (directory, contents) = source::snapshot(tree);
        // A skipped file is not applied, but what it declares is not pruned from other files.
        if !directory.skips.is_empty() {
            for (path, content) in contents.filter(|(path, _)| directory.skipped_by(path).is_some()) {
                if let Content::Whole { bytes, .. } = content {
                    let draft = Draft {
                        path: String::new(),
                        name: path.to_string(),
                        content: STANDARD.encode(bytes),
                    };
                    proposal.drafts.push(draft);
                    names.insert(path);
                }
            }
        }
        proposal.tree = Some(Tree { directory, names });
    }
    for input in inputs {
        match input.bytes() {
            Ok(bytes) => {
                // In a tree, its name is its place.
                let path = if proposed.tree.is_some() { String::new() } else { absolute(&input.path) };
                proposal.drafts.push(Draft { path, name: input.name, content: STANDARD.encode(bytes) });
            }
            Err(error) => drop(proposal.unreadable.insert(input.name, error)),
        }
    }
    Ok(proposal)
}

/// The file itself may be a link, and its own name is what counts.
fn absolute(path: &Path) -> String {
    let folder = std::path::absolute(path).ok().and_then(|path| path.parent()?.canonicalize().ok());
    folder.unwrap_or_default().join(path.file_name().unwrap_or_default()).to_string_lossy().into()
}
