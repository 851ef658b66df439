//! Waiting on objects, their conditions and their events.

use std::fmt;

use serde_json::Value;

use super::Api;
use crate::eventually;

/// The condition of that type in an object's status, or null.
pub fn condition(object: &Value, kind: &str) -> Value {
    let conditions = object["status"]["conditions"].as_array();
    conditions
        .and_then(|all| all.iter().find(|condition| condition["type"] == kind))
        .cloned()
        .unwrap_or_default()
}

/// Prints as JSON, without the noise of `managedFields`.
struct Seen(Option<Value>);

impl fmt::Debug for Seen {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Some(mut object) = self.0.clone() else { return formatter.write_str("no such object") };
        if let Some(metadata) = object["metadata"].as_object_mut() {
            metadata.remove("managedFields");
        }
        let status = object.as_object_mut().and_then(|object| object.remove("status"));
        write!(formatter, "status {} of {object}", status.unwrap_or_default())
    }
}

impl Api {
    /// Waits until the object exists.
    #[track_caller]
    pub fn wait_for(&self, object: &str) -> Value {
        self.wait_object(object, "exist", |_| true)
    }

    /// Waits until the object exists and is as `wanted`. `what` completes "waited for OBJECT to".
    #[track_caller]
    pub fn wait_object(&self, object: &str, what: &str, mut wanted: impl FnMut(&Value) -> bool) -> Value {
        let matches = |seen: &Seen| seen.0.as_ref().is_some_and(&mut wanted);
        eventually(&format!("{object} to {what}"), || Seen(self.get(object)), matches).0.unwrap_or_default()
    }

    /// Waits until a JSON pointer leads to `value`, or to nothing if that is null. Returns the object.
    #[track_caller]
    pub fn wait_field(&self, object: &str, pointer: &str, value: impl Into<Value>) -> Value {
        let value = value.into();
        let what = format!("have {value} at {pointer}");
        self.wait_object(object, &what, |found| *found.pointer(pointer).unwrap_or(&Value::Null) == value)
    }

    #[track_caller]
    pub fn wait_gone(&self, object: &str) {
        eventually(&format!("{object} to go"), || Seen(self.get(object)), |seen| seen.0.is_none());
    }

    /// The Ready condition as it is now, or null.
    #[track_caller]
    pub fn ready_condition(&self, object: &str) -> Value {
        condition(&self.get(object).unwrap_or_default(), "Ready")
    }

    /// Waits until an Addon or HelmChart is Ready at its current generation. Returns the object.
    #[track_caller]
    pub fn wait_ready(&self, object: &str) -> Value {
        self.wait_object(object, "be Ready", |found| current_ready(found)["status"] == "True")
    }

    /// Waits until it is not Ready, with `text` in the reason or the message. Returns the condition.
    #[track_caller]
    pub fn wait_not_ready(&self, object: &str, text: &str) -> Value {
        let found = self.wait_object(object, &format!("be not Ready with {text:?}"), |found| {
            let ready = current_ready(found);
            ready["status"] != "True" && mentions(&ready, text)
        });
        condition(&found, "Ready")
    }

    /// The events about `Kind namespace/name` or `Kind name`.
    #[track_caller]
    pub fn events(&self, object: &str) -> Vec<Value> {
        let (kind, name) = object.split_once(' ').expect("`Kind namespace/name`");
        let (namespace, name) = name.split_once('/').unwrap_or(("default", name));
        self.list(&format!(
            "Event {namespace}?fieldSelector=involvedObject.kind={kind},involvedObject.name={name}"
        ))
    }

    /// Waits for an event with `text` in its reason or message.
    #[track_caller]
    pub fn wait_event(&self, object: &str, text: &str) -> Value {
        let what = format!("an event with {text:?} on {object}");
        let events =
            eventually(&what, || self.events(object), |all| all.iter().any(|event| mentions(event, text)));
        events.into_iter().rfind(|event| mentions(event, text)).unwrap_or_default()
    }
}

/// The Ready condition, or null if it is about an older generation.
fn current_ready(object: &Value) -> Value {
    let ready = condition(object, "Ready");
    let observed = [&ready["observedGeneration"], &object["status"]["observedGeneration"]];
    let stale = observed.iter().any(|seen| !seen.is_null() && **seen != object["metadata"]["generation"]);
    if stale { Value::Null } else { ready }
}

fn mentions(subject: &Value, text: &str) -> bool {
    ["reason", "message"].iter().any(|key| subject[key].as_str().is_some_and(|said| said.contains(text)))
}
