//! An Addon's status, as the cluster stores it and as the board shows it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::board::{Note, Report, State};
use crate::text::{brief, some_of};

/// More would crowd the object. The log has them all.
const MOST_NOTES: usize = 20;
const MESSAGE_BYTES: usize = 1500;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Condition {
    pub r#type: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub observed_generation: i64,
    pub last_transition_time: Timestamp,
}

/// Every field is always written, so that a merge patch replaces it whole.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Status {
    pub observed_generation: i64,
    /// Ready first.
    pub conditions: Vec<Condition>,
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
    pub reason: &'static str,
    pub message: String,
    pub permanent: bool,
    pub busy: bool,
    pub problems: Vec<Note>,
    pub notes: Vec<Note>,
    pub drift: Vec<Note>,
}

impl Outcome {
    pub fn new(state: State, reason: &'static str, message: impl Into<String>) -> Self {
        Self { state, reason, message: message.into(), ..Self::default() }
    }

    pub fn failed_for_good(reason: &'static str, message: impl Into<String>) -> Self {
        Self { permanent: true, ..Self::new(State::Failed, reason, message) }
    }
}

/// The first few notes on one line.
pub fn summarize(notes: &[Note]) -> String {
    let line = |note: &Note| format!("{}: {}", note.object, note.message);
    match notes {
        [] => String::new(),
        [only] => line(only),
        [first, rest @ ..] => {
            format!("{}; also {}", line(first), some_of(rest.iter().map(|note| &note.object), 3))
        }
    }
}

impl Status {
    /// Takes `outcome`. A condition keeps its time unless its status changes.
    pub fn set(&mut self, outcome: Outcome) {
        let Outcome { state, reason, message, permanent, busy, mut problems, notes, drift } = outcome;
        let ready = match state {
            State::Ready => "True",
            State::Failed => "False",
            State::Pending if !problems.is_empty() => "False",
            _ => "Unknown",
        };
        let remarks = [message, summarize(&drift), summarize(&notes)];
        let message = remarks.into_iter().filter(|text| !text.is_empty()).collect::<Vec<_>>().join("; ");
        let mut conditions = vec![self.condition("Ready", ready, reason, &message)];
        if !drift.is_empty() {
            conditions.push(self.condition("Drifted", "True", "DriftNotRepaired", &summarize(&drift)));
        }
        problems.truncate(MOST_NOTES);
        let notes = drift.into_iter().chain(notes).take(MOST_NOTES).collect();
        *self = Self { conditions, state, permanent, busy, problems, notes, ..std::mem::take(self) };
    }

    fn condition(&self, name: &str, status: &str, reason: &str, message: &str) -> Condition {
        let same = self.conditions.iter().find(|before| before.r#type == name && before.status == status);
        let now = || Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default();
        Condition {
            r#type: name.into(),
            status: status.into(),
            reason: reason.into(),
            message: brief(message, MESSAGE_BYTES),
            observed_generation: self.observed_generation,
            last_transition_time: same.map_or_else(now, |before| before.last_transition_time),
        }
    }

    pub fn observe(&mut self, generation: i64) {
        self.observed_generation = generation;
        self.conditions.iter_mut().for_each(|condition| condition.observed_generation = generation);
    }

    pub fn ready(&self) -> Option<&Condition> {
        self.conditions.first()
    }

    pub fn report(&self, name: &str) -> Report {
        let ready = self.ready();
        Report {
            name: name.into(),
            state: self.state,
            reason: ready.map(|ready| ready.reason.clone()).unwrap_or_default(),
            message: ready.map(|ready| ready.message.clone()).unwrap_or_default(),
            since: ready.map(|ready| ready.last_transition_time),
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
