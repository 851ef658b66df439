//! What the status says of the site as a whole.

use std::sync::Arc;

use super::protocol::{DeployStatus, SiteState, SiteStatus};
use crate::addon::{Addons, DeployPhase};
use crate::ownership::TrialKind;
use crate::site::revisions::Why;
use crate::status::{Board, Report, State};
use crate::text::brief;

/// `None` before the first commit.
pub(super) fn site_status(addons: &Addons, board: &Board, items: &[Arc<Report>]) -> Option<SiteStatus> {
    let stage = addons.stage();
    // The commit is read last, so that it is never older than what the record says of it.
    let record = addons.site_record();
    let overlay = stage.overlay().map(|(_, why)| why);
    let commit = stage.commits().pop()?;
    let is_on_its_way_back = record.going_back.as_ref().is_some_and(|it| !it.is_in_force);
    let kept =
        record.deploy.as_ref().filter(|it| it.phase == DeployPhase::Failed && it.revision == commit.id);
    let waiting = |what: &str, kind| {
        let awaited = board.awaited_by(kind);
        if awaited.is_empty() {
            return format!("{what} is on trial");
        }
        format!("{what} is on trial, and waits for {}", summary(&awaited))
    };
    let is_waiting = |kind| !board.awaited_by(kind).is_empty();
    let has = |state| items.iter().any(|report| report.state == state);

    let (state, mut message) = if record.running().is_some() {
        (SiteState::OnTrial, waiting("the deploy", TrialKind::Deploy))
    } else if overlay == Some(Why::Rollback) && is_on_its_way_back {
        (SiteState::Pending, "the site is going back".into())
    } else if overlay == Some(Why::Rollback) {
        let going_back = record.going_back.as_ref();
        let what =
            going_back.and_then(|it| it.folder.as_ref()).map_or("the site".into(), |it| format!("{it}/"));
        let why = going_back.map(|it| format!(", as {}", it.why)).unwrap_or_default();
        let way_out = "deploy again, or let the directory count with `manifestd resume --site`";
        (SiteState::RolledBack, format!("{what} is rolled back{why}; {way_out}"))
    } else if let Some(deploy) = kept {
        (SiteState::Failed, format!("the deploy failed its trial, and stays: {}", deploy.cause))
    } else if is_waiting(TrialKind::VendorUpgrade) {
        (SiteState::OnTrial, waiting("the vendor's release", TrialKind::VendorUpgrade))
    } else if is_waiting(TrialKind::Deploy) {
        (SiteState::OnTrial, waiting("an earlier deploy", TrialKind::Deploy))
    } else if has(State::Failed) {
        (SiteState::Failed, String::new())
    } else if has(State::Pending) {
        (SiteState::Pending, String::new())
    } else {
        (SiteState::Ready, String::new())
    };
    if overlay == Some(Why::Deploy) && record.running().is_none() {
        let separator = if message.is_empty() { "" } else { "; " };
        message +=
            &format!("{separator}the manifests directory does not have all of it; run the deploy again");
    }
    Some(SiteStatus { revision: commit.id.to_string(), label: commit.label, state, message })
}

pub(super) fn deploy_status(addons: &Addons) -> Option<DeployStatus> {
    let record = addons.site_record();
    let deploy = record.deploy.as_ref()?;
    Some(DeployStatus {
        revision: deploy.revision.to_string(),
        label: deploy.terms.label.clone(),
        phase: deploy.phase,
        files: deploy.paths.len(),
        cause: deploy.cause.clone(),
    })
}

/// One line on the first few of `awaited`.
pub(super) fn summary(awaited: &[Arc<Report>]) -> String {
    const MOST: usize = 3;
    let line = |report: &Arc<Report>| brief(&format!("{}: {}", report.subject(), report.message), 400);
    let mut lines: Vec<_> = awaited.iter().take(MOST).map(line).collect();
    if awaited.len() > MOST {
        lines.push(format!("and {} more", awaited.len() - MOST));
    }
    lines.join("; ")
}
