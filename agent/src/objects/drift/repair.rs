//! The one drift loop: look at what may have drifted, then put it back.

use serde_json::Value;

use super::examine::{Examination, examine};
use crate::cluster::{MANAGER, fields};
use crate::manifest::{DriftMode, kinds};
use crate::objects::adopt::{Adoption, inheritance_from_file};
use crate::objects::apply::{adopt, await_release_of};
use crate::objects::obstacle::Obstacle;
use crate::objects::send::send;
use crate::objects::tracking::finding::DriftFinding;
use crate::objects::tracking::tracker::{Response, Suspicion};
use crate::objects::{ApplyTarget, Effect, ObjectChange, Signature, Writer, marks};
use crate::ownership::Entry;
use crate::runtime::{Concern, Failure, StatusReason, concurrently};

pub struct Repair<'a> {
    pub target: ApplyTarget<'a>,
    pub finding: DriftFinding,
}

/// Compares `targets` with the cluster. Returns a change for each, and those to repair. The change for an object
/// that has to be made anew has a pending entry, since its next UID is not on record.
pub async fn inspect<'a>(
    writer: &Writer<'_>,
    targets: Vec<ApplyTarget<'a>>,
) -> (Vec<ObjectChange>, Vec<Repair<'a>>) {
    let looks = concurrently(&targets, |target| Box::pin(look(writer, target))).await;
    let (mut changes, mut repairs) = (Vec::new(), Vec::new());
    for (target, looked) in targets.into_iter().zip(looks) {
        let (mut entry, finding) = match looked {
            Ok(looked) => looked,
            Err(obstacle) => {
                changes.push(obstacle.into_change(writer, &target).await);
                continue;
            }
        };
        let id = target.id.clone();
        let mode = writer.drift_mode(target.object);
        let mut effect = Effect::Unchanged;
        match finding.map(|finding| (writer.tracker.respond(&id, &finding, mode), finding)) {
            Some((Response::Repair, finding)) => {
                let target = ApplyTarget { entry: entry.clone(), ..target };
                if finding.is_deletion() {
                    (entry.pending, entry.digest) = (true, None);
                }
                effect = Effect::Repairing;
                repairs.push(Repair { target, finding });
            }
            Some((Response::Report, finding)) => {
                let why = writer.tracker.excuse(&id, &finding, mode);
                effect = Effect::Drifted(format!("{finding}; left for now, as {why}"));
            }
            Some((Response::Leave, _)) | None => {}
        }
        changes.push(ObjectChange { entry: Some(entry), ..ObjectChange::new(&id, effect) });
    }
    (changes, repairs)
}

/// The entry is another if someone has made the object anew.
async fn look(
    writer: &Writer<'_>,
    target: &ApplyTarget<'_>,
) -> Result<(Entry, Option<DriftFinding>), Obstacle> {
    let tracker = writer.tracker;
    let id = &target.id;
    let mut entry = target.entry.clone();
    let was_cut_short = tracker.suspicion(id) == Suspicion::Missing { unfinished: true };
    tracker.begin(id);
    let mut live = writer.cluster.get(&target.path()).await?;
    if let Some(found) = live.take_if(|_| writer.drift_mode(target.object) == DriftMode::Correct) {
        let found = take_back(writer, target, found).await?;
        let (found, adoption) = adopt(writer, target, found).await?;
        entry.borrowed |= adoption == Some(Adoption::Borrowed);
        entry.uid = Some(fields::uid(&found).into());
        live = Some(found);
    }
    if let Some(live) = live.as_ref().filter(|live| is_anothers(writer.signature, live)) {
        await_verdict_on(writer, target, live)
            .map_err(|failure| Obstacle::Failure(failure.about(Concern::Clash)))?;
    }
    // The agent may have pruned it just before its file declared it again. A HelmChart says so itself.
    if entry.taken_over
        && !writer.signature.is_release()
        && !id.is(kinds::HELM_CHART)
        && live.as_ref().is_some_and(fields::is_terminating)
    {
        return Err(Obstacle::terminating());
    }
    let is_left = match &live {
        Some(live) => target.object.directives.create_only || is_anothers(writer.signature, live),
        None => !was_cut_short && target.cleans_up_after_itself(),
    };
    if is_left {
        tracker.accept_as_found(id, live.as_ref());
        return Ok((entry, None));
    }
    let body = writer.body(target, entry.borrowed);
    let finding = match examine(writer, target, &body, live).await? {
        Examination::Drifted(finding) if !undoes_own_write(writer, target, &finding) => Some(finding),
        Examination::Drifted(finding) => {
            tracker.leave(id, finding.seen);
            None
        }
        Examination::InOrder(seen) => {
            tracker.accept_in_order(id, seen);
            None
        }
    };
    Ok((entry, finding))
}

