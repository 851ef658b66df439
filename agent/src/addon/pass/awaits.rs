//! Puts on a file's ledger what has to outlast a restart when a chart fails: which of the file's drops wait for that
//! chart, and which inputs of charts the file itself has failed to apply.

use std::sync::Arc;

use super::draft::{Draft, Stop};
use super::view::View;
use crate::addon::engine::claims::counts_for_others;
use crate::addon::record::{FailedInput, Ledger};
use crate::context::Context;
use crate::digest::Digest;
use crate::holds;
use crate::manifest::ObjectId;
use crate::nodes::Liveness;
use crate::ownership::{Cause, Doubt, Owner, Scope};
use crate::runtime::{Requeue, StatusReason};
use crate::status::Report;

/// Follows a pass that ended with `report`. Writes the Addon only if there is something to record.
pub async fn record(
    draft: &mut Draft<'_>,
    view: &View,
    report: &Report,
    requeue: &mut Requeue,
) -> Result<(), Stop> {
    let (engine, saved) = (draft.engine, draft.saved.clone());
    let is_latest = engine.catalog.lock().record(&view.path).is_some_and(|it| Arc::ptr_eq(it, &saved));
    let Some(before) = saved.ledger().filter(|_| is_latest && saved.stored.is_some()) else { return Ok(()) };
    let (context, owner, mut ledger) = (&engine.context, Owner::from(&view.path), before.clone());
    let (me, is_suspended) = (&context.settings.node_name, engine.is_suspended(&saved));
    let is_tended = |driver: &String| driver != me && context.peers.liveness(driver) == Liveness::Live;
    let may_record = is_suspended || !before.copies.driver.as_ref().is_some_and(is_tended);

    let unapplied = unapplied_inputs(context, &owner);
    ledger.failed_inputs.retain(|failed| {
        let is_still_so = unapplied.contains(&(failed.id(), failed.digest));
        let stands = counts_for_others(failed, before, is_suspended, |node| context.peers.liveness(node));
        is_still_so || (failed.node != *me && (stands || !may_record))
    });
    if may_record {
        hold_drops(context, &owner, &mut ledger);
        let is_under_way = matches!(
            report.reason,
            StatusReason::Applying | StatusReason::BeingWritten | StatusReason::Pruning
        );
        for (input, digest) in unapplied.into_iter().filter(|_| !is_under_way) {
            note_failure(context, view, &mut ledger, (&input, digest), requeue);
        }
    }
    if ledger == *before {
        return Ok(());
    }
    draft.ledger = ledger;
    draft.status = saved.status.clone();
    draft.applied_sha256.clone_from(&saved.checksum);
    draft.save().await.map(drop)
}

/// The inputs of charts that the file has yet to apply or remove, each with what it is to become.
fn unapplied_inputs(context: &Context, owner: &Owner) -> Vec<(ObjectId, Digest)> {
    let index = context.objects.index();
    let of = |doubt: &Doubt| match (&doubt.scope, &doubt.cause) {
        (Scope::Chart { input, .. }, Cause::Unapplied(digest)) => Some((input.clone(), *digest)),
        (Scope::Chart { input, .. }, Cause::Unremoved) => Some((input.clone(), Digest::default())),
        _ => None,
    };
    index.claims(owner).into_iter().flat_map(|claims| claims.wants.doubts()).filter_map(of).collect()
}

fn hold_drops(context: &Context, owner: &Owner, ledger: &mut Ledger) {
    let index = context.objects.index();
    for chart in index.failed_charts() {
        for id in index.unrecorded_drops(owner, &chart) {
            if let Some(entry) = Arc::make_mut(&mut ledger.objects).0.get_mut(&id) {
                entry.hold_for(&chart);
            }
        }
    }
}

fn note_failure(
    context: &Context,
    view: &View,
    ledger: &mut Ledger,
    (input, digest): (&ObjectId, Digest),
    requeue: &mut Requeue,
) {
    let charts = context.objects.index().charts_of(input);
    if charts.is_empty() {
        return;
    }
    let is_it = |failed: &FailedInput| failed.id() == *input && failed.digest == digest;
    if !ledger.failed_inputs.iter().any(is_it) {
        ledger.failed_inputs.push(FailedInput::new(&context.settings.node_name, input, digest));
    }
    let Some(failed) = ledger.failed_inputs.iter_mut().find(|it| is_it(it) && !it.marked) else { return };
    let owner = Owner::from(&view.path);
    failed.marked = holds::is_committed(&context.source.quiet, view.changed, requeue)
        && charts.iter().all(|chart| {
            holds::may_mark(&context.objects, &context.peers, &owner, chart, view.changed, requeue)
        });
}
