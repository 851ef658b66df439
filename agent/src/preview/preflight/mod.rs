//! What would break on this site under other files, another release of its distribution, or another Kubernetes.

mod crds;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::change::{Action, PlannedChange};
pub use super::findings::{Finding, Preflight, Reason, Remark};
use super::foresee::{Foreseen, foresee};
use super::future::Future;
use super::placing::{Placed, place};
use super::proposal::Proposal;
use super::scene::{Inspection, Premises, Scene};
use crate::addon::Addons;
use crate::chart::Charts;
use crate::context::Context;
use crate::manifest::{LAST_KNOWN_MINOR, RelPath, minor_of};
use crate::runtime::Concern;
use crate::site::desired::{Condition, File};
use crate::subject::Subject;

#[derive(Debug, Serialize, Deserialize)]
pub struct Question {
    /// With a tree, only what that touches is checked, and only the findings that it brings count.
    #[serde(flatten)]
    pub proposal: Proposal,
    /// By default, the cluster's.
    pub kube_version: Option<String>,
    /// Also ask what taking over another controller's charts would change.
    pub adopt: bool,
}

impl Question {
    pub fn about(proposal: Proposal) -> Self {
        Self { proposal, kube_version: None, adopt: false }
    }
}

/// `progress` hears of each chart that is done.
pub async fn preflight(
    context: &Context,
    addons: &Addons,
    charts: &Charts,
    Question { proposal, kube_version, adopt }: Question,
    progress: &(dyn Fn(String) + Sync),
) -> Result<Preflight, String> {
    let is_change = proposal.tree.is_some();
    // Another Kubernetes touches everything.
    let covers_all = !is_change || kube_version.is_some() || adopt;
    let future = Future::of(context, addons, proposal).await?;
    if let Some(error) = future.drafts.iter().find_map(|draft| draft.as_ref().err()) {
        return Err(error.clone());
    }
    let running = context.cluster.link().server.version;
    let kube_version = kube_version.as_ref().unwrap_or(&running);
    let then = Premises {
        context: &future.context,
        addons,
        charts,
        site: &future.site,
        has_archives: future.has_archives,
        inspection: Some(Inspection { kube_version, covers_all, adopt, progress }),
    };
    let mut answer = examine(then, &future.touched, &future.waiting).await?;
    if is_change && !answer.findings.is_empty() {
        let inspection = Inspection { kube_version: &running, covers_all, adopt: false, progress: &|_| {} };
        let now = Premises {
            context,
            site: &future.present,
            has_archives: false,
            inspection: Some(inspection),
            ..then
        };
        let mut paths = future.touched.clone();
        paths.retain(|path| future.present.file(path).is_some());
        answer.set_aside(&examine(now, &paths, &future.waiting).await?.findings);
    }
    if minor_of(kube_version) > Some(LAST_KNOWN_MINOR) {
        let doubt = format!(
            "the APIs that are removed after 1.{LAST_KNOWN_MINOR} are not known; upgrade manifestd first"
        );
        answer.notes.push(Remark::new(&"Kubernetes", kube_version, doubt));
    }
    Ok(answer)
}

