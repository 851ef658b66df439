//! Which release a chart means: its namespace and driver, and whether another chart means it too.

use serde_json::Value;

use super::context::PassContext;
use crate::chart::k3s::claim;
use crate::chart::status::ChartStatus;
use crate::chart::status::reporter::Reporter;
use crate::cluster::fields;
use crate::helm::carried;
use crate::helm::helmchart::{name_of, path_of, target_namespace};
use crate::helm::release::record::DECLARED_IN_LABEL;
use crate::helm::release::{Release, Releases};
use crate::helm::spec::{from_word, word};
use crate::objects::Objects;
use crate::runtime::{Failure, Note, Result, StatusReason};
use crate::subject::ChartName;

/// The release that the status names, or else the one that the spec does.
pub fn of_status(releases: &Releases, chart: &Value, status: &ChartStatus) -> Release {
    let declared = || from_word(carried::whole(chart)["spec"]["driver"].as_str()?);
    let driver = status.release_driver.or_else(declared).unwrap_or_default();
    releases.open(
        fields::name(chart),
        status.release_namespace.as_deref().unwrap_or(target_namespace(chart)),
        driver,
    )
}

/// Two HelmCharts of one name in different namespaces can mean the same release. One that is on its way out hands
/// it over. Otherwise the one that made it keeps it; before that, the older. `is_ending` takes `chart` for deleted.
pub async fn check_clash(
    objects: &Objects,
    namesakes: &[ChartName],
    chart: &Value,
    is_ending: bool,
    release: &Release,
) -> Result<()> {
    for other in namesakes {
        let rival = release.cluster.get(&path_of(other)).await?;
        let Some(rival) = rival.filter(|rival| target_namespace(rival) == release.namespace) else {
            continue;
        };
        let history = release.history().await?;
        let maker = history.latest.as_ref().and_then(|latest| latest.revision.label(DECLARED_IN_LABEL));
        let rank = |chart: &Value, is_ending: bool| {
            let name = name_of(chart);
            let is_leaving = is_ending || objects.index().is_leaving(&name);
            (
                is_leaving,
                maker != Some(&name.namespace),
                !claim::is_held(chart),
                fields::created(chart),
                fields::uid(chart).to_owned(),
            )
        };
        if rank(&rival, fields::is_terminating(&rival)) < rank(chart, is_ending) {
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
    status.former_namespaces = former;
    status.release_namespace = Some(release.namespace.clone());
    status.release_driver = Some(release.driver);
    Ok(())
}

pub fn left_behind(namespace: &str, name: &str) -> Note {
    let message = format!(
        "left behind when targetNamespace changed; `helm uninstall -n {namespace} {name}` removes it"
    );
    Note::new(format!("release {namespace}/{name}"), message)
}
