//! The loops that bring news to the chart controller. Each only puts charts on the queue.

use std::collections::HashSet;
use std::sync::Arc;

use futures::StreamExt;
use serde_json::Value;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::charts::{Charts, Known};
use crate::chart::k3s::claim;
use crate::cluster::{Filter, WatchEvent, fields, watch};
use crate::helm::helmchart::{configs, name_of};
use crate::helm::inventory::ReleaseInventory;
use crate::manifest::Directives;
use crate::ownership::Listing;
use crate::runtime::{Priority, StatusReason};
use crate::status::{Kind, Report};
use crate::subject::ChartName;

pub async fn follow_charts(charts: Arc<Charts>) {
    let context = &charts.context;
    context.crds.installed().await;
    let mut changes = watch(&context.cluster, crate::helm::helmchart::charts(), Filter::metadata());
    // Passes wait for the end of a listing, as claims depend on all charts.
    let mut listed: Option<HashSet<ChartName>> = None;
    let set_listed =
        |is_listed| context.objects.update_index(|index| index.set_listed(Listing::HelmCharts, is_listed));
    while let Some(change) = changes.next().await {
        match change {
            WatchEvent::Listing => {
                listed = Some(HashSet::new());
                set_listed(false);
            }
            WatchEvent::Present(chart) => {
                let before = charts.known.lock().get(&name_of(&chart)).map(|known| known.version.clone());
                if before.is_some_and(|before| before != version_of(&chart)) {
                    context.objects.update_index(|index| index.note_change(&name_of(&chart)));
                }
                match (remember(&charts, &chart), &mut listed) {
                    (_, Some(listed)) => drop(listed.insert(name_of(&chart))),
                    (true, None) => charts.recheck_all(),
                    (false, None) => touch_with_namesakes(&charts, &name_of(&chart)),
                }
            }
            WatchEvent::Deleted(chart) => {
                forget(&charts, &name_of(&chart));
                free_archives(&charts);
            }
            WatchEvent::Listed => {
                let present = listed.take().unwrap_or_default();
                let gone: Vec<_> =
                    charts.known.lock().keys().filter(|name| !present.contains(name)).cloned().collect();
                gone.iter().for_each(|name| forget(&charts, name));
                free_archives(&charts);
                set_listed(true);
                charts.recheck_all();
                context.board.set_listed(Kind::HelmChart);
            }
            WatchEvent::Broken => set_listed(false),
        }
    }
}

fn version_of(chart: &Value) -> Option<(String, Option<i64>, String)> {
    Some((fields::uid(chart).into(), fields::generation(chart), Directives::checksum(&chart["metadata"])))
}

fn free_archives(charts: &Charts) {
    let present: Vec<_> = charts.known.lock().keys().cloned().collect();
    charts.releases.supply.keep_only_for(&present);
}

fn touch_with_namesakes(charts: &Charts, name: &ChartName) {
    charts
        .namesakes(name)
        .iter()
        .chain([name])
        .for_each(|name| charts.context.queue.add(name, Priority::Fresh));
}

/// Says whether helm-controller let go of the chart, which may free others.
fn remember(charts: &Charts, chart: &Value) -> bool {
    let (context, name) = (&charts.context, name_of(chart));
    let held = claim::holder(chart) == Some(claim::HELM_CONTROLLER);
    let mut known = charts.known.lock();
    let known = known.entry(name.clone()).or_insert_with(|| {
        // Until its first pass, this much is known of it.
        context.objects.update_index(|index| index.add_chart(&name));
        ReleaseInventory::of(&context.objects, chart).publish();
        let message = "no node has run helm for it yet".into();
        context.board.publish(Report { reason: StatusReason::Pending, message, ..Report::of_chart(&name) });
        Known {
            first_seen: Instant::now(),
            version: None,
            held_by_helm_controller: held,
            retry_now: false,
            take: false,
            deleted: CancellationToken::new(),
            chart_state: None,
        }
    });
    known.version = version_of(chart);
    if fields::is_terminating(chart) {
        known.deleted.cancel();
    } else if known.deleted.is_cancelled() {
        known.deleted = CancellationToken::new();
    }
    std::mem::replace(&mut known.held_by_helm_controller, held) && !held && !context.settings.adopt
}

fn forget(charts: &Charts, name: &ChartName) {
    let forgotten = charts.known.lock().remove(name);
    charts.clear_up(name);
    touch_with_namesakes(charts, name);
    if forgotten.is_some_and(|known| known.held_by_helm_controller) {
        charts.recheck_all();
    }
}

pub async fn follow_configs(charts: Arc<Charts>) {
    charts.context.crds.installed().await;
    let mut changes = watch(&charts.context.cluster, configs(), Filter::metadata());
    let mut is_listing = false;
    while let Some(change) = changes.next().await {
        match change {
            WatchEvent::Present(_) if is_listing => {}
            WatchEvent::Present(config) | WatchEvent::Deleted(config) => {
                if charts.known.lock().contains_key(&name_of(&config)) {
                    charts.context.objects.update_index(|index| index.note_change(&name_of(&config)));
                    charts.context.queue.add(&name_of(&config), Priority::Fresh);
                }
            }
            WatchEvent::Listing => is_listing = true,
            WatchEvent::Listed => {
                is_listing = false;
                // An edit may have passed while the watch was broken.
                let known: Vec<_> = charts.known.lock().keys().cloned().collect();
                charts
                    .context
                    .objects
                    .update_index(|index| known.iter().for_each(|name| index.invalidate(name)));
                charts.recheck_all();
            }
            WatchEvent::Broken => {}
        }
    }
}

pub async fn follow_leader(charts: Arc<Charts>) {
    let context = &charts.context;
    let (mut own, mut others, mut leader) = (context.leadership.changes(), context.peers.changes(), None);
    loop {
        let is_news = tokio::select! {
            _ = own.changed() => true,
            _ = others.changed() => std::mem::replace(&mut leader, context.peers.helm_leader()) != leader,
        };
        if is_news {
            charts.recheck_all();
        }
    }
}
