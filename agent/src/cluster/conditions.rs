//! The conditions in the status of an Addon or a HelmChart.

use crate::runtime::StatusReason;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    pub r#type: String,
    pub status: String,
    pub reason: StatusReason,
    pub message: String,
    pub observed_generation: Option<i64>,
    pub last_transition_time: Option<Timestamp>,
}

impl Condition {
    /// `holds` is `None` where that is unknown.
    pub fn new(name: &str, holds: Option<bool>, reason: StatusReason, message: &str) -> Self {
        Self {
            r#type: name.into(),
            status: holds.map_or("Unknown", |holds| if holds { "True" } else { "False" }).into(),
            reason,
            message: message.into(),
            ..Self::default()
        }
    }

    pub fn holds(&self) -> bool {
        self.status == "True"
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conditions(pub Vec<Condition>);

impl Conditions {
    pub fn get(&self, name: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.r#type == name)
    }

    /// A condition keeps its place, and its time unless its status changes. Then it has none until `stamp`.
    pub fn set(&mut self, mut new: Condition, generation: Option<i64>) {
        let same = self.get(&new.r#type).filter(|old| old.status == new.status);
        new.last_transition_time = same.and_then(|old| old.last_transition_time);
        new.observed_generation = generation;
        match self.0.iter_mut().find(|old| old.r#type == new.r#type) {
            Some(old) => *old = new,
            None => self.0.push(new),
        }
    }

    /// Dates the conditions whose status has changed.
    pub fn stamp(&mut self, now: Timestamp) {
        for condition in &mut self.0 {
            condition.last_transition_time.get_or_insert(whole_seconds(now));
        }
    }

    pub fn remove(&mut self, name: &str) {
        self.0.retain(|condition| condition.r#type != name);
    }
}

/// As Kubernetes writes times.
pub fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}
