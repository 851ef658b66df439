//! Which content a file goes back to: the last that was Ready in the cluster, on whichever node. Pure.

use serde::{Deserialize, Serialize};

use crate::ownership::{Unknown, is_false};

/// Enough of a checksum to tell one winner from the next.
const DIGITS: usize = 16;

/// Is written when the winner changes, so a file with its first content has none.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct WayBack {
    /// The winner that this is about. An older agent changes the winner, and leaves this as it is.
    of: String,
    #[serde(skip_serializing_if = "is_false")]
    pub was_ready: bool,
    /// The last other content that was Ready. `None` if there is none, or the node that wrote this could not tell.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<String>,
    #[serde(flatten)]
    unknown: Unknown,
}

impl WayBack {
    pub fn new(winner: &str, last_ready: Option<String>) -> Self {
        let was_ready = last_ready.as_deref() == Some(winner);
        let to = if was_ready { None } else { last_ready };
        Self { of: winner.chars().take(DIGITS).collect(), was_ready, to, unknown: Unknown::new() }
    }

    pub fn is_of(&self, winner: &str) -> bool {
        !self.of.is_empty() && winner.starts_with(&self.of)
    }

    /// The last content that was Ready, which may be `winner` itself.
    pub fn last_ready<'a>(&'a self, winner: &'a str) -> Option<&'a str> {
        if self.was_ready { Some(winner) } else { self.to.as_deref() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_content_that_was_never_ready_is_passed_over() {
        let second = WayBack::new("two", Some("one".into()));
        let third = WayBack::new("three", second.last_ready("two").map(String::from));
        assert_eq!(third.to.as_deref(), Some("one"));
        assert_eq!(WayBack { was_ready: true, ..third.clone() }.last_ready("three"), Some("three"));
        assert!(third.is_of("three") && !third.is_of("two"));
        let first_again = WayBack::new("one", third.last_ready("three").map(String::from));
        assert_eq!((first_again.was_ready, first_again.to), (true, None));
    }
}
