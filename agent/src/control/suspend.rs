//! `suspend` and `resume`, and the end of a suspension that has a time.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};
use tracing::{debug, info};

use super::handle::current;
use super::{Control, Reply};
use crate::addon::commands;
use crate::cluster::{ApiError, MANAGER, fields};
use crate::helm::helmchart;
use crate::status::State;
use crate::subject::{ChartName, Subject};
use crate::suspension::{GlobalSuspend, Suspension};

/// The clock can be set while a timer runs.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);
/// Between two looks, as the board can change all the time.
const PAUSE: Duration = Duration::from_millis(500);

/// No name means everything. No terms means to resume.
pub(super) async fn suspend(
    control: &Control,
    name: Option<String>,
    terms: Option<Suspension>,
) -> Result<Reply, String> {
    let status = current(control).await?;
    let context = &control.context;
    // The command has read this node's clock, and any server may be the one to resume.
    let terms = terms.map(|terms| Suspension {
        until: terms.until.map(|until| context.cluster.in_server_time(until)),
        ..terms
    });
    let terms = terms.as_ref();
    let deed = terms.map_or("resumed".into(), ToString::to_string);
    let mut done = Vec::new();
    // Only a `resume` that names a file or folder ends its rollback.
    let ends_rollbacks = terms.is_none() && name.is_some();
    if let Some(name) = &name
        && ends_rollbacks
        && super::site::resume_folder(control, &status, name).await?
    {
        return Ok(Reply::Done(vec![name.clone()]));
    }
    let is_for_all = name.is_none();
    let named = match name {
        Some(_) if terms.is_none() && context.global_suspend.terms().is_some() => {
            return Err(context.global_suspend.message().unwrap_or_default());
        }
        Some(name) => status.select(&[name])?,
        None => {
            GlobalSuspend::set(&context.cluster, terms).await.map_err(|error| error.to_string())?;
            let mut changes = context.global_suspend.changes();
            let is_seen =
                changes.wait_for(|seen| seen.as_ref().is_some_and(|it| it.is_some() == terms.is_some()));
            timeout(Duration::from_secs(10), is_seen)
                .await
                .map(drop)
                .map_err(|_| "the daemon has not seen it yet")?;
            info!("everything was {deed} by the operator");
            if terms.is_some() {
                done.extend(status.items.iter().map(|it| it.subject()))
            }
            // Resuming everything includes what was suspended by name.
            status
                .items
                .iter()
                .filter(|it| terms.is_none() && it.state == State::Suspended)
                .cloned()
                .collect()
        }
    };
    for subject in named.iter().map(|it| it.subject()) {
        match &subject {
            Subject::Addon(addon) if ends_rollbacks && end_rollback(control, addon).await? => {}
            Subject::Addon(addon)
                if is_for_all && !commands::is_suspended_by_name(&control.addons, addon) =>
            {
                done.push(subject);
                continue;
            }
            Subject::Addon(addon) => match commands::set_suspended(&control.addons, addon, terms).await {
                Err(commands::CommandError::Refused(_)) if terms.is_none() => {}
                set => set.map_err(|error| error.to_string())?,
            },
            Subject::Chart(chart) if !annotate(control, chart, Suspension::annotations(terms)).await? => {
                continue;
            }
            Subject::Chart(_) => {}
        }
        info!("{subject} was {deed} by the operator");
        done.push(subject);
    }
    // So that a `status` or `wait` that follows does not see the state from before.
    let board = &context.board;
    let mut changes = context.board.changes();
    let lags = |subject| {
        board.get(subject).is_some_and(|report| {
            report.state != State::Unmanaged && (report.state == State::Suspended) != terms.is_some()
        })
    };
    let shown = async {
        while done.iter().any(lags) {
            changes.changed().await.ok();
        }
    };
    timeout(Duration::from_secs(3), shown).await.ok();
    Ok(Reply::Done(done.iter().map(ToString::to_string).collect()))
}

/// False if the addon is not rolled back, or is suspended too. That ends first.
async fn end_rollback(control: &Control, addon: &str) -> Result<bool, String> {
    let path = commands::path_of(&control.addons, addon).map_err(|error| error.to_string())?;
    commands::going_back::end_rollback(&control.addons, addon, &path).await.map_err(|error| error.to_string())
}

/// Takes the marks off when their time has come, so that every node and `kubectl` agree. Runs for the agent's life.
pub(super) async fn end_when_due(control: Control) {
    let context = &control.context;
    let (mut reports, mut global_suspend) = (context.board.changes(), context.global_suspend.changes());
    loop {
        let general = context.global_suspend.terms().and_then(|terms| terms.until);
        let (own, subjects) = context.board.next_resumption().unzip();
        let is_due =
            |until: Option<Timestamp>| until.is_some_and(|until| until <= context.cluster.server_time());
        let due = subjects.into_iter().flatten().filter(|_| is_due(own)).map(Some);
        for subject in due.chain(is_due(general).then_some(None)).collect::<Vec<_>>() {
            if let Err(error) = end(&control, subject.as_ref()).await {
                debug!("a suspension is over, and stays for now: {error}");
            }
        }
        sleep(PAUSE).await;
        let timer = async {
            let Some(next) = general.into_iter().chain(own).min() else {
                return std::future::pending().await;
            };
            sleep(
                next.duration_since(context.cluster.server_time())
                    .try_into()
                    .unwrap_or(PAUSE)
                    .min(LONGEST_SLEEP),
            )
            .await
        };
        tokio::select! {
            _ = reports.changed() => {}
            _ = global_suspend.changed() => {}
            () = timer => {}
        }
    }
}

async fn end(control: &Control, subject: Option<&Subject>) -> Result<(), ApiError> {
    let cluster = &control.context.cluster;
    let path = match subject {
        Some(Subject::Addon(name)) => crate::addon::path_of(name),
        Some(Subject::Chart(chart)) => helmchart::path_of(chart),
        None => GlobalSuspend::path(),
    };
    let live = cluster
        .get(&path)
        .await?
        .filter(|live| Suspension::of(live).is_some_and(|terms| terms.is_over(cluster.server_time())));
    let Some(live) = live else { return Ok(()) };
    match subject {
        Some(_) => drop(cluster.patch(&path, MANAGER, &Suspension::ending(&live)).await?),
        None => drop(cluster.delete(&path, fields::uid(&live), Some(fields::version(&live))).await?),
    }
    info!("the suspension of {} is over", subject.map_or("everything".into(), ToString::to_string));
    Ok(())
}

/// False if the chart does not exist.
pub(super) async fn annotate(
    control: &Control,
    chart: &ChartName,
    annotations: Value,
) -> Result<bool, String> {
    let patch = json!({"metadata": {"annotations": annotations}});
    match control.context.cluster.patch(&helmchart::path_of(chart), MANAGER, &patch).await {
        Err(error) if error.is_not_found() => Ok(false),
        patched => patched.map(|_| true).map_err(|error| format!("{chart}: {error}")),
    }
}
