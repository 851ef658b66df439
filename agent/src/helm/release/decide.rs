//! The next step for a release, from what is there and what is wanted.

use super::cause::Cause;
use super::record::RevisionStatus;
use crate::helm::spec::{FailurePolicy, OnFailure};
use crate::helm::wanted::Policy;

/// The latest revision of a release, and what its history says.
#[derive(Debug, Clone, Copy)]
pub struct Observed {
    pub status: RevisionStatus,
    /// It was made from the wanted inputs.
    pub at_wanted_inputs: bool,
    /// Why it failed, if it did.
    pub cause: Cause,
    /// Someone else began it a moment ago, and may still be at work.
    pub may_be_running: bool,
    pub ever_deployed: bool,
    pub took_over_objects: bool,
    /// An earlier revision is still marked deployed.
    pub can_roll_back: bool,
    pub rejection: Rejection,
}

/// Whether the wanted inputs were given up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rejection {
    None,
    /// They were, and the rollback is yet to be made.
    Due,
    /// It was made, or has failed for good.
    Settled,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Nothing,
    /// Also over a release that never worked: unlike an upgrade, it runs the install hooks.
    Install,
    Upgrade,
    /// Mark an operation that died as failed, so that helm works on the release again.
    Unlock,
    /// Leave someone else's operation time to finish.
    Wait,
    /// Uninstall, then install.
    Reinstall,
    Rollback,
    /// Stay failed until the inputs change.
    Abort,
    /// The same, after a rollback.
    StayBack,
}

pub fn decide(observed: Option<Observed>, policy: Policy) -> Action {
    let Some(release) = observed else { return Action::Install };
    let in_place = if release.ever_deployed { Action::Upgrade } else { Action::Install };
    match release.status {
        RevisionStatus::Deployed if release.at_wanted_inputs => Action::Nothing,
        RevisionStatus::Failed if release.rejection == Rejection::Due && release.can_roll_back => {
            Action::Rollback
        }
        RevisionStatus::Deployed | RevisionStatus::Failed
            if release.rejection == Rejection::Settled && !policy.retry_now =>
        {
            Action::StayBack
        }
        RevisionStatus::Deployed | RevisionStatus::Superseded => Action::Upgrade,
        RevisionStatus::Uninstalled => Action::Install,
        RevisionStatus::Failed if release.at_wanted_inputs => recover(release, policy).unwrap_or(in_place),
        RevisionStatus::Failed => in_place,
        RevisionStatus::PendingInstall
        | RevisionStatus::PendingUpgrade
        | RevisionStatus::PendingRollback
        | RevisionStatus::Uninstalling
        | RevisionStatus::Unknown => {
            if release.may_be_running {
                Action::Wait
            } else {
                Action::Unlock
            }
        }
    }
}

