//! The daemon's side of each command.

use std::time::Duration;

use serde_json::json;
use tokio::sync::mpsc::Sender;
use tokio::time::{Instant, sleep, timeout};
use tracing::info;

use super::{Control, Reply, Request, Status};
use crate::board::{Kind, Report, State};
use crate::cluster::MANAGER;
use crate::subject::Subject;
use crate::{helm, marks};

/// Obstacles change without a word from the board.
const LOOK_AGAIN: Duration = Duration::from_millis(500);

impl Control {
    pub(super) async fn answer(&self, request: Request, progress: &Sender<Reply>) -> Result<Reply, String> {
        match request {
            Request::Status => Ok(Reply::Status(self.status())),
            Request::Wait { names } => self.wait(&names, progress).await.map(Reply::Status),
            Request::Suspend { name, suspended } => self.suspend(name, suspended).await,
            Request::Reconcile { name, take } => self.reconcile(name, take).await,
            Request::Leftovers { name } => {
                let addon = self.addon_named(&name).await?;
                let (delete, keep) =
                    self.addons.preview_prune(&addon).await.map_err(|error| error.to_string())?;
                Ok(Reply::Leftovers { addon, delete, keep })
            }
            Request::Prune { name } => {
                let addon = self.addon_named(&name).await?;
                self.addons.prune(&addon).map_err(|error| error.to_string())?;
                info!(addon, "pruning, as the operator asked");
                let subject = Subject::Addon(addon);
                let look = |status: Status| {
                    let items: Vec<_> =
                        status.items.iter().filter(|report| report.subject() == subject).cloned().collect();
                    Some(Ok(Status { items, ..status }))
                };
                self.until_settled(look, progress).await.map(Reply::Status)
            }
            Request::Diff { drafts } => {
                self.current().await?;
                Ok(Reply::Diff(self.addons.diff(drafts, &self.charts).await))
            }
        }
    }

    /// The status of the files as they are now, for a command that needs the cluster.
    async fn current(&self) -> Result<Status, String> {
        self.addons.catch_up().await;
        let (board, mut changes) = (&self.context.board, self.context.board.changes());
        // A daemon that has just started is worth a short wait.
        let listed = async {
            while !board.is_listed() {
                changes.changed().await.ok();
            }
        };
        timeout(Duration::from_secs(10), listed).await.ok();
        let status = self.status();
        match status.obstacles.first() {
            Some(obstacle) if !board.is_listed() || self.context.cluster.link().outage.is_some() => {
                Err(format!("the daemon is {obstacle}"))
            }
            _ => Ok(status),
        }
    }

    async fn addon_named(&self, name: &str) -> Result<String, String> {
        let status = self.current().await?;
        let report = status.find(name)?;
        if report.kind == Kind::Addon {
            return Ok(report.name.clone());
        }
        let chart = report.subject().to_string();
        Err(match status.items.iter().find(|addon| addon.charts.contains(&chart)) {
            Some(addon) => {
                format!("{chart} is a chart, and this takes an addon; its addon is {}", addon.name)
            }
            None => format!("{chart} is a chart, and this takes an addon; no file here declares it"),
        })
    }

    async fn suspend(&self, name: String, suspended: bool) -> Result<Reply, String> {
        let mut done = Vec::new();
        for subject in self.current().await?.select(&[name])?.iter().map(Report::subject) {
            match &subject {
                Subject::Addon(addon) => {
                    self.addons.set_suspended(addon, suspended).await.map_err(|error| error.to_string())?
                }
                Subject::Chart { namespace, name } => {
                    let patch =
                        json!({"metadata": {"annotations": {marks::SUSPEND: suspended.then_some("true")}}});
                    let path = helm::charts().path(Some(namespace), name);
                    match self.context.cluster.patch(&path, MANAGER, &patch).await {
                        Err(error) if error.is_not_found() => continue,
                        patched => patched.map_err(|error| format!("{subject}: {error}"))?,
                    };
                }
            }
            info!("{subject} was {} by the operator", if suspended { "suspended" } else { "resumed" });
            done.push(subject);
        }
        // So that a `status` or `wait` that follows does not see the state from before.
        let (board, mut changes) = (&self.context.board, self.context.board.changes());
        let lags = |subject| {
            board.get(subject).is_some_and(|report| {
                report.state != State::Unmanaged && (report.state == State::Suspended) != suspended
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

    async fn reconcile(&self, name: String, take: bool) -> Result<Reply, String> {
        let name = if take { Subject::Addon(self.addon_named(&name).await?).to_string() } else { name };
        let subjects: Vec<_> = self.current().await?.select(&[name])?.iter().map(Report::subject).collect();
        for subject in &subjects {
            match subject {
                Subject::Addon(addon) => {
                    self.addons.reconcile(addon, take).map_err(|error| error.to_string())?
                }
                Subject::Chart { .. } => self.charts.reconcile(subject),
            }
        }
        Ok(Reply::Done(subjects.iter().map(ToString::to_string).collect()))
    }

    async fn wait(&self, names: &[String], progress: &Sender<Reply>) -> Result<Status, String> {
        self.addons.catch_up().await;
        let look = |status: Status| match status.select(names) {
            Ok(items) => Some(Ok(Status { items, ..status })),
            // A file that is still being applied may yet declare that chart.
            Err(_) if !self.context.board.is_settled() => None,
            Err(unknown) => Some(Err(unknown)),
        };
        self.until_settled(look, progress).await
    }

    /// Waits until time can no longer change what `look` picks from the status. It gives `None` while unsure.
    async fn until_settled(
        &self,
        look: impl Fn(Status) -> Option<Result<Status, String>>,
        progress: &Sender<Reply>,
    ) -> Result<Status, String> {
        let (board, mut changes) = (&self.context.board, self.context.board.changes());
        let mut shown = None;
        loop {
            let started = Instant::now();
            // Asked before the reports are taken, which are only complete from then on.
            let is_working = board.is_listed() && self.context.cluster.link().outage.is_none();
            let mut status = match look(self.status()).transpose()? {
                Some(status) if is_working && status.items.iter().all(|report| board.has_settled(report)) => {
                    return Ok(status);
                }
                Some(status) => status,
                None => self.status(),
            };
            status.items.retain(|report| report.state.is_finding() || report.busy);
            status.time = Default::default();
            // With thousands of addons, looking must not crowd out the work.
            let rest = started.elapsed() * 10;
            if shown.as_ref() != Some(&status) && progress.try_send(Reply::Progress(status.clone())).is_ok() {
                shown = Some(status);
            }
            sleep(rest).await;
            timeout(LOOK_AGAIN, changes.changed()).await.ok();
        }
    }
}
