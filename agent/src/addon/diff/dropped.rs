//! What would become of the objects that a file no longer declares.

use std::collections::HashSet;

use super::placing::{Placed, inventory_of};
use super::{Action, Change, Preview};
use crate::addon::Addons;
use crate::addon::claims::Elsewhere;
use crate::addon::commands::CommandError;
use crate::addon::concurrently::concurrently;
use crate::addon::engine::Engine;
use crate::addon::inventory::Inventory;
use crate::addon::verdict::{Verdict, verdict};
use crate::board::Note;
use crate::cluster::{ApiError, ObjectId};
use crate::manifest::kinds;
use crate::settings::FileRemoval;
use crate::source::RelPath;

impl Addons {
    /// The leftovers that [`Addons::prune`] would delete, and those that would stay.
    pub async fn preview_prune(&self, name: &str) -> Result<(Vec<String>, Vec<Note>), CommandError> {
        let (ids, path) = (self.leftovers(name)?, self.path_of(name)?);
        let inventory = inventory_of(&self.0, &path);
        let (mut delete, mut keep) = (Vec::new(), Vec::new());
        for fate in
            concurrently(ids.iter().map(|id| fate(&self.0, &path, name, id, &inventory)).collect()).await
        {
            match fate? {
                Some(Change { action: Action::Prune, object, .. }) => delete.push(object),
                Some(Change { object, message, .. }) => {
                    keep.push(Note { object, message: message.unwrap_or_default() })
                }
                None => {}
            }
        }
        Ok((delete, keep))
    }
}

impl Preview<'_> {
    pub(super) async fn dropped(&self, draft: &Placed, is_failing: bool) -> Vec<Change> {
        let names: HashSet<_> = self.objects().map(|object| &object.name).collect();
        let is_declared = |id: &ObjectId| {
            names.contains(&id.name) && self.objects().any(|object| id.is_declared_by(object))
        };
        let dropped: Vec<_> = draft.inventory.0.iter().filter(|(id, _)| !is_declared(id)).collect();
        let addon = draft.addon.as_deref().unwrap_or_default();
        let fates = concurrently(
            dropped
                .iter()
                .map(|(id, _)| fate(self.engine, &draft.path, addon, id, &draft.inventory))
                .collect(),
        )
        .await;
        let is_kept = draft.is_blank && self.engine.context.settings.on_file_removal == FileRemoval::Keep;
        let mut changes = Vec::new();
        for ((id, entry), fate) in dropped.into_iter().zip(fates) {
            let keep = |why| Change::new(Action::Keep, id).because(why);
            let is_lived_in = || {
                id.is(kinds::NAMESPACE)
                    && self.objects().any(|object| object.namespace.as_ref() == Some(&id.name))
            };
            changes.push(match fate {
                Err(error) => Change::new(Action::Fail, id).because(error),
                Ok(None) => continue,
                // It was dropped earlier, so the draft changes nothing about it.
                Ok(Some(change)) if entry.dropped && (is_kept || change.action == Action::Keep) => continue,
                Ok(Some(change)) if change.action == Action::Keep => change,
                Ok(Some(_)) if is_kept => {
                    keep("an empty file counts as removed, and --on-file-removal is keep")
                }
                Ok(Some(_)) if is_lived_in() => keep("objects that are still declared live in it"),
                Ok(Some(change)) if is_failing => change.because("once the rest of the file applies"),
                Ok(Some(change)) => change,
            });
        }
        changes
    }
}

/// What becomes of an object that its file no longer declares. `None` if it is gone or someone else's.
async fn fate(
    engine: &Engine,
    path: &RelPath,
    addon: &str,
    id: &ObjectId,
    inventory: &Inventory,
) -> Result<Option<Change>, ApiError> {
    let (cluster, keep) =
        (&engine.context.cluster, |why: String| Some(Change::new(Action::Keep, id).because(why)));
    if let Elsewhere::Declared(other) | Elsewhere::TakenOver(other) =
        engine.with_claims(path, |claims| claims.elsewhere(id))
    {
        return Ok(keep(format!("handed over to {other}")));
    }
    let Some(entry) = inventory.0.get(id) else { return Ok(None) };
    let Some(resource) = cluster.resolve_any_version(&entry.api_version, &id.kind).await? else {
        return Ok(None);
    };
    let Some(live) = cluster.get(&resource.path_of(id)).await? else { return Ok(None) };
    Ok(match verdict(addon, id, entry, &live) {
        Verdict::Forget => None,
        Verdict::Release => keep("released, as someone else made it".into()),
        Verdict::Keep(why) | Verdict::Await(why) => keep(why),
        Verdict::Delete if id.is(kinds::HELM_CHART) => {
            Some(Change::new(Action::Prune, id).because("its release is uninstalled"))
        }
        Verdict::Delete => Some(Change::new(Action::Prune, id)),
    })
}
