//! `manifestd wait --healthy`: Ready, and with workloads that are healthy now. Also `status --health`.
//!
//! An operating system may roll back on the answer. So unlike `wait`, it outwaits whatever can still pass.

use std::sync::Arc;

use tokio::sync::mpsc::Sender;
use tokio::time::{Instant, sleep, timeout};

use super::handle::current;
use super::health_watch::HealthGate;
use super::wait::{LOOK_AGAIN, end_deploy, select};
use super::{Control, Overview, Reply, evidence};
use crate::runtime::StatusReason;
use crate::status::State;

/// The failures that nothing but the operator ends.
const FINAL: [StatusReason; 4] = [
    StatusReason::ParseManifestFailed,
    StatusReason::InvalidSpec,
    StatusReason::DependencyCycle,
    StatusReason::RolledBack,
];

pub async fn wait_healthy(
    control: &Control,
    names: &[String],
    vendor: bool,
    progress: &Sender<Reply>,
) -> Result<Overview, String> {
    let _vouched = end_deploy(control).await;
    let context = &control.context;
    let board = &control.context.board;
    let mut changes = board.changes();
    let mut health_gate = HealthGate::new(context);
    let mut shown = None;
    loop {
        let started = Instant::now();
        let pass_ended = context.queue.next_change();
        let is_connected = context.cluster.link().outage.is_none();
        let look = || {
            let selected = if vendor {
                Ok(evidence::of_distribution(control.status()))
            } else {
                select(control, control.status(), names)?
            };
            Some(selected.map(|mut status| {
                if status.is_complete {
                    evidence::require(&mut status, vendor);
                }
                status
            }))
        };
        let selected = look().transpose()?;
        let is_sure = is_connected && selected.as_ref().is_some_and(|status| status.is_complete);
        let mut status = selected.unwrap_or_else(|| control.status());
        let is_done = |status: &Overview| status.is_ready() && !status.items.iter().any(|report| report.busy);
        let is_lost = status.items.iter().all(|report| board.has_settled(report))
            && status
                .items
                .iter()
                .any(|report| report.state == State::Failed && FINAL.contains(&report.reason));
        if is_sure {
            health_gate.read_foreign_releases(&control.charts, &status.items).await;
            health_gate.round(&status.items, is_done(&status)).await;
            health_gate.learn_secrets(&control.charts, &status.items).await;
            status.items.iter_mut().for_each(|report| health_gate.annotate(Arc::make_mut(report)));
            // The round took time, in which a file may have changed.
            if is_lost || (is_done(&status) && look().is_some_and(|now| now.is_ok_and(|now| is_done(&now)))) {
                return Ok(status);
            }
        }
        status.items.retain(|report| report.state.is_finding() || report.busy);
        status.time = Default::default();
        if shown.as_ref() != Some(&status) && progress.try_send(Reply::Progress(status.clone())).is_ok() {
            shown = Some(status);
        }
        // At a boot, looking must not crowd out the work.
        sleep((started.elapsed() * 4).min(LOOK_AGAIN * 4)).await;
        tokio::select! {
            _ = timeout(LOOK_AGAIN, changes.changed()) => {}
            () = pass_ended => {}
            () = health_gate.await_news() => {}
        }
    }
}

/// The reports on `name`, or all, each with the health that the gate would find of its workloads now.
pub async fn health_now(control: &Control, name: Option<String>) -> Result<Overview, String> {
    let mut status = current(control).await?;
    status.items = status.select(name.as_slice())?;
    let mut health_gate = HealthGate::new(&control.context);
    health_gate.read_foreign_releases(&control.charts, &status.items).await;
    health_gate.round(&status.items, true).await;
    health_gate.learn_secrets(&control.charts, &status.items).await;
    for report in &mut status.items {
        let health = health_gate.list(report);
        Arc::make_mut(report).health = health;
    }
    Ok(status)
}
