//! Puts a pass's outcome into words: for the status, the log and events.

use tracing::{info, warn};

use super::record::status::{AddonStatus, Outcome, summarize};
use super::state::draft::Draft;
use super::state::view::View;
use crate::cluster::Event;
use crate::manifest::RelPath;
use crate::nodes::Liveness;
use crate::nodes::arbiter::Role;
use crate::nodes::copies::{NodeCopy, Stance};
use crate::objects::prune::Pruning;
use crate::runtime::{Note, StatusReason};
use crate::site::desired::{Condition, File};
use crate::site::source::LayerId;
use crate::status::{Metrics, Report, State};
use crate::text::count;

pub fn add_pruning(outcome: &mut Outcome, pruning: Pruning) {
    let when = pruning.when();
    let Pruning { notes, failures, is_due, is_awaiting, .. } = pruning;
    outcome.busy = is_due || is_awaiting || !failures.is_empty();
    if outcome.state == State::Ready && !failures.is_empty() {
        (outcome.state, outcome.reason, outcome.message) =
            (State::Failed, StatusReason::PruneFailed, summarize(&failures));
        outcome.problems = failures;
    } else {
        outcome.notes.extend(failures);
    }
    if matches!(outcome.state, State::Ready | State::NoFile) && is_due {
        outcome.reason = StatusReason::Pruning;
        if outcome.state == State::Ready {
            outcome.state = State::Pending;
        }
        outcome.message += &format!("; what it dropped goes {when}");
    }
    outcome.notes.extend(notes);
}

/// With k3s's event reason.
fn file_fault(path: &RelPath, condition: &Condition) -> Option<Outcome> {
    match condition {
        Condition::Broken(error) => {
            Some(Outcome::failed_for_good(StatusReason::ParseManifestFailed, format!("{path}: {error}")))
        }
        Condition::Unreadable(cause) => {
            Some(Outcome::failed_for_good(StatusReason::ReadManifestFailed, format!("{path} {cause}")))
        }
        Condition::Dangling(cause) => Some(Outcome::new(
            State::NoFile,
            StatusReason::DanglingLink,
            format!("{path} {cause}. Until then nothing is pruned"),
        )),
        Condition::Held(why) => {
            Some(Outcome::failed_for_good(StatusReason::PatchLapses, format!("{path} is held, as {why}")))
        }
        Condition::Uncommitted(why) => Some(Outcome::new(
            State::Pending,
            StatusReason::Applying,
            format!("{path} waits until the directory is quiet, or for `manifestd wait`: {why}"),
        )),
        Condition::Good | Condition::Empty | Condition::Unfinished => None,
    }
}

pub fn of_broken_file(view: &View) -> Option<Outcome> {
    file_fault(&view.path, view.condition()?)
}

/// Logs what is wrong with a file.
pub fn log_findings(addon: &str, path: &RelPath, file: &File, metrics: &Metrics) {
    if let Some(fault) = file_fault(path, &file.condition).filter(|fault| fault.state == State::Failed) {
        metrics.apply_failures.inc();
        warn!(addon, file = %path, "{}", fault.message);
    }
    let good = file.revision.iter().filter(|_| file.condition == Condition::Good);
    for warning in good.flat_map(|revision| &revision.original.warnings).take(10) {
        warn!(addon, file = %path, "{path}: {warning}");
    }
}

