//! Removes the fields that helm leaves behind, because no manifest that it compared with had them.

use super::{Release, contents};
use crate::chart::holdings::Holdings;
use crate::cluster::ObjectId;
use crate::objects::drift::Guard;
use crate::objects::marks::HELM;
use crate::objects::{Effect, adopt, apply};
use crate::runtime::{Note, Result};

/// Applies these objects of the revision that was just deployed once more, server-side. Returns what failed.
pub async fn tidy(release: &Release, untidy: &[ObjectId], holdings: &Holdings) -> Result<Vec<Note>> {
    if untidy.is_empty() {
        return Ok(Vec::new());
    }
    let mut items = release.stored_contents(&release.history().await?).await?.items;
    let objects: Vec<_> = items.iter().filter_map(|item| item.declared()).collect();
    items.retain(|item| untidy.contains(&item.id));
    let (owner, signature, guard) = (holdings.owner(), release.signature(), Guard::blind());
    let writer = holdings.objects().writer(&release.cluster, &owner, &signature, &guard);
    let mut targets = Vec::new();
    for (item, live) in contents::live(release, &items).await? {
        let object = objects.iter().find(|object| ObjectId::in_either_scope(object).contains(&item.id));
        let Some(target) = object.and_then(|object| item.target(object)) else { continue };
        adopt::gather(&release.cluster, &target, HELM, live).await?;
        targets.push(target);
    }
    let changes = apply::apply(&writer, &mut targets, false).await;
    let failed = changes.into_iter().filter_map(|change| match change.effect {
        Effect::Failed(failure) => {
            Some(Note::new(change.id, format!("it may keep earlier fields: {}", failure.reason)))
        }
        _ => None,
    });
    Ok(failed.collect())
}
