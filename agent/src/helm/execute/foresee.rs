//! Renders the next revision for a preview, which may write nothing first.

use super::operation::Operation;
use crate::helm::release::record::{Body, RevisionStatus};
use crate::helm::release::{Item, contents};
use crate::helm::template::Api;
use crate::objects::ApplyTarget;
use crate::runtime::{Failure, Result, RetryClass, StatusReason};

impl Operation<'_> {
    /// The dry run of a deploy. Where a deploy would first apply a CRD or repair a record, it renders as if that had
    /// happened. `coming` are the APIs that the cluster would serve by then, and does not yet.
    pub async fn foresee(&self, coming: &[Api]) -> Result<Body> {
        let asks_for_one = coming.iter().any(|api| api.is_asked_for_by(self.archive));
        if !asks_for_one && !self.is_unfinished() {
            match self.rehearse().await {
                Ok(rehearsal) => return Ok(rehearsal.body),
                Err(failure) if failure.reason == StatusReason::MissingKind => {}
                // A template can insist on an API whose name it takes from the values.
                Err(failure) if failure.retry_class == RetryClass::Refused && !coming.is_empty() => {}
                Err(failure) => return Err(failure),
            }
        }
        let body = self.template(coming).await?;
        let items = contents::of(self.release, &body.manifest()).await?.items;
        let own: Vec<_> = items.iter().flat_map(|item| Api::served_by(&item.object)).collect();
        let is_missing = |item: &&Item| {
            let api = Api::of(&item.object);
            !item.is_served() && !coming.contains(&api) && !own.contains(&api)
        };
        match items.iter().filter(is_missing).find_map(Item::declared) {
            Some(object) => {
                let why = ApplyTarget::unserved(&object, None);
                Err(Failure::retry(StatusReason::MissingKind, why))
            }
            None => Ok(body),
        }
    }

    /// Helm refuses even a dry run while an operation is under way, or was cut short.
    fn is_unfinished(&self) -> bool {
        use RevisionStatus::{PendingInstall, PendingRollback, PendingUpgrade};
        let status = self.history.latest.as_ref().map(|latest| latest.revision.status);
        matches!(status, Some(PendingInstall | PendingUpgrade | PendingRollback))
    }
}
