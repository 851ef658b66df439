//! Puts on the Addon which objects of other owners this node's copy might want. Other nodes, and this one once the file
//! is out of sight, know that only from there.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::addon::state::claims;
use crate::addon::state::draft::Draft;
use crate::addon::state::view::View;
use crate::nodes::arbiter::Role;
use crate::nodes::copies::NodeCopy;
use crate::objects::Objects;
use crate::runtime::{Requeue, Topic};

/// No `role` means that the pass has not entered the file's content: it is suspended, or left as it is.
pub fn enter(
    draft: &mut Draft<'_>,
    view: &View,
    objects: &Objects,
    role: Option<&Role>,
    requeue: &mut Requeue,
) {
    let me = draft.here.name();
    let holds = claims::holds_to_publish(&objects.index(), view, &draft.ledger, me, role);
    if holds.is_some() {
        requeue.on(Topic::Claims);
    }
    let holds = holds.unwrap_or_default();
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

fn covers_a_drop(holds: &BTreeSet<Arc<str>>, view: &View, objects: &Objects) -> bool {
    let scope = claims::scope_of(holds);
    !holds.is_empty()
        && objects.index().dropped_by_others(&(&view.path).into()).any(|id| scope.has_name(&id.name))
}