/// Gives a release an object that another owner had taken and has let go again, as when the site goes back.
async fn take_back(writer: &Writer<'_>, target: &ApplyTarget<'_>, live: Value) -> Result<Value, Obstacle> {
    let has_marks_of_a_former_owner = || {
        let index = writer.objects.index();
        let (addon, release) = (fields::annotation(&live, marks::ADDON), Signature::release_of(&live));
        index.former_owners(writer.owner, &target.id).any(|former| match (former.chart(), &release) {
            (Some(chart), Some(Signature::Release { name, .. })) => {
                *name == chart.name && !writer.signature.is_on(&live)
            }
            (Some(_), _) => false,
            (None, _) => {
                addon.is_some() && index.claims(former).is_some_and(|it| it.addon.as_deref() == addon)
            }
        })
    };
    let may_take = target.inherits && writer.signature.is_release() && !writer.cluster.is_dry_run();
    if !may_take || !has_marks_of_a_former_owner() || !(writer.may_write)() {
        return Ok(live);
    }
    let object = target.object;
    let mut patch = inheritance_from_file(&live, &object.value(), &object.api_version, writer.signature);
    writer.signature.sign(&mut patch, object.digest, false);
    Ok(writer.cluster.patch(&target.path(), writer.signature.manager(), &patch).await?)
}

/// The pass has taken the object for its own before it knew of the release that has marked it. The next one decides.
fn await_verdict_on(writer: &Writer<'_>, target: &ApplyTarget<'_>, live: &Value) -> Result<(), Failure> {
    await_release_of(writer, live)?;
    let rival = writer.objects.index().rival_release(writer.owner, &target.id);
    match rival.filter(|_| Signature::release_of(live).is_some() && !target.entry.is_bundled()) {
        Some(rival) => Err(Failure::waiting(StatusReason::OwnershipConflict, format!("{rival} has it too"))),
        None => Ok(()),
    }
}

/// Another release or a file has taken it from this release, perhaps on a server that the index has yet to hear from.
fn is_anothers(signature: &Signature, live: &Value) -> bool {
    signature.is_release()
        && match signature.found_on(live) {
            Some(signer) => signer != *signature,
            None => fields::annotation(live, marks::ADDON).is_some(),
        }
}

/// An upgrade changes or remakes a borrowed object before the index hears of that. The clash then follows.
fn undoes_own_write(writer: &Writer<'_>, target: &ApplyTarget<'_>, finding: &DriftFinding) -> bool {
    let is_lent = || {
        writer
            .objects
            .index()
            .holders(&target.id)
            .any(|(owner, entry)| owner.is_chart() && !entry.is_dropped() && !entry.is_bundled())
    };
    writer.signature.manager() == MANAGER
        && target.entry.borrowed
        && (finding.is_deletion() || finding.is_by(marks::HELM))
        && is_lent()
}

pub async fn repair(writer: &Writer<'_>, repairs: &mut [Repair<'_>]) -> Vec<ObjectChange> {
    repairs.sort_by_key(|repair| crate::objects::Stage::of(&repair.target.id));
    concurrently(repairs, |repair| Box::pin(repair_one(writer, repair))).await
}

async fn repair_one(writer: &Writer<'_>, Repair { target, finding }: &Repair<'_>) -> ObjectChange {
    if !(writer.may_write)() {
        return ObjectChange::new(&target.id, Effect::Skipped);
    }
    writer.tracker.begin(&target.id);
    match send(writer, writer.cluster, target, &finding.remedy, None).await {
        Ok(live) => {
            writer.tracker.accept_repaired(&target.id, &live);
            let api_version = target.object.api_version.clone();
            let uid = Some(fields::uid(&live).into());
            let entry = Some(Entry { api_version, uid, ..target.entry.clone() });
            let effect = Effect::Repaired(finding.to_string());
            ObjectChange {
                entry,
                generation: fields::generation(&live),
                ..ObjectChange::new(&target.id, effect)
            }
        }
        // It changed again, and is looked at again.
        Err(Obstacle::Request(error)) if error.is_conflict() => {
            ObjectChange::new(&target.id, Effect::Skipped)
        }
        Err(obstacle) => obstacle.into_change(writer, target).await,
    }
}
