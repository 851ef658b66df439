//! The CRDs of a chart that have to be there before helm runs.

use serde_json::Value;

use super::author::Author;
use super::operation::Operation;
use super::survey::with_access;
use crate::helm::inventory::ReleaseInventory;
use crate::helm::package::Archive;
use crate::helm::plan::Refusal;
use crate::helm::plan::refusal::{self, TAKE};
use crate::helm::release::contents::{self, Contents, Item};
use crate::helm::release::{Record, Release};
use crate::helm::render::patching::Patcher;
use crate::helm::wanted::Wanted;
use crate::manifest::{ObjectId, Room, kinds};
use crate::objects::apply::apply;
use crate::objects::crd::narrows;
use crate::objects::{ApplyTarget, Effect, ObjectChange, Signature, Writer};
use crate::ownership::{Entry, State};
use crate::runtime::{Concern, Failure, Note, Result, StatusReason};

/// The objects in `crds/`, patched.
pub async fn read_bundled<'a>(
    release: &'a Release,
    archive: &Archive,
    wanted: &'a Wanted,
) -> Result<(Contents, Patcher<'a>)> {
    let (mut crds, mut patcher) = (Contents::default(), Patcher::new(&wanted.patches, &release.namespace));
    let mut room = Room::default();
    for (name, text) in archive.crds(&wanted.values) {
        let read =
            contents::within(release, &patcher.edit_manifest(&String::from_utf8_lossy(text)), &mut room)
                .await?;
        if !read.is_complete() || read.items.iter().any(|item| item.declared().is_none()) {
            let message =
                format!("the chart's {name} is not valid YAML, or has an object past the size limit");
            return Err(Failure::invalid(StatusReason::InvalidChart, message));
        }
        crds.include(read);
    }
    patcher.check_edits().map(|()| (crds, patcher))
}

/// Applies `crds/`, which helm would only ever create. Returns what it has written, and a note on each that it
/// leaves as it is. `release` may be on a dry run. With patches, a CRD that exists changes only after `gate`.
pub async fn apply_bundled(
    release: &Release,
    wanted: &Wanted,
    crds: &Contents,
    inventory: &mut ReleaseInventory,
    gate: impl Future<Output = Result<()>>,
) -> Result<(Vec<ObjectChange>, Vec<Note>)> {
    let step = |id: &ObjectId| format!("cannot apply {id} from the chart's crds/");
    if let Some(item) = crds.items.iter().find(|item| !item.is_served()) {
        return Err(Failure::retry(StatusReason::CrdFailed, "the cluster does not serve its apiVersion")
            .during(step(&item.id)));
    }
    let live = contents::live(release, &crds.items).await?;
    let going: Vec<_> = live.iter().filter_map(|(item, live)| Refusal::if_terminating(item, live)).collect();
    refusal::check(&going)?;
    let mut left = Vec::new();
    for Item { id, .. } in &crds.items {
        let signer =
            live.iter().find(|(item, _)| item.id == *id).and_then(|(_, live)| Signature::release_of(live));
        let signer = signer.filter(|it| *it != release.signature() && !wanted.take_ownership);
        let why = inventory.keeper_of(id).map(|other| format!("{other} declares it"));
        left.extend(
            why.or(signer.map(|it| format!("it belongs to {it}; {TAKE}"))).map(|why| (id.clone(), why)),
        );
    }
    let is_left = |left: &[(ObjectId, String)], id: &ObjectId| left.iter().any(|(other, _)| other == id);
    inventory.set_bundled(&crds.items, |id| is_left(&left, id));
    inventory.save(&release.cluster).await?;
    let author = Author::new(release, inventory, &wanted.allowances, &crds.items);
    let targets = author.targets().filter(|it| !is_left(&left, &it.id)).map(as_bundled);
    let is_new =
        |it: &ApplyTarget<'_>| !wanted.patches.is_empty() && live.iter().all(|(item, _)| item.id != it.id);
    let (mut new, mut rest): (Vec<_>, Vec<_>) = targets.partition(is_new);
    // New ones come first, as templates may ask for them.
    let mut changes = apply(&author.writer(), &mut new, false).await;
    if !wanted.patches.is_empty() && !rest.is_empty() {
        gate.await?;
    }
    changes.extend(apply(&author.writer(), &mut rest, false).await);
    let mut written = Vec::new();
    let mut would_lose_data = Vec::new();
    for change in changes {
        match change.effect {
            Effect::Failed(failure) if failure.reason == StatusReason::CrdDataLoss => {
                would_lose_data.push(change.id.clone());
                left.push((change.id, failure.message));
            }
            Effect::Failed(failure) => {
                return Err(Failure::retry(StatusReason::CrdFailed, failure).during(step(&change.id)));
            }
            _ => written.push(change),
        }
    }
    inventory.set_bundled(&crds.items, |id| is_left(&left, id));
    inventory.save(&release.cluster).await?;
    let note = |(id, why): (ObjectId, String)| {
        let note = Note::new(&id, format!("left as it is: {why}"));
        if would_lose_data.contains(&id) { note.about(Concern::DataLoss) } else { note }
    };
    Ok((written, left.into_iter().map(note).collect()))
}

