//! Decides what to do about each object of a file. Pure: it is given facts, and returns steps.

#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;

use crate::addon::state::claims::declares;
use crate::cluster::{ApiError, Resource};
use crate::manifest::{DriftMode, Object, ObjectId, kinds};
use crate::objects::ApplyTarget;
use crate::objects::drift::Suspicion;
use crate::ownership::{Entry, Index, Inventory, Owner, State, WriteAccess};
use crate::runtime::{Backoff, Concern, Failure, StatusReason};

/// An object that moves between files is in both for a moment. That is no clash yet.
pub const MOVE_GRACE: Duration = Duration::from_millis(100);
/// After this, a file that waits for an object says so. Until then it counts as about to change, so that it may be
/// waiting for itself.
pub const MOVE_PATIENCE: Duration = Duration::from_secs(5);
/// A file waits no longer than this for others. It then tries, and is woken when what it lacks appears.
pub const ORDER_PATIENCE: Duration = Duration::from_secs(60);

/// What discovery says of each apiVersion and kind.
pub type Kinds<'a> = HashMap<(&'a str, &'a str), Result<Option<Resource>, ApiError>>;

pub struct Facts<'a> {
    pub owner: &'a Owner,
    pub inventory: &'a Inventory,
    pub index: &'a Index,
    pub kinds: &'a Kinds<'a>,
    pub backoffs: &'a HashMap<ObjectId, Backoff>,
    /// What the watch says of an object. `None` while there is nothing to compare that with.
    pub suspicion: &'a dyn Fn(&ObjectId) -> Option<Suspicion>,
    /// Whether an unmet `depends-on` holds the object back.
    pub is_blocked: &'a dyn Fn(&Object) -> bool,
    /// Whether other files have untried content that goes before the object.
    pub must_wait: &'a dyn Fn(&Object) -> bool,
    pub drift: DriftMode,
    pub now: Instant,
    /// Since the file changed.
    pub age: Duration,
    /// It cannot be the first part of a file that is being written.
    pub has_settled: bool,
    /// No deploy is going on.
    pub is_quiet: bool,
    /// The objects are from the last good content of a file that cannot be read now.
    pub is_carried_over: bool,
}

#[derive(Debug)]
pub struct Step<'a> {
    pub object: &'a Object,
    pub id: ObjectId,
    pub action: Action<'a>,
}

