//! `manifestd wait`: when the outcome of a deploy is final.

use std::time::Duration;

use tokio::sync::mpsc::Sender;
use tokio::time::{Instant, sleep, timeout};

use super::outlook::{is_refused, is_under_way};
use super::{Control, Overview, Reply, trials};
use crate::runtime::{Priority, StatusReason, Vouched};
use crate::status::{Kind, Report, State};

/// Obstacles change without a word from the board.
pub(super) const LOOK_AGAIN: Duration = Duration::from_millis(500);
/// How many times longer than a look at the status the pause after it is. With thousands of addons, looking must
/// not crowd out the work.
const REST: u32 = 30;
/// A clash has to last this long. An object that moves is in two files for a moment.
const CLASH_PATIENCE: Duration = Duration::from_millis(500);

/// Declares the deploy complete, and waits for the outcome. No names means everything.
pub async fn wait(control: &Control, names: &[String], progress: &Sender<Reply>) -> Result<Overview, String> {
    let _vouched = end_deploy(control).await;
    let mut clashing_since = None;
    let mut is_final = |awaited: &Overview| {
        let all = control.status().items;
        // What is still Pending waits for something that has failed.
        let has_dependents = awaited.items.iter().any(|report| report.state == State::Pending);
        let failed = if has_dependents { &all } else { &awaited.items }.iter();
        let (clashes, refused): (Vec<_>, Vec<_>) = failed
            .filter(|report| report.is_clash() || is_refused(report))
            .partition(|report| report.is_clash());
        if (!clashes.is_empty() || !refused.is_empty()) && all.iter().any(|it| is_under_way(it)) {
            clashing_since = None;
            return false;
        }
        let mut is_final =
            clashes.is_empty() || clashing_since.get_or_insert_with(Instant::now).elapsed() >= CLASH_PATIENCE;
        for report in refused.into_iter().filter(|it| control.context.board.renew_attempt(&it.subject())) {
            control.context.queue.retry_now(report.owner(), Priority::Fresh);
            is_final = false;
        }
        is_final
    };
    let look = |status| select(control, status, names);
    let mut status = until_settled(control, look, &mut is_final, progress).await?;
    if trials::judge_now(control).await {
        status = until_settled(control, look, &mut is_final, progress).await?;
    }
    trials::note_if_ready(control).await;
    Ok(status)
}

pub(super) async fn end_deploy(control: &Control) -> Vouched {
    // The committer reads the directories.
    control.context.objects.catch_up_with_archives();
    control.addons.committer().end_deploy().await
}

/// `None` while a file that is still being applied may yet declare one of `names`.
pub(super) fn select(
    control: &Control,
    status: Overview,
    names: &[String],
) -> Option<Result<Overview, String>> {
    let board = &control.context.board;
    let may_declare_it = |report: &Report| {
        let is_named =
            |chart: &String| names.iter().any(|name| format!("/{chart}").ends_with(&format!("/{name}")));
        let is_unread = report.state == State::Pending && report.reason == StatusReason::Applying;
        report.kind == Kind::Addon
            && !board.has_settled(report)
            && (is_unread || report.charts.iter().any(is_named))
    };
    match status.select_awaited(names) {
        Ok(items) => Some(Ok(Overview { items, ..status })),
        Err(_) if !status.is_complete || status.items.iter().any(|it| may_declare_it(it)) => None,
        Err(unknown) => Some(Err(unknown)),
    }
}

/// Waits until time can no longer change what `look` picks from the status, and `is_final` agrees. `look` gives
/// `None` while it is unsure.
pub(super) async fn until_settled(
    control: &Control,
    look: impl Fn(Overview) -> Option<Result<Overview, String>>,
    mut is_final: impl FnMut(&Overview) -> bool,
    progress: &Sender<Reply>,
) -> Result<Overview, String> {
    let board = &control.context.board;
    let mut changes = control.context.board.changes();
    let has_settled = |status: &Overview| status.items.iter().all(|report| board.has_settled(report));
    let mut shown = None;
    loop {
        let started = Instant::now();
        let pass_ended = control.context.queue.next_change();
        let is_connected = control.context.cluster.link().outage.is_none();
        let all = control.status();
        let is_working = is_connected && all.is_complete;
        let mut status = match look(all).transpose()? {
            Some(status) if is_working && has_settled(&status) && is_final(&status) => return Ok(status),
            Some(status) => status,
            None => {
                let mut status = Overview { items: Vec::new(), ..control.status() };
                if is_working {
                    status.obstacles.push("no addon or chart has that name so far".into());
                }
                status
            }
        };
        status.items.retain(|report| report.state.is_finding() || report.busy);
        status.time = Default::default();
        let look_time = started.elapsed();
        if shown.as_ref() != Some(&status) && progress.try_send(Reply::Progress(status.clone())).is_ok() {
            shown = Some(status);
        }
        // The rest is for the sake of the work, and ends with it.
        sleep(look_time).await;
        timeout(look_time * REST, control.context.queue.idle()).await.ok();
        tokio::select! {
            _ = timeout(LOOK_AGAIN, changes.changed()) => {}
            () = pass_ended => {}
        }
    }
}

/// Sends the status whenever it has changed, until the client goes.
pub(super) async fn watch(control: &Control, progress: &Sender<Reply>) -> Result<Reply, String> {
    let mut changes = control.context.board.changes();
    let mut shown = None;
    loop {
        let started = Instant::now();
        let status = Overview { time: Default::default(), ..control.status() };
        let rest = started.elapsed() * REST;
        if shown.as_ref() != Some(&status) {
            progress.send(Reply::Progress(status.clone())).await.map_err(|gone| gone.to_string())?;
            shown = Some(status);
        }
        sleep(rest).await;
        timeout(LOOK_AGAIN, changes.changed()).await.ok();
    }
}
