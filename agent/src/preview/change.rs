//! What a preview answers.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::findings::Reason;
use super::shown::Sides;
use crate::manifest::ObjectId;
use crate::objects::Signature;
use crate::ownership::{Inventory, Owner, PrunePolicy};
use crate::runtime::{Concern, Failure, Note};
use crate::site::desired::{Condition, File};
use crate::site::source::LayerKind;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct FileDiff {
    /// Empty for the charts that no file here declares.
    pub file: String,
    /// `None` for a new file.
    pub addon: Option<String>,
    /// Why the file as a whole would not apply.
    pub error: Option<String>,
    /// Why the changes would wait.
    pub hold: Option<String>,
    pub changes: Vec<PlannedChange>,
    pub layer: Option<LayerKind>,
    /// The file would be gone.
    #[serde(default)]
    pub removed: bool,
    /// The path that it moves from.
    pub from: Option<String>,
    /// Which patches would touch its objects, and what its own patches would match.
    #[serde(default)]
    pub patches: Vec<Note>,
}

impl FileDiff {
    pub fn fails(&self) -> bool {
        self.error.is_some() || self.changes.iter().any(|change| change.action == Action::Fail)
    }

    pub(super) fn with_patches(mut self, file: Option<&File>) -> Self {
        let Some(file) = file else { return self };
        self.error = match &file.condition {
            Condition::Held(why) => Some(format!("it would be held, as {why}")),
            Condition::Broken(error) => Some(error.to_string()),
            Condition::Unreadable(cause) => Some(format!("it {cause}")),
            _ => None,
        };
        let lapses = file
            .findings
            .iter()
            .filter_map(|it| Some(PlannedChange::new(Action::Fail, &it.patch).because(it.fault()?)));
        self.changes.extend(lapses);
        Self { layer: Some(file.layer.id.kind()), patches: file.account_of_patches(), ..self }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PlannedChange {
    pub action: Action,
    pub object: String,
    /// The chart that renders the object, if one does.
    pub chart: Option<String>,
    pub message: Option<String>,
    #[serde(skip)]
    pub concern: Option<Concern>,
    /// What `preflight` calls this failure, if it has a name of its own.
    #[serde(skip)]
    pub reason: Option<Reason>,
    /// Its message says what it waits for.
    #[serde(skip)]
    pub is_conditional: bool,
    /// For an object that its owner drops.
    #[serde(skip)]
    pub dropped: Option<Box<Dropped>>,
    pub before: Option<Value>,
    pub after: Option<Value>,
}

#[derive(Debug)]
pub struct Dropped {
    pub owner: Owner,
    pub id: ObjectId,
    /// An earlier change has dropped it.
    pub is_old: bool,
    /// A file or chart that would not be applied wants it, or may.
    pub is_reserved: bool,
    /// For a Namespace or CRD that stays only as something needs it: what it takes to judge it again.
    pub needed: Option<(Signature, Inventory, PrunePolicy)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Create,
    Change,
    Replace,
    Adopt,
    /// It is a hook of a chart.
    Run,
    Prune,
    /// It is no longer declared, and stays.
    Keep,
    Fail,
}

impl PlannedChange {
    pub(super) fn new(action: Action, object: impl ToString) -> Self {
        Self {
            action,
            object: object.to_string(),
            chart: None,
            message: None,
            concern: None,
            reason: None,
            is_conditional: false,
            dropped: None,
            before: None,
            after: None,
        }
    }

    pub(super) fn because(self, message: impl ToString) -> Self {
        Self { message: Some(message.to_string()), ..self }
    }

    /// `condition` is worded like "once the chart is resumed".
    pub(super) fn wait_for(&mut self, condition: &str) {
        let cause = self.message.as_ref().map(|cause| format!(", {cause}")).unwrap_or_default();
        self.message = Some(format!("{condition}{cause}"));
        self.is_conditional = true;
    }

    pub(super) fn once(mut self, condition: &str) -> Self {
        self.wait_for(condition);
        self
    }

    pub(super) fn because_of(self, failure: Failure) -> Self {
        Self { concern: failure.concern, ..self.because(failure.message) }
    }

    pub(super) fn showing(self, Sides { before, after }: Sides) -> Self {
        Self { before, after: Some(after), ..self }
    }
}
