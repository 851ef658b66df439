//! The daemon's side of each command.

use std::sync::Arc;

use serde_json::json;
use tokio::sync::mpsc::Sender;
use tracing::info;

use super::handle::current;
use super::protocol::Orders;
use super::suspend::{annotate, suspend};
use super::wait::{until_settled, wait, watch};
use super::{Control, Overview, Reply, Request, site};
use crate::addon::commands;
use crate::helm::inventory::PRUNE_REQUEST;
use crate::manifest::{ObjectId, kinds};
use crate::ownership::Entry;
use crate::preview::leftovers::{self, Leftovers};
use crate::preview::{self, Action};
use crate::runtime::{Note, Priority};
use crate::site::desired::ListedVariable;
use crate::site::source::Layer;
use crate::status::{Report, State};
use crate::subject::{ChartName, Subject};

/// `progress` gets the replies before the last.
pub async fn reply(control: &Control, line: Vec<u8>, progress: &Sender<Reply>) -> Reply {
    let request = serde_json::from_slice(&line);
    // A diff can bring megabytes.
    drop(line);
    match request {
        Ok(request) => answer(control, request, progress).await.unwrap_or_else(Reply::Refused),
        Err(_) => {
            Reply::Refused("the daemon does not understand the request; restart it if it was upgraded".into())
        }
    }
}

/// As the files are on disk now.
async fn vars(control: &Control) -> Result<Reply, String> {
    control.context.source.catch_up().await;
    let stage = control.addons.stage().clone();
    let all =
        control.context.threads().blocking(move || ListedVariable::all_of(&stage.site(), &Layer::file)).await;
    all.map(Reply::Vars).map_err(|error| error.to_string())
}

async fn answer(control: &Control, request: Request, progress: &Sender<Reply>) -> Result<Reply, String> {
    match request {
        Request::Status => Ok(Reply::Status(control.status())),
        Request::Detail { name } => detail(control, name).map(Reply::Status),
        Request::Watch => watch(control, progress).await,
        Request::Wait { names } => wait(control, &names, progress).await.map(Reply::Status),
        Request::WaitHealthy { names, vendor } => {
            super::gate::wait_healthy(control, &names, vendor, progress).await.map(Reply::Status)
        }
        Request::Health { name } => super::gate::health_now(control, name).await.map(Reply::Status),
        Request::Suspend { name, suspended } => {
            suspend(control, Some(name), suspended.then(Default::default)).await
        }
        Request::SuspendOn { name, terms } => suspend(control, name, terms).await,
        Request::Reconcile { name, take } => reconcile(control, name, take).await,
        Request::Vars => vars(control).await,
        Request::History { name } => super::upgrades::history(control, &name).await,
        Request::Rollback { name, to } => super::upgrades::rollback(control, &name, to, progress).await,
        Request::Preflight(question) | Request::PreflightChange(question) => {
            super::preflight(control, question, progress).await.map(Reply::Preflight)
        }
        Request::Directories => Ok(site::directories(control)),
        Request::Deploy(order) => site::deploy(control, order).await,
        Request::AwaitDeploy { revision } => {
            site::await_deploy(control, &revision, progress).await.map(Reply::Status)
        }
        Request::Revisions => site::history(control).await,
        Request::GoBack { name, to } => site::go_back_named(control, name, to, progress).await,
        Request::ResumeSite => site::resume(control).await,
        Request::Leftovers { name } => {
            let Listed { subjects, fates, overrides, orders } = leftovers(control, &name).await?;
            let (delete, rest): (Vec<_>, Vec<_>) =
                fates.into_iter().partition(|fate| fate.action == Action::Prune);
            let (run, keep): (Vec<_>, Vec<_>) = rest.into_iter().partition(|fate| fate.action == Action::Run);
            let note =
                |fate: preview::PlannedChange| Note::new(fate.object, fate.message.unwrap_or_default());
            let addon = match &subjects[..] {
                // The command asks again by this name.
                [Subject::Addon(only)] if control.status().find(only).is_ok_and(|it| it.name == *only) => {
                    only.clone()
                }
                [only] => only.to_string(),
                _ => name,
            };
            Ok(Reply::Leftovers {
                addon,
                delete: delete.into_iter().map(|fate| fate.object).collect(),
                run: run.into_iter().map(note).collect(),
                keep: keep.into_iter().map(note).collect(),
                overrides,
                order: Some(orders),
            })
        }
        Request::Prune { name, order } => prune(control, &name, order, progress).await.map(Reply::Status),
        Request::Diff(proposal) | Request::DiffChange(proposal) => {
            current(control).await?;
            preview::diff(&control.context, &control.addons, &control.charts, proposal).await.map(Reply::Diff)
        }
    }
}

fn detail(control: &Control, name: String) -> Result<Overview, String> {
    let status = control.status();
    let mut items = status.select(&[name])?;
    for report in &mut items {
        let tracked = control.context.objects.index().claims(&report.owner()).map(|it| it.tracked.clone());
        let line = |(id, entry): (&ObjectId, &Entry)| match entry {
            _ if entry.is_dropped() => format!("{id} (no longer declared)"),
            Entry { pending: true, .. } => format!("{id} (not applied)"),
            Entry { borrowed: true, .. } => format!("{id} (borrowed)"),
            _ => id.to_string(),
        };
        Arc::make_mut(report).inventory = tracked.unwrap_or_default().0.iter().map(line).collect();
    }
    Ok(Overview { items, ..status })
}

