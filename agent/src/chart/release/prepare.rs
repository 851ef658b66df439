//! What has to happen before helm runs, because helm would fail or destroy something otherwise.

use futures::future::{join_all, try_join_all};
use serde_json::{Value, json};

use super::contents::{self, Contents, Item};
use super::deploy::Operation;
use super::record::{Body, Hook, Revision, TRIMMED_LABEL};
use super::{Release, Removal};
use crate::chart::holdings::Holdings;
use crate::chart::wanted::Wanted;
use crate::cluster::{ObjectId, fields};
use crate::digest::Digest;
use crate::manifest::kinds;
use crate::objects::drift::Guard;
use crate::objects::marks::HELM;
use crate::objects::prune::Pruner;
use crate::objects::{Right, Signature, adopt, await_established, clash};
use crate::owner::Owner;
use crate::runtime::{Failure, Note, Outlook, Result};

/// The reason of a chart that wants what another owner keeps.
pub const CLASH: &str = "OwnershipConflict";
const TAKE: &str = "set spec.takeOwnership to take it";

/// Applies `crds/`, which helm would only ever create.
pub async fn apply_crds(operation: &Operation<'_>, holdings: &mut Holdings) -> Result<Vec<Note>> {
    let Operation { release, wanted, archive, .. } = *operation;
    let mut crds = Contents::default();
    for (name, text) in archive.crds(&wanted.values) {
        let read = contents::of(release, &String::from_utf8_lossy(text)).await?;
        if !read.is_complete() {
            return Err(Failure::invalid("InvalidChart", format!("the chart's {name} is not valid YAML")));
        }
        crds.include(read);
    }
    holdings.set_bundled(&crds.items);
    holdings.save(&release.cluster).await?;
    let live = contents::live(release, &crds.items).await?;
    await_deletions(live.iter())?;
    let mut notes = Vec::new();
    for Item { id, .. } in &crds.items {
        let signer =
            live.iter().find(|(item, _)| item.id == *id).and_then(|(_, live)| Signature::release_of(live));
        let why =
            match holdings.objects().index().declarers(id).find(|(other, _)| **other != holdings.owner()) {
                Some((file @ Owner::File(_), _)) => Some(format!("{file} declares it")),
                _ => signer
                    .filter(|it| *it != release.signature() && !wanted.take_ownership)
                    .map(|it| format!("it belongs to {it}; {TAKE}")),
            };
        notes.extend(why.map(|why| Note::new(id, format!("left as it is: {why}"))));
    }
    crds.items.retain(|item| notes.iter().all(|note| note.object != item.id.to_string()));
    let applied = try_join_all(crds.items.iter().map(|item| apply_crd(release, item))).await?;
    join_all(applied.iter().map(|crd| await_established(&release.cluster, crd))).await;
    Ok(notes)
}

async fn apply_crd(release: &Release, item: &Item) -> Result<Value> {
    let step = format!("cannot apply {} from the chart's crds/", item.id);
    let gone = || Failure::retry("CrdFailed", "the cluster does not serve its apiVersion").during(&step);
    let path = item.path().filter(|_| item.is_served()).ok_or_else(gone)?;
    let mut object = item.object.clone();
    object.as_object_mut().map(|object| object.remove("status"));
    release
        .cluster
        .apply(&path, HELM, &object)
        .await
        .map_err(|error| Failure::retry("CrdFailed", error).during(step))
}

/// What a dry run led to.
pub struct Cleared {
    /// Some object was there before the release had it.
    pub took_over: bool,
    /// The objects whose earlier fields a client-side apply leaves.
    pub untidy: Vec<ObjectId>,
    /// The manifest that `spare` has trimmed.
    pub whole_manifest: Option<String>,
}

/// Compares what a dry run rendered with the index, the cluster and the stored manifest.
pub async fn clear_the_way(
    operation: &Operation<'_>,
    rendered: &Body,
    holdings: &mut Holdings,
) -> Result<Cleared> {
    let Operation { release, history, is_upgrade, .. } = *operation;
    let wanted = contents::of(release, &rendered.manifest()).await?;
    holdings.set_wanted(&wanted.items);
    holdings.save(&release.cluster).await?;
    let live = contents::live(release, &wanted.items).await?;
    let stored = if is_upgrade { release.stored_contents(history).await? } else { Contents::default() };
    // What the release has already is recreated as drift, and a claim may only go once its pod is replaced.
    await_deletions(live.iter().filter(|(item, _)| item.id.is(kinds::CRD) || !stored.contains(&item.id)))?;
    let given = rights(operation.wanted, &wanted, holdings)?;
    let took_over = adopt(operation, &live, &stored, &given).await?;

    // Helm deletes whatever the old manifest has and the new one lacks, even what a hook just made.
    let (hooks, mut dropped) = (rendered.hooks(), stored.items);
    dropped.retain(|item| !wanted.contains(&item.id));
    let now_hooks = contents::of_hooks(release, &hooks).await?;
    make_room_for_hooks(operation, &hooks, &dropped, holdings).await?;
    holdings.leave_over(dropped.iter().filter(|item| !now_hooks.contains(&item.id)));
    let whole_manifest = spare(release, history.base(), &dropped, holdings).await?;
    let is_server_side = release.helm.is_v4().await? && history.is_server_side(operation.wanted);
    let untidy = given.into_iter().filter(|_| !is_server_side).cloned().collect();
    Ok(Cleared { took_over, untidy, whole_manifest })
}

