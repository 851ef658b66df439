//! Which of the objects that a revision wants belong to other owners.

use super::contents::{Contents, Item};
use crate::helm::inventory::ReleaseInventory;
use crate::helm::wanted::Wanted;
use crate::manifest::ObjectId;
use crate::objects::clash;
use crate::ownership::{Owner, WriteAccess};
use crate::runtime::{Concern, Failure, Note, Result, RetryClass, StatusReason};

pub const TAKE: &str = "set spec.takeOwnership to take it";

#[derive(Default)]
pub struct ReleaseAccess<'a> {
    /// The owner before has let go of these.
    given: Vec<&'a ObjectId>,
    /// Another owner keeps these, each with what to tell the operator.
    pub withheld: Vec<(&'a ObjectId, Note)>,
    /// Waiting alone does not free them all.
    is_lasting: bool,
}

impl<'a> ReleaseAccess<'a> {
    pub fn of(wanted: &Wanted, rendered: &'a Contents, inventory: &ReleaseInventory) -> Self {
        let (owner, objects) = (inventory.owner(), inventory.objects());
        let (index, mut access) = (objects.index(), Self::default());
        for Item { id, object, .. } in &rendered.items {
            let object = crate::manifest::object_of(object).ok();
            match index.access(&owner, id, object.as_ref(), inventory.recorded.0.get(id)) {
                WriteAccess::Take(_, entry) if !entry.borrowed => access.given.push(id),
                WriteAccess::TakeWhenQuiet(_) if objects.is_quiet() => access.given.push(id),
                WriteAccess::TakeWhenQuiet(other) | WriteAccess::Undecided(other) => {
                    access.withheld.push((id, Note::new(id, format!("waiting for {other} to hand it over"))))
                }
                WriteAccess::Clash(Owner::Chart(_), _) if wanted.take_ownership => {}
                WriteAccess::Clash(first, field) => {
                    access.is_lasting = true;
                    let or_take = if first.is_chart() { format!(", or {TAKE}") } else { String::new() };
                    let note = Note::new(id, clash(&first, field.as_deref()) + &or_take);
                    access.withheld.push((id, note.about(Concern::Clash)));
                }
                WriteAccess::Own | WriteAccess::Share(_) | WriteAccess::Take(..) => {}
            }
        }
        access
    }

    /// What is given, unless anything is withheld.
    pub fn check(self) -> Result<Vec<&'a ObjectId>> {
        if self.withheld.is_empty() {
            return Ok(self.given);
        }
        let retry_class = if self.is_lasting { RetryClass::Invalid } else { RetryClass::Waiting };
        let problems = self.withheld.into_iter().map(|(_, note)| note).collect();
        Err(Failure::of_objects(retry_class, StatusReason::OwnershipConflict, problems))
    }
}
