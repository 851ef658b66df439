//! An object that is about to be written.

use crate::cluster::{ApiError, Resource};
use crate::manifest::{Object, ObjectId, kinds, removed_api};
use crate::ownership::Entry;
use crate::runtime::{Failure, StatusReason};
use crate::text::brief;

/// An object that its owner has the right to write.
#[derive(Debug, Clone)]
pub struct ApplyTarget<'a> {
    pub object: &'a Object,
    pub resource: Resource,
    pub id: ObjectId,
    /// As it was before this pass.
    pub entry: Entry,
    /// A release has let go of it, so that release's fields and marks go too.
    pub inherits: bool,
}

/// Whether the cluster removes the object by itself once it has run.
pub(super) fn cleans_up_after_itself(object: &Object) -> bool {
    object.is(kinds::JOB) && object.value()["spec"]["ttlSecondsAfterFinished"].is_number()
}

impl ApplyTarget<'_> {
    pub fn path(&self) -> String {
        self.resource.path_of(&self.id)
    }

    pub fn cleans_up_after_itself(&self) -> bool {
        cleans_up_after_itself(self.object)
    }

    /// For an object whose kind `discovery` did not find.
    pub fn unserved(Object { api_version, kind, .. }: &Object, error: Option<&ApiError>) -> Failure {
        let advice = "install its CRD, or correct kind and apiVersion";
        match (error, removed_api(api_version, kind)) {
            (Some(error), _) => {
                Failure::outage(brief(&format!("cannot discover {api_version}: {error}"), 900))
            }
            (None, Some(removed)) => Failure::invalid(
                StatusReason::ApplyManifestFailed,
                format!("{api_version} {kind}: {removed}"),
            ),
            (None, None) => Failure::waiting(
                StatusReason::ApplyManifestFailed,
                format!("the cluster serves no kind {kind} in {api_version}; {advice}"),
            ),
        }
    }
}
