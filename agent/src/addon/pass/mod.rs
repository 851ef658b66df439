//! One pass over one addon: open a draft of its Addon, decide this node's role, act in it, and record the outcome.

mod awaits;
mod copy_holds;
mod missing_parts;
pub mod moves;
mod role;
mod spent;
mod trials;

use std::time::Duration;

use tracing::{info, warn};

use self::moves::Mover;
use super::apply::context::ApplyContext;
use super::apply::steps;
use super::k3s::hand_back::{self, Phase};
use super::k3s::takeover;
use super::record::status::{AddonStatus, Outcome};
use super::record::{Ledger, Origin, Record, repository};
use super::report;
use super::state::addon_state::AddonState;
use super::state::chart_inputs;
use super::state::draft::{Draft, refresh};
use super::state::registry::Registry;
use super::state::stop::Stop;
use super::state::this_node::ThisNode;
use super::state::view::View;
use crate::cluster::{Cluster, Events};
use crate::digest::Digest;
use crate::nodes::Liveness;
use crate::nodes::arbiter::Role;
use crate::nodes::copies::NodeCopy;
use crate::objects::drift::DriftTracker;
use crate::runtime::{Requeue, StatusReason};
use crate::schemas::Crds;
use crate::site::desired::Condition;
use crate::status::{Report, State};
use crate::store::Storage;
use crate::text::count;

/// Editors save by moving the old file away first.
const ABSENCE_GRACE: Duration = Duration::from_millis(200);
/// A file that stays unfinished this long is worth a line in the log.
const SLOW_WRITER: Duration = Duration::from_secs(5);

/// What a pass shares out among its steps. No step gets the whole.
pub struct PassContext<'a> {
    pub here: &'a ThisNode,
    pub cluster: &'a Cluster,
    pub registry: &'a Registry,
    pub crds: &'a Crds,
    pub events: &'a Events,
    pub store: &'a dyn Storage,
    pub apply: ApplyContext<'a>,
}

/// `None` if there is nothing left to report on.
pub async fn pass(
    context: &PassContext<'_>,
    view: &View,
    tracker: &DriftTracker,
    addon_state: &mut AddonState,
    requeue: &mut Requeue,
) -> Result<Option<Report>, Stop> {
    let &PassContext { here, cluster, registry, crds, events, .. } = context;
    let ApplyContext { objects, quiet, .. } = context.apply;
    let saved = view.record.clone();
    let mut ledger = match &saved.origin {
        Origin::Ours(ledger) => ledger.clone(),
        Origin::Foreign { .. } if view.file.is_none() => return Ok(None),
        Origin::Foreign { kinds } => {
            let objects = takeover::inventory(cluster, &saved.name, kinds).await?;
            if view.layout.skipped_by(&view.path).is_none() {
                info!("taking over the Addon, with {}", count(objects.0.len(), "object"));
            }
            Ledger { objects: objects.into(), ..Ledger::new(view.path.clone()) }
        }
        Origin::Unusable(_) => {
            tracker.retain(|_| false);
            return report_unusable(here, cluster, registry, crds, &saved, addon_state, requeue)
                .await
                .map(Some);
        }
    };
    if !view.has_file() && view.changed.elapsed() < ABSENCE_GRACE {
        requeue.at(view.changed + ABSENCE_GRACE);
        return Err(Stop::Undecided);
    }
    let schemas = crds.installed().await;
    moves::follow(&Mover { here, cluster, registry, objects }, view, &ledger, schemas).await?;
    forget_nodes(here, view, &mut ledger).await?;
    let status = saved.status.clone();
    let applied_sha256 = saved.checksum.clone();
    let source = match &view.file {
        Some(file) if view.has_file() => Some(file.layer.file(&view.path)),
        _ => None,
    };
    let mut unsaved = std::mem::take(&mut addon_state.unsaved);
    let mut draft = Draft {
        here,
        cluster,
        registry,
        events,
        schemas,
        saved,
        ledger,
        status,
        applied_sha256,
        unsaved: &mut unsaved,
        source,
    };
    let mut report = act_in_role(context, &mut draft, view, tracker, addon_state, requeue).await;
    if let Ok(Some(acted)) = &report
        && let Err(stop) = awaits::record(&mut draft, view, acted, objects, quiet, requeue).await
    {
        report = Err(stop);
    }
    addon_state.unsaved = unsaved;
    report
}

