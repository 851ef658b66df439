//! Plans every draft of a scene, and the charts that it concerns.

use std::collections::{BTreeSet, HashMap, HashSet};

use futures::StreamExt;

use super::change::{Action, FileDiff, PlannedChange};
use super::dependencies::{self, Member, Unmet};
use super::fates::free_needed;
use super::findings::{Preflight, Reason};
use super::placing::Placed;
use super::scene::Scene;
use super::{chart, file, release, restarts};
use crate::manifest::{ObjectId, RelPath, kinds};
use crate::runtime::Result;
use crate::settings::HelmExecutor;
use crate::site::source::LayerKind;
use crate::status::State;
use crate::subject::{ChartName, Subject};

/// So many files have their dry runs at once. More would keep the daemon's own writes waiting.
const FILES_AT_ONCE: usize = 4;

#[derive(Default)]
pub struct Foreseen {
    /// One for each draft, in order. Then the files that the drafts would leave waiting.
    pub files: Vec<FileDiff>,
    /// Of the charts that no draft concerns.
    pub other_changes: Vec<PlannedChange>,
    /// What an inspection has found in the charts.
    pub found: Preflight,
}

/// Only an inspection fails, if the cluster does not answer.
pub async fn foresee(scene: &Scene<'_>) -> Result<Foreseen> {
    let mut foreseen = Foreseen::default();
    let has_helm = scene.context.settings.helm_executor != HelmExecutor::None;
    // Charts go first, as what they render decides what becomes of the objects of files.
    let mut charts = chart::render_all(scene, has_helm).await?;
    foreseen.found.charts = charts.len();
    for (_, rendered) in &mut charts {
        foreseen.found.include(std::mem::take(&mut rendered.found));
    }
    let declared_by_charts = charts.iter().flat_map(|(_, it)| it.charts.clone()).collect();
    let dry_runs: Vec<_> = scene.drafts.iter().map(|draft| Box::pin(file::changes(scene, draft))).collect();
    let dry_runs: Vec<_> = futures::stream::iter(dry_runs).buffered(FILES_AT_ONCE).collect().await;
    for (draft @ Placed { path, standing, .. }, (mut changes, dropped)) in scene.drafts.iter().zip(dry_runs) {
        for (_, rendered) in charts.extract_if(.., |(of, _)| *of == Some(path)).collect::<Vec<_>>() {
            changes.extend(rendered.changes(scene).await);
        }
        for (id, fate) in dropped {
            let ends_release = fate.action == Action::Prune && id.is(kinds::HELM_CHART);
            changes.push(fate);
            if ends_release {
                changes.extend(release::uninstall(scene, scene.charts, &id).await);
            }
        }
        let diff = FileDiff {
            file: path.to_string(),
            addon: standing.addon.clone(),
            hold: standing.hold.clone(),
            changes,
            removed: draft.file.is_none(),
            from: draft.from.as_ref().map(ToString::to_string),
            ..FileDiff::default()
        };
        foreseen.files.push(diff.with_patches(draft.file.as_ref()));
    }
    for (_, rendered) in charts {
        foreseen.other_changes.extend(rendered.changes(scene).await);
    }
    let of_files = foreseen.files.iter_mut().flat_map(|diff| &mut diff.changes);
    free_needed(&scene.objects, &scene.cluster, of_files.chain(&mut foreseen.other_changes).collect()).await;
    let of_files = foreseen.files.iter_mut().flat_map(|diff| &mut diff.changes);
    restarts::note(scene, of_files.chain(&mut foreseen.other_changes));
    for diff in &mut foreseen.files {
        // What was kept before is no news.
        diff.changes
            .retain(|it| it.action != Action::Keep || it.dropped.as_ref().is_none_or(|it| !it.is_old));
    }
    for Unmet { path, object, blocked } in unmet_dependencies(scene, declared_by_charts) {
        let change = PlannedChange::new(Action::Fail, ObjectId::as_written(object)).because(blocked);
        let change = PlannedChange { reason: Some(Reason::DependencyUnmet), ..change };
        match foreseen.files.iter_mut().find(|diff| diff.file == path.as_str()) {
            Some(diff) => {
                hold_prunes(diff, "once what it depends on is Ready");
                diff.changes.push(change);
            }
            None => foreseen.files.push(FileDiff {
                file: path.to_string(),
                addon: scene.addons.standing(&path).addon,
                layer: scene.site.file(&path).map(|file| file.layer.id.kind()),
                changes: vec![change],
                ..FileDiff::default()
            }),
        }
    }
    let withdrawn = scene.drafts.iter().filter(|it| it.is_blank && it.standing.layer.is_vendors());
    let withdrawn: HashSet<_> = withdrawn.map(|draft| draft.path.as_str()).collect();
    let is_vendors =
        |diff: &FileDiff| diff.layer == Some(LayerKind::Vendor) || withdrawn.contains(&*diff.file);
    if foreseen.files.iter().any(|diff| diff.fails() && is_vendors(diff)) {
        for diff in foreseen.files.iter_mut().filter(|diff| is_vendors(diff)) {
            hold_prunes(diff, "once all of the vendor's upgrade is Ready");
        }
    }
    Ok(foreseen)
}

