//! A remark about one object, in a status or a failure.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

/// What a note or a failure is about, for the few that a decision depends on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Concern {
    /// Another owner keeps the object.
    Clash,
    /// A new schema of a CRD would lose stored data.
    DataLoss,
    /// The API server has refused a dry run of the object as invalid.
    Invalid,
    /// An immutable field has changed, and the object may not be replaced.
    NotReplaced,
    /// Something suspended has an edit that waits.
    UnappliedChange,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(from = "StoredNote")]
pub struct Note {
    /// `Kind namespace/name`.
    pub object: String,
    pub message: String,
    #[serde(skip)]
    pub concern: Option<Concern>,
}

/// The CRDs and `status -o json` have no field for a concern, and released agents write none. So the stored form of
/// a concern is this wording, which cannot change. Only reading a stored note looks at it.
const CLASH_PREFIX: &str = "clash:";
const UNAPPLIED: &str = "it has changed, and the change is not applied while it is suspended";

#[derive(Deserialize)]
struct StoredNote {
    object: String,
    message: String,
}

impl From<StoredNote> for Note {
    fn from(StoredNote { object, message }: StoredNote) -> Self {
        let concern = if message.starts_with(CLASH_PREFIX) {
            Some(Concern::Clash)
        } else if message == UNAPPLIED {
            Some(Concern::UnappliedChange)
        } else {
            None
        };
        Self { object, message, concern }
    }
}

impl Note {
    /// How many a status holds. More would crowd the object, and the log has them all.
    pub const MOST: usize = 20;

    pub fn new(object: impl Display, message: impl Display) -> Self {
        Self { object: object.to_string(), message: message.to_string(), concern: None }
    }

    pub fn unapplied_change(object: impl Display) -> Self {
        Self::new(object, UNAPPLIED).about(Concern::UnappliedChange)
    }

    pub fn about(self, concern: Concern) -> Self {
        Self { concern: Some(concern), ..self }
    }
}

/// By what is stored, so that a status equals itself when it is read back.
impl PartialEq for Note {
    fn eq(&self, other: &Self) -> bool {
        self.object == other.object && self.message == other.message
    }
}

impl Eq for Note {}

impl Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.object, self.message)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::ownership::{Dispute, Owner};

    #[test]
    fn a_concern_outlasts_storing_and_adds_no_field() {
        let clash = |dispute| {
            Note::new("Secret a/b", crate::objects::clash(&Owner::File("a.yaml".into()), &dispute))
                .about(Concern::Clash)
        };
        for note in [
            clash(Dispute::Declared),
            clash(Dispute::Field("data".into())),
            clash(Dispute::Away { addon: "a".into() }),
            Note::unapplied_change("a.yaml"),
            Note::new("a", "is kept"),
        ] {
            let stored = json!(note);
            assert_eq!(stored, json!({"object": note.object, "message": note.message}));
            assert_eq!(Note::deserialize(stored).unwrap().concern, note.concern);
        }
    }
}
