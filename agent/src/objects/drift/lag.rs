//! Whether a file has yet to apply or repair an input of a chart.

use serde_json::Value;

use super::compare::is_edited;
use crate::cluster::fields;
use crate::manifest::{DriftMode, Object, ObjectId};
use crate::objects::{Objects, marks};
use crate::ownership::Owner;

impl Objects {
    /// The file that has yet to bring `live`, an input of a chart, to what it declares.
    pub fn lagging_file(&self, id: &ObjectId, live: Option<&Value>, drift: DriftMode) -> Option<Owner> {
        let index = self.index();
        let lags = |(owner, object): &(&Owner, &Object)| {
            let Some(claims) = index.claims(owner).filter(|claims| claims.applies_here) else { return false };
            let directives = &object.directives;
            let is_repaired = directives.drift.unwrap_or(drift) == DriftMode::Correct;
            let is_due = match claims.tracked.0.get(id) {
                Some(entry) if entry.digest == Some(object.digest) => is_repaired,
                entry => claims.is_unsettled || (live.is_some() && entry.is_some_and(|entry| entry.pending)),
            };
            let is_applied =
                |live| fields::annotation(live, marks::CHECKSUM) == Some(&object.digest.to_string());
            is_due
                && !directives.create_only
                && live.is_none_or(|live| !is_applied(live) || is_edited(live, id, object))
        };
        index.declarers(id).find(lags).map(|(owner, _)| owner.clone())
    }
}
