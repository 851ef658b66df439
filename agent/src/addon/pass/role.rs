//! Records this node's copy of the file in the ledger, and gives the node its role.

use crate::addon::record::way_back::WayBack;
use crate::addon::record::{Ledger, Rollback};
use crate::addon::state::draft::Draft;
use crate::addon::state::view::View;
use crate::holds;
use crate::nodes::arbiter::Role;
use crate::runtime::{Quiet, Requeue};
use crate::site::desired::{Condition, FileRevision, History};
use crate::status::State;

pub fn take_role(
    draft: &mut Draft<'_>,
    view: &View,
    quiet: &Quiet,
    history: &History,
    requeue: &mut Requeue,
) -> Role {
    let me = draft.here.name();
    let mut ledger = draft.ledger.clone();
    ledger.copies.end_suspension();
    note_earlier_content(&mut ledger, view, me);
    let role = contend(&mut ledger, draft, view, quiet, requeue);
    let before = std::mem::replace(&mut draft.ledger, ledger);
    if let Some((former, winner)) = before.copies.winner.as_ref().zip(draft.ledger.copies.winner.as_ref())
        && former != winner
    {
        draft.ledger.way_back = Some(WayBack::new(winner, last_ready(&before, former, draft, history)));
        note_earlier_content(&mut draft.ledger, view, me);
        let still = view.revision(&draft.ledger, me).map(FileRevision::patch_files).unwrap_or_default();
        draft.ledger.once_patched_by =
            before.patch_files().filter(|path| !still.contains(path)).cloned().collect();
    }
    role
}

/// For a suspended addon. Its changes wait, but of several nodes the last to change has to win afterwards.
pub fn contend_aside(draft: &mut Draft<'_>, view: &View, quiet: &Quiet, requeue: &mut Requeue) {
    if !draft.ledger.copies.has_rivals(draft.here.name()) || !view.has_file() {
        return;
    }
    let mut copies = draft.ledger.copies.clone();
    copies.contend_aside(|unsuspended| {
        let mut ledger = Ledger { copies: unsuspended.clone(), ..draft.ledger.clone() };
        contend(&mut ledger, draft, view, quiet, requeue);
        *unsuspended = ledger.copies;
    });
    draft.ledger.copies = copies;
}

/// Enters this node's copy, and its bid once that is committed.
fn contend(
    ledger: &mut Ledger,
    draft: &Draft<'_>,
    view: &View,
    quiet: &Quiet,
    requeue: &mut Requeue,
) -> Role {
    let here = draft.here;
    let me = here.name();
    let was_bidding = ledger.copies.is_bidding(me);
    let text_before = ledger.copies.nodes.get(me).and_then(|copy| copy.text.clone());
    let role = view.arbitrate(ledger, here);
    if matches!(role, Role::Apply | Role::Follow) && ledger.copies.has_rivals(me) {
        ledger.copies.note_passed_over(&view.passed_over);
    }
    if ledger.copies.is_bidding(me) {
        let is_older = view.is_overtaken || ledger.copies.has_outdated_text(me, text_before.as_ref());
        if is_older && !was_bidding {
            ledger.copies.withdraw_bid(me);
        } else if holds::is_committed(quiet, view.changed, requeue) && is_latest(draft, view) {
            ledger.copies.accept_bid(me);
            return view.arbitrate(ledger, here);
        }
    }
    role
}

/// Whether the pass has the content that was committed.
fn is_latest(draft: &Draft<'_>, view: &View) -> bool {
    let catalog = draft.registry.catalog.lock();
    view.condition() != Some(&Condition::Unfinished) && view.is_current(&catalog)
}

/// The last content that was Ready while `winner` was in force in `ledger`, or before.
fn last_ready(ledger: &Ledger, winner: &str, draft: &Draft<'_>, history: &History) -> Option<String> {
    if let Some(rollback) = Rollback::in_force(ledger) {
        return Some(rollback.to.clone());
    }
    if let Some(last) = ledger.way_back().and_then(|way_back| way_back.last_ready(winner)) {
        return Some(last.into());
    }
    // A node that had the winner knows better than the status, which says nothing of its charts.
    let had_winner =
        ledger.copies.nodes.get(draft.here.name()).is_some_and(|it| ledger.copies.holds_winner(it));
    let status = &draft.saved.status;
    if !had_winner && status.state == State::Ready && status.content == winner && !ledger.on_trial {
        return Some(winner.into());
    }
    history.of(&draft.saved.name).last().map(|entry| entry.checksum.hex())
}

/// Says in the ledger whether this node can carry out the rollback in force.
fn note_earlier_content(ledger: &mut Ledger, view: &View, me: &str) {
    let Some(rollback) = Rollback::in_force(ledger) else {
        return ledger.copies.forget_earlier();
    };
    let has_it = match view.earlier.as_deref() {
        Some(Ok(earlier)) if earlier.entry.is_of(&rollback.to) => true,
        Some(Err(_)) => false,
        // It is still being loaded.
        Some(Ok(_)) | None => return,
    };
    let own = view.revision(ledger, me).map(|revision| &revision.checksum);
    let has_winner = own == Some(&rollback.from);
    if let Some(copy) = ledger.copies.nodes.get_mut(me) {
        copy.lacks_earlier = has_winner && !has_it;
        copy.stands_in = !has_winner && has_it && own.is_some();
    }
}
