//! When an Addon is deleted.

use crate::addon::state::draft::Draft;
use crate::addon::state::situation;
use crate::addon::state::stop::Stop;
use crate::addon::state::view::View;
use crate::holds;
use crate::nodes::arbiter::Role;
use crate::nodes::copies::Stance;
use crate::runtime::{Quiet, Requeue};
use crate::site::source::LayerId;

/// Whether the Addon has no file anywhere, no objects and no holds. Ends the pass if only the commit can tell.
pub fn is_spent(
    draft: &Draft<'_>,
    view: &View,
    role: Option<&Role>,
    quiet: &Quiet,
    requeue: &mut Requeue,
) -> Result<bool, Stop> {
    if has_holds(draft, view) || !is_unwanted(draft, role) {
        return Ok(false);
    }
    let awaits_commit = goes_with_its_file(draft, view) || super::copy_holds::has_left_holds(draft, view);
    if awaits_commit && !holds::is_committed(quiet, view.changed, requeue) {
        return Err(Stop::Undecided);
    }
    Ok(true)
}

/// A file that is in doubt keeps its holds, and so does a node that is down, until it is forgotten.
fn has_holds(draft: &Draft<'_>, view: &View) -> bool {
    draft.ledger.copies.nodes.iter().any(|(node, copy)| {
        if node != draft.here.name() {
            return draft.saved.stored.is_some() && !copy.holds.is_empty();
        }
        view.disabled_by.is_none()
            && situation::carried_holds(copy, view.file.as_ref(), &view.layout, &view.path).is_some()
    })
}

fn is_unwanted(draft: &Draft<'_>, role: Option<&Role>) -> bool {
    let is_empty = draft.ledger.objects.0.is_empty();
    let is_stored = draft.saved.stored.is_some();
    let is_servers = draft.here.settings.beside_dir.is_some()
        && draft.ledger.copies.nodes.get(draft.here.name()).is_some_and(|copy| copy.layer == LayerId::Server);
    match role {
        // The server's `--disable` deletes its file and the Addon, and leaves the objects that the agent has taken.
        Some(Role::Keep) if draft.is_driver() && is_servers => is_empty,
        // Deleting the Addon of a removed file is the way to let its objects go.
        Some(Role::Keep) if draft.is_driver() => is_empty || !is_stored,
        Some(Role::Remove) if draft.is_driver() => is_empty,
        Some(Role::Bystander) | None if !is_stored => draft.source.is_none(),
        Some(Role::Outvoted(_) | Role::Keep | Role::Remove) => !is_stored,
        _ => false,
    }
}

/// A file of patches has no objects to keep its Addon, which has its history, rollback and suspension.
fn goes_with_its_file(draft: &Draft<'_>, view: &View) -> bool {
    let Some(before) = draft.saved.ledger() else { return false };
    let had_file =
        before.copies.nodes.get(draft.here.name()).is_some_and(|copy| copy.stance >= Stance::Skipped);
    had_file && view.file.is_none() && before.objects.0.is_empty()
}
