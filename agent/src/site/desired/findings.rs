//! What became of one patch, across all files.

use std::path::PathBuf;
use std::sync::Arc;

use super::patching::Hit;
use crate::manifest::{ObjectId, RelPath};
use crate::patch::Patch;
use crate::text::some_of;

#[derive(Debug, Clone)]
pub struct PatchFinding {
    pub patch: Arc<Patch>,
    /// What it matches, with the file of each. For a chart's patch, that is the HelmChart.
    pub matches: Vec<(RelPath, ObjectId)>,
    /// Why it does not take effect, with the way out. That is a fault unless it is optional.
    pub lapse: Option<String>,
    pub remarks: Vec<String>,
    /// It matches nothing so far, but a file is still being read.
    pub is_unsure: bool,
}

/// How a file that a patch matches is treated.
pub(super) enum Treatment {
    Applied,
    /// With the reason.
    SetAside(String),
    /// With the `.skip` file that would change that.
    LeftToServer(PathBuf),
    /// The server skips it and has never applied it, and no patch names an object of it.
    KeptOut,
}

impl PatchFinding {
    /// `turned_off` is a file that the patch was applied to, and that the server has since removed or emptied.
    pub(super) fn of(
        patch: Arc<Patch>,
        hits: &[(&RelPath, &Treatment, &Hit)],
        turned_off: Option<&RelPath>,
        is_complete: bool,
    ) -> Self {
        // A config is for its own chart, and cannot lapse.
        if patch.is_config {
            return Self { patch, matches: Vec::new(), lapse: None, remarks: Vec::new(), is_unsure: false };
        }
        let mut kept_out = Vec::new();
        let (mut matches, mut failures, mut remarks, mut marks) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (path, treatment, Hit { object, failure, remarks: said, .. }) in hits {
            match (treatment, failure) {
                (Treatment::LeftToServer(mark), _) => marks.push(mark.display()),
                (Treatment::KeptOut, _) => kept_out.push(*path),
                (Treatment::SetAside(why), _) => {
                    remarks.push(format!("has no effect on {path}, which is {why}"))
                }
                (Treatment::Applied, Some(why)) => {
                    failures.push(format!("fails on {object} in {path}: {why}"))
                }
                (Treatment::Applied, None) => {
                    remarks.extend(said.iter().map(|it| format!("on {object} in {path}, {it}")))
                }
            }
            if matches!(treatment, Treatment::Applied | Treatment::SetAside(_)) {
                matches.push(((*path).clone(), object.clone()));
            }
        }
        let mut marks: Vec<_> = marks.iter().map(ToString::to_string).collect();
        marks.dedup();
        remarks.dedup();
        let for_server = (!marks.is_empty()).then(|| {
            format!(
                "matches what the server still applies itself; create the empty file {}",
                some_of(&marks, 3)
            )
        });
        kept_out.dedup();
        let passed_over = (!kept_out.is_empty()).then(|| {
            format!(
                "passes over {}, which the server skips and has no Addon for; to install that, name its object in \
                 spec.target",
                some_of(&kept_out, 3)
            )
        });
        let unreached: Vec<_> = for_server.into_iter().chain(passed_over).collect();
        let lapse = match (failures.into_iter().next(), &patch.chart) {
            (None, _) if matches.is_empty() && !unreached.is_empty() => unreached.first().cloned(),
            (None, _) if turned_off.is_some() => turned_off.map(|path| {
                format!(
                    "matches nothing: the server has turned {path} off, and what that installed still runs; \
                     remove the Patch"
                )
            }),
            (None, Some(chart)) if matches.is_empty() => Some(format!(
                "matches nothing: no file declares the HelmChart {}/{}; correct spec.chart, or set optional: true",
                chart.namespace, chart.name
            )),
            (None, None) if matches.is_empty() => Some(format!(
                "matches nothing: no file declares a {}; correct spec.target, add spec.chart if a chart renders it, \
                 or set optional: true",
                patch.target
            )),
            (failure, _) => failure,
        };
        remarks.extend(unreached.into_iter().filter(|remark| Some(remark) != lapse.as_ref()));
        Self { is_unsure: hits.is_empty() && !is_complete, patch, matches, lapse, remarks }
    }

    /// The lapse, if it makes the patch's file fail.
    pub fn fault(&self) -> Option<&str> {
        if self.patch.is_optional { None } else { self.lapse.as_deref() }
    }

    /// Whether it has lost what it was for.
    pub fn is_orphaned(&self) -> bool {
        self.fault().is_some() && self.matches.is_empty()
    }
}

impl PartialEq for PatchFinding {
    fn eq(&self, other: &Self) -> bool {
        let gist = |it: &'_ Self| (it.patch.line, it.patch.digest, it.is_unsure);
        self.patch.is_same_as(&other.patch)
            && gist(self) == gist(other)
            && (&self.matches, &self.lapse, &self.remarks) == (&other.matches, &other.lapse, &other.remarks)
    }
}
