//! Which release a chart means: its namespace and driver, and whether another chart means it too.

use serde_json::Value;

use super::PassContext;
use crate::chart::inputs::target_namespace;
use crate::chart::k3s::claim;
use crate::chart::status::ChartStatus;
use crate::chart::status::reporter::Reporter;
use crate::cluster::fields;
use crate::helm::carried;
use crate::helm::helmchart::{name_of, path_of};
use crate::helm::release::{DECLARED_IN_LABEL, Release};
use crate::helm::spec::{from_word, word};
use crate::runtime::{Failure, Note, Result, StatusReason};

/// The release that the status names, or else the one that the spec does.
pub fn of_status(pass_context: &PassContext<'_>, chart: &Value, status: &ChartStatus) -> Release {
    let declared = || from_word(carried::whole(chart)["spec"]["driver"].as_str()?);
    let driver = status.release_driver.or_else(declared).unwrap_or_default();
    pass_context.release(status.release_namespace.as_deref().unwrap_or(target_namespace(chart)), driver)
}

/// Two HelmCharts of one name in different namespaces can mean the same release. One that is on its way out hands
/// it over. Otherwise the one that made it keeps it; before that, the older.
pub async fn check_clash(pass_context: &PassContext<'_>, chart: &Value, release: &Release) -> Result<()> {
    for other in pass_context.charts.namesakes(pass_context.name) {
        let rival = release.cluster.get(&path_of(&other)).await?;
        let Some(rival) = rival.filter(|rival| target_namespace(rival) == release.namespace) else {
            continue;
        };
        let history = release.history().await?;
        let maker = history.latest.as_ref().and_then(|latest| latest.revision.label(DECLARED_IN_LABEL));
        let rank = |chart: &Value| {
            let name = name_of(chart);
            let is_leaving = fields::is_terminating(chart)
                || pass_context.charts.context.objects.index().is_leaving(&name);
            (
                is_leaving,
                maker != Some(&name.namespace),
                !claim::is_held(chart),
                fields::created(chart),
                fields::uid(chart).to_owned(),
            )
        };
        if rank(&rival) < rank(chart) {
            return Err(Failure::invalid(
                StatusReason::ReleaseClash,
                format!("clash: {other} manages the same release; rename one of the two"),
            ));
        }
    }
    Ok(())
}

/// Remembers where the release is, and reports those that an edit of `targetNamespace` left behind.
pub async fn track(
    pass_context: &PassContext<'_>,
    reporter: &mut Reporter<'_>,
    release: &Release,
) -> Result<()> {
    let status = &reporter.status;
    if let Some(driver) = status.release_driver.filter(|driver| *driver != release.driver)
        && pass_context.release(&release.namespace, driver).exists().await?
    {
        let message =
            format!("spec.driver cannot change while there is a release; set it back to {}", word(driver));
        return Err(Failure::invalid(StatusReason::InvalidSpec, message));
    }
    let mut former = Vec::new();
    for namespace in status
        .former_namespaces
        .iter()
        .chain(&status.release_namespace)
        .filter(|it| **it != release.namespace)
    {
        if pass_context.release(namespace, release.driver).exists().await? {
            former.push(namespace.clone());
        }
    }
    let left = |namespace: &String| left_behind(namespace, &release.name);
    reporter.tell(&Vec::from_iter(
        former.iter().filter(|name| !status.former_namespaces.contains(name)).map(left),
    ));
    let status = &mut reporter.status;
    status.notes.extend(former.iter().map(left));
    (status.former_namespaces, status.release_namespace, status.release_driver) =
        (former, Some(release.namespace.clone()), Some(release.driver));
    Ok(())
}

pub fn left_behind(namespace: &str, name: &str) -> Note {
    let message = format!(
        "left behind when targetNamespace changed; `helm uninstall -n {namespace} {name}` removes it"
    );
    Note::new(format!("release {namespace}/{name}"), message)
}
