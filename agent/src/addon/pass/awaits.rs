//! Puts on a file's ledger what has to outlast a restart when a chart fails: which of the file's drops wait for that
//! chart, and which inputs of charts the file itself has failed to apply.

use std::sync::Arc;

use crate::addon::record::{FailedInput, Ledger};
use crate::addon::state::chart_inputs::{self, counts_for_others};
use crate::addon::state::draft::Draft;
use crate::addon::state::stop::Stop;
use crate::addon::state::this_node::ThisNode;
use crate::addon::state::view::View;
use crate::digest::Digest;
use crate::holds;
use crate::manifest::ObjectId;
use crate::nodes::Liveness;
use crate::objects::Objects;
use crate::ownership::{Cause, Doubt, Owner, Scope};
use crate::runtime::{Quiet, Requeue, StatusReason};
use crate::status::Report;

/// Follows a pass that ended with `report`. Writes the Addon only if there is something to record.
pub async fn record(
    draft: &mut Draft<'_>,
    view: &View,
    report: &Report,
    objects: &Objects,
    quiet: &Quiet,
    requeue: &mut Requeue,
) -> Result<(), Stop> {
    let here = draft.here;
    let saved = draft.saved.clone();
    let is_latest =
        draft.registry.catalog.lock().record(&view.path).is_some_and(|it| Arc::ptr_eq(it, &saved));
    if !is_latest || saved.stored.is_none() {
        return Ok(());
    }
    let Some(before) = saved.ledger() else { return Ok(()) };
    let owner = Owner::from(&view.path);
    let mut ledger = before.clone();
    let me = here.name();
    let is_suspended = here.is_suspended(&saved);
    let is_tended = |driver: &String| driver != me && here.peers.liveness(driver) == Liveness::Live;
    let may_record = is_suspended || !before.copies.driver.as_ref().is_some_and(is_tended);

    let unapplied = unapplied_inputs(objects, &owner);
    ledger.failed_inputs.retain(|failed| {
        let is_still_so = unapplied.contains(&(failed.id(), failed.digest));
        let stands = counts_for_others(failed, before, is_suspended, |node| here.peers.liveness(node));
        is_still_so || (failed.node != *me && (stands || !may_record))
    });
    if may_record {
        hold_drops(objects, &owner, &mut ledger);
        let is_under_way = matches!(
            report.reason,
            StatusReason::Applying | StatusReason::BeingWritten | StatusReason::Pruning
        );
        if !is_under_way {
            for (input, digest) in unapplied {
                note_failure(here, objects, quiet, view, &mut ledger, (&input, digest), requeue);
            }
        }
    }
    chart_inputs::note_unseen_changes(&objects.index(), view, &mut ledger, me);
    if ledger == *before {
        return Ok(());
    }
    draft.ledger = ledger;
    draft.status = saved.status.clone();
    draft.applied_sha256.clone_from(&saved.checksum);
    draft.save().await.map(drop)
}

/// The inputs of charts that the file has yet to apply or remove, each with what it is to become.
fn unapplied_inputs(objects: &Objects, owner: &Owner) -> Vec<(ObjectId, Digest)> {
    let index = objects.index();
    let of = |doubt: &Doubt| match (&doubt.scope, &doubt.cause) {
        (Scope::Chart { input, .. }, Cause::Unapplied(digest) | Cause::SetAside(digest)) => {
            Some((input.clone(), *digest))
        }
        (Scope::Chart { input, .. }, Cause::Unremoved) => Some((input.clone(), Digest::default())),
        _ => None,
    };
    index.claims(owner).into_iter().flat_map(|claims| claims.wants.doubts()).filter_map(of).collect()
}

fn hold_drops(objects: &Objects, owner: &Owner, ledger: &mut Ledger) {
    let index = objects.index();
    for chart in index.failed_charts() {
        for id in index.unrecorded_drops(owner, &chart) {
            if let Some(entry) = Arc::make_mut(&mut ledger.objects).0.get_mut(&id) {
                entry.hold_for(&chart);
            }
        }
    }
}

fn note_failure(
    here: &ThisNode,
    objects: &Objects,
    quiet: &Quiet,
    view: &View,
    ledger: &mut Ledger,
    (input, digest): (&ObjectId, Digest),
    requeue: &mut Requeue,
) {
    let charts = objects.index().charts_of(input);
    if charts.is_empty() {
        return;
    }
    let is_it = |failed: &FailedInput| failed.id() == *input && failed.digest == digest;
    if !ledger.failed_inputs.iter().any(is_it) {
        ledger.failed_inputs.push(FailedInput::new(&here.settings.node_name, input, digest));
    }
    let Some(failed) = ledger.failed_inputs.iter_mut().find(|it| is_it(it) && !it.marked) else { return };
    let owner = Owner::from(&view.path);
    failed.marked = holds::is_committed(quiet, view.changed, requeue)
        && charts
            .iter()
            .all(|chart| holds::may_mark(objects, &here.peers, &owner, chart, view.changed, requeue));
}
