//! Repairs the drift of the revision that is in force.

use super::deploy::Attempted;
use super::observe::Observed;
use super::state::Tracking;
use crate::chart::pass::k3s::takeover;
use crate::chart::status::reporter::Reporter;
use crate::cluster::{Resource, discovery};
use crate::helm::execute;
use crate::helm::inventory::ReleaseInventory;
use crate::helm::release::Record;
use crate::helm::secrecy::SecretInputs;
use crate::manifest::{Directives, DriftMode, Object, ObjectId};
use crate::objects::drift::{self, DriftTracker, Suspicion};
use crate::objects::{ApplyTarget, Effect, Signature, Writer, clash, contested};
use crate::ownership::{Dispute, OtherClaims, Owner, WriteAccess};
use crate::runtime::{Concern, Note, Requeue, Result, RetryClass, StatusReason, Topic};
use crate::text::brief;

pub struct Repaired<'a> {
    /// The objects that are the release's own to tend.
    pub targets: Vec<ApplyTarget<'a>>,
    pub withheld: Withheld,
    /// The objects that only an edit can bring back in order.
    pub beyond_repair: Vec<Note>,
}

/// Goes on with the `earlier` tracker, unless the revision or what counts as drift has changed.
pub fn track(
    earlier: Option<Tracking>,
    deployed: &Record,
    directives: &Directives,
    inventory: &ReleaseInventory,
) -> Tracking {
    let revision = Some((deployed.uid().to_owned(), directives.clone()));
    let earlier = earlier.filter(|earlier| earlier.revision == revision);
    earlier.unwrap_or_else(|| Tracking {
        tracker: DriftTracker::new(inventory.objects(), inventory.owner()),
        revision,
    })
}

/// The siblings of `writer` are the objects of `deployed`. Its `crds/` are repaired too.
pub async fn repair<'a>(
    writer: &Writer<'a>,
    Observed { chart, release, .. }: &Observed<'_>,
    attempted: &Attempted,
    deployed: &Record,
    inventory: &ReleaseInventory,
    reporter: &mut Reporter<'_>,
    requeue: &mut Requeue,
) -> Result<Repaired<'a>> {
    let may_be_behind =
        deployed.body.is_rollback() || (attempted.outcome.is_err() && chart.directives.rolls_back);
    let crds = execute::bundled(release, deployed, inventory, may_be_behind).await?;
    let (targets, mut withheld) = targets(writer, writer.siblings, inventory, reporter, requeue).await?;
    let crds: Vec<_> = crds.iter().filter_map(|item| Some((item, item.declared()?))).collect();
    let bundled = crds.iter().filter_map(|(item, object)| item.target(object)).map(execute::as_bundled);
    let mut tracked: Vec<_> = targets.iter().cloned().chain(bundled).collect();
    // The operator is told to delete an object that is in the way of an upgrade, so that must not bring it back.
    if let Err(failure) = &attempted.outcome {
        let is_in_the_way = |note: &&Note| {
            failure.reason == StatusReason::Occupied || note.concern == Some(Concern::NotReplaced)
        };
        for problem in failure.problems.iter().filter(is_in_the_way) {
            tracked.retain(|target| problem.object != target.id.to_string());
        }
    }
    tracked.retain(|target| writer.drift_mode(target.object) != DriftMode::Off);
    takeover::spare_earlier_changes(writer.tracker, deployed, &tracked, attempted.repairs_all);
    let beyond_repair =
        repair_drift(writer, &tracked, deployed, &attempted.secrets, &mut withheld, reporter, requeue).await;
    takeover::note_earlier_changes(release, writer.tracker, deployed).await?;
    Ok(Repaired { targets, withheld, beyond_repair })
}

/// The objects of the release that another owner has.
#[derive(Default)]
pub struct Withheld {
    pub clashes: Vec<Note>,
    /// That owner may be about to let go.
    pub awaited: Vec<Note>,
}