/// Decides this node's role, does the work of that role, and saves the Addon.
async fn act_in_role(
    context: &PassContext<'_>,
    draft: &mut Draft<'_>,
    view: &View,
    tracker: &DriftTracker,
    addon_state: &mut AddonState,
    requeue: &mut Requeue,
) -> Result<Option<Report>, Stop> {
    let here = draft.here;
    let me = here.name();
    let ApplyContext { objects, board, queue, quiet, history, .. } = context.apply;
    let is_unfinished = view.condition() == Some(&Condition::Unfinished);
    if is_unfinished && view.revision(&draft.ledger, me).is_none() {
        return Ok(Some(unfinished(draft, view, addon_state, requeue)));
    }
    let phase = hand_back::phase(draft, view);
    match phase {
        Phase::Keep => {}
        Phase::Restore => draft.ledger.rollback = None,
        Phase::Return => return Err(hand_back::hand_back(draft, view, tracker, queue).await),
    }
    if let Some(outcome) = missing_parts::hold(quiet, objects, draft, view, requeue) {
        tracker.retain(|_| false);
        if outcome.state == State::Failed && addon_state.is_news(Digest::of(&outcome.message)) {
            warn!("{}", outcome.message);
        }
        copy_holds::enter(draft, view, objects, quiet, None, requeue);
        if draft.saved.ledger().is_some_and(|saved| saved.copies != draft.ledger.copies) {
            draft.save().await?;
        }
        return Ok(Some(report::local(draft, outcome)));
    }
    let role = if here.is_suspended(&draft.saved) {
        role::contend_aside(draft, view, quiet, requeue);
        None
    } else {
        Some(role::take_role(draft, view, quiet, history, requeue))
    };
    trials::update_marks(draft, view, role.as_ref());
    chart_inputs::note_unseen_changes(&objects.index(), view, &mut draft.ledger, me);
    let is_undecided = hangs_on_undecided_node(draft, role.as_ref());
    let is_working = draft.is_driver() && matches!(role, Some(Role::Apply | Role::Keep | Role::Remove));
    if is_working {
        draft.ledger.is_returning = false;
        let former = draft.saved.ledger().and_then(|saved| saved.copies.driver.as_ref());
        if former.is_some_and(|node| node != me && here.peers.liveness(node) != Liveness::Gone) {
            addon_state.pruner.take_over();
        }
    }

    let mut outcome = match &role {
        Some(role) if is_working => {
            steps::apply_and_prune(role, &context.apply, draft, view, tracker, addon_state, requeue).await?
        }
        role => {
            tracker.retain(|_| false);
            draft.unsaved.clear();
            addon_state.let_go();
            report::standing_by(role.as_ref(), draft, view)
        }
    };
    if phase == Phase::Restore && is_working {
        match hand_back::await_restored(outcome, board, draft, view, requeue) {
            Some(waiting) => outcome = waiting,
            None => return Err(hand_back::hand_back(draft, view, tracker, queue).await),
        }
    }
    if spent::is_spent(draft, view, role.as_ref(), quiet, requeue)? {
        draft.delete().await?;
        if draft.saved.stored.is_some() {
            info!("removed the Addon: nothing of it is left");
        }
        return Ok(view.file.is_some().then(|| report::local(draft, outcome)));
    }
    copy_holds::enter(draft, view, objects, quiet, role.as_ref(), requeue);
    // A file that comes while everything is suspended may go again before it needs an Addon.
    let is_held_up =
        draft.saved.suspended.is_none() && draft.saved.ledger().is_none_or(|it| it.copies.nodes.is_empty());
    if (role.is_some() || is_held_up) && !draft.ledger.copies.nodes.contains_key(me) {
        return Ok(Some(report::local(draft, outcome)));
    }
    chart_inputs::note_unseen_changes(&objects.index(), view, &mut draft.ledger, me);

    let has_dropped = draft.ledger.objects.dropped().next().is_some();
    // A new file system is recorded only with its layer, and when no prune is pending.
    if role.is_some()
        && view.condition() == Some(&Condition::Good)
        && !has_dropped
        && let Some(copy) = draft.ledger.copies.nodes.get_mut(me)
    {
        copy.device = view.device();
    }
    let is_live = |node: &String| here.peers.liveness(node) == Liveness::Live;
    let is_unspoken = role.is_none()
        && draft.status.state != State::Suspended
        && !draft.ledger.copies.driver.as_ref().is_some_and(is_live);
    // After a restart without the store, it may well be the content that the Addon has.
    let is_unjudged = matches!(view.condition(), Some(Condition::Uncommitted(_)))
        && view.revision(&draft.ledger, me).is_none();
    let speaks = (draft.is_driver() || is_unspoken) && !is_unfinished && !is_unjudged && !is_undecided;
    let before = draft.saved.status.clone();
    if speaks {
        draft.set_status(outcome.clone());
    }
    draft.save().await?;
    addon_state.store(context.store, tracker, &view.path, &draft.saved.name, &draft.ledger.objects);
    if is_unfinished {
        return Ok(Some(unfinished(draft, view, addon_state, requeue)));
    }
    let is_new_here = addon_state.is_news(Digest::of_json(&(
        &outcome.reason,
        &outcome.message,
        &outcome.notes,
        &draft.status.content,
    )));
    report::announce(draft, &outcome, speaks.then_some(&before), is_new_here);
    let mirrors = speaks || (role == Some(Role::Follow) && outcome.state != State::Failed);
    let report = if mirrors { report::mirrored(draft, view) } else { report::local(draft, outcome) };
    let has_order = draft.ledger.copies.nodes.get(me).is_some_and(|copy| copy.order.is_some());
    let awaits_driver = role == Some(Role::Follow) && has_order;
    Ok(Some(Report { busy: report.busy || is_undecided || awaits_driver, ..report }))
}