/// Hides `items` from helm, so that it deletes none of them. Returns the manifest as it was, if that changed it.
pub async fn spare(
    release: &Release,
    revision: Option<&Revision>,
    items: &[Item],
    holdings: &mut Holdings,
) -> Result<Option<String>> {
    let Some(revision) = revision.filter(|_| !items.is_empty()) else { return Ok(None) };
    holdings.save(&release.cluster).await?;
    let mut record = release.read(revision).await?;
    let whole = record.body.manifest();
    let mut rest = contents::of(release, &whole).await?;
    rest.items.retain(|item| items.iter().all(|spared| spared.id != item.id));
    record.body.set("manifest", rest.manifest());
    record.set_label(TRIMMED_LABEL, &revision.number.to_string());
    release.write(&record).await.map(|()| Some(whole))
}

/// The objects that the owner before has let go of. Fails on those that one keeps.
pub fn rights<'a>(wanted: &Wanted, rendered: &'a Contents, holdings: &Holdings) -> Result<Vec<&'a ObjectId>> {
    let (owner, objects) = (holdings.owner(), holdings.objects());
    let (index, mut given, mut problems, mut is_passing) = (objects.index(), Vec::new(), Vec::new(), true);
    for Item { id, object, .. } in &rendered.items {
        let object = crate::manifest::object_of(object).ok();
        match index.right(&owner, id, object.as_ref(), holdings.recorded.0.get(id)) {
            Right::Take(_, entry) if !entry.borrowed => given.push(id),
            Right::TakeWhenQuiet(_) if objects.is_quiet() => given.push(id),
            Right::TakeWhenQuiet(other) | Right::Undecided(other) => {
                problems.push(Note::new(id, format!("waiting for {other} to hand it over")))
            }
            Right::Clash(Owner::Chart(_), _) if wanted.take_ownership => {}
            Right::Clash(first, field) => {
                is_passing = false;
                let or_take = if first.is_chart() { format!(", or {TAKE}") } else { String::new() };
                problems.push(Note::new(id, clash(&first, field.as_deref()) + &or_take));
            }
            Right::Own | Right::Share(_) | Right::Take(..) => {}
        }
    }
    let outlook = if is_passing { Outlook::Waiting } else { Outlook::Invalid };
    if problems.is_empty() { Ok(given) } else { Err(Failure::of_objects(outlook, CLASH, problems)) }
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
        return Err(Failure::of_objects(Outlook::Refused, CLASH, problems));
    }
    for (item, live) in &adopted {
        let Some((path, resource)) = item.path().zip(item.resource.as_ref()) else { continue };
        if given.contains(&&item.id) {
            release
                .cluster
                .patch(&path, HELM, &adopt::inheritance(live, &resource.api_version, &signature))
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
    holdings: &Holdings,
) -> Result<()> {
    let Operation { release, wanted, history, .. } = *operation;
    if dropped.is_empty() || (release.helm.is_v4().await? && history.is_server_side(wanted)) {
        return Ok(());
    }
    let only_created: Vec<_> =
        hooks.iter().filter(|hook| hook.runs_on("upgrade") && !hook.replaces()).collect();
    let mut in_the_way = contents::of_hooks(release, only_created).await?.items;
    in_the_way.retain(|hook| dropped.iter().any(|item| item.id == hook.id));
    let (owner, signature, guard) = (holdings.owner(), release.signature(), Guard::blind());
    let writer = holdings.objects().writer(&release.cluster, &owner, &signature, &guard);
    let (mut removal, _) = Removal::at_once(&writer, &in_the_way, false, wanted.timeout).await;
    Pruner::default().carry_out(&writer, &removal.inventory, &removal.terms, &mut removal.changes).await;
    Ok(())
}

/// Helm would adopt an object that is being deleted, and report success.
fn await_deletions<'a>(live: impl Iterator<Item = &'a (&'a Item, Value)>) -> Result<()> {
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
        ..Failure::of_objects(Outlook::Waiting, "AwaitingDeletion", problems.collect())
    })
}
