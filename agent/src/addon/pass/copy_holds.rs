//! Puts on the Addon which objects of other owners this node's copy might want. Other nodes, and this one once the file
//! is out of sight, know that only from there.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::addon::state::claims;
use crate::addon::state::draft::Draft;
use crate::addon::state::view::View;
use crate::holds::is_committed;
use crate::nodes::arbiter::Role;
use crate::nodes::copies::NodeCopy;
use crate::objects::Objects;
use crate::runtime::{Quiet, Requeue, Topic};

/// No `role` means that the pass has not entered the file's content: it is suspended, or left as it is.
pub fn enter(
    draft: &mut Draft<'_>,
    view: &View,
    objects: &Objects,
    quiet: &Quiet,
    role: Option<&Role>,
    requeue: &mut Requeue,
) {
    let me = draft.here.name();
    let holds = claims::holds_to_publish(&objects.index(), view, &draft.ledger, me, role);
    if holds.is_some() {
        requeue.on(Topic::Claims);
    }
    let holds = holds.unwrap_or_default();
    // Another node can commit while this one is cut off between a wipe and its refill.
    if holds.is_empty() && has_left_holds(draft, view) && !is_committed(quiet, view.changed, requeue) {
        return;
    }
    let is_waiting = role.is_none() && !holds.is_empty();
    // Most skipped files are another site's, and need no Addon.
    let is_skipped = role == Some(&Role::Skipped) && draft.saved.ledger().is_some();
    if is_waiting || (is_skipped && covers_a_drop(&holds, view, objects)) {
        let layer = view.layer(&draft.ledger, me);
        draft.ledger.copies.nodes.entry(me.clone()).or_insert(NodeCopy { layer, ..NodeCopy::default() });
    }
    let present = view.file.as_ref().and_then(|file| file.revision.as_ref()).map(|it| &it.checksum);
    if let Some(copy) = draft.ledger.copies.nodes.get_mut(me) {
        copy.has_waiting_change = is_waiting && present != copy.checksum.as_ref();
        copy.holds = holds;
    }
}

/// Whether the file is gone, and other nodes go by holds that it has on record.
pub(super) fn has_left_holds(draft: &Draft<'_>, view: &View) -> bool {
    let copy = draft.ledger.copies.nodes.get(draft.here.name());
    view.file.is_none()
        && view.disabled_by.is_none()
        && copy.is_some_and(|copy| !copy.holds.is_empty() && !copy.confirmed)
        && !draft.here.peers.are_all_gone()
}

fn covers_a_drop(holds: &BTreeSet<Arc<str>>, view: &View, objects: &Objects) -> bool {
    let scope = claims::scope_of(holds);
    !holds.is_empty()
        && objects.index().dropped_by_others(&(&view.path).into()).any(|id| scope.has_name(&id.name))
}
