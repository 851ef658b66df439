//! Which of the objects that a revision wants belong to other owners.

use super::contents::{Contents, Item};
use crate::helm::inventory::Holdings;
use crate::helm::wanted::Wanted;
use crate::manifest::ObjectId;
use crate::objects::{Right, clash};
use crate::owner::Owner;
use crate::runtime::{Failure, Note, Outlook, Result};

/// The reason of a chart that wants what another owner keeps.
pub const CLASH: &str = "OwnershipConflict";
pub const TAKE: &str = "set spec.takeOwnership to take it";

#[derive(Default)]
pub struct Rights<'a> {
    /// The owner before has let go of these.
    given: Vec<&'a ObjectId>,
    /// Another owner keeps these, each with what to tell the operator.
    pub withheld: Vec<(&'a ObjectId, String)>,
    /// Waiting alone does not free them all.
    is_lasting: bool,
}

impl<'a> Rights<'a> {
    pub fn of(wanted: &Wanted, rendered: &'a Contents, holdings: &Holdings) -> Self {
        let (owner, objects) = (holdings.owner(), holdings.objects());
        let (index, mut rights) = (objects.index(), Self::default());
        for Item { id, object, .. } in &rendered.items {
            let object = crate::manifest::object_of(object).ok();
            match index.right(&owner, id, object.as_ref(), holdings.recorded.0.get(id)) {
                Right::Take(_, entry) if !entry.borrowed => rights.given.push(id),
                Right::TakeWhenQuiet(_) if objects.is_quiet() => rights.given.push(id),
                Right::TakeWhenQuiet(other) | Right::Undecided(other) => {
                    rights.withheld.push((id, format!("waiting for {other} to hand it over")))
                }
                Right::Clash(Owner::Chart(_), _) if wanted.take_ownership => {}
                Right::Clash(first, field) => {
                    rights.is_lasting = true;
                    let or_take = if first.is_chart() { format!(", or {TAKE}") } else { String::new() };
                    rights.withheld.push((id, clash(&first, field.as_deref()) + &or_take));
                }
                Right::Own | Right::Share(_) | Right::Take(..) => {}
            }
        }
        rights
    }

    /// What is given, unless anything is withheld.
    pub fn check(self) -> Result<Vec<&'a ObjectId>> {
        if self.withheld.is_empty() {
            return Ok(self.given);
        }
        let outlook = if self.is_lasting { Outlook::Invalid } else { Outlook::Waiting };
        let problems = self.withheld.into_iter().map(|(id, why)| Note::new(id, why)).collect();
        Err(Failure::of_objects(outlook, CLASH, problems))
    }
}
