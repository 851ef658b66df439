//! Puts on the Addon which objects of other owners this node's copy might want. Other nodes, and this one once the file
//! is out of sight, know that only from there.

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
    if is_waiting {
        let layer = view.layer(&draft.ledger, me);
        draft.ledger.copies.nodes.entry(me.clone()).or_insert(NodeCopy { layer, ..NodeCopy::default() });
    }
    let present = view.file.as_ref().and_then(|file| file.revision.as_ref()).map(|it| &it.checksum);
    if let Some(copy) = draft.ledger.copies.nodes.get_mut(me) {
        copy.has_waiting_change = is_waiting && present != copy.checksum.as_ref();
        copy.holds = holds;
    }
}
