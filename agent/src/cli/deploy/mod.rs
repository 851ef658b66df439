//! `manifestd deploy`: checks a directory, has the daemon put it in force, copies it in, and follows its trial.
//!
//! The daemon has the whole revision before the first file is copied. So a kill never leaves a mix in force.

mod copy;
mod tree;

use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::fcntl::{Flock, FlockArg};
use serde::Serialize;

use self::tree::{Tree, bring_archives, stage_archives};
use super::args::ClientOptions;
use super::changes::Detail;
use super::client::{ClientError, ask};
use super::deploy_options::DeployOptions;
use super::format::Format;
use super::output::{remark, say, say_json};
use super::proposal::{self, Proposed};
use super::wait::{Followed, follow};
use super::{Exit, Outcome, diff, preflight, status};
use crate::addon::{DeployPhase, DeployTerms};
use crate::control::{DeployOrder, Overview, Reply, Request};
use crate::preview::Proposal;
use crate::preview::preflight::{Finding, Preflight, Question};
use crate::site::source::snapshot;
use crate::status::Report;
use crate::text::{count, printable};

const PATIENCE: Duration = Duration::from_secs(120);
const STARTING: Duration = Duration::from_secs(10);
const CHECKING: Duration = Duration::from_secs(30 * 60);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
enum Verdict {
    Deployed,
    Unchanged,
    /// The checks found something, or it could not begin. Nothing was changed.
    Refused,
    RolledBack,
    /// The trial failed, and the revision stays.
    Failed,
    /// The command has stopped waiting, and the daemon goes on.
    OnTrial,
    /// The daemon has not answered, so the old site or the new is in force.
    Unknown,
}

/// The output with `-o json`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Account {
    result: Verdict,
    /// The last line of the text.
    message: String,
    revision: Option<String>,
    label: Option<String>,
    in_force: Option<String>,
    findings: Vec<Finding>,
    /// The addons and charts that the deploy changed.
    items: Vec<Arc<Report>>,
}

pub fn deploy(options: &DeployOptions, client: &ClientOptions) -> Outcome {
    let mut account = Account {
        result: Verdict::Refused,
        message: String::new(),
        revision: None,
        label: options.label.clone(),
        in_force: None,
        findings: Vec::new(),
        items: Vec::new(),
    };
    let outcome = carry_out(options, client, &mut account);
    if let Err(Exit::Failed(message) | Exit::Misuse(message)) = &outcome
        && client.format() == Format::Json
    {
        account.message.clone_from(message);
        say_json(&account);
    }
    outcome
}

/// Keeps `account` true at each step. Prints it, unless it ends with a message.
fn carry_out(options: &DeployOptions, client: &ClientOptions, account: &mut Account) -> Outcome {
    let state_dir = client.state_dir();
    let is_text = client.format() == Format::Text;
    let tree = Tree::read(&options.site).map_err(unchanged)?;
    let Reply::Directories { manifests, archives } = ask_directories(state_dir)? else {
        return Err(ClientError::Garbled.into());
    };
    refuse_if_nested(&options.site, &manifests)?;
    if options.dry_run {
        return dry_run(options, client, &manifests);
    }
    let turn = take_turn(state_dir)?;
    let answer = check(options, state_dir, &manifests)?;
    if is_text && !(answer.findings.is_empty() && answer.replaced.is_empty() && answer.pruned.is_empty()) {
        preflight::print(&answer);
    }
    account.message = format!(
        "not deployed: the checks have {}, and nothing was changed; mend that, or pass --force",
        count(answer.findings.len(), "finding")
    );
    account.findings = answer.findings;
    if account.findings.is_empty() || options.force {
        let revision = put_in_force(options, tree, state_dir, (&manifests, &archives), account)?;
        drop(turn);
        // The daemon bounds the trial, and what follows it.
        let limit = options.timeout.saturating_add(PATIENCE).saturating_mul(2);
        let request = Request::AwaitDeploy { revision: revision.clone() };
        match follow(state_dir, &request, limit) {
            Ok(Followed { status, timed_out: false }) => account.conclude(status),
            Ok(_) | Err(ClientError::Down(_) | ClientError::Gone | ClientError::Late) => {
                account.message = format!(
                    "revision {revision} has no outcome yet; its trial goes on whenever the daemon runs, and \
                     `manifestd status` shows it"
                );
            }
            Err(error) => return Err(error.into()),
        }
    }
    if is_text {
        let attention = account.items.iter().filter(|report| status::needs_attention(report));
        status::overview(&attention.cloned().collect::<Vec<_>>());
        say(printable(&account.message));
    } else {
        say_json(&account);
    }
    if matches!(account.result, Verdict::Deployed | Verdict::Unchanged) { Ok(()) } else { Err(Exit::Finding) }
}

/// A daemon that is starting is waited for.
fn ask_directories(state_dir: &Path) -> Result<Reply, ClientError> {
    let deadline = Instant::now() + STARTING;
    loop {
        match ask(state_dir, &Request::Directories, PATIENCE) {
            Err(ClientError::Down(_)) if Instant::now() < deadline => std::thread::sleep(STARTING / 100),
            reply => return reply,
        }
    }
}

fn unchanged(cause: String) -> Exit {
    Exit::Failed(format!("not deployed: {cause}. Nothing was changed"))
}

fn proposal(options: &DeployOptions, manifests: &Path) -> Result<Proposal, Exit> {
    let proposed =
        Proposed { tree: Some(&options.site), archives: options.archives.as_deref(), ..Proposed::default() };
    let mut proposal = Proposal { prunes_removed: options.prune, ..proposal::read(&proposed)? };
    if let Some(tree) = &mut proposal.tree {
        // The node's own marks stay.
        tree.directory.skips.extend(snapshot(manifests).0.skips);
    }
    Ok(proposal)
}

