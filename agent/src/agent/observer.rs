//! An agent that only reads, so that `diff` needs no daemon. It holds no Lease and passes over no file, and every
//! request of it that could write is a dry run.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::time::{sleep, timeout};

use super::Agent;
use crate::cluster::{Cluster, Connector, keep_connected};
use crate::context::Context;
use crate::control::Control;
use crate::ownership::{Listing, Owner};
use crate::preview::{self, FileDiff, Proposal};
use crate::runtime::{self, Priority, Requeue, Turn};
use crate::settings::Settings;

const CONNECTING: Duration = Duration::from_secs(15);
const READING: Duration = Duration::from_secs(120);

pub async fn diff(settings: Settings, proposal: Proposal) -> Result<Vec<FileDiff>, String> {
    let scratch = tempfile::Builder::new().prefix("manifestd-").tempdir();
    let scratch = scratch.map_err(|error| format!("cannot make a temporary folder: {error}"))?;
    let settings = Settings { state_dir: scratch.path().into(), ..settings };
    let cluster = Cluster::new(Default::default()).dry_run();
    let agent = Agent::assemble_here(settings, cluster).map_err(|error| error.0)?;
    let Control { context, addons, charts } = &agent.control;
    connect(context, agent.connector.clone()).await?;
    timeout(READING, read_owners(&agent.control)).await.unwrap_or_else(|_| {
        Err("cannot list the Addons and HelmCharts; see that the kubeconfig allows it".into())
    })?;
    preview::diff(context, addons, charts, Proposal { is_for_all_nodes: true, ..proposal }).await
}

async fn connect(context: &Context, connector: Arc<dyn Connector>) -> Result<(), String> {
    let cluster = &context.cluster;
    context.spawn_vital("connection", keep_connected(cluster.clone(), connector));
    let connected = timeout(CONNECTING, cluster.connected_after(0)).await;
    connected
        .map(drop)
        .map_err(|_| format!("cannot use the cluster: {}", cluster.link().outage.unwrap_or_default()))
}

/// Until the index knows who has which object.
async fn read_owners(control: &Control) -> Result<(), String> {
    let context @ Context { cluster, crds, objects, source, .. } = &control.context;
    let served = crds.look(cluster).await.map_err(|error| format!("cannot read the CRDs: {error}"))?;
    context.spawn_vital(
        "suspension watch",
        context.global_suspend.clone().keep_watching(cluster.clone(), || {}),
    );
    source.catch_up().await;
    for (kind, is_served) in [(Listing::Addons, served.addons), (Listing::HelmCharts, served.charts)] {
        if !is_served {
            objects.update_index(|index| index.set_listed(kind, true));
        }
    }
    // Without the Helm Lease, a pass over a chart reads its release and does no more.
    for priority in [Priority::Fresh, Priority::Background] {
        let charts = control.charts.clone();
        let pass = move |Turn { owner, .. }| match owner {
            Owner::Chart(chart) => charts.pass(chart, false).boxed(),
            Owner::File(_) => std::future::ready(Requeue::default()).boxed(),
        };
        let until = (context.tasks.clone(), context.shutdown.clone());
        context.spawn_vital("work loop", runtime::work(context.queue.clone(), priority, until, pass));
    }
    let knows_all = || {
        let index = objects.index();
        index.was_listed(Listing::Addons) && index.has_read_releases(|_| true)
    };
    while !knows_all() {
        sleep(Duration::from_millis(20)).await;
    }
    Ok(())
}