/// The outcome for a node that does not act. No role means that the addon is suspended.
pub fn standing_by(role: Option<&Role>, draft: &Draft<'_>, view: &View) -> Outcome {
    let name = view.command_name();
    let path = &view.path;
    let me = draft.here.name();
    let driver = draft.ledger.copies.driver.as_deref().unwrap_or("none");
    match role {
        None => suspended(draft, view),
        Some(Role::Skipped) => {
            let mark = view.layout.skipped_by(path).unwrap_or_default();
            Outcome::new(
                State::Skipped,
                StatusReason::Skipped,
                format!("skipped by {mark}.skip; its objects are left as they are"),
            )
        }
        Some(Role::Apply | Role::Follow) => of_broken_file(view).unwrap_or_else(|| {
            Outcome::new(
                State::Pending,
                StatusReason::Applying,
                format!("node {driver} applies the same content"),
            )
        }),
        Some(Role::Superseded) if draft.ledger.copies.is_bidding(me) => of_broken_file(view).unwrap_or_else(|| {
            let message = format!(
                "{path} has changed and differs from the copy in force, so it applies once the directory is quiet, \
                 or at `manifestd wait`"
            );
            Outcome::new(State::Pending, StatusReason::Applying, message)
        }),
        Some(Role::Superseded) => of_broken_file(view).unwrap_or_else(|| {
            let copies = &draft.ledger.copies;
            let holders =
                copies.nodes.iter().filter(|(_, copy)| copies.holds_winner(copy)).map(|(node, _)| node);
            let holders = Some(crate::text::some_of(holders, 5)).filter(|nodes| !nodes.is_empty());
            let winner = holders
                .map_or("a later one that has since been removed".into(), |nodes| format!("that on {nodes}"));
            let advice = format!("make the files equal, or run `manifestd reconcile --take {name}`");
            let message = format!("the copy on node {me} is superseded by {winner}; {advice}");
            Outcome::new(State::Superseded, StatusReason::Superseded, message)
        }),
        Some(Role::Outvoted(node)) if view.is_wanted_back(&draft.ledger, me) => {
            let message = format!(
                "this node's server no longer skips {path}; it goes back once {path}.skip is gone on node {node} too"
            );
            Outcome::new(State::NoFile, StatusReason::NoFile, message)
        }
        Some(Role::Outvoted(node)) => retired(view, &format!("; it stays while node {node} wants it")),
        Some(Role::Bystander) if !draft.ledger.copies.nodes.is_empty() => {
            retired(view, &format!("; this node never had it, and node {driver} is in charge"))
        }
        Some(Role::Keep | Role::Remove | Role::Bystander) => retired(view, ""),
    }
}

fn suspended(draft: &Draft<'_>, view: &View) -> Outcome {
    let copies = &draft.ledger.copies;
    let own = |terms| format!("{terms}; continue with `manifestd resume {}`", view.command_name());
    let message = draft.saved.suspended.as_ref().map(own).or_else(|| draft.here.global_suspend.message());
    let recorded = copies.nodes.get(draft.here.name()).and_then(|copy| copy.checksum.as_ref());
    let present = view.file.as_ref().and_then(|file| file.revision.as_ref()).map(|it| &it.checksum);
    let is_edited =
        view.has_file() && (present != recorded.or(copies.winner.as_ref()) || of_broken_file(view).is_some());
    let mut notes = Vec::from_iter(is_edited.then(|| Note::unapplied_change(&view.path)));
    if view.is_wanted_back(&draft.ledger, draft.here.name()) {
        notes.push(Note::new(&view.path, "goes back to the server once it is resumed"));
    }
    Outcome {
        notes,
        ..Outcome::new(State::Suspended, StatusReason::Suspended, message.unwrap_or("suspended".into()))
    }
}

/// The outcome for the node in charge of an addon that is disabled or has no file.
pub fn retiring(role: &Role, draft: &Draft<'_>, view: &View) -> Outcome {
    let name = view.command_name();
    let left = count(draft.ledger.objects.0.len(), "object");
    let doubt = draft.ledger.copies.nodes.get(draft.here.name()).and_then(|copy| copy.doubt.as_ref());
    let is_servers = view.layer(&draft.ledger, draft.here.name()) == LayerId::Server;
    let rest = match (role, doubt) {
        (Role::Keep, Some(doubt)) => {
            format!("; {left} kept, as {doubt}; delete with `manifestd prune {name}`")
        }
        (Role::Keep, None) if is_servers => format!(
            "; the server has turned it off, and removes nothing that the agent has taken; {left} kept; remove \
             the Patches on it, and delete with `manifestd prune {name}`"
        ),
        (Role::Keep, None) => format!("; {left} kept; delete with `manifestd prune {name}`"),
        _ if draft.ledger.objects.0.is_empty() => String::new(),
        _ => format!("; {left} left"),
    };
    retired(view, &rest)
}

fn retired(view: &View, rest: &str) -> Outcome {
    match (&view.disabled_by, &view.file) {
        (Some(entry), _) => Outcome::new(
            State::Disabled,
            StatusReason::Disabled,
            format!("disabled by --disable {entry}{rest}"),
        ),
        (None, Some(_)) => {
            Outcome::new(State::NoFile, StatusReason::NoFile, format!("{} is empty{rest}", view.path))
        }
        (None, None)
            if let Some(build) = view.layout.0.iter().rev().find_map(|(_, it)| it.build_of(&view.path)) =>
        {
            let message = format!("{} is now part of the kustomization {build}{rest}", view.path);
            Outcome::new(State::NoFile, StatusReason::NoFile, message)
        }
        (None, None) => {
            Outcome::new(State::NoFile, StatusReason::NoFile, format!("there is no file {}{rest}", view.path))
        }
    }
}

