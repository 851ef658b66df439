//! Why a write did not happen.

use super::{ApplyTarget, Effect, ObjectChange, Writer, unique};
use crate::cluster::ApiError;
use crate::manifest::kinds;
use crate::runtime::{Concern, Failure, RetryClass, StatusReason};

/// A refusal that the next attempt may get past, or a failure that is final for this pass.
pub enum Obstacle {
    Request(ApiError),
    Failure(Failure),
}

impl From<ApiError> for Obstacle {
    fn from(error: ApiError) -> Self {
        Self::Request(error)
    }
}

impl Obstacle {
    pub fn not_in_charge() -> Self {
        Self::new(RetryClass::Outage, "this node is no longer in charge")
    }

    pub(super) fn terminating() -> Self {
        Self::new(RetryClass::Waiting, "it is being deleted, and is created again once it is gone")
    }

    pub fn new(retry_class: RetryClass, message: impl std::fmt::Display) -> Self {
        Self::Failure(Failure::new(retry_class, StatusReason::ApplyManifestFailed, message))
    }

    pub(super) fn about(concern: Concern, retry_class: RetryClass, message: String) -> Self {
        Self::Failure(Failure::new(retry_class, StatusReason::ApplyManifestFailed, message).about(concern))
    }

    /// What fails for good is retried when the live object changes, so its present state is noted.
    pub async fn into_change(self, writer: &Writer<'_>, target: &ApplyTarget<'_>) -> ObjectChange {
        let failure = match self {
            _ if !(writer.may_write)() => return ObjectChange::new(&target.id, Effect::Skipped),
            Self::Request(error)
                if target.id.is(kinds::SERVICE) && error.to_string().contains("already allocated") =>
            {
                unique::explain(writer, target, &error)
                    .await
                    .unwrap_or_else(|_| writer.explain(target, &error))
            }
            Self::Request(error) => writer.explain(target, &error),
            Self::Failure(failure) => failure,
        };
        let mut sides = None;
        if failure.retry_class == RetryClass::Invalid {
            writer.tracker.begin(&target.id);
            if let Ok(live) = writer.cluster.get(&target.path()).await {
                writer.tracker.accept_as_found(&target.id, live.as_ref());
                sides = live
                    .filter(|_| writer.cluster.is_dry_run())
                    .map(|live| Box::new((Some(live), writer.body(target, target.entry.borrowed))));
            }
        }
        ObjectChange { sides, ..ObjectChange::new(&target.id, Effect::Failed(failure)) }
    }
}
