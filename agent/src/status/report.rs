//! What the agent says about one addon or chart. Its JSON form is the output of `status -o json`.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::ownership::Owner;
use crate::runtime::{Concern, Note, StatusReason};
use crate::site::source::LayerKind;
use crate::subject::{ChartName, Subject};

/// How an addon or a chart is doing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum State {
    /// The cluster matches.
    Ready,
    /// Being applied, or waiting for something else.
    #[default]
    Pending,
    /// The message has the cause.
    Failed,
    /// Its file is gone or empty.
    NoFile,
    /// A `.skip` file covers it.
    Skipped,
    /// The settings disable it.
    Disabled,
    /// The operator has paused it.
    Suspended,
    /// Another server has a later copy of its file.
    Superseded,
    /// A chart that is left to another controller.
    Unmanaged,
}

impl State {
    /// Whether this state makes `status`, `wait` and `run --once` exit with 1.
    pub(crate) fn is_finding(self) -> bool {
        matches!(self, Self::Pending | Self::Failed)
    }
}

/// What an item of the status is about.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Kind {
    /// A file.
    #[default]
    Addon,
    /// A Helm release.
    HelmChart,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum HealthState {
    Healthy,
    /// It does nothing, on purpose.
    Idle,
    Progressing,
    Failed,
}

impl HealthState {
    pub fn is_healthy(self) -> bool {
        matches!(self, Self::Healthy | Self::Idle)
    }
}

/// A row of `status --health`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ObjectHealth {
    pub object: String,
    pub health: HealthState,
    pub message: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Report {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
    pub state: State,
    /// The reason of the Ready condition.
    pub reason: StatusReason,
    pub message: String,
    /// When `state` last changed. The board fills it in if it is `None`.
    pub since: Option<Timestamp>,
    /// Retrying cannot help: the input has to change.
    pub permanent: bool,
    /// Work is due that `state` does not show, such as a prune. `run --once` and `wait` wait for it.
    pub busy: bool,
    pub next_retry: Option<Timestamp>,
    /// The node in charge.
    pub node: Option<String>,
    /// An addon's path, relative to the manifests directory.
    pub file: Option<String>,
    /// The layer that has an addon's file, or had it last.
    pub layer: Option<LayerKind>,
    /// The whole path of that file.
    pub source: Option<String>,
    /// The file of a lower layer that it hides.
    pub shadows: Option<String>,
    /// Which patches touch its objects, and what its own patches match.
    pub patches: Vec<Note>,
    /// The files that its patches match.
    pub patched_files: Vec<String>,
    /// How many objects it tracks.
    pub objects: usize,
    /// Objects that fail or wait.
    pub problems: Vec<Note>,
    /// Objects that are kept, held or drifting, and other remarks that are no failure.
    pub notes: Vec<Note>,
    /// The charts that an addon declares, as `helmchart/NAMESPACE/NAME`.
    pub charts: Vec<String>,
    /// The charts that an addon has a config for.
    #[serde(skip)]
    pub configured: Vec<String>,
    /// The objects that it tracks. Only `status NAME` asks for them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub inventory: Vec<String>,
    /// How its workloads are doing now. Only `status --health` asks for that.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub health: Vec<ObjectHealth>,
    /// Why the objects of an addon are from an earlier file, and not from one that is there now.
    #[serde(skip)]
    pub carried_over: Option<String>,
    /// When its own suspension ends by itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suspended_until: Option<Timestamp>,
    /// The generation of the HelmChart that this report is about.
    pub generation: Option<i64>,
    /// The checksum of the directives and patches that it had then.
    #[serde(skip)]
    pub annotations: Option<String>,
    /// A chart's latest release revision.
    pub revision: Option<u64>,
    /// A chart's sources of values, lowest precedence first. Never the values.
    pub value_layers: Vec<String>,
    /// Another node's copy is in force and Ready, which is enough for what depends on it.
    #[serde(skip)]
    pub is_ready_elsewhere: bool,
}

impl Report {
    pub fn satisfies_dependents(&self) -> bool {
        self.state == State::Ready || self.is_ready_elsewhere
    }

    /// Whether nothing of it is meant to be applied.
    pub fn is_set_aside(&self) -> bool {
        matches!(self.state, State::NoFile | State::Skipped | State::Disabled)
    }

    /// Whether it fails in a way that passes once another owner lets go.
    pub(crate) fn is_clash(&self) -> bool {
        self.state == State::Failed
            && (self.reason == StatusReason::ReleaseClash
                || self.problems.iter().any(|it| it.concern == Some(Concern::Clash)))
    }

    pub fn subject(&self) -> Subject {
        match self.kind {
            Kind::Addon => Subject::Addon(self.name.clone()),
            Kind::HelmChart => Subject::Chart(ChartName::new(&self.namespace, &self.name)),
        }
    }

    pub fn of_chart(ChartName { namespace, name }: &ChartName) -> Self {
        Self { kind: Kind::HelmChart, namespace: namespace.clone(), name: name.clone(), ..Self::default() }
    }

    pub fn owner(&self) -> Owner {
        match self.subject() {
            Subject::Addon(_) => Owner::File(self.file.as_deref().unwrap_or_default().into()),
            Subject::Chart(chart) => Owner::Chart(chart),
        }
    }
}
