//! What dropping some files into the directory would do.

use parking_lot::Mutex;

use super::change::{Action, FileDiff};
use super::placing::{Placed, place};
use super::proposal::Proposal;
use super::scene::Scene;
use super::{chart, file, release};
use crate::addon::Addons;
use crate::chart::Charts;
use crate::context::Context;
use crate::manifest::kinds;
use crate::ownership::{Attempt, Claims, Reading, Wants};
use crate::settings::HelmExecutor;

pub async fn diff(context: &Context, addons: &Addons, charts: &Charts, proposal: Proposal) -> Vec<FileDiff> {
    let addons = addons.clone();
    let placed = tokio::task::spawn_blocking(move || place(&addons, &proposal)).await.unwrap_or_default();
    foresee(context, charts, &placed, Reading::Undeployed(Attempt::Failed)).await
}

pub async fn foresee(
    context: &Context,
    charts: &Charts,
    placed: &[Result<Placed, (String, String)>],
    failing_chart: Reading,
) -> Vec<FileDiff> {
    let scene = Scene {
        context,
        cluster: context.cluster.dry_run(),
        objects: context.objects.detached(),
        drafts: placed.iter().flatten().collect(),
        failing_chart,
        plain_values: Mutex::default(),
    };
    for Placed { path, objects, inventory, .. } in &scene.drafts {
        let (declared, tracked) = (objects.clone(), inventory.clone());
        scene.objects.claim(
            &path.into(),
            Claims {
                wants: Wants::Known(declared),
                tracked,
                is_wanted: true,
                applies_here: true,
                ..Claims::default()
            },
        );
    }
    // Charts go first, as what they render decides what becomes of the objects of files.
    let has_helm = context.settings.helm_executor != HelmExecutor::None;
    let mut releases = if has_helm { chart::render_all(&scene, charts).await } else { Vec::new() };
    let mut diffs = Vec::new();
    for draft in placed {
        diffs.push(match draft {
            Err((file, error)) => {
                FileDiff { file: file.clone(), error: Some(error.clone()), ..FileDiff::default() }
            }
            Ok(draft @ Placed { path, standing, .. }) => {
                let (mut changes, dropped) = file::changes(&scene, draft).await;
                for (_, release) in releases.extract_if(.., |(of, _)| *of == path).collect::<Vec<_>>() {
                    changes.extend(release.changes(&scene).await);
                }
                for (id, fate) in dropped {
                    let ends_release = has_helm && fate.action == Action::Prune && id.is(kinds::HELM_CHART);
                    changes.push(fate);
                    if ends_release {
                        changes.extend(release::uninstall(&scene, charts, &id).await);
                    }
                }
                let (file, addon, hold) = (path.to_string(), standing.addon.clone(), standing.hold.clone());
                let (removed, from) = (draft.file.is_none(), draft.from.as_ref().map(ToString::to_string));
                FileDiff { file, addon, hold, changes, removed, from, ..FileDiff::default() }
                    .with_patches(draft.file.as_ref())
            }
        });
    }
    diffs
}