/// For an Addon whose ledger cannot be used. Nothing of it is touched.
async fn report_unusable(
    here: &ThisNode,
    cluster: &Cluster,
    registry: &Registry,
    crds: &Crds,
    saved: &Record,
    addon_state: &mut AddonState,
    requeue: &mut Requeue,
) -> Result<Report, Stop> {
    let mut status = AddonStatus { problems: Vec::new(), ..saved.status.clone() };
    let Origin::Unusable(unusable) = &saved.origin else { return Err(Stop::Overtaken) };
    let failure = &unusable.failure;
    if addon_state.is_news(Digest::of(&failure.message)) {
        warn!("{failure}");
    }
    if !failure.is_permanent() {
        if addon_state.backoff.as_ref().is_some_and(|backoff| backoff.due <= tokio::time::Instant::now()) {
            addon_state.set_back(failure.clone(), here.clock());
            return Err(refresh(cluster, registry, &saved.name).await);
        }
        let due = addon_state.backoff.as_ref().map(|backoff| backoff.due);
        requeue.at(due.unwrap_or_else(|| addon_state.set_back(failure.clone(), here.clock())));
    }
    status.set(
        Outcome {
            permanent: failure.is_permanent(),
            ..Outcome::new(State::Failed, failure.reason.clone(), &failure.message)
        },
        here.clock().now(),
    );
    // Another node that is at work may well understand it.
    let is_free =
        |node: &String| *node == here.settings.node_name || here.peers.liveness(node) == Liveness::Gone;
    if status != saved.status && unusable.driver.as_ref().is_some_and(is_free) {
        repository::set_status(cluster, saved, status.clone(), crds.installed().await).await?;
    }
    Ok(status.report(&saved.name))
}

/// Takes the nodes that no longer have a Lease out of the ledger. The last one leaves its objects to this node, to keep.
async fn forget_nodes(here: &ThisNode, view: &View, ledger: &mut Ledger) -> Result<(), Stop> {
    let me = here.name();
    let copies = &mut ledger.copies;
    for node in copies.nodes.keys().filter(|node| *node != me).cloned().collect::<Vec<_>>() {
        if here.peers.is_forgotten(&node).await? {
            copies.nodes.remove(&node);
            copies.driver.take_if(|driver| *driver == node);
            if copies.nodes.is_empty() && !view.has_file() {
                let doubt = Some(format!("only the node {node} had the file, and that is gone"));
                copies.nodes.insert(me.clone(), NodeCopy { doubt, ..NodeCopy::default() });
            }
        }
    }
    Ok(())
}

/// Whether this node stands by for one that may turn out to be gone, or until it commits. `run --once` must wait for that.
fn hangs_on_undecided_node(draft: &Draft<'_>, role: Option<&Role>) -> bool {
    let copies = &draft.ledger.copies;
    let here = draft.here;
    let me = &here.settings.node_name;
    let is_undecided = |node: &String| node != me && here.peers.is_undecided(node);
    match role {
        Some(Role::Superseded) if copies.is_bidding(me) => true,
        Some(Role::Outvoted(node)) => is_undecided(node),
        Some(Role::Follow) => copies.driver.as_ref().is_some_and(is_undecided),
        Some(Role::Superseded) if copies.nodes.get(me).is_some_and(|copy| copy.candidate) => {
            copies.nodes.iter().any(|(node, copy)| copies.holds_winner(copy) && is_undecided(node))
        }
        _ => false,
    }
}

fn unfinished(draft: &Draft<'_>, view: &View, addon_state: &mut AddonState, requeue: &mut Requeue) -> Report {
    let is_build =
        view.layout.0.iter().any(|(_, directory)| directory.parts.values().any(|build| *build == view.path));
    let message = if is_build {
        format!("{} is being built, or one of its files is still being written", view.path)
    } else {
        format!("{} is still being written, and is read once its writer closes it", view.path)
    };
    if view.changed.elapsed() < SLOW_WRITER {
        requeue.at(view.changed + SLOW_WRITER);
    } else if addon_state.is_news(Digest::of(&message)) {
        info!("{message}");
    }
    report::local(draft, Outcome::new(State::Pending, StatusReason::BeingWritten, message))
}