/// Gives each deletion in `diff` this condition, unless it has one.
fn hold_prunes(diff: &mut FileDiff, condition: &str) {
    for change in
        diff.changes.iter_mut().filter(|change| change.action == Action::Prune && !change.is_conditional)
    {
        change.wait_for(condition);
    }
}

/// Those of the drafts, and those of other files that name what the drafts take away.
fn unmet_dependencies<'a>(scene: &Scene<'a>, mut charts: Vec<ChartName>) -> Vec<Unmet<'a>> {
    let Scene { addons, site, context, .. } = *scene;
    let objects_at =
        |path: &RelPath| site.file(path).and_then(|it| it.revision.as_ref()).map(|it| &*it.objects);
    if !site.files().any(|(path, _)| objects_at(path).is_some_and(dependencies::has_any)) {
        return Vec::new();
    }
    let drafts: HashMap<_, _> = scene.drafts.iter().map(|draft| (&draft.path, *draft)).collect();
    let (mut members, mut removed) = (Vec::new(), Vec::new());
    let paths: BTreeSet<_> = site.files().map(|(path, _)| path.clone()).chain(addons.paths()).collect();
    for path in paths {
        let draft = drafts.get(&path);
        // A file that moves takes its Addon along.
        let subject = addons.subject_of(draft.and_then(|it| it.from.as_ref()).unwrap_or(&path));
        // Another server can have a file that this one lacks.
        let is_left_over = site.file(&path).is_none()
            && context
                .board
                .get(&subject)
                .is_some_and(|it| it.state == State::NoFile && !it.satisfies_dependents());
        let Subject::Addon(addon) = subject else { continue };
        let member = Member { addon, objects: objects_at(&path).unwrap_or_default(), path };
        if draft.is_some_and(|it| it.is_blank) {
            removed.push(member);
        } else if !is_left_over {
            members.push(member);
        }
    }
    let live: Vec<_> = scene.objects.index().charts().cloned().collect();
    let (uninstalled, staying): (Vec<_>, Vec<_>) =
        live.into_iter().partition(|chart| scene.prunes(&ObjectId::of_chart(chart)));
    charts.extend(staying);
    let mut unmet = dependencies::unmet(&members, &charts);
    if unmet.is_empty() {
        return unmet;
    }
    members.extend(removed);
    charts.extend(uninstalled);
    let anyway = dependencies::unmet(&members, &charts);
    unmet.retain(|Unmet { path, blocked, .. }| {
        let is_new =
            drafts.contains_key(path) || !anyway.iter().any(|it| (&it.path, &it.blocked) == (path, blocked));
        is_new && addons.hold_in(site, path).is_none()
    });
    unmet
}
