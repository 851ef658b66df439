//! What a verb did to one object, and how that is told.

use serde_json::Value;
use tracing::{debug, info, warn};

use super::adopt::Adoption;
use crate::cluster::{Event, Events, Regarding};
use crate::manifest::ObjectId;
use crate::ownership::{Entry, Verdict};
use crate::runtime::Failure;
use crate::status::Metrics;

#[derive(Debug, Clone, PartialEq)]
pub enum Effect {
    Created,
    Updated,
    Adopted(Adoption),
    /// With the fields that could not be changed.
    Replaced(String),
    /// It is in order, `create-only`, or a Job that has run.
    Unchanged,
    /// It has drifted, and is about to be repaired.
    Repairing,
    /// With what had drifted.
    Repaired(String),
    /// The same, newly found and left as it is.
    Drifted(String),
    /// With what holds it up, if anything does.
    Deleted(Option<String>),
    /// It was dropped, and not deleted.
    Judged(Verdict),
    /// This node may no longer write.
    Skipped,
    Failed(Failure),
}

#[derive(Debug)]
pub struct ObjectChange {
    pub id: ObjectId,
    pub effect: Effect,
    /// What its owner should have on record now. `None` leaves that as it is.
    pub entry: Option<Entry>,
    pub generation: Option<i64>,
    /// From a dry run: the object as it is, and as it would be.
    pub sides: Option<Box<(Option<Value>, Value)>>,
}

impl ObjectChange {
    pub fn new(id: &ObjectId, effect: Effect) -> Self {
        Self { id: id.clone(), effect, entry: None, generation: None, sides: None }
    }

    /// Whether its owner has nothing more to do with the object.
    pub fn is_gone(&self) -> bool {
        matches!(
            self.effect,
            Effect::Deleted(None)
                | Effect::Judged(Verdict::Forget | Verdict::HandedOver(_) | Verdict::Disown)
        )
    }

    /// Leaves an event on a repaired object, where the one who changed it will look.
    pub fn tell_object(&self, events: &Events, source: impl std::fmt::Display) {
        let (Effect::Repaired(drift), Some(entry), id) = (&self.effect, &self.entry, &self.id) else {
            return;
        };
        let regarding = Regarding {
            api_version: entry.api_version.clone(),
            kind: id.kind.clone(),
            namespace: id.namespace.as_deref().unwrap_or_default().into(),
            name: id.name.to_string(),
            uid: entry.uid.as_deref().unwrap_or_default().into(),
        };
        let way_out = "change it there, or in an emergency annotate this object with manifestd.io/drift=off";
        events.emit(
            regarding,
            Event::normal("DriftRepaired", format!("Restored from {source}: {drift}; {way_out}")),
        );
    }

    /// Logs and counts it. Returns the event that it deserves. Failures are left to the owner.
    pub fn tell(&self, metrics: &Metrics) -> Option<Event> {
        let id = &self.id;
        match &self.effect {
            Effect::Created | Effect::Updated | Effect::Adopted(_) | Effect::Replaced(_) => {
                metrics.applies.inc()
            }
            Effect::Repaired(_) => metrics.drift_found.inc() + metrics.drift_repairs.inc(),
            Effect::Drifted(_) => metrics.drift_found.inc(),
            Effect::Deleted(_) => metrics.prunes.inc(),
            _ => 0,
        };
        let (reason, verb, rest) = match &self.effect {
            Effect::Replaced(fields) => {
                (Some("Replaced"), "replaced", format!(", as {fields} cannot be changed in place"))
            }
            Effect::Repaired(drift) => (Some("DriftRepaired"), "repaired", format!(": {drift}")),
            Effect::Judged(Verdict::Disown) => {
                (Some("Released"), "released", ": someone else has it too, so it stays".into())
            }
            Effect::Judged(Verdict::HandedOver(other)) => (None, "handed", format!(" over to {other}")),
            Effect::Adopted(Adoption::Borrowed) => {
                (None, "borrowed", ": someone else made it, so it is never pruned".into())
            }
            Effect::Adopted(_) => (None, "adopted", String::new()),
            Effect::Deleted(_) => (None, "pruned", String::new()),
            Effect::Drifted(drift) => {
                warn!(object = %id, "{id} has drifted: {drift}");
                return Some(Event::warning("DriftDetected", format!("{id} has drifted: {drift}")));
            }
            Effect::Failed(_) | Effect::Judged(_) | Effect::Unchanged | Effect::Repairing => return None,
            effect @ (Effect::Created | Effect::Updated | Effect::Skipped) => {
                debug!(object = %id, "{id}: {effect:?}");
                return None;
            }
        };
        info!(object = %id, "{verb} {id}{rest}");
        Some(Event::normal(reason?, format!("{}{} {id}{rest}", verb[..1].to_uppercase(), &verb[1..])))
    }
}
