//! What has to happen before helm runs, because helm would fail or destroy something otherwise.

use serde_json::{Value, json};

use super::access::{ReleaseAccess, TAKE};
use super::author::Author;
use super::contents::{self, Contents, Item};
use super::corrections::{Corrections, foresee};
use super::deploy::Operation;
use super::record::{Body, Hook, Revision, RevisionStatus, TRIMMED_LABEL};
use super::tidy::Leftovers;
use super::{Release, Removal};
use crate::cluster::fields;
use crate::digest::Digest;
use crate::helm::inventory::ReleaseInventory;
use crate::manifest::{ObjectId, kinds};
use crate::objects::marks::HELM;
use crate::objects::prune::Pruner;
use crate::objects::{Signature, adopt};
use crate::runtime::{Failure, Note, Result, RetryClass, StatusReason};

/// What a dry run led to.
pub struct Cleared {
    /// Some object was there before the release had it.
    pub took_over: bool,
    pub author: Author,
    pub corrections: Corrections,
    pub leftovers: Leftovers,
    /// The manifest that `hide_from_helm` has trimmed.
    pub whole_manifest: Option<String>,
}

/// Compares what a dry run rendered with the index, the cluster and the stored manifest.
pub async fn clear_the_way(
    operation: &Operation<'_>,
    rendered: &Body,
    inventory: &mut ReleaseInventory,
) -> Result<Cleared> {
    let Operation { release, history, is_upgrade, .. } = *operation;
    let wanted = contents::of(release, &rendered.manifest()).await?;
    wanted.check()?;
    inventory.set_wanted(&wanted.items);
    inventory.save(&release.cluster).await?;
    let live = contents::live(release, &wanted.items).await?;
    let stored = if is_upgrade { release.stored_contents(history).await? } else { Contents::default() };
    // What the release has already is recreated as drift, and a claim may only go once its pod is replaced.
    await_deletions(live.iter().filter(|(item, _)| item.id.is(kinds::CRD) || !stored.contains(&item.id)))?;
    let given = ReleaseAccess::of(operation.wanted, &wanted, inventory).check();
    inventory.offer(given.is_err().then_some(&wanted));
    let given = given?;
    let author = Author::new(release, inventory, &operation.wanted.allowances, &wanted.items);
    let corrections = foresee(&author, &stored, &live).await?;
    corrections.check()?;
    let leftovers = leftovers(operation, &stored, &wanted, &given).await?;
    for (item, live) in live.iter().filter(|(item, _)| given.contains(&&item.id)) {
        inventory.set_adopted(&item.id, fields::uid(live));
    }
    inventory.save(&release.cluster).await?;
    let took_over = adopt(operation, &live, &stored, &given).await?;

    // Helm deletes whatever the old manifest has and the new one lacks, even what a hook just made.
    let (hooks, mut dropped) = (rendered.hooks(), stored.items);
    dropped.retain(|item| !wanted.contains(&item.id));
    let now_hooks = contents::of_hooks(release, &hooks).await?;
    make_room_for_hooks(operation, &hooks, &dropped, inventory).await?;
    inventory.mark_for_prune(dropped.iter().filter(|item| !now_hooks.contains(&item.id)));
    let whole_manifest = hide_from_helm(release, history.base(), &dropped, inventory).await?;
    Ok(Cleared { took_over, author, corrections, leftovers, whole_manifest })
}

async fn leftovers(
    operation: &Operation<'_>,
    stored: &Contents,
    next: &Contents,
    given: &[&ObjectId],
) -> Result<Leftovers> {
    let Operation { release, history, wanted, .. } = *operation;
    let mut leftovers = Leftovers::default();
    let is_client_side = !(release.helm.is_v4().await? && history.is_server_side(wanted));
    leftovers.add_dropped_keys(stored, next);
    leftovers.untidy.extend(given.iter().filter(|_| is_client_side).map(|id| (*id).clone()));
    for failed in
        history.revisions().rev().take_while(|it| it.status == RevisionStatus::Failed).collect::<Vec<_>>()
    {
        let tried = contents::of(release, &release.record_in(history, failed).await?.body.manifest()).await?;
        leftovers.add_dropped_keys(&tried, next);
        let differs = |old: &&Item| {
            is_client_side && next.items.iter().any(|new| new.id == old.id && new.object != old.object)
        };
        leftovers.untidy.extend(tried.items.iter().filter(differs).map(|old| old.id.clone()));
    }
    Ok(leftovers)
}

