//! The first step of a pass: finds the release of a chart, and tells the index what it has.

use serde_json::Value;

use super::context::{PassContext, unless_outage};
use super::state::Next;
use super::{suspended, target};
use crate::chart::follow::Followed;
use crate::chart::inputs::{Declared, sources_of_values};
use crate::chart::status::reporter::Reporter;
use crate::helm::helmchart::target_namespace;
use crate::helm::inventory::ReleaseInventory;
use crate::helm::release::{History, Release};
use crate::ownership::Claims;
use crate::runtime::{Result, StatusReason};
use crate::subject::ChartName;

/// A chart that is valid and not suspended.
pub struct Observed<'a> {
    pub chart: Declared<'a>,
    pub config: Option<Value>,
    pub release: Release,
}

/// `None` for a chart that is suspended. It is read all the same, and so is an invalid one: their releases have objects.
pub async fn observe<'a>(
    pass_context: &PassContext<'_>,
    namesakes: &[ChartName],
    object: &'a Value,
    inventory: &mut ReleaseInventory,
    reporter: &mut Reporter<'_>,
    next: &mut Next,
) -> Result<Option<(Observed<'a>, History)>> {
    let declared = declared_release(pass_context, namesakes, object, reporter).await;
    let in_status = target::of_status(&pass_context.releases, object, &reporter.status);
    let config = pass_context.read_config().await?;
    reporter.attempt.note_config(object, config.as_ref());
    if !declared.as_ref().is_err_and(|failure| failure.reason == StatusReason::ReleaseClash) {
        next.followed.push(Followed::Records(in_status.driver));
        inventory.inputs = sources_of_values(object, config.as_ref());
    }
    if let Some(why) = suspended::why(pass_context.global_suspend, object) {
        let history = unless_outage(read_release(&in_status, inventory).await)?;
        suspended::report(pass_context, reporter, &why, config.as_ref(), history, next).await?;
        return Ok(None);
    }
    if declared.as_ref().is_err_and(|failure| failure.reason == StatusReason::InvalidSpec) {
        read_release(&in_status, inventory).await?;
    }
    let (chart, release) = declared?;
    let history = read_release(&release, inventory).await?;
    Ok(Some((Observed { chart, config, release }, history)))
}

/// The release that the spec names. Fails if another HelmChart has it.
async fn declared_release<'a>(
    pass_context: &PassContext<'_>,
    namesakes: &[ChartName],
    object: &'a Value,
    reporter: &mut Reporter<'_>,
) -> Result<(Declared<'a>, Release)> {
    let chart = Declared::read(object)?;
    let release = pass_context.release(target_namespace(object), chart.spec.driver);
    if let Err(failure) = target::check_clash(pass_context.objects, namesakes, object, false, &release).await
    {
        pass_context.objects.claim(&pass_context.name.into(), Claims::none());
        return Err(failure);
    }
    target::track(pass_context, reporter, &release).await?;
    Ok((chart, release))
}

/// Reads the release, and tells the index what it has.
pub async fn read_release(release: &Release, inventory: &mut ReleaseInventory) -> Result<History> {
    enter_release(release, release.history().await?, inventory).await
}

/// Tells the index what the release has, by a `history` that has just been read.
pub async fn enter_release(
    release: &Release,
    history: History,
    inventory: &mut ReleaseInventory,
) -> Result<History> {
    inventory.set_contents(&release.all_contents(&history).await?);
    inventory.publish();
    Ok(history)
}
