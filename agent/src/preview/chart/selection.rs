//! Which charts a scene renders.

use indexmap::IndexMap;

use crate::cluster::{Filter, fields};
use crate::helm::helmchart::{self, name_of};
use crate::manifest::{ObjectId, RelPath, kinds};
use crate::preview::scene::Scene;
use crate::runtime::Result;
use crate::status::State;
use crate::subject::ChartName;

/// Each with the draft to show it under, if one concerns it.
pub(super) async fn select<'a>(
    scene: &Scene<'a>,
    has_helm: bool,
) -> Result<IndexMap<ChartName, Option<&'a RelPath>>> {
    let mut charts = IndexMap::new();
    if has_helm {
        charts.extend(concerned(scene).into_iter().map(|(name, path)| (name, Some(path))));
    }
    // A static archive can change under a chart that no file here declares.
    let may_concern_any =
        (has_helm && scene.has_archives) || scene.inspection.is_some_and(|it| it.covers_all);
    if !may_concern_any {
        return Ok(charts);
    }
    let adopt = scene.inspection.is_some_and(|it| it.adopt);
    let live = scene.cluster.list(&helmchart::charts().collection(None), &Filter::metadata()).await?;
    for name in live.iter().filter(|chart| !fields::is_terminating(chart)).map(name_of) {
        if !scene.prunes(&ObjectId::of_chart(&name)) && (adopt || !is_anothers(scene, &name)) {
            charts.entry(name).or_insert(None);
        }
    }
    Ok(charts)
}

/// Whether another controller runs the chart.
pub(super) fn is_anothers(scene: &Scene<'_>, name: &ChartName) -> bool {
    scene.context.board.get(&name.subject()).is_some_and(|report| report.state == State::Unmanaged)
}

/// The charts that the drafts declare, whose config or Secrets they change, or to which they give up an object. Each
/// has the draft to show it under.
fn concerned<'a>(scene: &Scene<'a>) -> IndexMap<ChartName, &'a RelPath> {
    let mut charts = IndexMap::new();
    for draft in &scene.drafts {
        let own = draft.objects.iter().filter(|object| object.is(kinds::HELM_CHART));
        charts.extend(own.filter_map(|it| Some((ObjectId::as_written(it).chart()?, &draft.path))));
    }
    for draft in &scene.drafts {
        let declared = draft.objects.iter().map(|object| ObjectId::in_either_scope(object)[1].clone());
        for id in declared.chain(scene.pruned_from(draft).cloned()) {
            let mut affected = waiting_for(scene, &id);
            if id.is(kinds::HELM_CHART_CONFIG) {
                affected.extend(id.chart());
            } else if id.is(kinds::SECRET) {
                affected.extend(scene.objects.index().charts_reading(&id));
            }
            for chart in affected.into_iter().filter(|chart| !scene.prunes(&ObjectId::of_chart(chart))) {
                charts.entry(chart).or_insert(&draft.path);
            }
        }
    }
    charts
}

/// The charts that want `id` for their next revision, if no file would declare it any more.
fn waiting_for(scene: &Scene<'_>, id: &ObjectId) -> Vec<ChartName> {
    let index = scene.objects.index();
    if index.declarers(id).next().is_some() {
        return Vec::new();
    }
    index
        .holders(id)
        .filter(|(_, entry)| entry.pending)
        .filter_map(|(owner, _)| owner.chart().cloned())
        .collect()
}