/// What a prune would do.
#[derive(Default)]
struct Listed {
    /// The addons or the chart that it is about.
    subjects: Vec<Subject>,
    fates: Vec<preview::PlannedChange>,
    overrides: Vec<Note>,
    orders: Orders,
}

impl Listed {
    fn add(&mut self, subject: &Subject, leftovers: Leftovers) {
        if !leftovers.fates.is_empty() || leftovers.order.is_for_all() {
            self.orders.insert(subject.to_string(), leftovers.order);
        }
        self.fates.extend(leftovers.fates.into_iter().map(|(_, fate)| fate));
        self.fates.extend(leftovers.besides);
        self.overrides.extend(leftovers.overrides);
    }
}

async fn leftovers(control: &Control, name: &str) -> Result<Listed, String> {
    // A file that has just been copied in may declare what is listed. Half written, it could be overridden.
    control.context.source.catch_up_and_settle().await;
    let status = current(control).await?;
    let mut all = Listed::default();
    let named = status.find_all(name)?;
    let mut refusal = String::new();
    for report in &named {
        match leftovers_of(control, &status, report).await {
            Ok(own) => {
                all.subjects.push(report.subject());
                all.fates.extend(own.fates);
                all.overrides.extend(own.overrides);
                all.orders.extend(own.orders);
            }
            // In a folder, most files are still there.
            Err(why) => refusal = why,
        }
    }
    if all.subjects.is_empty() { Err(refusal) } else { Ok(all) }
}

async fn leftovers_of(control: &Control, status: &Overview, report: &Report) -> Result<Listed, String> {
    let context = &control.context;
    let mut listed = Listed::default();
    let of_chart = async |chart: &ChartName, is_ending| {
        leftovers::of_chart(context, &control.charts, chart, is_ending)
            .await
            .map_err(|failure| failure.message)
    };
    for subject in status.select(&[report.subject().to_string()])?.iter().map(|it| it.subject()) {
        match &subject {
            Subject::Addon(addon) => {
                let own = leftovers::of_addon(context, &control.addons, addon).await;
                let own = own.map_err(|error| error.to_string())?;
                let doomed = own.fates.iter().filter(|(id, _)| id.is(kinds::HELM_CHART));
                let charts: Vec<_> =
                    doomed.filter_map(|(id, fate)| Some((id.chart()?, fate.action))).collect();
                for (chart, action) in charts {
                    let release = of_chart(&chart, action == Action::Prune).await?;
                    // A HelmChart that stays matters only if its uninstall has begun.
                    if release.order.is_for_all() {
                        listed.add(&chart.subject(), release);
                    }
                }
                listed.add(&subject, own);
            }
            Subject::Chart(_) if listed.orders.contains_key(&subject.to_string()) => {}
            Subject::Chart(chart) => listed.add(&subject, of_chart(chart, false).await?),
        }
    }
    match &report.file {
        _ if !listed.fates.is_empty() || matches!(report.state, State::NoFile | State::Disabled) => {
            Ok(listed)
        }
        Some(file) => Err(format!("{} still has its file; remove {file} first", report.name)),
        None => {
            let chart = report.subject().to_string();
            let addon = status.items.iter().find(|addon| addon.charts.contains(&chart));
            let hint = addon.map(|addon| format!("; its addon is {}", addon.name)).unwrap_or_default();
            Err(format!("{chart} is a chart, and has nothing left to prune{hint}"))
        }
    }
}

async fn prune(
    control: &Control,
    name: &str,
    confirmed: Option<Orders>,
    progress: &Sender<Reply>,
) -> Result<Overview, String> {
    let Listed { subjects, orders: possible, .. } = leftovers(control, name).await?;
    subjects.iter().for_each(|subject| info!("pruning {subject}, as the operator asked"));
    let mut orders = confirmed.unwrap_or_else(|| possible.clone());
    // An order for all is void once the file or chart is wanted again.
    orders.retain(|subject, order| {
        possible.get(subject).is_some_and(|now| now.is_for_all() || !order.is_for_all())
    });
    let (mut charts, mut addons) = (Vec::new(), Vec::new());
    for (subject, order) in orders {
        match subject.parse() {
            Ok(Subject::Chart(chart)) => {
                annotate(control, &chart, json!({PRUNE_REQUEST: json!(order).to_string()})).await?;
                control.context.queue.add(&chart, Priority::Fresh);
                charts.push(chart);
            }
            Ok(Subject::Addon(addon)) => addons.push((addon, order)),
            Err(_) => {}
        }
    }
    // The charts have their orders before a file deletes them.
    for (addon, order) in addons {
        commands::prune(&control.addons, &addon, order).map_err(|error| error.to_string())?;
    }
    let is_concerned = |report: &Report| {
        subjects.contains(&report.subject()) || charts.iter().any(|chart| chart.subject() == report.subject())
    };
    let look = |mut status: Overview| {
        status.items.retain(|report| is_concerned(report));
        Some(Ok(status))
    };
    until_settled(control, look, |_| true, progress).await
}

async fn reconcile(control: &Control, name: String, take: bool) -> Result<Reply, String> {
    let subjects: Vec<_> = current(control).await?.select(&[name])?.iter().map(|it| it.subject()).collect();
    for subject in &subjects {
        match subject {
            Subject::Addon(addon) => {
                commands::reconcile(&control.addons, addon, take).map_err(|error| error.to_string())?
            }
            Subject::Chart(chart) if take => control.charts.take(chart),
            Subject::Chart(chart) => control.charts.reconcile(chart),
        }
    }
    Ok(Reply::Done(subjects.iter().map(ToString::to_string).collect()))
}
