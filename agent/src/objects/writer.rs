//! On whose behalf a verb works, and on what.

use serde_json::Value;

use super::target::ApplyTarget;
use super::tracking::tracker::DriftTracker;
use super::{Objects, Signature};
use crate::cluster::{ApiError, Cluster, discovery};
use crate::manifest::{DriftMode, Object, ObjectId, normalize};
use crate::ownership::Owner;
use crate::redact::Redactor;
use crate::runtime::{Failure, RetryClass, StatusReason};
use crate::text::brief;

pub struct Writer<'a> {
    pub objects: &'a Objects,
    /// On a dry-run handle, the verbs store nothing and say what they would do.
    pub cluster: &'a Cluster,
    pub owner: &'a Owner,
    pub signature: &'a Signature,
    pub tracker: &'a DriftTracker,
    /// The owner's `drift` and `drift-ignore`, for objects that have none of their own.
    pub drift: DriftMode,
    pub ignore: &'a [String],
    /// All that the owner declares with these objects.
    pub siblings: &'a [Object],
    /// The owner's `crd-data-loss`.
    pub allows_data_loss: bool,
    /// Asked before each write, since a long pass can outlast this node's right to it.
    pub may_write: &'a (dyn Fn() -> bool + Sync),
    /// The last touch to a body before it is sent.
    pub finish: &'a (dyn Fn(&ObjectId, &mut Value) + Sync),
}

impl Writer<'_> {
    /// What is sent.
    pub fn body(&self, target: &ApplyTarget<'_>, borrowed: bool) -> Value {
        let mut body = target.object.value();
        normalize(&mut body, &target.id);
        // What is in `crds/` is no part of the release.
        if !target.entry.is_bundled() {
            self.signature.sign(&mut body, target.object.digest, borrowed);
        }
        (self.finish)(&target.id, &mut body);
        body
    }

    pub fn drift_mode(&self, object: &Object) -> DriftMode {
        object.directives.drift.unwrap_or(self.drift)
    }

    pub fn ignored(&self, object: &Object) -> Vec<String> {
        [&object.directives.drift_ignore[..], self.ignore].concat()
    }

    /// Puts a refusal into words, with the way out. The server may quote what was sent.
    pub fn explain(&self, target: &ApplyTarget<'_>, error: &ApiError) -> Failure {
        if error.missing_namespace() {
            let namespace = target.id.namespace.as_deref().unwrap_or_default();
            let state = if error.is_not_found() {
                "does not exist; declare it in a file"
            } else {
                "is being deleted"
            };
            return Failure::waiting(
                StatusReason::NamespaceMissing,
                format!("the namespace {namespace} {state}"),
            );
        }
        let text = super::quirks::without_dumps(&error.to_string());
        let text = super::quantity::explain(&text, &target.object.value()).unwrap_or(text);
        let plain = text
            .strip_prefix("failed to create typed patch object (")
            .and_then(|rest| rest.split_once("): "));
        let text = Redactor::for_declared(target.object).redact(plain.map_or(&text, |(_, cause)| cause));
        let origin = if self.signature.is_release() { "chart" } else { "file" };
        let (retry_class, message) = match error.code() {
            _ if error.code() == Some(413)
                || text.contains("too large")
                || text.contains("may not be more than 1048576") =>
            {
                (RetryClass::Invalid, format!("{text}; split it into smaller objects"))
            }
            _ if error.is_permanent() => (RetryClass::Invalid, format!("{text}; correct the {origin}")),
            Some(404) => {
                discovery::forget_group(self.cluster, &target.id.group);
                (RetryClass::Waiting, format!("its kind is not served: {text}"))
            }
            Some(400 | 403 | 422) => (RetryClass::Retry, text),
            _ => (RetryClass::Outage, text),
        };
        Failure::new(retry_class, StatusReason::ApplyManifestFailed, brief(&message, 900))
    }
}

impl Objects {
    /// A writer with nothing special about it.
    pub fn writer<'a>(
        &'a self,
        cluster: &'a Cluster,
        owner: &'a Owner,
        signature: &'a Signature,
        tracker: &'a DriftTracker,
    ) -> Writer<'a> {
        let drift = DriftMode::Correct;
        Writer {
            objects: self,
            cluster,
            owner,
            signature,
            tracker,
            drift,
            ignore: &[],
            siblings: &[],
            allows_data_loss: false,

            may_write: &|| true,
            finish: &|_, _| {},
        }
    }
}
