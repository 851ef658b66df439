//! The one loop that brings a release to its inputs: observe, decide, take one action.

use super::Executor;
use crate::helm::inventory::ReleaseInventory;
use crate::helm::release::{Action, History, Release, values_lost};
use crate::helm::secrecy::{mask_failure, mask_notes};
use crate::helm::wanted::Wanted;
use crate::runtime::{Failure, Note, Result, StatusReason};

/// Who decides whether an action is taken now, and hears how it went.
pub trait Supervisor {
    async fn permit(
        &mut self,
        action: Action,
        history: &History,
        wanted: &Wanted,
        inventory: &ReleaseInventory,
    ) -> Result<()>;
    /// `outcome` holds no secret.
    fn conclude(&mut self, action: Action, outcome: Result<Vec<Note>>) -> Result<()>;
}

/// Returns the history once it is deployed at `wanted`.
pub async fn converge(
    release: &Release,
    wanted: &mut Wanted,
    inventory: &mut ReleaseInventory,
    executor: &mut Executor<'_>,
    supervisor: &mut impl Supervisor,
) -> Result<History> {
    // An attempt is followed by one more look, for what the policy does about it.
    let mut attempted = None;
    loop {
        let (history, action) = release.next_action(wanted).await?;
        if let Some(Ok(())) = attempted
            && let Some(made) = history.deployed().filter(|latest| latest.revision.is_ours())
            && !wanted.values.are_stored_as(&made.body.values())
        {
            release.mark_values_lost(made).await?;
            return supervisor.conclude(action, Err(values_lost())).map(|()| history);
        }
        if let Some(failure) = release.why_it_stays(&history, action, wanted).await? {
            return Err(mask_failure(release, wanted, failure).await);
        }
        let outcome = match (action, attempted.take()) {
            (Action::Nothing, _) => return Ok(history),
            (Action::Rollback, _) | (_, None) => {
                supervisor.permit(action, &history, wanted, inventory).await?;
                executor.carry_out(action, release, &history, wanted, inventory).await
            }
            (_, Some(Err(failure))) => return Err(failure),
            (_, Some(Ok(()))) => {
                let message = "helm reported success, but the release is not deployed at these inputs";
                return supervisor
                    .conclude(action, Err(Failure::retry(StatusReason::NotDeployed, message)))
                    .map(|()| history);
            }
        };
        let outcome = match outcome {
            Err(failure) if executor.is_at_work() || release.helm.is_stopped() => return Err(failure),
            Err(failure) => supervisor.conclude(action, Err(mask_failure(release, wanted, failure).await)),
            Ok(notes) => supervisor.conclude(action, Ok(mask_notes(release, wanted, notes).await)),
        };
        if action == Action::Rollback {
            return outcome.map(|()| history);
        }
        attempted = Some(outcome);
        wanted.policy.retry_now = false;
    }
}
