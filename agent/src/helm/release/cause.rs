//! Sorts Helm's errors, which are only text, by what would cure them.

use crate::objects::{IMMUTABLE, UNREADABLE_QUANTITY, without_dumps};
use crate::runtime::{Failure, RetryClass, StatusReason};

/// Why a revision failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    /// The cluster refused an object, or a hook failed.
    Rejected,
    /// A hook took longer than the timeout.
    Timeout,
    /// Another manager owns a field.
    Conflict,
    /// An interruption, an outage, or anything that is not known to be the chart's fault.
    Passing,
}

const OUTAGE: &[&str] = &[
    "cluster unreachable",
    "dial tcp",
    "connection reset",
    "failed calling webhook",
    "an error on the server",
    "internal error occurred",
    "unable to handle the request",
    "etcdserver:",
    "context canceled",
];
const CONFLICT: &[&str] = &["conflict with \"", "conflicts with \""];
const TIMEOUT: &[&str] = &["timed out waiting", "context deadline exceeded"];
const NO_KIND: &str = "an object has no kind";
const INVALID_OBJECT: &[&str] = &[
    " is invalid",
    "failed to create typed patch object",
    "cannot be handled as a",
    "error validating data",
    "failed to convert new object",
    "illegal base64 data",
    NO_KIND,
];
const LENIENT_CLIENT_SIDE: &[&str] = &["duplicate entries for key", "field not declared in schema"];
const TOO_LARGE: &[&str] = &["1048576 bytes", "entity too large", "request is too large", "larger than max"];
const DENIED: &[&str] = &["is forbidden", "denied the request", "denied request", "already exists"];
const HOOK_FAILED: &[&str] = &["backofflimitexceeded", "deadlineexceeded", "job failed", "status: failed"];
const INVALID_CHART: &[&str] = &[
    "parse error",
    "execution error at",
    "executing \"",
    "values don't meet the specifications",
    "chart requires kubeversion",
    "validation: chart.",
    "missing in charts/ directory",
    "library charts are not installable",
];

fn has(text: &str, signs: &[&str]) -> bool {
    let text = text.to_lowercase();
    signs.iter().any(|sign| text.contains(&sign.to_lowercase()))
}

impl Cause {
    pub fn of(error: &str) -> Self {
        let pod_failed = has(error, &["* pod ", ": pod "]) && error.trim_end().ends_with(" failed");
        if has(error, OUTAGE) {
            Self::Passing
        } else if has(error, CONFLICT) {
            Self::Conflict
        } else if pod_failed
            || [INVALID_OBJECT, &UNREADABLE_QUANTITY, DENIED, HOOK_FAILED]
                .iter()
                .any(|signs| has(error, signs))
        {
            Self::Rejected
        } else if has(error, TIMEOUT) {
            Self::Timeout
        } else {
            Self::Passing
        }
    }
}

pub fn is_in_pre_upgrade_hook(failure: &Failure) -> bool {
    failure.message.contains("pre-upgrade")
}

/// The chart's `kubeVersion` does not admit the cluster.
pub fn needs_other_kubernetes(failure: &Failure) -> bool {
    failure.message.contains("chart requires kubeVersion")
}

/// Adds the retry class and the way out to an error from helm.
pub fn explain(mut failure: Failure) -> Failure {
    if failure.retry_class != RetryClass::Retry {
        return failure;
    }
    failure.message = without_dumps(&failure.message);
    // The rest is the whole object, which may be meant as a Secret.
    if let Some((start, _)) = failure.message.split_once("Object 'Kind' is missing") {
        failure.message = format!("{start}{NO_KIND}");
    }
    let error = &failure.message;
    let (retry_class, way_out) = match Cause::of(error) {
        _ if has(error, INVALID_CHART) => (RetryClass::Refused, ""),
        _ if has(error, &["cluster unreachable"]) => {
            return Failure { reason: StatusReason::ClusterUnreachable, ..failure };
        }
        _ if has(error, &["no matches for kind"]) => {
            return Failure { reason: StatusReason::MissingKind, ..failure };
        }
        _ if has(error, TOO_LARGE) && has(error, &["sh.helm.release", "create: failed to create"]) => (
            RetryClass::Refused,
            "a release has to fit in 1 MiB, compressed; list the files that it does not need in .helmignore, or split the chart",
        ),
        _ if has(error, TOO_LARGE) => (RetryClass::Refused, "split it into smaller objects"),
        _ if has(error, &["already allocated"]) => {
            (RetryClass::Retry, "delete the Service that has this address, or choose another")
        }
        Cause::Rejected if has(error, &IMMUTABLE) => (
            RetryClass::Refused,
            "it is not replaced unasked; undo the change, delete the object, or set manifestd.io/replace: \"true\" on it or on the HelmChart",
        ),
        Cause::Rejected
            if has(error, LENIENT_CLIENT_SIDE) && has(error, &["failed to create typed patch object"]) =>
        {
            (
                RetryClass::Refused,
                "correct the chart, or set spec.serverSide to \"false\", which is more lenient",
            )
        }
        Cause::Rejected if has(error, INVALID_OBJECT) || has(error, &UNREADABLE_QUANTITY) => {
            (RetryClass::Refused, "correct the chart or its values")
        }
        Cause::Timeout => (RetryClass::Retry, "raise spec.timeout if the hook needs longer"),
        Cause::Conflict => (RetryClass::Retry, "set spec.forceConflicts to take the fields"),
        Cause::Rejected | Cause::Passing => (RetryClass::Retry, ""),
    };
    if !way_out.is_empty() {
        failure.message = format!("{}; {way_out}", failure.message.trim_end());
    }
    Failure { retry_class, ..failure }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_known_faults_of_the_chart_count_against_it() {
        for (error, expected) in [
            (r#"Release "a" failed: Service "a" is invalid: spec.ports[0].port"#, Cause::Rejected),
            ("pre-install: 1 error occurred:\n\t* job a failed: BackoffLimitExceeded", Cause::Rejected),
            ("pre-install: 1 error occurred:\n\t* pod a failed\n\n", Cause::Rejected),
            ("post-upgrade hooks failed: timed out waiting for the condition", Cause::Timeout),
            (r#"Apply failed with 1 conflict: conflict with "kubectl" using apps/v1"#, Cause::Conflict),
            (r#"Upgrade "a" failed: context canceled"#, Cause::Passing),
            ("Internal error occurred: failed calling webhook: context deadline exceeded", Cause::Passing),
            ("Kind=Deployment failed: quantities must match the regular expression", Cause::Rejected),
            ("whatever a proxy says", Cause::Passing),
        ] {
            assert_eq!(Cause::of(error), expected, "{error}");
        }
    }
}
