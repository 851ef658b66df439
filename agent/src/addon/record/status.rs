//! An Addon's status, as the cluster stores it and as the board shows it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::cluster::conditions::{Condition, Conditions};
use crate::runtime::{Note, StatusReason};
use crate::status::{Report, State};
use crate::text::{brief, some_of};

const MESSAGE_BYTES: usize = 1500;

/// Every field is always written, so that a merge patch replaces it whole.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct AddonStatus {
    pub observed_generation: i64,
    pub conditions: Conditions,
    pub state: State,
    pub node: String,
    /// The checksum of the content that this is about.
    pub content: String,
    pub permanent: bool,
    pub busy: bool,
    pub objects: usize,
    pub problems: Vec<Note>,
    pub notes: Vec<Note>,
}

/// How a pass ended.
#[derive(Debug, Clone, Default)]
pub struct Outcome {
    pub state: State,
    pub reason: StatusReason,
    pub message: String,
    pub permanent: bool,
    pub busy: bool,
    pub problems: Vec<Note>,
    pub notes: Vec<Note>,
    pub drift: Vec<Note>,
}

impl Outcome {
    pub fn new(state: State, reason: StatusReason, message: impl Into<String>) -> Self {
        Self { state, reason, message: message.into(), ..Self::default() }
    }

    pub fn applying() -> Self {
        Self::new(State::Pending, StatusReason::Applying, "being applied")
    }

    pub fn failed_for_good(reason: StatusReason, message: impl Into<String>) -> Self {
        Self { permanent: true, ..Self::new(State::Failed, reason, message) }
    }
}

/// The first few notes on one line.
pub fn summarize(notes: &[Note]) -> String {
    match notes {
        [] => String::new(),
        [only] => only.to_string(),
        [first, rest @ ..] => {
            format!("{first}; also {}", some_of(rest.iter().map(|note| &note.object), 3))
        }
    }
}

impl AddonStatus {
    pub fn set(&mut self, outcome: Outcome, now: Timestamp) {
        let Outcome { state, reason, message, permanent, busy, mut problems, notes, drift } = outcome;
        let ready = match state {
            State::Ready => Some(true),
            State::Failed => Some(false),
            State::Pending if !problems.is_empty() => Some(false),
            _ => None,
        };
        let remarks = [message, summarize(&drift), summarize(&notes)];
        let message = remarks.into_iter().filter(|text| !text.is_empty()).collect::<Vec<_>>().join("; ");
        self.set_condition("Ready", ready, reason, &message);
        if drift.is_empty() {
            self.conditions.remove("Drifted");
        } else {
            self.set_condition("Drifted", Some(true), StatusReason::DriftNotRepaired, &summarize(&drift));
        }
        self.conditions.stamp(now);
        problems.truncate(Note::MOST);
        let notes = drift.into_iter().chain(notes).take(Note::MOST).collect();
        *self = Self { state, permanent, busy, problems, notes, ..std::mem::take(self) };
    }

    fn set_condition(&mut self, name: &str, holds: Option<bool>, reason: StatusReason, message: &str) {
        let condition = Condition::new(name, holds, reason, &brief(message, MESSAGE_BYTES));
        self.conditions.set(condition, Some(self.observed_generation));
    }

    pub fn observe(&mut self, generation: i64) {
        self.observed_generation = generation;
        self.conditions.0.iter_mut().for_each(|condition| condition.observed_generation = Some(generation));
    }

    pub fn ready(&self) -> Option<&Condition> {
        self.conditions.get("Ready")
    }

    pub fn report(&self, name: &str) -> Report {
        let ready = self.ready();
        Report {
            name: name.into(),
            state: self.state,
            reason: ready.map(|ready| ready.reason.clone()).unwrap_or_default(),
            message: ready.map(|ready| ready.message.clone()).unwrap_or_default(),
            since: ready.and_then(|ready| ready.last_transition_time),
            permanent: self.permanent,
            busy: self.busy,
            node: (!self.node.is_empty()).then(|| self.node.clone()),
            objects: self.objects,
            problems: self.problems.clone(),
            notes: self.notes.clone(),
            ..Report::default()
        }
    }
}