/// Hides `items` from helm, so that it deletes none of them. Returns the manifest as it was, if that changed it.
pub async fn hide_from_helm(
    release: &Release,
    revision: Option<&Revision>,
    items: &[Item],
    inventory: &mut ReleaseInventory,
) -> Result<Option<String>> {
    let Some(revision) = revision.filter(|_| !items.is_empty()) else { return Ok(None) };
    inventory.save(&release.cluster).await?;
    let mut record = release.read(revision).await?;
    let whole = record.body.manifest();
    let mut rest = contents::of(release, &whole).await?;
    rest.items.retain(|item| items.iter().all(|spared| spared.id != item.id));
    record.body.set("manifest", rest.manifest());
    record.set_label(TRIMMED_LABEL, &revision.number.to_string());
    release.write(&record).await.map(|()| Some(whole))
}

/// Marks as the release's what was `given` to it, the CRDs that no release has, and its own former hooks. Any other
/// object that is in the way is named. True if it marked any.
async fn adopt(
    operation: &Operation<'_>,
    live: &[(&Item, Value)],
    stored: &Contents,
    given: &[&ObjectId],
) -> Result<bool> {
    let (release, signature) = (operation.release, operation.release.signature());
    let (mut adopted, mut problems) = (Vec::new(), Vec::new());
    for found @ (item, live) in live {
        match Signature::release_of(live) {
            Some(signer) if signer == signature => {}
            _ if given.contains(&&item.id) => adopted.push(found),
            _ if operation.wanted.take_ownership => {}
            Some(other) => problems.push(Note::new(&item.id, format!("belongs to {other}; {TAKE}"))),
            None if stored.contains(&item.id) => {}
            None if item.id.is(kinds::CRD) || was_hook(operation, &item.id).await? => adopted.push(found),
            None => problems.push(Note::new(&item.id, format!("exists and belongs to no release; {TAKE}"))),
        }
    }
    if !problems.is_empty() {
        return Err(Failure::of_objects(RetryClass::Refused, StatusReason::OwnershipConflict, problems));
    }
    for (item, live) in &adopted {
        let Some((path, resource)) = item.path().zip(item.resource.as_ref()) else { continue };
        if given.contains(&&item.id) {
            release
                .cluster
                .patch(
                    &path,
                    HELM,
                    &adopt::inheritance(live, &item.object, &resource.api_version, &signature),
                )
                .await?;
        }
        let mut marks = Signature::Addon(String::new()).erasure();
        for key in ["helm.sh/hook", "helm.sh/hook-weight", "helm.sh/hook-delete-policy"] {
            marks["metadata"]["annotations"][key] = json!(null);
        }
        signature.sign(&mut marks, Digest::default(), false);
        release.cluster.patch(&path, HELM, &marks).await?;
    }
    Ok(!adopted.is_empty())
}

async fn was_hook(Operation { release, history, .. }: &Operation<'_>, id: &ObjectId) -> Result<bool> {
    for revision in history.revisions().rev() {
        if contents::of_hooks(release, &release.read(revision).await?.body.hooks()).await?.contains(id) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Helm 3 fails on an object that became a hook whose delete policy does not replace it.
async fn make_room_for_hooks(
    operation: &Operation<'_>,
    hooks: &[Hook],
    dropped: &[Item],
    inventory: &ReleaseInventory,
) -> Result<()> {
    let Operation { release, wanted, history, .. } = *operation;
    if dropped.is_empty() || (release.helm.is_v4().await? && history.is_server_side(wanted)) {
        return Ok(());
    }
    let only_created: Vec<_> =
        hooks.iter().filter(|hook| hook.runs_on("upgrade") && !hook.replaces()).collect();
    let mut in_the_way = contents::of_hooks(release, only_created).await?.items;
    in_the_way.retain(|hook| dropped.iter().any(|item| item.id == hook.id));
    let author = Author::new(release, inventory, &wanted.allowances, &[]);
    let writer = author.writer();
    let (mut removal, _) = Removal::at_once(&writer, &in_the_way, false, wanted.timeout).await;
    Pruner::default().carry_out(&writer, &removal.inventory, &removal.policy, &mut removal.changes).await;
    Ok(())
}

/// Helm would adopt an object that is being deleted, and report success.
pub fn await_deletions<'a>(live: impl Iterator<Item = &'a (&'a Item, Value)>) -> Result<()> {
    let going: Vec<_> = live.filter(|(_, live)| fields::is_terminating(live)).collect();
    if going.is_empty() {
        return Ok(());
    }
    let problems = going.iter().map(|(item, live)| {
        let finalizers = fields::finalizers(live);
        Note::new(
            &item.id,
            format!("waiting for its deletion to finish ({})", crate::text::some_of(finalizers, 3)),
        )
    });
    let terminating = going.iter().filter_map(|(item, _)| item.path()).collect();
    Err(Failure {
        terminating,
        ..Failure::of_objects(RetryClass::Waiting, StatusReason::AwaitingDeletion, problems.collect())
    })
}