/// The objects of the release that are its own to tend, and those that another owner keeps from it.
async fn targets<'a>(
    writer: &Writer<'_>,
    objects: &'a [Object],
    inventory: &ReleaseInventory,
    reporter: &mut Reporter<'_>,
    requeue: &mut Requeue,
) -> Result<(Vec<ApplyTarget<'a>>, Withheld)> {
    let (mut targets, mut withheld, mut notes) = (Vec::new(), Withheld::default(), Vec::new());
    for object in objects {
        let Some(resource) = discovery::resolve(writer.cluster, &object.api_version, &object.kind).await?
        else {
            continue;
        };
        let id = resource.id_of(object);
        let keeper = other_release_with(writer, &resource, &id).await?;
        let index = writer.objects.index();
        let entry = inventory.recorded.0.get(&id).cloned().unwrap_or_default();
        notes.extend(index.contender(writer.owner, &id).map(|other| Note::new(&id, contested(&other))));
        // The next owner takes what a chart on its way out has. A repair would undo that.
        if index.is_leaving(&inventory.name)
            && let OtherClaims::Taken(heir) | OtherClaims::Declared(heir) =
                index.other_claims(writer.owner, &id)
        {
            notes.push(Note::new(&id, format!("it is left to {heir}, as no file has this chart any more")));
            // A file may get the chart back.
            requeue.on(Topic::Claims);
            writer.tracker.forget(&id);
            continue;
        }
        let access = match keeper {
            Some(keeper) => WriteAccess::Clash(keeper, Dispute::Declared),
            None => index.access(writer.owner, &id, Some(object), Some(&entry)),
        };
        match access {
            WriteAccess::Clash(first, dispute) if !index.is_leaving(&inventory.name) => {
                withheld.clashes.push(Note::new(&id, clash(&first, &dispute)).about(Concern::Clash))
            }
            WriteAccess::Undecided(first) if !index.is_leaving(&inventory.name) => {
                withheld.awaited.push(Note::new(&id, format!("waiting for {first} to hand it over")));
                writer.tracker.forget(&id);
            }
            WriteAccess::Clash(..) | WriteAccess::Share(_) | WriteAccess::Undecided(_) => {
                writer.tracker.forget(&id)
            }
            _ => {
                let inherits = index.former_owners(writer.owner, &id).next().is_some();
                if inherits {
                    // While another had it, it was accepted in any state.
                    writer.tracker.begin(&id);
                }
                targets.push(ApplyTarget { object, resource, id, entry, inherits });
            }
        }
    }
    reporter.note(notes);
    Ok((targets, withheld))
}

/// Between two releases that both have an object on record, the marks on it decide.
async fn other_release_with(
    writer: &Writer<'_>,
    resource: &Resource,
    id: &ObjectId,
) -> Result<Option<Owner>> {
    let rival = writer.objects.index().rival_release(writer.owner, id);
    if rival.is_none() {
        return Ok(None);
    }
    let signer = writer.cluster.get(&resource.path_of(id)).await?.as_ref().and_then(Signature::release_of);
    Ok(rival.filter(|_| signer.is_some_and(|signer| signer != *writer.signature)))
}

/// Repairs make no revision. Returns the objects that only an edit can bring back in order.
async fn repair_drift(
    writer: &Writer<'_>,
    targets: &[ApplyTarget<'_>],
    deployed: &Record,
    secrets: &SecretInputs,
    withheld: &mut Withheld,
    reporter: &mut Reporter<'_>,
    requeue: &mut Requeue,
) -> Vec<Note> {
    let mut suspects = Vec::new();
    for target in targets {
        writer.tracker.watch(&target.resource, &target.id, None);
        if !matches!(writer.tracker.suspicion(&target.id), Suspicion::None | Suspicion::Undecided) {
            suspects.push(target.clone());
        }
    }
    let (mut changes, mut repairs) = drift::inspect(writer, suspects).await;
    changes.extend(drift::repair(writer, &mut repairs).await);
    reporter.tell_changes(&changes);
    let (mut notes, mut beyond_repair) = (Vec::new(), Vec::new());
    for change in changes {
        match change.effect {
            Effect::Failed(failure) if failure.retry_class != RetryClass::Waiting => {
                let message = brief(&secrets.redactor(&[deployed]).redact(&failure.message), 600);
                let note = Note::new(&change.id, format!("cannot be checked or repaired: {message}"));
                if failure.retry_class == RetryClass::Invalid {
                    beyond_repair.push(note.clone());
                }
                notes.push(note);
                writer.tracker.begin(&change.id);
                requeue.after(RetryClass::Retry.delay(5));
            }
            Effect::Failed(failure) if failure.concern == Some(Concern::Clash) => {
                withheld.awaited.push(Note::new(&change.id, &failure.message));
                requeue.on(Topic::Claims);
            }
            Effect::Failed(_) => requeue.on(Topic::Api),
            Effect::Skipped => requeue.after(RetryClass::Outage.delay(0)),
            _ => {}
        }
    }
    reporter
        .tell(&Vec::from_iter(notes.iter().filter(|note| !reporter.before.notes.contains(note)).cloned()));
    notes.extend(writer.tracker.notes());
    reporter.status.set_drift(&notes);
    reporter.note(writer.tracker.blind_spots());
    if let Some(delay) = writer.tracker.next_turn() {
        requeue.after(delay);
    }
    beyond_repair
}
