//! What drafts would change in the releases of HelmCharts.

mod inspect;
mod outcome;
mod release;
mod selection;
mod upgrade;

use futures::StreamExt;
use tokio_util::sync::CancellationToken;

use self::outcome::Rendered;
use self::release::{Preview, note_failure};
use super::scene::Scene;
use crate::manifest::RelPath;
use crate::runtime::{Result, RetryClass};
use crate::subject::ChartName;
use crate::text::count;

/// Each holds a chart and its output in memory.
const AT_ONCE: usize = 4;

/// Tells the scene's index what the releases would want. Each has the draft to show it under, if one concerns it.
pub async fn render_all<'a>(
    scene: &Scene<'a>,
    has_helm: bool,
) -> Result<Vec<(Option<&'a RelPath>, Rendered)>> {
    let charts = selection::select(scene, has_helm).await?;
    let progress = |step: String| scene.inspection.iter().for_each(|it| (it.progress)(step.clone()));
    if !charts.is_empty() {
        progress(format!("checking {}", count(charts.len(), "chart")));
    }
    let all: Vec<_> = charts.iter().map(|(name, path)| (name, path.is_some())).collect();
    let tell = |done: usize, name: &ChartName| progress(format!("{done} of {}: {name}", charts.len()));
    let mut rendered = render_in_order(scene, &all, &tell).await;
    // A chart that needs what another provides is tried again in a real deploy too. What is provided only grows.
    loop {
        let outdated: Vec<_> =
            (0..all.len()).filter(|at| rendered[*at].is_outdated(&scene.provided)).collect();
        if outdated.is_empty() {
            break;
        }
        let again: Vec<_> = outdated.iter().map(|at| all[*at]).collect();
        for (at, anew) in outdated.into_iter().zip(render_in_order(scene, &again, &|_, _| {}).await) {
            rendered[at] = anew;
        }
    }
    for chart in &mut rendered {
        if chart.conclude(scene).await {
            note_failure(scene, chart).await;
        }
    }
    let mut failures = rendered.iter().filter_map(|it| it.failure.as_ref());
    match failures.find(|failure| failure.retry_class == RetryClass::Outage) {
        Some(outage) if scene.inspection.is_some() => Err(outage.clone()),
        _ => Ok(charts.values().copied().zip(rendered).collect()),
    }
}

/// A few render at once, but they turn to the index in order. Each of `charts` says whether a draft concerns it.
async fn render_in_order(
    scene: &Scene<'_>,
    charts: &[(&ChartName, bool)],
    tell: &(dyn Fn(usize, &ChartName) + Sync),
) -> Vec<Rendered> {
    let mut previous = CancellationToken::new();
    previous.cancel();
    let mut jobs = Vec::new();
    for (place, &(name, is_drafted)) in charts.iter().enumerate() {
        let done = CancellationToken::new();
        let turn = std::mem::replace(&mut previous, done.clone());
        jobs.push(async move {
            let preview = Preview { scene, name, is_drafted, turn: &turn };
            let rendered = Box::pin(preview.run()).await;
            turn.cancelled().await;
            done.cancel();
            tell(place + 1, name);
            rendered
        });
    }
    futures::stream::iter(jobs).buffered(AT_ONCE).collect().await
}
