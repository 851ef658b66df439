//! Readies a failed release for a job image that will not touch one, as klipper-helm before v0.13.2 will not.

use crate::helm::inventory::ReleaseInventory;
use crate::helm::release::{Release, RevisionStatus};
use crate::runtime::{Failure, Result, StatusReason};

/// Deletes the records of the failed revisions at the end of the history, and no object. The next run of helm
/// then upgrades from the deployed revision, or installs over what the failed ones made.
pub async fn forget_failures(release: &Release, inventory: &mut ReleaseInventory) -> Result<()> {
    let history = release.consistent_history().await?;
    let failed = history.revisions().rev().take_while(|revision| revision.status == RevisionStatus::Failed);
    let failed: Vec<_> = failed.collect();
    let before = history.revisions().rev().nth(failed.len());
    if before.map_or(history.ever_deployed(), |revision| revision.status != RevisionStatus::Deployed) {
        let message = "the job image will not touch a failed release, and this one has no deployed revision to go \
                       on from; use klipper-helm v0.13.2 or later, or the local executor";
        return Err(Failure::invalid(StatusReason::JobFailed, message));
    }
    // What only they had is still pruned later.
    inventory.mark_for_prune(&release.all_contents(&history).await?.items);
    inventory.save(&release.cluster).await?;
    for revision in failed {
        release.delete_record(revision).await?;
        tracing::info!("removed the failed revision {}, as the job image stops at it", revision.number);
    }
    Ok(())
}
