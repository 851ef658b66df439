//! How an operator gets rid of an object that a rule keeps.

use manifestd_manifest::kinds;

use super::{Case, needed};
use crate::{Keep, Signer, Verdict, WayOut};

impl Case<'_> {
    pub(super) fn keep(&self, why: fn(WayOut) -> Keep) -> Verdict {
        let is_tracked = !self.owner.is_chart();
        // The operator took the mark off, as the way out says.
        if is_tracked && self.live.signer == Signer::Nobody && self.entry.digest.is_some() {
            return Verdict::Forget;
        }
        let in_use = match needed::by(self) {
            Some(dependent) => Some(format!("{dependent} needs it")),
            None if self.id.is(kinds::NAMESPACE) => Some("others may have objects in it".into()),
            None => None,
        };
        Verdict::Keep(why(WayOut { is_tracked, in_use }))
    }
}
