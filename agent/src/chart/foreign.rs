//! The release of a chart that another controller runs. The health gate judges its workloads all the same.

use super::controller::Charts;
use super::status::ChartStatus;
use crate::helm::helmchart::{path_of, target_namespace};
use crate::helm::inventory::ReleaseInventory;
use crate::helm::spec::from_word;
use crate::ownership::{Claims, Wants};
use crate::runtime::Result;
use crate::subject::ChartName;

/// What the release of the chart `name` has, if its latest revision is deployed. The index is not told.
pub async fn deployed_objects(charts: &Charts, name: &ChartName) -> Result<Option<Claims>> {
    let context = &charts.context;
    let Some(chart) = context.cluster.get(&path_of(name)).await? else { return Ok(None) };
    let declared_driver = chart["spec"]["driver"].as_str().and_then(from_word);
    let driver = declared_driver.or(ChartStatus::of(&chart).release_driver).unwrap_or_default();
    let release = charts.releases().open(&name.name, target_namespace(&chart), driver);
    let history = release.history().await?;
    if history.deployed().is_none() {
        return Ok(None);
    }
    let mut inventory = ReleaseInventory::of(&context.objects, &chart);
    inventory.set_contents(&release.stored_contents(&history).await?);
    Ok(Some(Claims {
        wants: Wants::Known(inventory.declared),
        tracked: inventory.recorded.into(),
        ..Claims::default()
    }))
}
