//! What would happen to this site under another release of its distribution, and another Kubernetes.

mod answer;
mod charts;
mod release;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::answer::{Finding, Preflight, Reason, Remark};
pub use self::release::{VendorRelease, read_releases};
use super::diff::foresee;
use super::placing::Placed;
use super::{Action, FileDiff};
use crate::addon::Addons;
use crate::chart::Charts;
use crate::context::Context;
use crate::manifest::{RelPath, kinds, minor_of};
use crate::ownership::Reading;
use crate::runtime::{Concern, Note};
use crate::site::desired::{Condition, File};
use crate::subject::Subject;

#[derive(Debug, Serialize, Deserialize)]
pub struct Question {
    /// In place of the vendor layers. With none, they stay.
    pub releases: Vec<VendorRelease>,
    /// By default, the cluster's.
    pub kube_version: Option<String>,
    /// Also ask what taking over another controller's charts would change.
    pub adopt: bool,
}

impl Preflight {
    fn look_at_file(&mut self, subject: &Subject, path: &RelPath, file: &File) {
        match &file.condition {
            Condition::Broken(error) => {
                self.find(Reason::RenderFailed, subject, "", format!("{path}: {error}"))
            }
            Condition::Unreadable(cause) => {
                self.find(Reason::RenderFailed, subject, "", format!("{path} {cause}"))
            }
            Condition::Unfinished => self.notes.push(Remark::new(subject, path, "is still being written")),
            // The patch's own file says why.
            Condition::Held(_) => {
                self.notes.push(Remark::new(subject, path, "would be held, and stay as it is"))
            }
            Condition::Good | Condition::Empty | Condition::Dangling(_) => {}
        }
        for finding in file.findings.iter() {
            if let Some(why) = finding.fault() {
                self.find(Reason::PatchLapses, subject, &finding.patch, why);
            }
        }
        if file.shadows.as_ref().is_some_and(|shadowed| shadowed.has_changed) {
            let message = "the file that it shadows has changed, and none of that would apply; bring the change into \
                           yours, or replace yours by a Patch";
            self.find(Reason::ShadowedChanged, subject, path, message);
        }
        self.find_removed_apis(subject, file.revision.iter().flat_map(|revision| revision.objects.iter()));
    }

    /// `is_same_server` is false where the dry run was made on an older Kubernetes than the one asked about.
    fn look_at_changes(&mut self, addon: &Subject, diff: FileDiff, is_same_server: bool) {
        for change in diff.changes {
            let subject = change.chart.unwrap_or_else(|| addon.to_string());
            let (object, message) = (change.object, change.message.unwrap_or_default());
            let is_known = |it: &Finding| it.object == object || it.subject == object;
            match change.action {
                _ if change.concern == Some(Concern::DataLoss) => {
                    self.find(Reason::CrdDataLoss, &subject, object, message)
                }
                Action::Replace => self.replaced.push(Remark::new(&subject, object, message)),
                Action::Prune => self.pruned.push(Remark::new(&subject, object, message)),
                Action::Fail if self.findings.iter().any(is_known) => {}
                Action::Fail if is_same_server => self.find(Reason::RenderFailed, &subject, object, message),
                Action::Fail => self.notes.push(Remark::new(
                    &subject,
                    object,
                    format!("fails on today's Kubernetes: {message}"),
                )),
                _ => {}
            }
        }
    }
}

/// `progress` hears of each chart that is done.
pub async fn preflight(
    context: &Context,
    addons: &Addons,
    charts: &Charts,
    Question { releases, kube_version, adopt }: Question,
    progress: &(dyn Fn(String) + Sync),
) -> Result<Preflight, String> {
    let (stage, settings) = (addons.stage().clone(), context.settings.clone());
    let unpack = tokio::task::spawn_blocking(move || release::unpack(releases, &stage, &settings));
    let future = unpack.await.map_err(|error| error.to_string())??;
    let context = &Context { settings: Arc::new(future.settings.clone()), ..context.clone() };
    let running = context.cluster.link().server.version;
    let mut answer =
        Preflight { kube_version: kube_version.unwrap_or_else(|| running.clone()), ..Preflight::default() };

    let (mut placed, mut declared) = (Vec::new(), Vec::new());
    let gone = future.changed.iter().filter(|path| future.site.file(path).is_none()).map(|path| (path, None));
    for (path, file) in future.site.files().map(|(path, file)| (path, Some(file))).chain(gone) {
        let (subject, is_changed) = (addons.subject_of(path), future.changed.contains(path));
        if let Some(why) = addons.hold_in(future.site.layout(), path) {
            let note = Note::new(path, format!("is not checked, as {why}"));
            answer.notes.extend(is_changed.then(|| Remark::new(&subject, note.object, note.message)));
            continue;
        }
        let objects =
            file.and_then(|file| file.revision.as_ref()).map(|it| it.objects.clone()).unwrap_or_default();
        if let Some(file) = file {
            answer.look_at_file(&subject, path, file);
            answer.files += 1;
        }
        // A static archive can change under a file that does not.
        let has_new_archive =
            future.has_archives && objects.iter().any(|object| object.is(kinds::HELM_CHART));
        if is_changed
            || has_new_archive
            || context.board.get(&subject).is_some_and(|it| it.state.is_finding())
        {
            placed.push(Ok(Placed::new(addons, path.clone(), file.cloned())));
        }
        declared.push(objects);
    }
    let declared: Vec<_> = declared.iter().flat_map(|objects| objects.iter()).collect();
    let leaving = placed.iter().flatten().flat_map(|it| it.inventory.dropped()).map(|(id, _)| id).collect();
    let scope = charts::Scope { context, charts, declared: &declared, leaving, adopt, progress };
    let is_same_server = minor_of(&answer.kube_version) <= minor_of(&running);
    // A chart that fails is a finding of its own. It must not hide what is pruned once that is put right.
    let diffs = foresee(context, charts, &placed, Reading::Current);
    let (rendered, diffs) = futures::join!(scope.look_at_all(&mut answer), diffs);
    rendered.map_err(|failure| failure.message)?;
    for diff in diffs {
        answer.look_at_changes(&addons.subject_of(&diff.file.as_str().into()), diff, is_same_server);
    }
    answer.findings.sort();
    answer.findings.dedup();
    Ok(answer)
}

/// As people and `k3s --version` write it: `1.33`, `v1.33.2+k3s1`.
pub fn kube_version(text: &str) -> Result<String, &'static str> {
    let numbers = text.trim().trim_start_matches('v').split(['+', '-']).next().unwrap_or_default();
    match numbers.split('.').map(str::parse).collect::<Result<Vec<u16>, _>>().as_deref() {
        Ok([1, minor]) => Ok(format!("v1.{minor}.0")),
        Ok([1, minor, patch]) => Ok(format!("v1.{minor}.{patch}")),
        _ => Err("write it like 1.34 or v1.34.3"),
    }
}
