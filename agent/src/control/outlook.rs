//! Whether a report may still change without anyone's help. Pure.

use crate::runtime::StatusReason;
use crate::status::{Report, State};

/// The reasons of work that ends by itself.
const UNDER_WAY: [StatusReason; 9] = [
    StatusReason::Applying,
    StatusReason::BeingWritten,
    StatusReason::Installing,
    StatusReason::JobRunning,
    StatusReason::Pending,
    StatusReason::Pruning,
    StatusReason::Unclaimed,
    StatusReason::Uninstalling,
    StatusReason::Upgrading,
];

/// A chart's templates can look at the cluster, and so at what others bring.
pub(super) fn is_refused(report: &Report) -> bool {
    report.state == State::Failed
        && matches!(report.reason, StatusReason::InstallFailed | StatusReason::UpgradeFailed)
}

pub(super) fn is_under_way(report: &Report) -> bool {
    match report.state {
        State::Pending => report.busy || UNDER_WAY.contains(&report.reason),
        State::Failed => false,
        _ => report.busy,
    }
}
