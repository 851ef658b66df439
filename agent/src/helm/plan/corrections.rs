//! What the agent does ahead of helm, because helm could not do it.

use crate::helm::release::Item;
use crate::manifest::{ObjectId, kinds};
use crate::objects::Effect;
use crate::objects::unique::is_rival;
use crate::runtime::{Failure, Note, Result, StatusReason};

#[derive(Default)]
pub struct Corrections {
    /// Dropped objects that hold something unique, each with the object that needs it.
    pub delete_first: Vec<(Item, ObjectId)>,
    /// The objects that helm cannot write, each with what the agent's own write does.
    pub write_ahead: Vec<(ObjectId, Effect)>,
    /// The objects that the agent cannot write either.
    pub failing: Vec<(ObjectId, Failure)>,
}

impl Corrections {
    /// `dry_runs` are of the objects that helm may get wrong. The revision no longer has those `dropped`.
    pub fn of(dry_runs: &[(ObjectId, Effect)], dropped: &[Item]) -> Self {
        let mut corrections = Self::default();
        for (id, effect) in dry_runs {
            let Effect::Failed(failure) = effect else {
                corrections.write_ahead.push((id.clone(), effect.clone()));
                continue;
            };
            match dropped.iter().find(|old| is_rival(id, failure, &old.id)) {
                Some(old) => corrections.delete_first.push((old.clone(), id.clone())),
                None => corrections.failing.push((id.clone(), failure.clone())),
            }
        }
        corrections
    }

    /// Fails if helm would succeed in losing data. Any other fault is left to helm and the failure policy.
    pub fn check(&self) -> Result<()> {
        let may_lose_data = |(id, failure): &&(ObjectId, Failure)| {
            failure.reason == StatusReason::CrdDataLoss || (id.is(kinds::CRD) && !failure.is_permanent())
        };
        let losses: Vec<_> = self.failing.iter().filter(may_lose_data).collect();
        let Some((_, first)) = losses.first() else { return Ok(()) };
        let problems = losses.iter().map(|(id, failure)| Note::new(id, failure)).collect();
        Err(Failure::of_objects(first.retry_class, StatusReason::CrdDataLoss, problems))
    }

    /// Nothing is replaced or deleted for a revision that is bound to fail.
    pub fn has_work(&self) -> bool {
        let is_hopeless = self.failing.iter().any(|(_, failure)| failure.is_permanent());
        let is_empty = self.delete_first.is_empty() && self.write_ahead.is_empty();
        !is_hopeless && !is_empty
    }
}
