//! What the controllers of files and of charts share about holding deletions: trials, and marking a failed attempt.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::nodes::{Liveness, Peers};
use crate::objects::Objects;
use crate::ownership::{Owner, Trial, TrialKind};
use crate::runtime::{Quiet, Requeue, StatusReason, Topic};
use crate::site::source::LayerKind;
use crate::status::{Board, Report, State};
use crate::subject::{ChartName, Subject};

/// Nothing reports that another server has renewed its Lease.
const PEER_POLL: Duration = Duration::from_secs(2);
const GONE_PEER_POLL: Duration = Duration::from_secs(30);

/// A file whose change has made `subject` drop objects: the file itself, or one with an input of the chart.
pub struct Origin {
    pub file: Owner,
    pub trials: BTreeSet<TrialKind>,
    pub is_vendors: bool,
}

/// The trials that hold what `subject` has dropped. It gets another pass when one ends.
pub fn trials(board: &Board, subject: &Subject, origins: &[Origin], requeue: &mut Requeue) -> Vec<Trial> {
    let mut trials = Vec::new();
    // This comes first, as it names what the upgrade waits for.
    if origins.iter().any(|origin| origin.is_vendors)
        && let Some(laggard) = unfinished_upgrade(board, subject)
    {
        requeue.on(Topic::Status(laggard.subject()));
        let is_passing = !board.has_settled(&laggard);
        trials.push(Trial::VendorUpgrade { laggard: laggard.subject().to_string(), is_passing });
    }
    for origin in origins {
        trials.extend(origin.trials.iter().map(|kind| Trial::File(origin.file.clone(), *kind)));
    }
    trials
}

pub fn trials_of_chart(
    objects: &Objects,
    board: &Board,
    chart: &ChartName,
    requeue: &mut Requeue,
) -> Vec<Trial> {
    let mut origins = Vec::new();
    for (file, claims) in objects.index().files_of(chart) {
        origins.push(Origin {
            file: file.clone(),
            trials: claims.trials.clone(),
            is_vendors: claims.is_vendors,
        });
    }
    trials(board, &chart.subject(), &origins, requeue)
}

/// Helm may run on a server that lacks the chart's change, and whose commit therefore says nothing of it.
pub fn uncommitted(
    objects: &Objects,
    peers: &Peers,
    chart: &ChartName,
    requeue: &mut Requeue,
) -> Option<Trial> {
    let servers = objects.index().servers_declaring(chart);
    if servers.iter().any(|node| peers.has_committed(node)) {
        return None;
    }
    let node = servers.first()?.clone();
    let are_gone = servers.iter().all(|node| peers.liveness(node) == Liveness::Gone);
    requeue.after(if are_gone { GONE_PEER_POLL } else { PEER_POLL });
    Some(Trial::Uncommitted { node, is_passing: !are_gone })
}

/// An addon of a vendor layer, or a chart of one, that is not Ready.
fn unfinished_upgrade(board: &Board, me: &Subject) -> Option<Arc<Report>> {
    let vendors = board.reports().into_iter().filter(|report| report.layer == Some(LayerKind::Vendor));
    let with_charts = vendors.flat_map(|report| {
        let charts =
            report.charts.iter().filter(|_| report.state.is_finding() || report.state == State::Ready);
        let charts: Vec<_> = charts.filter_map(|chart| board.get(&chart.parse().ok()?)).collect();
        charts.into_iter().map(Arc::new).chain([report])
    });
    // Two that only have pruning left must not wait for each other.
    let lags = |report: &Report| {
        report.state.is_finding()
            && !matches!(report.reason, StatusReason::Pruning | StatusReason::PruneFailed)
    };
    with_charts
        .filter(|report| report.subject() != *me && lags(report))
        .min_by_key(|it| board.has_settled(it))
}

/// Whether the deploy is over for a change that has waited `since` then. If not, it gets a pass when it is.
pub fn is_committed(quiet: &Quiet, since: Instant, requeue: &mut Requeue) -> bool {
    let Some(end) = quiet.pending(since) else { return true };
    requeue.at(end);
    requeue.on(Topic::Quiet);
    false
}

/// Whether `asker` may mark an attempt at `chart` that has stood as failed `since` then. If not, it gets a pass when
/// that may have changed.
pub fn may_mark(
    objects: &Objects,
    peers: &Peers,
    asker: &Owner,
    chart: &ChartName,
    since: Instant,
    requeue: &mut Requeue,
) -> bool {
    // A server that is restarting may have a change on its disk that the cluster does not show yet.
    if !peers.are_all_heard_since(since) {
        requeue.after(PEER_POLL);
        return false;
    }
    let has_recorded = objects.index().has_recorded(chart, asker);
    if !has_recorded {
        requeue.on(Topic::Claims);
    }
    has_recorded
}
