//! What an embedding program can ask of a running agent.

use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::Stream;
use tokio::time::{sleep, timeout};

use super::Agent;
use crate::control::{self, Overview, SiteStatus};
use crate::preview::Proposal;
use crate::preview::preflight::{self, Preflight, Question};
use crate::preview::shipped::Shipment;
use crate::status::{Kind, Report, State};

/// Between two looks at the status, which can change all the time.
const PAUSE: Duration = Duration::from_millis(50);

/// Why a request could not be answered. The text names the cause and the way out.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct RequestError(String);

/// How things stand.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// What keeps the agent as a whole from its work, such as an API server that is down.
    pub obstacles: Vec<String>,
    /// The addons, then the charts.
    pub items: Vec<Item>,
    /// The revision in force. `None` until the agent has committed its first.
    pub site: Option<SiteStatus>,
}

/// An addon or a chart.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Item {
    /// Which of the two it is.
    pub kind: Kind,
    /// Of the Addon or HelmChart.
    pub namespace: String,
    /// Of the Addon or HelmChart.
    pub name: String,
    /// How it is doing.
    pub state: State,
    /// The reason of its Ready condition, such as `ParseManifestFailed`.
    pub reason: String,
    /// For people: the cause and the way out.
    pub message: String,
    /// Retrying cannot help: the input has to change.
    pub permanent: bool,
    /// An addon's path in its layer.
    pub file: Option<String>,
}

/// What [`Agent::changes`] yields.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Change {
    /// It is new, or differs from before.
    Updated(Item),
    /// It has gone. This is how it last was.
    Removed(Item),
}

impl Status {
    /// Whether nothing is in the way, Pending or Failed.
    pub fn is_ready(&self) -> bool {
        self.obstacles.is_empty() && !self.items.iter().any(|item| item.state.is_finding())
    }

    fn of(Overview { obstacles, items, site, .. }: Overview) -> Self {
        Self { obstacles, site, items: items.into_iter().map(Item::of).collect() }
    }
}

impl Item {
    fn of(report: Arc<Report>) -> Self {
        let Report { kind, namespace, name, state, reason, message, permanent, file, .. } =
            Arc::unwrap_or_clone(report);
        Self { kind, namespace, name, state, reason: reason.to_string(), message, permanent, file }
    }
}

impl Agent {
    /// What `manifestd status` shows.
    pub fn status(&self) -> Status {
        Status::of(self.control.status())
    }

    /// Every item as it is now, and then each change, until the agent stops. A slow reader misses states in
    /// between, but never the latest.
    pub fn changes(&self) -> impl Stream<Item = Change> + Send + Unpin + use<> {
        let (board, shutdown) = (self.control.context.board.clone(), self.control.context.shutdown.clone());
        let mut news = board.changes();
        news.mark_changed();
        let start = (board, shutdown, news, BTreeMap::new(), VecDeque::new());
        Box::pin(futures::stream::unfold(start, async |(board, shutdown, mut news, mut told, mut due)| {
            while due.is_empty() {
                sleep(PAUSE).await;
                shutdown.run_until_cancelled(news.changed()).await?.ok()?;
                let now: BTreeMap<_, _> =
                    board.reports().into_iter().map(|it| (it.subject(), Item::of(it))).collect();
                let updated =
                    now.iter().filter(|(subject, item)| told.remove(*subject).as_ref() != Some(*item));
                due.extend(updated.map(|(_, item)| Change::Updated(item.clone())));
                due.extend(std::mem::replace(&mut told, now).into_values().map(Change::Removed));
            }
            Some((due.pop_front()?, (board, shutdown, news, told, due)))
        }))
    }

    /// As `manifestd wait NAME...`: declares the deploy complete, and returns the status of these addons and charts
    /// once it is final, or after `limit`. No names means everything. [`Status::is_ready`] tells how it went.
    ///
    /// # Errors
    /// If nothing has one of the names.
    pub async fn wait(&self, names: &[&str], limit: Duration) -> Result<Status, RequestError> {
        let names: Vec<_> = names.iter().map(ToString::to_string).collect();
        let (unheard, _) = tokio::sync::mpsc::channel(1);
        if let Ok(outcome) = timeout(limit, control::wait(&self.control, &names, &unheard)).await {
            return outcome.map(Status::of).map_err(RequestError);
        }
        let mut status = self.control.status();
        status.items = status.select_awaited(&names).unwrap_or_default();
        status.obstacles.push(format!("it was not done within {}", humantime::format_duration(limit)));
        Ok(Status::of(status))
    }

    /// What `/metrics` serves, in the OpenMetrics text format.
    pub fn metrics(&self) -> String {
        self.control.metrics()
    }

    /// As `manifestd preflight`: what would happen with these directories in place of all vendor layers, on that
    /// Kubernetes. With no directories the layers stay, and with no version it is the cluster's. Writes nothing.
    ///
    /// # Errors
    /// If a directory or the version cannot be read, or the cluster does not answer.
    pub async fn preflight(
        &self,
        vendor_dirs: &[PathBuf],
        kube_version: Option<&str>,
    ) -> Result<Preflight, RequestError> {
        let refuse = |why| {
            RequestError(format!("{:?} is no Kubernetes version; {why}", kube_version.unwrap_or_default()))
        };
        let kube_version = kube_version.map(preflight::kube_version).transpose().map_err(refuse)?;
        let dirs = vendor_dirs.to_vec();
        let read = tokio::task::spawn_blocking(move || Shipment::default().releases(&dirs)).await;
        let releases = read.map_err(|error| error.to_string()).flatten().map_err(RequestError)?;
        let (question, (unheard, _)) = (
            Question { proposal: Proposal { releases, ..Proposal::default() }, kube_version, adopt: false },
            tokio::sync::mpsc::channel(1),
        );
        control::preflight(&self.control, question, &unheard).await.map_err(RequestError)
    }
}
