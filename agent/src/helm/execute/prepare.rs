//! Carries out what a plan has to do to objects and records before helm runs.

use serde_json::Value;

use super::author::Author;
use super::operation::Operation;
use super::survey::Planned;
use crate::cluster::fields;
use crate::digest::Digest;
use crate::helm::inventory::{ReleaseInventory, entry_for};
use crate::helm::plan::AdoptReason;
use crate::helm::release::Release;
use crate::helm::release::contents::{self, Item};
use crate::helm::release::record::{Revision, TRIMMED_LABEL};
use crate::objects::marks::HELM;
use crate::objects::prune::Pruner;
use crate::objects::{Signature, Writer, adopt};
use crate::ownership::{Inventory, PrunePolicy, Purpose};
use crate::runtime::Result;

/// Returns the stored manifest as it was, if objects were taken out of it.
pub async fn prepare(
    operation: &Operation<'_>,
    planned: &Planned,
    inventory: &mut ReleaseInventory,
) -> Result<Option<String>> {
    let Operation { release, history, wanted, .. } = *operation;
    let Planned { facts, plan, .. } = planned;
    // Save before changing any marks, so that a kill leaves nothing untracked.
    for id in &plan.inherit {
        inventory.set_adopted(id, fields::uid(&facts.live[id]));
    }
    for id in plan.inherit.iter().chain(plan.adopt.iter().map(|(id, _)| id)) {
        inventory.set_taken_over(id);
    }
    inventory.save(&release.cluster).await?;
    for (id, reason) in &plan.adopt {
        if let Some(item) = facts.rendered.items.iter().find(|item| item.id == *id) {
            mark_as_own(release, item, &facts.live[id], reason).await?;
        }
    }
    if !plan.clear_for_hooks.is_empty() {
        let author = Author::new(release, inventory, &wanted.allowances, &[]);
        clear_for_hooks(&author.writer(), &plan.clear_for_hooks).await;
    }
    inventory.mark_for_prune(&plan.drop);
    hide_from_helm(release, history.base(), &plan.hide, inventory).await
}

/// The hooks make these objects again at once, so it need not wait for owners that might want them.
async fn clear_for_hooks(writer: &Writer<'_>, items: &[Item]) {
    let inventory =
        Inventory(items.iter().map(|item| (item.id.clone(), entry_for(item).into_dropped())).collect());
    let policy = PrunePolicy::new(Purpose::Finish);
    let mut changes = Pruner::default().judge(writer, &inventory, &policy).await;
    Pruner::default().carry_out(writer, &inventory, &policy, &mut changes).await;
}

async fn mark_as_own(release: &Release, item: &Item, live: &Value, reason: &AdoptReason) -> Result<()> {
    let Some(resource) = &item.resource else { return Ok(()) };
    let path = resource.path_of(&item.id);
    let signature = release.signature();
    if let AdoptReason::DroppedBy(_) = reason {
        let fields = adopt::inheritance(live, &item.object, &resource.api_version, &signature);
        release.cluster.patch(&path, HELM, &fields).await?;
    }
    let mut marks = Signature::Addon(String::new()).erasure();
    for key in ["helm.sh/hook", "helm.sh/hook-weight", "helm.sh/hook-delete-policy"] {
        marks["metadata"]["annotations"][key] = Value::Null;
    }
    signature.sign(&mut marks, Digest::default(), false);
    release.cluster.patch(&path, HELM, &marks).await?;
    Ok(())
}

/// Hides `items` from helm, so that it deletes none of them. Returns the manifest as it was, if that changed it.
pub async fn hide_from_helm(
    release: &Release,
    revision: Option<&Revision>,
    items: &[Item],
    inventory: &mut ReleaseInventory,
) -> Result<Option<String>> {
    let Some(revision) = revision else { return Ok(None) };
    if items.is_empty() {
        return Ok(None);
    }
    inventory.save(&release.cluster).await?;
    let mut record = release.read(revision).await?;
    let whole = record.body.manifest();
    let mut rest = contents::of(release, &whole).await?;
    rest.items.retain(|item| items.iter().all(|hidden| hidden.id != item.id));
    record.body.set("manifest", rest.manifest());
    record.set_label(TRIMMED_LABEL, &revision.number.to_string());
    release.write(&record).await.map(|()| Some(whole))
}

/// Undoes `hide_from_helm`. The revision may still be in force, and a rollback needs all of it.
pub async fn restore_manifest(release: &Release, revision: &Revision, manifest: String) -> Result<()> {
    let mut record = release.read(revision).await?;
    record.body.set("manifest", manifest);
    record.set_label(TRIMMED_LABEL, "");
    release.write(&record).await
}
