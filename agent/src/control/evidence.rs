//! What the gate needs besides healthy workloads: that they are those of the files on this node. Pure.

use std::sync::Arc;

use super::Overview;
use crate::runtime::{Concern, StatusReason};
use crate::site::source::LayerKind;
use crate::status::{Report, State};

/// The addons of the vendor layers and the server's, and those that shadow one, with their charts.
pub fn of_distribution(mut status: Overview) -> Overview {
    let is_shipped = |report: &Report| {
        matches!(report.layer, Some(LayerKind::Vendor | LayerKind::Server)) || report.shadows.is_some()
    };
    let charts: Vec<_> =
        status.items.iter().filter(|it| is_shipped(it)).flat_map(|it| it.charts.clone()).collect();
    status.items.retain(|report| is_shipped(report) || charts.contains(&report.subject().to_string()));
    status
}

/// Whether the agent answers for its objects.
pub fn counts(report: &Report) -> bool {
    !report.is_set_aside() && report.state != State::Unmanaged
}

/// Makes `status` not Ready where it proves nothing. `vendor` says that it is only the distribution's.
pub fn require(status: &mut Overview, vendor: bool) {
    if !status.items.iter().any(|report| counts(report)) {
        let what = if vendor { "no addon of a vendor layer or of the server's" } else { "no addon or chart" };
        status.obstacles.push(format!("there is nothing to judge, as {what} is selected and in force"));
    }
    for report in status.items.iter_mut().filter(|report| !report.state.is_finding()) {
        if let Some(message) = why_not_in_force(report) {
            let report = Arc::make_mut(report);
            report.state = State::Pending;
            report.reason = StatusReason::NotApplied;
            report.message = message;
            report.since = None;
        }
    }
}

fn why_not_in_force(report: &Report) -> Option<String> {
    // The operator has chosen to do without these.
    if matches!(report.state, State::Skipped | State::Disabled) {
        return None;
    }
    if let Some(why) = &report.carried_over {
        return Some(format!("it is only carried over from earlier files, as {why}"));
    }
    let unapplied = report.notes.iter().find(|note| note.concern == Some(Concern::UnappliedChange))?;
    Some(format!("{unapplied}; {}", report.message))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::Note;

    #[test]
    fn a_gate_passes_only_on_evidence() {
        let addon = |layer, state| Report { layer: Some(layer), state, ..Report::default() };
        let vendors = |state| addon(LayerKind::Vendor, state);
        let carried = |state| Report { carried_over: Some("it is missing".into()), ..vendors(state) };
        let edited = Report { notes: vec![Note::unapplied_change("a.yaml")], ..vendors(State::Suspended) };
        let shadow = Report { shadows: Some("a.yaml".into()), ..addon(LayerKind::Operator, State::Ready) };
        let ready = || vendors(State::Ready);
        for (case, reports, passes) in [
            ("nothing", vec![], false),
            ("only the operator's", vec![addon(LayerKind::Operator, State::Ready)], false),
            ("only what is turned off", vec![vendors(State::Disabled), vendors(State::Skipped)], false),
            ("only what is gone", vec![vendors(State::NoFile)], false),
            ("a vendor's", vec![ready()], true),
            ("the server's", vec![addon(LayerKind::Server, State::Ready)], true),
            ("a shadow", vec![shadow], true),
            ("one that the release has dropped", vec![ready(), vendors(State::NoFile)], true),
            ("one whose layer is missing", vec![ready(), carried(State::NoFile)], false),
            ("one that is Ready from the store", vec![ready(), carried(State::Ready)], false),
            ("one that is skipped anyway", vec![ready(), carried(State::Skipped)], true),
            ("suspended", vec![vendors(State::Suspended)], true),
            ("suspended, with a change", vec![ready(), edited], false),
        ] {
            let items = reports.into_iter().map(Arc::new).collect();
            let mut status = of_distribution(Overview { running: true, items, ..Overview::default() });
            require(&mut status, true);
            assert_eq!(status.is_ready(), passes, "{case}");
        }
    }
}