/// The live nodes whose copy is not the one in force.
pub fn dissent(draft: &Draft<'_>) -> Vec<Note> {
    let me = draft.here.name();
    let copies = &draft.ledger.copies;
    let others = copies
        .nodes
        .iter()
        .filter(|(node, _)| *node != me && draft.here.peers.liveness(node) != Liveness::Gone);
    let note = |(node, copy): (&String, &NodeCopy)| {
        let object = format!("Node {node}");
        // Or every restart would write a note on a node that is long gone, and take it back.
        if draft.here.peers.is_undecided(node) {
            return draft.saved.status.notes.iter().find(|note| note.object == object).cloned();
        }
        let message = match copy.stance {
            Stance::Wanted if copy.broken => "its copy of the file is broken",
            Stance::Wanted if copies.holds_winner(copy) => return None,
            Stance::Wanted if copy.bid.is_some() => {
                "its copy of the file has changed, and wins when it commits"
            }
            Stance::Wanted => "its copy of the file differs, and is superseded",
            Stance::Skipped => "it skips the file",
            Stance::Disabled => "it has the addon disabled",
            Stance::Kept | Stance::Removed => "it no longer has the file",
        };
        Some(Note::new(object, message))
    };
    others.filter_map(note).collect()
}

/// Logs a new outcome once in each run, and sends an event once in all. `before` is the status that it replaced.
pub fn announce(draft: &Draft<'_>, outcome: &Outcome, before: Option<&AddonStatus>, is_new_here: bool) {
    let Outcome { state, reason, message, notes, .. } = outcome;
    let gist = |status: &AddonStatus| {
        (status.content.clone(), status.ready().map(|it| (it.reason.clone(), it.message.clone())))
    };
    let is_new =
        before.map_or(is_new_here && *state == State::Failed, |before| gist(before) != gist(&draft.status));
    match state {
        State::Ready => {
            if before
                .is_some_and(|before| before.state != State::Ready || before.content != draft.status.content)
            {
                info!("{message}");
                draft.emit(Event::routine(
                    StatusReason::AppliedManifest,
                    format!("Applied manifest at {:?}", draft.saved.source),
                ));
            }
        }
        // The scanner logged a broken file, and each failing object has its own line.
        State::Failed | State::Pending => {
            if is_new && (*state == State::Failed || *reason == StatusReason::Waiting) {
                draft.emit(Event::warning(
                    if *state == State::Failed { reason } else { &StatusReason::ApplyManifestFailed },
                    message,
                ));
            }
            let is_own_patch = *reason == StatusReason::PatchLapses && !outcome.problems.is_empty();
            if is_new_here
                && (matches!(*reason, StatusReason::DependencyCycle | StatusReason::RolledBack)
                    || is_own_patch)
            {
                warn!("{message}");
            } else if is_new_here
                && matches!(*reason, StatusReason::DependencyNotReady | StatusReason::Progressing)
            {
                info!("{message}");
            }
        }
        _ => {
            if is_new_here {
                info!("{message}");
            }
            if is_new {
                draft.emit(Event::normal(reason, message));
            }
        }
    }
    let known = before.map_or(&[][..], |before| &before.notes);
    for note in notes.iter().take(Note::MOST).filter(|note| is_new_here && !known.contains(note)) {
        info!(object = %note.object, "{note}");
    }
}

/// What the cluster says, as far as it is about the content in force.
pub fn mirrored(draft: &Draft<'_>, view: &View) -> Report {
    let is_current = draft.ledger.copies.winner.as_deref().unwrap_or_default() == draft.status.content;
    let is_active = matches!(draft.status.state, State::Ready | State::Pending | State::Failed);
    if draft.is_driver() || draft.here.is_suspended(&draft.saved) || (is_current && is_active) {
        draft.status.report(&draft.saved.name)
    } else {
        local(draft, standing_by(Some(&Role::Follow), draft, view))
    }
}

/// What this node has to say for itself.
pub fn local(draft: &Draft<'_>, outcome: Outcome) -> Report {
    let mut status = AddonStatus { objects: draft.ledger.objects.0.len(), ..AddonStatus::default() };
    let is_ready_elsewhere =
        !draft.is_driver() && !outcome.state.is_finding() && draft.saved.status.state == State::Ready;
    status.set(outcome, draft.here.clock().now());
    Report {
        since: None,
        is_ready_elsewhere,
        node: draft.ledger.copies.driver.clone(),
        ..status.report(&draft.saved.name)
    }
}
