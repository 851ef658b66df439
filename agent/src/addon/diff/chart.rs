//! What a draft would change in a Helm release.

use super::{Action, Change, Preview};
use crate::cluster::ObjectId;
use crate::manifest::{Object, kinds};
use crate::subject::Subject;

impl Preview<'_> {
    /// What a HelmChart or HelmChartConfig would change in its release.
    pub(super) async fn rendered(&self, object: &Object) -> Vec<Change> {
        if !object.is(kinds::HELM_CHART) && !object.is(kinds::HELM_CHART_CONFIG) {
            return Vec::new();
        }
        let namespace = object.namespace_or_default();
        let drafted = |kind: &str| {
            let id = ObjectId {
                group: object.group().into(),
                kind: kind.into(),
                namespace: Some(namespace.into()),
                name: object.name.clone(),
            };
            let mut value = self.objects().find(|other| id.is_declared_by(other))?.value();
            value["metadata"]["namespace"] = namespace.into();
            Some(value)
        };
        let subject = Subject::Chart { namespace: namespace.into(), name: object.name.to_string() };
        let rendering = async {
            let chart = match drafted("HelmChart") {
                Some(_) if &*object.kind != "HelmChart" => None,
                Some(chart) => Some(chart),
                None => {
                    let path = crate::helm::charts().path(Some(namespace), &object.name);
                    self.engine.context.cluster.get(&path).await.map_err(|error| error.to_string())?
                }
            };
            let Some(chart) = chart else { return Ok(Vec::new()) };
            self.charts.diff(&chart, drafted("HelmChartConfig").as_ref()).await
        };
        match rendering.await {
            Err(why) => {
                vec![Change::new(Action::Fail, &subject).because(format!("it does not render: {why}"))]
            }
            Ok(changes) => changes
                .into_iter()
                .map(|change| {
                    let action = match (&change.before, &change.after) {
                        (None, _) => Action::Create,
                        (_, None) => Action::Prune,
                        _ => Action::Change,
                    };
                    Change {
                        chart: Some(subject.to_string()),
                        before: change.before,
                        after: change.after,
                        ..Change::new(action, change.id)
                    }
                })
                .collect(),
        }
    }
}
