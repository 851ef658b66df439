//! Keeps the connection: waits for the kubeconfig and the server, and notices when either changes.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use tokio::time::{Instant, sleep, timeout};
use tracing::{info, warn};

use super::connection::{Connection, Link, Server};
use super::{Cluster, Credentials};
use crate::settings::Settings;

const RETRY: Duration = Duration::from_millis(400);
const CHECK_CREDENTIALS: Duration = Duration::from_secs(5);
const CHECK_SERVER: Duration = Duration::from_secs(60);
const PROBE_DEADLINE: Duration = Duration::from_secs(4);

/// How the agent reaches the API server.
pub trait Connector: Send + Sync {
    /// Asked every few seconds, since they can be rotated.
    fn credentials(&self) -> BoxFuture<'_, Result<Credentials, String>>;
    /// A client around a tower service, with no open connection.
    fn client(&self, credentials: &Credentials) -> Result<kube::Client, String>;
}

/// Connects over the network, by the kubeconfig that the settings lead to.
pub struct Kubeconfig(pub Arc<Settings>);

impl Connector for Kubeconfig {
    fn credentials(&self) -> BoxFuture<'_, Result<Credentials, String>> {
        let settings = self.0.clone();
        let loading = self.0.machine.threads.blocking(move || Credentials::load(&settings));
        Box::pin(async { loading.await.map_err(|error| error.to_string())? })
    }

    fn client(&self, credentials: &Credentials) -> Result<kube::Client, String> {
        credentials.client()
    }
}

/// Runs for the agent's life.
pub async fn keep_connected(cluster: Cluster, connector: Arc<dyn Connector>) {
    let cluster = &cluster;
    let mut probed = Instant::now();
    let mut doubted = true;
    loop {
        let reloaded = reload(cluster, &*connector).await;
        let is_down = cluster.link().outage.is_some();
        match reloaded {
            // A kubeconfig that is being rewritten is no reason to drop a working connection.
            Err(cause) if is_down => report_outage(cluster, cause),
            Ok(true) => probe(cluster, true).await,
            _ if doubted || is_down || probed.elapsed() > CHECK_SERVER => {
                probed = Instant::now();
                probe(cluster, false).await;
            }
            _ => {}
        }
        if doubted || cluster.link().outage.is_some() {
            sleep(RETRY).await;
        }
        if cluster.link().outage.is_none() {
            doubted = timeout(CHECK_CREDENTIALS, cluster.0.doubt.notified()).await.is_ok();
        }
    }
}

/// Whether the credentials changed.
async fn reload(cluster: &Cluster, connector: &dyn Connector) -> Result<bool, String> {
    let credentials = connector.credentials().await?;
    let known = cluster.credentials().ok();
    let changed = known.as_deref() != Some(&credentials);
    // After an outage the pooled connections may be dead without knowing it.
    if changed || cluster.link().outage.is_some() {
        let client = connector.client(&credentials)?;
        *cluster.0.connection.write() = Some(Connection { credentials: Arc::new(credentials), client });
    }
    if changed && known.is_some() {
        info!("the kubeconfig changed; reconnecting");
    }
    Ok(changed)
}

async fn probe(cluster: &Cluster, reconnected: bool) {
    let urgent = cluster.urgent(PROBE_DEADLINE);
    let answers = futures::try_join!(urgent.read("/version"), urgent.read("/api/v1/namespaces/kube-system"));
    let server = match answers {
        Ok((version, namespace)) => Server {
            version: version["gitVersion"].as_str().unwrap_or_default().into(),
            uid: namespace["metadata"]["uid"].as_str().unwrap_or_default().into(),
        },
        Err(error) => {
            let error = error.to_string();
            return report_outage(
                cluster,
                cluster.credentials().map(|used| used.explain(&error)).unwrap_or(error),
            );
        }
    };
    let before = cluster.link();
    if before.outage.is_none() && before.server == server && !reconnected {
        return;
    }
    if before.epoch > 0 && before.server.uid != server.uid {
        warn!("the cluster was replaced; applying everything afresh");
    } else if before.epoch > 0 && before.server.version != server.version {
        info!("Kubernetes went from {} to {}; verifying everything", before.server.version, server.version);
    } else {
        info!("connected to Kubernetes {}", server.version);
    }
    cluster.0.discovery.clear();
    cluster.0.link.send_replace(Link { epoch: before.epoch + 1, server, outage: None });
}

fn report_outage(cluster: &Cluster, cause: String) {
    let cause = crate::text::brief(&cause, 600);
    cluster.0.link.send_if_modified(|link| {
        let is_news = link.outage.as_ref() != Some(&cause);
        if is_news {
            warn!("waiting for the API server: {cause}");
            link.outage = Some(cause);
        }
        is_news
    });
}
