//! Puts a pass's outcome into words: for the status, the log and events.

use std::time::Duration;

use tracing::{info, warn};

use super::arbiter::{Role, Stance};
use super::pass::Pass;
use super::status::{Outcome, Status};
use crate::board::{Note, Report, State};
use crate::cluster::Event;
use crate::digest::Digest;
use crate::lease::Liveness;
use crate::source::{Condition, RelPath};

/// A file that stays unfinished this long is worth a line in the log.
const SLOW_WRITER: Duration = Duration::from_secs(5);

/// What is wrong with a file, and k3s's event reason for that.
pub fn file_fault(path: &RelPath, condition: &Condition) -> Option<(&'static str, String)> {
    match condition {
        Condition::Broken(error) => Some(("ParseManifestFailed", format!("{path}: {error}"))),
        Condition::Unreadable(cause) => Some(("ReadManifestFailed", format!("{path} {cause}"))),
        Condition::Good | Condition::Empty | Condition::Unfinished => None,
    }
}

impl Pass<'_> {
    pub fn broken_outcome(&self) -> Option<Outcome> {
        let (reason, message) = file_fault(&self.view.path, self.condition()?)?;
        Some(Outcome::failed_for_good(reason, message))
    }

    /// The outcome for a node that does not act. No role means that the addon is suspended.
    pub fn standing_by(&self, role: Option<&Role>) -> Outcome {
        let (name, path) = (&self.saved.name, &self.view.path);
        let driver = self.ledger.copies.driver.as_deref().unwrap_or("none");
        match role {
            None => Outcome::new(
                State::Suspended,
                "Suspended",
                format!("suspended; continue with `manifestd resume {name}`"),
            ),
            Some(Role::Skipped) => {
                let mark = self.view.directory.skipped_by(path).unwrap_or_default();
                Outcome::new(
                    State::Skipped,
                    "Skipped",
                    format!("skipped by {mark}.skip; its objects are left as they are"),
                )
            }
            Some(Role::Apply | Role::Follow) => self.broken_outcome().unwrap_or_else(|| {
                Outcome::new(State::Pending, "Applying", format!("node {driver} applies the same content"))
            }),
            Some(Role::Superseded) => self.broken_outcome().unwrap_or_else(|| {
                let copies = &self.ledger.copies;
                let holders =
                    copies.nodes.iter().filter(|(_, copy)| copies.holds_winner(copy)).map(|(node, _)| node);
                let holders = Some(crate::text::some_of(holders, 5)).filter(|nodes| !nodes.is_empty());
                let winner = holders.map_or("a later one that has since been removed".into(), |nodes| {
                    format!("that on {nodes}")
                });
                let advice = format!("make the files equal, or run `manifestd reconcile --take {name}`");
                let message = format!("the copy on node {} is superseded by {winner}; {advice}", self.node());
                Outcome::new(State::Superseded, "Superseded", message)
            }),
            Some(Role::Outvoted(node)) => self.retired(&format!("; it stays while node {node} wants it")),
            Some(Role::Bystander) if !self.ledger.copies.nodes.is_empty() => {
                self.retired(&format!("; this node never had it, and node {driver} is in charge"))
            }
            Some(Role::Keep | Role::Remove | Role::Bystander) => self.retired(""),
        }
    }

    /// The outcome for an addon that is disabled or has no file.
    pub fn retired(&self, rest: &str) -> Outcome {
        match (self.disabled_by(), &self.view.file) {
            (Some(entry), _) => {
                Outcome::new(State::Disabled, "Disabled", format!("disabled by --disable {entry}{rest}"))
            }
            (None, Some(_)) => {
                Outcome::new(State::NoFile, "NoFile", format!("{} is empty{rest}", self.view.path))
            }
            (None, None) => {
                Outcome::new(State::NoFile, "NoFile", format!("there is no file {}{rest}", self.view.path))
            }
        }
    }

    /// The live nodes whose copy is not the one in force.
    pub fn dissent(&self) -> Vec<Note> {
        let copies = &self.ledger.copies;
        let others = copies.nodes.iter().filter(|(node, _)| {
            *node != self.node() && self.engine.context.peers.liveness(node) != Liveness::Gone
        });
        let note = |(node, copy): (&String, &super::arbiter::NodeCopy)| {
            let object = format!("Node {node}");
            // Or every restart would write a note on a node that is long gone, and take it back.
            if self.engine.context.peers.is_undecided(node) {
                return self.saved.status.notes.iter().find(|note| note.object == object).cloned();
            }
            let message = match copy.stance {
                Stance::Wanted if copy.broken => "its copy of the file is broken",
                Stance::Wanted if copies.holds_winner(copy) => return None,
                Stance::Wanted => "its copy of the file differs, and is superseded",
                Stance::Skipped => "it skips the file",
                Stance::Disabled => "it has the addon disabled",
                Stance::Kept | Stance::Removed => "it no longer has the file",
            };
            Some(Note { object, message: message.into() })
        };
        others.filter_map(note).collect()
    }

    /// Logs a new outcome once in each run, and sends an event once in all. `before` is the status that it replaced.
    pub fn announce(&mut self, outcome: &Outcome, before: Option<&Status>) {
        let Outcome { state, reason, message, notes, .. } = outcome;
        let said = Digest::of_json(&(reason, message, notes, &self.status.content));
        let is_new_here = std::mem::replace(&mut self.memory.said, said) != said;
        let gist = |status: &Status| {
            (
                status.content.clone(),
                status.ready().map(|ready| (ready.reason.clone(), ready.message.clone())),
            )
        };
        let is_new = before
            .map_or(is_new_here && *state == State::Failed, |before| gist(before) != gist(&self.status));
        match state {
            State::Ready => {
                if before.is_some_and(|before| {
                    before.state != State::Ready || before.content != self.status.content
                }) {
                    info!("{message}");
                    self.emit(Event::normal(
                        "AppliedManifest",
                        format!("Applied manifest at {:?}", self.saved.source),
                    ));
                }
            }
            // The scanner logged a broken file, and each failing object has its own line.
            State::Failed | State::Pending => {
                if is_new && (*state == State::Failed || *reason == "Waiting") {
                    self.emit(Event::warning(
                        if *state == State::Failed { reason } else { "ApplyManifestFailed" },
                        message,
                    ));
                }
                if is_new_here && *reason == "DependencyCycle" {
                    warn!("{message}");
                } else if is_new_here && matches!(*reason, "DependencyNotReady" | "Progressing") {
                    info!("{message}");
                }
            }
            _ => {
                if is_new_here {
                    info!("{message}");
                }
                if is_new {
                    self.emit(Event::normal(reason, message));
                }
            }
        }
        let known = before.map_or(&[][..], |before| &before.notes);
        for note in notes.iter().take(Note::MOST).filter(|note| is_new_here && !known.contains(note)) {
            info!(object = %note.object, "{note}");
        }
    }

    /// What the cluster says, as far as it is about the content in force.
    pub fn mirrored_report(&self) -> Report {
        let is_current = self.ledger.copies.winner.as_deref().unwrap_or_default() == self.status.content;
        let is_active = matches!(self.status.state, State::Ready | State::Pending | State::Failed);
        if self.is_driver() || self.saved.suspended || (is_current && is_active) {
            self.status.report(&self.saved.name)
        } else {
            self.local_report(self.standing_by(Some(&Role::Follow)))
        }
    }

    /// What this node has to say for itself.
    pub fn local_report(&self, outcome: Outcome) -> Report {
        let mut status = Status { objects: self.ledger.objects.0.len(), ..Status::default() };
        let is_ready_elsewhere =
            !self.is_driver() && !outcome.state.is_finding() && self.saved.status.state == State::Ready;
        status.set(outcome);
        Report {
            since: None,
            is_ready_elsewhere,
            node: self.ledger.copies.driver.clone(),
            ..status.report(&self.saved.name)
        }
    }

    pub fn unfinished_report(&mut self) -> Report {
        let message =
            format!("{} is still being written, and is read once its writer closes it", self.view.path);
        if self.view.changed.elapsed() < SLOW_WRITER {
            self.again_at(self.view.changed + SLOW_WRITER);
        } else if std::mem::replace(&mut self.memory.said, Digest::of(&message)) != self.memory.said {
            info!("{message}");
        }
        self.local_report(Outcome::new(State::Pending, "BeingWritten", message))
    }
}
