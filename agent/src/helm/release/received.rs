//! Checks that a revision has the values that helm was given. A helm that loses them still reports success.

use super::record::TRIMMED_LABEL;
use super::{Record, Release};
use crate::helm::wanted::Wanted;
use crate::runtime::{Failure, Result, RetryClass, StatusReason};

pub fn values_lost() -> Failure {
    let message =
        "helm did not take the values that it was given; use another version of Helm, or of the job image";
    Failure::new(RetryClass::Retry, StatusReason::ValuesLost, message)
}

impl Record {
    /// Whether it is labelled as made from `wanted`, and its values bear that out.
    pub fn is_at(&self, wanted: &Wanted) -> bool {
        if !self.revision.is_at(wanted) {
            return false;
        }
        if self.revision.is_foreign() {
            // Whether a change by hand is undone is up to the drift setting.
            return true;
        }
        let stored = self.body.values();
        if self.revision.is_ours() {
            return wanted.values.could_have_been_stored_as(&stored);
        }
        // klipper-helm's revision cannot be told from a change by hand, so only a total loss counts.
        stored.as_object().is_some_and(|values| !values.is_empty())
            || wanted.values.could_have_been_stored_as(&stored)
    }
}

impl Release {
    /// Marks a revision that lacks its values as not made from its inputs, so that it is made again.
    pub async fn mark_values_lost(&self, record: &Record) -> Result<()> {
        if record.revision.is_marked(TRIMMED_LABEL) {
            return Ok(());
        }
        self.label(&record.revision, TRIMMED_LABEL, &record.revision.number.to_string()).await
    }
}
