//! How an object has drifted.

use std::collections::BTreeSet;
use std::fmt;

use serde_json::Value;

use super::fingerprint::Seen;
use crate::cluster::fields;
use crate::objects::marks;
use crate::text::some_of;

/// How an object has drifted. Names fields, never values.
#[derive(Debug)]
pub struct DriftFinding {
    /// JSON pointers. Empty if the object was deleted.
    pub fields: Vec<String>,
    pub writers: BTreeSet<String>,
    pub remedy: Value,
    pub seen: Seen,
    /// The live object has an annotation that turns repairs off.
    pub is_waived: bool,
}

impl DriftFinding {
    pub fn is_deletion(&self) -> bool {
        self.seen == Seen::Absent
    }

    /// Whether a file has applied another version of the object, and nobody else has changed it.
    pub fn is_another_version(&self) -> bool {
        self.writers.is_empty()
            && self.fields.contains(&fields::below("/metadata/annotations", marks::CHECKSUM))
    }

    pub fn is_by(&self, manager: &str) -> bool {
        self.writers.contains(manager)
    }
}

impl fmt::Display for DriftFinding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dotted = self.fields.iter().map(|pointer| fields::steps(pointer).collect::<Vec<_>>().join("."));
        let text = match (self.is_deletion(), self.writers.is_empty()) {
            (true, _) => "it was deleted".into(),
            (false, true) => format!("{} changed by a writer that left no trace", some_of(dotted, 6)),
            (false, false) => format!("{} changed by {}", some_of(dotted, 6), some_of(&self.writers, 3)),
        };
        f.write_str(&crate::text::brief(&text, 600))
    }
}