pub fn as_bundled(target: ApplyTarget<'_>) -> ApplyTarget<'_> {
    ApplyTarget { entry: Entry { state: State::Bundled, ..target.entry }, ..target }
}

/// What the chart of `deployed` has applied from its own `crds/`, and still answers for. If it `may_be_behind` an
/// upgrade that failed, it lets go of those that it would narrow.
pub async fn bundled(
    release: &Release,
    deployed: &Record,
    inventory: &ReleaseInventory,
    may_be_behind: bool,
) -> Result<Vec<Item>> {
    let mut crds = Contents::default();
    if inventory.bundled().next().is_some() {
        let patches = deployed.body.patched().of_crds;
        let mut patcher = Patcher::new(&patches, &release.namespace);
        for text in deployed.body.crds() {
            crds.include(contents::of(release, &patcher.edit_manifest(&text)).await?);
        }
    }
    crds.items.retain(|item| {
        inventory.bundled().any(|id| *id == item.id) && inventory.keeper_of(&item.id).is_none()
    });
    if may_be_behind {
        let live = contents::live(release, &crds.items).await?;
        let ahead: Vec<_> = live
            .iter()
            .filter(|(item, live)| narrows(&item.object, live))
            .map(|(item, _)| item.id.clone())
            .collect();
        crds.items.retain(|item| !ahead.contains(&item.id));
    }
    Ok(crds.items)
}

/// Applies the CRDs in `rendered` that define a kind which `error` misses. Helm looks up every kind before it
/// creates anything. False if there is none.
pub async fn apply_templated(
    operation: &Operation<'_>,
    mut rendered: Contents,
    error: &str,
    inventory: &mut ReleaseInventory,
) -> Result<bool> {
    let Operation { release, wanted, .. } = *operation;
    rendered.items.retain(|item| defines_missing(item, error));
    let is_anothers = |live: &Value| !release.signature().is_on(live);
    if rendered.items.is_empty()
        || contents::live(release, &rendered.items).await?.iter().any(|(_, live)| is_anothers(live))
    {
        return Ok(false);
    }
    inventory.set_wanted(&rendered.items);
    inventory.save(&release.cluster).await?;
    refusal::check(&with_access(inventory, wanted, |access| access.withheld(&rendered.items)))?;
    let author = Author::new(release, inventory, &wanted.allowances, &rendered.items);
    let writer: Writer = author.writer();
    for change in apply(&writer, &mut author.targets().collect::<Vec<_>>(), false).await {
        if let Effect::Failed(failure) = change.effect {
            return Err(failure.during(change.id));
        }
    }
    Ok(true)
}

pub fn defines_missing(item: &Item, error: &str) -> bool {
    let spec = &item.object["spec"];
    let group = spec["group"].as_str().unwrap_or_default();
    item.id.is(kinds::CRD) && error.contains(&format!("kind {} in version \"{group}/", spec["names"]["kind"]))
}