/// Checks the files that are `touched`, or all if the inspection says so, and their charts. Those `waiting` are planned
/// too, for what they would prune.
async fn examine(
    premises: Premises<'_>,
    touched: &BTreeSet<RelPath>,
    waiting: &[RelPath],
) -> Result<Preflight, String> {
    let Premises { context, addons, site, inspection, .. } = premises;
    let Some(Inspection { kube_version, covers_all, .. }) = inspection else {
        return Ok(Preflight::default());
    };
    let mut answer = Preflight { kube_version: kube_version.into(), ..Preflight::default() };
    let mut paths = touched.clone();
    if covers_all {
        paths.extend(site.files().map(|(path, _)| path.clone()));
    }
    let mut to_plan = BTreeSet::from_iter(waiting.iter().cloned());
    for path in paths {
        let subject = addons.subject_of(&path);
        if let Some(why) = addons.hold_in(site, &path) {
            if touched.contains(&path) {
                answer.notes.push(Remark::new(&subject, &path, format!("is not checked, as {why}")));
                to_plan.insert(path);
            }
            continue;
        }
        if let Some(file) = site.file(&path) {
            answer.look_at_file(&subject, &path, file);
            answer.files += 1;
        }
        if touched.contains(&path) || context.board.get(&subject).is_some_and(|it| it.state.is_finding()) {
            to_plan.insert(path);
        }
    }
    let mut drafts = place(addons, site, to_plan);
    drafts.iter_mut().filter(|draft| draft.standing.hold.is_some()).for_each(Placed::set_aside);
    let scene = Scene::new(premises, &drafts).await;
    let Foreseen { files, other_changes, found } =
        Box::pin(foresee(&scene)).await.map_err(|it| it.message)?;
    answer.charts = found.charts;
    answer.include(found);
    let is_same_server = minor_of(kube_version) <= minor_of(&context.cluster.link().server.version);
    for diff in files {
        let addon = diff.addon.map_or_else(|| addons.subject_of(&diff.file.as_str().into()), Subject::Addon);
        for change in diff.changes {
            answer.look_at_change(&addon.to_string(), change, is_same_server);
        }
    }
    for change in other_changes {
        answer.look_at_change(&change.object.clone(), change, is_same_server);
    }
    crds::find_dropped(&scene, &mut answer).await.map_err(|failure| failure.message)?;
    answer.findings.sort();
    answer.findings.dedup();
    Ok(answer)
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
            Condition::Good | Condition::Empty | Condition::Dangling(_) | Condition::Uncommitted(_) => {}
        }
        for finding in file.findings.iter() {
            if let Some(why) = finding.fault() {
                self.findings.push(Finding {
                    subject: subject.to_string(),
                    object: finding.patch.to_string(),
                    reason: Reason::PatchLapses,
                    message: why.into(),
                    patch: Some(finding.patch.name.to_string()),
                });
            }
        }
        if file.shadows.as_ref().is_some_and(|shadowed| shadowed.has_changed) {
            let message = "the file that it shadows has changed, and none of that would apply; bring the change into \
                           yours, or replace yours by a Patch";
            self.find(Reason::ShadowedChanged, subject, path, message);
        }
        self.find_removed_apis(subject, file.revision.iter().flat_map(|revision| revision.objects.iter()));
    }

    /// `of` is its subject, unless a chart renders it. `is_same_server` is false where the dry run was made on an older
    /// Kubernetes than the one asked about.
    fn look_at_change(&mut self, of: &str, change: PlannedChange, is_same_server: bool) {
        let subject = change.chart.unwrap_or_else(|| of.into());
        let object = change.object;
        let message = change.message.unwrap_or_default();
        let is_known = |it: &Finding| it.object == object || it.subject == object;
        match (change.action, change.reason) {
            (_, Some(reason)) => self.find(reason, &subject, object, message),
            _ if change.concern == Some(Concern::DataLoss) => {
                self.find(Reason::CrdDataLoss, &subject, object, message)
            }
            (Action::Replace, _) => self.replaced.push(Remark::new(&subject, object, message)),
            (Action::Prune, _) => self.pruned.push(Remark::new(&subject, object, message)),
            (Action::Fail, _) if self.findings.iter().any(is_known) => {}
            (Action::Fail, _) if is_same_server => self.find(Reason::RenderFailed, &subject, object, message),
            (Action::Fail, _) => self.notes.push(Remark::new(
                &subject,
                object,
                format!("fails on today's Kubernetes: {message}"),
            )),
            _ => {}
        }
    }

    /// Makes a note of each finding that the site has already.
    fn set_aside(&mut self, known: &[Finding]) {
        let old = self.findings.extract_if(.., |finding| known.iter().any(|it| it.is_same_as(finding)));
        for Finding { subject, object, message, .. } in old {
            self.notes.push(Remark { subject, object, message: format!("as it is already: {message}") });
        }
    }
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