fn check(options: &DeployOptions, state_dir: &Path, manifests: &Path) -> Result<Preflight, Exit> {
    preflight::ask(state_dir, Question::about(proposal(options, manifests)?), CHECKING)
}

fn dry_run(options: &DeployOptions, client: &ClientOptions, manifests: &Path) -> Outcome {
    let answer = check(options, client.state_dir(), manifests)?;
    let diffs = diff::ask(client.state_dir(), proposal(options, manifests)?)?;
    let is_refused = !answer.findings.is_empty() && !options.force;
    let message = match is_refused {
        true => format!("dry run: the deploy would stop at {}", count(answer.findings.len(), "finding")),
        false => "dry run: the deploy would go ahead; nothing was changed".into(),
    };
    if client.format() == Format::Json {
        let findings = &answer.findings;
        say_json(
            &serde_json::json!({"result": "DryRun", "message": message, "findings": findings, "diff": diffs}),
        );
    } else {
        diff::print(&diffs, Detail::Usual);
        preflight::print(&answer);
        say(message);
    }
    if is_refused { Err(Exit::Finding) } else { Ok(()) }
}

/// Returns the revision, which is on trial then.
fn put_in_force(
    options: &DeployOptions,
    tree: Tree,
    state_dir: &Path,
    (manifests_dir, static_dir): (&Path, &Path),
    account: &mut Account,
) -> Result<String, Exit> {
    let manifests = tree.stage_into(manifests_dir).map_err(unchanged)?;
    let archives = options.archives.as_ref().map(|from| stage_archives(from, static_dir));
    let mut archives = archives.transpose().map_err(unchanged)?;
    let brought = archives.as_mut().map(|copy| bring_archives(copy, static_dir));
    let order = DeployOrder {
        files: tree.files,
        skips: tree.directory.skips,
        archives: brought.transpose().map_err(unchanged)?.unwrap_or_default(),
        terms: DeployTerms {
            label: options.label.clone(),
            timeout: options.timeout,
            prunes: options.prune,
            rolls_back: !options.no_rollback,
        },
        is_forced: options.force,
    };
    let (revision, files) = match ask(state_dir, &Request::Deploy(order), PATIENCE) {
        Ok(Reply::OnTrial { revision, files }) => (revision, files),
        Err(ClientError::Refused(cause)) => return Err(unchanged(cause)),
        other => {
            account.result = Verdict::Unknown;
            let error = other.err().unwrap_or(ClientError::Garbled);
            let advice =
                "Either the old site or the new is in force, and no manifest was copied; run this again";
            return Err(Exit::Failed(format!("{error}. {advice}")));
        }
    };
    account.result = Verdict::OnTrial;
    account.revision = Some(revision.clone());
    if files > 0 {
        remark(format_args!("revision {revision} is on trial, with {}", count(files, "changed file")));
    }
    for copy in archives.into_iter().chain([manifests]) {
        copy.finish().map_err(|cause| {
            Exit::Failed(format!(
                "{cause}. Revision {revision} is on trial all the same; mend that, and run this again"
            ))
        })?;
    }
    Ok(revision)
}

fn refuse_if_nested(site: &Path, manifests: &Path) -> Outcome {
    let (Ok(site), Ok(manifests)) = (site.canonicalize(), manifests.canonicalize()) else { return Ok(()) };
    if site.starts_with(&manifests) || manifests.starts_with(&site) {
        return Err(Exit::Misuse(format!(
            "{} overlaps the manifests directory {}, whose files are in force as soon as they are there; keep the \
             site in a folder of its own",
            site.display(),
            manifests.display()
        )));
    }
    Ok(())
}

/// Keeps a second command from copying at the same time.
fn take_turn(state_dir: &Path) -> Result<Flock<File>, Exit> {
    let path = state_dir.join("deploy.lock");
    let file = File::open(&path).or_else(|_| File::create(&path));
    let file = file.map_err(|error| unchanged(format!("cannot open {}: {error}", path.display())))?;
    Flock::lock(file, FlockArg::LockExclusiveNonblock).or_else(|(file, _)| {
        remark("waiting for another deploy to finish copying");
        Flock::lock(file, FlockArg::LockExclusive)
            .map_err(|(_, error)| unchanged(format!("cannot lock {}: {error}", path.display())))
    })
}

impl Account {
    fn conclude(&mut self, status: Overview) {
        let is_ready = status.is_ready();
        let (Some(deploy), Some(site)) = (status.deploy, status.site) else { return };
        let name = |revision: &str, label: &Option<String>| match label {
            Some(label) => format!("revision {revision} ({label})"),
            None => format!("revision {revision}"),
        };
        let new = name(&deploy.revision, &deploy.label);
        let cause = deploy.cause;
        (self.result, self.message) = match deploy.phase {
            DeployPhase::Passed if deploy.files == 0 => {
                (Verdict::Unchanged, format!("unchanged: {new} is in force already"))
            }
            DeployPhase::Passed => {
                let files = count(deploy.files, "changed file");
                (Verdict::Deployed, format!("deployed: {new} has passed its trial, with {files}"))
            }
            DeployPhase::RolledBack => {
                let old = name(&site.revision, &site.label);
                let state = if is_ready { "" } else { ", which is not Ready yet" };
                (Verdict::RolledBack, format!("rolled back to {old}{state}: {new} failed its trial: {cause}"))
            }
            DeployPhase::Failed => (Verdict::Failed, format!("failed: {new} stays in force: {cause}")),
            DeployPhase::Starting | DeployPhase::OnTrial => {
                (Verdict::OnTrial, format!("{new} is on trial again"))
            }
        };
        self.in_force = Some(site.revision);
        self.items = status.items;
    }
}
