//! The secrets of a chart as the cluster has it, for those who speak of it outside its pass.

use serde_json::Value;

use super::controller::Charts;
use super::inputs::{Declared, Reader};
use super::status::ChartStatus;
use crate::context::Context;
use crate::helm::helmchart::{configs, namespace, path_of, target_namespace};
use crate::helm::secrecy::{SecretInputs, distrust_unmarked};
use crate::helm::wanted::Wanted;
use crate::redact::Redactor;
use crate::subject::ChartName;

/// What the live `chart` wants, if that can be read.
pub async fn live_inputs(context: &Context, chart: &Value) -> Option<Wanted> {
    let Context { cluster, settings, objects, .. } = context;
    let config = cluster.get(&configs().path_of(&configs().id_of_live(chart))).await.ok()?;
    let mut reader = Reader::new(cluster, namespace(chart));
    let mut wanted = reader.read(&Declared::read(chart).ok()?, config.as_ref(), settings).await.ok()?;
    distrust_unmarked(&mut wanted, objects, chart, config.as_ref());
    Some(wanted)
}

/// For messages about the objects of the chart `name`. `None` if its release cannot be read. It runs no helm.
pub async fn live_redactor(charts: &Charts, name: &ChartName) -> Option<Redactor> {
    let context = &charts.context;
    let chart = context.cluster.get(&path_of(name)).await.ok()??;
    let status = ChartStatus::of(&chart);
    let namespace = status.release_namespace.as_deref().unwrap_or(target_namespace(&chart));
    let release = charts.releases().open(&name.name, namespace, status.release_driver.unwrap_or_default());
    let history = release.history().await.ok()?;
    let mut records: Vec<_> = history.latest.iter().cloned().collect();
    if let Some(base) = history.base().filter(|base| Some(base.number) != history.number()) {
        records.push(release.read(base).await.ok()?);
    }
    let inputs = live_inputs(context, &chart).await.as_ref().map(SecretInputs::of).unwrap_or_default();
    Some(inputs.redactor(&Vec::from_iter(&records)))
}
