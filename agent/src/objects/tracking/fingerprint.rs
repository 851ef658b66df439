//! Reduces an object's metadata to what would change if it drifted.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::cluster::fields::{self, Managed};
use crate::digest::Digest;
use crate::objects::marks;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Fingerprint {
    /// Changes when a field is taken from the manager, or the manager writes.
    own: Digest,
    /// Changes with any write but one to the status.
    all: Digest,
}

impl Fingerprint {
    pub fn of(object: &Value, manager: &str) -> Self {
        let metadata = &object["metadata"];
        let entries: Vec<_> =
            own_entries(object, manager).map(|entry| (entry.time(), entry.fields())).collect();
        let checksum = fields::annotation(object, marks::CHECKSUM);
        let own = Digest::of_json(&(fields::uid(object), fields::is_terminating(object), checksum, entries));
        let revision = metadata.get("generation").unwrap_or(&metadata["resourceVersion"]);
        let filled = |key| metadata[key].as_object().filter(|map| !map.is_empty());
        Self { own, all: Digest::of_json(&(own, revision, filled("labels"), filled("annotations"))) }
    }
}

pub fn own_entries<'a>(object: &'a Value, manager: &'a str) -> impl Iterator<Item = Managed<'a>> {
    Managed::all(object).filter(move |entry| entry.manager() == manager && entry.subresource().is_none())
}

/// The state in which an object was last found in order. Stored, so that a restart need not fetch it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Seen {
    /// The manager held every field of the manifest, so only its own entry needs watching.
    Held(Digest),
    /// Others held some, so any write but one to the status needs a look.
    Shared(Digest),
    Absent,
}

impl Seen {
    pub fn held(print: Fingerprint) -> Self {
        Self::Held(print.own)
    }

    pub fn shared(print: Fingerprint) -> Self {
        Self::Shared(print.all)
    }

    pub fn matches(self, print: Fingerprint) -> bool {
        self == Self::held(print) || self == Self::shared(print)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_change_to_our_fields_shows() {
        let ours =
            json!({"manager": "manifestd", "time": "t", "fieldsV1": {"f:spec": {"f:a": {}, "f:b": {}}}});
        let robbed = json!({"manager": "manifestd", "time": "t", "fieldsV1": {"f:spec": {"f:a": {}}}});
        let status = json!({"manager": "controller", "subresource": "status", "fieldsV1": {"f:status": {}}});
        let other = json!({"manager": "kubectl-edit", "fieldsV1": {"f:spec": {"f:c": {}}}});
        let print = |uid: &str, generation: u32, entries: Value| {
            Fingerprint::of(
                &json!({"metadata": {"uid": uid, "generation": generation, "managedFields": entries}}),
                "manifestd",
            )
        };
        let before = print("1", 1, json!([ours]));
        for (after, held, shared) in [
            (print("1", 1, json!([ours, status])), true, true),
            (print("1", 2, json!([ours, other])), true, false),
            (print("1", 2, json!([robbed, other])), false, false),
            (print("2", 1, json!([ours])), false, false),
        ] {
            assert_eq!(
                (Seen::held(before).matches(after), Seen::shared(before).matches(after)),
                (held, shared)
            );
        }
    }
}