/// What to do about a failure at the wanted inputs, other than trying again in place.
fn recover(release: Observed, policy: Policy) -> Option<Action> {
    let expendable = !release.ever_deployed && !release.took_over_objects;
    let rejected = release.cause == Cause::Rejected;
    match (policy.on_failure, policy.failure_policy) {
        _ if release.cause == Cause::Passing => None,
        (Some(OnFailure::Rollback), _) if release.can_roll_back => Some(Action::Rollback),
        (Some(OnFailure::Reinstall), _) if rejected => Some(Action::Reinstall),
        (_, FailurePolicy::Abort) if !policy.retry_now => Some(Action::Abort),
        (_, FailurePolicy::Reinstall) if rejected && expendable => Some(Action::Reinstall),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::Action::*;
    use super::*;

    const FIRST_FAILURE: Observed = Observed {
        status: RevisionStatus::Failed,
        at_wanted_inputs: true,
        cause: Cause::Rejected,
        may_be_running: false,
        ever_deployed: false,
        took_over_objects: false,
        can_roll_back: false,
        rejection: Rejection::None,
    };
    const LATER_FAILURE: Observed = Observed { ever_deployed: true, can_roll_back: true, ..FIRST_FAILURE };

    #[test]
    fn every_state_has_a_next_step() {
        assert_eq!(decide(None, Policy::default()), Install);
        for (status, at_wanted, at_other) in [
            (RevisionStatus::Deployed, Nothing, Upgrade),
            (RevisionStatus::Superseded, Upgrade, Upgrade),
            (RevisionStatus::Failed, Upgrade, Upgrade),
            (RevisionStatus::Uninstalled, Install, Install),
            (RevisionStatus::PendingInstall, Unlock, Unlock),
            (RevisionStatus::PendingUpgrade, Unlock, Unlock),
            (RevisionStatus::PendingRollback, Unlock, Unlock),
            (RevisionStatus::Uninstalling, Unlock, Unlock),
            (RevisionStatus::Unknown, Unlock, Unlock),
        ] {
            let step = |at_wanted_inputs| {
                decide(Some(Observed { status, at_wanted_inputs, ..LATER_FAILURE }), Policy::default())
            };
            assert_eq!((step(true), step(false)), (at_wanted, at_other), "{status:?}");
        }
        let running =
            Observed { status: RevisionStatus::PendingUpgrade, may_be_running: true, ..LATER_FAILURE };
        assert_eq!(decide(Some(running), Policy::default()), Wait);
    }

    #[test]
    fn a_failure_follows_the_policy() {
        let with = |failure_policy, on_failure| Policy { failure_policy, on_failure, retry_now: false };
        let (default, retry) = (Policy::default(), with(FailurePolicy::Retry, None));
        let abort = with(FailurePolicy::Abort, None);
        let rollback = with(FailurePolicy::Retry, Some(OnFailure::Rollback));
        let reinstall = with(FailurePolicy::Retry, Some(OnFailure::Reinstall));
        let again = Policy { retry_now: true, ..rollback };
        let rejected =
            |status, rejection| Observed { status, rejection, at_wanted_inputs: false, ..LATER_FAILURE };
        for (row, (release, policy, expected)) in [
            (FIRST_FAILURE, default, Reinstall),
            (FIRST_FAILURE, retry, Install),
            (FIRST_FAILURE, abort, Abort),
            (FIRST_FAILURE, Policy { retry_now: true, ..abort }, Install),
            (FIRST_FAILURE, rollback, Install),
            (Observed { took_over_objects: true, ..FIRST_FAILURE }, default, Install),
            (Observed { cause: Cause::Timeout, ..FIRST_FAILURE }, default, Install),
            (Observed { at_wanted_inputs: false, ..FIRST_FAILURE }, abort, Install),
            (LATER_FAILURE, default, Upgrade),
            (LATER_FAILURE, abort, Abort),
            (LATER_FAILURE, rollback, Rollback),
            (rejected(RevisionStatus::Failed, Rejection::Due), again, Rollback),
            (rejected(RevisionStatus::Failed, Rejection::Settled), rollback, StayBack),
            (rejected(RevisionStatus::Deployed, Rejection::Settled), rollback, StayBack),
            (rejected(RevisionStatus::Deployed, Rejection::Settled), again, Upgrade),
            (LATER_FAILURE, reinstall, Reinstall),
            (Observed { cause: Cause::Timeout, ..LATER_FAILURE }, rollback, Rollback),
            (Observed { cause: Cause::Conflict, ..LATER_FAILURE }, reinstall, Upgrade),
            (Observed { cause: Cause::Passing, ..LATER_FAILURE }, reinstall, Upgrade),
            (Observed { cause: Cause::Passing, ..LATER_FAILURE }, abort, Upgrade),
            (Observed { at_wanted_inputs: false, ..LATER_FAILURE }, reinstall, Upgrade),
        ]
        .into_iter()
        .enumerate()
        {
            assert_eq!(decide(Some(release), policy), expected, "row {row}");
        }
    }
}