#[derive(Debug)]
pub enum Action<'a> {
    Write(ApplyTarget<'a>),
    /// It is applied, and may have drifted.
    Check(ApplyTarget<'a>),
    InOrder(ApplyTarget<'a>),
    Wait(Wait),
    /// Its last attempt failed, and the next is not due.
    BackOff,
    Fail(Failure),
    /// Another owner keeps it.
    Clash {
        /// This file can strike it from its record, and leave nothing behind that nobody knows of.
        may_forget: bool,
        failure: Failure,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wait {
    /// For the watch to show the object.
    Listing,
    /// For the file to be readable again.
    Mending,
    Dependency,
    /// For other files to go first.
    Order,
    /// For the file that has the object to let go.
    Move,
    /// For the file to be complete.
    Settling,
    /// For the deploy to be over.
    Quiet,
}

/// Marks what is on record and not among `objects`.
pub fn mark_dropped(objects: &[Object], inventory: &mut Inventory) {
    let is_declared = declares(objects);
    for (_, entry) in inventory.0.iter_mut().filter(|(id, _)| !is_declared(id)) {
        entry.mark_dropped();
    }
}

/// One step for each object. An exact repetition gets none.
pub fn plan<'a>(objects: &[&'a Object], facts: &Facts<'_>) -> Vec<Step<'a>> {
    let mut first = HashMap::new();
    let mut steps = Vec::new();
    for &object in objects {
        let served = facts.kinds.get(&(&*object.api_version, &*object.kind)).unwrap_or(&Ok(None));
        let Ok(Some(resource)) = served else {
            let action = match served {
                Ok(_) if (facts.is_blocked)(object) => Action::Wait(Wait::Dependency),
                Ok(_) if (facts.must_wait)(object) && facts.age < ORDER_PATIENCE => Action::Wait(Wait::Order),
                _ => Action::Fail(ApplyTarget::unserved(object, served.as_ref().err())),
            };
            steps.push(Step { object, id: ObjectId::as_written(object), action });
            continue;
        };
        let id = resource.id_of(object);
        let action = match first.get(&id) {
            Some(digest) if *digest == object.digest => continue,
            Some(_) => {
                let message = format!(
                    "it is declared twice in this file; remove the one at line {}",
                    object.position.line
                );
                Action::Fail(Failure::invalid(StatusReason::ApplyManifestFailed, message))
            }
            None => {
                first.insert(id.clone(), object.digest);
                claim(object, resource, &id, facts)
                    .map_or_else(|refusal| *refusal, |target| act(target, facts))
            }
        };
        steps.push(Step { object, id, action });
    }
    steps
}

/// The object with its entry, if this file has the right to it. One that moves here brings its entry along.
fn claim<'a>(
    object: &'a Object,
    resource: &Resource,
    id: &ObjectId,
    facts: &Facts<'_>,
) -> Result<ApplyTarget<'a>, Box<Action<'a>>> {
    let own = facts.inventory.0.get(id);
    // Until the fields of the release are its own, it counts as borrowed.
    let from_release = || Entry { borrowed: true, taken_over: true, ..Entry::default() };
    let (entry, inherits) = match facts.index.access(facts.owner, id, Some(object), own) {
        WriteAccess::Own | WriteAccess::Share(_) => (own.cloned().unwrap_or_default(), false),
        // That content may be older than what the other owner has made of the object.
        WriteAccess::Take(..) | WriteAccess::TakeWhenQuiet(_) if facts.is_carried_over && own.is_none() => {
            return Err(Action::Wait(Wait::Mending).into());
        }
        WriteAccess::Take(Owner::File(_), moved) => {
            (Entry { pending: true, taken_over: moved.uid.is_some(), ..moved }, false)
        }
        WriteAccess::TakeWhenQuiet(_) if !facts.is_quiet => return Err(Action::Wait(Wait::Quiet).into()),
        WriteAccess::Take(Owner::Chart(_), _) | WriteAccess::TakeWhenQuiet(_) => (from_release(), true),
        WriteAccess::Undecided(_) => return Err(Action::Wait(Wait::Move).into()),
        WriteAccess::Clash(first, dispute) => {
            if facts.age < MOVE_GRACE {
                return Err(Action::Wait(Wait::Move).into());
            }
            let message = crate::objects::clash(&first, &dispute);
            let failure = Failure::invalid(StatusReason::ApplyManifestFailed, message).about(Concern::Clash);
            let may_forget = match first {
                // What this file has written bears its marks, which it has to take off first.
                _ if own.is_some_and(|entry| entry.uid.is_some()) => false,
                // Until that file has written it, it may drop it again without ever having had it.
                Owner::File(_) => facts
                    .index
                    .holders(id)
                    .any(|(holder, entry)| *holder == first && !entry.pending && !entry.is_dropped()),
                Owner::Chart(_) => true,
            };
            return Err(Action::Clash { may_forget, failure }.into());
        }
    };
    let api_version = object.api_version.clone();
    let pinned = object.directives.prune == Some(false);
    // One that is declared again was there before this content too.
    let taken_over = entry.taken_over || (entry.is_dropped() && entry.uid.is_some());
    // Only a rollback brings back what is still going to be dropped.
    let claims = facts.index.claims(facts.owner);
    let is_leaving = claims.is_some_and(|claims| claims.leaving.contains(id));
    let is_going_back = claims.is_some_and(|claims| claims.is_going_back);
    let state = match &entry.state {
        State::Leaving { .. } if is_leaving => entry.state.clone(),
        State::Dropped { awaits } if is_going_back && !awaits.is_empty() => {
            State::Leaving { awaits: awaits.clone() }
        }
        _ => State::Declared,
    };
    let entry = Entry { api_version, pinned, taken_over, state, ..entry };
    Ok(ApplyTarget { object, resource: resource.clone(), id: id.clone(), entry, inherits })
}

fn act<'a>(target: ApplyTarget<'a>, facts: &Facts<'_>) -> Action<'a> {
    let ApplyTarget { object, id, entry, .. } = &target;
    let is_applied = entry.digest == Some(object.digest) && !entry.pending;
    let suspicion = (facts.suspicion)(id);
    let backoff = facts.backoffs.get(id);
    // A change to the live object can be the way out.
    let has_changed = suspicion.is_some_and(|suspicion| suspicion != Suspicion::None);
    let changes_a_chart =
        || (entry.uid.is_some() && id.is(kinds::HELM_CHART)) || facts.index.is_chart_input(id);
    match suspicion {
        _ if !is_applied && (facts.is_blocked)(object) => Action::Wait(Wait::Dependency),
        _ if !is_applied && (facts.must_wait)(object) && facts.age < ORDER_PATIENCE => {
            Action::Wait(Wait::Order)
        }
        _ if !is_applied && !facts.has_settled && changes_a_chart() => Action::Wait(Wait::Settling),
        _ if backoff.is_some_and(|it| it.holds_back(object.digest, facts.now)) && !has_changed => {
            Action::BackOff
        }
        _ if !is_applied => Action::Write(target),
        _ if object.directives.drift.unwrap_or(facts.drift) == DriftMode::Off => Action::InOrder(target),
        Some(Suspicion::None) if backoff.is_none() => Action::InOrder(target),
        None if backoff.is_none() && !target.resource.watchable => Action::InOrder(target),
        Some(Suspicion::Undecided) => Action::Wait(Wait::Listing),
        _ => Action::Check(target),
    }
}

/// Puts into `inventory` what has to be on record before any of `steps` is carried out.
pub fn write_ahead(steps: &[Step<'_>], inventory: &mut Inventory) {
    for Step { object, id, action } in steps {
        match action {
            Action::Write(target) => {
                drop(inventory.0.insert(id.clone(), Entry { pending: true, ..target.entry.clone() }))
            }
            Action::Check(target) | Action::InOrder(target) => {
                drop(inventory.0.insert(id.clone(), target.entry.clone()))
            }
            Action::Clash { may_forget: true, .. } => drop(inventory.0.remove(id)),
            _ => drop(
                inventory
                    .0
                    .entry(id.clone())
                    .and_modify(|entry| entry.pinned = object.directives.prune == Some(false)),
            ),
        }
    }
}
