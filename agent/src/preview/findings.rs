//! What `preflight` reports.

use serde::{Deserialize, Serialize};

use crate::manifest::{Object, ObjectId, minor_of, removed_api};
use crate::subject::Subject;

/// What a change would do to the site. It is the output of `preflight -o json`.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Preflight {
    /// What would break.
    pub findings: Vec<Finding>,
    /// The objects that would be deleted and created again.
    pub replaced: Vec<Remark>,
    /// The objects that would be deleted.
    pub pruned: Vec<Remark>,
    /// What could not be checked in full.
    pub notes: Vec<Remark>,
    /// The version that was checked for.
    pub kube_version: String,
    /// How many files were checked.
    pub files: usize,
    /// How many charts were rendered.
    pub charts: usize,
}

/// Why something would break.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Reason {
    /// That Kubernetes no longer serves the apiVersion.
    RemovedApi,
    /// A chart's `kubeVersion` refuses that Kubernetes.
    KubeVersion,
    /// A patch would no longer fit.
    PatchLapses,
    /// The new version of a chart ignores a value.
    ValueLapses,
    /// Custom resources would lose a field or a version.
    CrdDataLoss,
    /// A file does not parse, a chart does not render, or an object is refused.
    RenderFailed,
    /// A chart's archive cannot be had.
    ChartUnavailable,
    /// The vendor's file changes under one of the operator's.
    ShadowedChanged,
    /// Taking a chart over would upgrade it.
    TakeoverChanges,
    /// Nothing would define a kind that the site uses, so a new site with the same files would never start.
    CrdDropped,
    /// A `depends-on` names nothing, or leads in a circle.
    DependencyUnmet,
    /// A chart would stay half removed, as a file that is not applied wants one of its objects.
    UninstallHeld,
}

/// Something that would break.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// `addon/NAME` or `helmchart/NAMESPACE/NAME`.
    pub subject: String,
    /// Empty if it is about the subject as a whole.
    pub object: String,
    /// The kind of trouble.
    pub reason: Reason,
    /// The cause and the way out.
    pub message: String,
    /// The name of the Patch that it is about. `object` also has its line, which moves.
    #[serde(skip)]
    pub(super) patch: Option<String>,
}

impl Finding {
    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        let is_same_patch = self.patch.is_some() && self.patch == other.patch;
        (self.reason, &self.subject, &self.message) == (other.reason, &other.subject, &other.message)
            && (is_same_patch || self.object == other.object)
    }
}

/// Something that is worth knowing, and no finding.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Remark {
    /// `addon/NAME` or `helmchart/NAMESPACE/NAME`.
    pub subject: String,
    /// Empty if it is about the subject as a whole.
    pub object: String,
    /// It may be empty.
    pub message: String,
}

impl Remark {
    pub(super) fn new(subject: &impl ToString, object: impl ToString, message: impl ToString) -> Self {
        Self { subject: subject.to_string(), object: object.to_string(), message: message.to_string() }
    }
}

impl Preflight {
    pub(super) fn find(
        &mut self,
        reason: Reason,
        subject: &impl ToString,
        object: impl ToString,
        message: impl ToString,
    ) {
        let Remark { subject, object, message } = Remark::new(subject, object, message);
        self.findings.push(Finding { subject, object, reason, message, patch: None });
    }

    /// Adds what was found in a part of the site.
    pub(super) fn include(&mut self, part: Self) {
        self.findings.extend(part.findings);
        self.notes.extend(part.notes);
    }

    pub(super) fn find_removed_apis<'a>(
        &mut self,
        subject: &Subject,
        objects: impl IntoIterator<Item = &'a Object>,
    ) {
        let target = minor_of(&self.kube_version);
        for object in objects {
            let removal = removed_api(&object.api_version, &object.kind);
            if let Some(removal) = removal.filter(|removal| minor_of(removal.removed_in) <= target) {
                let way_out = match subject {
                    Subject::Addon(_) => "",
                    Subject::Chart(_) => ", by a newer chart, its values or a Patch",
                };
                let message = format!("{} is {removal}{way_out}", object.api_version);
                self.find(Reason::RemovedApi, subject, ObjectId::as_written(object), message);
            }
        }
    }
}
